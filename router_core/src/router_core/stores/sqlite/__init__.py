"""The `sqlite` store: one file, served by one router, which subcommands may open beside it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import anyio
import attrs

from channel_sdk import Changes, Holdings, Job, Json, StoredValue, StoreManifest, StoreSummary, hookimpl
from router_core.stores._embedded import LocalLeases
from router_core.stores.sqlite._database import Database
from router_core.stores.sqlite._worker import Worker


@attrs.frozen
class Config:
    path: Path = Path("router.db")
    max_records: int = attrs.field(default=100_000, validator=attrs.validators.ge(0))


@hookimpl
def manifest() -> StoreManifest:
    return StoreManifest(api_version=2, config_type=Config)


@hookimpl
def create(config: Config) -> "SqliteStore":
    return SqliteStore(config)


class SqliteStore:
    def __init__(self, config: Config) -> None:
        self._leases = LocalLeases()
        self._database = Database(config.path, config.max_records)
        self._worker = Worker(self._database)

    @hookimpl
    async def start(self) -> None:
        self._worker.start()
        await self._worker.call(self._database.open)

    @hookimpl
    async def stop(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._worker.stop()

    @hookimpl
    async def hold(self, channel_ids: Sequence[str]) -> Holdings:
        posted = await self._worker.call(self._database.serve)
        return Holdings(self._leases.hold(channel_ids), posted.intersection(channel_ids))

    @hookimpl
    async def release(self, channel_id: str) -> None:
        self._leases.release(channel_id)

    @hookimpl
    async def commit(self, batch: Sequence[Changes]) -> Sequence[bool]:
        if batch:
            self._leases.check(batch[0].channel_id, batch[0].epoch)
        return await self._worker.write(batch)

    @hookimpl
    async def take_jobs(self, channel_id: str, epoch: int, posted_only: bool) -> Sequence[Job]:
        self._leases.check(channel_id, epoch)
        return await self._worker.call(lambda: self._database.take_jobs(channel_id, posted_only))

    @hookimpl
    async def read_jobs(self, channel_id: str) -> Sequence[Job]:
        return await self._worker.call(lambda: self._database.read_jobs(channel_id))

    @hookimpl
    async def read_summary(self) -> StoreSummary:
        return await self._worker.call(self._database.read_summary)

    @hookimpl
    async def read_records(self, before: int | None, limit: int) -> Sequence[tuple[int, Mapping[str, Json]]]:
        return await self._worker.call(lambda: self._database.read_records(before, limit))

    @hookimpl
    async def delete_records(self, channel_id: str, sender_id: str | None, chat_id: str | None) -> int:
        return await self._worker.call(lambda: self._database.delete_records(channel_id, sender_id, chat_id))

    @hookimpl
    async def write_value(self, space: str, key: str, value: str | None, expires_at: float | None) -> None:
        await self._worker.write([Changes("", 0, values=[StoredValue(space, key, value, expires_at)])])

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
        new = StoredValue(space, key, value, expires_at)
        return await self._worker.call(lambda: self._database.swap_value(expected, new, now))

    @hookimpl
    async def read_value(self, space: str, key: str, now: float) -> str | None:
        return (await self._worker.call(lambda: self._database.read_values(space, key, key, now))).get(key)

    @hookimpl
    async def read_values(self, space: str, prefix: str, now: float) -> Mapping[str, str]:
        last = prefix + "\x80"  # Keys are ASCII, so this sorts after every key with the prefix.
        return await self._worker.call(lambda: self._database.read_values(space, prefix, last, now))

    @hookimpl
    async def forget(self) -> None:
        await self._worker.call(self._database.rewrite_file)

    @hookimpl
    async def prune(self, now: float) -> None:
        while await self._worker.call(lambda: self._database.prune_some(now)):
            pass
        await self._worker.call(self._database.rewrite_jobs)
        await self._worker.call(self._database.empty_log)
