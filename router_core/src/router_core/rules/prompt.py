"""What the agent reads."""

import re
from collections.abc import Sequence
from datetime import UTC
from html import escape

from channel_sdk import ChannelMessage

_FORBIDDEN_IN_XML = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"


def build_prompt(message: ChannelMessage, context: Sequence[ChannelMessage]) -> str:
    if not message.is_group:
        return message.content
    return "\n".join(["<channel_messages>", *map(_element, [*context, message]), "</channel_messages>"])


def _element(message: ChannelMessage) -> str:
    time = message.time.astimezone(UTC).replace(tzinfo=None).isoformat(timespec="seconds")
    return (
        f'<message sender="{_attribute(message.sender_name or message.sender_id)}"'
        f' channel="{_attribute(message.channel_type)}" channel_id="{_attribute(message.channel_id)}"'
        f' chat="{_attribute(message.chat_name or message.chat_id)}" time="{time}Z">'
        f"{_text(message.content)}</message>"
    )


def _text(text: str) -> str:
    if text.isprintable():
        return escape(text, quote=False)
    # A parser would turn a bare carriage return into a line feed.
    return escape(re.sub(_FORBIDDEN_IN_XML, "", text), quote=False).replace("\r", "&#13;")


def _attribute(text: str) -> str:
    return _text(text).replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#9;")
