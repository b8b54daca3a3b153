import shutil
from pathlib import Path

import anyio
import pytest
from router_props import ROOM, Held
from tool_props import READ, WRITE, Policy, calling, question_after, with_tools

from channel_sdk import Allow, InboundAttachment, Quote, Stop
from router_core.stores.memory import MemoryStore
from router_core.testing import Harness

pytestmark = pytest.mark.anyio
TAINTING_MESSAGES = {
    "group": {"is_group": True},
    "quote": {"quoted": Quote("theirs")},
    "forward": {"quoted": Quote("theirs", is_forward=True)},
    "file": {"attachments": (InboundAttachment("a.txt", "text/plain"),)},
}
TAINTING_ACTS = {
    "call": lambda turn: turn.authorize(READ),
    "result": lambda turn: turn.screen("theirs"),
    "unasked": lambda turn: turn.report_unasked(READ),
    "marked": lambda turn: turn.mark_tainted(),
}


async def is_tainted(chat, **fields):
    """Have the next turn make a call that is refused, which itself taints nothing."""
    chat.router.set_tool_policy(policy := Policy(Stop("only looking")))
    chat.agent.script.append(calling())
    await chat.say("go", **fields)
    [tainted] = policy.taints
    return tainted


async def test_a_direct_chat_of_typed_words_and_refused_calls_is_clean():
    async with Harness() as chat:
        await chat.say("hello")
        assert [await is_tainted(chat), await is_tainted(chat)] == [False, False]


@pytest.mark.parametrize("fields", TAINTING_MESSAGES.values(), ids=TAINTING_MESSAGES)
async def test_a_message_taints_its_own_turn(fields):
    async with Harness() as chat:
        assert await is_tainted(chat, **fields)


@pytest.mark.parametrize("cause", [*TAINTING_MESSAGES, *TAINTING_ACTS])
async def test_taint_lasts_through_restarts_until_new_and_only_in_its_conversation(cause):
    async def agent(turn):
        if cause in TAINTING_ACTS:
            await TAINTING_ACTS[cause](turn)

    store = MemoryStore()
    async with Harness(agent, store=store, tool_policy=Policy()) as chat:
        await chat.say("look", **TAINTING_MESSAGES.get(cause, {}))
        assert await is_tainted(chat)
    async with Harness(store=store) as chat:
        assert await is_tainted(chat)
        assert not await is_tainted(chat, chat_id="other")
        assert not await is_tainted(chat, thread_id="thread")
        await chat.say("/new")
        assert not await is_tainted(chat)
    async with Harness(store=store) as chat:
        assert not await is_tainted(chat)


async def test_a_group_is_tainted_after_new_too():
    async with Harness() as chat:
        await chat.say("/new", **ROOM)
        assert await is_tainted(chat, **ROOM)


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("earlier", [[], ["/new"]])
async def test_a_second_sender_taints_a_direct_chat(restarts, earlier):
    async with (chat := Harness()):
        for text in (*earlier, "hello"):
            await chat.say(text, sender_id="other")
        assert restarts or await is_tainted(chat)
    async with chat:
        assert await is_tainted(chat)
    async with chat:
        assert await is_tainted(chat, sender_id="other")


@pytest.mark.parametrize("earlier", [[], ["/new"]])
async def test_new_does_not_clean_a_turn_of_the_old_session_nor_is_it_undone_by_one(earlier):
    held, policy = Held(), Policy()

    async def agent(turn):
        await turn.screen("theirs")
        await held.work(turn)
        await turn.authorize(READ)

    async with Harness(agent, calling(), tool_policy=policy) as chat:
        for text in earlier:
            await chat.say(text)
        await chat.say("look", wait=False)
        await held.begun.wait()
        await chat.say("and this", wait=False)
        await chat.say("/new", wait=False)
        held.release()
        await chat.settle()
        assert policy.taints == [True, True]
        assert not await is_tainted(chat)


async def test_the_memory_store_keeps_a_limited_number_and_then_takes_the_unknown_for_tainted(monkeypatch):
    monkeypatch.setattr("router_core.stores.memory.MAX_TAINTS", 2)
    async with (chat := Harness(store=(store := MemoryStore()))):
        await chat.say("look", quoted=Quote("theirs"))
        for chat_id in "ab":
            await chat.say("hello", chat_id=chat_id)
    assert len(await store.read_values("router/test", "tainted/", 0)) == 2
    async with chat:
        assert [await is_tainted(chat, chat_id="b"), await is_tainted(chat)] == [False, True]
        await chat.say("/new")
        assert not await is_tainted(chat)


async def test_of_calls_made_together_only_one_is_judged_clean():
    async def clean_only(_):
        await anyio.lowlevel.checkpoint()
        return Allow()

    async def agent(turn):
        async with anyio.create_task_group() as tasks:
            for _ in range(3):
                tasks.start_soon(turn.authorize, WRITE)

    async with Harness(agent, tool_policy=Policy(clean_only)) as chat:
        await chat.say("go")
    assert [call.tainted for call in chat.tool_calls] == [False, True, True]


async def test_the_sessions_of_a_released_store_are_tainted_until_new(tmp_path):
    path = shutil.copy(Path(__file__).parents[1] / "stores/format_1.sqlite", tmp_path)
    async with Harness(store={"use": "sqlite", "path": path}) as chat:
        assert await is_tainted(chat)
        await chat.say("/new")
        assert not await is_tainted(chat)


@pytest.mark.parametrize(("action", "says_why"), [("allow", True), ("ask", False)])
async def test_the_question_says_when_taint_is_why(action, says_why):
    chat = with_tools()
    chat.router.add_layer("rules", "tool-rules", {"rules": [{"tool": "files.write", "action": action}]})
    chat.router.set_tool_policy("rules")
    async with chat:
        question, _ = await question_after(chat, **ROOM)
    assert (
        "Asked because this conversation holds text that the asker did not type." in question.text
    ) is says_why
