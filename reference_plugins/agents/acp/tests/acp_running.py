"""Starting the plugin on the scripted agent, and talking to it."""

import json
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

import channel_router_acp
from channel_sdk import Secret
from channel_sdk.testing import FakeHost, FakeTurn, eventually, make_message

COMMAND = [sys.executable, str(Path(__file__).with_name("acp_scripted_agent.py"))]
KEY = "key-for-the-agent-only"
TIDY_UP = {"title": "Tidy up", "kind": "execute", "rawInput": {"command": "rm -r build"}}


@asynccontextmanager
async def running(folder, *abilities, command=COMMAND, env=None, host=None, **settings):
    config = channel_router_acp.Config(
        (*command, *abilities), folder, env or {"COLOUR": "blue"}, {"KEY": Secret(KEY)}, **settings
    )
    agent = channel_router_acp.create(config, host or FakeHost(secrets=[KEY]))
    try:
        await agent.start()
        yield agent
    finally:
        await agent.stop()


async def reply(agent, turn, *notices):
    """Return the text of a turn that has exactly these notices."""
    turn = FakeTurn(turn) if isinstance(turn, str) else turn
    assert await agent.respond(turn) is None
    assert turn.notices == [*notices]
    return "".join(turn.streamed)


def play(*steps):
    return f"play {json.dumps(steps)}"


def in_group(prompt, **fields):
    return FakeTurn(prompt, make_message(prompt, is_group=True), **fields)


async def status(agent, session_id="session"):
    return json.loads(await reply(agent, FakeTurn("status", session_id=session_id)))


async def status_after_restart(agent, session_id):
    notice = "The agent could not resume the earlier conversation, so this is a new one."
    return json.loads(await reply(agent, FakeTurn("status", session_id=session_id), notice))


async def cancel_when(agent, turn, condition):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(agent.respond, turn)
        await eventually(condition, "the moment to cancel")
        tasks.cancel_scope.cancel()


class UnansweredTurn(FakeTurn):
    async def authorize(self, call):
        self.tool_calls.append(call)
        await anyio.sleep_forever()
