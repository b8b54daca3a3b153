"""A channel's writes to the store, which outlast the store's failures."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import anyio

from channel_sdk import Backoff, Changes, HoldLost, Job, TemporaryError
from router_core.delivery.records import Entry, clean
from router_core.plugins.instances import describe
from router_core.plugins.storage import store_name
from router_core.services import Services

T = TypeVar("T")


class Journal:
    """With no `epoch`, the writer does not hold the channel, and the jobs that it adds are posted."""

    def __init__(
        self,
        services: Services,
        channel_id: str,
        epoch: int | None = None,
        hold: anyio.CancelScope | None = None,
    ) -> None:
        self._services, self.channel_id, self._epoch, self._hold = services, channel_id, epoch, hold
        self._stored_id, self._call = store_name(channel_id), services.store.hooks.call
        self.error: str | None = None

    async def commit(
        self,
        *entries: Entry,
        add: Sequence[Job] = (),
        update: Sequence[Job] = (),
        remove: Sequence[str] = (),
        once: bytes | None = None,
        wait: bool = True,
    ) -> bool:
        """Store it all or nothing, then publish the events. Returns False if `once` was seen before.

        While the store fails, this waits; or, without `wait`, raises `TemporaryError`.
        """
        services = self._services
        now = services.now()
        records = [entry.record(self.channel_id, now, services.redactor) for entry in entries]
        offered = {"batch": [Changes(self._stored_id, now, self._epoch, add, update, remove, records, once)]}
        is_new: bool = (await self.use(lambda: self._call("commit", offered), wait=wait))[0]
        for entry in entries if is_new else ():
            entry.log(self.channel_id, services.log)
            services.events.publish(entry.event)
        return is_new

    async def rewrite(self, job: Callable[[], Job]) -> None:
        """Update a job that another task updates too. Each try makes it anew, so none stores an old state."""

        def commit() -> Any:
            changes = Changes(self._stored_id, self._services.now(), self._epoch, update=[job()])
            return self._call("commit", {"batch": [changes]})

        await self.use(commit)

    async def take_jobs(self, *, posted_only: bool) -> Sequence[Job]:
        offered = {"channel_id": self._stored_id, "epoch": self._epoch, "posted_only": posted_only}
        jobs: Sequence[Job] = await self.use(lambda: self._call("take_jobs", offered))
        return jobs

    async def read_jobs(self, *, wait: bool = True) -> Sequence[Job]:
        offered = {"channel_id": self._stored_id}
        jobs: Sequence[Job] = await self.use(lambda: self._call("read_jobs", offered), wait=wait)
        return jobs

    async def use(self, operation: Callable[[], Awaitable[T]], *, wait: bool = True) -> T:
        """Carry out an operation on the store, again and again until it works."""
        backoff = None
        while True:
            try:
                result = await operation()
            except Exception as error:
                if isinstance(error, HoldLost) and self._hold is not None:
                    self._hold.cancel()
                self._note_failure(error)
                if not wait:
                    raise TemporaryError(f"the store is failing: {self.error}") from None
                backoff = backoff or Backoff(0.05, 2.0)
                await anyio.sleep(backoff.next_delay())
            else:
                if self.error:
                    self.error = None
                    self._services.log.info("channel %r can use the store again", self.channel_id)
                return result

    def clean(self, text: str) -> str:
        return clean(text, self._services.redactor)

    def _note_failure(self, error: Exception) -> None:
        if (cause := self.clean(describe(error))) != self.error:
            self.error = cause
            self._services.log.error("channel %r cannot use the store: %s", self.channel_id, cause)
