"""Writing many commits with few statements.

Every call into sqlite3, and every row of `executemany`, gives up the GIL, and a busy event loop is slow to
give it back. So a batch goes in as the rows of one INSERT, into a view whose triggers apply them in order.
"""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from itertools import compress

import attrs

from channel_sdk import Changes, StoredValue
from router_core.stores.sqlite._format import transaction

#: Rows in one statement. SQLite takes 32,766 parameters.
MAX_ROWS = 1024
_COLUMNS = 6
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
    """One call of `commit`, and what came of it."""

    batch: Sequence[Changes]
    results: Sequence[bool] = ()
    error: Exception | None = None


def apply_writes(connection: sqlite3.Connection, writes: Sequence[Write]) -> None:
    """In one transaction, apply all changes whose `once` is new, and give each write its results."""
    cells = _plan(writes, set())
    # A duplicate is rare, so none is looked for until one undoes the first try.
    with suppress(sqlite3.IntegrityError):
        # One statement is a transaction by itself.
        with transaction(connection) if len(cells) > MAX_ROWS * _COLUMNS else nullcontext():
            _insert(connection, cells)
        return
    with transaction(connection):
        _insert(connection, _plan(writes, _known_keys(connection, writes)))


def write_value(connection: sqlite3.Connection, value: StoredValue) -> None:
    _insert(connection, _cells([Changes("", 0, values=[value])]))


def _plan(writes: Sequence[Write], known: set[bytes]) -> list[object]:
    """Return the cells of the changes whose `once` is neither `known` nor earlier in the round."""
    cells: list[object] = []
    for write in writes:
        write.results = results = []
        keys: set[bytes] = set()
        for changes in write.batch:
            results.append(changes.once not in known and changes.once not in keys)
            if changes.once is not None:
                keys.add(changes.once)
        try:
            cells += _cells(compress(write.batch, results))
        except Exception as error:  # a body that is not JSON must not fail the other writes of its round
            write.batch, write.error = (), error
        else:
            known |= keys
    return cells


def _cells(batch: Iterable[Changes]) -> list[object]:
    cells: list[object] = []
    for changes in batch:
        channel = changes.channel_id
        if changes.once is not None:
            cells += (_SEE, "", changes.once, "", "", int(changes.now) + 1)
        for job in changes.update:
            cells += (_UPDATE, channel, job.id, job.kind, _to_json(dict(job.body)), "")
        for job_id in changes.remove:
            cells += (_REMOVE, channel, job_id, "", "", "")
        for job in changes.add:
            action = _POST if changes.epoch is None else _ADD
            cells += (action, channel, job.id, job.kind, _to_json(dict(job.body)), job.data)
        for entry in changes.records:
            cells += (_RECORD, "", "", "", _to_json(dict(entry)), "")
        for value in changes.values:
            action = _UNSET if value.text is None else _SET
            cells += (action, value.space, value.key, "", value.text, value.expires_at)
    return cells


def _known_keys(connection: sqlite3.Connection, writes: Sequence[Write]) -> set[bytes]:
    asked: list[object] = [changes.once for write in writes for changes in write.batch if changes.once]
    known: set[bytes] = set()
    for count, keys in _statements(asked, 1):
        found = connection.execute(f"SELECT key FROM seen WHERE key IN (?{',?' * (count - 1)})", keys)
        known.update(key for (key,) in found)
    return known


def _insert(connection: sqlite3.Connection, cells: list[object]) -> None:
    for count, part in _statements(cells, _COLUMNS):
        connection.execute("INSERT INTO steps VALUES (?,?,?,?,?,?)" + ",(?,?,?,?,?,?)" * (count - 1), part)


def _statements(cells: list[object], width: int) -> Iterator[tuple[int, list[object]]]:
    """Yield counts of rows with their cells, padded to a power of two so that few statements are compiled."""
    for start in range(0, len(cells), MAX_ROWS * width):
        part = cells[start : start + MAX_ROWS * width]
        count = 1 << (len(part) // width - 1).bit_length()
        yield count, part + [_NOTHING] * (count * width - len(part))
