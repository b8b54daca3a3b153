import anyio
import pytest
from operator_props import on_disk
from router_props import MENTION, ROOM, Held

from router_core import Options, notices
from router_core.testing import Harness

pytestmark = pytest.mark.anyio

HOUR, DAY = 3_600, 86_400


def spending(*pairs, then="done"):
    async def agent(turn):
        for pair in pairs:
            turn.report_usage(*pair)
        if isinstance(then, Exception):
            raise then
        return await then(turn) if callable(then) else then

    return agent


def tokens(counted):
    return counted.input_tokens, counted.output_tokens


async def test_reports_add_up_for_the_turn_and_the_day_also_if_the_turn_fails():
    async with Harness(spending((10, 1), (20, 2)), spending((5, 0), then=RuntimeError()), "free") as chat:
        for text in "abc":
            await chat.say(text)
        assert tokens(chat.router.status()[0]) == (35, 3)
        chat.clock.advance(DAY)
        assert tokens(chat.router.status()[0]) == (0, 0)
    assert list(map(tokens, chat.turn_endings)) == [(30, 3), (5, 0), (0, 0)]


async def test_a_report_may_come_from_a_thread():
    async def agent(turn):
        await anyio.to_thread.run_sync(turn.report_usage, 7, 1)

    async with Harness(agent) as chat:
        await chat.say("a")
    assert tokens(chat.turn_endings[0]) == (7, 1)


@pytest.mark.parametrize("count", [-1, 1.5, None, "3", True, 10**10])
async def test_a_wrong_count_is_refused(count):
    async def agent(turn):
        with pytest.raises(ValueError, match="whole numbers"):
            turn.report_usage(1, count)
        return "refused"

    async with Harness(agent) as chat:
        await chat.say("a")
    assert (chat.channel.texts, tokens(chat.turn_endings[0])) == (["refused"], (0, 0))


async def test_past_the_cap_each_chat_is_told_once_in_the_day_and_the_next_day_is_answered():
    async with Harness(*[spending((40, 10))] * 3, options=Options(max_tokens_per_day=100)) as chat:
        for text in "abcde":
            await chat.say(text)
            chat.clock.advance(2 * HOUR)
        await chat.say("f", chat_id="other")
        chat.clock.advance(DAY)
        await chat.say("g")
    assert chat.channel.texts == ["done", "done", notices.DAILY_CAP, notices.DAILY_CAP, "done"]
    assert [(one.outcome, one.reason) for one in chat.decisions[2:6]] == [
        ("overloaded", "the daily cap of 100 tokens is spent")
    ] * 4


async def test_turns_that_were_waiting_spend_nothing_past_the_cap_and_their_talk_returns():
    held, options = Held(), Options(max_tokens_per_day=100)

    async def costly(turn):
        await held.work(turn)
        turn.report_usage(100, 0)
        return "done"

    async with Harness(costly, options=options, trigger=MENTION) as chat:
        for text in ("@Clawia a", "talk", "@Clawia b", "@Clawia c"):
            await chat.say(text, wait=False, **ROOM)
        held.release()
        await chat.settle()
        assert (chat.channel.texts, len(chat.agent.turns)) == (["done", notices.DAILY_CAP], 1)
        chat.clock.advance(DAY)
        await chat.say("@Clawia d", **ROOM)
    assert [message.content for message in chat.agent.turns[-1].context] == ["talk"]


async def test_a_restart_keeps_the_days_count_and_what_a_cut_turn_had_spent(tmp_path):
    held, options = Held(), Options(max_tokens_per_day=100, drain_seconds=0)
    async with Harness(spending((60, 0), then=held.work), store=on_disk(tmp_path), options=options) as chat:
        await chat.say("a", wait=False)
        await held.begun.wait()
    async with Harness(spending((40, 0)), store=on_disk(tmp_path), options=options) as chat:
        await chat.settle()
        assert (await chat.say("b")).outcome == "overloaded"
    assert tokens(chat.turn_endings[0]) == (100, 0)


async def test_the_log_says_once_that_an_agent_escapes_the_cap(caplog):
    async with Harness(options=Options(max_tokens_per_day=1)) as chat:
        for text in "ab":
            await chat.say(text)
    assert caplog.text.count("has replied without reporting tokens") == 1
