"""Each check of the store suite passes a sound store, and catches one with the fault that it is about."""

import itertools
import json
from collections import Counter, defaultdict
from types import SimpleNamespace

import anyio
import anyio.lowlevel
import attrs
import pytest

from channel_sdk import FatalError, Holdings, HoldLost, StoreManifest, StoreSummary, hookimpl, select_records
from channel_sdk.testing import BrokenPromise
from channel_sdk.testing._suite import Conformance
from channel_sdk.testing.store import StoreConformance

pytestmark = pytest.mark.anyio

FAULTS = {
    "new epoch each time": "test_keeps_an_epoch_while_it_holds",
    "sorts by id": "test_keeps_jobs_in_order_by_channel",
    "update drops data": "test_updates_and_removes_jobs",
    "empty data becomes None": "test_keeps_any_content",
    "records a duplicate": "test_stores_nothing_twice",
    "window of a week": "test_remembers_for_eight_days",
    "overtakes": "test_commits_in_the_order_of_the_calls",
    "suspends halfway": "test_a_cancelled_commit_is_whole_or_nothing",
    "no fence": "test_fences_an_old_epoch",
    "stays posted": "test_hands_posted_jobs_over_once",
    "keeps the oldest records": "test_bounds_the_decision_log",
    "prefix ignores case": "test_keeps_values_by_space_and_key",
    "expires late": "test_lets_values_expire",
    "forgets keys at stop": "test_survives_a_restart",
    "locks in start": "test_serves_a_subcommand_beside_the_router",
    "no lock": "test_never_gives_a_channel_to_two",
    "one answer for a batch": "test_applies_a_batch_in_order",
    "fails halfway": "test_a_batch_that_fails_stores_nothing",
    "repeats an entry": "test_reads_the_decision_log_in_pages",
    "keeps the turn's entry": "test_deletes_records_by_sender_and_chat",
    "values of a duplicate": "test_commits_values_with_the_rest",
    "swaps an expired value": "test_swaps_only_the_expected_value",
    "suspends in a swap": "test_loses_no_swap_to_another",
    "counts only held channels": "test_counts_jobs_by_channel_and_kind",
    "sees only its own lock": "test_knows_whether_a_router_runs",
}


@attrs.define
class Disk:
    jobs: dict = attrs.Factory(lambda: defaultdict(dict))
    posted: dict = attrs.Factory(lambda: defaultdict(set))
    seen: dict = attrs.Factory(dict)
    records: list = attrs.Factory(list)
    values: dict = attrs.Factory(dict)
    positions: object = attrs.Factory(itertools.count)
    owner: object = None


