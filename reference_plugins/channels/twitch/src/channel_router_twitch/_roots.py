"""Messages that a thread could open with. Events name that one by its id, and Twitch cannot look it up."""

from channel_sdk import BoundedDict, InboundMessage, Quote

#: In all chats together. Each has 500 characters at most.
MAX_MESSAGES = 10_000


class Roots:
    """Unlike `RecentMessages`, it can forget a sender, whose messages a time-out removes."""

    def __init__(self) -> None:
        self._quotes: BoundedDict[tuple[str, str], Quote] = BoundedDict(MAX_MESSAGES)

    def add(self, message: InboundMessage) -> None:
        if message.id and message.thread_id is None:
            quote = Quote(message.content, message.sender_id, message.sender_name, message.id)
            self._quotes[message.chat_id, message.id] = quote

    def get(self, chat_id: str, message_id: str) -> Quote | None:
        return self._quotes.get((chat_id, message_id))

    def remove(self, chat_id: str, message_id: str) -> None:
        self._quotes.pop((chat_id, message_id), None)

    def remove_all_of(self, chat_id: str, sender_id: str) -> None:
        for key, quote in list(self._quotes.items()):
            if (key[0], quote.sender_id) == (chat_id, sender_id):
                del self._quotes[key]
