"""Reading a webhook: its signature, and its message events."""

import base64
import hmac
import mimetypes
from datetime import UTC, datetime, timedelta

from channel_sdk import InboundAttachment, InboundMessage, Json, Quote, Secret, WebhookRequest

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
#: The extension and media type of each kind of media. LINE gives neither.
_MEDIA = {
    "image": ("jpg", "image/jpeg"),
    "video": ("mp4", "video/mp4"),
    "audio": ("m4a", "audio/mp4"),
}


def is_signed(request: WebhookRequest, secret: Secret) -> bool:
    expected = base64.b64encode(hmac.digest(secret.reveal().encode(), request.body, "sha256"))
    return hmac.compare_digest(expected, request.headers.get("x-line-signature", "").encode())


def chat_of(event: Json) -> str:
    source = event["source"]
    chat_id: str = source[f"{source['type']}Id"]
    return chat_id


def read_message(event: Json) -> InboundMessage | None:
    """Read a message or an edit. Return None if it has neither words nor a file, like most stickers."""
    message, source = event["message"], event["source"]
    content, attachments = _read_words(message), _read_file(message)
    if not content and not attachments:
        return None
    mentionees = message.get("mention", {}).get("mentionees", ())
    mention = next((each for each in mentionees if each.get("isSelf")), None)
    is_edit = event["type"] == "messageEdited"
    return InboundMessage(
        id=event["webhookEventId"] if is_edit else message["id"],
        replaces=message["id"] if is_edit else None,
        chat_id=chat_of(event),
        # Senders with no id must not share one, or they would share a role and answer for each other.
        sender_id=source.get("userId") or f"anonymous:{message['id']}",
        content=content,
        timestamp=_EPOCH + timedelta(milliseconds=event["timestamp"]),
        is_group=source["type"] != "user",
        mentions_bot=mention is not None,
        mention_text=_mention_text(content, mention) if mention else None,
        attachments=attachments,
        quoted=_read_quote(message),
        batch_id=_read_image_set(message),
        metadata={"reply_token": event.get("replyToken"), "quote_token": message.get("quoteToken")},
    )


def _read_quote(message: Json) -> Quote | None:
    match message:
        case {"quotedMessageId": str(quoted_id)} if quoted_id:
            return Quote("", id=quoted_id)
    return None


def _read_image_set(message: Json) -> str | None:
    match message:
        case {"imageSet": {"id": str(set_id)}}:
            return set_id
    return None


def _read_words(message: Json) -> Json:
    if message["type"] == "location":
        place = [
            message.get("title"),
            message.get("address"),
            f"geo:{message['latitude']},{message['longitude']}",
        ]
        return "\n".join(filter(None, place))
    return message.get("text", "")


def _mention_text(text: str, mention: Json) -> str | None:
    start, end = 2 * mention["index"], 2 * (mention["index"] + mention["length"])
    words = text.encode("utf-16-le", "replace")[start:end].decode("utf-16-le", "replace")
    # LINE does not say that these offsets are UTF-16, as its lengths are.
    return words if words.startswith("@") else None


def _read_file(message: Json) -> tuple[InboundAttachment, ...]:
    kind = message["type"]
    if kind == "file":
        filename = message["fileName"]
        media_type = mimetypes.guess_type(filename)[0] or "application/octet-stream"
    elif kind in _MEDIA and message["contentProvider"]["type"] == "line":  # else at a URL of the sender's
        extension, media_type = _MEDIA[kind]
        match message:
            # The pictures of a set arrive in any order, so their names say which is which.
            case {"imageSet": {"index": int(index)}}:
                filename = f"{kind}-{index}.{extension}"
            case _:
                filename = f"{kind}.{extension}"
    else:
        return ()
    ref = {"id": message["id"], "is_transcoded": kind in ("video", "audio")}
    return (InboundAttachment(filename, media_type, message.get("fileSize"), ref),)
