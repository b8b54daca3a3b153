"""The few shapes of concurrency that the router is made of."""

from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from typing import Any, Generic, TypeVar

import anyio
from anyio.abc import TaskGroup

from channel_sdk import TemporaryError
from channel_sdk.hosting import RedactingLogger

T = TypeVar("T")


class Signal:
    """Wakes the tasks that wait for a condition, to look again."""

    def __init__(self) -> None:
        self._event: anyio.Event | None = None

    def notify(self) -> None:
        if self._event is not None:
            self._event.set()
            self._event = None

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            self._event = self._event or anyio.Event()
            await self._event.wait()


async def run_in(tasks: TaskGroup, function: Callable[..., Coroutine[Any, Any, T]], *arguments: object) -> T:
    """Run `function` in one of the router's tasks, and return its result.

    For calls from a plugin's or a program's task, whose cancellation must not stop the work halfway.
    """
    done = anyio.Event()
    results: list[T] = []
    failure: Exception = TemporaryError("the channel has stopped")

    async def run() -> None:
        nonlocal failure
        try:
            results.append(await function(*arguments))
        except Exception as error:
            failure = error
        finally:
            done.set()

    if not tasks.cancel_scope.cancel_called:
        tasks.start_soon(run)
        await done.wait()
    if not results:
        raise failure
    return results[0]


class Lanes(Generic[T]):
    """A queue for each chat. A lane's items are handled in order, and lanes never wait for each other.

    An item stays in its lane while it is handled. A lane has a task only while it has items.
    """

    def __init__(
        self, handle: Callable[[T], Awaitable[None]], tasks: TaskGroup, shrunk: Signal, log: RedactingLogger
    ) -> None:
        self._handle, self._tasks, self._shrunk, self._log = handle, tasks, shrunk, log
        self._lanes: dict[str, deque[T]] = {}
        self._paused = False
        self.size = 0
        self.working = 0

    def put(self, chat_id: str, item: T) -> None:
        self.size += 1
        if lane := self._lanes.get(chat_id):
            lane.append(item)
        else:
            self._lanes[chat_id] = deque([item])
            if not self._tasks.cancel_scope.cancel_called:
                self.working += 1
                self._tasks.start_soon(self._work, chat_id)

    def of(self, chat_id: str) -> deque[T] | tuple[()]:
        return self._lanes.get(chat_id, ())

    def heads(self) -> Iterator[T]:
        return (lane[0] for lane in self._lanes.values())

    def __iter__(self) -> Iterator[T]:
        return (item for lane in self._lanes.values() for item in lane)

    def pause(self) -> None:
        """Finish the items in hand, and begin no others."""
        self._paused = True

    async def _work(self, chat_id: str) -> None:
        lane = self._lanes[chat_id]
        while lane and not self._paused:
            try:
                await self._handle(lane[0])
            except Exception:
                self._log.exception("an internal error left work in the store until the next start")
            lane.popleft()
            self.size -= 1
            self._shrunk.notify()
            if lane:
                await anyio.lowlevel.checkpoint()  # handlers need not suspend, and other chats must run
        if not lane:
            del self._lanes[chat_id]
        self.working -= 1
        self._shrunk.notify()
