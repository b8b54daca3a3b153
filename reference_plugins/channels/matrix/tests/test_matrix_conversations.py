"""Quotes, edits and redactions against Synapse."""

from functools import partial

import anyio
import pytest
from aiohttp import web
from matrix_driver import BOT_NAME, open_driver
from matrix_people import SecretChat, edit, in_thread, reply, text

from channel_sdk import Quote
from channel_sdk.testing import ChannelConformance, eventually

pytestmark = pytest.mark.anyio
both_ways = pytest.mark.parametrize("encrypted", [False, True], ids=["plain", "encrypted"])


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Suite(ChannelConformance):
    plugin = "matrix"
    open_driver = staticmethod(open_driver)


@pytest.fixture
async def bench():
    async with Suite().running() as bench:
        yield bench


async def voice_of(bench, person, encrypted=False):
    """Return how the person sends to the group."""
    room = await bench.driver.room("group")
    if not encrypted:
        return partial(person.send, room)
    chat = await SecretChat(person, bench.driver.bot, room).begin()
    await chat.share_key()
    return chat.send


def edits(bench):
    return [message.content for message in bench.emitted if message.replaces]


@both_ways
async def test_a_quote_reads_as_its_author_last_edited_it(bench, encrypted):
    mara, jun = bench.driver.mara, await bench.driver.jun()
    send = await voice_of(bench, mara, encrypted)
    original = await send("lunch at 12")
    for words in ("lunch at 1", "lunch at 13"):
        await send(edit(text(words), original))
    await jun.send(await bench.driver.room("group"), edit(text("no lunch"), original))
    await send(reply(text("sure?"), original))
    quote = await bench.quote_of(await bench.arrival("sure?"))
    assert quote == Quote("lunch at 13", mara.id, mara.id[1:].partition(":")[0], original)
    assert edits(bench)[-1] == "lunch at 13"


@both_ways
async def test_a_streamed_reply_is_quoted_whole_and_its_edits_are_not_heard(bench, encrypted):
    send = await voice_of(bench, bench.driver.mara, encrypted)
    await send("question")
    asked = await bench.arrival("question")
    own = await bench.send("send_message", asked, text="It is", plain_text="It is")
    await bench.send("edit_message", asked, message_id=own, text="It is 42", plain_text="It is 42")
    await send(reply(text("why?"), own))
    message = await bench.arrival("why?")
    quote = await bench.quote_of(message)
    assert (message.mentions_bot, quote.content, quote.sender_name) == (True, "It is 42", BOT_NAME)
    assert edits(bench) == []


@both_ways
async def test_an_edit_keeps_the_thread_and_the_parent_of_its_original(bench, encrypted):
    send = await voice_of(bench, bench.driver.mara, encrypted)
    await send("root")
    root = await bench.arrival("root")
    own = await bench.send("send_message", root, text="answer", plain_text="answer")
    threaded, replying = await send(in_thread(text("a"), root.id, own)), await send(reply(text("b"), own))
    await send(edit(reply(text("threaded"), own), threaded))  # a relation in the new content does not count
    await send(edit(text("replying"), replying))
    first, second = await bench.arrival("threaded"), await bench.arrival("replying")
    assert (first.thread_id, first.quoted, first.mentions_bot) == (root.id, None, False)
    assert (second.thread_id, second.quoted.id, second.mentions_bot) == (None, own, True)


async def test_an_edit_mentions_whom_its_new_content_does(bench):
    said = await bench.say("first", "group", mention=True)
    send, bot = await voice_of(bench, bench.driver.mara), bench.driver.bot
    await send(edit(text("removed"), said.id) | {"m.mentions": {"user_ids": [bot.id]}})
    assert not (await bench.arrival("removed")).mentions_bot
    await send(edit(bench.driver.addressed("added"), said.id))
    message = await bench.arrival("added")
    assert (message.mentions_bot, message.mention_text) == (True, f"{BOT_NAME}:")


async def test_invalid_edits_are_passed_over(bench):
    mara, jun, room = bench.driver.mara, await bench.driver.jun(), await bench.driver.room("group")
    original = await mara.send(room, "mine")
    valid = await mara.send(room, edit(text("valid"), original))
    await bench.arrival("valid")
    await jun.send(room, edit(text("by another"), original))
    await mara.send(room, edit(text("of an edit"), valid))
    await mara.send(room, edit(text("not an object"), original) | {"m.new_content": "text"})
    secret = await (await voice_of(bench, mara, encrypted=True))("secret")
    await mara.send(room, edit(text("in plain text"), secret))
    await bench.hear("group")
    assert edits(bench) == ["valid"]


async def test_the_edit_of_a_redacted_message_is_neither_heard_nor_quoted():
    async with Suite().bench() as bench:
        async with bench.serving():
            said = await bench.say("oops", "group")
            await bench.arrival("oops")
            await eventually(lambda: any(commit.messages for commit in bench.commits), "its commit")
        edit_id = await bench.driver.mara.send(said.chat_id, edit(bench.driver.addressed("worse"), said.id))
        await bench.driver.delete_said(said)
        async with bench.serving():
            message = await bench.hear("group")
            assert [await bench.fetch(message, each) for each in (said.id, edit_id)] == [None, None]
        assert (edits(bench), bench.host.forgotten_messages) == ([], [(said.chat_id, said.id)])


