import pytest
from router_props import MENTION, ROOM, Layer

from channel_sdk import Stop
from router_core import Options, TriggerConfig, notices
from router_core.testing import Harness

pytestmark = pytest.mark.anyio

HEARS_BOTS = TriggerConfig(mode="mention", ignore_bot=False)
BOT = {"sender_id": "other bot", "is_bot": True, **ROOM}
DAY = 24 * 3600


async def tag_until_unanswered(chat, pause=0):
    """Play a bot that tags ours again whenever it hears from it. Return how often it did."""
    for heard in range(50):
        chat.clock.advance(pause)
        before = len(chat.channel.sent)
        await chat.say("@Clawia your turn", **BOT)
        if len(chat.channel.sent) == before:
            return heard
    raise AssertionError("the bots never stop")


@pytest.mark.parametrize("pause", [0, 30 * DAY])
async def test_two_bots_stop_at_a_budget_however_slowly_they_go(pause):
    async with Harness(trigger=HEARS_BOTS) as chat:
        assert await tag_until_unanswered(chat, pause) == 10
    assert chat.decisions[-1].outcome == "loop_limited"


async def test_a_bot_that_hears_itself_stops_too():
    async with Harness(trigger=HEARS_BOTS, options=Options(max_bot_turns=1)) as chat:
        outcomes = [(await chat.say("hi", is_from_me=True)).outcome for _ in range(2)]
    assert outcomes == ["triggered", "loop_limited"]


async def test_people_and_other_chats_are_still_answered_and_a_persons_turn_refills_the_budget():
    async with Harness(trigger=HEARS_BOTS, options=Options(max_bot_turns=2)) as chat:
        assert await tag_until_unanswered(chat) == 2
        assert (await chat.say("@Clawia hi", **{**BOT, "chat_id": "other"})).outcome == "triggered"
        await chat.say("idle talk", **ROOM)
        assert await tag_until_unanswered(chat) == 0
        assert (await chat.say("@Clawia hi", **ROOM)).outcome == "triggered"
        assert await tag_until_unanswered(chat) == 2


@pytest.mark.parametrize("stage", ["sanitizer", "prompt_guardian", "user_permissions"])
async def test_a_layers_notices_cannot_keep_a_loop_going(stage):
    async with Harness(trigger=HEARS_BOTS, **{stage: Layer(Stop("no", "I cannot do that."))}) as chat:
        assert await tag_until_unanswered(chat, pause=3600) == 10
        await chat.say("@Clawia hi", **ROOM)
    assert len(chat.channel.sent) == 11


async def test_the_notices_of_a_failing_agent_cannot_keep_a_loop_going():
    async with Harness(*[RuntimeError()] * 50, trigger=HEARS_BOTS) as chat:
        assert await tag_until_unanswered(chat) == 10


async def test_the_notices_of_the_daily_cap_cannot_keep_a_loop_going():
    options = Options(max_turns_per_day=1, max_bot_turns=3)
    async with Harness(trigger=HEARS_BOTS, options=options) as chat:
        assert await tag_until_unanswered(chat, pause=3601) == 3


async def test_past_the_daily_cap_a_chat_is_told_once_and_the_next_day_is_answered():
    async with Harness(options=Options(max_turns_per_day=2)) as chat:
        outcomes = [(await chat.say(text)).outcome for text in "abcd"]
        chat.clock.advance(DAY)
        await chat.say("e")
    assert outcomes == ["triggered", "triggered", "overloaded", "overloaded"]
    assert "daily cap" in chat.decisions[2].reason
    assert chat.channel.texts == ["a", "b", notices.DAILY_CAP, "e"]


async def test_the_cap_counts_one_channels_turns_and_nothing_else():
    chat = Harness(trigger=MENTION, options=Options(max_turns_per_day=1))
    chat.add_channel("other")
    async with chat:
        await chat.say("idle talk", **ROOM)
        for text, fields in (("/help", {}), ("a", {}), ("b", {"chat_id": "b"}), ("/help", {})):
            await chat.say(text, **fields)
        await chat.say("c", channel_id="other")
    expected = ["buffered", "command", "triggered", "overloaded", "command", "triggered"]
    assert [decision.outcome for decision in chat.decisions] == expected


async def test_chats_at_once_cannot_overspend_the_cap():
    async with Harness(options=Options(max_turns_per_day=3)) as chat:
        for number in range(10):
            await chat.emit("hello", chat_id=str(number))
    assert (len(chat.decisions), len(chat.agent.turns)) == (10, 3)


async def test_a_restart_does_not_refill_the_cap():
    async with Harness(options=Options(max_turns_per_day=1)) as chat:
        await chat.say("one")
    async with chat:
        assert (await chat.say("two")).outcome == "overloaded"


async def test_a_late_timestamp_does_not_spend_another_days_cap():
    async with Harness(options=Options(max_turns_per_day=1)) as chat:
        yesterday = chat.clock.now()
        chat.clock.advance(DAY)
        await chat.say("one")
        assert (await chat.say("two", timestamp=yesterday)).outcome == "overloaded"
