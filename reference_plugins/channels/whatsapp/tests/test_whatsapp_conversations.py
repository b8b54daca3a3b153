"""Quotes, forwards, edits, albums and voice notes on WhatsApp, against the fake."""

import time

import pytest
from fake_whatsapp import GROUP, OTHER_USER, OWN_NUMBER, PHONE
from whatsapp_driver import open_driver

from channel_sdk import Quote
from channel_sdk.testing import ChannelConformance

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


async def test_the_answer_to_an_edit_names_the_original():
    async with running() as bench:
        fake, ids = bench.driver.fake, []
        for place in ("dm", "group"):
            await bench.driver.edit_said(said := await bench.say("at 12", place), "at 13")
            await bench.send("send_typing", bench.emitted[-1])
            await bench.reply(bench.emitted[-1], "noted")
            ids.append(said.id)
        assert [*fake.marked_read, fake.sent[-1][2]["context"]["message_id"]] == ids


async def test_an_edit_that_was_overtaken_is_passed_over_also_on_another_node():
    async with Suite().bench() as bench:
        async with bench.serving():
            said = await bench.say("at 12", "group")
            older = bench.driver.edit(said, "at 13", timestamp=str(int(time.time()) - 5))
            await bench.driver.post(bench.driver.edit(said, "at 14"), older)
            assert (await quote(bench, said.id, group_id=GROUP)).content == "at 14"
        async with bench.serving():
            await bench.driver.post(older)
        assert [each.content for each in bench.holding("at")] == ["at 12", "at 14"]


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


@pytest.mark.parametrize(
    ("media_type", "filename"),
    [("audio/ogg; codecs=opus", "audio.ogg"), ("audio/mp4", "audio.m4a"), ("audio/mpeg", "audio.mp3")],
)
async def test_a_recording_has_the_extension_of_its_format(media_type, filename):
    async with running() as bench:
        await bench.driver.post(bench.driver.media("audio", media_type, b""))
        [file] = bench.emitted[0].attachments
        assert (file.filename, file.is_audio) == (filename, True)
