"""The format of a line."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime

from channel_sdk import ChannelMessage, Decision, Json, Quote, SendEnded, Step, ToolDecided, TurnEnded

# All but printable ASCII is escaped, so no text can act on a terminal or end its line.
_encode = json.JSONEncoder(ensure_ascii=True, separators=(",", ":"), check_circular=False).encode
_SURROGATE = re.compile("[\ud800-\udfff]")
#: Of lists and tables in a tool's arguments. The model chooses them, and parsers have a limit too.
MAX_DEPTH = 20

_Clean = Callable[[str | None], str | None]


def event_line(event: object, time: datetime, record_text: bool, redact: Callable[[str], str]) -> bytes:
    """Return nothing for a kind of event that is not known."""

    def clean(text: str | None) -> str | None:
        # A strict parser refuses the whole line for a lone surrogate, even an escaped one.
        return text and (redact(text) if text.isascii() else _SURROGATE.sub("\ufffd", redact(text)))

    if isinstance(event, Decision):
        kind, fields = "decision", _decision(event, clean)
        if record_text:
            fields |= _text(event.message, clean)
    elif isinstance(event, TurnEnded):
        kind, fields = "turn", _ending(event, clean)
        fields |= {"input_tokens": event.input_tokens, "output_tokens": event.output_tokens}
        fields["steps"] = _steps(event.steps, clean)
    elif isinstance(event, SendEnded):
        kind, fields = "send", _ending(event, clean)
    elif isinstance(event, ToolDecided):
        kind, fields = "tool", _tool(event, clean)
    else:
        return b""
    return _line({"event": kind, "id": event.id, "time": _time(time), **fields})


def gap_line(count: int, time: datetime) -> bytes:
    return _line({"event": "gap", "time": _time(time), "missed": count})


def _line(fields: dict[str, Json]) -> bytes:
    return f"{_encode(fields)}\n".encode()


def _time(time: datetime) -> str:
    return time.isoformat(timespec="microseconds")


def _decision(event: Decision, clean: _Clean) -> dict[str, Json]:
    message = event.message
    return {
        "channel": message.channel_id,
        "chat": clean(message.chat_id),
        "thread": clean(message.thread_id),
        "sender": clean(message.sender_id),
        "message": clean(message.id),
        **({"replaces": clean(message.replaces)} if message.replaces else {}),
        "is_group": message.is_group,
        **({"is_from_operator": True} if message.is_from_operator else {}),
        "outcome": event.outcome,
        "reason": clean(event.reason),
        **({"merged_into": event.merged_into} if event.merged_into else {}),
        "layer": event.layer,
        "role": event.role,
        "labels": {clean(name): clean(value) for name, value in event.labels.items()},
        "steps": _steps(event.steps, clean),
    }


def _text(message: ChannelMessage, clean: _Clean) -> dict[str, Json]:
    """Metadata is left out even here, since a platform's token for the reply may be in it."""
    return {
        "text": clean(message.content),
        "sender_name": clean(message.sender_name),
        "chat_name": clean(message.chat_name),
        "files": [clean(attachment.filename) for attachment in message.attachments],
        **({"quotes": [_quote(quote, clean) for quote in message.quotes]} if message.quoted else {}),
    }


def _quote(quote: Quote, clean: _Clean) -> dict[str, Json]:
    return {
        "sender": clean(quote.sender_id),
        "text": clean(quote.content),
        "is_forward": quote.is_forward,
        "omitted": quote.omitted,
    }


def _tool(event: ToolDecided, clean: _Clean) -> dict[str, Json]:
    return {
        "name": clean(event.name),
        "kind": clean(event.kind),
        **_ending(event, clean),
        "tainted": event.tainted,
        "steps": _steps(event.steps, clean),
        **({} if event.arguments is None else {"arguments": _cleaned(event.arguments, clean, MAX_DEPTH)}),
    }


def _cleaned(value: Json, clean: _Clean, depth: int) -> Json:
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, bool) or value is None:
        return value
    if isinstance(value, int | float):  # a secret may be all digits
        return value if (text := clean(str(value))) == str(value) else text
    if not depth:
        return "[too deep]"
    if isinstance(value, Mapping):
        return {clean(key) or "": _cleaned(part, clean, depth - 1) for key, part in value.items()}
    return [_cleaned(part, clean, depth - 1) for part in value]


def _ending(event: TurnEnded | SendEnded | ToolDecided, clean: _Clean) -> dict[str, Json]:
    return {
        "channel": event.channel_id,
        "result": event.result,
        "reason": clean(event.reason),
        "seconds": round(event.seconds, 6),
    }


def _steps(steps: Sequence[Step], clean: _Clean) -> list[Json]:
    return [
        {
            "stage": step.stage,
            "layer": step.layer,
            "result": step.result,
            "detail": step.detail and clean(step.detail),
            "enforced": step.enforced,
            "seconds": round(step.seconds, 6),
        }
        for step in steps
    ]
