"""A channel's commits, in order: all that waits goes to the store as one transaction, until that works."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import anyio
import attrs

from channel_sdk import Backoff, Changes, HoldLost, TemporaryError
from router_core.engine.services import Services
from router_core.model.plan import Plan, store_name
from router_core.plugins.errors import describe
from router_core.plugins.workers import Job

T = TypeVar("T")

#: Plans after which a transaction is closed, so that it stays quick.
MAX_BATCH = 1_000


@attrs.define
class _Request:
    """Plans that are stored together. Unless it is patient, it is withdrawn when the store fails."""

    plans: Sequence[Plan]
    is_patient: bool = True
    done: Any = None
    error: str | None = None


class Writer:
    """With no `epoch`, it does not hold the channel, and the jobs that it adds are posted to the holder."""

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
        self._stored_id, self._on_stored, self._on_lost = store_name(channel_id), on_stored, on_lost
        self.queue: list[_Request] = []
        self.error: str | None = None
        self._job: Job | None = None
        self._is_closed = False

    def submit(self, *plans: Plan, is_patient: bool = True) -> _Request:
        self.queue.append(request := _Request(plans, is_patient))
        if self._job is None:
            self._job = self._workers.start(self._write_all(), self._after_job)
            self._job.is_cancelled |= self._is_closed
        return request

    async def commit(self, *plans: Plan, is_patient: bool = True) -> None:
        """Return once these and all earlier plans are stored. Cancelling this does not withdraw them."""
        if not is_patient and (cause := self._store.overdue or (self.queue and self.error)):
            raise TemporaryError(f"the store is failing: {cause}")
        request = self.submit(*plans, is_patient=is_patient)
        request.done = self._workers.loop.create_future()
        await request.done
        if request.error:
            raise TemporaryError(request.error)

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
        self._is_closed = True
        if self._job:
            self._job.cancel()

    async def _write_all(self) -> None:
        queue, records, channel_id, backoff = self.queue, self._records, self._channel_id, None
        while queue:
            now, taken, plans, changed, batch = self._store.now(), 0, list[Plan](), [], []
            while taken < len(queue) and len(plans) < MAX_BATCH:
                plans += queue[taken].plans
                taken += 1
            for plan in plans:
                if plan.add or plan.update or plan.remove or plan.entries or plan.values:
                    entries = []
                    for event, details in plan.entries:
                        entries.append(records.entry(event, details, channel_id, now))
                    jobs = plan.add, plan.update, plan.remove
                    batch.append(
                        Changes(self._stored_id, now, self._epoch, *jobs, entries, plan.once, plan.values)
                    )
                    changed.append(plan)
            try:
                results = await self._store.call("commit", {"batch": batch}) if batch else ()
            except Exception as error:
                self._note_failure(error)
                self._refuse(f"the store is failing: {self.error}", also_patient=False)
                backoff = backoff or Backoff(0.05, 2.0)
                await anyio.sleep(backoff.next_delay() if queue else 0)
                continue
            if self.error and batch:
                self.error = backoff = None
                self._log.info("channel %r can use the store again", channel_id)
            for request in queue[:taken]:
                if request.done and not request.done.done():
                    request.done.set_result(None)
            del queue[:taken]
            for plan, is_new in zip(changed, results, strict=True):
                plan.is_duplicate = not is_new
                for event, _ in plan.entries if is_new else ():
                    records.publish(event, channel_id)
            self._on_stored(plans)

    def _after_job(self, job: Job) -> None:
        self._job = None
        if job.error or job.is_cancelled:
            self._workers.log_failure(job)
            self._refuse("the channel has stopped", also_patient=True)
            self._on_lost()

    def _refuse(self, error: str, *, also_patient: bool) -> None:
        for request in self.queue:
            if also_patient or not request.is_patient:
                request.error = error
                if request.done and not request.done.done():
                    request.done.set_result(None)
        self.queue[:] = [request for request in self.queue if not request.error]

    def _note_failure(self, error: Exception) -> None:
        if isinstance(error, HoldLost):
            self._on_lost()
        if (cause := self._log.clean(describe(error))) != self.error:
            self.error = cause
            self._log.error("channel %r cannot use the store: %s", self._channel_id, cause)
        self._on_stored([])
