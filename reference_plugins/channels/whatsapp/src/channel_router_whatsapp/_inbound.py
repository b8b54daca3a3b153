"""Reading a webhook: its proofs, its messages and its statuses.

A `value` is what one change holds: the business's number, messages or statuses, and the contacts behind them.
"""

import hmac
import mimetypes
import re
from datetime import UTC, datetime, timedelta

from channel_router_whatsapp._addresses import OWN_PREFIX
from channel_router_whatsapp._buttons import clicked_text
from channel_sdk import InboundAttachment, InboundMessage, Json, Quote, Secret, WebhookRequest

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MEDIA_KINDS = ("audio", "document", "image", "video")
#: An album's items come one by one and unmarked, so all of a sender's are given one batch.
_ALBUM_KINDS = ("image", "video")


def is_signed(request: WebhookRequest, app_secret: Secret) -> bool:
    digest = hmac.digest(app_secret.reveal().encode(), request.body, "sha256")
    return _matches(request.headers.get("x-hub-signature-256", ""), f"sha256={digest.hex()}")


def is_our_handshake(request: WebhookRequest, verify_token: Secret) -> bool:
    query = request.query
    return query.get("hub.mode") == "subscribe" and _matches(
        query.get("hub.verify_token", ""), verify_token.reveal()
    )


def _matches(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(), expected.encode())


def read_message(message: Json, value: Json) -> InboundMessage | None:
    """Read a message or an edit. Return None if it has neither words nor a file, like a reaction."""
    is_edit = message["type"] == "edit"
    body = message["edit"]["message"] if is_edit else message
    clicked = clicked_text(body)
    content, attachments = clicked or _read_words(body), _read_file(body)
    if not content and not attachments:
        return None
    quoted = None
    match body.get("context"):
        case {"forwarded": True} | {"frequently_forwarded": True}:
            quoted, content, attachments = Quote(content, attachments=attachments, is_forward=True), "", ()
        # A click names the question, which its sender did not quote.
        case {"id": str(quoted_id)} if quoted_id and not clicked:
            quoted = Quote("", id=quoted_id)
    sender_id, contact = _identify(message.get("from_user_id"), message.get("from"), value)
    profile = contact.get("profile", {})
    own_number = digits_of(value["metadata"]["display_phone_number"])
    is_reply_to_bot = quoted and not quoted.is_forward and body["context"].get("from") == own_number
    return InboundMessage(
        id=message["id"],
        chat_id=chat_of_message(message, value),
        sender_id=sender_id,
        sender_name=profile.get("name") or profile.get("username"),
        content=content,
        timestamp=_EPOCH + timedelta(seconds=int(message["timestamp"])),
        is_group="group_id" in message,
        mentions_bot=bool(is_reply_to_bot or (clicked and not quoted)),
        attachments=attachments,
        quoted=quoted,
        replaces=message["edit"]["original_message_id"] if is_edit else None,
        batch_id="album" if message["type"] in _ALBUM_KINDS else None,
        metadata={"phone_number": message.get("from") or contact.get("wa_id")},
    )


def digits_of(phone_number: str) -> str:
    return re.sub(r"\D", "", phone_number)


def chat_of_message(message: Json, value: Json) -> str:
    return message.get("group_id") or _identify(message.get("from_user_id"), message.get("from"), value)[0]


def chat_of_status(status: Json, value: Json) -> str:
    if (label := status.get("biz_opaque_callback_data", "")).startswith(OWN_PREFIX):
        return str(label.removeprefix(OWN_PREFIX))
    recipient, _ = _identify(status.get("recipient_user_id"), status.get("recipient_id"), value)
    return status.get("group_id") or recipient


def _identify(user_id: str | None, phone_number: str | None, value: Json) -> tuple[str, Json]:
    """Return a person's business-scoped id, or failing that their number, and their contact."""
    field, known = ("user_id", user_id) if user_id else ("wa_id", phone_number)
    if not known:
        raise ValueError("nobody is named")
    contact: Json = next((each for each in value.get("contacts", ()) if each.get(field) == known), {})
    return contact.get("user_id") or known, contact


def _read_words(message: Json) -> Json:
    match message:
        case {"type": "text", "text": {"body": words}} | {"type": "button", "button": {"text": words}}:
            return words
        case {"type": "interactive", "interactive": {"button_reply": choice} | {"list_reply": choice}}:
            return choice["title"]
        case {"type": "location", "location": place}:
            lines = [place.get("name"), place.get("address"), f"geo:{place['latitude']},{place['longitude']}"]
            return "\n".join(filter(None, lines))
        case {"type": "contacts", "contacts": cards}:
            return "\n".join(map(_read_card, cards))
        case {"type": kind} if kind in _MEDIA_KINDS:
            return message[kind].get("caption", "")
    return ""


def _read_card(card: Json) -> str:
    parts = [card.get("name", {}).get("formatted_name")]
    parts += [each.get(field) for field in ("phone", "email") for each in card.get(f"{field}s", ())]
    return "Contact: " + ", ".join(filter(None, parts))


def _read_file(message: Json) -> tuple[InboundAttachment, ...]:
    if (kind := message["type"]) not in _MEDIA_KINDS:
        return ()
    media = message[kind]
    media_type = media["mime_type"].partition(";")[0]
    extension = mimetypes.guess_extension(media_type) or ""
    return (InboundAttachment(media.get("filename") or kind + extension, media_type, ref=media["id"]),)
