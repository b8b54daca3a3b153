"""What a costly guardian judges, when, and on whose budget."""

from datetime import UTC, datetime, timedelta

import anyio
import pytest

from channel_sdk import Allow, InboundAttachment, PermanentError, Stop, TemporaryError
from channel_sdk.screening import Screen
from channel_sdk.testing import make_message

pytestmark = pytest.mark.anyio

NOON = datetime(2026, 5, 4, 12, tzinfo=UTC)


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Guard:
    """Calls a text an attack if it holds EVIL. Three other words make it fail."""

    def __init__(self, budget=100, **settings):
        self.texts = []
        self.screen = Screen(self.is_attack, budget, **settings)

    async def is_attack(self, text):
        self.texts.append(text)
        if "SLOW" in text:
            await anyio.sleep_forever()
        if "UNCLEAR" in text:
            raise PermanentError("no verdict")
        if "DOWN" in text:
            raise TemporaryError("not now")
        return "EVIL" in text

    async def review(self, content="hello", context=(), will_trigger=True, seconds=0, **fields):
        message = make_message(content, timestamp=NOON + timedelta(seconds=seconds), **fields)
        return await self.screen.review(message, context, will_trigger)


@pytest.mark.parametrize(("deflection", "replies"), [("No.", ["No.", None, "No."]), ("", [None] * 3)])
async def test_an_attack_is_deflected_once_a_minute(deflection, replies):
    guard = Guard(deflection=deflection)
    assert [(await guard.review("EVIL", seconds=s)).reply for s in (0, 59, 60)] == replies


@pytest.mark.parametrize(
    "fields",
    [{"sender_name": "EVIL"}, {"chat_name": "EVIL"}, {"attachments": (InboundAttachment("EVIL", "a/b"),)}],
)
async def test_names_are_judged(fields):
    assert isinstance(await Guard().review(**fields), Stop)


@pytest.mark.parametrize("position", [0, 7_498, 7_998, 20_000])
async def test_all_of_a_long_text_is_judged(position):
    assert isinstance(await Guard().review("x" * position + "EVIL" + "x" * (20_000 - position)), Stop)


async def test_past_the_budget_a_sender_is_stopped_unjudged_until_it_refills():
    guard = Guard(budget=2)
    assert [await guard.review(), await guard.review()] == [Allow(), Allow()]
    assert "budget" in (await guard.review()).reason
    assert len(guard.texts) == 2
    assert await guard.review(sender_id="another") == await guard.review(channel_id="another") == Allow()
    assert isinstance(await guard.review(seconds=1_799), Stop)
    assert await guard.review(seconds=1_801) == Allow()


async def test_a_long_text_costs_more():
    guard = Guard(budget=2)
    assert "budget" in (await guard.review("x" * 20_000)).reason
    assert guard.texts == []


async def test_an_outage_costs_nothing_but_a_text_that_gets_no_verdict_does():
    guard = Guard(budget=1)
    with pytest.raises(TemporaryError):
        await guard.review("DOWN")
    with pytest.raises(PermanentError):
        await guard.review("UNCLEAR")
    assert "budget" in (await guard.review()).reason


async def test_only_so_many_senders_are_remembered(monkeypatch):
    monkeypatch.setattr("channel_sdk.screening.MAX_ACCOUNTS", 2)
    guard = Guard(budget=1)
    verdicts = [type(await guard.review(sender_id=sender)) for sender in "abacab"]
    assert verdicts == [Allow, Allow, Stop, Allow, Stop, Allow]


async def test_idle_talk_is_free_and_is_judged_as_context():
    guard = Guard(budget=1)
    assert await guard.review("EVIL", will_trigger=False) == Allow()
    assert await guard.review(context=[make_message("one"), make_message("two")]) == Allow()
    assert guard.texts == ["hello", "one\ntwo"]


@pytest.mark.parametrize(
    ("line", "cause"), [("EVIL", "an attack"), ("UNCLEAR", "no verdict"), ("SLOW", "timeout")]
)
async def test_context_that_is_not_cleared_is_dropped_and_the_chat_goes_on(line, cause):
    context = [make_message("fine"), make_message(line)]
    with anyio.fail_after(3):  # As the router limits a layer.
        verdict = await Guard().review(context=context)
    assert list(verdict.drop_context) == context
    assert cause in verdict.warnings[0]


async def test_context_too_long_to_judge_is_dropped():
    guard = Guard()
    context = [make_message("old " * 3_000), make_message("new " * 3_000), make_message("short")]
    assert list((await guard.review(context=context)).drop_context) == context[:1]
    assert "old" not in "".join(guard.texts)
