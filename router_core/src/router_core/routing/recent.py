"""A mapping that cannot grow without end."""

from collections import OrderedDict
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

#: Entries, which here are chats of one channel.
MAX_RECENT = 10_000


class Recent(OrderedDict[K, V]):
    """Forgets the key that was set longest ago."""

    def __setitem__(self, key: K, value: V) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > MAX_RECENT:
            self.popitem(last=False)
