"""For `replay`, whose clock jumps from message to message: the chats' waits, ended one by one."""

import heapq
import itertools
from functools import partial
from typing import Protocol

from router_core.chat.events import Timer
from router_core.engine.channel import Channel
from router_core.engine.driver import Driver


class _HasChannels(Protocol):
    """All that is needed of a `Router`."""

    _channels: dict[str, Channel]


class Waits:
    """Takes over a running router's waits, for a batch's next part or for quiet.

    Each lasts until it is ended here. Times are Unix seconds of the router's clock.
    """

    def __init__(self, router: _HasChannels) -> None:
        self._drivers = [channel.driver for channel in router._channels.values() if channel.driver]
        self._heap: list[tuple[float, int, Driver, Timer]] = []
        self._order = itertools.count()
        for driver in self._drivers:
            driver.performers["wake"] = partial(self._hold, driver)

    @property
    def next_end(self) -> float | None:
        return self._heap[0][0] if self._heap else None

    def is_full(self, channel_id: str) -> bool:
        """Whether `emit` would wait for room."""
        return any(driver.channel_id == channel_id and not driver.has_room() for driver in self._drivers)

    async def rest(self) -> None:
        """Return once nothing will happen until a message comes or a wait ends."""
        while busy := next(filter(_is_working, self._drivers), None):
            await busy.changed.wait()

    async def end_next(self) -> None:
        *_, driver, timer = heapq.heappop(self._heap)
        driver.handle(timer.chat_id, timer)
        await self.rest()

    def go_back_to(self, now: float) -> None:
        """Make each wait due that began further ahead of `now` than it lasts."""
        self._heap = [
            (now if now <= timer.due - 2 * timer.seconds else due, order, driver, timer)
            for due, order, driver, timer in self._heap
        ]
        heapq.heapify(self._heap)

    async def _hold(self, driver: Driver, timer: Timer) -> None:
        heapq.heappush(self._heap, (timer.due, next(self._order), driver, timer))
        driver.changed.notify()


def _is_working(driver: Driver) -> bool:
    return not driver.is_closed and bool(driver.writer.queue or any(driver.jobs.values()))
