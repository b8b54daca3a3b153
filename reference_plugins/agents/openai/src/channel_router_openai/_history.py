"""The recent exchanges of each session, in the store."""

import json
from collections.abc import Iterable, Sequence, Set

import anyio
import attrs

from channel_router_openai import _first_format as first_format
from channel_router_openai._config import Config
from channel_router_openai._exchange import SILENCE, Author, Exchange, Part, authors, without
from channel_sdk import Host, Json, Turn
from channel_sdk.tags import DEFAULT_TAGS, visible_reply

#: Bytes of a session's exchanges as JSON. A stored value holds 1 MB.
MAX_STORED_BYTES = 990_000

_PREFIX = "history:"


@attrs.frozen
class Session:
    channel_id: str | None
    expires_at: float
    exchanges: list[Exchange]


class History:
    def __init__(self, config: Config, host: Host) -> None:
        self._config, self._host = config, host
        self._lifetime = config.history_days * 86_400
        # Saving and erasing both read a session and then write it.
        self._writing = anyio.Lock()

    async def before(self, turn: Turn) -> list[Exchange]:
        return (await self._open(turn)).exchanges

    async def save(self, turn: Turn, parts: Sequence[Part], reply: str) -> None:
        if not self._config.history_turns:
            return
        # An exchange that is too long by itself keeps the end of its prompt and the start of its reply.
        room = self._config.history_characters
        reply = visible_reply(reply, turn.internal_tags) or SILENCE
        reply = reply[: max(room // 2, room - sum(len(p.text) for p in parts))]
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
            names = _names_of(sender_ids, sessions.values())
            for key, session in sessions.items():
                if (kept := _erase(session.exchanges, sender_ids, names)) != session.exchanges:
                    await self._write(key, attrs.evolve(session, exchanges=kept))

    async def _open(self, turn: Turn) -> Session:
        """Return the turn's session, without what an earlier run of this turn left."""
        message = turn.message
        session = self._read(
            await self._host.storage.get(_PREFIX + turn.session_id) or [], turn.internal_tags
        )
        exchanges = [exchange for exchange in session.exchanges if exchange.turn_id != turn.id]
        exchanges = first_format.identify(exchanges, [*turn.context, message])
        return Session(message.channel_id, session.expires_at, self._newest(exchanges))

    def _read(self, value: Json, tags: Sequence[str] = DEFAULT_TAGS) -> Session:
        if isinstance(value, list):
            exchanges = first_format.read_exchanges(value, tags)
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


def _names_of(sender_ids: Set[str], sessions: Iterable[Session]) -> set[str]:
    """Return the names that these senders have in the sessions. The first format has nothing else."""

    def is_theirs(author: Author) -> bool:
        if author.id is None:
            return any(first_format.is_name_in_id(author.name, sender_id) for sender_id in sender_ids)
        return author.id in sender_ids

    everyone = {author for session in sessions for author in authors(session.exchanges)}
    return {author.name for author in everyone if is_theirs(author)}


def _erase(exchanges: Sequence[Exchange], sender_ids: Set[str], names: Set[str]) -> list[Exchange]:
    def is_blocked(author: Author) -> bool:
        if author == first_format.NOBODY_KNOWN:
            return bool(names)
        return author.name in names if author.id is None else author.id in sender_ids

    return without(exchanges, is_blocked)


def _end_of(parts: Sequence[Part], room: int) -> list[Part]:
    kept = []
    for part in reversed(parts):
        if room <= 0:
            break
        kept.append(part._replace(text=part.text[-room:]))
        room -= len(part.text)
    return kept[::-1]
