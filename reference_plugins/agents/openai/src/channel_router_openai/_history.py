"""The recent exchanges of each session, in the store."""

import json
from collections.abc import Callable, Iterable, Sequence, Set

import attrs

from channel_router_openai import _legacy_history as legacy_history
from channel_router_openai._config import Config
from channel_router_openai._exchange import SILENCE, Author, Exchange, Part, authors, noting, without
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

    async def before(self, turn: Turn) -> list[Exchange]:
        return self._earlier(await self._host.storage.get(_PREFIX + turn.session_id), turn)

    async def save(self, turn: Turn, parts: Sequence[Part], reply: str, before: Sequence[Exchange]) -> None:
        """`before` is the history as the turn found it."""
        if not self._config.history_turns:
            return
        # An exchange that is too long by itself keeps the end of its prompt and the start of its reply.
        room = self._config.history_characters
        reply = visible_reply(reply, turn.internal_tags) or SILENCE
        reply = reply[: max(room // 2, room - sum(len(p.text) for p in parts))]
        exchange = Exchange(turn.id, Author.of(turn.message), _end_of(parts, room - len(reply)), reply)

        def add(value: Json) -> Json:
            shown = [*self._read(value or []).exchanges, *before, exchange._replace(parts=list(parts))]
            exchanges = self._newest(noting(self._newest([*self._earlier(value, turn), exchange]), shown))
            return self._stored(Session(turn.message.channel_id, self._now() + self._lifetime, exchanges))

        await self._host.storage.update(_PREFIX + turn.session_id, add, ttl=self._lifetime)

    async def forget_session(self, session_id: str) -> None:
        await self._host.storage.delete(_PREFIX + session_id)

    async def forget_senders(self, channel_id: str, sender_ids: Set[str]) -> None:
        stored = await self._host.storage.items(_PREFIX)
        for sender_id in sender_ids:
            key = _PREFIX + legacy_history.dm_session_id(channel_id, sender_id)
            if isinstance(stored.get(key), list):
                await self._host.storage.delete(key)
                del stored[key]
        sessions = {
            key: session
            for key, value in stored.items()
            if (session := self._read(value)).channel_id in (channel_id, None)
        }
        names = _names_of(sender_ids, sessions.values())

        def erase(value: Json) -> Json:
            session = self._read(value or [])
            if session.channel_id not in (channel_id, None):  # a turn has since shown whose it is
                return value
            return self._stored(attrs.evolve(session, exchanges=_erase(session.exchanges, sender_ids, names)))

        for key, session in sessions.items():
            if _erase(session.exchanges, sender_ids, names) != session.exchanges:
                await self._update_keeping_expiry(key, erase, session.expires_at)

    async def count_without_ids(self, channel_id: str) -> int:
        """The sessions that may be this channel's, and have lines whose author is known only by name."""
        sessions = map(self._read, (await self._host.storage.items(_PREFIX)).values())
        return sum(
            any(p.author and p.author.id is None for each in session.exchanges for p in each.parts)
            for session in sessions
            if session.channel_id in (channel_id, None)
        )

    async def _update_keeping_expiry(self, key: str, fn: Callable[[Json], Json], expires_at: float) -> None:
        """`update` takes the ttl beforehand, so it is repeated if a turn has since extended the session."""
        while True:
            value = await self._host.storage.update(key, fn, ttl=expires_at - self._now())
            if value is None or value["expires_at"] == expires_at:
                return
            expires_at = value["expires_at"]

    def _earlier(self, value: Json, turn: Turn) -> list[Exchange]:
        """Return the exchanges of a stored session, without what an earlier run of this turn left."""
        session = self._read(value or [], turn.internal_tags)
        exchanges = [exchange for exchange in session.exchanges if exchange.turn_id != turn.id]
        return self._newest(legacy_history.identify(exchanges, [*turn.context, turn.message]))

    def _read(self, value: Json, tags: Sequence[str] = DEFAULT_TAGS) -> Session:
        if isinstance(value, list):
            exchanges = legacy_history.read_exchanges(value, tags)
            channel_id, time = legacy_history.last_message(exchanges) or (None, 0.0)
            # Its expiry was not stored, and erasing from it must not extend its life.
            saved_at = time if 0 <= self._now() - time < self._lifetime else self._now()
            return Session(channel_id, saved_at + self._lifetime, exchanges)
        exchanges = [
            Exchange(turn_id, Author(*asker), [_part(*part) for part in parts], reply)
            for turn_id, asker, parts, reply in value["exchanges"]
        ]
        return Session(**value | {"exchanges": exchanges})

    def _stored(self, session: Session) -> Json:
        is_kept = session.exchanges and session.expires_at > self._now()
        return attrs.asdict(session, recurse=False) if is_kept else None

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


def _part(text: str, author: Json, quoted: Json = None) -> Part:
    """Histories from before quotes have no third item."""
    return Part(text, author and Author(*author), quoted and Author(*quoted))


def _names_of(sender_ids: Set[str], sessions: Iterable[Session]) -> set[str]:
    """Return the names that these senders have in the sessions. The first format has nothing else."""

    def is_theirs(author: Author) -> bool:
        if author.id is None:
            return any(legacy_history.is_name_in_id(author.name, sender_id) for sender_id in sender_ids)
        return author.id in sender_ids

    everyone = {author for session in sessions for author in authors(session.exchanges)}
    return {author.name for author in everyone if is_theirs(author)}


def _erase(exchanges: Sequence[Exchange], sender_ids: Set[str], names: Set[str]) -> list[Exchange]:
    def is_blocked(author: Author) -> bool:
        if author == legacy_history.NOBODY_KNOWN:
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
