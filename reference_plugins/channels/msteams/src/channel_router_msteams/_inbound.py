"""Reading an activity."""

import mimetypes
from datetime import datetime

from channel_router_msteams._quotes import PREVIEW, preview_of, quoted_replies
from channel_router_msteams._text import read_words, readable
from channel_sdk import InboundAttachment, InboundMessage, Json, Quote

_FILE = "application/vnd.microsoft.teams.file.download.info"


def tenant_of(activity: Json) -> str:
    """Return "" if the activity names none."""
    match activity:
        case {"channelData": {"tenant": {"id": str(tenant)}}} | {"conversation": {"tenantId": str(tenant)}}:
            return tenant
    return ""


def chat_and_thread(activity: Json) -> tuple[str, str | None]:
    """Return the chat and the thread."""
    chat_id, _, thread_id = activity["conversation"]["id"].partition(";messageid=")
    return chat_id, thread_id or None


def is_personal(activity: Json) -> bool:
    return bool(activity["conversation"].get("conversationType") == "personal")


def read_message(activity: Json) -> InboundMessage | None:
    """Read a message or an edit. Return None if it has no words, file or quote, like a button's press."""
    words, replies = read_words(activity), quoted_replies(activity)
    attachments = tuple(filter(None, map(_read_file, activity.get("attachments") or ())))
    quoted, preview = None, None
    if words.forwarded is not None:
        # Nothing says which files came with the forward, so none passes for the sender's own.
        quoted, attachments = Quote(words.forwarded, attachments=attachments, is_forward=True), ()
    elif replies and not replies[0].get("isReplyDeleted"):
        quoted, preview = Quote("", id=replies[0]["messageId"]), preview_of(replies[0])
    elif words.quoted_id and not replies:
        quoted = Quote("", id=words.quoted_id)
    if not (words.own or attachments or quoted):
        return None
    chat_id, thread_id = chat_and_thread(activity)
    sender, bot_id = activity["from"], activity["recipient"]["id"]
    entities = activity.get("entities") or ()
    mention = next((each for each in entities if _detail_of(each, "mentioned", "id") == bot_id), None)
    mention_text = readable(mention.get("text") or "") if mention else ""
    # The entities also list the mentions inside a quote.
    if (quoted or replies) and mention_text not in words.own:
        mention, mention_text = None, ""
    quotes_bot = words.forwarded is None and any(reply.get("senderId") == bot_id for reply in replies)
    return InboundMessage(
        id=activity["id"],
        chat_id=chat_id,
        thread_id=thread_id,
        sender_id=sender.get("aadObjectId") or sender["id"],
        sender_name=sender.get("name"),
        chat_name=_detail_of(activity.get("channelData") or {}, "channel", "name")
        or activity["conversation"].get("name"),
        content=words.own,
        timestamp=datetime.fromisoformat(activity["timestamp"]) if activity.get("timestamp") else None,
        is_group=not is_personal(activity),
        is_from_me=sender["id"] == bot_id,
        is_bot=sender["id"].startswith("28:") or "bot" in (sender.get("role"), sender.get("type")),
        mentions_bot=bool(mention) or quotes_bot,
        mention_text=mention_text or None,
        attachments=attachments,
        quoted=quoted,
        replaces=activity["id"] if activity["type"] == "messageUpdate" else None,
        metadata={"workspace_id": tenant_of(activity)} | ({PREVIEW: preview} if preview else {}),
    )


def _detail_of(fields: Json, name: str, detail: str) -> Json:
    return (fields.get(name) or {}).get(detail)


def _read_file(attachment: Json) -> InboundAttachment | None:
    """Return None for cards, and for the copy of the message in HTML."""
    match attachment:
        case {"contentType": kind, "name": str(name), "content": {"downloadUrl": str(url)}} if kind == _FILE:
            media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
            return InboundAttachment(name, media_type, ref={"file_url": url})
        case {"contentType": str(kind), "contentUrl": str(url)} if kind.startswith("image/"):
            return InboundAttachment(attachment.get("name") or "image", kind, ref={"image_url": url})
    return None
