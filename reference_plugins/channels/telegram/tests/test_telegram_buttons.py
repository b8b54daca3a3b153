"""Which clicks count, and how they are answered, against the fake."""

import anyio
import attrs
import pytest
from fake_telegram import FORUM, GROUP, OTHER, USER, Refusal, as_message
from telegram_driver import open_driver

from channel_sdk import Choice
from channel_sdk.testing import ChannelConformance, eventually

pytestmark = pytest.mark.anyio

CHOICES = (Choice("Yes", "yes K7 é<&>"), Choice("No", "no K7"))


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Suite(ChannelConformance):
    """Only for its bench: pytest does not collect a class of this name."""

    plugin = "telegram"
    open_driver = staticmethod(open_driver)


def clicks(bench):
    return [message for message in bench.emitted if message.id.startswith("click:")]


async def ask(bench, place="group"):
    """Return a typed message, and the question that answers it."""
    typed = await bench.hear(place)
    await bench.send("send_message", typed, text="Allow?", choices=CHOICES)
    return typed, bench.driver.fake.sent[-1]


async def click(bench, question, data=CHOICES[0].text, **fields):
    """Return the note that the click is answered with, once it is done with."""
    fake = bench.driver.fake
    query = fake.click(question, data, **fields)
    await eventually(lambda: not fake.updates, "the next poll")
    return fake.answers.get(query["id"], "unanswered")


@pytest.mark.parametrize("place", ["dm", "group", "thread"])
async def test_a_click_reads_as_if_typed_and_can_be_replied_to(place):
    async with Suite().running() as bench:
        typed, question = await ask(bench, place)
        assert await click(bench, question) is None
        [heard] = clicks(bench)
        own = {"id": heard.id, "timestamp": None, "received_at": heard.received_at}
        assert heard == attrs.evolve(typed, content=CHOICES[0].text, mentions_bot=True, **own)
        await bench.reply(heard, "not yours")
        assert "reply_parameters" not in bench.driver.fake.sent[-1]["parameters"]
        assert bench.driver.choices(typed.chat_id) == ["Yes", "No"]


async def test_a_redelivery_keeps_its_id_though_it_cannot_be_answered_again():
    async with Suite().running() as bench:
        fake, (_, question) = bench.driver.fake, await ask(bench)
        query = fake.click(question, "no K7")
        await eventually(lambda: not fake.updates, "the next poll")
        fake.push(callback_query=query)
        await click(bench, question, "no K7")
        first, again, second = clicks(bench)
        assert first.id == again.id != second.id


async def test_only_a_button_of_the_bots_own_message_counts():
    async with Suite().running() as bench:
        typed, question = await ask(bench)
        message = as_message(question)
        for forgery in [
            {"data": "/new"},
            {"data": None, "game_short_name": "game"},
            {"message": message | {"from": OTHER}},
            {"message": message | {"chat": {"id": -1009, "type": "channel", "title": "News"}}},
            {"message": message | {"date": 1_700_000_000}},
            {"message": {"chat": GROUP, "message_id": 1, "date": 0}},
            {"message": None, "inline_message_id": "1"},
        ]:
            assert "no longer open" in await click(bench, question, **forgery)
        for _ in range(2):
            await bench.send("remove_choices", typed, message_id=str(question["message_id"]))
        assert "no longer open" in await click(bench, question)
        assert not clicks(bench)


async def test_only_those_who_may_write_can_click():
    async with Suite().running() as bench:
        fake, (_, question) = bench.driver.fake, await ask(bench)
        for standing, fake.members_may_write, counts in [
            ({"status": "left"}, True, False),
            ({"status": "kicked"}, True, False),
            ({"status": "restricted", "is_member": True, "can_send_messages": False}, True, False),
            ({"status": "restricted", "is_member": False, "can_send_messages": True}, True, False),
            ({"status": "restricted", "is_member": True, "can_send_messages": True}, True, True),
            ({"status": "member"}, False, False),
            ({"status": "administrator"}, False, True),
            ({"status": "creator"}, False, True),
        ]:
            fake.members[USER["id"]] = standing
            bench.emitted.clear()
            note = await click(bench, question)
            assert (len(clicks(bench)), "who may write" in (note or "")) == (counts, not counts), standing


async def test_a_click_whose_sender_cannot_be_checked_is_refused_aloud(monkeypatch, caplog):
    async with Suite().running() as bench:
        fake, (_, question) = bench.driver.fake, await ask(bench)
        fake.refusals["getChatMember"] = [Refusal(400, "Bad Request: CHAT_ADMIN_REQUIRED")]
        assert "type your answer" in await click(bench, question)
        assert "make the bot an admin" in caplog.text
        monkeypatch.setattr("channel_router_telegram._clicks.CALL_SECONDS", 0.05)
        fake.stalled = {"getChatMember"}
        await click(bench, question)
        assert not clicks(bench)


async def test_a_click_is_answered_before_it_is_stored_and_confirmed_only_after():
    async with Suite().running() as bench:
        fake, (_, question) = bench.driver.fake, await ask(bench)
        bench.store = (stored := anyio.Event()).wait
        fake.click(question, "no K7")
        await eventually(lambda: fake.answers, "the answer")
        assert fake.updates
        stored.set()
        await eventually(lambda: not fake.updates, "the next poll")


async def test_an_answer_that_hangs_loses_nothing(monkeypatch):
    monkeypatch.setattr("channel_router_telegram._clicks.CALL_SECONDS", 0.05)
    async with Suite().running() as bench:
        _, question = await ask(bench, "dm")
        bench.driver.fake.stalled = {"answerCallbackQuery"}
        assert await click(bench, question) == "unanswered"
        assert len(clicks(bench)) == 1


async def test_buttons_survive_bad_markup_and_are_removed_in_a_new_supergroup():
    async with Suite().running() as bench:
        typed = await bench.hear("group")
        bench.driver.fake.migrate(GROUP, FORUM)
        sent = await bench.send("send_message", typed, text="<b>Allow?", choices=CHOICES)
        assert bench.driver.choices(str(FORUM["id"])) == ["Yes", "No"]
        await bench.send("remove_choices", typed, message_id=sent)
        assert not bench.driver.choices(str(FORUM["id"]))
