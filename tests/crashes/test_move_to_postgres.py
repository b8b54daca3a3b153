"""The move that docs/cluster.md describes, with work in the store."""

import pytest
from crash_platform import REPLY, until

pytestmark = pytest.mark.anyio


async def test_work_that_waits_in_sqlite_is_finished_on_postgres(fleet, platform, database, tmp_path):
    node = fleet.add(["hook"])
    messages = [platform.say("hook", "dm", content) for content in ("wait", "hello")]
    await node.start()
    for message in messages:
        assert await node.post("hook", message) == 200
    await until(lambda: platform.runs, "the turn")
    await node.kill()

    node.config["store"] = {"use": "postgres", "url": database}
    node.write_config()
    await node.subcommand("copy-store", "from", tmp_path / "node0/router.db")
    platform.go_on.set()
    await node.start()
    assert await node.post("hook", messages[0]) == 200  # still a duplicate
    assert await node.post("hook", platform.say("hook", "dm")) == 200
    await platform.all_answered()
    await node.stop()

    assert platform.audit() == {("hook", "dm"): []}
    assert platform.chats["hook", "dm"].gists == REPLY * 3
    assert [run.turn for run in platform.runs] == [platform.runs[0].turn] * 2
