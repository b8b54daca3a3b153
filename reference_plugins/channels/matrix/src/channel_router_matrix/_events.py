"""The content of `m.room.message` events, read and written. Senders write it, so no type in it is trusted."""

import itertools
import json
import mimetypes
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, TypeVar
from urllib.parse import unquote

import attrs

from channel_sdk import Attachment, InboundAttachment, InboundMessage, Json, PermanentError, Quote

#: Bytes of JSON that are left for the content of an event, once it is encrypted and signed.
MAX_CONTENT_BYTES = 45_000
#: Characters of an edit that are repeated for the few clients that cannot show edits.
EDIT_FALLBACK_LENGTH = 100

EVENT_ID = re.compile(r"\$[!-~]{1,254}")
_FILE_TYPES = ("m.file", "m.image", "m.audio", "m.video")
#: A Markdown link to a user. Its label is a name, which may hold brackets.
_USER_LINK = re.compile(
    r"\[(?:[^][]|\[[^][]{0,256}\]){0,256}\]"
    r"\((?:https://matrix\.to/#/(?:@|%40)|matrix:u/)([^\s?()]{1,765})(?:\?[^\s()]{0,256})?\):?"
)
_T = TypeVar("_T", str, list[Any], dict[str, Any])


@attrs.frozen
class Room:
    """What reading a message needs to know of its room. `names` has the display names by user id."""

    id: str
    name: str | None
    is_group: bool
    own_id: str
    names: Mapping[str, str | None]


def _field(content: Mapping[str, Json], key: str, kind: type[_T]) -> _T:
    value = content.get(key)
    return value if isinstance(value, kind) else kind()


def replied_to(content: Mapping[str, Json]) -> str | None:
    """Return the event that this one answers. Every message of a thread names one, as a mere fallback."""
    relation = _field(content, "m.relates_to", dict)
    if relation.get("is_falling_back") is True:
        return None
    return _field(_field(relation, "m.in_reply_to", dict), "event_id", str) or None


def edit_target(content: Mapping[str, Json]) -> str | None:
    """Return the event that this one claims to be an edit of."""
    relation = _field(content, "m.relates_to", dict)
    return (_field(relation, "event_id", str) or None) if relation.get("rel_type") == "m.replace" else None


def read_edit(edit: Mapping[str, Json], original: Mapping[str, Json], room: Room) -> InboundMessage | None:
    """Return the message as edited, or None if the edit is not valid. The homeserver passes on any."""
    if edit["sender"] != original["sender"] or edit_target(edit["content"]) != original["event_id"]:
        return None
    # Only the original says which thread it is in, and what it replies to.
    relation = {"m.relates_to": original["content"].get("m.relates_to")}
    message = read_message(
        {**edit, "content": _field(edit["content"], "m.new_content", dict) | relation}, room
    )
    return message and attrs.evolve(message, replaces=original["event_id"])


def read_unchecked_edit(edit: Mapping[str, Json], room: Room) -> InboundMessage | None:
    """Read an edit without its original, and so without its thread and quote."""
    original = {"event_id": edit_target(edit["content"]), "sender": edit["sender"], "content": {}}
    return read_edit(edit, original, room)


def read_message(event: Mapping[str, Json], room: Room) -> InboundMessage | None:
    """Return the message, or None for an edit and for one with neither text nor a file."""
    content, sender = event["content"], event["sender"]
    relation = _field(content, "m.relates_to", dict)
    if relation.get("rel_type") == "m.replace":
        return None
    text = _field(content, "body", str)
    if "m.in_reply_to" in relation:
        text = _without_quote(text)
    attachments: tuple[InboundAttachment, ...] = ()
    if content.get("msgtype") in _FILE_TYPES:
        filename = _field(content, "filename", str) or text
        attachments = (_read_file(content, filename or "file"),)
        text = "" if text == filename else text
    if not text and not attachments:
        return None
    mentioned = _mentions(content, text, room.own_id)
    parent_id = replied_to(content)
    in_thread = relation.get("rel_type") == "m.thread"
    # Another homeserver can claim any time.
    is_local = sender.partition(":")[2] == room.own_id.partition(":")[2]
    return InboundMessage(
        id=event["event_id"],
        chat_id=room.id,
        chat_name=room.name,
        thread_id=(_field(relation, "event_id", str) or None) if in_thread else None,
        sender_id=sender,
        sender_name=room.names.get(sender),
        content=text,
        attachments=attachments,
        timestamp=datetime.fromtimestamp(event["origin_server_ts"] / 1000, UTC) if is_local else None,
        is_group=room.is_group,
        is_bot=content.get("msgtype") == "m.notice",
        mentions_bot=mentioned,
        mention_text=_mention_text(text, room) if mentioned else None,
        quoted=Quote("", id=parent_id) if parent_id else None,
    )


