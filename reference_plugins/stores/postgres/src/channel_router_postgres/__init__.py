"""The `postgres` store: one database for several routers, which also assigns the channels to them."""

__version__ = "0.2.0"

import json
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

import anyio
import anyio.to_thread
import attrs

from channel_router_postgres._client import LONG_TIMEOUT, TIMEOUT, Client
from channel_router_postgres._connect import parse_url
from channel_router_postgres._copy import copy_store
from channel_router_postgres._leases import RENEWAL_TIMEOUT, Leases
from channel_router_postgres._schema import migrate
from channel_router_postgres._vacuum import VACUUM_TIMEOUT, vacuum
from channel_router_postgres._writer import Writer
from channel_sdk import (
    Action,
    Changes,
    Holdings,
    Host,
    Job,
    Json,
    Secret,
    StoredValue,
    StoreManifest,
    StoreSummary,
    Verb,
    hookimpl,
    select_records,
)

#: Seconds for which a `once` key is kept: WhatsApp retries for seven days.
ONCE_WINDOW = 8 * 24 * 3600
#: Rows that one statement of pruning deletes, so that none runs for long.
PRUNE_STEP = 10_000

_KEY = "space = %s AND key_hash(key) = key_hash(%s)"
_LIVE = "(expires_at IS NULL OR expires_at > %s)"


@attrs.frozen
class Config:
    url: Secret = attrs.field(validator=lambda _config, _field, url: parse_url(url))
    max_records: int = attrs.field(default=100_000, validator=attrs.validators.ge(0))


@hookimpl
def manifest() -> StoreManifest:
    return StoreManifest(api_version=2, config_type=Config)


@hookimpl
def describe_verbs() -> Sequence[Verb]:
    copy = Action("from", "Copy a stopped router's SQLite file, and check the copy", ["sqlite_file"])
    return [Verb("copy-store", "Fill an empty PostgreSQL store from a SQLite one", [copy])]


@hookimpl
def create(config: Config, host: Host) -> "PostgresStore":
    if password := parse_url(config.url).get("password"):
        host.add_secret(password)
    return PostgresStore(config)


