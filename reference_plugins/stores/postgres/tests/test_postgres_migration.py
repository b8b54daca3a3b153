"""Older stores, the nodes of format 1 that may still be about, and publications."""

import asyncio
from importlib.resources import files

import psycopg
import pytest

from channel_sdk import Changes, FatalError, Job, TemporaryError

pytestmark = pytest.mark.anyio

#: How a node of format 1 joins, and renews its lease for so many seconds.
OLD_RENEWAL = """
    INSERT INTO channel_router.nodes VALUES ('old', '{a}', clock_timestamp() + make_interval(secs => %s))
    ON CONFLICT (name) DO UPDATE SET channels = excluded.channels, expires_at = excluded.expires_at
"""
OLD_COMMIT = """SELECT channel_router.apply_commits('[["a", null, "%s", 1, [
    ["add", "1", "send", "{}", "AP8="], ["record", "{}"], ["set", "cursor", "7", null]]]]')""" % ("00" * 16)


@pytest.fixture
def format_1(sql):
    tables = files("channel_router_postgres").joinpath("format_1.sql").read_text("utf-8")
    sql(f"SET search_path = channel_router; {tables}; UPDATE store_format SET version = 1; {OLD_COMMIT}")


async def test_a_new_store_was_not_migrated(start_node):
    assert await (await start_node()).read_values("store", "", 0) == {}


@pytest.mark.usefixtures("format_1")
async def test_format_1_opens_whole_once_a_killed_nodes_lease_ends(start_node, sql):
    sql(OLD_RENEWAL % 1 + "; INSERT INTO channel_router.leases VALUES ('a', 'old')")
    node, _ = await asyncio.gather(start_node(), start_node())
    epoch = (await node.hold(["a"])).held["a"]
    assert await node.take_jobs("a", epoch, False) == [Job("1", "send", {}, b"\x00\xff")]
    assert await node.read_records(None, 9) == [(1, {})]
    assert await node.read_values("a", "", 0) == {"cursor": "7"}
    assert await node.commit([Changes("a", 0, epoch, once=bytes(16))]) == [False]
    assert await node.read_values("store", "", 0) == {"migrated_from": "1"}


@pytest.mark.usefixtures("format_1")
async def test_nothing_is_migrated_under_an_older_node(start_node, sql, monkeypatch):
    monkeypatch.setattr("channel_router_postgres._schema.OLD_LEASE", 0.1)
    sql(OLD_RENEWAL % 600)
    with pytest.raises(FatalError, match="stop all of its nodes first"):
        await start_node()
    assert sql("SELECT version FROM channel_router.store_format") == [(1,)]


@pytest.mark.usefixtures("format_1")
async def test_an_older_node_that_comes_back_can_neither_join_nor_commit(start_node, sql):
    sql(OLD_RENEWAL % -1)
    await start_node()
    with pytest.raises(psycopg.errors.CheckViolation, match="upgrade this node"):
        sql(OLD_RENEWAL % 6)
    with pytest.raises(psycopg.errors.UndefinedFunction):
        sql(OLD_COMMIT)


@pytest.mark.usefixtures("format_1")
async def test_a_role_that_may_not_migrate_is_told_so(start_node, guest_url):
    with pytest.raises(FatalError, match="must be owner of table"):
        await start_node(guest_url())


@pytest.fixture
def publish(sql):
    yield lambda: sql("CREATE PUBLICATION everything FOR ALL TABLES")
    sql("DROP PUBLICATION IF EXISTS everything")


@pytest.fixture
async def running_node(start_node, sql):
    """It holds a channel, on a store of the newest format that has no replica identities."""
    await (node := await start_node()).hold(["a"])
    for table in ("store_format", "plugin_values"):
        sql(f"ALTER TABLE channel_router.{table} REPLICA IDENTITY DEFAULT")
    return node


async def changes_values(node):
    for value in ("1", "2", None):
        await node.write_value("s", "k", value, None)
        assert await node.read_value("s", "k", 0) == value


@pytest.mark.parametrize("is_published_first", [True, False])
@pytest.mark.parametrize("is_old", [False, True])
async def test_every_table_can_be_published(request, start_node, sql, publish, is_old, is_published_first):
    if is_old:
        request.getfixturevalue("format_1")
    if is_published_first:
        publish()
    node = await start_node()
    if not is_published_first:
        publish()
    await changes_values(node)
    assert await node.read_values("a", "", 0) == ({"cursor": "7"} if is_old else {})
    tables = sql("SELECT tablename FROM pg_publication_tables WHERE schemaname = 'channel_router'")
    assert len(tables) == 7
    for (table,) in tables:
        sql(f"DELETE FROM channel_router.{table}")  # refused without a replica identity


async def test_the_newest_format_gets_identities_beside_a_running_node(running_node, start_node, publish):
    publish()
    with pytest.raises(TemporaryError, match="replica identity"):
        await changes_values(running_node)
    await start_node()
    await changes_values(running_node)


@pytest.mark.usefixtures("running_node")
async def test_a_role_that_owns_nothing_starts_unless_identities_are_needed(
    start_node, sql, guest_url, publish
):
    await changes_values(await start_node(url := guest_url()))
    publish()
    with pytest.raises(FatalError, match=r"no replica identity.*must be owner") as refusal:
        await start_node(url)
    sql(str(refusal.value).partition("run: ")[2])
    await changes_values(await start_node(url))


async def test_a_backup_puts_the_identities_off_to_a_later_start(running_node, start_node, server, publish):
    with psycopg.connect(server.url()) as backup:
        backup.execute("LOCK channel_router.plugin_values IN ACCESS SHARE MODE")
        await changes_values(await start_node())
        publish()
        with pytest.raises(TemporaryError, match=r"no replica identity.*lock timeout"):
            await start_node()
    await start_node()
    await changes_values(running_node)
