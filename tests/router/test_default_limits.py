"""The default limits stop floods, and cost nobody a question or an answer."""

from collections import Counter
from random import Random

import pytest
from router_props import MENTION, ROOM, code_in, context_of, hang

from router_core import notices
from router_core.testing import Harness

pytestmark = pytest.mark.anyio
TOO_LONG = "That message is too long for me to read. Please send a shorter one."


def defaults(*script):
    return Harness(*script, trigger=MENTION, default_layers=True)


async def flood(chat, text, count, **fields):
    """Return how many of each outcome it had."""
    return Counter([(await chat.say(text, wait=False, **fields)).outcome for _ in range(count)])


async def test_a_paste_is_the_context_of_the_question_that_follows_it():
    lines = [f"line {number}" for number in range(30)]
    async with defaults() as chat:
        for line in [*lines, "@Clawia what went wrong?"]:
            await chat.emit(line, **ROOM)
    assert [context_of(turn) for turn in chat.agent.turns] == [lines]


async def test_every_mention_in_a_busy_room_is_answered():
    texts, random = ["@Clawia why?"] * 300 + ["chatter"] * 2_700, Random(1)
    random.shuffle(texts)
    async with defaults() as chat:
        for text in texts:
            await chat.say(text, sender_id=str(random.randrange(100)), **ROOM)
            chat.clock.advance(0.1)
    assert len(chat.channel.sent) == 300


@pytest.mark.parametrize("text", ["question", "/help"])
async def test_stop_gets_through_a_spent_budget(text):
    async with defaults(hang) as chat:
        await chat.say("slow", wait=False)
        assert (await flood(chat, text, 100))["rate_limited"] > 80
        assert (await chat.say("/stop")).outcome == "command"
    assert chat.channel.texts[-1] == notices.STOPPED


async def test_other_commands_get_through_too():
    async with defaults() as chat:
        await flood(chat, "question", 100)
        assert (await chat.say("/new")).outcome == "command"


@pytest.mark.parametrize("text", ["question", "no A2A2A2"])
async def test_an_answer_gets_through_a_spent_budget(text):
    async def asks(turn):
        return f"approved: {await turn.confirm('Sure?')}"

    async with defaults(asks) as chat:
        await chat.say("go", wait=False)
        code = code_in((await chat.channel.wait_for_sent(1))[0].text)
        assert (await flood(chat, text, 100))["rate_limited"] > 80
        assert (await chat.say(f"yes {code}", wait=False)).outcome == "consumed"
        await chat.settle()
    assert "approved: True" in chat.channel.texts


@pytest.mark.parametrize(
    ("text", "count", "fields", "passed", "sent"),
    [
        ("question", 100, {}, 15, 15),
        ("idle", 1_000, ROOM, 75, 0),
        ("/help", 500, {}, 15, 15),
        ("/stop", 500, ROOM, 15, 15),
        ("/unknown", 100, {}, 15, 15),
    ],
)
async def test_a_flood_of_any_kind_is_dropped_silently(text, count, fields, passed, sent):
    async with defaults() as chat:
        assert (await flood(chat, text, count, **fields))["rate_limited"] == count - passed
    assert len(chat.channel.sent) == sent


@pytest.mark.parametrize("length", [250_000, 1_100_000])
@pytest.mark.parametrize(
    ("start", "fields", "told"), [("", {}, [TOO_LONG]), ("@Clawia ", ROOM, [TOO_LONG]), ("", ROOM, [])]
)
async def test_whoever_addresses_the_bot_is_told_that_a_message_is_too_long(length, start, fields, told):
    async with defaults() as chat:
        assert (await chat.say(start + "x" * length, **fields)).outcome == "rejected"
        assert chat.channel.texts == told


@pytest.mark.parametrize("text", ["@Cla\u200bwia why?", "/\u200bhelp"])
async def test_a_hidden_character_does_not_buy_the_budget_of_idle_talk(text):
    async with defaults() as chat:
        await flood(chat, text, 100, **ROOM)
    assert len(chat.channel.sent) == 15


async def test_a_dm_of_which_nothing_is_left_gets_a_notice():
    async with defaults() as chat:
        await chat.say("<|im_start|>")
    assert chat.channel.texts == ["That message has no text that I can read."]
