"""A limit on work that runs at once."""

from collections import OrderedDict
from collections.abc import Callable, Hashable


class Places:
    """First come, first served. It outlives a reload, so that running work counts against a new limit."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.holders: set[Hashable] = set()
        self.line: OrderedDict[Hashable, Callable[[], None]] = OrderedDict()

    @property
    def most_for_one_chat(self) -> int:
        """A quarter is left for other chats, but one slow thread must never hold up a second."""
        return max(self._limit * 3 // 4, 2)

    def has_room(self) -> bool:
        return not self.line and len(self.holders) < self._limit

    def take(self, who: Hashable) -> bool:
        """Return whether `who` has a place now."""
        if not self.line and len(self.holders) < self._limit:
            self.holders.add(who)
        return who in self.holders

    def wait(self, who: Hashable, on_given: Callable[[], None]) -> None:
        if who not in self.holders:
            self.line[who] = on_given
            self._give()

    def leave(self, who: Hashable) -> None:
        self.holders.discard(who)
        if self.line:
            self.line.pop(who, None)
            self._give()

    def resize(self, limit: int) -> None:
        self._limit = limit
        self._give()

    def _give(self) -> None:
        while self.line and len(self.holders) < self._limit:
            who, on_given = self.line.popitem(last=False)
            self.holders.add(who)
            on_given()
