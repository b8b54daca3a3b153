"""A queue for each chat."""

from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from typing import Generic, TypeVar

import anyio

from channel_sdk.hosting import RedactingLogger
from router_core.concurrency import Signal
from router_core.crew import Crew
from router_core.time_limits import TimeLimit

T = TypeVar("T")

#: Items that a task handles before it lets others run. Handlers need not suspend.
BATCH = 16


class Lanes(Generic[T]):
    """A lane's items are handled in order, and lanes never wait for each other.

    An item stays in its lane while it is handled.
    """

    def __init__(
        self,
        handle: Callable[[T, TimeLimit], Awaitable[None]],
        crew: Crew,
        shrunk: Signal,
        log: RedactingLogger,
    ) -> None:
        self._handle, self._crew, self._shrunk, self._log = handle, crew, shrunk, log
        self._lanes: dict[str, deque[T]] = {}
        self.is_paused = False
        self.size = 0
        self.working = 0

    def put(self, chat_id: str, item: T) -> None:
        self.size += 1
        if lane := self._lanes.get(chat_id):
            lane.append(item)
        else:
            self._lanes[chat_id] = deque([item])
            self.working += self._crew.start(self._work, chat_id)

    def of(self, chat_id: str) -> deque[T] | tuple[()]:
        return self._lanes.get(chat_id, ())

    def heads(self) -> Iterator[T]:
        return (lane[0] for lane in self._lanes.values())

    def __iter__(self) -> Iterator[T]:
        return (item for lane in self._lanes.values() for item in lane)

    def pause(self) -> None:
        """Finish the items in hand, and begin no others."""
        self.is_paused = True

    async def _work(self, chat_id: str, limit: TimeLimit) -> None:
        lane, handled = self._lanes[chat_id], 0
        while lane and not self.is_paused:
            try:
                await self._handle(lane[0], limit)
            except Exception:
                self._log.exception("an internal error left work in the store until the next start")
            lane.popleft()
            self.size -= 1
            if lane:
                self._shrunk.notify()
                if (handled := handled + 1) % BATCH == 0:
                    await anyio.lowlevel.checkpoint()
        if not lane:
            del self._lanes[chat_id]
        self.working -= 1
        self._shrunk.notify()
