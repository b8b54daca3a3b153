"""A channel's commits, in order: all that waits goes to the store as one transaction, until that works."""

import time
import types
from collections.abc import Awaitable, Callable, Generator, Sequence
from typing import Any, TypeVar

import anyio

from channel_sdk import Backoff, HoldLost, TemporaryError
from router_core.engine.services import Services
from router_core.model.plan import Plan, store_name
from router_core.plugins.errors import describe
from router_core.plugins.workers import PARK, Job

T = TypeVar("T")

#: Plans after which a transaction is closed, so that it stays quick.
MAX_BATCH = 1_000


class Writer:
    """With no `epoch`, it has no lease, and the jobs that it adds are posted to the node that has it."""

    def __init__(
        self,
        services: Services,
        channel_id: str,
        epoch: int | None = None,
        on_stored: Callable[[list[Plan]], None] = lambda _: None,
        on_lost: Callable[[], None] = lambda: None,
    ) -> None:
        self._store, self._workers, self._records = services.store, services.workers, services.records
        self._log, self._channel_id, self._epoch = services.log, channel_id, epoch
        self._on_stored, self._on_lost, self._backoff = on_stored, on_lost, Backoff(0.05, 2.0)
        self.queue: list[Plan] = []
        self.error: str | None = None
        self._job: Job | None = None
        self._is_closed = False

    def submit(self, plan: Plan) -> None:
        self.queue.append(plan)
        if self._job is None:
            self._job = self._workers.start(self._write_all(), self._after_job)
            self._job.is_cancelled |= self._is_closed
        elif self._job.is_parked:
            self._workers.resume(self._job)

    async def commit(self, *plans: Plan, may_wait: bool = True) -> None:
        """Return once these are stored, together, and all earlier plans. Cancelling this withdraws nothing.

        While the store fails, this waits. Unless `may_wait`, it raises `TemporaryError` and stores nothing.
        """
        if not may_wait and (cause := self._store.overdue or (self.queue and self.error)):
            raise TemporaryError(f"the store is failing: {cause}")
        *others, last = plans or [Plan()]
        for plan in others:
            plan.may_wait, plan.joins_next = may_wait, True
        self.queue += others
        last.may_wait, last.done = may_wait, self._workers.loop.create_future()
        self.submit(last)
        await last.done
        if last.error:
            raise TemporaryError(last.error)

    async def read(self, operation: Callable[[], Awaitable[T]]) -> T:
        """Carry out another operation on the store, again and again until it works."""
        backoff = Backoff(0.05, 2.0)
        while True:
            try:
                return await operation()
            except Exception as error:
                self._note_failure(error)
            await anyio.sleep(backoff.next_delay())

    def close(self) -> None:
        """Refuse all that waits, and all that comes later."""
        self._is_closed = True
        if self._job:
            self._job.cancel()
            if self._job.is_parked:
                self._workers.resume(self._job)

    @types.coroutine
    def _write_all(self) -> Generator[Any, Any, None]:
        queue, store, records, channel_id = self.queue, self._store, self._records, self._channel_id
        stored_id, commit = store_name(channel_id), store.instance.hooks["commit"]
        while True:
            while not queue:
                yield PARK
            end = MAX_BATCH
            while end < len(queue) and queue[end - 1].joins_next:
                end += 1
            plans, batch, now = queue[:end], [], store.now()
            for plan in plans:
                if plan.entries or plan.add or plan.update or plan.remove or plan.values:
                    plan.channel_id, plan.epoch, plan.now = stored_id, self._epoch, now
                    plan.records = records.entries(plan.entries, channel_id, now) if plan.entries else ()
                    batch.append(plan)
            if batch:
                store.calls[self] = "commit", time.monotonic()
                try:
                    try:
                        results = yield from commit({"batch": batch})
                    finally:
                        del store.calls[self]
                except Exception as error:
                    self._note_failure(error)
                    not_waiting = [plan for plan in queue if not plan.may_wait]
                    self._refuse(not_waiting, f"the store is failing: {self.error}")
                    yield from anyio.sleep(self._backoff.next_delay() if queue else 0).__await__()
                    continue
                if self.error or not all(results):
                    self._note_results(batch, results)
            del queue[: len(plans)]
            for plan in plans:
                if plan.done is not None and not plan.done.done():
                    plan.done.set_result(None)
                if plan.entries:
                    records.publish(plan.entries, channel_id, now)
            self._on_stored(plans)

    def _note_results(self, batch: list[Plan], results: Sequence[bool]) -> None:
        if self.error:
            self.error = None
            self._backoff.reset()
            self._log.info("channel %r can use the store again", self._channel_id)
        for plan, is_new in zip(batch, results, strict=True):
            if not is_new:
                plan.is_duplicate, plan.entries, plan.effects = True, [], []

    def _note_failure(self, error: Exception) -> None:
        if isinstance(error, HoldLost):
            self._on_lost()
        if (cause := self._log.clean(describe(error))) != self.error:
            self.error = cause
            self._log.error("channel %r cannot use the store: %s", self._channel_id, cause)
        self._on_stored([])

    def _after_job(self, job: Job) -> None:
        self._job = None
        self._workers.log_failure(job)
        self._refuse(self.queue, "the channel has stopped")
        self._on_lost()

    def _refuse(self, plans: list[Plan], error: str) -> None:
        for plan in plans:
            plan.error = error
            if plan.done is not None and not plan.done.done():
                plan.done.set_result(None)
        self.queue[:] = [plan for plan in self.queue if not plan.error]
