"""Reading a message."""

import re
from collections.abc import Callable, Iterator
from datetime import datetime

import attrs

from channel_sdk import InboundAttachment, InboundMessage, Json

#: Types of message that somebody wrote: a plain one, and a reply. The rest are notices.
_WRITTEN = (0, 19)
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


def read_message(data: Json, chat: Chat, bot: Bot) -> InboundMessage | None:
    """Return None for a notice, or a message with neither words nor files."""
    if data["type"] not in _WRITTEN:
        return None
    names = {user["id"]: _name(user, user.get("member")) for user in data["mentions"]}
    own_ids = {bot.id, chat.bot_role_id}
    is_named = not own_ids.isdisjoint([*names, *data["mention_roles"]])
    is_answered = (data.get("referenced_message") or {}).get("author", {}).get("id") == bot.id

    def readable(markup: re.Match[str]) -> str:
        sign, target = markup.groups()
        if sign.endswith(":"):
            return sign.removeprefix("a")
        name = bot.name if target in own_ids else names.get(target) or chat.name_of(int(target))
        return sign[0] + (name or target)

    forwards = [f"Forwarded: {each['message']['content']}" for each in data.get("message_snapshots", ())]
    content = _MARKUP.sub(
        readable, "\n".join(filter(None, [data["content"], *_read_shared(data), *forwards]))
    )
    if not content and not data["attachments"]:
        return None
    author, member = data["author"], data.get("member")
    metadata = {"workspace_id": chat.guild_id, "sender_groups": member and member["roles"]}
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
        is_from_me=author["id"] == bot.id,
        is_bot=bool(author.get("bot") or author.get("system") or data.get("webhook_id")),
        mentions_bot=is_named or is_answered,
        mention_text=f"@{bot.name}" if is_named and f"@{bot.name}" in content else None,
        attachments=tuple(
            InboundAttachment(
                file["filename"],
                file.get("content_type", "application/octet-stream").partition(";")[0],
                file["size"],
                ref=file["id"],
            )
            for file in data["attachments"]
        ),
        metadata={key: value for key, value in metadata.items() if value is not None},
    )


def _read_shared(data: Json) -> Iterator[str]:
    yield from (f"Sticker: {sticker['name']}" for sticker in data.get("sticker_items", ()))
    if poll := data.get("poll"):
        answers = (answer["poll_media"].get("text", "") for answer in poll["answers"])
        yield "\n- ".join([f"Poll: {poll['question']['text']}", *answers])


def _name(user: Json, member: Json) -> str:
    return str((member or {}).get("nick") or user.get("global_name") or user["username"])
