"""A limit on work that runs at once."""

from collections import OrderedDict
from collections.abc import Callable, Hashable


class Slots:
    """First come, first served. It outlives a reload, so that running work counts against a new limit."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.owners: set[Hashable] = set()
        self.waiting: OrderedDict[Hashable, Callable[[], None]] = OrderedDict()

    @property
    def most_for_one_chat(self) -> int:
        """A quarter is left for other chats, but one slow thread must never hold up a second."""
        return max(self._limit * 3 // 4, 2)

    def has_room(self) -> bool:
        return not self.waiting and len(self.owners) < self._limit

    def take(self, who: Hashable) -> bool:
        """Return whether `who` has a slot now."""
        if not self.waiting and len(self.owners) < self._limit:
            self.owners.add(who)
        return who in self.owners

    def wait(self, who: Hashable, on_granted: Callable[[], None]) -> None:
        if who not in self.owners:
            self.waiting[who] = on_granted
            self._grant()

    def leave(self, who: Hashable) -> None:
        self.owners.discard(who)
        if self.waiting:
            self.waiting.pop(who, None)
            self._grant()

    def resize(self, limit: int) -> None:
        self._limit = limit
        self._grant()

    def _grant(self) -> None:
        while self.waiting and len(self.owners) < self._limit:
            who, on_granted = self.waiting.popitem(last=False)
            self.owners.add(who)
            on_granted()
