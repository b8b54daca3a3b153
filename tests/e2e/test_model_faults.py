"""What the chat, the decision log and `check` show when the `openai` agent's endpoint misbehaves."""

import json
import logging
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest
from fake_chat_endpoint import FakeEndpoint

from router_core import Options, TriggerConfig, notices
from router_core.stores.memory import MemoryStore
from router_core.testing import EditingChannel, Harness

pytestmark = pytest.mark.anyio

ROOM = {"chat_id": "room", "is_group": True}
HALF = "To free the disk, delete everything in"


@pytest.fixture
async def endpoint():
    async with FakeEndpoint() as endpoint:
        endpoint.key = ""
        yield endpoint


@asynccontextmanager
async def chatting(endpoint, store=None, options=None, **settings):
    chat = Harness(
        channel=EditingChannel(),
        store=store,
        options=options,
        trigger=TriggerConfig(mode="keyword", keywords=["bot"]),
    )
    chat.router.set_agent("openai", {"model": "small", "base_url": f"{endpoint.url}/v1"}, **settings)
    async with chat:
        yield chat


async def test_a_question_is_answered_after_more_than_three_tries(endpoint):
    endpoint.script = [(503, "Loading model")] * 3
    async with chatting(endpoint) as chat:
        await chat.say("hi")
    assert chat.channel.texts == ["Hello"]


async def test_an_outage_that_outlasts_the_timeout_gets_one_notice_and_its_status_is_recorded(endpoint):
    endpoint.rule = lambda _: (503, "Loading model", None, {"Retry-After": "60"})
    async with chatting(endpoint, timeout=20) as chat:
        await chat.say("hi")
    assert chat.channel.texts == [notices.AGENT_FAILED]
    assert "HTTP 503" in chat.turn_endings[0].reason


async def test_the_whole_answer_replaces_a_draft_that_broke_off(endpoint):
    async with chatting(endpoint) as chat:
        await chat.say("the first reply is not streamed")
        endpoint.script = [[endpoint.chunk(content=HALF), "close"], endpoint.says(f"{HALF} /tmp/cache.")]
        await chat.say("hi")
    assert chat.channel.texts == ["Hello", f"{HALF} /tmp/cache."]


@pytest.mark.parametrize(
    ("text", "finish_reason", "cause"),
    [("<think>let me ponder", "length", "length limit"), (HALF, "content_filter", "content filter")],
)
async def test_a_stopped_reply_leaves_one_notice_in_the_chat(endpoint, text, finish_reason, cause):
    endpoint.script = [endpoint.says("Hello"), endpoint.says(text, finish_reason)]
    async with chatting(endpoint) as chat:
        await chat.say("the first reply is not streamed")
        await chat.say("bot, hi", **ROOM)
    [_, notice] = chat.channel.texts
    assert (cause in notice, cause in chat.turn_endings[1].reason) == (True, True)
    assert "ponder" not in str(chat.channel.history)


async def test_a_paste_that_overflows_the_model_does_not_break_the_room(endpoint):
    endpoint.rule = lambda body: len(json.dumps(body)) > 16_000 and (400, "maximum context length is 4096")
    async with chatting(endpoint) as chat:
        await chat.say("a log line. " * 3_000, sender_id="bob", **ROOM)
        for sender in ("ann", "cy"):
            await chat.say("bot, why?", sender_id=sender, **ROOM)
    assert chat.channel.texts == ["Hello", "Hello"]


async def test_the_endpoints_text_reaches_neither_the_record_nor_the_log_nor_the_chat(endpoint, caplog):
    endpoint.rule = lambda _: (400, "cannot take the input 'my locker is 4417'")
    with caplog.at_level(logging.DEBUG):
        async with chatting(endpoint) as chat:
            await chat.say("my locker is 4417")
    assert "HTTP 400" in chat.turn_endings[0].reason
    assert "locker" not in f"{chat.turn_endings} {caplog.text} {chat.channel.history}"


async def test_check_connect_names_a_model_that_the_endpoint_lacks(endpoint, tmp_path):
    endpoint.model, endpoint.listed, endpoint.script = "lama3.2", ["llama3.2:latest"], [(404, "not found")]
    (config := tmp_path / "router.toml").write_text(
        f'[agents.main]\nuse = "openai"\nmodel = "lama3.2"\nbase_url = "{endpoint.url}/v1"\n'
        '[channels.here]\nuse = "console"\n'
    )
    command = [Path(sys.executable).with_name("channel-router"), "check", config, "--connect"]
    done = await anyio.run_process(command, check=False)
    assert (done.returncode, b"'lama3.2'" in done.stdout) == (1, True)


@pytest.mark.parametrize(("command", "sender"), [("/new", "sam"), ("/block sam", "boss")])
async def test_what_was_said_leaves_the_store_and_the_prompt(endpoint, command, sender):
    store, requests = MemoryStore(), []
    endpoint.rule = requests.append
    async with chatting(endpoint, store=store) as chat:
        chat.router.add_layer("roles", "roles", {"admins": {"test": ["boss"]}})
        chat.router.set_user_permissions("roles")
        await chat.say("bot, my locker is 4417", sender_id="sam", **ROOM)
        assert "locker" in str(await store.read_values("agent/openai", "", 0))
        await chat.say(command, sender_id=sender, **ROOM)
        assert "locker" not in str(await store.read_values("agent/openai", "", 0))
        await chat.say("bot, what was said?", sender_id="ann", **ROOM)
    assert ["locker" in json.dumps(body) for body in requests] == [True, False]


@pytest.mark.parametrize(
    ("tags", "text", "finish_reason", "shown"),
    [
        (["internal"], "<reasoning>Because.</reasoning>", "stop", "<reasoning>Because.</reasoning>"),
        (["plan"], "<plan>let me", "length", "Sorry, the model reached its length limit"),
        (["plan"], "<plan>secret</plan>", "stop", "Sorry, the model gave no answer"),
        (["think"], "<think>hm</think>a</think>b", "length", "a</think>b\n\n(The reply was cut"),
    ],
)
async def test_the_agent_and_the_router_agree_on_what_is_hidden(endpoint, tags, text, finish_reason, shown):
    endpoint.script = [endpoint.says(text, finish_reason)]
    async with chatting(endpoint, options=Options(internal_tags=tags)) as chat:
        await chat.say("hi")
    [reply] = chat.channel.texts
    assert reply.startswith(shown)


async def test_history_loses_the_blocks_of_the_configured_tags_and_no_others(endpoint):
    endpoint.script = [endpoint.says("<plan>secret</plan><thought>A</thought>")]
    async with chatting(endpoint, options=Options(internal_tags=["plan"])) as chat:
        await chat.say("one")
        await chat.say("two")
    assert endpoint.sent() == ["one", "<thought>A</thought>", "two"]


async def test_streams_that_are_always_cut_leave_one_notice_in_the_chat(endpoint):
    async with chatting(endpoint) as chat:
        await chat.say("the first reply is not streamed", chat_id="other")
        endpoint.rule = lambda _: [endpoint.chunk(content=HALF), "close"]
        await chat.say("hi")
    assert chat.channel.texts == ["Hello", "Sorry, the model's answer broke off. Please try again."]
    assert len(endpoint.requests) == 1 + 3


async def test_an_answer_from_less_history_replaces_reasoning_that_had_no_room(endpoint):
    endpoint.script = [endpoint.says("One."), endpoint.says("<think>hm", "length"), endpoint.says("Two.")]
    async with chatting(endpoint) as chat:
        await chat.say("one")
        await chat.say("two")
    assert chat.channel.texts == ["One.", "Two."]