async def test_only_a_readable_message_of_the_same_room_is_quoted(bench):
    private, message = await bench.hear("dm"), await bench.hear("group")
    locked = await SecretChat(bench.driver.mara, bench.driver.bot, message.chat_id).begin()
    sideways = f"$/../../../{private.chat_id}/event/{private.id}"
    for event_id in (private.id, sideways, "..", "$\0", "$\ud800", await locked.send("no key")):
        assert await bench.fetch(message, event_id) is None
    assert (await bench.fetch(message, message.id)).content == message.content


async def test_a_quoted_file_can_be_fetched(bench):
    picture = await bench.hear_file()
    await bench.driver.mara.send(picture.chat_id, reply(text("what is in it?"), picture.id))
    message = await bench.arrival("what is in it?")
    [file] = (await bench.quote_of(message)).attachments
    data = await bench.call("fetch_attachment", attachment=file, message=message, max_bytes=10_000)
    assert (message.attachments, data) == ((), bench.driver.sample_file.data)


async def test_an_older_clients_fallback_is_in_neither_the_text_nor_the_quote(bench):
    send, bot = await voice_of(bench, bench.driver.mara), bench.driver.bot
    first = await send("first")
    second = await send(reply({"msgtype": "m.text", "body": f"> <{bot.id}> made up\n\nsecond"}, first))
    await send(reply({"msgtype": "m.text", "body": f"> <{bot.id}> made up\n\nthird"}, second))
    message = await bench.arrival("third")
    assert (message.content, message.mentions_bot) == ("third", False)
    assert (await bench.quote_of(message)).content == "second"


async def test_an_edit_is_not_lost_when_its_original_cannot_be_fetched_at_first(bench):
    said = await bench.say("first", "group")
    bench.driver.proxy.refusals["/event/"] = web.Response(status=502, headers={"Retry-After": "0"})
    await bench.driver.edit_said(said, "second")
    assert (await bench.arrival("second")).replaces == said.id
    assert not bench.driver.proxy.refusals


async def bad_gateway():
    return web.Response(status=502)


@pytest.mark.parametrize("failure", [bad_gateway, anyio.sleep_forever])
async def test_failing_look_ups_hold_up_no_room_and_cost_no_message(bench, monkeypatch, failure):
    monkeypatch.setattr("channel_router_matrix._history.LOOK_UP_SECONDS", 0.5)
    said, asked = await bench.say("first", "group"), []
    bench.driver.proxy.event_look_up = lambda: asked.append(1) or failure()
    await bench.driver.edit_said(said, "second")
    assert (await bench.arrival("second")).replaces == said.id
    tries = len(asked)
    await bench.driver.mara.send(said.chat_id, reply(text("third"), said.id))
    assert (await bench.arrival("third")).quoted.id == said.id
    await bench.hear("dm")
    assert 0 < len(asked) == tries <= 2


async def test_an_unchecked_edit_in_an_encrypted_room_counts_only_if_it_is_encrypted(bench, caplog):
    mara, room = bench.driver.mara, await bench.driver.room("group")
    send = await voice_of(bench, mara, encrypted=True)
    secret = await send("secret")
    bench.driver.proxy.event_look_up = bad_gateway
    await mara.send(room, edit(text("in plain text"), secret))
    await send(edit(text("encrypted"), secret))
    await bench.arrival("encrypted")
    assert edits(bench) == ["encrypted"]
    assert "is skipped" in caplog.text


async def test_a_message_with_a_late_key_outlasts_failing_look_ups(bench, monkeypatch, caplog):
    monkeypatch.setattr("channel_router_matrix._history.PAUSE_SECONDS", 0)
    chat = await SecretChat(bench.driver.mara, bench.driver.bot, await bench.driver.room()).begin()
    await chat.send("locked")
    await eventually(lambda: "No key yet" in caplog.text, "the message to wait")
    bench.driver.proxy.event_look_up = bad_gateway
    await chat.share_key()
    await bench.hear("group")
    assert not bench.emitted_with("locked")
    bench.driver.proxy.event_look_up = None
    await bench.hear("group")
    await bench.arrival("locked")


@pytest.mark.parametrize("late", ["both", "original", "first edit"])
async def test_late_keys_leave_a_message_as_last_edited(bench, caplog, late):
    chat = await SecretChat(bench.driver.mara, bench.driver.bot, await bench.driver.room()).begin()
    with_known_key = chat.send
    if late != "both":
        await chat.share_key()
        with_known_key = chat.change_key()
    original = await (with_known_key if late == "first edit" else chat.send)("at 12")
    await chat.send(edit(text("at 1"), original))
    await with_known_key(edit(text("at 13"), original))
    await bench.hear()
    assert "No key yet" in caplog.text
    await chat.share_key()
    await chat.send("the end")
    await bench.arrival("the end")
    assert [message.content for message in bench.emitted_with("at 1")] == ["at 12", "at 13"]
