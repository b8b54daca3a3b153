"""A conversation's background messages, which wait for its next turn."""

from router_core.chat.shared import Shared
from router_core.model.jobs import Context, PendingTurn
from router_core.model.messages import is_among, size_of

MAX_MESSAGES = 50
#: In one buffer, which the guardian and the model read at once. Its latest message stays, however long.
MAX_BUFFER_CHARACTERS = 200_000


class Buffer:
    __slots__ = ("_key", "_shared", "messages", "spent")

    def __init__(self, key: tuple[str, str | None], shared: Shared) -> None:
        self._key, self._shared = key, shared
        self.messages: Context = ()
        #: Those that have returned from a turn for the last time.
        self.spent: Context = ()

    def add(self, messages: Context) -> None:
        self._shared.note_senders(messages)
        characters = self._shared.buffers.pop(self._key, 0)
        self._shared.characters -= characters
        self._set(*_newest(self.messages + messages, characters + sum(map(size_of, messages))))

    def keep(self, messages: Context) -> None:
        """Hold these instead, as far as they fit."""
        self._set(*_newest(messages, sum(map(size_of, messages))))

    def hand_to(self, turn: PendingTurn) -> None:
        context, turn.spent = turn.context + self.messages, turn.spent + self.spent
        turn.context = _newest(context, sum(map(size_of, context)))[0] if turn.context else context
        self._set((), 0)

    def take_back(self, turn: PendingTurn, *, is_suspect: bool = False) -> None:
        if back := [message for message in turn.context if not is_among(message, turn.spent)]:
            if is_suspect:
                self.spent += tuple(back)
            self.keep(tuple(sorted([*back, *self.messages], key=lambda message: message.received_at)))
            self._shared.buffers.move_to_end(self._key)

    def _set(self, messages: Context, characters: int) -> None:
        shared, self.messages = self._shared, messages
        self.spent = self.spent and tuple(message for message in self.spent if is_among(message, messages))
        shared.characters += characters - shared.buffers.get(self._key, 0)
        if messages:
            shared.buffers[self._key] = characters
        else:
            shared.buffers.pop(self._key, None)


def _newest(messages: Context, characters: int) -> tuple[Context, int]:
    """Of messages with so many characters, return those that fit, and their characters."""
    start, last = 0, len(messages) - 1
    while last - start >= MAX_MESSAGES or (characters > MAX_BUFFER_CHARACTERS and start < last):
        characters -= size_of(messages[start])
        start += 1
    return messages[start:], characters
