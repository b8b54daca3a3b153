"""Handing a driver's chats the stored jobs: all that an earlier run left, and then those that are posted."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import anyio
import attrs

from channel_sdk import Changes, Job, TemporaryError
from router_core.chat.events import Upkeep
from router_core.chat.spending import PREFIXES, Spending
from router_core.engine.driver import Driver
from router_core.model.jobs import Arrival, Forget, Withdrawal, load_job
from router_core.model.plan import Plan, router_space, store_name, stored_value
from router_core.plugins.errors import Log, describe
from router_core.plugins.storage import Space, Store

#: Seconds for which the channel's other work waits for messages that may have crashed the process.
SUSPECTS_WAIT = 10.0
#: This many starts with no clean stop, each within these seconds of the last, are a crash loop.
CRASH_LOOP_STARTS, CRASH_LOOP_SECONDS = 3, 600.0
#: Seconds for which a start in a crash loop stores messages before it asks `admit`.
STORE_FIRST_SECONDS = 60.0


@attrs.frozen
class Restorer:
    _driver: Driver
    _epoch: int
    _store: Store
    _log: Log

    async def restore(self) -> None:
        driver, shared = self._driver, self._driver.chats.shared
        # Commits take effect in order, so after this one none of the last lease's is still to come.
        nothing = Changes(store_name(driver.channel_id), self._store.now(), self._epoch)
        await driver.writer.read(lambda: self._store.call("commit", {"batch": [nothing]}))
        shared.spending = await driver.writer.read(lambda: read_spending(driver.values))
        shared.is_migrated = await driver.writer.read(self._store.is_migrated)
        starts = await driver.writer.read(lambda: driver.values.get("starts")) or 0
        with suppress(TemporaryError):  # a full disk must not keep the channel from starting
            await driver.writer.commit(self._count(starts + 1), may_wait=False)
        # A message that has had a try goes first and alone, so that it is not blamed for another's crash.
        shared.is_paused, others = True, []
        for chat_id, event in self._events(await self._take_jobs(posted_only=False), is_restored=True):
            if isinstance(event, Withdrawal | Forget) or (isinstance(event, Arrival) and not event.tries):
                others.append((chat_id, event))
            else:
                driver.handle(chat_id, event)
        with anyio.move_on_after(SUSPECTS_WAIT):
            await driver.changed.until(lambda: not shared.messages)
        for chat_id, event in others:  # before any turn begins, since they may edit or delete its message
            driver.handle(chat_id, event)
        shared.is_paused = False
        driver.handle(None, Upkeep())
        driver.counts = shared.messages, shared.turns, shared.sends, shared.failed
        if starts >= CRASH_LOOP_STARTS:
            driver.stores_first_until = self._store.now() + STORE_FIRST_SECONDS

    def note_clean_stop(self) -> None:
        self._driver.writer.submit(self._count(0))

    async def take_posted_jobs(self) -> None:
        for chat_id, event in self._events(await self._take_jobs(posted_only=True), is_restored=False):
            self._driver.handle(chat_id, event)

    def _count(self, starts: int) -> Plan:
        space, plan = router_space(self._driver.channel_id), Plan()
        plan.values.append(stored_value(space, "starts", starts, self._store.now(), CRASH_LOOP_SECONDS))
        return plan

    async def _take_jobs(self, *, posted_only: bool) -> Sequence[Job]:
        channel_id = store_name(self._driver.channel_id)
        offered = {"channel_id": channel_id, "epoch": self._epoch, "posted_only": posted_only}
        jobs: Sequence[Job] = await self._driver.writer.read(lambda: self._store.call("take_jobs", offered))
        return jobs

    def _events(self, jobs: Sequence[Job], *, is_restored: bool) -> Iterator[tuple[str | None, object]]:
        for job in jobs:
            try:
                yield load_job(job, is_restored=is_restored)
            except Exception as error:
                self._log.error(
                    "channel %r cannot read its job %s of the kind %r (%s), which stays in the store",
                    *(self._driver.channel_id, job.id, job.kind, describe(error, quoting=False)),
                )


async def read_spending(values: Space) -> Spending:
    return Spending({key: n for prefix in PREFIXES for key, n in (await values.items(prefix)).items()})
