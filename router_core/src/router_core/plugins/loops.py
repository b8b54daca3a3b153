"""The little that the workers need of an event loop, and that anyio lacks or makes too slow.

It lacks tasks that nothing has to wait for. Its events and timers cost several times the loop's own.
"""

import asyncio
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, NamedTuple

import anyio


class Loop(NamedTuple):
    """Each works as asyncio's does."""

    create_task: Callable[..., object]
    create_future: Callable[[], Any]
    call_later: Callable[..., Any]
    current_task: "Callable[[], asyncio.Task[Any] | None]"


def running_loop() -> Loop:
    if anyio.get_cancelled_exc_class() is asyncio.CancelledError:
        loop = asyncio.get_running_loop()
        # Not `loop.create_task`, which a program can make run a task at once, amid its caller.
        return Loop(partial(asyncio.Task, loop=loop), asyncio.Future, loop.call_later, asyncio.current_task)
    from trio.lowlevel import spawn_system_task

    def call_later(seconds: float, callback: Callable[..., None], *arguments: object) -> anyio.CancelScope:
        async def wait() -> None:
            with scope:
                await anyio.sleep(seconds)
                callback(*arguments)

        scope = anyio.CancelScope()
        spawn_system_task(wait)
        return scope

    def create_task(work: Any, **context: Any) -> None:
        spawn_system_task(lambda: work, **context)

    return Loop(create_task, _Future, call_later, lambda: None)


class _Future:
    def __init__(self) -> None:
        self._event = anyio.Event()
        self.done = self._event.is_set

    def set_result(self, _: None) -> None:
        self._event.set()

    def __await__(self) -> Generator[Any, Any, None]:
        return self._event.wait().__await__()


class Signal:
    """Wakes the tasks that wait for a condition, to look again."""

    _event: anyio.Event | None = None

    def notify(self) -> None:
        if self._event is not None:
            self._event.set()
            self._event = None

    async def wait(self) -> None:
        self._event = self._event or anyio.Event()
        await self._event.wait()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self.wait()
