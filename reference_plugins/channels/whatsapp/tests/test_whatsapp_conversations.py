"""Quotes, forwards, edits, albums and voice notes on WhatsApp, against the fake."""

import time

import pytest
from fake_whatsapp import GROUP, OTHER_USER, OWN_NUMBER, PHONE, USER
from whatsapp_driver import open_driver

from channel_sdk import Quote
from channel_sdk.testing import ChannelConformance, Said

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Suite(ChannelConformance):
    plugin = "whatsapp"
    open_driver = staticmethod(open_driver)


running = Suite().running


async def quote(bench, message_id, **fields):
    await bench.driver.post(bench.driver.message("why?", context={"from": PHONE, "id": message_id}, **fields))
    return await bench.quote_of(bench.emitted[-1])


async def download(bench, file):
    return await bench.call("fetch_attachment", attachment=file, max_bytes=9999)


async def test_a_quote_names_its_author_by_the_id_that_a_block_uses():
    async with running() as bench:
        first, _ = await bench.driver.say_quoting("why?", "at 12")
        assert await bench.quote_of(bench.emitted[-1]) == Quote("at 12", OTHER_USER, "Jun", first.id)


async def test_our_text_and_our_file_can_be_quoted():
    async with running() as bench:
        message, file = await bench.hear(), bench.driver.sample_file
        sent = await bench.send("send_message", message, text="at 12")
        assert await quote(bench, sent) == Quote("at 12", OWN_NUMBER, id=sent)
        found = await quote(bench, await bench.send("send_attachment", message, attachment=file))
        assert await download(bench, found.attachments[0]) == file.data


async def test_no_quote_comes_from_another_chat_a_deleted_message_or_before_a_restart():
    async with Suite().bench() as bench:
        async with bench.serving():
            public, deleted, kept = [await bench.say("hi", place) for place in ("group", "dm", "dm")]
            await bench.driver.delete_said(deleted)
            assert [bool(await quote(bench, each.id)) for each in (public, deleted, kept)] == [
                False,
                False,
                True,
            ]
        async with bench.serving():
            assert await quote(bench, kept.id) is None


@pytest.mark.parametrize("context", [7, "wamid.1", [], {"id": 7}, {"id": ""}])
async def test_a_malformed_quote_does_not_cost_the_message(context):
    async with running() as bench:
        await bench.driver.post(bench.driver.message("why?", context=context))
        assert [(each.content, each.quoted) for each in bench.emitted] == [("why?", None)]


@pytest.mark.parametrize("mark", ["forwarded", "frequently_forwarded"])
async def test_a_forwarded_picture_is_not_the_senders_and_stays_a_forward_when_quoted(mark):
    async with running() as bench:
        context = {mark: True, "from": OWN_NUMBER, "id": "wamid.ours"}
        await bench.driver.post(bench.driver.media("image", "image/jpeg", b"JFIF", "/new", context=context))
        [message] = bench.emitted
        assert (message.content, message.attachments, message.mentions_bot) == ("", (), False)
        for found in (message.quoted, await quote(bench, message.id)):
            assert (found.content, found.sender_id, found.is_forward) == ("/new", None, True)
            assert await download(bench, found.attachments[0]) == b"JFIF"


async def test_an_edited_caption_keeps_its_picture_and_its_quote_and_waits_for_no_album():
    async with running() as bench:
        picture = bench.driver.media("image", "image/jpeg", b"JFIF", "a dog")
        body = {"type": "image", "image": picture["image"], "context": {"id": "wamid.earlier"}}
        await bench.driver.post(
            bench.driver.message({"original_message_id": picture["id"], "message": body}, "edit")
        )
        [edit] = bench.emitted
        assert (edit.content, edit.replaces, edit.batch_id) == ("a dog", picture["id"], None)
        assert (edit.quoted.id, await download(bench, edit.attachments[0])) == ("wamid.earlier", b"JFIF")


async def test_edits_have_their_own_times_store_nothing_and_are_quoted_as_the_latest():
    async with running() as bench:
        said, now = await bench.say("at 12", "group"), int(time.time())
        edits = [
            bench.driver.edit(said, text, timestamp=str(now + lag))
            for text, lag in (("at 14", 9), ("at 13", 4))
        ]
        await bench.driver.post(*edits)
        assert [each.timestamp.timestamp() - now for each in bench.emitted[1:]] == [9, 4]
        assert (await quote(bench, said.id, group_id=GROUP)).content == "at 14"
        assert not await bench.host.storage.items()


async def test_a_message_that_its_edit_overtook_is_read_as_edited():
    async with running() as bench:
        first = bench.driver.message("pay 1000")
        await bench.driver.post(bench.driver.edit(Said(USER, USER, first["id"]), "pay 10"), first)
        message = bench.emitted[-1]
        assert (message.id, message.replaces, message.content) == (first["id"], None, "pay 10")


async def test_pictures_and_videos_share_a_batch_and_nothing_else_waits():
    async with running() as bench:
        media = bench.driver.media
        await bench.driver.post(
            media("image", "image/jpeg", b"", "which is best?"),
            media("video", "video/mp4", b""),
            media("audio", "audio/ogg", b""),
            media("document", "application/pdf", b""),
            bench.driver.message("hi"),
        )
        picture, video, *others = (each.batch_id for each in bench.emitted)
        assert picture == video is not None
        assert others == [None] * 3


async def test_a_voice_note_is_audio():
    async with running() as bench:
        await bench.driver.post(bench.driver.media("audio", "audio/ogg; codecs=opus", b""))
        [file] = bench.emitted[0].attachments
        assert (file.media_type, file.is_audio) == ("audio/ogg", True)
