"""What a chat is shown, once a real router has stripped tags, rendered and split the reply."""

import re
from contextlib import asynccontextmanager

import pytest
from acp_running import COMMAND, KEY, TIDY_UP, play

from channel_sdk.testing import eventually

core = pytest.importorskip("router_core", reason="the plugin is installed without the router")
testing = pytest.importorskip("router_core.testing")

pytestmark = pytest.mark.anyio

RAN = TIDY_UP | {"status": "completed"}
NOTICE = "⚑ The agent acted without permission:\n⚑ execute `rm -r build`"


@asynccontextmanager
async def chatting(folder, timeout=300, **harness):
    chat = testing.Harness(permission_gate="confirm", **harness)
    settings = {"command": COMMAND, "cwd": str(folder), "secret_env": {"KEY": KEY}}
    chat.router.set_agent("acp", settings, timeout=timeout)
    async with chat:
        yield chat


@pytest.mark.parametrize("editing", [False, True])
async def test_agents_text_cannot_hide_the_notice(tmp_path, editing):
    channel = (testing.EditingChannel if editing else testing.FakeChannel)(files=False, max_pieces=2)
    async with chatting(tmp_path, channel=channel) as chat:
        for before, after in [("<internal>", ""), ("<think>", "</think>Done."), ("word " * 2000, "")]:
            seen = len(channel.texts)
            await chat.say(play(before, RAN, after))
            assert channel.texts[seen].startswith(NOTICE)


async def test_text_that_went_before_a_question_is_not_repeated(tmp_path):
    async with chatting(tmp_path) as chat:
        await chat.say(play("Before.", RAN, ["request", "2"], "After."), wait=False)
        question = (await chat.channel.wait_for_sent(2))[1].text
        await chat.say(re.search(r"yes \w+", question)[0])
    assert chat.channel.texts == ["Before.", question, f"{NOTICE}\n\nAfter."]


async def test_time_out_cannot_hide_the_notice(tmp_path):
    async with chatting(tmp_path, timeout=3) as chat:
        await chat.say(play(RAN, ["linger"]))
    assert chat.channel.texts == [f"{NOTICE}\n\nIts turn ended without an answer."]


async def test_stopped_turn_is_stopped_and_logged(tmp_path, caplog):
    async with chatting(tmp_path) as chat:
        await chat.say(play(RAN, ["linger"]), wait=False)
        await eventually(lambda: "acted without permission" in caplog.text, "the log to be told")
        await chat.say("/stop")
    assert [ending.result for ending in chat.turn_endings] == ["stopped"]


async def test_context_that_the_agent_failed_on_does_not_fail_the_next_turn(tmp_path):
    async with chatting(tmp_path, trigger=core.TriggerConfig(mode="mention", mention_name="Clawia")) as chat:
        for text in ("an indigestible paste", "@Clawia one", "@Clawia two"):
            await chat.say(text, is_group=True)
    assert [ending.result for ending in chat.turn_endings] == ["failed", "replied"]
    assert chat.turn_endings[0].reason == "the agent answered with error -32603"
