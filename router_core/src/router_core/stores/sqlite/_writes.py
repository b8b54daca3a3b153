"""Writing many commits with few statements.

Every call into sqlite3, and every row of `executemany`, gives up the GIL, and a busy event loop is slow to
give it back. So a batch goes in as the rows of one INSERT, into a view whose triggers apply them in order.
"""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from types import NoneType
from typing import Any

import attrs

from channel_sdk import Changes
from router_core.stores.sqlite._format import transaction

#: Rows in one statement. SQLite takes 32,766 parameters.
MAX_ROWS = 1024
_COLUMNS, _BODY = 6, 4
_PLAIN = (str, NoneType)
_NOTHING, _SEE, _UPDATE, _REMOVE, _ADD, _POST, _RECORD, _SET, _UNSET = range(9)

# These belong to the connection, and are no part of the file's format.
TRIGGERS = f"""
CREATE TEMP VIEW steps (action, owner, name, kind, body, extra) AS SELECT 0, 0, 0, 0, 0, 0;
CREATE TEMP TRIGGER see INSTEAD OF INSERT ON steps WHEN new.action = {_SEE} BEGIN
    INSERT INTO seen VALUES (new.name, new.extra);
END;
CREATE TEMP TRIGGER update_job INSTEAD OF INSERT ON steps WHEN new.action = {_UPDATE} BEGIN
    UPDATE jobs SET kind = new.kind, body = new.body WHERE channel = new.owner AND id = new.name;
END;
CREATE TEMP TRIGGER remove_job INSTEAD OF INSERT ON steps WHEN new.action = {_REMOVE} BEGIN
    DELETE FROM jobs WHERE channel = new.owner AND id = new.name;
END;
CREATE TEMP TRIGGER add_job INSTEAD OF INSERT ON steps WHEN new.action IN ({_ADD}, {_POST}) BEGIN
    INSERT INTO jobs (channel, id, posted, kind, body, data)
    VALUES (new.owner, new.name, new.action = {_POST}, new.kind, new.body, new.extra)
    ON CONFLICT (channel, id) DO UPDATE
    SET posted = excluded.posted, kind = excluded.kind, body = excluded.body, data = excluded.data;
END;
CREATE TEMP TRIGGER record INSTEAD OF INSERT ON steps WHEN new.action = {_RECORD} BEGIN
    INSERT INTO records (entry) VALUES (new.body);
END;
CREATE TEMP TRIGGER set_value INSTEAD OF INSERT ON steps WHEN new.action = {_SET} BEGIN
    REPLACE INTO plugin_values VALUES (new.owner, new.name, new.body, new.extra);
END;
CREATE TEMP TRIGGER unset_value INSTEAD OF INSERT ON steps WHEN new.action = {_UNSET} BEGIN
    DELETE FROM plugin_values WHERE space = new.owner AND key = new.name;
END;
"""

# The output is ASCII, so NUL and lone surrogates are stored like any other text.
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@attrs.define
class Write:
    """One commit, as the cells of its rows of `steps`."""

    cells: list[Any]
    once: bytes | None = None
    is_duplicate: bool = False
    error: Exception | None = None

    def encode_bodies(self) -> None:
        """Done for a whole round at once, which is much quicker than amid the event loop's other work."""
        try:
            for index in range(_BODY, len(self.cells), _COLUMNS):
                if not isinstance(body := self.cells[index], _PLAIN):
                    self.cells[index] = _to_json(dict(body))
        except Exception as error:  # it must not fail the others in its round
            self.cells, self.once, self.error = [], None, error


def changes_write(changes: Changes) -> Write:
    channel = changes.channel_id
    cells: list[object] = []
    if changes.once is not None:
        cells += (_SEE, "", changes.once, "", "", int(changes.now) + 1)
    for job in changes.update:
        cells += (_UPDATE, channel, job.id, job.kind, job.body, "")
    for job_id in changes.remove:
        cells += (_REMOVE, channel, job_id, "", "", "")
    for job in changes.add:
        action = _POST if changes.epoch is None else _ADD
        cells += (action, channel, job.id, job.kind, job.body, job.data)
    for entry in changes.records:
        cells += (_RECORD, "", "", "", entry, "")
    return Write(cells, changes.once)


def value_write(space: str, key: str, value: str | None, expires_at: float | None) -> Write:
    return Write([_UNSET if value is None else _SET, space, key, "", value, expires_at])


def apply_writes(connection: sqlite3.Connection, writes: Sequence[Write]) -> None:
    """In one transaction, mark the writes whose `once` is known, and apply the others."""
    for write in writes:
        write.encode_bodies()
    if len(cells := _cells(writes)) <= MAX_ROWS * _COLUMNS:
        # One statement is a transaction by itself. A duplicate, which is rare, undoes all of it.
        with suppress(sqlite3.IntegrityError):
            _insert(connection, cells)
            return
    with transaction(connection):
        _mark_duplicates(connection, writes)
        _insert(connection, _cells(writes))


def _cells(writes: Sequence[Write]) -> list[object]:
    return list(chain.from_iterable(write.cells for write in writes if not write.is_duplicate))


def _mark_duplicates(connection: sqlite3.Connection, writes: Sequence[Write]) -> None:
    known: set[bytes] = set()
    for count, keys in _statements([write.once for write in writes if write.once is not None], 1):
        found = connection.execute(f"SELECT key FROM seen WHERE key IN (?{',?' * (count - 1)})", keys)
        known.update(key for (key,) in found)
    for write in writes:
        if write.once is not None:
            write.is_duplicate = write.once in known
            known.add(write.once)


def _insert(connection: sqlite3.Connection, cells: list[object]) -> None:
    for count, part in _statements(cells, _COLUMNS):
        connection.execute("INSERT INTO steps VALUES (?,?,?,?,?,?)" + ",(?,?,?,?,?,?)" * (count - 1), part)


def _statements(cells: list[object], width: int) -> Iterator[tuple[int, list[object]]]:
    """Yield counts of rows with their cells, padded to a power of two so that few statements are compiled."""
    for start in range(0, len(cells), MAX_ROWS * width):
        part = cells[start : start + MAX_ROWS * width]
        count = 1 << (len(part) // width - 1).bit_length()
        yield count, part + [_NOTHING] * (count * width - len(part))
