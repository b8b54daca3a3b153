"""Reading the Bot API's `Message` and `CallbackQuery`."""

from collections.abc import Iterator
from datetime import UTC, datetime

import attrs

from channel_router_telegram._rich import rich_blocks, rich_text
from channel_sdk import Host, InboundAttachment, InboundMessage, Json, Quote, skipping_unreadable

#: What a click's id begins with. It names no message.
CLICK = "click:"
#: Each kind of file, with the name and media type that it has if Telegram gives none. A message or block
#: has one file, which may be listed again under a later kind: an animation is a document too.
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


def read_message(message: Json, bot: Bot, host: Host) -> InboundMessage | None:
    """Return None for the bot's own, and for one with neither words nor a file, such as a notice."""
    is_forward = _is_forward(message)
    # Nothing in a forward is its sender's own.
    own = {} if is_forward else message
    content, is_mentioned, mention_text = _read_text(own, bot)
    attachments, quoted, is_answered = _read_files(own), None, False
    with skipping_unreadable(host, "quote"):
        is_answered = _parent(own).get("from", {}).get("id") == bot.id
        quote = _as_quote(message) if is_forward else _read_reply(message)
        if quote and (quote.content or quote.attachments):
            quoted = quote
    if not (content or attachments or (is_forward and quoted)):
        return None
    chat, sender = message["chat"], _sender(message)
    # What people write privately to a channel all comes under one chat's id, and would share a conversation.
    if sender["id"] == bot.id or chat.get("is_direct_messages"):
        return None
    return InboundMessage(
        # A video that is still being processed has the id 0, as has every other.
        id=_id(message["message_id"]) if message["message_id"] else None,
        chat_id=_id(chat["id"]),
        chat_name=chat.get("title"),
        thread_id=_topic(message),
        sender_id=_id(sender["id"]),
        sender_name=message.get("author_signature") or _name(sender),
        content=content,
        timestamp=datetime.fromtimestamp(message["date"], UTC),
        is_group=chat["type"] != "private",
        is_bot=bool(sender.get("is_bot") or message.get("is_automatic_forward")),
        mentions_bot=is_mentioned or is_answered,
        mention_text=mention_text,
        attachments=attachments,
        quoted=quoted,
        batch_id=message.get("media_group_id"),
    )


def read_click(query: Json, bot: Bot, first_start: int) -> InboundMessage | None:
    """Return None unless the bot's own message has that button: a client can send any `data` at all."""
    message, data = query.get("message", {}), query.get("data")
    rows = message.get("reply_markup", {}).get("inline_keyboard", ())
    if not data or data not in [button.get("callback_data") for row in rows for button in row]:
        return None
    chat, sender = message["chat"], query["from"]
    if chat["type"] == "channel" or _sender(message)["id"] != bot.id or message["date"] < first_start:
        return None
    # Telegram does not tell the time of a click.
    return InboundMessage(
        id=CLICK + query["id"],
        chat_id=_id(chat["id"]),
        chat_name=chat.get("title"),
        thread_id=_topic(message),
        sender_id=_id(sender["id"]),
        sender_name=_name(sender),
        content=data,
        is_group=chat["type"] != "private",
        is_bot=bool(sender.get("is_bot")),
        mentions_bot=True,
    )


def written(message: Json) -> str | None:
    """Return all that an edit can change, or None if there is no such thing, as in a live location."""
    words = _words(message) if message.keys() & {"text", "caption", "rich_message"} else ""
    # Unlike `file_id`, this id is the same each time.
    files = [file["file_unique_id"] for _, file in _files(message)]
    return repr((words, files)) if (words or files) and not _is_forward(message) else None


def _id(number: int) -> str:
    """Unlike `str`, this refuses a null, which would become an id that strangers share."""
    return f"{number:d}"


def _topic(message: Json) -> str | None:
    # Reply chains have a `message_thread_id` too, but nothing can be sent to it.
    return _id(message["message_thread_id"]) if message.get("is_topic_message") else None


def _name(sender: Json) -> str:
    return " ".join(sender[part] for part in ("title", "first_name", "last_name") if part in sender)


def _sender(message: Json) -> Json:
    # For anonymous admins and channels, `from` is a stand-in bot that all of them share.
    return message.get("sender_chat") or message["from"]


