"""Leaving a quote out, with a note for the agent in its place."""

from collections.abc import Callable

from channel_sdk import ChannelMessage, Quote
from router_core.model.messages import with_quotes

#: One note for a block and for a layer's stop, since the agent may repeat it in the chat.
WITHHELD = "withheld for security"
UNAVAILABLE = "not available"
DELETED = "deleted"
TOO_LONG = "too long"


def omitted(quote: Quote, note: str) -> Quote:
    return Quote(
        "", id=quote.id, is_forward=quote.is_forward, is_thread_root=quote.is_thread_root, omitted=note
    )


def without_quotes(
    message: ChannelMessage, is_unwanted: Callable[[Quote], bool], note: str
) -> ChannelMessage:
    """Return `message` itself if it has no such quote."""
    if not any(map(is_unwanted, message.quotes)):
        return message
    return with_quotes(message, [omitted(q, note) if is_unwanted(q) else q for q in message.quotes])
