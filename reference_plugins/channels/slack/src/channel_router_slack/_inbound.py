"""Reading a message event."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime

import attrs

from channel_sdk import InboundAttachment, InboundMessage, Json

#: Subtypes of message that somebody wrote. The rest are edits and notices.
_WRITTEN = (None, "bot_message", "file_share", "me_message", "thread_broadcast")
_MARKUP = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")
_NAMED = re.compile(r"<[@#]([UWCG][A-Z0-9]+)[|>]")


@attrs.frozen
class Bot:
    user_id: str
    bot_id: str
    name: str


def is_written(event: Json) -> bool:
    has_content = bool(event.get("text") or event.get("files"))
    return event["type"] == "message" and event.get("subtype") in _WRITTEN and has_content


def ids_to_name(event: Json) -> list[str]:
    """Return the people and channels whose names `read_message` can use, the most useful first."""
    chat_id = None if event["channel_type"] == "im" else event["channel"]
    return list(filter(None, [event.get("user"), chat_id, *_NAMED.findall(event.get("text") or "")]))


def read_message(payload: Json, names: Mapping[str, str], bot: Bot) -> InboundMessage:
    event = payload["event"]
    text = event.get("text") or ""
    sender_id = event.get("user") or event["bot_id"]
    is_named = bot.user_id in _NAMED.findall(text)
    return InboundMessage(
        id=event["ts"],
        chat_id=event["channel"],
        chat_name=names.get(event["channel"]),
        thread_id=event["thread_ts"] if event.get("thread_ts", event["ts"]) != event["ts"] else None,
        sender_id=sender_id,
        sender_name=names.get(sender_id) or event.get("username"),
        content=_readable(text, {**names, bot.user_id: bot.name}),
        timestamp=datetime.fromtimestamp(float(event["ts"]), UTC),
        is_group=event["channel_type"] != "im",
        is_from_me=sender_id in (bot.user_id, bot.bot_id),
        is_bot=bool(event.get("bot_id")) or sender_id == "USLACKBOT",
        mentions_bot=is_named or event.get("parent_user_id") == bot.user_id,
        mention_text=f"@{bot.name}" if is_named else None,
        # A file from another organisation comes with its id alone.
        attachments=tuple(
            InboundAttachment(
                file.get("name") or file["id"],
                file.get("mimetype") or "application/octet-stream",
                file.get("size"),
                ref=file["id"],
            )
            for file in event.get("files", ())
        ),
        metadata={"workspace_id": payload["team_id"]},
    )


def _readable(text: str, names: Mapping[str, str]) -> str:
    def resolve(markup: re.Match[str]) -> str:
        target, label = markup.groups()
        if target[0] in "@#":
            name = names.get(target[1:], "").replace("&", "&amp;")
            return target[0] + (name or label or target[1:])
        if target[0] == "!":
            return label or f"@{target[1:]}"
        # Slack itself makes a link of a bare domain or mail address, and labels it with what was typed.
        if label and label not in (target, target.partition(":")[2].removeprefix("//")):
            return f"{label} ({target})"
        return label or target

    # Slack escapes these three alone, so `html.unescape` would do too much.
    return _MARKUP.sub(resolve, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
