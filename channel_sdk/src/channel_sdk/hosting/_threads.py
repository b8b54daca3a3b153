"""Running the hooks that are plain functions, and so may block."""

import inspect
import threading
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import anyio

#: For each plugin instance, so that one that hangs takes no thread from another.
MAX_THREADS = 64
#: Seconds between two looks for a free thread, while calls that nobody waits for hold some.
_POLL_INTERVAL = 0.02


class ThreadPool:
    """Cancelling a call ends the wait for it. Its thread counts against the limit until the hook returns."""

    def __init__(self) -> None:
        # anyio's limiter alone would not do: it takes a cancelled call for one that has ended.
        self._free = threading.BoundedSemaphore(MAX_THREADS)

    @cached_property
    def _queue(self) -> anyio.Semaphore:
        return anyio.Semaphore(MAX_THREADS, fast_acquire=True)

    async def run(self, hook: Callable[[Mapping[str, object]], Any], offered: Mapping[str, object]) -> Any:
        # Whoever takes this gives the thread back: the call, or its caller if the call never began.
        claim = threading.Lock()

        def call() -> Any:
            if not claim.acquire(blocking=False):
                return None
            try:
                return hook(offered)
            finally:
                self._free.release()

        async with self._queue:
            while not self._free.acquire(blocking=False):
                await anyio.sleep(_POLL_INTERVAL)
            try:
                limiter = anyio.CapacityLimiter(1)  # in place of the one that all the process shares
                result = await anyio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=limiter)
            finally:
                if claim.acquire(blocking=False):
                    self._free.release()
        if inspect.iscoroutine(result):  # or a send that never ran would count as done
            result.close()
            raise TypeError(
                "a plain `def` hook returned a coroutine: write it, and its decorators, `async def`"
            )
        return result
