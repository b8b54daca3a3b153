"""From an event's data to a message. Both transports carry the same events."""

import base64
import json
import mimetypes
import re
from datetime import datetime

from channel_router_qqbot._chats import Chat
from channel_router_qqbot._text import unescape
from channel_sdk import InboundAttachment, InboundMessage, Json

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
    names = {user["id"]: "@" + (user.get("username") or user["id"]) for user in (bot, *mentioned)}
    content = _readable(data.get("content") or "", names, chat)
    own_name = names[(own or bot)["id"]]
    mentions_bot = event in _MENTION_EVENTS or own is not None
    return InboundMessage(
        id=_id(data["id"]),
        chat_id=chat.id,
        sender_id=sender_id,
        content=content,
        sender_name=(data.get("member") or {}).get("nick") or author.get("username") or None,
        timestamp=_time(data.get("timestamp")),
        is_group=chat.is_group,
        is_from_me=sender_id == bot["id"],
        is_bot=bool(author.get("bot")),
        mentions_bot=mentions_bot,
        mention_text=own_name if mentions_bot and own_name in content else None,
        attachments=tuple(_attachment(file) for file in data.get("attachments") or () if file.get("url")),
        metadata={"workspace_id": data["guild_id"]} if kind == "guild" else {},
    )


def quoted_index(data: Json) -> str | None:
    """Return the index of the message that this one quotes: what a send returns as its `ref_idx`."""
    entries = (entry.partition("=") for entry in (data.get("message_scene") or {}).get("ext") or ())
    return next((value for name, _, value in entries if name == "ref_msg_idx"), None)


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


def _attachment(file: Json) -> InboundAttachment:
    filename, media_type = file.get("filename") or "file", file.get("content_type") or ""
    if media_type == "voice":
        media_type = "audio/silk"
    elif "/" not in media_type:
        media_type = mimetypes.guess_type(filename)[0] or "application/octet-stream"
    return InboundAttachment(filename, media_type, int(file.get("size") or 0) or None, file["url"])
