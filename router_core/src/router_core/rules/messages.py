"""What the router derives from a message: its accepted form, and the keys that stand for it in the store."""

import copy
import hashlib
from datetime import datetime
from operator import attrgetter
from typing import Any

import attrs

from channel_sdk import ChannelMessage, InboundMessage
from router_core.model.messages import message_of
from router_core.rules.files import clean_filename, clean_media_type

_FIELDS = tuple(attrs.fields_dict(InboundMessage))
_read_fields = attrgetter(*_FIELDS)


def stamp(message: InboundMessage, channel_id: str, channel_type: str, now: datetime) -> ChannelMessage:
    fields: dict[str, Any] = dict(zip(_FIELDS, _read_fields(message), strict=True))
    fields["metadata"] = copy.deepcopy(dict(message.metadata)) if message.metadata else {}
    fields["attachments"] = ()
    for file in message.attachments:
        name, media_type = clean_filename(file.filename), clean_media_type(file.media_type)
        fields["attachments"] += (attrs.evolve(file, filename=name, media_type=media_type),)
    fields["more_quotes"] = ()
    fields["channel_id"], fields["channel_type"], fields["received_at"] = channel_id, channel_type, now
    return message_of(fields)


def key_in_chat(message: ChannelMessage, name: str | None) -> bytes:
    """Sixteen bytes that stand for a message's id, or a thread's, in this message's chat."""
    return hashlib.blake2b(
        ascii((message.channel_id, message.chat_id, name)).encode(), digest_size=16
    ).digest()


def first_session_id(message: ChannelMessage) -> str:
    """The session of a conversation that has had no `/new`. A later one is stored under this id."""
    return key_in_chat(message, message.thread_id).hex()
