"""Remembering messages, for a platform whose replies name a message that cannot be fetched."""

from collections import OrderedDict
from datetime import datetime

import attrs

from channel_sdk._messages import InboundMessage, Quote


class RecentMessages:
    """A channel's latest messages, in memory, for its `fetch_message`. The oldest goes first.

    Events can come twice or late, and undo neither an edit nor a delete.
    """

    def __init__(self, max_messages: int = 10_000, max_characters: int = 5_000_000) -> None:
        self._max_messages, self._room = max_messages, max_characters
        #: Each with the time of its latest version. A deleted one is None.
        self._entries: OrderedDict[tuple[str, str], tuple[Quote | None, datetime | None]] = OrderedDict()

    def add(self, message: InboundMessage) -> None:
        """Remember a message or a forward, or apply its sender's edit. One without an id is passed over."""
        if (message_id := message.replaces or message.id) is None:
            return
        if (entry := self._entries.get((message.chat_id, message_id))) and not _is_edit_of(message, *entry):
            return
        if message.quoted and message.quoted.is_forward and not (message.content or message.attachments):
            quote = attrs.evolve(message.quoted, id=message_id)
        else:
            sender = message.sender_id, message.sender_name
            quote = Quote(message.content, *sender, message_id, message.attachments)
        self._set((message.chat_id, message_id), quote, message.timestamp)

    def get(self, chat_id: str, message_id: str) -> Quote | None:
        return self._entries.get((chat_id, message_id), (None, None))[0]

    def remove(self, chat_id: str, message_id: str) -> None:
        self._set((chat_id, message_id), None, None)

    def _set(self, key: tuple[str, str], quote: Quote | None, time: datetime | None) -> None:
        self._room += _size(self._entries.pop(key, (None, None))[0]) - _size(quote)
        self._entries[key] = quote, time
        while self._room < 0 or len(self._entries) > self._max_messages:
            self._room += _size(self._entries.popitem(last=False)[1][0])


def _is_edit_of(message: InboundMessage, known: Quote | None, time: datetime | None) -> bool:
    """A forward's text is not its sender's to edit."""
    if not (message.replaces and known) or known.sender_id != message.sender_id or known.is_forward:
        return False
    return not (time and message.timestamp) or message.timestamp >= time


def _size(quote: Quote | None) -> int:
    return len(quote.content) if quote else 0
