"""Which clicks count, and when they are acknowledged, against the fake."""

import anyio
import attrs
import pytest
from fake_slack import BOT_IDS, GROUP, GROUP_DM, OTHER_BOT, TEAM, as_stored
from slack_blocks import buttons_of
from slack_driver import open_driver

from channel_sdk import Choice
from channel_sdk.testing import ChannelConformance, eventually

pytestmark = pytest.mark.anyio

CHOICES = (Choice("Yes", "yes K7 é<&>"), Choice("No", "no K7"))


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Suite(ChannelConformance):
    """Only for its bench: pytest does not collect a class of this name."""

    plugin = "slack"
    open_driver = staticmethod(open_driver)


def clicks(bench):
    return [message for message in bench.emitted if message.id.startswith("click:")]


@pytest.fixture(autouse=True)
def time_for_look_ups(monkeypatch):
    monkeypatch.setattr("channel_router_slack._names.LOOK_UP_SECONDS", 30)
    monkeypatch.setattr("channel_router_slack._sockets.CLICK_SECONDS", 30)


async def acknowledged(bench):
    await eventually(lambda: not bench.driver.fake.unacknowledged, "the acknowledgements")


async def ask(bench, place="group", text="Allow?"):
    """Return a typed message, and the question that answers it."""
    typed = await bench.hear(place)
    ts = await bench.send("send_message", typed, text=text, choices=CHOICES)
    await acknowledged(bench)
    return typed, bench.driver.fake.find(ts)


async def click(bench, question, button=None, **fields):
    payload = await bench.driver.fake.click(question, button or buttons_of(question)[0], **fields)
    await acknowledged(bench)
    return payload


@pytest.mark.parametrize("place", ["dm", "group", "thread"])
async def test_a_click_reads_as_if_typed_and_can_be_replied_to(place):
    async with Suite().running() as bench:
        typed, question = await ask(bench, place)
        cursors = await bench.host.storage.items()
        await click(bench, question)
        [heard] = clicks(bench)
        own = {"id": heard.id, "timestamp": heard.timestamp, "received_at": heard.received_at}
        assert heard == attrs.evolve(typed, content=CHOICES[0].text, mentions_bot=True, **own)
        assert heard.timestamp > typed.timestamp
        assert await bench.host.storage.items() == cursors
        await bench.reply(heard, "not yours")
        await bench.shown(heard, "not yours")
        assert bench.driver.choices(typed.chat_id) == ["Yes", "No"]


async def test_a_question_with_replies_a_group_dm_and_an_organisations_app():
    async with Suite().running() as bench:
        _, question = await ask(bench)
        await click(bench, question | {"thread_ts": question["ts"], "channel": GROUP_DM}, team=None)
        [heard] = clicks(bench)
        assert (heard.thread_id, heard.is_group, heard.metadata) == (None, True, {"workspace_id": TEAM})


async def test_a_redelivery_keeps_its_id():
    async with Suite().running() as bench:
        _, question = await ask(bench)
        await bench.driver.fake.publish(await click(bench, question), "interactive")
        await click(bench, question)
        first, again, second = clicks(bench)
        assert first.id == again.id != second.id


async def test_only_a_button_of_the_bots_own_message_counts():
    async with Suite().running() as bench:
        typed, question = await ask(bench)
        button = buttons_of(question)[0]
        await click(bench, question, button | {"value": "/new"})
        for forgery in [
            {"message": as_stored(question) | {"user": OTHER_BOT, "bot_id": BOT_IDS[OTHER_BOT]}},
            {"container": {"type": "message_attachment"}},
            {"message": None},
            {"type": "shortcut"},
            {"user": {"id": None}},
            {"actions": 1},
        ]:
            await click(bench, question, **forgery)
        await bench.send("remove_choices", typed, message_id=question["ts"], text="Allow?")
        await click(bench, question, button)
        assert not [message for message in bench.emitted if message is not typed and not message.is_from_me]


async def test_the_acknowledgement_waits_for_the_store():
    async with Suite().running() as bench:
        fake, (_, question) = bench.driver.fake, await ask(bench)
        bench.store = (stored := anyio.Event()).wait
        await fake.click(question, buttons_of(question)[0])
        await eventually(lambda: clicks(bench), "the click")
        assert fake.unacknowledged
        stored.set()
        await acknowledged(bench)


async def test_a_slow_store_neither_misses_the_deadline_nor_loses_the_click_with_its_socket(monkeypatch):
    monkeypatch.setattr("channel_router_slack._sockets.CLICK_SECONDS", 0)
    monkeypatch.setattr("channel_router_slack._sockets.OVERLAP_SECONDS", 0.5)
    async with Suite().running() as bench:
        fake, (_, question) = bench.driver.fake, await ask(bench)
        bench.store = (stored := anyio.Event()).wait
        [old] = fake.sockets
        await old.send_json({"type": "disconnect", "reason": "warning"})
        await click(bench, question)
        await eventually(lambda: old not in fake.sockets, "the old socket to close")
        stored.set()
        await eventually(
            lambda: any(c.messages == (*clicks(bench),) != () for c in bench.commits), "the commit"
        )


async def test_a_question_pings_nobody_and_previews_nothing_with_buttons_or_after():
    async with Suite().running() as bench:
        [piece] = bench.manifest.markup.render_literal(bench.driver.mass_mention, 3000)
        typed, question = await ask(bench, text=piece.text)
        before, sent = await bench.driver.seen(GROUP), bench.driver.fake.sent[question["ts"]]
        assert (before[0].text, before[0].pings) == (bench.driver.mass_mention, [])
        assert (sent["unfurl_links"], sent["unfurl_media"]) == (False, False)
        await bench.send("remove_choices", typed, message_id=question["ts"], text=piece.text)
        assert await bench.driver.seen(GROUP) == before
