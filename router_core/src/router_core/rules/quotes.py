"""Changing a message's quotes. One that is left out has a note for the agent in its place."""

from collections.abc import Callable, Sequence

import attrs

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


def with_edit(message: ChannelMessage, edited: ChannelMessage) -> ChannelMessage:
    """Bring its quotes of a message up to date. Return `message` itself if it has none."""

    def is_of_it(quote: Quote) -> bool:
        return (quote.id, quote.sender_id) == (edited.id, edited.sender_id) and not quote.is_forward

    if not any(map(is_of_it, message.quotes)):
        return message
    return with_quotes(
        message,
        [
            attrs.evolve(q, content=edited.content, attachments=edited.attachments) if is_of_it(q) else q
            for q in message.quotes
        ],
    )


def with_one_root(parts: Sequence[ChannelMessage], *, is_read: bool) -> list[ChannelMessage]:
    """Until a thread's opening message is read, each request brings it, since any of them may be dropped."""
    roots = [quote for part in parts for quote in part.quotes if quote.is_thread_root]
    kept = None if is_read else min(roots, key=lambda root: bool(root.omitted), default=None)
    return [
        with_quotes(part, [q for q in part.quotes if q is kept or not q.is_thread_root]) for part in parts
    ]
