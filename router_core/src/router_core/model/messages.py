"""A message's stored form, and quick ways to make messages and ids.

Each message needs these several times, and the ordinary ways are slower.
"""

import os
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import compress
from operator import countOf
from typing import Any

import attrs

from channel_sdk import ChannelMessage, InboundAttachment, Quote

_isoformat = lru_cache(1_024)(datetime.isoformat)
_unused: list[str] = []
if hasattr(os, "register_at_fork"):  # or two workers of a forking server would make the same ids
    os.register_at_fork(after_in_child=_unused.clear)


def new_id() -> str:
    return _random_hex()[:20]


def new_uuid() -> str:
    """A random UUID, as `str(uuid.uuid4())` gives."""
    x = _random_hex()
    return f"{x[:8]}-{x[8:12]}-4{x[13:16]}-a{x[17:20]}-{x[20:]}"


def _random_hex() -> str:
    """Sixteen bytes. They are drawn in bulk, since each draw hands the GIL to another thread."""
    try:
        return _unused.pop()
    except IndexError:
        _unused.extend(os.urandom(4_096).hex(" ", 16).split())
        return _random_hex()


def message_of(fields: dict[str, Any]) -> ChannelMessage:
    """What `ChannelMessage(**fields)` gives when no field is missing."""
    object.__setattr__(message := object.__new__(ChannelMessage), "__dict__", fields)
    return message


def joined(parts: Sequence[ChannelMessage]) -> ChannelMessage:
    """One sender's messages as one. The ids are the last one's, whose right to a reply lasts longest."""
    if len(parts) == 1:
        return parts[0]
    whole = attrs.evolve(
        parts[-1],
        content="\n".join(part.content for part in parts if part.content),
        attachments=tuple(file for part in parts for file in part.attachments),
        mentions_bot=any(part.mentions_bot for part in parts),
        mention_text=next((part.mention_text for part in parts if part.mention_text), None),
    )
    return with_quotes(whole, [quote for part in parts for quote in part.quotes])


def with_quotes(message: ChannelMessage, quotes: Sequence[Quote]) -> ChannelMessage:
    return attrs.evolve(message, quoted=quotes[0] if quotes else None, more_quotes=tuple(quotes[1:]))


def is_among(message: ChannelMessage, messages: Sequence[ChannelMessage]) -> bool:
    """By identity, since two messages with no id can be equal."""
    return any(message is other for other in messages)


def size_of(message: ChannelMessage) -> int:
    """Its characters, with those of its quotes."""
    quoted = sum(len(quote.content) for quote in message.quotes) if message.quoted else 0
    return len(message.content) + quoted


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
        body["attachments"] = _dump_files(message.attachments)
    if message.quoted:
        body["quoted"], *body["more_quotes"] = (
            attrs.asdict(quote, recurse=False) | {"attachments": _dump_files(quote.attachments)}
            for quote in message.quotes
        )
    return body


def load_message(body: Mapping[str, Any]) -> ChannelMessage:
    fields = _with_files(body)
    for name in fields.keys() & {"timestamp", "received_at"}:
        fields[name] = datetime.fromisoformat(fields[name])
    if "quoted" in body:
        fields["quoted"] = Quote(**_with_files(body["quoted"]))
        fields["more_quotes"] = tuple(Quote(**_with_files(quote)) for quote in body["more_quotes"])
    return ChannelMessage(**fields)


def _dump_files(files: Sequence[InboundAttachment]) -> list[dict[str, Any]]:
    return [attrs.asdict(file, recurse=False) for file in files]


def _with_files(body: Mapping[str, Any]) -> dict[str, Any]:
    return {**body, "attachments": tuple(InboundAttachment(**file) for file in body.get("attachments", ()))}
