"""Quotes, edits, albums and recordings on LINE, against the fake."""

import pytest
from fake_line import BOT, GROUP, OTHER_USER, USER
from line_driver import DM, IN_GROUP, OTHER_IN_GROUP, open_driver

from channel_sdk import Quote
from channel_sdk.testing import ChannelConformance

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Suite(ChannelConformance):
    plugin = "line"
    open_driver = staticmethod(open_driver)


running = Suite().running


async def quote(bench, message_id, source=IN_GROUP):
    await bench.driver.post(bench.driver.message(source, text="why?", quotedMessageId=message_id))
    return await bench.quote_of(bench.emitted[-1])


async def test_each_piece_of_our_reply_can_be_quoted():
    async with running() as bench:
        await bench.reply(await bench.hear(), "one", "two")
        ids = [id for _, id, _ in bench.driver.fake.sent]
        assert [await quote(bench, id, DM) for id in ids] == [
            Quote("one", BOT, "Ada", ids[0]),
            Quote("two", BOT, "Ada", ids[1]),
        ]


async def test_a_quoted_picture_can_be_fetched():
    async with running() as bench:
        await bench.driver.post(bench.driver.picture(b"JFIF", OTHER_IN_GROUP))
        found = await quote(bench, bench.emitted[0].id)
        assert (found.sender_id, bench.emitted[-1].attachments) == (OTHER_USER, ())
        assert await bench.call("fetch_attachment", attachment=found.attachments[0], max_bytes=9) == b"JFIF"


async def test_no_quote_comes_from_another_chat_an_unsent_message_or_before_a_restart():
    async with Suite().bench() as bench:
        async with bench.serving():
            private, unsent, kept = [await bench.say("hi", place) for place in ("dm", "group", "group")]
            await bench.driver.delete_said(unsent)
            assert [bool(await quote(bench, each.id)) for each in (private, unsent, kept)] == [
                False,
                False,
                True,
            ]
        async with bench.serving():
            assert await quote(bench, kept.id) is None


@pytest.mark.parametrize("wrong", [7, "", None, ["1"], {"id": 7, "index": "1"}])
async def test_a_malformed_quote_or_set_does_not_cost_the_message(wrong):
    async with running() as bench:
        text = bench.driver.message(IN_GROUP, text="why?", quotedMessageId=wrong)
        await bench.driver.post(text, bench.driver.picture(b"", imageSet=wrong))
        assert [(each.quoted, each.batch_id) for each in bench.emitted] == [(None, None)] * 2


async def test_an_edit_that_adds_the_mention_is_answered_with_its_own_reply_token():
    async with running() as bench:
        said = await bench.say("lunch?", "group")
        mention = {"mentionees": [{"type": "user", "index": 0, "length": 4, "isSelf": True}]}
        event = bench.driver.edit(said.id, "@Ada lunch?", mention=mention) | {"timestamp": 2_000}
        await bench.driver.post(event, event)
        _, edit, again = bench.emitted
        assert (edit.mentions_bot, edit.mention_text, edit.timestamp.timestamp()) == (True, "@Ada", 2)
        assert again.id == edit.id != said.id
        await bench.reply(edit, "at 12")
        [(way, body)] = bench.driver.fake.requests
        assert (way, body["replyToken"]) == ("reply", event["replyToken"])


async def test_edits_have_their_own_times_store_nothing_and_are_quoted_as_the_latest():
    async with running() as bench:
        said = await bench.say("at 12", "group")
        time = round(bench.emitted[0].timestamp.timestamp() * 1000)
        older = bench.driver.edit(said.id, "at 13") | {"timestamp": time + 1}
        await bench.driver.post(bench.driver.edit(said.id, "at 14") | {"timestamp": time + 2}, older)
        assert bench.emitted[1].timestamp > bench.emitted[2].timestamp
        assert (await quote(bench, said.id)).content == "at 14"
        assert not await bench.host.storage.items()


async def test_a_message_that_its_edit_overtook_is_read_as_edited():
    async with running() as bench:
        first = bench.driver.message(IN_GROUP, text="pay 1000")
        mention = {"mentionees": [{"type": "user", "index": 0, "length": 4, "isSelf": True}]}
        await bench.driver.post(
            bench.driver.edit(first["message"]["id"], "@Ada pay 10", mention=mention), first
        )
        message = bench.emitted[-1]
        assert (message.content, message.replaces, message.mentions_bot) == ("@Ada pay 10", None, True)
        assert message.metadata["reply_token"] == first["replyToken"]


async def test_a_sender_with_no_id_can_edit_their_message():
    async with running() as bench:
        nobody = {"type": "group", "groupId": GROUP}
        await bench.driver.post(bench.driver.message(nobody, text="at 12"))
        await bench.driver.post(bench.driver.edit(bench.emitted[0].id, "at 13") | {"source": nobody})
        original, edit = bench.emitted
        assert edit.sender_id == original.sender_id != USER


async def test_only_the_pictures_of_one_set_share_a_batch_and_their_names_give_the_order():
    async with running() as bench:
        driver = bench.driver
        old_client = driver.picture(b"", imageSet={"id": "another"})
        await driver.post(*reversed(driver.album(b"a", b"b")), old_client, driver.picture(b""))
        second, first, *others = bench.emitted
        assert first.batch_id == second.batch_id is not None
        assert [each.batch_id for each in others] == ["another", None]
        names = [each.attachments[0].filename for each in bench.emitted]
        assert names == ["image-2.jpg", "image-1.jpg", "image.jpg", "image.jpg"]


async def test_a_voice_note_is_audio_and_is_fetched_once_it_is_prepared():
    async with running() as bench:
        fake, fields = bench.driver.fake, {"contentProvider": {"type": "line"}, "duration": 900}
        await bench.driver.post(bench.driver.message(kind="audio", **fields))
        [message], [file] = bench.emitted, bench.emitted[0].attachments
        assert (file.filename, file.media_type, message.batch_id) == ("audio.m4a", "audio/mp4", None)
        fake.contents[message.id], fake.preparation[message.id] = b"ftyp", ["succeeded"]
        assert await bench.call("fetch_attachment", attachment=file, max_bytes=9) == b"ftyp"
