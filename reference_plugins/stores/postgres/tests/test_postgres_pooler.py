"""The store behind a real PgBouncer, whose sessions it shares with strangers."""

import asyncio

import psycopg
import pytest
from postgres_server import cable_to, pgbouncer

from channel_sdk import Changes, FatalError, HoldLost, Job, TemporaryError

pytestmark = pytest.mark.anyio

JOB = Job("1", "message", {"text": "hello"})
SESSION = """
    SELECT pg_backend_pid(), (SELECT json_object_agg(name, setting) FROM pg_settings),
        ARRAY(SELECT name FROM pg_prepared_statements), ARRAY(SELECT pg_listening_channels()),
        ARRAY(SELECT locktype FROM pg_locks WHERE locktype = 'advisory')
"""


async def test_nothing_is_left_in_the_session(start_node, pooled_url):
    with psycopg.connect(pooled_url, autocommit=True) as stranger:
        # Values other than the defaults, which must not be reset either.
        stranger.execute("SET default_transaction_isolation = serializable; SET statement_timeout = '9s'")
        stranger.execute("DO $$ BEGIN END $$")  # loads PL/pgSQL, whose settings are listed from then on
        before = stranger.execute(SESSION).fetchone()
        node = await start_node(pooled_url)
        for _ in range(10):  # psycopg would prepare a statement at its sixth use
            await node.start()
            epoch = (await node.hold(["a"])).held["a"]
            await node.commit([Changes("a", 0, epoch, add=[JOB])])
            assert await node.take_jobs("a", epoch, False) == [JOB]
        with pytest.raises(FatalError):
            await node.read_records(None, -1)
        await node.forget()
        assert stranger.execute(SESSION).fetchone() == before


async def test_a_strangers_settings_do_not_reach_a_commit(start_node, pooled_url, sql):
    node = await start_node(pooled_url)
    sql("""
        ALTER TABLE channel_router.records ADD settings text DEFAULT concat_ws(', ',
            current_setting('synchronous_commit'), current_setting('transaction_isolation'),
            current_setting('statement_timeout'), current_setting('lock_timeout'),
            current_setting('application_name'))
    """)
    with psycopg.connect(pooled_url, autocommit=True) as stranger:
        stranger.execute("""
            SET synchronous_commit = off; SET default_transaction_isolation = serializable;
            SET statement_timeout = '9s'; SET search_path = public; CREATE TEMP TABLE records (entry text)
        """)
    await node.commit([Changes("a", 0, records=[{}])])
    await node.hold(["a"])
    [(name,)] = sql("SELECT name FROM channel_router.nodes")
    assert sql("SELECT settings FROM channel_router.records") == [(f"on, read committed, 0, 2s, {name}",)]


async def test_a_lock_times_out_and_frees_the_session(start_node, server, pooled_url):
    node = await start_node(pooled_url)
    with psycopg.connect(server.url()) as stranger:
        stranger.execute("LOCK channel_router.plugin_values")
        with pytest.raises(TemporaryError, match="lock timeout"):
            await node.write_value("s", "k", "1", None)
    assert await node.read_value("s", "k", 0) is None


async def test_a_session_that_dies_in_a_commit_ends_the_epoch(start_node, sql, pooled_url):
    node = await start_node(pooled_url)
    epoch = (await node.hold(["a"])).held["a"]
    sql("ALTER TABLE channel_router.records ADD CHECK (pg_terminate_backend(pg_backend_pid()))")
    with pytest.raises(TemporaryError, match="connection to PostgreSQL broke: terminating connection"):
        await node.commit([Changes("a", 0, epoch, add=[JOB], records=[{}])])
    assert (renewed := (await node.hold(["a"])).held["a"]) != epoch
    assert await node.take_jobs("a", renewed, False) == []


async def test_a_pool_with_no_free_session_times_out(start_node, pooled_url):
    node = await start_node(pooled_url)
    await node.hold(["a"])
    with psycopg.connect(pooled_url) as stranger:
        stranger.execute("SELECT")
        with pytest.raises(TemporaryError, match="did not answer within 2 s"):
            await node.hold(["a"])
    assert "a" in (await node.hold(["a"])).held


async def test_a_frozen_node_is_fenced_and_a_stranger_in_its_session_is_spared(start_node, server, sql):
    with pgbouncer(server, size=3) as port:
        url = server.url(port=port)
        frozen, other = await start_node(url), await start_node(url)
        epoch = (await frozen.hold(["a"])).held["a"]
        [(name,)] = sql("SELECT node FROM channel_router.leases")
        [(its_session,)] = sql(r"SELECT pid FROM pg_stat_activity WHERE query ~ '^\s*INSERT INTO leases'")
        with psycopg.connect(url) as stranger, psycopg.connect(url, application_name=name) as stuck:
            assert stranger.execute("SELECT pg_backend_pid()").fetchone() == (its_session,)
            stuck.execute("SET LOCAL search_path = channel_router")
            assert stuck.execute("SELECT fence('a', %s)", [epoch]).fetchone() == (True,)
            sql("UPDATE channel_router.nodes SET expires_at = now()")
            assert (await other.hold(["a"])).held["a"] != epoch
            with pytest.raises(psycopg.Error):
                stuck.commit()
            assert stranger.execute("SELECT pg_backend_pid()").fetchone() == (its_session,)
        with pytest.raises(HoldLost):
            await frozen.commit([Changes("a", 0, epoch, add=[JOB])])
        assert await other.read_jobs("a") == []


async def test_a_commit_needs_no_answer_to_complete(start_node, server, sql):
    """So it is one round trip, and a node that stalls keeps no lock and no session of the pool."""
    async with cable_to(server) as cable:
        node = await start_node(server.url(port=cable.port))
        await node.commit([])
        cable.answers.clear()
        commit = asyncio.create_task(node.commit([Changes("a", 0, add=[JOB])]))
        while not sql("SELECT id FROM channel_router.jobs"):
            assert not (await asyncio.wait([commit], timeout=0.01))[0]
        cable.mend()
        assert await commit == [True]


@pytest.mark.parametrize(("mode", "size"), [(None, 0), ("transaction", 2), ("session", 12)])
async def test_commands_race_to_make_the_store(start_node, server, mode, size):
    url = server.new_database()
    with psycopg.connect(url, autocommit=True) as admin:
        # At this level, one who has waited for the lock would not see the tables that were made meanwhile.
        admin.execute(f"ALTER DATABASE {admin.info.dbname} SET default_transaction_isolation = serializable")

    async def send(url, number):
        store = await start_node(url)
        [is_new] = await store.commit([Changes("a", 0, once=bytes(16), add=[Job(str(number), "send", {})])])
        return is_new

    with pgbouncer(server, mode or "session", size) as port:
        way = url.replace(f":{server.port}/", f":{port}/") if mode else url
        assert sum(await asyncio.gather(*(send(way, number) for number in range(6)))) == 1
    assert len(await (await start_node(url)).read_jobs("a")) == 1


async def test_statement_mode_is_refused(start_node, server):
    await start_node()  # even where there is nothing to create
    with (
        pgbouncer(server, "statement") as port,
        pytest.raises(FatalError, match=r"statement mode.*pool_mode"),
    ):
        await start_node(server.url(port=port))