def _is_forward(message: Json) -> bool:
    # A linked channel's post is "forwarded" by that channel itself.
    return "forward_origin" in message and not message.get("is_automatic_forward")


def _parent(message: Json) -> Json:
    parent = message.get("reply_to_message", {})
    # Every message in a topic "replies" to the topic's creation.
    return {} if "forum_topic_created" in parent else parent


def _read_reply(message: Json) -> Quote | None:
    part = message.get("quote", {})
    if outside := message.get("external_reply"):
        # Of a message in another chat or topic, the part is all the text that there is.
        words = part.get("text") or _read_shared(outside)
        return Quote(words, *_author(outside["origin"]), attachments=_read_files(outside))
    if not (parent := _parent(message)):
        return None
    quote = _as_quote(parent)
    return attrs.evolve(quote, content=part["text"]) if part.get("is_manual") else quote


def _as_quote(message: Json) -> Quote:
    is_forward = _is_forward(message)
    origin = message["forward_origin"] if is_forward else message
    number = _id(message["message_id"]) if message["message_id"] else None
    return Quote(_words(message), *_author(origin), number, _read_files(message), is_forward)


def _author(source: Json) -> tuple[str | None, str]:
    """Return the id and name of who wrote a message, given that message or a `MessageOrigin`."""
    match source.get("type"):
        case "hidden_user":
            return None, source["sender_user_name"]
        case "user":
            author = source["sender_user"]
        case "channel":
            author = source["chat"]
        case _:
            author = _sender(source)
    return _id(author["id"]), source.get("author_signature") or _name(author)


def _words(message: Json) -> str:
    """Return the text as it reads to someone whom it does not address."""
    return _read_text(message, None)[0]


def _read_text(message: Json, bot: Bot | None) -> tuple[str, bool, str | None]:
    """Return the readable text, whether it addresses the bot, and how the first mention reads."""
    text = message.get("text") or message.get("caption") or _read_shared(message)
    entities = message.get("entities") or message.get("caption_entities") or []
    if "rich_message" in message:
        text, entities = rich_text(message["rich_message"])
    handle = f"@{bot.username}".lower() if bot else None
    is_mentioned, mention_text = False, None
    # Offsets count UTF-16 units. Changes go from the end, so that earlier offsets stay true.
    original = text.encode("utf-16-le")
    readable = bytearray(original)
    for entity in sorted(entities, key=lambda entity: entity["offset"] + entity["length"], reverse=True):
        start, end = 2 * entity["offset"], 2 * (entity["offset"] + entity["length"])
        words = original[start:end].decode("utf-16-le", "replace")
        match entity:
            case {"type": "mention"} if words.lower() == handle:
                is_mentioned, mention_text = True, words
            case {"type": "text_mention", "user": {"id": user_id}} if bot and user_id == bot.id:
                is_mentioned, mention_text = True, words
            case {"type": "bot_command"} if handle and words.lower().endswith(handle):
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
        case {"checklist": {"title": title, "tasks": tasks}}:
            lines = [f"[{'x' if task.get('completion_date') else ' '}] {task['text']}" for task in tasks]
            return "\n- ".join([f"Checklist: {title}", *lines])
    return str(message.get("sticker", {}).get("emoji", ""))


def _files(message: Json) -> Iterator[tuple[str, Json]]:
    for holder in [message, *rich_blocks(message.get("rich_message", {}))]:
        if kind := next(filter(holder.get, _FILE_KINDS), None):
            sizes = holder[kind] if kind == "photo" else [holder[kind]]
            yield kind, max(sizes, key=lambda size: size.get("width", 0) * size.get("height", 0))


def _read_files(message: Json) -> tuple[InboundAttachment, ...]:
    return tuple(_read_file(kind, file) for kind, file in _files(message))


def _read_file(kind: str, file: Json) -> InboundAttachment:
    usual_name, usual_type = _FILE_KINDS[kind]
    media_type = file.get("mime_type", usual_type)
    if kind == "voice" and not media_type.startswith("audio/"):  # the sender's client may claim any type
        media_type = usual_type
    filename = file.get("file_name", usual_name)
    return InboundAttachment(filename, media_type, file.get("file_size"), ref=file["file_id"])
