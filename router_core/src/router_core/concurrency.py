"""The few shapes of concurrency that the router is made of."""

from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup

from channel_sdk import ChannelRouterError, TemporaryError

T = TypeVar("T")


class HookFailed(ChannelRouterError):
    """A hook timed out, exited or cancelled itself."""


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
