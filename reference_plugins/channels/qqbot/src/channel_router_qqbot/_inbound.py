"""From an event's data to a message. Both transports carry the same events."""

import base64
import json
import mimetypes
import re
from collections.abc import Iterator
from datetime import datetime
from itertools import islice

import attrs

from channel_router_qqbot._chats import Chat
from channel_router_qqbot._text import unescape
from channel_sdk import InboundAttachment, InboundMessage, Json, Quote

#: For each event: the kind of chat, and the fields that name the sender and the chat (a DM's is its sender).
MESSAGE_EVENTS = {
    "C2C_MESSAGE_CREATE": ("dm", "user_openid", None),
    "GROUP_AT_MESSAGE_CREATE": ("group", "member_openid", "group_openid"),
    "GROUP_MESSAGE_CREATE": ("group", "member_openid", "group_openid"),
    "AT_MESSAGE_CREATE": ("guild", "id", "channel_id"),
    "MESSAGE_CREATE": ("guild", "id", "channel_id"),
    "DIRECT_MESSAGE_CREATE": ("guild-dm", "id", "guild_id"),
}
_MENTION_EVENTS = ("GROUP_AT_MESSAGE_CREATE", "AT_MESSAGE_CREATE")
#: The `message_type` of a chat record: messages that were forwarded together, written out as one text.
_RECORD_TYPE = 102
#: The parts of one quote that are read. They can nest.
MAX_ELEMENTS = 100

_MENTION = re.compile(r'<@!?(\w+)>|<qqbot-at-user id="(\w+)" ?/>')
_FACE = re.compile(r'<faceType=\d+,faceId="\d*",ext="([\w+/=]*)">')


def read_message(event: str, data: Json, bot: Json) -> InboundMessage | None:
    """`bot` is the bot's own user. None is for a message that may be the bot's, though it cannot be told."""
    kind, sender_field, chat_field = MESSAGE_EVENTS[event]
    author = data["author"]
    sender_id = _id(author[sender_field])
    chat = Chat(kind, data[chat_field] if chat_field else sender_id)
    # A mention of everyone has `is_you` too, and no id.
    mentioned = [user for user in data.get("mentions") or () if user.get("id")]
    own = next((user for user in mentioned if user.get("is_you") or user["id"] == bot["id"]), None)
    if event == "GROUP_MESSAGE_CREATE" and author.get("bot") and not own:
        return None
    names = _names(data, bot)
    content = _readable(data.get("content") or "", names, chat)
    own_name = names[(own or bot)["id"]]
    mentions_bot = event in _MENTION_EVENTS or own is not None
    message = InboundMessage(
        id=_id(data["id"]),
        chat_id=chat.id,
        sender_id=sender_id,
        content=content,
        sender_name=_author_name(data),
        timestamp=_time(data.get("timestamp")),
        is_group=chat.is_group,
        is_from_me=sender_id == bot["id"],
        is_bot=bool(author.get("bot")),
        mentions_bot=mentions_bot,
        mention_text=own_name if mentions_bot and own_name in content else None,
        attachments=_attachments(data),
        metadata={"workspace_id": data["guild_id"]} if kind == "guild" else {},
    )
    if data.get("message_type") != _RECORD_TYPE:
        return message
    # The event's author is whoever forwarded it.
    record = attrs.evolve(
        read_quote(data, None, chat, bot), sender_id=None, sender_name=None, is_forward=True
    )
    return attrs.evolve(
        message, content="", attachments=(), mentions_bot=False, mention_text=None, quoted=record
    )


def read_quote(data: Json, name: Json, chat: Chat, bot: Json) -> Quote:
    """Read an entry of `msg_elements`, or a guild's message. `name` is its index or id, if it has one."""
    author, parts = data.get("author") or {}, list(islice(_elements(data), MAX_ELEMENTS))
    texts = (_readable(part.get("content") or "", _names(part, bot), chat) for part in parts)
    return Quote(
        content="\n".join(filter(None, texts)),
        sender_id=_text(author.get("member_openid") or author.get("user_openid") or author.get("id")),
        sender_name=_author_name(data),
        id=_text(name),
        attachments=tuple(file for part in parts for file in _attachments(part)),
    )


def _elements(data: Json) -> Iterator[Json]:
    yield data
    for element in data.get("msg_elements") or ():
        yield from _elements(element)


def _names(data: Json, bot: Json) -> dict[str, str]:
    users = (bot, *(data.get("mentions") or ()))
    return {user["id"]: "@" + (user.get("username") or user["id"]) for user in users if user.get("id")}


def _author_name(data: Json) -> str | None:
    return _text((data.get("member") or {}).get("nick") or (data.get("author") or {}).get("username"))


def _text(value: Json) -> str | None:
    """`emit` would refuse the whole message for a wrong type in its quote."""
    return _id(value) if value else None


def _id(value: Json) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError("an id is text")
    return value


def _time(value: Json) -> datetime | None:
    """A message is worth more than its time, so an unreadable one gives way to the time of arrival."""
    try:
        time = datetime.fromisoformat(value)
    except (TypeError, ValueError):
        return None
    return time if time.tzinfo else None


def _readable(content: str, names: dict[str, str], chat: Chat) -> str:
    content = _MENTION.sub(lambda tag: names.get(tag[1] or tag[2], tag[0]), _FACE.sub(_face_name, content))
    return (unescape(content) if chat.is_in_guild else content).strip()


def _face_name(tag: re.Match[str]) -> str:
    try:
        return f"[{json.loads(base64.b64decode(tag[1]))['text'] or 'emoji'}]"
    except (LookupError, RecursionError, TypeError, ValueError):
        return "[emoji]"


def _attachments(data: Json) -> tuple[InboundAttachment, ...]:
    return tuple(_attachment(file) for file in data.get("attachments") or () if file.get("url"))


def _attachment(file: Json) -> InboundAttachment:
    filename, media_type = _text(file.get("filename")) or "file", _text(file.get("content_type")) or ""
    size, transcript = int(file.get("size") or 0) or None, _text(file.get("asr_refer_text"))
    stem = filename.rpartition(".")[0] or filename
    if copy := file.get("voice_wav_url"):  # Transcription endpoints take WAV, and not SILK.
        return InboundAttachment(f"{stem}.wav", "audio/wav", None, copy, transcript)
    if media_type == "voice":
        filename, media_type = f"{stem}.silk", "audio/silk"
    elif "/" not in media_type:
        media_type = mimetypes.guess_type(filename)[0] or "application/octet-stream"
    return InboundAttachment(filename, media_type, size, file["url"], transcript)
