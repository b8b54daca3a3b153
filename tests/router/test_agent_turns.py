import asyncio

import anyio
import pytest
from router_props import ROOM, Held, Layer, hang, let_others_run

from channel_sdk import Allow, ChannelRouterError, NoAnswer, TemporaryError
from router_core import Options, notices
from router_core.testing import Harness

pytestmark = pytest.mark.anyio


def asked(chat):
    return [turn.message.content for turn in chat.agent.turns]


async def test_a_chats_messages_are_decided_in_arrival_order_and_hold_up_no_other_chat():
    slow = Held(Allow())
    async with Harness(prompt_guardian=Layer(slow.work, Allow())) as chat:
        await chat.emit("first")
        await chat.emit("second", sender_id="ada")
        await chat.say("elsewhere", chat_id="other", wait=False)
        slow.release()
    assert [decision.message.content for decision in chat.decisions] == ["elsewhere", "first", "second"]


@pytest.mark.parametrize("thread_id", [None, "t"])
async def test_a_conversations_turns_run_one_at_a_time_while_deciding_goes_on(thread_id):
    slow = Held("slow answer")
    async with Harness(slow.work) as chat:
        await chat.say("first", thread_id=thread_id, wait=False)
        assert (await chat.say("second", thread_id=thread_id, wait=False)).outcome == "triggered"
        await let_others_run()
        assert asked(chat) == ["first"]
        slow.release()
    assert chat.channel.texts == ["slow answer", "second"]


async def test_a_slow_agent_holds_up_only_its_own_chat():
    slow = Held()
    async with Harness(slow.work) as chat:
        await chat.say("slow", wait=False)
        await chat.say("quick", chat_id="other", wait=False)
        await chat.channel.wait_for_texts("quick")
        slow.release()


async def test_an_agent_has_sixteen_places_by_default():
    slow = Held()
    async with Harness(*[slow.work] * 17) as chat:
        for number in range(17):
            await chat.say("hello", chat_id=str(number), wait=False)
        await let_others_run()
        assert len(chat.agent.turns) == 16
        slow.release()
    assert len(chat.channel.sent) == 17


async def test_at_max_concurrent_chats_take_turns_fairly():
    slow = Held()
    async with Harness(slow.work) as chat:
        chat.router.set_agent(chat.agent, max_concurrent=1)
        for text in ("a1", "a2", "a3", "b1", "b2", "c1"):
            await chat.say(text, chat_id=text[0], wait=False)
        await let_others_run()
        slow.release()
    assert asked(chat) == ["a1", "b1", "c1", "a2", "b2", "a3"]


async def test_each_reply_lands_in_its_own_thread_however_late():
    slow = Held("for T1")
    async with Harness(slow.work, "for T2") as chat:
        await chat.say("one", id="1", thread_id="T1", wait=False, **ROOM)
        await chat.say("two", id="2", thread_id="T2", wait=False, **ROOM)
        await chat.channel.wait_for_texts("for T2")
        slow.release()
    sent = [(sent.text, sent.thread_id, sent.reply_to.id) for sent in chat.channel.sent]
    assert sent == [("for T2", "T2", "2"), ("for T1", "T1", "1")]


@pytest.mark.parametrize(
    "failure",
    [
        RuntimeError("password=hunter2 in /srv/agent.py"),
        TemporaryError("overloaded"),
        SystemExit(1),
        asyncio.CancelledError(),
        ExceptionGroup("tasks", [KeyError("k")]),
        b"bytes",
    ],
    ids=repr,
)
async def test_a_failing_agent_gives_one_short_notice_and_is_not_asked_again(failure):
    async with Harness(failure) as chat:
        await chat.say("first")
        await chat.say("second")
    assert chat.channel.texts == ["Sorry, I could not answer that. Please try again.", "second"]
    assert [ended.result for ended in chat.turn_endings] == ["failed", "replied"]
    assert asked(chat) == ["first", "second"]


