"""The store's queries. They block, so only the worker's thread runs them."""

import errno
import json
import math
import sqlite3
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from channel_sdk import FatalError, Job, Json, StoredValue, StoreSummary, TemporaryError, select_records
from router_core.stores._embedded import ONCE_WINDOW
from router_core.stores.sqlite._files import OpenFiles, is_served, lock_for_serving, lock_path
from router_core.stores.sqlite._format import BUSY_TIMEOUT, open_store, transaction
from router_core.stores.sqlite._writes import TRIGGERS, Write, apply_writes, write_value

#: Rows of each table that one step of pruning deletes, so that commits get their turn in between.
PRUNE_STEP = 500
#: Bytes of waiting jobs up to which they are rewritten. More would hold up commits for too long.
MAX_REWRITTEN_BYTES = 8_000_000

_TEMPORARY_CAUSES = {
    sqlite3.SQLITE_BUSY: "is locked by another program",
    sqlite3.SQLITE_FULL: "cannot grow, because the disk is full",
    sqlite3.SQLITE_READONLY: "or its folder is read-only",
    sqlite3.SQLITE_IOERR: "cannot be read or written; the disk may be full or failing",
    sqlite3.SQLITE_CANTOPEN: "or a file beside it cannot be opened",
    sqlite3.SQLITE_PROTOCOL: "is locked by another program",
}
_FATAL_CAUSES = {
    sqlite3.SQLITE_CORRUPT: "is damaged; restore a backup",
    sqlite3.SQLITE_NOTADB: "is damaged, or is not a database; restore a backup, or choose another `path`",
}


