"""The subcommand `copy-store`. It reads formats 1 and 2 of the SQLite store, which the manual documents."""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from channel_router_postgres._client import Client
from channel_router_postgres._statements import Connection, transaction
from channel_sdk import FatalError, UsageError

SQLITE_APPLICATION_ID = 0x43685274
#: They have the same tables.
SQLITE_FORMATS = (1, 2)
#: Seconds to wait for the file's lock, which `status` takes for a moment to see whether a router has it.
LOCK_TIMEOUT = 1.0
#: Seconds that a copy may take: enough for a store of many gigabytes.
COPY_TIMEOUT = 6 * 3600

#: The columns that both stores have, with their types in PostgreSQL.
_TABLES = {
    "jobs": {
        "position": "int8",
        "channel": "text",
        "id": "text",
        "posted": "bool",
        "kind": "text",
        "body": "text",
        "data": "bytea",
    },
    "seen": {"key": "bytea", "seen_at": "int8"},
    "records": {"position": "int8", "entry": "text"},
    "plugin_values": {"space": "text", "key": "text", "value": "text", "expires_at": "float8"},
}


async def copy_store(path: Path, client: Client) -> str:
    with _open_source(path.resolve()) as source:
        jobs, seen, records, values = await client.run(lambda target: _copy(source, target), COPY_TIMEOUT)
    return (
        f"Copied and checked: {jobs:,} jobs, {seen:,} message ids, {records:,} decision log entries "
        f"and {values:,} plugin values."
    )


@contextmanager
def _open_source(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with ExitStack() as opened:
            if (lock_path := Path(f"{path}.lock")).exists():
                lock = opened.enter_context(closing(sqlite3.connect(lock_path, timeout=LOCK_TIMEOUT)))
                lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
            source = opened.enter_context(closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)))
            source.execute("BEGIN")
            marks = source.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
            if marks[0] != SQLITE_APPLICATION_ID or marks[1] not in SQLITE_FORMATS:
                raise UsageError(f"{path} is not a SQLite store of format 1 or 2")
            yield source
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise UsageError(f"a router is running on {path}: stop it first") from None
        raise UsageError(f"{path} cannot be read, so nothing was copied: {error}") from None


async def _copy(source: sqlite3.Connection, target: Connection) -> list[int]:
    async with transaction(target):
        await target.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        await target.execute(f"LOCK TABLE nodes, {', '.join(_TABLES)} IN EXCLUSIVE MODE")
        if (await target.execute("SELECT FROM nodes WHERE expires_at > clock_timestamp()")).rowcount:
            raise UsageError("a router is running on the PostgreSQL store: stop it first")
        # An empty store may have been migrated. What counts is where the copied data comes from.
        await target.execute("DELETE FROM plugin_values WHERE space = 'store' AND key = 'migrated_from'")
        for table in _TABLES:
            if (await target.execute(f"SELECT FROM {table} LIMIT 1")).rowcount:
                raise UsageError(f"the PostgreSQL store is not empty: its table {table} has rows")
        counts = [await _copy_table(source, target, table) for table in _TABLES]
        if source.execute("PRAGMA user_version").fetchone() == (1,):
            await target.execute("INSERT INTO plugin_values VALUES ('store', 'migrated_from', '1', NULL)")
        for table in ("jobs", "records"):
            sequence = f"pg_get_serial_sequence('{table}', 'position')"
            await target.execute(f"SELECT setval({sequence}, max(position)) FROM {table}")
    return counts


async def _copy_table(source: sqlite3.Connection, target: Connection, table: str) -> int:
    columns, types = ", ".join(_TABLES[table]), list(_TABLES[table].values())
    count = difference = 0
    async with target.cursor() as cursor:
        async with cursor.copy(f"COPY {table} ({columns}) FROM STDIN (FORMAT BINARY)") as writing:
            writing.set_types(types)
            for row in source.execute(f"SELECT {columns} FROM {table}"):
                await writing.write_row(row)
                count += 1
                difference += _fingerprint(row)
        async with cursor.copy(f"COPY {table} ({columns}) TO STDOUT (FORMAT BINARY)") as reading:
            reading.set_types(types)
            async for row in reading.rows():
                difference -= _fingerprint(row)
    if difference:
        raise FatalError(f"the copy of the table {table} differs from the original, so nothing was kept")
    return count


def _fingerprint(row: Sequence[object]) -> int:
    """A number for a row, such that sums compare tables in any order. SQLite has 0 and 1 for booleans."""
    cells = [int(cell) if isinstance(cell, bool) else cell for cell in row]
    return int.from_bytes(hashlib.sha256(repr(cells).encode()).digest())
