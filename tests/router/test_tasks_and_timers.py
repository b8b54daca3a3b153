"""One task runs the hooks of many messages, in one cancel scope. No plugin may be able to tell."""

import asyncio
from contextvars import ContextVar

import anyio
import pytest
from router_props import ROOM, Layer, hang

from channel_sdk import Allow, hookimpl
from router_core.testing import FakeChannel, Harness

pytestmark = pytest.mark.anyio
on_both_backends = pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])


async def with_a_time_out_of_its_own(_):
    with anyio.move_on_after(0):
        await anyio.sleep_forever()
    return Allow()


async def with_tasks_of_its_own(_):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(anyio.sleep_forever)


@on_both_backends
@pytest.mark.parametrize("hanging", [hang, with_tasks_of_its_own])
async def test_a_time_out_ends_one_call_and_leaves_the_next_layer_alone(hanging, anyio_backend):
    async with Harness() as chat:
        chat.router.add_layer("trial", Layer(hanging), enforce=False, timeout=0.01)
        chat.router.set_sanitizer(
            Layer(with_a_time_out_of_its_own), "trial", Layer(with_a_time_out_of_its_own)
        )
        decision = await chat.say("hello")
    assert [step.result for step in decision.steps] == ["allowed", "failed", "allowed"]
    assert chat.channel.texts == ["hello"]


@on_both_backends
async def test_a_layer_that_times_out_may_finish_a_shielded_clean_up(anyio_backend):
    cleaned = []

    async def careful(_):
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.sleep(0.01)
                cleaned.append(True)

    async with Harness() as chat:
        chat.router.add_layer("careful", Layer(careful), timeout=0.01)
        chat.router.set_sanitizer("careful")
        assert (await chat.say("hello")).reason == "timed out after 0.01 s"
    assert cleaned


@on_both_backends
async def test_the_default_layers_and_sqlite_run_on_either_backend(anyio_backend, tmp_path):
    async with Harness(store={"use": "sqlite", "path": str(tmp_path / "db")}, default_layers=True) as chat:
        await chat.say("hello")
    assert chat.channel.texts == ["hello"]


async def test_a_context_variable_never_reaches_another_chat():
    owner = ContextVar("owner", default=None)

    async def agent(turn):
        found = owner.get()
        owner.set(turn.message.chat_id)
        return "mine" if found in (None, turn.message.chat_id) else "another's"

    async with Harness() as chat:
        chat.router.set_agent(agent)
        for chat_id in "abab":
            await chat.say("whose?", chat_id=chat_id)
    assert chat.channel.texts == ["mine"] * 4


@on_both_backends
@pytest.mark.parametrize("waits", [False, True])
async def test_each_message_and_turn_starts_from_the_context_in_which_the_router_was_entered(
    waits, anyio_backend
):
    owner, found = ContextVar("owner"), []

    async def claim(name):
        found.append(owner.get())
        owner.set(name)
        if waits:
            await anyio.lowlevel.checkpoint()
        assert owner.get() == name

    async def layer(message):
        await claim(f"the layer, for {message.sender_id}")
        return Allow()

    async def agent(turn):
        await claim(f"the agent, for {turn.message.sender_id}")
        await chat.router.send_response("test", "quiet", "psst")
        return "done"

    class Channel(FakeChannel):
        @hookimpl
        async def send_message(self, chat_id, text):
            await claim("the channel")
            return await super().send_message(chat_id, text, None, None, "")

    owner.set("before it was made")
    chat = Harness(agent, agent, agent, sanitizer=Layer(layer), channel=Channel())
    owner.set("the program")
    async with chat:
        owner.set("whoever emits")
        await chat.say("hello", sender_id="ada", **ROOM)
        await chat.say("hello", sender_id="eve", **ROOM)
        await chat.say("hello", chat_id="quiet")
        assert owner.get() == "whoever emits"
    assert chat.channel.texts == ["psst", "done"] * 3
    assert found == ["the program"] * 12


@on_both_backends
async def test_a_hook_stays_in_the_task_in_which_it_began(anyio_backend):
    tasks = []

    async def wander():
        tasks.append(own := {anyio.get_current_task().id})
        async with anyio.Lock():  # only the task that took it can release it
            for _ in range(3):
                await anyio.lowlevel.checkpoint()
                own.add(anyio.get_current_task().id)

    async def layer(_):
        await wander()
        return Allow()

    async def agent(turn):
        first = anyio.get_current_task().id
        await wander()
        await turn.mark_side_effect()
        await turn.notify("working")
        tasks.append({first, anyio.get_current_task().id})
        return "done"

    async with Harness(*[agent] * 5, sanitizer=Layer(layer), output_filter=Layer(layer)) as chat:
        for number in range(5):
            await chat.emit("hello", chat_id=str(number))
    assert chat.channel.texts.count("done") == 5
    assert {len(own) for own in tasks} == {1}


async def test_cancelling_the_task_of_a_call_that_is_over_harms_nothing():
    tasks = []

    async def remember(_):
        tasks.append(asyncio.current_task())
        return Allow()

    async with Harness(sanitizer=Layer(remember)) as chat:
        await chat.say("first")
        tasks[0].cancel()
        await chat.say("second")
        assert chat.router.status()[0].state == "up"
    assert chat.channel.texts == ["first", "second"]


async def test_chats_that_have_gone_quiet_keep_no_tasks_and_can_speak_again():
    async with Harness() as chat:
        for number in [*range(1_000), 0]:
            await chat.say("hello", chat_id=str(number))
        assert len(asyncio.all_tasks()) < 500
    assert len(chat.channel.texts) == 1_001
