"""Real routers behind a real PgBouncer, and what the command says of a server that it cannot use."""

import signal

import anyio
import psycopg
import pytest
from crash_platform import REPLY, until
from postgres_server import PASSWORD, pgbouncer, postgres_server

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(300)]


def through(port, server, database):
    return database.replace(f":{server.port}/", f":{port}/")


@pytest.mark.parametrize(("mode", "size"), [("transaction", 2), ("session", 8)])
async def test_routers_answer_and_take_over_behind_a_pooler(fleet, platform, server, database, mode, size):
    channels = ["keyed1", "keyed2"]
    with pgbouncer(server, mode, size) as port:
        store = {"use": "postgres", "url": through(port, server, database)}
        one, other = (fleet.add(channels, store=store) for _ in range(2))
        async with anyio.create_task_group() as tasks:  # together, so that they race to make the tables
            tasks.start_soon(one.start)
            tasks.start_soon(other.start)
        platform.latency = 0.05
        platform.keep_talking(channels, chats=1)
        await until(lambda: set(platform.senders.values()) == {one.pid, other.pid}, "both to answer")
        one.process.send_signal(signal.SIGSTOP)
        await until(lambda: set(platform.senders.values()) == {other.pid}, "the take-over")
        one.process.send_signal(signal.SIGCONT)
        await platform.all_answered()
        await one.stop()
        await other.stop()
    assert not any(platform.audit().values())
    with psycopg.connect(database) as connection:
        assert connection.execute("SELECT kind FROM channel_router.jobs").fetchall() == []


async def test_sends_race_for_a_new_store_and_forget_vacuums_it(fleet, platform, server, database):
    with pgbouncer(server) as port:
        node = fleet.add(["plain"], store={"use": "postgres", "url": through(port, server, database)})
        async with anyio.create_task_group() as tasks:
            for _ in range(2):
                tasks.start_soon(node.subcommand, "send", "plain", "dm", "backup done", "--key", "nightly")
        await node.start()
        platform.say("plain", "dm")
        await platform.all_answered()
        said = await node.subcommand("forget", "plain", "--sender", "mara")
        await node.stop()
    assert platform.chats["plain", "dm"].gists == ["backup done", *REPLY]
    assert "ran VACUUM; old copies may remain" in said


async def is_refused(node, cause):
    assert cause in (said := await node.subcommand("check", "--connect", status=1))
    node.launch()
    assert await node.ended() == 2
    assert cause in node.log
    assert PASSWORD not in said + node.log


async def test_statement_mode_is_refused_by_check_and_run(fleet, server, database):
    with pgbouncer(server, "statement") as port:
        node = fleet.add(["plain"], store={"use": "postgres", "url": through(port, server, database)})
        await is_refused(node, "statement mode")


async def test_a_standby_is_refused_by_check_and_run(fleet, server):
    with postgres_server(standby_of=server) as standby:
        await is_refused(fleet.add(["plain"], store={"use": "postgres", "url": standby.url()}), "read-only")
