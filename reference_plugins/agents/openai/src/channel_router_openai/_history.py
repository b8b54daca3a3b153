"""The recent exchanges of each session, in the store."""

import json
from collections.abc import Sequence, Set

import anyio
import attrs

from channel_router_openai import _first_format as first_format
from channel_router_openai._config import Config
from channel_router_openai._exchange import SILENCE, Author, Exchange, Part, authors, without
from channel_sdk import Host, Json, Turn
from channel_sdk.tags import visible_reply

#: Bytes of a session's exchanges as JSON. A stored value holds 1 MB.
MAX_STORED_BYTES = 990_000

_PREFIX = "history:"


@attrs.frozen
class Session:
    channel_id: str | None
    expires_at: float
    exchanges: list[Exchange]
    #: Blocked senders whose lines of the first format were found by name, and erased.
    erased_by_name: list[str] = attrs.Factory(list)
    #: Set when a blocked sender's name is unknown, so that any line without an id may be theirs. Such lines
    #: are kept from the model, and erased at this time unless their author has spoken again.
    withheld_until: float | None = None


class History:
    def __init__(self, config: Config, host: Host) -> None:
        self._config, self._host = config, host
        self._lifetime = config.history_days * 86_400
        # Saving and erasing both read a session and then write it.
        self._writing = anyio.Lock()

    async def before(self, turn: Turn) -> list[Exchange]:
        """Return the exchanges that the model may see."""
        session = await self._open(turn)
        # Where ids end in names, a blocked sender whose name was not found has said nothing.
        if not session.withheld_until or first_format.is_known_by_name(turn.message):
            return session.exchanges
        return _identified(session.exchanges)

    async def save(self, turn: Turn, parts: Sequence[Part], reply: str) -> None:
        if not self._config.history_turns:
            return
        # An exchange that is too long by itself keeps the end of its prompt and the start of its reply.
        room = self._config.history_characters
        reply = (visible_reply(reply) or SILENCE)[: max(room // 2, room - sum(len(p.text) for p in parts))]
        exchange = Exchange(turn.id, Author.of(turn.message), _end_of(parts, room - len(reply)), reply)
        async with self._writing:
            session = await self._open(turn)
            exchanges = self._newest([*session.exchanges, exchange])
            session = attrs.evolve(session, exchanges=exchanges, expires_at=self._now() + self._lifetime)
            await self._write(_PREFIX + turn.session_id, session)

    async def forget_session(self, session_id: str) -> None:
        async with self._writing:
            await self._host.storage.delete(_PREFIX + session_id)

    async def forget_senders(self, channel_id: str, sender_ids: Set[str]) -> None:
        async with self._writing:
            stored = await self._host.storage.items(_PREFIX)
            for sender_id in sender_ids:
                key = _PREFIX + first_format.dm_session_id(channel_id, sender_id)
                if isinstance(stored.get(key), list):
                    await self._host.storage.delete(key)
                    del stored[key]
            sessions = {
                key: session
                for key, value in stored.items()
                if (session := self._read(value)).channel_id in (channel_id, None)
            }
            names, found = _names_of(sender_ids, list(sessions.values()))
            for key, session in sessions.items():
                if (erased := _erase(session, sender_ids, names, found)) != session:
                    await self._write(key, erased)

    async def _open(self, turn: Turn) -> Session:
        """Return the turn's session, without what an earlier run of this turn left."""
        message = turn.message
        session = self._read(await self._host.storage.get(_PREFIX + turn.session_id) or [])
        exchanges = [exchange for exchange in session.exchanges if exchange.turn_id != turn.id]
        exchanges, until = first_format.identify(exchanges, [*turn.context, message]), session.withheld_until
        if until and until <= self._now():
            exchanges, until = _identified(exchanges), None
        return Session(
            message.channel_id, session.expires_at, self._newest(exchanges), session.erased_by_name, until
        )

    def _read(self, value: Json) -> Session:
        if isinstance(value, list):
            exchanges = first_format.read_exchanges(value)
            channel_id, time = first_format.last_message(exchanges) or (None, 0.0)
            # Its expiry was not stored, and erasing from it must not extend its life.
            saved_at = time if 0 <= self._now() - time < self._lifetime else self._now()
            return Session(channel_id, saved_at + self._lifetime, exchanges)
        exchanges = [
            Exchange(turn_id, Author(*asker), [Part(text, by and Author(*by)) for text, by in parts], reply)
            for turn_id, asker, parts, reply in value["exchanges"]
        ]
        return Session(**value | {"exchanges": exchanges})

    async def _write(self, key: str, session: Session) -> None:
        if session.exchanges and (ttl := session.expires_at - self._now()) > 0:
            await self._host.storage.set(key, attrs.asdict(session, recurse=False), ttl=ttl)
        else:
            await self._host.storage.delete(key)

    def _newest(self, exchanges: Sequence[Exchange]) -> list[Exchange]:
        kept: list[Exchange] = []
        characters, stored_bytes = self._config.history_characters, MAX_STORED_BYTES
        for exchange in reversed(exchanges):
            characters -= exchange.size
            stored_bytes -= len(json.dumps(exchange))
            if characters < 0 or stored_bytes < 0 or len(kept) == self._config.history_turns:
                break
            kept.append(exchange)
        return kept[::-1]

    def _now(self) -> float:
        return self._host.now().timestamp()


def _identified(exchanges: Sequence[Exchange]) -> list[Exchange]:
    return without(exchanges, lambda author: author.id is None)


def _names_of(sender_ids: Set[str], sessions: Sequence[Session]) -> tuple[set[str], set[str]]:
    """Return the names that these senders have in the sessions, and the ids of those that have one."""
    names, found = set(), {sender_id for session in sessions for sender_id in session.erased_by_name}
    for author in {author for session in sessions for author in authors(session.exchanges)}:
        if author.id is None:
            matches = {id for id in sender_ids if first_format.is_name_in_id(author.name, id)}
        else:
            matches = {author.id} if author.id in sender_ids else set()
        if matches:
            names.add(author.name)
            found |= matches
    return names, found & set(sender_ids)


def _erase(session: Session, sender_ids: Set[str], names: Set[str], found: Set[str]) -> Session:
    def is_blocked(author: Author) -> bool:
        if author.id is None:
            return author.name in names or author == first_format.NOBODY_KNOWN
        return author.id in sender_ids

    exchanges = without(session.exchanges, is_blocked)
    if not any(author.id is None and author.name for author in authors(exchanges)):
        return attrs.evolve(session, exchanges=exchanges)
    until = session.withheld_until or (None if found == sender_ids else session.expires_at)
    erased = sorted({*session.erased_by_name, *found})
    return attrs.evolve(session, exchanges=exchanges, erased_by_name=erased, withheld_until=until)


def _end_of(parts: Sequence[Part], room: int) -> list[Part]:
    kept = []
    for part in reversed(parts):
        if room <= 0:
            break
        kept.append(part._replace(text=part.text[-room:]))
        room -= len(part.text)
    return kept[::-1]
