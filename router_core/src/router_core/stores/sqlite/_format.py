"""The file: its format, its migrations, and who may open it."""

import errno
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from channel_sdk import FatalError
from router_core.stores.sqlite._files import create_private, is_served

#: Marks a file as a store: "ChRt".
APPLICATION_ID = 0x43685274
#: Seconds to wait for another process's write. A subcommand's takes milliseconds.
BUSY_TIMEOUT = 2.0

#: Item N takes a file from format N to N + 1. Never change one that has been released.
MIGRATIONS = (
    (
        f"PRAGMA application_id = {APPLICATION_ID}",
        """CREATE TABLE jobs (
            position INTEGER PRIMARY KEY, channel TEXT NOT NULL, id TEXT NOT NULL, posted INTEGER NOT NULL,
            kind TEXT NOT NULL, body TEXT NOT NULL, data BLOB, UNIQUE (channel, id))""",
        "CREATE INDEX jobs_posted ON jobs (channel) WHERE posted",
        "CREATE TABLE seen (key BLOB PRIMARY KEY, seen_at INTEGER NOT NULL) WITHOUT ROWID",
        "CREATE INDEX seen_by_age ON seen (seen_at)",
        "CREATE TABLE records (position INTEGER PRIMARY KEY, entry TEXT NOT NULL)",
        """CREATE TABLE plugin_values (
            space TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, expires_at REAL,
            PRIMARY KEY (space, key))""",
        "CREATE INDEX plugin_values_by_expiry ON plugin_values (expires_at) WHERE expires_at IS NOT NULL",
    ),
    # The tables stay, but jobs gain keys that a router of format 1 cannot read. `user_version` is set last,
    # so here it is still the format that the file was found in.
    (
        """INSERT INTO plugin_values
            SELECT 'store', 'migrated_from', '1', NULL FROM pragma_user_version WHERE user_version = 1""",
    ),
)


def open_store(path: Path) -> sqlite3.Connection:
    """Open or create a store of the newest format. A file that is refused is left as it was."""
    create_private(path)
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not os.access(path, os.R_OK | os.W_OK):
        raise PermissionError(errno.EACCES, "it is read-only, or another user's")
    found = _probe_format(path)
    for file in (path, Path(f"{path}-wal"), Path(f"{path}-shm")):
        # A restored backup may be open to others. SQLite gives new side files the store's own mode.
        with suppress(FileNotFoundError):
            if file.stat().st_mode & 0o077:
                file.chmod(0o600)
    connection = sqlite3.connect(path, timeout=BUSY_TIMEOUT, isolation_level=None)
    try:
        _use_write_ahead_log(connection)
        connection.executescript(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "PRAGMA cache_size = -16000; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY"
        )
        if found < len(MIGRATIONS):
            _migrate(connection, path)
    except BaseException:
        connection.close()
        raise
    return connection


def has_newest_format(path: Path) -> bool:
    """Whether there is a store that `open_store` would neither create nor migrate."""
    try:
        return _probe_format(path.resolve()) == len(MIGRATIONS)
    except (OSError, sqlite3.Error, FatalError):
        return False


def _probe_format(path: Path) -> int:
    # Closing a connection that can write would fold a leftover log into the file.
    mode = "ro" if Path(f"{path}-wal").exists() else "rw"
    with closing(sqlite3.connect(f"{path.as_uri()}?mode={mode}", timeout=BUSY_TIMEOUT, uri=True)) as probe:
        return _read_format(probe, path)


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


def _read_format(connection: sqlite3.Connection, path: Path) -> int:
    application, version, objects = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != APPLICATION_ID and (application or version or objects):
        raise FatalError(f"{path} is another program's database, not a store: choose another `path`")
    if version > len(MIGRATIONS):
        raise FatalError(
            f"the store {path} has format {version}, from a newer Channel Router, and this one reads up to "
            f"{len(MIGRATIONS)}: upgrade, or restore a backup"
        )
    return int(version)


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    # When two processes make this switch together, SQLite refuses one without waiting.
    deadline = time.monotonic() + BUSY_TIMEOUT
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _migrate(connection: sqlite3.Connection, path: Path) -> None:
    with transaction(connection):
        # Read again under the lock: another process may have got here first.
        found = _read_format(connection, path)
        if 0 < found < len(MIGRATIONS) and is_served(path):
            raise FatalError(
                f"an older Channel Router is running on the store {path}, and could not read it after the "
                f"migration to format {len(MIGRATIONS)}: stop it first"
            )
        for migration in MIGRATIONS[found:]:
            for statement in migration:
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