@pytest.mark.parametrize(
    "ending",
    [RuntimeError(), TemporaryError("down"), NoAnswer("refused"), b"bytes", hang],
)
async def test_a_turn_that_fails_after_a_side_effect_says_that_it_may_have_acted(ending):
    async def acts(turn):
        await turn.mark_side_effect()
        if isinstance(ending, Exception):
            raise ending
        return await hang(turn) if ending is hang else ending

    async with Harness(acts, RuntimeError()) as chat:
        if ending is hang:
            chat.router.set_agent(chat.agent, timeout=0.2)
        await chat.say("acts")
        await chat.say("does not act")
    assert chat.channel.texts == [notices.FAILED_AFTER_ACTING, notices.AGENT_FAILED]


async def test_an_agents_own_notice_after_a_side_effect_is_kept_and_says_that_it_may_have_acted():
    async def acts(turn):
        await turn.mark_side_effect()
        raise NoAnswer("no text", "I ran out of tokens.")

    async with Harness(acts) as chat:
        await chat.say("act")
    assert chat.channel.texts == [f"I ran out of tokens.\n\n{notices.MAY_HAVE_ACTED}"]


async def test_an_agent_that_hangs_times_out_and_gives_up_its_place():
    async with Harness(hang, hang) as chat:
        chat.router.set_agent(chat.agent, timeout=0.01, max_concurrent=1)
        await chat.say("first")
        await chat.say("second")
    assert chat.channel.texts == [notices.AGENT_FAILED] * 2
    assert {ended.reason for ended in chat.turn_endings} == {"timed out after 0.01 s"}


@pytest.mark.parametrize("silence", [None, "", " \n", "<internal>not for me</internal>"])
async def test_an_agent_may_choose_silence(silence):
    async with Harness(silence) as chat:
        await chat.say("hello")
    assert (chat.channel.sent, chat.turn_endings[0].result) == ([], "silent")


async def test_a_turn_cannot_act_once_it_has_ended():
    async with Harness() as chat:
        await chat.say("hello")
        with pytest.raises(ChannelRouterError, match="has ended"):
            await chat.agent.turns[0].stream("late")


async def test_there_is_one_session_for_each_channel_chat_and_thread():
    chat = Harness()
    chat.add_channel("other")
    async with chat:
        for place in (
            {},
            {"chat_id": "b"},
            {"thread_id": "t"},
            {"channel_id": "other"},
            {"sender_id": "ada"},
        ):
            await chat.say("hello", **place)
    sessions = [turn.session_id for turn in chat.agent.turns]
    assert (len(set(sessions)), sessions[0]) == (4, sessions[-1])


async def test_past_a_chats_limit_of_waiting_turns_it_is_overloaded_and_told_once():
    slow = Held()
    async with Harness(slow.work, options=Options(max_waiting_per_chat=2)) as chat:
        outcomes = [(await chat.say(text, wait=False)).outcome for text in "abcd"]
        assert (await chat.say("e", chat_id="other", wait=False)).outcome == "triggered"
        slow.release()
    assert outcomes == ["triggered", "triggered", "overloaded", "overloaded"]
    assert sorted(chat.channel.texts) == sorted([notices.OVERLOADED, "done", "b", "e"])


async def test_leaving_the_router_finishes_the_turn_in_hand():
    async def slow(turn):
        await anyio.sleep(0.05)
        return "done"

    async with Harness(slow) as chat:
        await chat.say("hello", wait=False)
    assert chat.channel.texts == ["done"]


async def test_leaving_the_router_waits_only_for_the_stated_time():
    slow = Held()
    async with Harness(slow.work, options=Options(drain_seconds=0.01)) as chat:
        await chat.say("hello", wait=False)
        await slow.begun.wait()
    assert (chat.channel.sent, chat.turn_endings) == ([], [])


async def test_a_reply_that_a_filter_fails_on_after_a_side_effect_leaves_a_notice():
    async def acts(turn):
        await turn.mark_side_effect()
        return "deleted"

    async with Harness(acts, output_filter=Layer(RuntimeError(), Allow())) as chat:
        await chat.say("delete it")
    assert (chat.channel.texts, chat.turn_endings[0].result) == ([notices.FAILED_AFTER_ACTING], "withheld")
