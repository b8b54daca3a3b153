"""Turns that are cut short, through a real router on SQLite."""

import anyio
import pytest
from delivery_rig import Rig, SlowLayer, hang, until

from channel_sdk import Allow, Stop, hookimpl
from router_core import TriggerConfig, notices

pytestmark = pytest.mark.anyio

MENTION = TriggerConfig(mode="mention")


async def test_turns_run_again_in_order_with_their_ids_and_context(rig):
    async with rig.router(hang) as before:
        before.router.set_trigger_config("test", MENTION)
        for text in ("idle 1", "@Clawia first", "idle 2", "@Clawia second", "idle 3"):
            await before.say(text, is_group=True, wait=False)
        await until(lambda: before.agent.turns)
    async with rig.router("one", "two", "three") as chat:
        await chat.say("third", is_group=True)
    first, second, third = chat.agent.turns
    assert [first.id, second.id] == [d.id for d in before.decisions if d.outcome == "triggered"]
    assert (first.prompt, first.session_id) == (
        before.agent.turns[0].prompt,
        before.agent.turns[0].session_id,
    )
    assert [message.content for message in second.context] == ["idle 2"]
    assert not third.context, "the buffer is in memory only"
    assert chat.channel.texts == ["one", "two", "three"]
    assert len(chat.decisions) == 1, "a stored turn is not decided again"


async def test_a_turn_never_runs_again_after_a_side_effect(rig):
    marked = anyio.Event()

    async def act(turn):
        await turn.mark_side_effect()
        marked.set()
        await anyio.sleep_forever()

    async with rig.router(act) as chat:
        await chat.emit("delete it")
        await marked.wait()
    async with rig.router() as chat:
        await chat.say("next")
    assert [turn.message.content for turn in chat.agent.turns] == ["next"]
    assert chat.channel.heard() == f"{notices.INTERRUPTED} next"
    assert chat.turn_endings[0].result == "interrupted"


async def test_the_agent_does_not_act_before_its_mark_is_stored(rig):
    may_act, has_acted = anyio.Event(), anyio.Event()

    async def act(turn):
        await may_act.wait()
        await turn.mark_side_effect()
        has_acted.set()

    async with rig.router(act) as chat:
        await chat.emit("delete it")
        await until(lambda: chat.agent.turns)
        with rig.locked():
            may_act.set()
            await until(lambda: not chat.router.is_ready)
            assert not has_acted.is_set()
        await chat.settle()
    assert has_acted.is_set()


@pytest.mark.parametrize(("crashes", "first_answer"), [(3, "poison"), (4, notices.SET_ASIDE)])
async def test_a_turn_gets_four_tries(rig, crashes, first_answer):
    async with rig.router(layer=SlowLayer()) as chat:
        await chat.emit("poison")
        await chat.emit("behind")  # waiting through every crash costs it no try
    for _ in range(crashes):
        async with rig.router(hang) as chat:
            await until(lambda: chat.agent.turns and rig.jobs == ["turn", "turn"])
    async with rig.router() as chat:
        await chat.settle()
    assert chat.channel.heard() == f"{first_answer} behind"
    assert [record.get("outcome") for record in rig.records].count("set_aside") == crashes - 3


async def test_waiting_for_a_place_at_the_agent_is_no_try(rig):
    for number in range(4):
        chat = rig.router()
        chat.router.set_agent(hang, max_concurrent=1)
        async with chat:
            if number == 0:
                await chat.say("poison", chat_id="first", wait=False)
                await chat.say("innocent", wait=False)
            await until(lambda: rig.query("SELECT max(body ->> 'tries') FROM jobs") == [(number + 1,)])  # noqa: B023
    async with rig.router() as chat:
        await chat.settle()
    assert (chat.channel.heard("first"), chat.channel.heard()) == (notices.SET_ASIDE, "innocent")


async def test_an_agent_that_fails_costs_one_notice_and_no_second_run(rig):
    async with rig.router(RuntimeError("no model")) as chat:
        await chat.say("hello")
    assert (chat.channel.heard(), len(chat.agent.turns), rig.jobs) == (notices.AGENT_FAILED, 1, [])


async def test_a_restart_does_not_bring_back_the_talk_of_a_blocked_sender(rig):
    class Doorman:
        @hookimpl
        async def check_permission(self, message):
            return Stop("rude") if message.content == "rude" else Allow()

    async with rig.router(hang) as chat:
        chat.router.set_trigger_config("test", MENTION)
        chat.router.set_user_permissions(Doorman())
        for sender, text in [("user", "@Clawia busy"), ("troll", "bait"), ("user", "@Clawia hi")]:
            await chat.say(text, sender_id=sender, is_group=True, wait=False)
        await chat.say("rude", sender_id="troll", is_group=True, wait=False)
        await chat.say("bye", is_group=True, wait=False)
    async with rig.router() as chat:
        await chat.settle()
    assert [turn.context for turn in chat.agent.turns] == [(), ()]


async def test_a_stop_that_was_confirmed_holds_though_the_process_dies_while_the_agent_tidies_up(rig):
    begun, tidied = anyio.Event(), anyio.Event()

    async def tidy(_):
        begun.set()
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await tidied.wait()

    remains = Rig(rig.path.with_name("remains.db"))
    async with rig.router(tidy) as before:
        await before.say("work", wait=False)
        await before.say("more work", wait=False)
        await begun.wait()
        await before.emit("/stop")
        await before.channel.wait_for_texts(notices.STOPPED)
        rig.query("VACUUM INTO ?", str(remains.path))  # all that a kill would leave
        assert before.turn_endings == []
        tidied.set()
    async with remains.router() as chat:
        await chat.settle()
    assert (chat.agent.turns, [ended.result for ended in chat.turn_endings]) == ([], ["stopped"] * 2)
