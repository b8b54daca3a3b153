"""`send`, `ask` and `forget` on PostgreSQL: beside two nodes, and after both are gone."""

import psycopg
import pytest
from crash_platform import REPLY, until

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(300)]

WORD = "quinceberry"


def rows_with_word(database):
    query = "SELECT count(*) FROM channel_router.{} AS line WHERE line::text LIKE %s"
    with psycopg.connect(database) as connection:
        tables = "jobs", "records", "plugin_values"
        return sum(connection.execute(query.format(name), [f"%{WORD}%"]).fetchone()[0] for name in tables)


async def test_the_owner_does_the_work_and_with_no_node_the_command_does(fleet, platform, database):
    tables = {"store": {"use": "postgres", "url": database}}
    tables["router"] = {"record_text": True, "drain_seconds": 0}
    owner, other = (fleet.add(["plain"], **tables) for _ in "12")
    await other.subcommand("ask", "plain", "room", "sum up")
    await owner.start()
    await other.start()
    assert "is sent" in await other.subcommand("send", "plain", "news", "backup done", "--wait")

    async def leave_a_turn_running():
        count = len(platform.runs)
        platform.say("plain", "dm", f"wait {WORD}")
        await until(lambda: len(platform.runs) > count, "the turn")
        assert rows_with_word(database)

    await leave_a_turn_running()
    assert "1 turn" in await other.subcommand("forget", "plain", "--sender", "mara")
    assert not rows_with_word(database)
    await leave_a_turn_running()
    await other.stop()
    await owner.stop()
    assert "1 turn" in await other.subcommand("forget", "plain", "--chat", "dm")
    assert not rows_with_word(database)
    shown = {chat: platform.chats["plain", chat].gists for chat in ("room", "news", "dm")}
    assert shown == {"room": REPLY, "news": ["backup done"], "dm": []}
