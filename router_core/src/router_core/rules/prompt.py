"""What the agent reads."""

import re
from collections.abc import Sequence
from datetime import UTC
from html import escape

from channel_sdk import ChannelMessage, Quote

_FORBIDDEN_IN_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"


def build_prompt(
    message: ChannelMessage, context: Sequence[ChannelMessage], parts: Sequence[ChannelMessage] = ()
) -> str:
    """`parts` are the messages that `message` joins."""
    if not message.is_group and not message.quoted:
        return message.content
    return "\n".join(
        ["<channel_messages>", *map(_element, context), _element(message, parts), "</channel_messages>"]
    )


def _element(message: ChannelMessage, parts: Sequence[ChannelMessage] = ()) -> str:
    time = message.time.astimezone(UTC).replace(tzinfo=None).isoformat(timespec="seconds")
    if message.quoted:  # each stands before the words that are about it
        lines = ("".join(map(_quoted, part.quotes)) + _text(part.content) for part in parts or [message])
        body = "\n".join(filter(None, lines))
    else:
        body = _text(message.content)
    return (
        f'<message sender="{_attribute(message.sender_name or message.sender_id)}"'
        f' channel="{_attribute(message.channel_type)}" channel_id="{_attribute(message.channel_id)}"'
        f' chat="{_attribute(message.chat_name or message.chat_id)}" time="{time}Z">'
        f"{body}</message>"
    )


def _quoted(quote: Quote) -> str:
    attributes = {
        "sender": quote.sender_name or quote.sender_id,
        "forwarded": quote.is_forward and "true",
        "thread_root": quote.is_thread_root and "true",
        "omitted": quote.omitted,
    }
    written = "".join(f' {name}="{_attribute(value)}"' for name, value in attributes.items() if value)
    return f"<quoted{written}>{_text(quote.content)}</quoted>"


def _text(text: str) -> str:
    if text.isprintable():
        return escape(text, quote=False)
    # A parser would turn a bare carriage return into a line feed.
    return escape(re.sub(_FORBIDDEN_IN_XML, "", text), quote=False).replace("\r", "&#13;")


def _attribute(text: str) -> str:
    return _text(text).replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#9;")
