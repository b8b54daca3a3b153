"""`ask`, `forget` and the count of tokens, with the `openai` agent in a real router."""

import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path
from xml.etree import ElementTree

import anyio
import pytest
from fake_chat_endpoint import FakeEndpoint

from router_core import TriggerConfig
from router_core.testing import Harness

pytestmark = pytest.mark.anyio

ROOM = {"chat_id": "room", "is_group": True}


async def test_a_summary_is_asked_for_and_counted_and_then_forgotten_with_its_source(tmp_path):
    async def run(subcommand, *arguments):
        await anyio.run_process(
            [Path(sys.executable).with_name("channel-router"), subcommand, config, *arguments]
        )

    @asynccontextmanager
    async def chatting():
        chat = Harness(
            store={"use": "sqlite", "path": str(tmp_path / "router.db")},
            trigger=TriggerConfig(mode="keyword", keywords=["bot"]),
        )
        chat.clock.advance(time.time() - chat.clock.now().timestamp())  # the command has the real time
        chat.router.set_agent("openai", {"model": "small", "base_url": f"{model.url}/v1"})
        async with chat:
            yield chat

    def stored():
        return b"".join(file.read_bytes() for file in tmp_path.glob("router.db*"))

    async with FakeEndpoint() as model:
        model.key, model.script = "", [model.says("Noted."), model.says("Sam's locker is 4417.")]
        (config := tmp_path / "router.toml").write_text(
            '[store]\nuse = "sqlite"\npath = "router.db"\n[channels.test]\nuse = "console"\n'
            f'[agents.openai]\nuse = "openai"\nmodel = "small"\nbase_url = "{model.url}/v1"\n'
        )
        async with chatting() as chat:
            await chat.say("bot, my locker is 4417", sender_id="sam", **ROOM)
        await run("ask", "test", "room", "Sum up the day")
        async with chatting() as chat:
            await chat.settle()
        earlier, reply, [task] = *model.sent()[:2], ElementTree.fromstring(model.sent()[2])
        assert ("my locker" in earlier, reply, task.text) == (True, "Noted.", "Sum up the day")
        assert "a task from the operator" in model.requests[-1]["messages"][0]["content"]
        assert chat.channel.texts == ["Sam's locker is 4417."]
        assert [(end.input_tokens, end.output_tokens) for end in chat.turn_endings] == [(120, 7)]

        assert b"locker" in stored()
        await run("forget", "test", "--sender", "sam")
        assert (b"locker" in stored(), b"Sum up the day" in stored()) == (False, True)
