"""The context buffers of one channel: group talk that has not triggered yet."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence
from typing import TypeAlias
from weakref import WeakValueDictionary

from channel_sdk import ChannelMessage

MAX_MESSAGES = 50
#: In one buffer, which the guardian and the model read at once. Its latest message stays, however long.
MAX_BUFFER_CHARACTERS = 200_000
#: For each channel. The buffer that was used longest ago goes first.
MAX_BUFFERS = 10_000
MAX_CHARACTERS = 20_000_000

_Key: TypeAlias = tuple[str, str | None]
Context: TypeAlias = tuple[ChannelMessage, ...]


class Buffers:
    """One buffer for each chat and thread. A message stands for the buffer that it belongs to."""

    def __init__(self) -> None:
        self._buffers: OrderedDict[_Key, Context] = OrderedDict()
        self._characters = 0
        self._senders: Counter[str] = Counter()
        # By identity, and only while a turn has them: what was taken, and what may not be put back.
        self._taken: WeakValueDictionary[int, ChannelMessage] = WeakValueDictionary()
        self._spent: WeakValueDictionary[int, ChannelMessage] = WeakValueDictionary()

    def peek(self, message: ChannelMessage) -> Context:
        return self._buffers.get(_key(message), ())

    def add(self, message: ChannelMessage) -> None:
        self._count([message], 1)
        self._keep(_key(message), (*self.peek(message), message))

    def take(self, message: ChannelMessage) -> Context:
        taken = self._buffers.pop(_key(message), ())
        self._count(taken, -1)
        for earlier in taken:
            self._taken[id(earlier)] = earlier
        return taken

    def put_back(self, context: Sequence[ChannelMessage], *, is_suspect: bool = False) -> None:
        """Return a turn's context to its place among what was said, or put back, meanwhile.

        Context that is suspect may be why the turn failed, so it returns for the last time.
        """
        if context := [message for message in context if id(message) not in self._spent]:
            if is_suspect:
                self._spent.update({id(message): message for message in context})
            self._count(context, 1)
            merged = sorted([*context, *self.peek(context[0])], key=lambda message: message.received_at)
            self._keep(_key(context[0]), tuple(merged))

    def drop(self, messages: Sequence[ChannelMessage]) -> None:
        for key in {_key(message) for message in messages} & self._buffers.keys():
            self._filter(key, lambda message: message in messages)

    def forget(self, is_unwanted: Callable[[ChannelMessage], bool], chat_id: str | None = None) -> None:
        """Search one chat's buffers, or all."""
        for key in [key for key in self._buffers if chat_id in (None, key[0])]:
            self._filter(key, is_unwanted)

    def has_sender(self, sender_id: str) -> bool:
        """Spares a search of every buffer for each message of a blocked sender."""
        return sender_id in self._senders

    def clear_one(self, message: ChannelMessage) -> None:
        self.take(message)
        self._spent.update({n: taken for n, taken in self._taken.items() if _key(taken) == _key(message)})

    def clear(self) -> None:
        self._spent.update(self._taken)
        self._buffers.clear()
        self._senders.clear()
        self._characters = 0

    def _keep(self, key: _Key, messages: Context) -> None:
        start = max(len(messages) - MAX_MESSAGES, 0)
        characters = sum([len(message.content) for message in messages[start:]])
        while characters > MAX_BUFFER_CHARACTERS and start < len(messages) - 1:
            characters -= len(messages[start].content)
            start += 1
        self._count(messages[:start], -1)
        self._buffers[key] = messages[start:]
        self._buffers.move_to_end(key)
        while len(self._buffers) > MAX_BUFFERS or self._characters > MAX_CHARACTERS:
            self._count(self._buffers.popitem(last=False)[1], -1)

    def _filter(self, key: _Key, is_unwanted: Callable[[ChannelMessage], bool]) -> None:
        if unwanted := [message for message in self._buffers[key] if is_unwanted(message)]:
            self._count(unwanted, -1)
            self._buffers[key] = tuple(message for message in self._buffers[key] if not is_unwanted(message))

    def _count(self, messages: Sequence[ChannelMessage], sign: int) -> None:
        for message in messages:
            self._characters += sign * len(message.content)
            self._senders[message.sender_id] += sign
            if not self._senders[message.sender_id]:
                del self._senders[message.sender_id]


def _key(message: ChannelMessage) -> _Key:
    return message.chat_id, message.thread_id