class Store:
    """A sound store, but for its one fault."""

    def __init__(self, disk, fault):
        self.disk, self.fault = disk, fault
        self.epochs, self.counter = {}, itertools.count()

    def fence(self, channel_id, epoch):
        if epoch not in (None, self.epochs.get(channel_id)) and self.fault != "no fence":
            raise HoldLost(channel_id)

    def lock(self):
        if self.disk.owner not in (None, self) and self.fault != "no lock":
            raise FatalError("in use")
        self.disk.owner = self

    def live(self, space, now):
        now -= self.fault == "expires late"
        values = self.disk.values.items()
        return {k: v for (s, k), (v, end) in values if s == space and v is not None and now < (end or 1e99)}

    @hookimpl
    async def start(self):
        if self.fault == "locks in start":
            self.lock()

    @hookimpl
    async def stop(self):
        if self.disk.owner is self:
            self.disk.owner = None
        if self.fault == "forgets keys at stop":
            self.disk.seen.clear()

    @hookimpl
    async def hold(self, channel_ids):
        self.lock()
        for name in channel_ids:
            if name not in self.epochs or self.fault == "new epoch each time":
                self.epochs[name] = next(self.counter)
        return Holdings(dict(self.epochs), {name for name in channel_ids if self.disk.posted[name]})

    @hookimpl
    async def release(self, channel_id):
        del self.epochs[channel_id]

    @hookimpl
    async def commit(self, batch):
        if self.fault == "overtakes" and next(self.counter) % 2:
            await anyio.lowlevel.checkpoint()
        if self.fault != "fails halfway":
            json.dumps([job.body for changes in batch for job in changes.add])
        results = [await self.apply(changes) for changes in batch]
        return [all(results)] * len(batch) if self.fault == "one answer for a batch" else results

    async def apply(self, changes):
        self.fence(changes.channel_id, changes.epoch)
        json.dumps([job.body for job in changes.add])
        is_new = changes.once not in self.disk.seen
        if is_new and changes.once:
            self.disk.seen[changes.once] = changes.now
        if self.fault == "suspends halfway":
            await anyio.lowlevel.checkpoint()
        if is_new:
            self.change_jobs(self.disk.jobs[changes.channel_id], changes)
        if is_new or self.fault == "records a duplicate":
            self.disk.records += [(next(self.disk.positions), entry) for entry in changes.records]
        if is_new or self.fault == "values of a duplicate":
            self.disk.values |= {(v.space, v.key): (v.text, v.expires_at) for v in changes.values}
        return is_new

    def change_jobs(self, jobs, changes):
        for job in changes.update:
            if job.id in jobs:
                data = None if self.fault == "update drops data" else jobs[job.id].data
                jobs[job.id] = attrs.evolve(job, data=data)
        for job_id in changes.remove:
            jobs.pop(job_id, None)
        for job in changes.add:
            is_nulled = self.fault == "empty data becomes None" and not job.data
            jobs[job.id] = attrs.evolve(job, data=None) if is_nulled else job
            if changes.epoch is None:
                self.disk.posted[changes.channel_id].add(job.id)

    @hookimpl
    async def take_jobs(self, channel_id, epoch, posted_only):
        self.fence(channel_id, epoch)
        posted = self.disk.posted[channel_id]
        jobs = [job for job in self.disk.jobs[channel_id].values() if job.id in posted or not posted_only]
        if self.fault != "stays posted":
            posted.clear()
        return sorted(jobs, key=lambda job: job.id) if self.fault == "sorts by id" else jobs

    @hookimpl
    async def read_jobs(self, channel_id):
        return [attrs.evolve(job, data=None) for job in self.disk.jobs[channel_id].values()]

    @hookimpl
    async def read_summary(self):
        names = self.epochs if self.fault == "counts only held channels" else list(self.disk.jobs)
        jobs = {name: Counter(job.kind for job in self.disk.jobs[name].values()) for name in names}
        is_served = (
            self.disk.owner is self if self.fault == "sees only its own lock" else bool(self.disk.owner)
        )
        return StoreSummary({name: kinds for name, kinds in jobs.items() if kinds}, is_served)

    @hookimpl
    async def read_records(self, before, limit):
        end = 1e99 if before is None else before + (self.fault == "repeats an entry")
        return [record for record in reversed(self.disk.records) if record[0] < end][:limit]

    @hookimpl
    async def delete_records(self, channel_id, sender_id, chat_id):
        records = self.disk.records
        if self.fault == "keeps the turn's entry":
            records = [record for record in records if record[1].get("event") != "turn"]
        selected = select_records(records, channel_id, sender_id, chat_id)
        self.disk.records = [record for record in self.disk.records if record[0] not in selected]
        return len(selected)

    @hookimpl
    async def swap_value(self, space, key, expected, value, expires_at, now):
        if self.live(space, 0 if self.fault == "swaps an expired value" else now).get(key) != expected:
            return False
        if self.fault == "suspends in a swap":
            await anyio.lowlevel.checkpoint()
        self.disk.values[space, key] = (value, expires_at)
        return True

    @hookimpl
    async def write_value(self, space, key, value, expires_at):
        self.disk.values[space, key] = (value, expires_at)

    @hookimpl
    async def read_value(self, space, key, now):
        return self.live(space, now).get(key)

    @hookimpl
    async def read_values(self, space, prefix, now):
        fold = str.lower if self.fault == "prefix ignores case" else str
        return {key: value for key, value in self.live(space, now).items() if fold(key).startswith(prefix)}

    @hookimpl
    async def prune(self, now):
        disk, window = self.disk, (7 if self.fault == "window of a week" else 8) * 86_400
        disk.seen = {key: time for key, time in disk.seen.items() if time >= now - window}
        disk.records = disk.records[:10] if self.fault == "keeps the oldest records" else disk.records[-10:]
        disk.values = {key: entry for key, entry in disk.values.items() if now < (entry[1] or 1e99)}


def suite(fault):
    disk = Disk()

    class Suite(StoreConformance):
        max_records = 10
        plugin = SimpleNamespace(
            manifest=hookimpl(lambda: StoreManifest(api_version=2)),
            create=hookimpl(lambda: Store(disk, fault)),
        )

    return Suite()


def test_every_check_has_a_faulty_store():
    assert set(FAULTS.values()) == {
        name for name in set(dir(StoreConformance)) - set(dir(Conformance)) if name.startswith("test_")
    }


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.parametrize(("fault", "check"), FAULTS.items())
async def test_a_check_tells_its_fault_from_a_sound_store(fault, check):
    await getattr(suite(None), check)()
    with pytest.raises(BrokenPromise, match=r"Fix: \w"):
        await getattr(suite(fault), check)()
