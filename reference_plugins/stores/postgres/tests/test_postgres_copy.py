"""The verb `copy-store`, on the SQLite store's own fixture of format 1."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from channel_sdk import Changes, FatalError, Job, UsageError

pytestmark = pytest.mark.anyio

FIXTURE = Path(__file__).parents[4] / "tests" / "stores" / "format_1.sqlite"
NOW = 1_800_000_000


@pytest.fixture
def source(tmp_path):
    return Path(shutil.copy(FIXTURE, tmp_path / "router.db"))


def copy(store, source):
    return store.run_verb({"sqlite_file": str(source)})


async def test_copies_everything_and_goes_on_from_there(start_node, source):
    store = await start_node()
    assert "3 jobs, 1 message ids, 2 decision log entries and 2 plugin values" in await copy(store, source)
    assert source.read_bytes() == FIXTURE.read_bytes()
    holdings = await store.hold(["team", "desk"])
    epoch = holdings.held["team"]
    assert holdings.posted == {"desk"}
    await store.commit([Changes("team", NOW, epoch, add=[Job("0", "new", {})], records=[{"outcome": "new"}])])
    assert await store.take_jobs("team", epoch, False) == [
        Job("b", "turn", {"text": "nul \x00, lone \ud800, 한글"}),
        Job("a", "send", {"filename": "a.bin"}, b"\x00\xff"),
        Job("0", "new", {}),
    ]
    assert [entry["outcome"] for _, entry in await store.read_records(None, 9)] == [
        "new",
        "blocked",
        "triggered",
    ]
    assert await store.read_values("roles", "", NOW + 60) == {"mara": '"admin"'}
    assert await store.commit([Changes("team", NOW, once=bytes(range(16)))]) == [False]
    assert await store.read_value("store", "migrated_from", NOW) == "1"


async def test_copies_through_a_pooler(start_node, source, pooled_url):
    store = await start_node(pooled_url)
    assert "3 jobs" in await copy(store, source)
    assert [job.id for job in await store.read_jobs("team")] == ["b", "a"]


@pytest.mark.parametrize("was_migrated", [False, True])
async def test_a_copy_of_format_2_comes_from_where_its_source_came_from(start_node, source, was_migrated):
    with closing(sqlite3.connect(source)) as file, file:
        file.execute("PRAGMA user_version = 2")
        if was_migrated:
            file.execute("INSERT INTO plugin_values VALUES ('store', 'migrated_from', '1', NULL)")
    store = await start_node()
    await store.write_value("store", "migrated_from", "1", None)  # an empty target that was migrated
    await copy(store, source)
    assert await store.read_value("store", "migrated_from", NOW) == ("1" if was_migrated else None)


async def test_a_copy_that_differs_is_not_kept(start_node, source, sql):
    store = await start_node()
    sql("""
        CREATE FUNCTION channel_router.spoil() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN NEW.value := '0'; RETURN NEW; END $$;
        CREATE TRIGGER spoil BEFORE INSERT ON channel_router.plugin_values
        FOR EACH ROW EXECUTE FUNCTION channel_router.spoil()
    """)
    with pytest.raises(FatalError, match="plugin_values differs"):
        await copy(store, source)
    assert await store.read_jobs("team") == []


async def test_refuses_a_target_that_is_in_use_or_not_empty(start_node, source):
    store, router = await start_node(), await start_node()
    await router.hold(["team"])
    with pytest.raises(UsageError, match="running on the PostgreSQL store"):
        await copy(store, source)
    await router.write_value("roles", "jun", "1", None)
    await router.stop()
    with pytest.raises(UsageError, match="not empty"):
        await copy(store, source)


async def test_refuses_a_source_that_is_in_use_or_no_store(start_node, source):
    store = await start_node()
    with closing(sqlite3.connect(f"{source}.lock")) as lock:
        lock.execute("BEGIN EXCLUSIVE")
        with pytest.raises(UsageError, match="a router is running on"):
            await copy(store, source)
    with closing(sqlite3.connect(source)) as newer:
        newer.execute("PRAGMA user_version = 3")
    with pytest.raises(UsageError, match="not a SQLite store of format 1 or 2"):
        await copy(store, source)
    source.unlink()
    with pytest.raises(UsageError, match="cannot be read"):
        await copy(store, source)
    assert not source.exists()
