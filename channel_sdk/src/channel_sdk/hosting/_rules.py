"""The parts of the contract that a signature cannot express."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from operator import attrgetter
from types import MappingProxyType
from typing import Any

import attrs

from channel_sdk._messages import Attachment, ChannelMessage, InboundAttachment, InboundMessage, Quote
from channel_sdk._tools import Ask
from channel_sdk._verdicts import Allow, Role, Stop

#: Messages in one call of `emit`, which is one commit.
MAX_EMITTED = 1_000
#: The limits that `Storage` states.
MAX_KEY_CHARACTERS = 1_000
MAX_VALUE_BYTES = 1_000_000
#: Labels in one verdict, and characters in a label's name or value.
MAX_LABELS = 32
MAX_LABEL_CHARACTERS = 200
#: The limit that `Host.post` states: so many in one chat within so many seconds.
MAX_POSTS, POST_SECONDS = 20, 600.0
#: In one call of `report_usage`.
MAX_TOKENS = 1_000_000_000

#: The stages in their order, each with its hook.
STAGE_HOOKS = MappingProxyType(
    {
        "rate_limiter": "check_rate",
        "sanitizer": "sanitize",
        "prompt_guardian": "review",
        "user_permissions": "check_permission",
        "permission_gate": "process_reply",
        "output_filter": "filter_response",
        "file_filter": "filter_file",
        "tool_policy": "review_tool",
    }
)

#: Keys of a plugin's table that are the router's. Any that it gains later go under `router`.
ROUTER_KEYS = MappingProxyType(
    {
        "channel": ("use", "agent", "trigger", "security", "reply", "router"),
        "layer": ("use", "enforce", "timeout", "router"),
        "agent": ("use", "timeout", "max_concurrent", "router"),
        "observer": ("use", "timeout", "router"),
        "store": ("use", "router"),
    }
)

_TEXT_SETTERS = {
    "content": ("sanitizer", "output_filter"),
    "sender_name": ("sanitizer",),
    "chat_name": ("sanitizer", "prompt_guardian"),
}
_ROLES = tuple(Role)
_KINDS_OF_FIELD: dict[Any, str] = {str: "text", str | None: "text", bool: "True or False"}
#: The fields whose annotation says all that there is to check.
_PLAIN_FIELDS: dict[str, Any] = {
    f.name: f.type for f in attrs.fields(InboundMessage) if f.type in _KINDS_OF_FIELD
}
_read_plain_fields = attrgetter(*_PLAIN_FIELDS)


def verdict_fault(stage: str, verdict: object) -> str | None:
    """Say why a layer of `stage` may not answer with `verdict`, or return None if it may."""
    if isinstance(verdict, Stop):
        return _stop_fault(stage, verdict)
    if not isinstance(verdict, Allow):
        return _other_fault(stage, verdict)
    for field, stages in _TEXT_SETTERS.items():
        if (value := getattr(verdict, field)) is not None:
            if stage not in stages:
                return f"set {field}, which only {' and '.join(stages)} may"
            if not isinstance(value, str):
                return f"set {field} to {type(value).__name__} instead of text"
    if verdict.role is not None and stage != "user_permissions":
        return "set role, which only user_permissions may"
    if verdict.role is not None and verdict.role not in _ROLES:
        return f"gave a role other than {', '.join(Role)}"
    if verdict.drop_context and stage != "prompt_guardian":
        return "set drop_context, which only prompt_guardian may"
    if not _is_list_of(verdict.warnings, str) or not _is_list_of(verdict.drop_context, ChannelMessage):
        return "gave warnings that are not a list of texts, or drop_context that is not a list of messages"
    return (
        _labels_fault(stage, verdict.labels)
        or _file_fault(stage, verdict.attachment)
        or _filenames_fault(stage, verdict.filenames)
    )


def _other_fault(stage: str, verdict: object) -> str | None:
    if isinstance(verdict, Ask):
        return None if stage == "tool_policy" else "returned Ask, which only tool_policy may"
    if isinstance(verdict, type):
        return f"returned the class {verdict.__name__} instead of Allow() or Stop(reason)"
    return f"returned {type(verdict).__name__} instead of Allow or Stop"


def _filenames_fault(stage: str, names: object) -> str | None:
    if names is not None and stage != "sanitizer":
        return "set filenames, which only sanitizer may"
    return None if names is None or _is_list_of(names, str) else "gave filenames that are not a list of texts"


def _labels_fault(stage: str, labels: object) -> str | None:
    if not isinstance(labels, Mapping) or not _is_list_of(texts := [*labels, *labels.values()], str):
        return "gave labels that are not a mapping of text to text"
    if labels and stage in ("output_filter", "tool_policy"):
        return f"set labels, which {stage} may not"
    if len(labels) > MAX_LABELS or max(map(len, texts), default=0) > MAX_LABEL_CHARACTERS:
        return f"gave more than {MAX_LABELS} labels, or one of over {MAX_LABEL_CHARACTERS} characters"
    return None


def _file_fault(stage: str, file: object) -> str | None:
    if file is None:
        return None
    if stage != "file_filter":
        return "set attachment, which only file_filter may"
    is_sound = (
        isinstance(file, Attachment)
        and isinstance(file.data, bytes | bytearray)
        and _is_list_of((file.filename, file.media_type, file.caption or ""), str)
    )
    return (
        None if is_sound else "gave an attachment that is not an Attachment of bytes with a name and a type"
    )


def _stop_fault(stage: str, stop: Stop) -> str | None:
    if stop.is_block and stage != "user_permissions":
        return "set is_block, which only user_permissions may"
    is_text = isinstance(stop.reason, str) and isinstance(stop.reply, str | None)
    return None if is_text else "returned a Stop whose reason or reply is not text"


def emit_fault(messages: Sequence[object], values: object = None, ttl: object = None) -> str | None:
    """Say why a channel may not call `emit` with these arguments, or return None if it may."""
    if len(messages) > MAX_EMITTED:
        return f"one call takes at most {MAX_EMITTED:,} messages, not {len(messages):,}"
    for message in messages:
        if fault := message_fault(message):
            return fault
    if ttl is not None and not isinstance(ttl, int | float):
        return f"ttl must be a number of seconds, not {type(ttl).__name__}"
    return None if values is None else _values_fault(values)


def _values_fault(values: object) -> str | None:
    if not isinstance(values, Mapping):
        return f"values must be a mapping, not {type(values).__name__}"
    for key, value in values.items():
        if not isinstance(key, str) or len(key) > MAX_KEY_CHARACTERS:
            return f"a key of values must be text of at most {MAX_KEY_CHARACTERS:,} characters"
        try:
            size = len(json.dumps(value))
        except (TypeError, ValueError) as error:
            return f"values must be JSON values: {error}"
        if size > MAX_VALUE_BYTES:
            return f"a stored value may take {MAX_VALUE_BYTES:,} bytes as JSON, not {size:,}"
    return None


def message_fault(message: object) -> str | None:
    """Say why a channel may not emit `message`, or return None if it may."""
    if not isinstance(message, InboundMessage):
        return f"expected an InboundMessage, not {type(message).__name__}"
    if not all(map(isinstance, _read_plain_fields(message), _PLAIN_FIELDS.values())):
        for field, kind in _PLAIN_FIELDS.items():
            if not isinstance(value := getattr(message, field), kind):
                return f"{field} must be {_KINDS_OF_FIELD[kind]}, not {type(value).__name__}"
    if not message.chat_id or not message.sender_id:  # strangers would share a conversation, or a role
        return f"{'sender_id' if message.chat_id else 'chat_id'} must not be empty"
    time = message.timestamp
    if time is not None and not (isinstance(time, datetime) and time.tzinfo and 1 < time.year < 9999):
        return "timestamp must be a datetime with a time zone"
    if message.quoted is not None and (fault := quote_fault(message.quoted)):
        return fault
    if message.attachments == () and message.metadata == {}:
        return None
    if not isinstance(message.metadata, Mapping):
        return "metadata must be a mapping"
    return _files_fault(message.attachments) or _json_fault("metadata", dict(message.metadata))


def quote_fault(quote: object) -> str | None:
    """Say why a channel may not give `quote`, or return None if it may."""
    if not isinstance(quote, Quote):
        return f"a quote must be a Quote, not {type(quote).__name__}"
    if not isinstance(quote.is_forward, bool) or not isinstance(quote.is_thread_root, bool):
        return "a quote's is_forward and is_thread_root must be True or False"
    return "only the router sets a quote's omitted" if quote.omitted else _files_fault(quote.attachments)


def _files_fault(files: Sequence[InboundAttachment]) -> str | None:
    if not _is_list_of(files, InboundAttachment):
        return "attachments must be a tuple of InboundAttachment"
    if not all(_is_list_of((file.transcript or "", file.filename, file.media_type), str) for file in files):
        return "an attachment's transcript, filename and media_type must be text"
    if not all(isinstance(file.size, int | None) for file in files):
        return "an attachment's size must be a whole number, or None"
    return _json_fault("the attachments' refs", [file.ref for file in files])


def _json_fault(what: str, value: object) -> str | None:
    try:
        if value:
            json.dumps(value)
    except (TypeError, ValueError) as error:
        return f"{what} must be JSON values: {error}"
    return None


def _is_list_of(values: object, kind: type) -> bool:
    return isinstance(values, (tuple, list)) and (not values or all(isinstance(v, kind) for v in values))


def check_post(reply_to: object, text: object) -> None:
    if not isinstance(reply_to, ChannelMessage):
        raise TypeError(f"post takes an earlier `turn.message` first, not {type(reply_to).__name__}")
    if not isinstance(text, str):
        raise TypeError(f"post takes text, not {type(text).__name__}")


def check_usage(*counts: object) -> None:
    for count in counts:
        if type(count) is not int or not 0 <= count <= MAX_TOKENS:
            given = count if isinstance(count, int | float | None) else type(count).__name__
            raise ValueError(f"report_usage takes whole numbers from 0 to {MAX_TOKENS:,}, not {given}")
