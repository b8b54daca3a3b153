"""Reading a message event."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime

import attrs

from channel_router_slack._text import (
    cards_in,
    pasted_tables,
    share_in,
    shared_words,
    text_and_cards,
    words_of,
)
from channel_sdk import Host, InboundAttachment, InboundMessage, Json, Quote, skipping_unreadable
from channel_sdk.cards import quoted_lines, without_mentions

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
    return bool(event["type"] == "message" and event.get("subtype") in _WRITTEN)


def is_own(message: Json, bot: Bot) -> bool:
    return (message.get("user") or message.get("bot_id")) in (bot.user_id, bot.bot_id)


def edited_message(event: Json, bot: Bot) -> Json:
    """Return the message of a `message_changed` as an event, or None unless somebody else has edited it."""
    new, old = event["message"], event.get("previous_message")
    # Previews, a thread's counters and transcripts change a message too.
    is_changed = _written(new) != _written(old) if old else "edited" in new
    if not (is_changed and is_written(new)) or is_own(new, bot):
        return None
    return new | {"channel": event["channel"], "channel_type": event["channel_type"]}


def ids_to_name(message: Json, host: Host) -> list[str]:
    """Return the people and channels whose names a reading of it can use, the most useful first."""
    chat_id = None if message.get("channel_type") == "im" else message.get("channel")
    named = _NAMED.findall(words_of(message))
    with skipping_unreadable(host, "quote"):
        named += _NAMED.findall(shared_words(share) if (share := share_in(message)) else cards_in(message))
    return list(filter(None, [message.get("user"), chat_id, *named]))


def read_message(payload: Json, names: Mapping[str, str], bot: Bot, host: Host) -> InboundMessage | None:
    """Return None for one with no words, files or forward."""
    event, quoted = payload["event"], None
    is_group = event["channel_type"] != "im"
    is_named = bot.user_id in _NAMED.findall(event.get("text") or "")
    # A reply that is also sent to the channel has its thread's root in place of `parent_user_id`.
    mentions_bot = is_named or is_own(event.get("root") or {"user": event.get("parent_user_id")}, bot)
    content = _content(event, names, bot, is_unaddressed=is_group and not mentions_bot)
    files = _read_files(event)
    with skipping_unreadable(host, "quote"):
        quoted = _read_share(event, names, bot)
    if not (content or files or quoted):
        return None
    sender_id = _sender_id(event)
    return InboundMessage(
        id=event["ts"],
        chat_id=event["channel"],
        chat_name=names.get(event["channel"]),
        thread_id=event["thread_ts"] if event.get("thread_ts", event["ts"]) != event["ts"] else None,
        sender_id=sender_id,
        sender_name=names.get(sender_id) or event.get("username"),
        content=content,
        timestamp=time_of(event),
        is_group=is_group,
        is_bot=bool(event.get("bot_id")) or sender_id == "USLACKBOT",
        mentions_bot=mentions_bot,
        mention_text=f"@{bot.name}" if is_named else None,
        attachments=files,
        metadata={"workspace_id": payload["team_id"]},
        quoted=quoted,
    )


def as_quote(message: Json, names: Mapping[str, str], bot: Bot) -> Quote | None:
    """Return what a message says, or else what it forwards."""
    content, files = _content(message, names, bot), _read_files(message)
    if not (content or files):
        return _read_share(message, names, bot)
    sender_id = _sender_id(message)
    name = names.get(sender_id) or message.get("username") or message.get("bot_profile", {}).get("name")
    return Quote(content, sender_id, name, message["ts"], files)


def time_of(event: Json) -> datetime:
    return datetime.fromtimestamp(float(event["ts"]), UTC)


def _sender_id(message: Json) -> Json:
    return message.get("user") or message["bot_id"]


def _written(message: Json) -> tuple[str, list[str]]:
    return words_of(message), [file["id"] for file in message.get("files", ())]


def _content(message: Json, names: Mapping[str, str], bot: Bot, is_unaddressed: bool = False) -> str:
    """Cards and tables often repeat what outsiders wrote, which must be neither a command nor a mention."""
    text, cards = (_readable(words, names, bot) for words in text_and_cards(message))
    tables = _readable(pasted_tables(message), names, bot)
    if is_unaddressed:  # otherwise a mention would change nothing, and the cells stay exact
        tables = without_mentions(tables)
    return "\n".join(filter(None, [text, tables, *quoted_lines(cards)]))


def _read_share(message: Json, names: Mapping[str, str], bot: Bot) -> Quote | None:
    """Return what it forwards, or else the cards under a person's name."""
    if not (share := share_in(message)):
        cards = "" if message.get("bot_id") else _readable(cards_in(message), names, bot)
        return Quote(cards, is_forward=True) if cards else None
    content, files = _readable(shared_words(share), names, bot), _read_files(share)
    author = share.get("author_id"), share.get("author_name") or share.get("author_subname")
    return Quote(content, *author, attachments=files, is_forward=True) if content or files else None


def _read_files(message: Json) -> tuple[InboundAttachment, ...]:
    return tuple(map(_read_file, message.get("files", ())))


def _read_file(file: Json) -> InboundAttachment:
    # A file from another organisation comes with its id alone.
    name, media_type = file.get("name") or file["id"], file.get("mimetype") or "application/octet-stream"
    if file.get("subtype") == "slack_audio":  # a clip can be typed as video
        media_type = "audio/webm" if "webm" in media_type else "audio/mp4"
    transcript = None
    match file.get("transcription"):
        # Only the preview is in the event, and a part would pass for the whole.
        case {"status": "complete", "preview": {"content": str(text), "has_more": False}}:
            transcript = text or None
    return InboundAttachment(name, media_type, file.get("size"), ref=file["id"], transcript=transcript)


def _readable(text: str, known: Mapping[str, str], bot: Bot) -> str:
    names = {**known, bot.user_id: bot.name}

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
