"""Reading an activity."""

import html
import mimetypes
import re
from datetime import datetime

from channel_sdk import InboundAttachment, InboundMessage, Json

_FILE = "application/vnd.microsoft.teams.file.download.info"
_MENTION = re.compile(r"<at(?: [^<>]*)?>([^<]*)</at>")
_QUOTE = re.compile(r'<quoted messageId="[^"<>]*" ?/>')
#: Only whole entities: `html.unescape` by itself would spoil an address with `&copy=1` in it.
_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|nbsp|#\d{1,7});")


def tenant_of(activity: Json) -> str:
    """Return "" if the activity names none."""
    match activity:
        case {"channelData": {"tenant": {"id": str(tenant)}}} | {"conversation": {"tenantId": str(tenant)}}:
            return tenant
    return ""


def place_of(activity: Json) -> tuple[str, str | None]:
    """Return the chat and the thread."""
    chat_id, _, thread_id = activity["conversation"]["id"].partition(";messageid=")
    return chat_id, thread_id or None


def is_personal(activity: Json) -> bool:
    return bool(activity["conversation"].get("conversationType") == "personal")


def read_message(activity: Json) -> InboundMessage | None:
    """Return None for a message with neither words nor a file, such as the press of a card's button."""
    content = _readable(activity.get("text") or "")
    attachments = tuple(filter(None, map(_read_file, activity.get("attachments") or ())))
    if not content and not attachments:
        return None
    chat_id, thread_id = place_of(activity)
    sender, bot_id = activity["from"], activity["recipient"]["id"]
    entities = activity.get("entities") or ()
    mention = next((each for each in entities if _party(each, "mentioned", "id") == bot_id), None)
    return InboundMessage(
        id=activity["id"],
        chat_id=chat_id,
        thread_id=thread_id,
        sender_id=sender.get("aadObjectId") or sender["id"],
        sender_name=sender.get("name"),
        chat_name=_party(activity.get("channelData") or {}, "channel", "name")
        or activity["conversation"].get("name"),
        content=content,
        timestamp=datetime.fromisoformat(activity["timestamp"]) if activity.get("timestamp") else None,
        is_group=not is_personal(activity),
        is_from_me=sender["id"] == bot_id,
        is_bot=sender["id"].startswith("28:") or "bot" in (sender.get("role"), sender.get("type")),
        mentions_bot=bool(mention) or any(_party(e, "quotedReply", "senderId") == bot_id for e in entities),
        mention_text=_readable(mention.get("text") or "") or None if mention else None,
        attachments=attachments,
        metadata={"workspace_id": tenant_of(activity)},
    )


def _party(fields: Json, name: str, detail: str) -> Json:
    return (fields.get(name) or {}).get(detail)


def _readable(text: str) -> str:
    text = _MENTION.sub(r"@\1", _QUOTE.sub("", text))
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text).replace("\xa0", " ").strip()


def _read_file(attachment: Json) -> InboundAttachment | None:
    """Return None for cards, and for the copy of the message in HTML."""
    match attachment:
        case {"contentType": kind, "name": str(name), "content": {"downloadUrl": str(url)}} if kind == _FILE:
            media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
            return InboundAttachment(name, media_type, ref={"file_url": url})
        case {"contentType": str(kind), "contentUrl": str(url)} if kind.startswith("image/"):
            return InboundAttachment(attachment.get("name") or "image", kind, ref={"image_url": url})
    return None