class PostgresStore:
    def __init__(self, config: Config) -> None:
        self._url, self._max_records = config.url, config.max_records
        node = f"channel-router {uuid.uuid4()}"
        # A connection for each kind of work, so that a renewal never waits behind a long read.
        timeouts = (RENEWAL_TIMEOUT, TIMEOUT, TIMEOUT, LONG_TIMEOUT)
        self._clients = [Client(config.url, node, timeout) for timeout in timeouts]
        leases, writes, self._quick, self._bulk = self._clients
        self._leases = Leases(leases, node)
        self._writer = Writer(writes, self._leases)

    @hookimpl
    async def start(self) -> None:
        await self._bulk.run(migrate)

    @hookimpl
    async def stop(self) -> None:
        with anyio.CancelScope(shield=True):
            try:
                await self._writer.flush()
                await self._leases.leave()
            finally:
                for client in self._clients:
                    await client.close()

    @hookimpl
    async def hold(self, channel_ids: Sequence[str]) -> Holdings:
        return await self._leases.hold(channel_ids)

    @hookimpl
    async def release(self, channel_id: str) -> None:
        self._leases.release(channel_id)
        await self._writer.flush()
        await self._leases.give_up(channel_id)

    @hookimpl
    async def commit(self, batch: Sequence[Changes]) -> Sequence[bool]:
        return await self._writer.commit(batch)

    @hookimpl
    async def take_jobs(self, channel_id: str, epoch: int, posted_only: bool) -> Sequence[Job]:
        self._leases.check(channel_id, epoch)
        try:
            await self._writer.flush()
            [(taken,)] = await self._quick.fetch("SELECT take_posted(%s, %s)", channel_id, epoch)
            if taken is None:
                raise self._leases.end_epoch(channel_id, epoch)
            # A statement of its own, so that the lease is not locked while a long answer is on its way.
            if posted_only:
                return await self._select_jobs("data", "channel = %s AND id = ANY(%s)", channel_id, taken)
            return await self._select_jobs("data", "channel = %s AND NOT posted", channel_id)
        except BaseException:
            # Jobs that are no longer posted may not have reached the router, so it must read them all anew.
            self._leases.end_epoch(channel_id, epoch)
            raise

    @hookimpl
    async def read_jobs(self, channel_id: str) -> Sequence[Job]:
        return await self._select_jobs("NULL", "channel = %s", channel_id)

    async def _select_jobs(self, data: str, condition: str, *subjects: object) -> Sequence[Job]:
        query = f"SELECT id, kind, body, {data} FROM jobs WHERE {condition} ORDER BY position"
        rows = await self._bulk.fetch(query, *subjects)
        return [Job(job_id, kind, json.loads(body), data) for job_id, kind, body, data in rows]

    @hookimpl
    async def read_summary(self) -> StoreSummary:
        jobs: dict[str, dict[str, int]] = {}
        query = "SELECT channel, kind, count(*) FROM jobs GROUP BY channel, kind"
        for channel_id, kind, count in await self._bulk.fetch(query):
            jobs.setdefault(channel_id, {})[kind] = count
        live_nodes = await self._quick.fetch("SELECT 1 FROM nodes WHERE expires_at > clock_timestamp()")
        return StoreSummary(jobs, bool(live_nodes))

    @hookimpl
    async def read_records(self, before: int | None, limit: int) -> Sequence[tuple[int, Mapping[str, Json]]]:
        query = "SELECT position, entry FROM records WHERE position < %s ORDER BY position DESC LIMIT %s"
        rows = await self._bulk.fetch(query, 2**63 - 1 if before is None else before, limit)
        return [(position, json.loads(entry)) for position, entry in rows]

    @hookimpl
    async def delete_records(self, channel_id: str, sender_id: str | None, chat_id: str | None) -> int:
        # Compared in Python, because PostgreSQL's JSON functions refuse NUL and lone surrogates.
        query = "SELECT position, entry FROM records WHERE strpos(entry, %s) > 0"
        rows = await self._bulk.fetch(query, json.dumps(channel_id))
        records = ((position, json.loads(entry)) for position, entry in rows)
        # In a thread, so that a long decision log does not delay the renewal of the lease.
        selected = await anyio.to_thread.run_sync(select_records, records, channel_id, sender_id, chat_id)
        delete = "DELETE FROM records WHERE position = ANY(%s::int8[]) RETURNING 1"
        return len(await self._bulk.fetch(delete, list(selected)))

    @hookimpl
    async def forget(self) -> str:
        # On a connection of its own, so that no other work waits for it.
        client = Client(self._url, "channel-router forget", VACUUM_TIMEOUT)
        try:
            return await vacuum(client)
        finally:
            with anyio.CancelScope(shield=True):
                await client.close()

    @hookimpl
    async def write_value(self, space: str, key: str, value: str | None, expires_at: float | None) -> None:
        await self._writer.commit([Changes("", 0, values=[StoredValue(space, key, value, expires_at)])])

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
        # Each case is one statement. One that waits for another's write tests its condition again.
        if expected is None and value is None:
            return await self.read_value(space, key, now) is None
        if expected is None:
            insert = """
                INSERT INTO plugin_values AS stored VALUES (%s, %s, %s, %s)
                ON CONFLICT (space, key_hash(key)) DO UPDATE
                SET value = excluded.value, expires_at = excluded.expires_at WHERE stored.expires_at <= %s
                RETURNING 1
            """
            return bool(await self._quick.fetch(insert, space, key, value, expires_at, now))
        where, old = f"WHERE {_KEY} AND value = %s AND {_LIVE} RETURNING 1", (space, key, expected, now)
        if value is None:
            return bool(await self._quick.fetch(f"DELETE FROM plugin_values {where}", *old))
        update = f"UPDATE plugin_values SET value = %s, expires_at = %s {where}"
        return bool(await self._quick.fetch(update, value, expires_at, *old))

    @hookimpl
    async def read_value(self, space: str, key: str, now: float) -> str | None:
        query = f"SELECT value FROM plugin_values WHERE {_KEY} AND {_LIVE}"
        rows = await self._quick.fetch(query, space, key, now)
        return rows[0][0] if rows else None

    @hookimpl
    async def read_values(self, space: str, prefix: str, now: float) -> Mapping[str, str]:
        query = f"SELECT key, value FROM plugin_values WHERE space = %s AND starts_with(key, %s) AND {_LIVE}"
        return dict(await self._bulk.fetch(query, space, prefix, now))

    @hookimpl
    async def prune(self, now: float) -> None:
        last_to_go = "SELECT position FROM records ORDER BY position DESC OFFSET %s LIMIT 1"
        for table, condition, bound in [
            ("seen", "seen_at < %s", int(now) - ONCE_WINDOW),
            ("records", f"position <= ({last_to_go})", self._max_records),
            ("plugin_values", "expires_at <= %s", now),
        ]:
            # SKIP LOCKED, because every node prunes.
            doomed = f"SELECT ctid FROM {table} WHERE {condition} LIMIT {PRUNE_STEP} FOR UPDATE SKIP LOCKED"
            delete = f"DELETE FROM {table} WHERE ctid = ANY(ARRAY({doomed})) RETURNING 1"
            while len(await self._bulk.fetch(delete, bound)) == PRUNE_STEP:
                pass

    @hookimpl
    async def run_verb(self, arguments: Mapping[str, str]) -> str:
        return await copy_store(Path(arguments["sqlite_file"]), self._bulk)
