"""Group commit: one thread owns the database, and takes all that waits as one round.

A request is queued before its caller first suspends, so cancelling the caller changes nothing.
"""

import copy
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

import anyio
import anyio.lowlevel
import attrs

from channel_sdk import Changes, FatalError, TemporaryError
from router_core.stores.sqlite._database import Database
from router_core.stores.sqlite._writes import Write

T = TypeVar("T")

#: Requests that may wait for a disk that has stalled. A busy router has a few for each chat.
MAX_WAITING = 100_000


@attrs.define
class _Call(Generic[T]):
    function: Callable[[], T]
    result: T = attrs.field(init=False)
    error: Exception | None = None

    def run(self, database: Database) -> None:
        try:
            database.refuse_if_lost()
            self.result = self.function()
        except Exception as error:
            self.error = database.explain(error)

    def outcome(self) -> T:
        if self.error is not None:
            # A copy, or one traceback would grow with every caller in the round.
            raise copy.copy(self.error)
        return self.result


@attrs.define
class _Round:
    """One transaction for the writes, and then the calls, which so see every earlier write."""

    writes: list[Write] = attrs.Factory(list)
    transaction: _Call[None] = attrs.field(init=False)
    calls: list[_Call[Any]] = attrs.Factory(list)
    is_last: bool = False
    done: anyio.Event = attrs.Factory(anyio.Event)


class Worker:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._rounds: SimpleQueue[_Round] = SimpleQueue()
        self._gathering: _Round | None = None
        self._lock = threading.Lock()
        self._is_running = False

    def start(self) -> None:
        # Not `anyio.from_thread`, which would hold up the next round until a busy event loop answered.
        loop: Any = anyio.lowlevel.current_token().native_token
        call_soon = getattr(loop, "call_soon_threadsafe", None) or loop.run_sync_soon  # asyncio's, or trio's
        threading.Thread(target=self._work, args=[call_soon], name="sqlite store", daemon=True).start()
        self._is_running = True

    async def stop(self) -> None:
        """Finish what was asked for, and close the database."""
        if self._is_running:
            self._is_running = False
            last = _Round(is_last=True)
            self._rounds.put(last)
            await last.done.wait()

    async def write(self, batch: Sequence[Changes]) -> Sequence[bool]:
        # A copy, because the thread reads it even after the caller has been cancelled.
        write = Write(tuple(batch))
        with self._lock:
            round_ = self._next_round()
            round_.writes.append(write)
        await round_.done.wait()
        round_.transaction.outcome()
        if write.error:
            raise write.error
        return write.results

    async def call(self, function: Callable[[], T]) -> T:
        call = _Call(function)
        with self._lock:
            round_ = self._next_round()
            round_.calls.append(call)
        await round_.done.wait()
        return call.outcome()

    def _next_round(self) -> _Round:
        if not self._is_running:
            raise FatalError("the store is closed")
        if self._gathering is None:
            self._gathering = _Round()
            self._rounds.put(self._gathering)
        elif len(self._gathering.writes) + len(self._gathering.calls) >= MAX_WAITING:
            raise TemporaryError(f"{MAX_WAITING:,} requests are waiting for the store's disk")
        return self._gathering

    def _work(self, call_soon: Callable[[Callable[[], None]], object]) -> None:
        while True:
            round_ = self._rounds.get()
            with self._lock:
                self._gathering = None
            if round_.writes:
                round_.transaction = _Call(partial(self._database.write, round_.writes))
                round_.transaction.run(self._database)
            for call in round_.calls:
                call.run(self._database)
            if round_.is_last:
                self._database.close()
            with suppress(RuntimeError):  # the event loop has ended
                call_soon(round_.done.set)
            if round_.is_last:
                return
