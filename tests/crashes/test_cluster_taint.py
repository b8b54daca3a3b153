"""A session's taint reaches the node that takes its channel over."""

import pytest
from crash_platform import until

pytestmark = pytest.mark.anyio


async def test_a_call_on_a_killed_node_makes_the_next_owner_ask(fleet, platform, database):
    rules = {"tool-rules": {"rules": [{"tool": "notes.write", "action": "allow"}]}}
    first, second = (
        fleet.add(["hook"], store={"use": "postgres", "url": database}, layers=rules) for _ in "12"
    )

    async def reply_to_call(node, chat):
        shown = platform.chats["hook", chat].shown
        count = len(shown)
        message = platform.say("hook", chat, "tool")
        assert await node.post("hook", message) == 200
        await until(lambda: any(piece.answers == message["id"] for piece in shown), "a reply")
        return next(piece.text for piece in shown[count:] if piece.answers == message["id"])

    await first.start()
    assert await reply_to_call(first, "dm") == "ran"
    await first.kill()
    await second.start()
    assert await reply_to_call(second, "clean") == "ran"
    assert (await reply_to_call(second, "dm")).startswith("Allow notes.write (edit)? Asked because")
    await second.stop()
