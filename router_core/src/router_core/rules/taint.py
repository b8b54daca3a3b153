"""How a session's taint is stored: True, or False while it is empty, or a hash of its one sender."""

import attrs

from channel_sdk import ChannelMessage, StoredValue
from router_core.model.plan import router_space, stored_value
from router_core.rules.messages import first_session_id, key_in

KEY_PREFIX = "tainted/"


def taint_key(channel_id: str, chat_id: str, session_id: str = "") -> str:
    """A chat's keys begin alike, which is how `forget` finds the sessions of its threads."""
    return f"{KEY_PREFIX}{key_in(channel_id, chat_id, None)[:8].hex()}/{session_id}"


def taint_value(message: ChannelMessage, session_id: str, value: bool | str) -> StoredValue:
    key = taint_key(message.channel_id, message.chat_id, session_id)
    return stored_value(router_space(message.channel_id), key, value)


def sender_hash(message: ChannelMessage) -> str:
    return key_in(message.channel_id, message.chat_id, message.sender_id).hex()


def new_session_values(message: ChannelMessage, old_id: str | None, new_id: str) -> list[StoredValue]:
    """A turn may still wait in the old session. Its value can go only where none means tainted."""
    values = [taint_value(message, new_id, False)]
    if old_id and old_id not in (new_id, first_session_id(message)):
        values.append(attrs.evolve(taint_value(message, old_id, True), text=None))
    return values


def is_clean(
    stored: bool | str | None, message: ChannelMessage, session_id: str, *, is_migrated: bool
) -> bool:
    """With nothing stored, only a first session is clean, in a store that has always kept taint."""
    if stored is None:
        return not is_migrated and session_id == first_session_id(message)
    return stored in (False, sender_hash(message))
