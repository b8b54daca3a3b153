"""The `memory` store: nothing outlives the process. No hook suspends, so each is atomic."""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Mapping, Sequence
from itertools import islice

from channel_sdk import (
    Changes,
    Holdings,
    Job,
    Json,
    StoredValue,
    StoreManifest,
    StoreSummary,
    hookimpl,
    select_records,
)
from router_core.model.plan import READERS_PREFIX
from router_core.rules.taint import KEY_PREFIX
from router_core.stores._embedded import ONCE_WINDOW, LocalLeases

#: `once` keys kept, at about 200 bytes each. Past that the oldest goes before its time.
MAX_ONCE_KEYS = 100_000
#: Entries of the decision log kept. Only this process can read them, so a short history will do.
MAX_RECORDS = 10_000
#: Sessions whose taint is kept. Past that the oldest goes, and any that is not known counts as tainted.
MAX_TAINTS = 50_000
#: Pairs of a session and a sender that it has read. Past that the oldest goes, and a block misses it.
MAX_READERS = 50_000


@hookimpl
def manifest() -> StoreManifest:
    return StoreManifest(api_version=2)


@hookimpl
def create() -> "MemoryStore":
    return MemoryStore()


def _live_text(value: StoredValue | None, now: float) -> str | None:
    return value.text if value and (value.expires_at is None or now < value.expires_at) else None


def _is_routers(space: str, key: str, *prefixes: str) -> bool:
    return key.startswith(prefixes) and space.startswith("router/")


class MemoryStore:
    def __init__(self) -> None:
        self._leases = LocalLeases()
        self._jobs: defaultdict[str, dict[str, Job]] = defaultdict(dict)
        self._posted: defaultdict[str, set[str]] = defaultdict(set)
        self._seen: OrderedDict[bytes, float] = OrderedDict()
        self._records: deque[tuple[int, Mapping[str, Json]]] = deque(maxlen=MAX_RECORDS)
        self._last_position = 0
        self._is_served = False
        self._values: defaultdict[str, dict[str, StoredValue]] = defaultdict(dict)
        self._taints: OrderedDict[tuple[str, str], None] = OrderedDict()
        self._readers: OrderedDict[tuple[str, str], None] = OrderedDict()
        self._has_dropped_taint = False

    @hookimpl
    async def stop(self) -> None:
        self._is_served = False

    @hookimpl
    async def hold(self, channel_ids: Sequence[str]) -> Holdings:
        self._is_served = True
        held = self._leases.hold(channel_ids)
        return Holdings(held, {channel_id for channel_id in held if self._posted.get(channel_id)})

    @hookimpl
    async def release(self, channel_id: str) -> None:
        self._leases.release(channel_id)

    @hookimpl
    async def commit(self, batch: Sequence[Changes]) -> Sequence[bool]:  # noqa: C901
        # Every message passes here four times, so the usual case calls no Python function.
        if not batch:
            return []
        channel_id, epoch = batch[0].channel_id, batch[0].epoch
        if epoch != self._leases.epochs.get(channel_id):
            self._leases.check(channel_id, epoch)
        jobs, posted, seen = self._jobs[channel_id], self._posted[channel_id], self._seen
        results = [True] * len(batch)
        for index, changes in enumerate(batch):
            if changes.once is not None:
                if changes.once in seen:
                    results[index] = False
                    continue
                seen[changes.once] = changes.now
                if len(seen) > MAX_ONCE_KEYS:
                    seen.popitem(last=False)
            for job in changes.update:
                if (old := jobs.get(job.id)) is not None:
                    jobs[job.id] = job if job.data is old.data else Job(job.id, job.kind, job.body, old.data)
            for job_id in changes.remove:
                jobs.pop(job_id, None)
                if posted:
                    posted.discard(job_id)
            for job in changes.add:
                jobs[job.id] = job
                if epoch is None:
                    posted.add(job.id)
                elif posted:
                    posted.discard(job.id)
            for entry in changes.records:
                self._last_position += 1
                self._records.append((self._last_position, entry))
            for value in changes.values:
                if value.text is None:
                    self._values[value.space].pop(value.key, None)
                else:
                    self._values[value.space][value.key] = value
                if _is_routers(value.space, value.key, KEY_PREFIX, READERS_PREFIX):
                    self._keep_within_limit(value)
        return results

    def _keep_within_limit(self, value: StoredValue) -> None:
        is_taint = value.key.startswith(KEY_PREFIX)
        keys, most = (self._taints, MAX_TAINTS) if is_taint else (self._readers, MAX_READERS)
        keys.pop((value.space, value.key), None)
        if value.text is not None:
            keys[value.space, value.key] = None
        if len(keys) > most:
            (space, key), _ = keys.popitem(last=False)
            del self._values[space][key]
            self._has_dropped_taint |= is_taint

    @hookimpl
    async def take_jobs(self, channel_id: str, epoch: int, posted_only: bool) -> Sequence[Job]:
        self._leases.check(channel_id, epoch)
        posted = self._posted.pop(channel_id, set())
        return [job for job in self._jobs[channel_id].values() if not posted_only or job.id in posted]

    @hookimpl
    async def read_jobs(self, channel_id: str) -> Sequence[Job]:
        return [Job(job.id, job.kind, job.body) for job in self._jobs[channel_id].values()]

    @hookimpl
    async def read_summary(self) -> StoreSummary:
        counts = {name: Counter(job.kind for job in jobs.values()) for name, jobs in self._jobs.items()}
        return StoreSummary({name: dict(kinds) for name, kinds in counts.items() if kinds}, self._is_served)

    @hookimpl
    async def read_records(self, before: int | None, limit: int) -> Sequence[tuple[int, Mapping[str, Json]]]:
        older = (record for record in reversed(self._records) if before is None or record[0] < before)
        return list(islice(older, limit))

    @hookimpl
    async def delete_records(self, channel_id: str, sender_id: str | None, chat_id: str | None) -> int:
        selected = select_records(self._records, channel_id, sender_id, chat_id)
        self._records = deque((record for record in self._records if record[0] not in selected), MAX_RECORDS)
        return len(selected)

    @hookimpl
    async def write_value(self, space: str, key: str, value: str | None, expires_at: float | None) -> None:
        self._set(StoredValue(space, key, value, expires_at))

    @hookimpl
    async def swap_value(
        self,
        space: str,
        key: str,
        expected: str | None,
        value: str | None,
        expires_at: float | None,
        now: float,
    ) -> bool:
        if _live_text(self._values[space].get(key), now) != expected:
            return False
        self._set(StoredValue(space, key, value, expires_at))
        return True

    def _set(self, value: StoredValue) -> None:
        if value.text is None:
            self._values[value.space].pop(value.key, None)
        else:
            self._values[value.space][value.key] = value

    @hookimpl
    async def read_value(self, space: str, key: str, now: float) -> str | None:
        text = _live_text(self._values[space].get(key), now)
        if self._has_dropped_taint and _is_routers(space, key, KEY_PREFIX):
            return text or "true"
        return text

    @hookimpl
    async def read_values(self, space: str, prefix: str, now: float) -> Mapping[str, str]:
        return {
            key: text
            for key, value in self._values[space].items()
            if key.startswith(prefix) and (text := _live_text(value, now)) is not None
        }

    @hookimpl
    async def prune(self, now: float) -> None:
        while self._seen and next(iter(self._seen.values())) < now - ONCE_WINDOW:
            self._seen.popitem(last=False)
        for space, values in self._values.items():
            self._values[space] = {key: v for key, v in values.items() if _live_text(v, now) is not None}