class Database:
    _connection: sqlite3.Connection

    def __init__(self, path: Path, max_records: int) -> None:
        self._path = path
        self._max_records = max_records
        self._is_serving = False
        self._rewritten_at: tuple[int, int] | None = None
        self._opened = ExitStack()
        self._files = OpenFiles()

    def open(self) -> None:
        # Two names for one file must share one lock.
        self._path = self._path.resolve()
        self._connection = open_store(self._path)
        self._opened.callback(self._connection.close)
        self._connection.executescript(TRIGGERS)
        self._connection.execute("CREATE TEMP TABLE kept AS SELECT * FROM jobs WHERE FALSE")
        self._files.add(self._path, Path(f"{self._path}-wal"), Path(f"{self._path}-shm"))

    def close(self) -> None:
        # Closing empties the log. A failing disk is no reason not to close.
        with suppress(sqlite3.Error, OSError), self._opened:
            self._files.look()
            if self._is_serving and not self._files.lost:
                self.rewrite_jobs()

    def refuse_if_lost(self) -> None:
        """Fail for good once `serve` has found a file gone."""
        if self._files.lost:
            raise FatalError(
                f"the store's file {self._files.lost} was deleted or replaced while in use, so nothing more "
                f"can be stored: stop the router, restore {self._path.name} from a backup if it is gone, and "
                "start the router again"
            )

    def explain(self, error: Exception) -> Exception:
        """Turn a failure of the file into the contract's error for it."""
        store = f"the store {self._path}"
        if isinstance(error, OSError):
            kind = TemporaryError if error.errno in (errno.ENOSPC, errno.EDQUOT) else FatalError
            return kind(f"{store} cannot be opened: {error.strerror}")
        if not isinstance(error, sqlite3.Error | json.JSONDecodeError):
            return error
        # The low byte is the primary result code.
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in _TEMPORARY_CAUSES:
            return TemporaryError(f"{store} {_TEMPORARY_CAUSES[code]} ({error})")
        return FatalError(f"{store} {_FATAL_CAUSES.get(code, 'cannot be used')} ({error})")

    def serve(self) -> set[str]:
        """Be the one router on this file, and return the channels that have posted jobs."""
        if not self._is_serving:
            self._opened.callback(lock_for_serving(self._path).close)
            self._files.add(lock_path(self._path))
            self._is_serving = True
        self._files.look()
        self.refuse_if_lost()
        return {
            name for (name,) in self._connection.execute("SELECT DISTINCT channel FROM jobs WHERE posted")
        }

    def write(self, writes: Sequence[Write]) -> None:
        apply_writes(self._connection, writes)

    def take_jobs(self, channel_id: str, posted_only: bool) -> Sequence[Job]:
        with transaction(self._connection):
            jobs = self._select_jobs("data", channel_id, "posted" if posted_only else "TRUE")
            self._connection.execute("UPDATE jobs SET posted = 0 WHERE channel = ? AND posted", [channel_id])
        return jobs

    def read_jobs(self, channel_id: str) -> Sequence[Job]:
        return self._select_jobs("NULL", channel_id, "TRUE")

    def _select_jobs(self, data: str, channel_id: str, condition: str) -> Sequence[Job]:
        rows = self._connection.execute(
            f"SELECT id, kind, body, {data} FROM jobs WHERE channel = ? AND {condition} ORDER BY position",
            [channel_id],
        )
        return [Job(job_id, kind, json.loads(body), data) for job_id, kind, body, data in rows]

    def read_summary(self) -> StoreSummary:
        jobs: dict[str, dict[str, int]] = {}
        query = "SELECT channel, kind, count(*) FROM jobs GROUP BY channel, kind"
        for channel_id, kind, count in self._connection.execute(query):
            jobs.setdefault(channel_id, {})[kind] = count
        return StoreSummary(jobs, self._is_serving or is_served(self._path))

    def read_records(self, before: int | None, limit: int) -> Sequence[tuple[int, Mapping[str, Json]]]:
        rows = self._connection.execute(
            "SELECT position, entry FROM records WHERE position < ? ORDER BY position DESC LIMIT ?",
            [math.inf if before is None else before, limit],
        )
        return [(position, json.loads(entry)) for position, entry in rows]

    def delete_records(self, channel_id: str, sender_id: str | None, chat_id: str | None) -> int:
        # Compared in Python, because SQLite's JSON functions cut a text at NUL.
        query = "SELECT position, entry FROM records WHERE instr(entry, ?)"
        rows = self._connection.execute(query, [json.dumps(channel_id)]).fetchall()
        records = ((position, json.loads(entry)) for position, entry in rows)
        selected = select_records(records, channel_id, sender_id, chat_id)
        # Only now is the file locked for writing. The entry is compared since a position can be used again.
        with transaction(self._connection):
            delete = "DELETE FROM records WHERE position = ? AND entry = ?"
            return self._connection.executemany(delete, (row for row in rows if row[0] in selected)).rowcount

    def swap_value(self, expected: str | None, new: StoredValue, now: float) -> bool:
        with transaction(self._connection):
            if self.read_values(new.space, new.key, new.key, now).get(new.key) != expected:
                return False
            write_value(self._connection, new)
        return True

    def read_values(self, space: str, first: str, last: str, now: float) -> Mapping[str, str]:
        rows = self._connection.execute(
            "SELECT key, value FROM plugin_values "
            "WHERE space = ? AND key BETWEEN ? AND ? AND (expires_at IS NULL OR expires_at > ?)",
            [space, first, last, now],
        )
        return dict(rows)

    def prune_some(self, now: float) -> bool:
        """Delete some of what is out of date, and say whether there may be more."""
        outdated = [
            ("seen", "key", "seen_at < ?", now - ONCE_WINDOW),
            ("records", "position", "position <= (SELECT max(position) FROM records) - ?", self._max_records),
            ("plugin_values", "rowid", "expires_at <= ?", now),
        ]
        deleted = []
        with transaction(self._connection):
            for table, key, condition, bound in outdated:
                doomed = f"SELECT {key} FROM {table} WHERE {condition} LIMIT {PRUNE_STEP}"
                cursor = self._connection.execute(f"DELETE FROM {table} WHERE {key} IN ({doomed})", [bound])
                deleted.append(cursor.rowcount)
        return PRUNE_STEP in deleted

    def rewrite_jobs(self) -> None:
        """Move the waiting jobs to clean pages, if anything has been written since the last time.

        `secure_delete` wipes a row where it lies, but not the stale copy that SQLite can leave behind when it
        balances pages. It does wipe a page that is freed.
        """
        execute = self._connection.execute
        with transaction(self._connection):
            (others_writes,) = execute("PRAGMA data_version").fetchone()
            if self._rewritten_at == (self._connection.total_changes, others_writes):
                return
            (size,) = execute("SELECT total(length(body)) + total(length(data)) FROM jobs").fetchone()
            if size <= MAX_REWRITTEN_BYTES:
                execute("INSERT INTO kept SELECT * FROM jobs")
                execute("DELETE FROM jobs")
                execute("INSERT INTO jobs SELECT * FROM kept ORDER BY position")
                execute("DELETE FROM kept")
        self._rewritten_at = (self._connection.total_changes, others_writes)

    def rewrite_file(self) -> None:
        """Leave no stale copy of a deleted row, in any table's pages or in the log."""
        self._connection.execute("VACUUM")
        is_busy, *_ = self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if is_busy:
            raise TemporaryError(f"another program is reading {self._path}, so its files keep deleted text")

    def empty_log(self) -> None:
        """Truncate the write-ahead log, whose old pages still hold deleted text.

        Waiting for a reader, such as a backup, would hold up commits, so then it is left for the next time.
        """
        self._connection.execute("PRAGMA busy_timeout = 0")
        try:
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        finally:
            self._connection.execute(f"PRAGMA busy_timeout = {BUSY_TIMEOUT * 1000:.0f}")
