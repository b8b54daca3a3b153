"""Whether a session holds text that the asker did not type, and how that is stored."""

import attrs

from channel_sdk import ChannelMessage, StoredValue
from router_core.model.jobs import PendingTurn
from router_core.model.plan import stored_value
from router_core.rules.messages import first_session_id


def taint_key(session_id: str) -> str:
    return f"tainted/{session_id}"


def taint_value(channel_id: str, session_id: str, is_tainted: bool) -> StoredValue:
    return stored_value(f"router/{channel_id}", taint_key(session_id), is_tainted)


def new_session_values(message: ChannelMessage, old_id: str | None, new_id: str) -> list[StoredValue]:
    """A turn may still wait in the old session. Its value can go only where none means tainted."""
    values = [taint_value(message.channel_id, new_id, False)]
    if old_id and old_id not in (new_id, first_session_id(message)):
        values.append(attrs.evolve(taint_value(message.channel_id, old_id, True), text=None))
    return values


def is_tainted(stored: bool | None, turn: PendingTurn, *, is_migrated: bool) -> bool:
    """With nothing stored, only a first session is clean, in a store that has always kept taint."""
    if stored is None:
        return is_migrated or turn.session_id != first_session_id(turn.message)
    return stored
