"""Remembering messages, for a platform whose replies name a message that cannot be fetched."""

from collections import OrderedDict

import attrs

from channel_sdk._messages import InboundMessage, Quote


class RecentMessages:
    """A channel's latest messages, in memory, for its `fetch_message`. The oldest goes first."""

    def __init__(self, max_messages: int = 10_000, max_characters: int = 5_000_000) -> None:
        self._max_messages, self._room = max_messages, max_characters
        self._quotes: OrderedDict[tuple[str, str], Quote] = OrderedDict()

    def add(self, message: InboundMessage) -> None:
        """Remember a message or a forward, or apply its sender's edit. One without an id is passed over."""
        if (message_id := message.replaces or message.id) is None:
            return
        known = self.get(message.chat_id, message_id)
        # A redelivery must not undo an edit, and a forward's text is not its sender's to edit.
        if known and (not message.replaces or known.sender_id != message.sender_id or known.is_forward):
            return
        if message.quoted and message.quoted.is_forward and not (message.content or message.attachments):
            quote = attrs.evolve(message.quoted, id=message_id)
        else:
            sender = message.sender_id, message.sender_name
            quote = Quote(message.content, *sender, message_id, message.attachments)
        self.remove(message.chat_id, message_id)
        self._quotes[message.chat_id, message_id] = quote
        self._room -= len(quote.content)
        while self._room < 0 or len(self._quotes) > self._max_messages:
            self.remove(*next(iter(self._quotes)))

    def get(self, chat_id: str, message_id: str) -> Quote | None:
        return self._quotes.get((chat_id, message_id))

    def remove(self, chat_id: str, message_id: str) -> None:
        if quote := self._quotes.pop((chat_id, message_id), None):
            self._room += len(quote.content)
