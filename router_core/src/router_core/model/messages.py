"""A message's stored form, and quick ways to make messages and ids.

Each message needs these several times, and the ordinary ways are slower.
"""

import os
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache
from itertools import compress
from operator import countOf
from typing import Any

import attrs

from channel_sdk import ChannelMessage, InboundAttachment

_isoformat = lru_cache(1_024)(datetime.isoformat)


def new_id() -> str:
    return os.urandom(10).hex()


def new_uuid() -> str:
    """A random UUID, as `str(uuid.uuid4())` gives."""
    x = os.urandom(16).hex()
    return f"{x[:8]}-{x[8:12]}-4{x[13:16]}-a{x[17:20]}-{x[20:]}"


def message_of(fields: dict[str, Any]) -> ChannelMessage:
    """What `ChannelMessage(**fields)` gives when no field is missing."""
    object.__setattr__(message := object.__new__(ChannelMessage), "__dict__", fields)
    return message


def dump_message(message: ChannelMessage) -> dict[str, Any]:
    """A false value is its field's default, except for an empty text, and is left out."""
    fields = message.__dict__
    body = dict(compress(fields.items(), fields.values()))
    body["content"], body["received_at"] = message.content, _isoformat(message.received_at)
    if countOf(fields.values(), "") > (not message.content):
        body |= {name: value for name, value in fields.items() if value == ""}
    if message.timestamp:
        body["timestamp"] = message.timestamp.isoformat()
    if message.attachments:
        body["attachments"] = [attrs.asdict(file, recurse=False) for file in message.attachments]
    return body


def load_message(body: Mapping[str, Any]) -> ChannelMessage:
    fields = dict(body)
    for name in fields.keys() & {"timestamp", "received_at"}:
        fields[name] = datetime.fromisoformat(fields[name])
    fields["attachments"] = tuple(InboundAttachment(**file) for file in body.get("attachments", ()))
    return ChannelMessage(**fields)
