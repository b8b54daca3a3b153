"""Which clicks count, and how they are answered, against the fake."""

import logging

import anyio
import attrs
import pytest
from discord_driver import open_driver
from discord_interactions import ADMINISTRATOR, SEND_IN_THREADS, SEND_MESSAGES, buttons_of
from fake_discord import GROUP, OLD_THREAD, OTHER_BOT, SIDE, USER, USERS

from channel_sdk import Choice
from channel_sdk.testing import ChannelConformance, eventually

pytestmark = pytest.mark.anyio

CHOICES = (Choice("Yes", "yes K7 é<&>"), Choice("No", "no K7"))


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Suite(ChannelConformance):
    """Only for its bench: pytest does not collect a class of this name."""

    plugin = "discord"
    open_driver = staticmethod(open_driver)


def clicks(bench):
    return [message for message in bench.emitted if message.id.startswith("click:")]


async def ask(bench, place="group", text="Allow?", choices=CHOICES):
    """Return a typed message, and the question that answers it."""
    typed = await bench.hear(place)
    sent = await bench.send("send_message", typed, text=text, choices=choices)
    return typed, bench.driver.fake.messages[typed.thread_id or typed.chat_id][sent]


async def press(bench, question, custom_id=None, **fields):
    custom_id = custom_id or buttons_of(question)[0]["custom_id"]
    return await bench.driver.fake.interactions.click(question, custom_id, USERS[USER], **fields)


async def click(bench, question, custom_id=None, **fields):
    """Return the private note that the click is answered with, if any."""
    event = await press(bench, question, custom_id, **fields)
    answer = await eventually(lambda: bench.driver.fake.interactions.answers.get(event["id"]), "the answer")
    if answer == {"type": 6}:
        return None
    assert (answer["type"], answer["data"]["flags"]) == (4, 64)
    return answer["data"]["content"]


@pytest.mark.parametrize("place", ["dm", "group", "thread"])
async def test_a_click_reads_as_if_typed_and_can_be_replied_to(place, caplog):
    async with Suite().running() as bench:
        typed, question = await ask(bench, place)
        cursors = await bench.host.storage.items()
        assert await click(bench, question) is None
        [heard] = clicks(bench)
        own = {"id": heard.id, "timestamp": heard.timestamp, "received_at": heard.received_at}
        assert heard == attrs.evolve(typed, content=CHOICES[0].text, mentions_bot=True, **own)
        assert abs(heard.timestamp - typed.timestamp).total_seconds() < 60
        assert (await bench.host.storage.items()).keys() == cursors.keys()
        await bench.reply(heard, "not yours")
        await bench.shown(heard, "not yours")
        assert bench.driver.choices(typed.chat_id) == ["Yes", "No"]
        assert "unreadable" not in caplog.text


async def test_a_redelivery_keeps_its_id_and_a_failed_answer_loses_and_leaks_nothing(caplog):
    caplog.set_level(logging.DEBUG)
    async with Suite().running() as bench:
        fake, (_, question) = bench.driver.fake, await ask(bench)
        fake.interactions.faults.append(fake.error(429, 0, "You are being rate limited."))
        event = await press(bench, question)
        await eventually(lambda: "not acknowledged (HTTP 429)" in caplog.text, "the failure")
        await fake.gateway.dispatch("INTERACTION_CREATE", event)
        await click(bench, question)
        first, again, second = clicks(bench)
        assert first.id == again.id != second.id
    assert event["token"] not in repr([*map(vars, caplog.records)])


async def test_only_a_button_of_the_bots_own_message_counts():
    async with Suite().running() as bench:
        fake, (typed, question) = bench.driver.fake, await ask(bench)
        custom_id = buttons_of(question)[0]["custom_id"]
        await press(bench, question, "another program's")
        await press(bench, question, type=2, data={"id": "1", "name": "command", "type": 1})
        assert "no longer open" in await click(bench, question, "choice:0:/new")
        assert "no longer open" in await click(bench, question | {"author": USERS[OTHER_BOT]})
        assert "no longer open" in await click(bench, question, channel=fake.describe(SIDE))
        await bench.send("remove_choices", typed, message_id=question["id"])
        assert "no longer open" in await click(bench, question, custom_id)
        assert (clicks(bench), len(fake.interactions.answers)) == ([], 4)


@pytest.mark.parametrize(("place", "needed"), [("group", SEND_MESSAGES), ("thread", SEND_IN_THREADS)])
async def test_only_those_who_may_write_can_click(place, needed):
    async with Suite().running() as bench:
        permissions, (_, question) = bench.driver.fake.interactions.permissions, await ask(bench, place)
        permissions[USER] = (SEND_MESSAGES | SEND_IN_THREADS) & ~needed
        assert "who may write" in await click(bench, question)
        for permissions[USER] in (needed, ADMINISTRATOR):
            assert await click(bench, question) is None
        assert len(clicks(bench)) == 2


async def test_clicks_are_answered_while_the_store_is_slow_up_to_a_limit(monkeypatch, caplog):
    monkeypatch.setattr("channel_router_discord._clicks.MAX_WAITING_CLICKS", 1)
    async with Suite().running() as bench:
        _, question = await ask(bench)
        bench.store = (stored := anyio.Event()).wait
        for _ in range(2):
            assert await click(bench, question) is None
        await press(bench, question)
        await eventually(lambda: "refused a click" in caplog.text, "the warning")
        stored.set()
        await bench.hear()
        assert len(clicks(bench)) == len(bench.driver.fake.interactions.answers) == 2


async def test_a_click_in_a_thread_that_the_gateway_never_described_needs_no_request():
    async with Suite().running() as bench:
        fake, (_, question) = bench.driver.fake, await ask(bench)
        fake.requests.clear()
        await click(bench, question | {"channel_id": OLD_THREAD})
        assert [(each.chat_id, each.thread_id) for each in clicks(bench)] == [(GROUP, OLD_THREAD)]
        assert not fake.requests


async def test_a_question_pings_nobody_and_previews_nothing_with_buttons_or_after():
    async with Suite().running() as bench:
        twins = [Choice("Yes", "yes"), Choice("Sure", "yes")]
        typed, question = await ask(bench, text=bench.driver.mass_mention, choices=twins)
        before = await bench.driver.seen(GROUP)
        await bench.send("remove_choices", typed, message_id=question["id"])
        assert (await bench.driver.seen(GROUP), before[0].pings) == (before, [])
        assert bench.driver.fake.sent[question["id"]]["flags"] == 4
