"""The `memory` store: nothing outlives the process. No hook suspends, so each is atomic."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Mapping, Sequence

import attrs

from channel_sdk import Changes, Holdings, Job, Json, StoreManifest, hookimpl
from router_core.stores._embedded import ONCE_WINDOW, SoleHolds

#: `once` keys kept, at about 200 bytes each. Past that the oldest goes before its time.
MAX_ONCE_KEYS = 100_000
#: Entries of the record kept. Only this process can read them, so a short history will do.
MAX_RECORDS = 10_000


@hookimpl
def manifest() -> StoreManifest:
    return StoreManifest(api_version=1)


@hookimpl
def create() -> "MemoryStore":
    return MemoryStore()


@attrs.frozen
class _Value:
    text: str
    expires_at: float | None

    def is_live(self, now: float) -> bool:
        return self.expires_at is None or now < self.expires_at


class MemoryStore:
    def __init__(self) -> None:
        self._holds = SoleHolds()
        self._jobs: defaultdict[str, dict[str, Job]] = defaultdict(dict)
        self._posted: defaultdict[str, set[str]] = defaultdict(set)
        self._seen: OrderedDict[bytes, float] = OrderedDict()
        self._records: deque[Mapping[str, Json]] = deque(maxlen=MAX_RECORDS)
        self._values: defaultdict[str, dict[str, _Value]] = defaultdict(dict)

    @hookimpl
    async def hold(self, channel_ids: Sequence[str]) -> Holdings:
        held = self._holds.hold(channel_ids)
        return Holdings(held, {channel_id for channel_id in held if self._posted.get(channel_id)})

    @hookimpl
    async def release(self, channel_id: str) -> None:
        self._holds.release(channel_id)

    @hookimpl
    async def commit(self, changes: Changes) -> bool:
        self._holds.check(changes.channel_id, changes.epoch)
        if changes.once is not None:
            if changes.once in self._seen:
                return False
            self._seen[changes.once] = changes.now
            if len(self._seen) > MAX_ONCE_KEYS:
                self._seen.popitem(last=False)
        jobs, posted = self._jobs[changes.channel_id], self._posted[changes.channel_id]
        for job in changes.update:
            if (old := jobs.get(job.id)) is not None:
                jobs[job.id] = job if job.data is old.data else attrs.evolve(job, data=old.data)
        for job_id in changes.remove:
            jobs.pop(job_id, None)
            posted.discard(job_id)
        for job in changes.add:
            jobs[job.id] = job
            (posted.add if changes.epoch is None else posted.discard)(job.id)
        self._records.extend(changes.records)
        return True

    @hookimpl
    async def take_jobs(self, channel_id: str, epoch: int, posted_only: bool) -> Sequence[Job]:
        self._holds.check(channel_id, epoch)
        posted = self._posted.pop(channel_id, set())
        return [job for job in self._jobs[channel_id].values() if not posted_only or job.id in posted]

    @hookimpl
    async def read_jobs(self, channel_id: str) -> Sequence[Job]:
        return [Job(job.id, job.kind, job.body) for job in self._jobs[channel_id].values()]

    @hookimpl
    async def read_records(self) -> Sequence[Mapping[str, Json]]:
        return list(self._records)

    @hookimpl
    async def write_value(self, space: str, key: str, value: str | None, expires_at: float | None) -> None:
        if value is None:
            self._values[space].pop(key, None)
        else:
            self._values[space][key] = _Value(value, expires_at)

    @hookimpl
    async def read_value(self, space: str, key: str, now: float) -> str | None:
        value = self._values[space].get(key)
        return value.text if value is not None and value.is_live(now) else None

    @hookimpl
    async def read_values(self, space: str, prefix: str, now: float) -> Mapping[str, str]:
        values = self._values[space].items()
        return {key: value.text for key, value in values if key.startswith(prefix) and value.is_live(now)}

    @hookimpl
    async def prune(self, now: float) -> None:
        while self._seen and next(iter(self._seen.values())) < now - ONCE_WINDOW:
            self._seen.popitem(last=False)
        for space, values in self._values.items():
            self._values[space] = {key: value for key, value in values.items() if value.is_live(now)}
