import pytest
from router_props import MENTION, ROOM, Held, Layer, SlowStore, context_of, let_others_run, with_roles

from channel_sdk import Allow, Stop, TemporaryError
from router_core.chat import chats
from router_core.testing import Harness

pytestmark = pytest.mark.anyio


async def ask(chat, **fields):
    """Trigger a turn, and return the context that it got."""
    await chat.say("@Clawia hi", **{**ROOM, **fields})
    return context_of(chat.agent.turns[-1])


async def test_a_trigger_takes_the_whole_buffer_and_empties_it():
    async with Harness(trigger=MENTION) as chat:
        await chat.say("one", **ROOM)
        await chat.say("two", sender_id="ada", **ROOM)
        assert chat.channel.sent == []
        assert await ask(chat) == ["one", "two"]
        assert await ask(chat) == []


async def test_the_last_fifty_messages_are_kept():
    async with Harness(trigger=MENTION) as chat:
        for number in range(53):
            await chat.say(str(number), **ROOM)
        assert await ask(chat) == [str(number) for number in range(3, 53)]


async def test_each_channel_chat_and_thread_has_its_own_buffer():
    places = [
        {"chat_id": "a"},
        {"chat_id": "a", "channel_id": "other"},
        {"chat_id": "a", "thread_id": "b"},
        {"chat_id": "a", "thread_id": "b:c"},
        {"chat_id": "a:b", "thread_id": "c"},
        {"chat_id": "a:b"},
    ]
    chat = Harness(trigger=MENTION)
    chat.add_channel("other")
    chat.router.set_trigger_config("other", MENTION)
    async with chat:
        for place in places:
            await chat.say(str(place), is_group=True, **place)
        assert [await ask(chat, **place) for place in places] == [[str(place)] for place in places]


async def test_when_the_agent_fails_the_context_is_put_back_before_newer_talk():
    failing = Held(RuntimeError())
    async with Harness(failing.work, trigger=MENTION) as chat:
        for text in ("before", "@Clawia hi", "meanwhile"):
            await chat.say(text, wait=False, **ROOM)
        failing.release()
        await chat.settle()
        assert await ask(chat) == ["before", "meanwhile"]


async def test_clear_buffers_empties_them_all():
    async with Harness(trigger=MENTION) as chat:
        await chat.say("one", **ROOM)
        await chat.say("two", thread_id="t", **ROOM)
        chat.router.clear_buffers()
        assert [await ask(chat), await ask(chat, thread_id="t")] == [[], []]


@pytest.mark.parametrize("way", ["clear_buffers", "/new"])
async def test_a_failing_turn_does_not_bring_back_what_was_cleared_meanwhile(way):
    failing = Held(RuntimeError())
    async with Harness(failing.work, trigger=MENTION) as chat:
        await chat.say("old talk", **ROOM)
        await chat.say("@Clawia hi", wait=False, **ROOM)
        await failing.begun.wait()
        if way == "/new":
            await chat.say("/new", wait=False, **ROOM)
        else:
            chat.router.clear_buffers()
        failing.release()
        await chat.settle()
        assert await ask(chat) == []


async def test_shutdown_empties_the_buffers():
    async with Harness(trigger=MENTION) as chat:
        await chat.say("one", **ROOM)
    async with chat:
        assert await ask(chat) == []


async def test_blocking_a_sender_removes_their_messages_from_every_buffer():
    async with with_roles(Harness(trigger=MENTION), admins=["boss"]) as chat:
        await chat.say("spam", sender_id="eve", **ROOM)
        await chat.say("spam", sender_id="eve", thread_id="t", **ROOM)
        await chat.say("ham", **ROOM)
        await chat.say("/block eve", sender_id="boss")
        assert [await ask(chat), await ask(chat, thread_id="t")] == [["ham"], []]


async def test_any_layers_block_removes_the_senders_messages():
    async with Harness(trigger=MENTION, user_permissions=Layer(Allow(), Stop("banned"), Allow())) as chat:
        await chat.say("spam", sender_id="eve", **ROOM)
        await chat.say("more", sender_id="eve", **ROOM)
        assert await ask(chat) == []


@pytest.mark.parametrize("busy_chat", ["room", "another"])
async def test_blocking_reaches_the_context_of_a_turn_that_still_waits(busy_chat):
    held = Held()
    async with with_roles(Harness(held.work, trigger=MENTION), admins=["boss"]) as chat:
        chat.router.set_agent(chat.agent, max_concurrent=1)
        await chat.say("@Clawia work", chat_id=busy_chat, is_group=True, wait=False)
        await chat.say("spam", sender_id="eve", wait=False, **ROOM)
        await chat.say("@Clawia hi", wait=False, **ROOM)
        await let_others_run()
        await chat.say("/block eve", sender_id="boss", wait=False)
        held.release()
    assert "spam" not in chat.agent.turns[1].prompt


@pytest.mark.parametrize(("limit", "value"), [("MAX_BUFFERS", 2), ("MAX_CHARACTERS", 3)])
async def test_past_a_bound_the_buffer_used_longest_ago_goes(monkeypatch, limit, value):
    monkeypatch.setattr(chats, limit, value)
    async with Harness(trigger=MENTION) as chat:
        for name in "abac":
            await chat.say(name, chat_id=name, is_group=True)
        assert [await ask(chat, chat_id=name) for name in "abc"] == [["a", "a"], [], ["c"]]


async def test_the_contexts_of_several_failed_turns_return_in_the_order_in_which_they_were_said():
    failing = Held(RuntimeError())
    async with Harness(failing.work, RuntimeError(), trigger=MENTION) as chat:
        for text in ("one", "@Clawia hi", "two", "@Clawia hello?", "three"):
            await chat.say(text, wait=False, **ROOM)
            chat.clock.advance(1)
        failing.release()
        await chat.settle()
        assert await ask(chat) == ["one", "two", "three"]


async def test_blocking_reaches_the_context_of_a_turn_that_is_being_stored():
    async def judge(message):
        return await block.work(message) if message.content == "worse" else Allow()

    # A channel's commits keep their order, so what leads to the block is accepted first, and held in a layer.
    store = SlowStore(lambda changes: any(job.kind == "turn" for job in changes.update))
    block = Held(Stop("abuse", is_block=True))
    async with Harness(trigger=MENTION, store=store, user_permissions=Layer(judge)) as chat:
        await chat.say("spam", sender_id="eve", **ROOM)
        await chat.emit("worse", sender_id="eve")
        await block.begun.wait()
        await chat.emit("@Clawia hi", **ROOM)
        await store.slow.begun.wait()
        block.release()
        await let_others_run()
        store.slow.release()
    assert context_of(chat.agent.turns[0]) == []


async def test_a_buffer_of_huge_messages_keeps_the_latest_and_the_mention_is_answered():
    async with Harness(trigger=MENTION, default_layers=True) as chat:
        for number in range(50):
            await chat.emit(f"{number} ".ljust(199_000, "."), sender_id=str(number), **ROOM)
        await chat.emit("and this", **ROOM)
        await chat.settle()
        assert [text[:8] for text in await ask(chat)] == ["49 .....", "and this"]


@pytest.mark.parametrize(("error", "returns"), [(RuntimeError(), 1), (TemporaryError("down"), 3)])
async def test_context_that_may_be_why_turns_fail_returns_only_once(error, returns):
    async with Harness(error, error, error, trigger=MENTION) as chat:
        await chat.say("poison", **ROOM)
        await ask(chat)
        assert [await ask(chat) for _ in range(3)] == [["poison"]] * returns + [[]] * (3 - returns)
