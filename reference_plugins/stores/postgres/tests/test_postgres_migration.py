"""A store of format 1, and the nodes of that format that may still be about."""

import asyncio
from importlib.resources import files

import psycopg
import pytest

from channel_sdk import Changes, FatalError, Job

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
