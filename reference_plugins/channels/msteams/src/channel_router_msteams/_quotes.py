"""What a message quotes: the whole of it if it is remembered, and else Teams' preview."""

import attrs

from channel_router_msteams._connector import Connector, Conversation
from channel_router_msteams._text import readable
from channel_sdk import InboundMessage, Json, PermanentError, Quote

#: The key in `metadata` of what Teams says about a quote. It waits there since the author takes a look-up,
#: which only a request is worth, and which may be made on another node.
PREVIEW = "quote_preview"


def quoted_replies(activity: Json) -> list[Json]:
    """Return what each well-formed `quotedReply` entity says."""
    found = [each.get("quotedReply") for each in activity.get("entities") or ()]
    return [each for each in found if isinstance(each, dict) and isinstance(each.get("messageId"), str)]


def preview_of(reply: Json) -> Json:
    """Return None if there is none, or if Teams could not match it to a message: a client can make one up."""
    if reply.get("validatedMessageReference") is False:
        return None
    fields = {name: reply.get(name) for name in ("messageId", "preview", "senderId", "senderName")}
    return fields if fields["preview"] and all(isinstance(v, str | None) for v in fields.values()) else None


def previewed(message: InboundMessage, message_id: str) -> Quote | None:
    preview = message.metadata.get(PREVIEW)
    if not preview or preview["messageId"] != message_id:
        return None
    return Quote(readable(preview["preview"]), preview["senderId"], preview["senderName"], message_id)


async def with_entra_id(quote: Quote, connector: Connector, chat: Conversation) -> Quote:
    """A preview has its author's Teams id, but roles and blocks know people by their id in Entra."""
    if not quote.sender_id or not quote.sender_id.startswith("29:"):
        return quote
    try:
        member = await connector.member(chat, quote.sender_id)
    except PermanentError:  # they have left the chat
        return quote
    return attrs.evolve(
        quote, sender_id=member.get("aadObjectId") or member.get("objectId") or quote.sender_id
    )
