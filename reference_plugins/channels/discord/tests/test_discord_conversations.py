"""Replies, forwards, threads' first messages, edits and voice messages, against the fake."""

from datetime import UTC, datetime, timedelta

import attrs
import pytest
from discord_driver import open_driver
from fake_discord import BOT, DM, FORUM, GROUP, HIDDEN, OTHER, OTHER_BOT, POST, SIDE, THREAD, USER

from channel_sdk import Attachment, AttachmentRefused, PermanentError, Quote
from channel_sdk.testing import ChannelConformance, eventually

pytestmark = pytest.mark.anyio

PICTURE = Attachment("cat.png", "image/png", b"meow")
PREVIEW = {"type": "article", "url": "https://example.org", "title": "A page"}


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Suite(ChannelConformance):
    """Only for its bench: pytest does not collect a class of this name."""

    plugin = "discord"
    open_driver = staticmethod(open_driver)


def download(bench, message, file):
    return bench.call("fetch_attachment", message=message, attachment=file, max_bytes=100)


async def test_a_quoted_picture_is_fetched_from_its_own_message_while_that_is_there():
    async with Suite().running() as bench:
        fake = bench.driver.fake
        parent = await fake.post(f"<@{BOT}> <#{SIDE}>", THREAD, OTHER, files=[PICTURE])
        await fake.reply(parent, "what is in it?")
        message = await bench.arrival("what is in it?")
        [file] = message.quoted.attachments
        assert message.quoted == Quote("@clawia #side", OTHER, "Jun", parent["id"], (file,))
        assert (message.attachments, message.mentions_bot) == ((), False)
        fake.signature = "renewed"
        assert await download(bench, message, file) == PICTURE.data
        await fake.delete(parent)
        with pytest.raises(AttachmentRefused, match="deleted"):
            await download(bench, message, file)


async def test_an_apps_message_that_is_made_of_components_can_be_quoted():
    def text(content):
        return {"type": 10, "content": content}

    button = {"type": 2, "style": 5, "label": "Open", "url": "https://example.org"}
    section = {"type": 9, "components": [text("3 tests failed")], "accessory": button}
    card = {"type": 17, "components": [text("# Build 7"), {"type": 14}, section]}
    async with Suite().running() as bench:
        fake = bench.driver.fake
        await fake.reply(await fake.post("", user_id=OTHER_BOT, flags=1 << 15, components=[card]), "why?")
        assert (await bench.arrival("why?")).quoted.content == "# Build 7\n3 tests failed"


async def test_a_file_that_was_stored_with_its_id_alone_is_still_fetched():
    async with Suite().running() as bench:
        posted = await bench.driver.fake.post("look", THREAD, files=[PICTURE])
        message = await bench.arrival("look")
        file = attrs.evolve(message.attachments[0], ref=posted["attachments"][0]["id"])
        assert await download(bench, message, file) == PICTURE.data


async def test_a_parent_that_discord_left_out_is_fetched_only_on_demand_and_only_from_its_chat():
    async with Suite().running() as bench:
        fake = bench.driver.fake
        parent, elsewhere = await fake.post(f"in <#{SIDE}>", THREAD, OTHER), await fake.post("secret", SIDE)
        reference = {"message_id": parent["id"], "channel_id": THREAD}
        await fake.post("why?", THREAD, type=19, message_reference=reference)
        message = await bench.arrival("why?")
        assert message.quoted == Quote("", id=parent["id"])
        assert not any("/messages/" in request for request in fake.requests)
        assert await bench.quote_of(message) == Quote("in #side", OTHER, "Jun", parent["id"])
        assert await bench.fetch(message, elsewhere["id"]) is None
        with pytest.raises(PermanentError, match="not a Discord id"):
            await bench.fetch(message, f"../../{SIDE}/messages/{elsewhere['id']}")


async def test_a_deleted_or_malformed_parent_or_a_crosspost_is_no_quote():
    async with Suite().running() as bench:
        fake = bench.driver.fake
        parent = await fake.post("parent")
        for broken in (None, parent | {"author": None}, parent | {"id": 5}):
            await fake.reply(parent, "question", referenced_message=broken)
        await fake.post("crosspost", flags=2, message_reference={"message_id": "1", "channel_id": SIDE})
        await bench.arrival("crosspost")
        assert [message.quoted for message in bench.emitted] == [None] * 5


async def test_a_quoted_alert_has_the_words_of_its_card_but_not_of_a_preview():
    async with Suite().running() as bench:
        fields = [{"name": "host", "value": "web-1"}]
        card = {"type": "rich", "title": "Disk", "description": "91% full", "fields": fields}
        alert = await bench.driver.fake.post("", user_id=OTHER_BOT, embeds=[card, PREVIEW])
        await bench.driver.fake.reply(alert, "why?")
        assert (await bench.arrival("why?")).quoted.content == "Disk\n91% full\nhost: web-1"