def _without_quote(body: str) -> str:
    """Older clients open a reply with the parent's text, which would be credited to the wrong sender."""
    if not body.startswith(("> <@", "> * <@")):
        return body
    return "\n".join(itertools.dropwhile(lambda line: line.startswith(">"), body.split("\n"))).lstrip("\n")


def _mentions(content: Mapping[str, Json], text: str, user_id: str) -> bool:
    if "m.mentions" in content:
        return user_id in _field(_field(content, "m.mentions", dict), "user_ids", list)
    html = _field(content, "formatted_body", str).rpartition("</mx-reply>")[2]
    return re.search(rf"{re.escape(user_id)}(?![.:-]?\w)", f"{text} {unquote(html)}") is not None


def _mention_text(text: str, room: Room) -> str | None:
    """In `body`, clients write a mention as a link, the id or the display name, often with a colon."""
    for link in _USER_LINK.finditer(text):
        if f"@{unquote(link[1])}" == room.own_id:
            return link[0]
    for name in filter(None, (room.own_id, room.names.get(room.own_id))):
        if found := re.search(rf"(?<!\w)@?{re.escape(name)}(?!\w):?", text):
            return found[0]
    return None


def _read_file(content: Mapping[str, Json], filename: str) -> InboundAttachment:
    info = _field(content, "info", dict)
    size, media_type = info.get("size"), _field(info, "mimetype", str)
    if content["msgtype"] == "m.audio" and not media_type.lower().startswith("audio/"):
        by_name = mimetypes.guess_type(filename)[0] or ""
        if by_name.startswith("audio/"):
            media_type = by_name
        elif "org.matrix.msc3245.voice" in content:
            media_type = "audio/ogg"
    return InboundAttachment(
        filename=filename,
        media_type=media_type or "application/octet-stream",
        size=size if isinstance(size, int) else None,
        ref=_field(content, "file", dict) or {"url": _field(content, "url", str)},
    )


def text_content(html: str, plain_text: str | None, msgtype: str) -> dict[str, Json]:
    """An empty `m.mentions` stops every kind of ping."""
    plain = {"msgtype": msgtype, "body": plain_text or html, "m.mentions": {}}
    formatted = {**plain, "format": "org.matrix.custom.html", "formatted_body": html}
    return formatted if len(json.dumps(formatted)) <= MAX_CONTENT_BYTES else plain


def edit_content(event_id: str, new_content: Mapping[str, Json]) -> dict[str, Json]:
    return {
        "msgtype": new_content["msgtype"],
        "body": f"* {new_content['body'][:EDIT_FALLBACK_LENGTH]}",
        "m.mentions": {},
        "m.new_content": new_content,
        "m.relates_to": {"rel_type": "m.replace", "event_id": event_id},
    }


def file_content(attachment: Attachment, url: str, keys: Mapping[str, Json] | None) -> dict[str, Json]:
    msgtype = f"m.{attachment.media_type.partition('/')[0]}"
    return {
        "msgtype": msgtype if msgtype in _FILE_TYPES else "m.file",
        "body": attachment.filename,
        "filename": attachment.filename,
        "info": {"mimetype": attachment.media_type, "size": len(attachment.data)},
        "m.mentions": {},
        **({"file": {**keys, "url": url}} if keys else {"url": url}),
    }


def thread_relation(thread_id: str | None, reply_to: InboundMessage | None) -> dict[str, Json]:
    if thread_id is None:
        return {}
    if not EVENT_ID.fullmatch(thread_id):
        raise PermanentError("a Matrix thread id is the id of its first event, which starts with '$'")
    return {
        "m.relates_to": {
            "rel_type": "m.thread",
            "event_id": thread_id,
            "is_falling_back": True,
            "m.in_reply_to": {"event_id": (reply_to and reply_to.id) or thread_id},
        }
    }
