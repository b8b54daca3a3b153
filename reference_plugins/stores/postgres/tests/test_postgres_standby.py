"""A primary and its real standby."""

import psycopg
import pytest
from postgres_server import cable_to, pgbouncer, postgres_server

from channel_sdk import TemporaryError

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
def standby(server):
    with postgres_server(standby_of=server) as running:
        yield running


def before(port, url):
    return url.replace("@", f"@127.0.0.1:{port},")


async def writes(node):
    await node.write_value("s", "k", "1", None)
    return await node.read_value("s", "k", 0) == "1" and "a" in (await node.hold(["a"])).held


async def test_the_primary_is_found_after_a_standby(start_node, server, standby):
    assert await writes(await start_node(before(standby.port, server.url())))


async def test_the_primary_is_found_after_a_silent_host(start_node, server):
    async with cable_to(server) as cable:
        cable.cut()
        node = await start_node(before(cable.port, server.url()))
        assert "a" in (await node.hold(["a"])).held
        await node.stop()


async def test_a_standby_alone_is_refused(start_node, standby):
    with pytest.raises(TemporaryError, match=r"cannot connect.*read-only.*primary"):
        await start_node(standby.url())


@pytest.mark.parametrize("where", ["url", "environment"])
async def test_the_operators_choice_of_server_holds(start_node, server, standby, monkeypatch, where):
    if where == "environment":
        monkeypatch.setenv("PGTARGETSESSIONATTRS", "any")
    url = before(standby.port, server.url()) + ("?target_session_attrs=any" if where == "url" else "")
    with pytest.raises(TemporaryError, match=r"cannot keep the store.*read-only"):
        await start_node(url)


async def test_a_promotion_behind_a_pooler_is_noticed(start_node, server):
    with postgres_server(standby_of=server) as heir, pgbouncer(heir) as port:
        with pytest.raises(TemporaryError, match="read-only"):
            await start_node(heir.url(port=port))
        heir.promote()
        assert await writes(await start_node(heir.url(port=port)))


async def test_a_server_that_turns_read_only_is_left(start_node, server, sql):
    await start_node()
    with postgres_server(standby_of=server) as old:
        old.promote()
        node = await start_node(before(old.port, server.url()))
        await node.write_value("s", "k", "old", None)
        with psycopg.connect(old.url(), autocommit=True) as admin:
            admin.execute("ALTER SYSTEM SET default_transaction_read_only = on")
            admin.execute("SELECT pg_reload_conf()")
        with pytest.raises(TemporaryError, match="read-only"):  # noqa: PT012
            while True:  # until the signal has reached its session
                await node.write_value("s", "k", "old", None)
        await node.write_value("s", "k", "new", None)
        assert sql("SELECT value FROM channel_router.plugin_values") == [("new",)]
        assert await node.read_value("s", "k", 0) == "new"
