"""The hook `forget`, which comes after the router has deleted the rows."""

import psycopg
import pytest

from channel_sdk import Changes, Job

pytestmark = pytest.mark.anyio

CAVEAT = "; old copies may remain in PostgreSQL's files, WAL, replicas and backups"
TABLES = ("jobs", "records", "plugin_values")


@pytest.mark.parametrize("is_pooled", [False, True])
async def test_deleted_rows_leave_the_tables_and_their_statistics(start_node, sql, pooled_url, is_pooled):
    node = await start_node(pooled_url if is_pooled else None)
    for sender in ("mara", "jun", "sam"):
        entry = {"channel": "a", "sender": sender, "id": sender}
        await node.commit([Changes("a", 0, add=[Job(sender, "message", entry)], records=[entry])])
        await node.write_value("s", sender, sender, None)
    sql("ANALYZE; CREATE EXTENSION pageinspect SCHEMA channel_router")
    await node.commit([Changes("a", 0, remove=["mara"])])
    await node.delete_records("a", "mara", None)
    await node.write_value("s", "mara", None, None)

    def copies(table):
        return sql(f"""
            SELECT EXISTS (
                SELECT FROM channel_router.heap_page_items(
                    channel_router.get_raw_page('channel_router.{table}', 0)
                ) WHERE position('mara' IN t_data) > 0
            ), EXISTS (SELECT FROM pg_stats WHERE tablename = '{table}' AND pg_stats::text LIKE '%mara%')
        """)

    assert list(map(copies, TABLES)) == [[(True, True)]] * 3
    assert await node.forget() == "ran VACUUM" + CAVEAT
    assert list(map(copies, TABLES)) == [[(False, False)]] * 3
    assert [job.id for job in await node.read_jobs("a")] == ["jun", "sam"]


async def test_it_goes_on_beside_a_writer_and_never_shrinks_a_file(start_node, server, sql):
    """Shrinking is the step of VACUUM that takes an exclusive lock."""
    node = await start_node()
    await node.write_value("s", "k", "1", None)
    await node.write_value("s", "k", None, None)
    with psycopg.connect(server.url()) as writer:
        writer.execute("INSERT INTO channel_router.records (entry) VALUES ('{}')")
        assert await node.forget() == "ran VACUUM" + CAVEAT
    assert sql("SELECT pg_relation_size('channel_router.plugin_values')") == [(8192,)]


async def test_a_locked_table_is_not_waited_for(start_node, server):
    node = await start_node()
    with psycopg.connect(server.url()) as other:
        other.execute("LOCK channel_router.jobs IN SHARE UPDATE EXCLUSIVE MODE")
        words = await node.forget()
    assert words == f'left VACUUM to the server (skipping vacuum of "jobs" --- lock not available){CAVEAT}'


async def test_a_role_that_may_not_vacuum_is_no_failure(start_node, guest_url):
    await start_node()
    words = await (await start_node(guest_url())).forget()
    assert words.startswith("left VACUUM to the server (")
    assert "owner can vacuum it" in words


async def test_a_refused_connection_is_no_failure(start_node, sql, guest_url):
    await start_node()
    node = await start_node(guest_url())
    sql("ALTER ROLE guest CONNECTION LIMIT 1")
    assert "too many connections" in await node.forget()
