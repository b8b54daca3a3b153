"""Whose messages each conversation holds, so that a block can end the conversations that contain them."""

import hashlib
import json
from collections.abc import Set

from channel_router_acp._config import SESSION_SECONDS
from channel_sdk import Json, Storage, Turn

#: Senders that are told apart in one conversation. Past this, it counts as containing all of its channel.
MAX_SENDERS = 10_000

_PREFIX = "senders:"


async def note_senders(storage: Storage, turn: Turn) -> None:
    key, channel_id = _PREFIX + turn.session_id, turn.message.channel_id
    messages = (turn.message, *turn.context)
    quoted = [quote.sender_id for message in messages for quote in message.quotes if quote.sender_id]
    senders = {_mark(channel_id, sender_id) for sender_id in (*quoted, *(m.sender_id for m in messages))}

    def add(stored: Json) -> Json:
        marks = senders.union(stored or ())
        return sorted(marks) if len(marks) <= MAX_SENDERS else [_mark(channel_id, None)]

    await storage.update(key, add, ttl=SESSION_SECONDS)


async def sessions_with_senders(storage: Storage, channel_id: str, sender_ids: Set[str]) -> list[str]:
    if not sender_ids:
        return []
    wanted = {_mark(channel_id, sender_id) for sender_id in (None, *sender_ids)}
    stored = await storage.items(_PREFIX)
    return [key.removeprefix(_PREFIX) for key, marks in stored.items() if not wanted.isdisjoint(marks)]


async def erase_senders(storage: Storage, session_id: str) -> None:
    await storage.delete(_PREFIX + session_id)


def _mark(channel_id: str, sender_id: str | None) -> str:
    """A hash, since ids have no fixed length and a stored value has a limit. None stands for everyone."""
    return hashlib.sha256(json.dumps([channel_id, sender_id]).encode()).hexdigest()[:16]
