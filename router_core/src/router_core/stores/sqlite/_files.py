"""The store's files: the lock that a router holds, and noticing that a file has been taken away.

The lock is SQLite's own, on an empty file beside the store, so it works wherever SQLite does. Only SQLite may
open these files, because closing one in any other way drops every lock that this process has on it.
"""

import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from channel_sdk import FatalError

#: Seconds for which a starting router waits for `is_served` in other processes. Each takes microseconds.
PROBE_TIMEOUT = 30.0


def create_private(path: Path) -> None:
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)


def lock_path(path: Path) -> Path:
    return Path(f"{path}.lock")


def lock_for_serving(path: Path) -> sqlite3.Connection:
    """Keep other routers away until the result is closed, or this process dies."""
    create_private(lock_path(path))
    deadline = time.monotonic() + PROBE_TIMEOUT
    while True:
        lock = sqlite3.connect(lock_path(path), timeout=0.05, isolation_level=None)
        try:
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            lock.close()
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        else:
            return lock
        # If not, it was only a probe that stood in the way.
        if is_served(path):
            raise FatalError(
                f"another router is running on the store {path}: stop it, or give this one its own `path`"
            )


def is_served(path: Path) -> bool:
    """Whether a router holds the lock. This only reads, so it works on a full disk."""
    if not lock_path(path).exists():
        return False
    with closing(sqlite3.connect(f"{lock_path(path).as_uri()}?mode=ro", timeout=0, uri=True)) as probe:
        try:
            probe.execute("PRAGMA schema_version").fetchall()
        except sqlite3.Error as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            return True
    return False


class OpenFiles:
    """SQLite goes on writing to an open file that has lost its name, where no later start would find it."""

    def __init__(self) -> None:
        self._identities: dict[Path, tuple[int, int] | None] = {}
        #: The first file that was found deleted or replaced.
        self.lost: Path | None = None

    def add(self, *paths: Path) -> None:
        self._identities |= {path: _identity(path) for path in paths}

    def look(self) -> None:
        changed = (path for path, identity in self._identities.items() if _identity(path) != identity)
        self.lost = self.lost or next(changed, None)


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_dev, status.st_ino
