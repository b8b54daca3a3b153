"""A cache for `fetch_message`."""

from collections import OrderedDict
from datetime import datetime

import attrs

from channel_sdk._messages import InboundMessage, Quote


@attrs.frozen
class _Entry:
    #: None once it is deleted.
    quote: Quote | None = None
    #: The time of its latest version.
    time: datetime | None = None
    #: Its latest edit, with only what `as_edited` needs.
    edit: InboundMessage | None = None
    #: Who sent it. A forward's quote names somebody else, or nobody.
    sender_id: str | None = None
    is_group: bool = True

    @property
    def size(self) -> int:
        return len(self.quote.content) if self.quote else 0


_NOTHING = _Entry()


class RecentMessages:
    """A channel's latest messages, in memory, for a platform where they cannot be fetched.

    The oldest goes first. Events can come twice or late, and undo neither an edit nor a delete.
    """

    def __init__(self, max_messages: int = 10_000, max_characters: int = 5_000_000) -> None:
        self._max_messages, self._room = max_messages, max_characters
        self._entries: OrderedDict[tuple[str, str], _Entry] = OrderedDict()

    def add(self, message: InboundMessage) -> None:
        """Remember a message or a forward, or apply its sender's edit. Add the bot's own sends too.

        A message without an id is skipped.
        """
        if (message_id := message.replaces or message.id) is None:
            return
        if (entry := self._entries.get((message.chat_id, message_id))) and not _is_edit_of(message, entry):
            return
        if message.quoted and message.quoted.is_forward and not (message.content or message.attachments):
            quote, edit = attrs.evolve(message.quoted, id=message_id), None
        else:
            sender = message.sender_id, message.sender_name
            quote = Quote(message.content, *sender, message_id, message.attachments)
            edit = attrs.evolve(message, quoted=None, metadata={}) if message.replaces else None
        entry = _Entry(quote, message.timestamp, edit, message.sender_id, message.is_group)
        self._set((message.chat_id, message_id), entry)

    def get(self, chat_id: str, message_id: str) -> Quote | None:
        """Return the message as it now reads, or None if it is unknown or deleted."""
        return self._entries.get((chat_id, message_id), _NOTHING).quote

    def as_edited(self, message: InboundMessage) -> InboundMessage:
        """Return a message with the text, files and mention of its sender's latest edit.

        Where an edit can arrive before its message, call `add` and then emit this.
        """
        edit = self._entries.get((message.chat_id, message.id or ""), _NOTHING).edit
        if edit is None or message.replaces or edit.sender_id != message.sender_id:
            return message
        return attrs.evolve(
            message,
            content=edit.content,
            attachments=edit.attachments,
            mentions_bot=edit.mentions_bot,
            mention_text=edit.mention_text,
        )

    def remove(self, chat_id: str, message_id: str) -> None:
        """Forget a message that was deleted."""
        # Whose DM it is stays known, so that `forget` still finds the answers there.
        entry = self._entries.get((chat_id, message_id), _NOTHING)
        self._set((chat_id, message_id), _Entry(sender_id=entry.sender_id, is_group=entry.is_group))

    def forget(self, sender_id: str | None, chat_id: str | None) -> int:
        """For the hook `forget`: remove a chat's messages, or a sender's. Return how many there were.

        A sender's include their forwards, forwards of their words, and the answers in their DMs.
        """
        own = {key: e for key, e in self._entries.items() if sender_id and e.sender_id == sender_id}
        chats = {chat_id, *(key[0] for key, entry in own.items() if not entry.is_group)}
        meant = [
            key
            for key, entry in self._entries.items()
            if entry.quote
            and (key in own or key[0] in chats or (sender_id and entry.quote.sender_id == sender_id))
        ]
        for key in meant:
            self.remove(*key)
        return len(meant)

    def _set(self, key: tuple[str, str], entry: _Entry) -> None:
        self._room += self._entries.pop(key, _NOTHING).size - entry.size
        self._entries[key] = entry
        while self._room < 0 or len(self._entries) > self._max_messages:
            self._room += self._entries.popitem(last=False)[1].size


def _is_edit_of(message: InboundMessage, entry: _Entry) -> bool:
    """A forward's text is not its sender's to edit."""
    known = entry.quote
    if not (message.replaces and known) or known.sender_id != message.sender_id or known.is_forward:
        return False
    return not (entry.time and message.timestamp) or message.timestamp >= entry.time