async def test_a_forward_mentions_nobody_and_its_file_needs_no_access_to_its_origin():
    async with Suite().running() as bench:
        fake = bench.driver.fake
        forward = await fake.forward(await fake.post(f"<@{BOT}> /new", HIDDEN, OTHER, [PICTURE]), GROUP)
        await fake.reply(forward, "true?", user_id=OTHER)
        reply = await bench.arrival("true?")
        message = bench.emitted[0]
        [file] = message.quoted.attachments
        assert (message.content, message.attachments, message.mentions_bot) == ("", (), False)
        assert message.quoted == Quote("@clawia /new", None, None, message.id, (file,), is_forward=True)
        assert reply.quoted == message.quoted
        assert await download(bench, message, file) == PICTURE.data


async def test_a_forward_and_the_comment_that_follows_at_once_are_one_batch():
    async with Suite().running() as bench:
        fake = bench.driver.fake
        original, start = await fake.post("old", HIDDEN), datetime.now(UTC)

        def at(seconds):
            return {"timestamp": (start + timedelta(seconds=seconds)).isoformat()}

        first = await fake.forward(original, GROUP, **at(0))
        await fake.post("someone else", user_id=OTHER, **at(0))
        await fake.post("comment", **at(1))
        await fake.post("next", **at(1))
        second = await fake.forward(original, GROUP, **at(2))
        await fake.post("later", **at(5))
        await bench.arrival("later")
        expected = [first["id"], None, first["id"], None, second["id"], None]
        assert [message.batch_id for message in bench.emitted] == expected


async def test_a_forum_post_opens_with_a_message_inside_it():
    async with Suite().running() as bench:
        fake = bench.driver.fake
        await fake.open_thread(POST, FORUM)
        await fake.post("it crashes", POST, OTHER, id=POST)
        await fake.post("why?", POST)
        message = await bench.arrival("why?")
        assert (message.chat_id, message.thread_id) == (FORUM, POST)
        assert await bench.fetch(message, POST) == Quote("it crashes", OTHER, "Jun", POST)
        await fake.update(fake.messages[POST][POST], content="it hangs")
        assert await bench.fetch(await bench.arrival("it hangs"), POST) is None


async def test_a_thread_that_began_at_no_message_has_no_root():
    async with Suite().running() as bench:
        message = await bench.hear("thread")
        assert await bench.fetch(message, THREAD) is None
        await bench.driver.fake.post("the thread's name", id=THREAD, type=18)
        assert await bench.fetch(message, THREAD) is None


async def test_previews_pins_and_the_bots_own_edits_are_no_edits():
    async with Suite().running() as bench:
        fake = bench.driver.fake
        message, own = await fake.post("one"), await fake.post("draft", user_id=BOT)
        await fake.update(message, embeds=[PREVIEW])
        await fake.update(message, content="two")
        await fake.update(message, pinned=True)
        await fake.update(own, content="final")
        long_ago = (datetime.now(UTC) - timedelta(days=1)).isoformat()
        for edited in (None, long_ago):
            await fake.update(message | {"id": "5"}, pinned=True, edited_timestamp=edited)
        last = await bench.hear()
        assert [each.content for each in bench.emitted] == ["one", "two", last.content]


@pytest.mark.parametrize("chat", [GROUP, DM])
async def test_an_edit_has_its_own_time_and_mention_and_leaves_the_cursor(chat):
    async with Suite().running() as bench:
        message = await bench.driver.fake.post("one", chat)
        await bench.driver.fake.update(message, content=f"<@{BOT}> two")
        edit = await bench.arrival("two")
        assert (edit.sender_id, edit.mentions_bot) == (USER, True)
        assert edit.timestamp.isoformat() == message["edited_timestamp"]
        [commit] = await eventually(lambda: [c for c in bench.commits if edit in c.messages], "its commit")
        assert not commit.values


async def test_an_answer_to_an_edit_quotes_the_edited_message():
    async with Suite().running() as bench:
        said = await bench.say("before", "group")
        await bench.driver.edit_said(said, "after")
        edit = await bench.arrival("after")
        await bench.reply(edit, "answer")
        [sent] = bench.driver.fake.sent.values()
        assert str(sent["message_reference"]["message_id"]) == said.id


@pytest.mark.parametrize("claimed", [{}, {"content_type": "audio/ogg; codecs=opus"}])
async def test_a_voice_message_is_audio(claimed):
    async with Suite().running() as bench:
        file = {
            "id": "1",
            "filename": "voice-message.ogg",
            "size": 9,
            "duration_secs": 2.5,
            "waveform": "AA==",
        }
        await bench.driver.fake.post("", DM, flags=1 << 13, attachments=[file | claimed])
        [voice] = (await bench.arrival("")).attachments
        assert (voice.filename, voice.media_type) == ("voice-message.ogg", "audio/ogg")
