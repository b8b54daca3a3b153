"""The real command on SQLite with the `openai` agent, killed in the middle of a burst."""

import anyio
import pytest
from crash_platform import until
from fake_chat_endpoint import FakeEndpoint

pytestmark = pytest.mark.anyio

LINES = ["one", "two", "three", "four", "five"]


@pytest.mark.parametrize("before_the_kill", [1, 3, 5])
async def test_five_lines_to_a_busy_model_are_one_request_across_a_kill(fleet, platform, before_the_kill):
    async with FakeEndpoint() as model:
        model.key, model.go_on = "", anyio.Event()
        agent = {"use": "openai", "model": "small", "base_url": f"{model.url}/v1"}
        node, chat = fleet.add(["plain"], agents={"main": agent}), platform.chats["plain", "dm"]
        first = platform.say("plain", "dm", "start")
        await node.start()
        await until(lambda: model.requests, "the first request")
        burst = [platform.say("plain", "dm", line) for line in LINES[:before_the_kill]]
        await until(lambda: not chat.unacknowledged, "the lines to be stored")
        await node.kill()

        burst += [platform.say("plain", "dm", line) for line in LINES[before_the_kill:]]
        # A chat's messages are decided in order, so the command's answer shows that the lines have been.
        command = platform.say("plain", "dm", "/whoami")
        await node.start()
        await until(lambda: command["id"] in chat.answered, "the command's answer")
        model.go_on.set()
        await until(lambda: burst[-1]["id"] in chat.answered, "the burst's answer")
        await node.stop()

    # The turn that the kill cut short runs again.
    assert model.prompts() == ["start", "start", "\n".join(LINES)]
    assert [piece.answers for piece in chat.shown] == [command["id"], first["id"], burst[-1]["id"]]
