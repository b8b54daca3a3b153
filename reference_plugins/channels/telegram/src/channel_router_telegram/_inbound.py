"""Reading the Bot API's `Message`."""

from collections.abc import Iterator
from datetime import UTC, datetime

import attrs

from channel_sdk import InboundAttachment, InboundMessage, Json

#: Each kind of file, with the name and media type that it has if Telegram gives none. A message has one
#: file, which may be listed again under a later kind: an animation is a document too.
_FILE_KINDS = {
    "animation": ("animation.mp4", "video/mp4"),
    "audio": ("audio.mp3", "audio/mpeg"),
    "document": ("document", "application/octet-stream"),
    "photo": ("photo.jpg", "image/jpeg"),
    "video": ("video.mp4", "video/mp4"),
    "video_note": ("video_note.mp4", "video/mp4"),
    "voice": ("voice.ogg", "audio/ogg"),
}


@attrs.frozen
class Bot:
    id: int
    username: str


def read_message(message: Json, bot: Bot) -> InboundMessage | None:
    """Return None for one with neither words nor a file, such as a notice that somebody joined."""
    content, is_mentioned, mention_text = _read_text(message, bot)
    attachments = _read_file(message)
    if not content and not attachments:
        return None
    chat = message["chat"]
    # For anonymous admins and channels, `from` is a stand-in bot that all of them share.
    sender = message.get("sender_chat") or message["from"]
    return InboundMessage(
        # A video that is still being processed has the id 0, as has every other.
        id=_id(message["message_id"]) if message["message_id"] else None,
        chat_id=_id(chat["id"]),
        chat_name=chat.get("title"),
        # Reply chains have a `message_thread_id` too, but nothing can be sent to it.
        thread_id=_id(message["message_thread_id"]) if message.get("is_topic_message") else None,
        sender_id=_id(sender["id"]),
        sender_name=message.get("author_signature") or _name(sender),
        content=content,
        timestamp=datetime.fromtimestamp(message["date"], UTC),
        is_group=chat["type"] != "private",
        is_from_me=sender["id"] == bot.id,
        is_bot=bool(sender.get("is_bot") or message.get("is_automatic_forward")),
        mentions_bot=is_mentioned or _replies_to(message, bot),
        mention_text=mention_text,
        attachments=attachments,
    )


def _id(number: int) -> str:
    """Unlike `str`, this refuses a null, which would become an id that strangers share."""
    return f"{number:d}"


def _name(sender: Json) -> str:
    return " ".join(sender[part] for part in ("title", "first_name", "last_name") if part in sender)


def _replies_to(message: Json, bot: Bot) -> bool:
    parent = message.get("reply_to_message", {})
    # Every message in a topic "replies" to the topic's creation.
    return parent.get("from", {}).get("id") == bot.id and "forum_topic_created" not in parent


def _read_text(message: Json, bot: Bot) -> tuple[str, bool, str | None]:
    """Return the readable text, whether it addresses the bot, and how the first mention reads."""
    if "rich_message" in message:
        return "\n".join(_rich_lines(message["rich_message"])), False, None
    text = message.get("text") or message.get("caption") or _read_shared(message)
    handle = f"@{bot.username}".lower()
    is_mentioned, mention_text = False, None
    # Offsets count UTF-16 units. Changes go from the end, so that earlier offsets stay true.
    original = text.encode("utf-16-le")
    readable = bytearray(original)
    entities = message.get("entities") or message.get("caption_entities") or []
    for entity in sorted(entities, key=lambda entity: entity["offset"] + entity["length"], reverse=True):
        start, end = 2 * entity["offset"], 2 * (entity["offset"] + entity["length"])
        words = original[start:end].decode("utf-16-le", "replace")
        match entity:
            case {"type": "mention"} if words.lower() == handle:
                is_mentioned, mention_text = True, words
            case {"type": "text_mention", "user": {"id": bot.id}}:
                is_mentioned, mention_text = True, words
            case {"type": "bot_command"} if words.lower().endswith(handle):
                is_mentioned = True
                del readable[end - 2 * len(handle) : end]
            case {"type": "text_link", "url": url}:
                readable[end:end] = f" ({url})".encode("utf-16-le")
    return readable.decode("utf-16-le", "replace"), is_mentioned, mention_text


def _read_shared(message: Json) -> str:
    """Each text has a label before it, so that what somebody else wrote cannot pass for a command."""
    match message:
        case {"location": place}:
            venue = message.get("venue", {})
            lines = [
                venue.get("title"),
                venue.get("address"),
                f"geo:{place['latitude']},{place['longitude']}",
            ]
            return "Location: " + "\n".join(filter(None, lines))
        case {"contact": contact}:
            return f"Contact: {_name(contact)}, {contact['phone_number']}"
        case {"poll": poll}:
            return "\n- ".join([f"Poll: {poll['question']}", *(option["text"] for option in poll["options"])])
    return str(message.get("sticker", {}).get("emoji", ""))


def _rich_lines(node: Json) -> Iterator[str]:
    """Yield the words of each block of a rich message, however deep it lies in lists and tables."""
    if isinstance(node, dict) and "text" in node:
        yield _rich_words(node["text"])
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _rich_lines(child)


def _rich_words(text: Json) -> str:
    if isinstance(text, dict):
        return _rich_words(text.get("text", ""))
    return text if isinstance(text, str) else "".join(map(_rich_words, text))


def _read_file(message: Json) -> tuple[InboundAttachment, ...]:
    for kind, (filename, media_type) in _FILE_KINDS.items():
        if file := message.get(kind):
            if kind == "photo":
                file = max(file, key=lambda size: size["width"] * size["height"])
            filename, media_type = file.get("file_name", filename), file.get("mime_type", media_type)
            return (InboundAttachment(filename, media_type, file.get("file_size"), ref=file["file_id"]),)
    return ()
