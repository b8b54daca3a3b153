"""One observer's queue. A message only ever adds to it, so the observer cannot hold a message up."""

import copy
import math
import time
from collections import deque
from collections.abc import Mapping
from datetime import UTC, datetime

import anyio
import attrs

from channel_sdk import ChannelRouterError, Decision, Event, ToolDecided, TurnEnded
from router_core.model.messages import message_of, size_of
from router_core.plugins.errors import Log, describe
from router_core.plugins.loops import Signal
from router_core.plugins.registry import Observer
from router_core.plugins.workers import TIME_OUT_GRACE, Call, Job, Workers

#: In the queue: events, and characters of their messages.
MAX_EVENTS = 50_000
MAX_CHARACTERS = 20_000_000
_CHANGEABLE = ("metadata", "attachments", "quoted", "more_quotes")
#: Seconds that an observer may keep the event loop before it gives way.
TIME_SLICE = 0.001
#: Seconds for an event. An observer that takes longer, or fails, may not catch up at the cost of messages.
QUICK = 0.000_1
#: The share of a core from which the router has no time to spare.
FULL_LOAD = 0.85
#: Seconds that it has at least for each part of its end: the last events, `on_missed` and `stop`.
LAST_CHANCE = 1.0
#: Seconds between two lines in the log about one observer's trouble.
LOG_INTERVAL = 60.0


@attrs.define
class _Item:
    event: Event
    time: float
    record_text: bool
    characters: int
    #: The events after this one for which there was no room.
    gap: int = 0


class EventQueue:
    def __init__(self, observer: Observer, workers: Workers, log: Log) -> None:
        self.observer, self._workers, self._log = observer, workers, log
        #: The events that it has missed, and those of them that it has not been told of.
        self.missed = self._untold = 0
        #: The one that it is being told of is still there.
        self._items: deque[_Item] = deque()
        self._characters, self._logged_at = 0, -math.inf
        self._call: Call | None = None
        self._is_closed = self._has_waited = False
        self._added, self._closing, self._ended = Signal(), anyio.Event(), anyio.Event()
        workers.start(self._tell_all(), self._after_job)

    def add(self, event: Event, now: float, record_text: bool) -> None:
        if len(self._items) < MAX_EVENTS and self._characters < MAX_CHARACTERS:
            characters = size_of(event.message) if isinstance(event, Decision) else 0
            if isinstance(event, ToolDecided) and event.arguments:
                characters = len(repr(event.arguments))
            self._items.append(_Item(event, now, record_text, characters))
            self._characters += characters
            self._added.notify()
        else:
            self._items[-1].gap += 1
            self.missed += 1
            self._log_error("is too slow, and misses events")

    async def close(self, deadline: float) -> None:
        """Let the observer have its events until `deadline`, and then tell it how many are left."""
        self._closing.set()
        self._added.notify()
        with anyio.move_on_after(time_until(deadline)):
            await self._ended.wait()
        self._is_closed = True
        if self._call:
            self._call.end("was cut short", TIME_OUT_GRACE)
        await self._ended.wait()
        self.missed += len(self._items)
        self._untold += sum(1 + item.gap for item in self._items)
        self._items.clear()
        self._characters = 0
        await self._tell_of_gap(LAST_CHANCE)
        if self.missed:
            self._log.warning("%s has missed %d events", self.observer.instance, self.missed)

    def _after_job(self, job: Job) -> None:
        self._workers.log_failure(job)
        self._ended.set()

    async def _tell_all(self) -> None:
        while not self._is_closed and (self._items or not self._closing.is_set()):
            if not self._items:
                await self._added.wait()
                continue
            worked, taken = 0.0, 0
            while self._items and worked < TIME_SLICE and not self._is_closed:
                began, self._has_waited = time.perf_counter(), False
                taken += await self._tell_next()
                worked += 0.0 if self._has_waited else time.perf_counter() - began
            # Also with nothing left, since waking for each event would cost more than most observers do.
            await self._give_way(max(worked, TIME_SLICE), is_quick=worked <= taken * QUICK)

    async def _tell_next(self) -> bool:
        """Return whether the observer took the event."""
        item = self._items[0]
        stored_at = datetime.fromtimestamp(item.time, UTC)
        offered = {"event": _copy(item.event), "time": stored_at, "record_text": item.record_text}
        has_failed = not await self._tell("on_event", offered)
        self._items.popleft()
        self._characters -= item.characters
        self.missed += has_failed
        self._untold += has_failed + item.gap
        if self._untold and not self._is_closed:
            await self._tell_of_gap(self.observer.options.timeout)
        return not has_failed

    async def _give_way(self, worked: float, *, is_quick: bool) -> None:
        """It gets a third of the event loop, and less while events keep coming."""
        came, began, used = len(self._items) + self.missed, time.perf_counter(), time.process_time()
        await self._rest(2 * worked)
        if self._closing.is_set():
            await anyio.sleep(TIME_SLICE)  # an event loop that never sleeps starves an observer's thread
        if len(self._items) + self.missed == came:
            return
        if has_room := len(self._items) < MAX_EVENTS // 2 and self._characters < MAX_CHARACTERS // 2:
            await self._rest(7 * worked)
        is_full_load = time.process_time() - used > FULL_LOAD * (time.perf_counter() - began)
        if is_full_load and (has_room or not is_quick):
            await self._rest(40 * TIME_SLICE)

    async def _rest(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            await self._closing.wait()

    async def _tell_of_gap(self, timeout: float) -> None:
        is_due = self._untold and "on_missed" in self.observer.instance.hooks
        if not is_due or await self._tell("on_missed", {"count": self._untold}, timeout):
            self._untold = 0

    async def _tell(self, hook: str, offered: Mapping[str, object], timeout: float | None = None) -> bool:
        self._call = Call(timeout or self.observer.options.timeout)
        try:
            await self.observer.instance.call(hook, offered, self._call)
        except Exception as error:
            is_foreign = not isinstance(error, ChannelRouterError)
            self._log_error(f"failed in {hook}: {describe(error)}", exc_info=is_foreign)
            return False
        finally:
            self._has_waited |= self._call.has_waited
        return True

    def _log_error(self, text: str, *, exc_info: bool = False) -> None:
        if (now := time.monotonic()) - self._logged_at >= LOG_INTERVAL:
            self._logged_at = now
            self._log.error("%s %s", self.observer.instance, text, exc_info=exc_info)


def time_until(deadline: float) -> float:
    return max(deadline - anyio.current_time(), LAST_CHANCE)


def _copy(event: Event) -> Event:
    """What can be changed in an event is shared with the message's turn and reply, and other observers."""
    if isinstance(event, Decision):
        own = {name: getattr(event.message, name) for name in _CHANGEABLE}
        own = copy.deepcopy(own) if any(own.values()) else {"metadata": {}}
        message = message_of(vars(event.message) | own)
        return attrs.evolve(event, message=message, steps=tuple(event.steps), labels=dict(event.labels))
    if isinstance(event, ToolDecided):
        return attrs.evolve(event, steps=tuple(event.steps), arguments=copy.deepcopy(event.arguments))
    return attrs.evolve(event, steps=tuple(event.steps)) if isinstance(event, TurnEnded) else event
