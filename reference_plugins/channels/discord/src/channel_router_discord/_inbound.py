"""Reading a message or a click."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime

import attrs
from discord.utils import snowflake_time

from channel_sdk import Host, InboundAttachment, InboundMessage, Json, Quote, skipping_unreadable

#: What a click's id begins with. It names no message.
CLICK = "click:"
#: Types of message that somebody wrote: a plain one, and a reply. The rest are notices.
_REPLY = 19
_WRITTEN = (0, _REPLY)
#: What apps answer to their commands can be quoted too.
_QUOTABLE = (*_WRITTEN, 20, 23)
_TEXT_DISPLAY = 10
_IS_VOICE_MESSAGE = 1 << 13
_MARKUP = re.compile(r"<(@[!&]?|#|a?:\w{1,32}:)([0-9]{1,20})>")


@attrs.frozen
class Chat:
    """Where a message was written. For a thread, `id` and `name` are those of the channel that holds it."""

    id: str
    name: str | None = None
    thread_id: str | None = None
    guild_id: str | None = None
    #: The role that Discord made for the bot. It has the bot's name, and people pick it by mistake.
    bot_role_id: str | None = None
    #: Gives the name of a role or channel of the server.
    name_of: Callable[[int], str | None] = lambda _: None


@attrs.frozen
class Bot:
    id: str
    name: str


def read_message(data: Json, chat: Chat, bot: Bot, host: Host) -> InboundMessage | None:
    """Return None for a notice, the bot's own message, or one with no words, files or forward."""
    if data["type"] not in _WRITTEN or data["author"]["id"] == bot.id:
        return None
    named = [*(user["id"] for user in data["mentions"]), *data["mention_roles"]]
    is_named = not {bot.id, chat.bot_role_id}.isdisjoint(named)
    content = _readable([data["content"], *_read_shared(data)], data, chat, bot)
    quoted, is_answered = None, False
    with skipping_unreadable(host, "quote"):
        is_answered = (data.get("referenced_message") or {}).get("author", {}).get("id") == bot.id
        quoted = _read_quoted(data, chat, bot)
    if not (content or data["attachments"] or (quoted and data.get("message_snapshots"))):
        return None
    author, member = data["author"], data.get("member")
    return InboundMessage(
        id=data["id"],
        chat_id=chat.id,
        chat_name=chat.name,
        thread_id=chat.thread_id,
        sender_id=author["id"],
        sender_name=_name(author, member),
        content=content,
        timestamp=datetime.fromisoformat(data["timestamp"]),
        is_group=chat.guild_id is not None,
        is_bot=bool(author.get("bot") or author.get("system") or data.get("webhook_id")),
        mentions_bot=is_named or is_answered,
        mention_text=f"@{bot.name}" if is_named and f"@{bot.name}" in content else None,
        attachments=_read_files(data, data),
        metadata=_metadata(chat, member),
        quoted=quoted,
    )


def read_click(data: Json, text: str, chat: Chat) -> InboundMessage:
    member = data.get("member")
    user = member["user"] if member else data["user"]
    return InboundMessage(
        id=CLICK + data["id"],
        chat_id=chat.id,
        chat_name=chat.name,
        thread_id=chat.thread_id,
        sender_id=user["id"],
        sender_name=_name(user, member),
        content=text,
        timestamp=snowflake_time(int(data["id"])),
        is_group=chat.guild_id is not None,
        is_bot=bool(user.get("bot")),
        mentions_bot=True,
        metadata=_metadata(chat, member),
    )


def as_quote(data: Json, chat: Chat, bot: Bot) -> Quote | None:
    """Return what a message says, or what it forwards. None if that is nothing, or it is a notice."""
    if data["type"] not in _QUOTABLE:
        return None
    snapshots = data.get("message_snapshots")
    # There is never more than one snapshot, and it does not name its author.
    body = snapshots[0]["message"] if snapshots else data
    content = _readable([body["content"], *_read_shared(body), *_read_cards(body)], body, chat, bot)
    if not ((files := _read_files(body, data)) or content):
        return None
    if snapshots:
        return Quote(content, id=data["id"], attachments=files, is_forward=True)
    return Quote(content, data["author"]["id"], _name(data["author"], data.get("member")), data["id"], files)


def all_files(data: Json) -> list[Json]:
    """Return a message's own files, and those that it forwards."""
    bodies = [data, *(snapshot["message"] for snapshot in data.get("message_snapshots", ()))]
    return [file for body in bodies for file in body["attachments"]]


def _read_quoted(data: Json, chat: Chat, bot: Bot) -> Quote | None:
    if data.get("message_snapshots"):
        return as_quote(data, chat, bot)
    if data["type"] != _REPLY:
        return None
    if "referenced_message" not in data:  # Discord did not look it up, whereas null means deleted
        return Quote("", id=data["message_reference"]["message_id"])
    return as_quote(parent, chat, bot) if (parent := data["referenced_message"]) else None


def _readable(lines: list[str], data: Json, chat: Chat, bot: Bot) -> str:
    names = {user["id"]: _name(user, user.get("member")) for user in data.get("mentions", ())}

    def resolve(markup: re.Match[str]) -> str:
        sign, target = markup.groups()
        if sign.endswith(":"):
            return sign.removeprefix("a")
        is_own = target in (bot.id, chat.bot_role_id)
        name = bot.name if is_own else names.get(target) or chat.name_of(int(target))
        return sign[0] + (name or target)

    return _MARKUP.sub(resolve, "\n".join(filter(None, lines)))


def _read_files(body: Json, holder: Json) -> tuple[InboundAttachment, ...]:
    """`holder` is the message that can be asked for a file's address."""
    usual_type = "audio/ogg" if body.get("flags", 0) & _IS_VOICE_MESSAGE else "application/octet-stream"
    return tuple(
        InboundAttachment(
            file["filename"],
            file.get("content_type", usual_type).partition(";")[0],
            file["size"],
            ref=[holder["channel_id"], holder["id"], file["id"]],
        )
        for file in body["attachments"]
    )


def _read_cards(data: Json) -> Iterator[str]:
    """Yield the words of the cards that apps post, such as alerts. Most previews have other types."""
    for embed in data.get("embeds", ()):
        if embed.get("type") == "rich":
            yield from (embed.get("title", ""), embed.get("description", ""))
            yield from (f"{field['name']}: {field['value']}" for field in embed.get("fields", ()))
    for part in data.get("components", ()):
        yield from [part["content"]] if part["type"] == _TEXT_DISPLAY else _read_cards(part)


def _read_shared(data: Json) -> Iterator[str]:
    yield from (f"Sticker: {sticker['name']}" for sticker in data.get("sticker_items", ()))
    if poll := data.get("poll"):
        answers = (answer["poll_media"].get("text", "") for answer in poll["answers"])
        yield "\n- ".join([f"Poll: {poll['question']['text']}", *answers])


def _metadata(chat: Chat, member: Json) -> dict[str, Json]:
    metadata = {"workspace_id": chat.guild_id, "sender_groups": member and member["roles"]}
    return {key: value for key, value in metadata.items() if value is not None}


def _name(user: Json, member: Json) -> str:
    return str((member or {}).get("nick") or user.get("global_name") or user["username"])
