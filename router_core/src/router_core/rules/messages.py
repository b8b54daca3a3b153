"""What the router derives from a message: its accepted form, and the keys that stand for it in the store."""

import copy
import hashlib
from collections.abc import Sequence
from datetime import datetime
from operator import attrgetter
from typing import Any

import attrs

from channel_sdk import ChannelMessage, InboundAttachment, InboundMessage, Quote
from router_core.model.messages import message_of
from router_core.rules.files import clean_filename, clean_media_type
from router_core.rules.quotes import TOO_LONG, omitted

#: What the router will store of one message, or of one quote. The sanitizer's own limit is lower.
MAX_MESSAGE_CHARACTERS = 1_000_000
_FIELDS = tuple(attrs.fields_dict(InboundMessage))
_read_fields = attrgetter(*_FIELDS)


def stamp(message: InboundMessage, channel_id: str, channel_type: str, now: datetime) -> ChannelMessage:
    fields: dict[str, Any] = dict(zip(_FIELDS, _read_fields(message), strict=True))
    fields["metadata"] = copy.deepcopy(dict(message.metadata)) if message.metadata else {}
    fields["attachments"] = _clean_files(message.attachments) if message.attachments else ()
    fields["quoted"], fields["more_quotes"] = message.quoted and accepted_quote(message.quoted), ()
    fields["channel_id"], fields["channel_type"], fields["received_at"] = channel_id, channel_type, now
    fields["is_from_operator"] = False
    return message_of(fields)


def accepted_quote(quote: Quote) -> Quote:
    if len(quote.content) > MAX_MESSAGE_CHARACTERS:
        return omitted(quote, TOO_LONG)
    return attrs.evolve(quote, attachments=_clean_files(quote.attachments))


def _clean_files(files: Sequence[InboundAttachment]) -> tuple[InboundAttachment, ...]:
    return tuple(
        attrs.evolve(
            file,
            filename=clean_filename(file.filename),
            media_type=file.media_type if file.media_type == "image/*" else clean_media_type(file.media_type),
        )
        for file in files
    )


def key_in(channel_id: str, chat_id: str, name: object) -> bytes:
    """Sixteen bytes that stand for a name in a chat, such as a message's id or a thread's."""
    return hashlib.blake2b(ascii((channel_id, chat_id, name)).encode(), digest_size=16).digest()


def first_session_id(message: ChannelMessage) -> str:
    """The session of a conversation that has had no `/new`. A later one is stored under this id."""
    return key_in(message.channel_id, message.chat_id, message.thread_id).hex()
