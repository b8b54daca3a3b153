"""Quotes, forwards, thread roots and edits in Teams, against the fake."""

import attrs
import pytest
from fake_msteams import BOT, CHANNEL, DM, GROUP, refusal
from msteams_driver import JUN, JUN_ID, block, mention_of, open_driver, quote_of

from channel_sdk import Quote, TemporaryError
from channel_sdk.testing import ChannelConformance

MENTION = mention_of(BOT, "Clawia")
MENTION_SPAN = '<span itemtype="http://schema.skype.com/Mention" itemscope="" itemid="0">Clawia</span>'

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Suite(ChannelConformance):
    plugin = "msteams"
    open_driver = staticmethod(open_driver)


running = Suite().running


async def quote(bench, message_id, preview="", **fields):
    await bench.driver.quote(message_id, preview, **fields)
    return await bench.quote_of(bench.emitted[-1])


async def test_a_remembered_message_is_quoted_whole_with_its_picture():
    async with running() as bench:
        fake, text = bench.driver.fake, "long " * 99 + "end"
        fake.pictures["p1"] = b"GIF89a"
        picture = {
            "contentType": "image/*",
            "contentUrl": f"{fake.service_url}v3/attachments/p1/views/original",
        }
        first = await bench.driver.write(GROUP, text, JUN, attachments=[picture])
        await bench.driver.quote(first.id, text)
        message = bench.emitted[-1]
        assert (message.quoted.content, message.quoted.sender_id, fake.lookups) == (text, JUN_ID, [])
        offered = {"attachment": message.quoted.attachments[0], "message": message, "max_bytes": 9}
        assert await bench.call("fetch_attachment", **offered) == b"GIF89a"


@pytest.mark.parametrize("field", ["aadObjectId", "objectId"])
async def test_any_node_gives_the_preview_of_an_unseen_message_with_the_id_that_a_block_uses(field):
    async with Suite().bench() as bench:
        bench.driver.fake.members[JUN["id"]] = {"id": JUN["id"], field: JUN_ID}
        async with bench.serving():
            await bench.driver.quote("17", "lunch at 12")
        assert bench.driver.fake.lookups == []
        async with bench.serving():
            assert await bench.quote_of(bench.emitted[0]) == Quote("lunch at 12", JUN_ID, "Jun", "17")
            assert await bench.fetch(bench.emitted[0], "18") is None


async def test_an_author_who_has_left_keeps_their_teams_id_and_an_outage_costs_the_quote():
    async with running() as bench:
        fake, author = bench.driver.fake, "29:gone/../?x"
        assert (await quote(bench, "17", "hi", senderId=author)).sender_id == author
        assert fake.lookups == [author]
        fake.refusals.append(refusal(503, "ServiceUnavailable"))
        with pytest.raises(TemporaryError):
            await quote(bench, "17", "hi")


@pytest.mark.parametrize(
    "fields",
    [{"isReplyDeleted": True}, {"validatedMessageReference": False}, {"senderName": 7}, {"preview": ["hi"]}],
)
async def test_a_deleted_unverified_or_malformed_preview_costs_only_the_quote(fields):
    async with running() as bench:
        activity = bench.driver.activity(text='<quoted messageId="17"/>why?')
        entity = quote_of("17", "hi")
        entity["quotedReply"] |= fields
        await bench.driver.post(activity | {"entities": [{"quotedReply": 7}, {"quotedReply": {}}, entity]})
        [message] = bench.emitted
        assert (message.content, await bench.quote_of(message)) == ("why?", None)


async def test_a_quote_is_as_last_edited_and_never_from_another_chat_or_a_deleted_message():
    async with running() as bench:
        private, deleted, edited = [await bench.say("at 12", place) for place in ("dm", "group", "group")]
        await bench.driver.delete_said(deleted)
        await bench.driver.edit_said(edited, "at 13")
        assert [await quote(bench, each.id) for each in (private, deleted)] == [None, None]
        assert (await quote(bench, edited.id, "at 12")).content == "at 13"


async def test_our_streamed_reply_is_quoted_as_it_ended_and_that_is_a_mention():
    async with running() as bench:
        message = await bench.hear("group")
        sent = await bench.send("send_message", message, text="draft")
        await bench.send("edit_message", message, message_id=sent, text="a &lt; b")
        assert await quote(bench, sent, senderId=None) == Quote("a < b", BOT, id=sent)
        assert bench.emitted[-1].mentions_bot


async def test_our_own_post_can_be_a_threads_root():
    async with running() as bench:
        sent = await bench.send("send_message", await bench.hear("thread"), text="disk full", thread_id=None)
        await bench.driver.write(CHANNEL, "why?", thread=sent)
        assert (await bench.fetch(bench.emitted[-1], sent)).content == "disk full"


@pytest.mark.parametrize(("text", "is_mention"), [("why?", False), ("<at>Clawia</at> why?", True)])
async def test_a_mention_counts_only_outside_the_quote(text, is_mention):
    async with running() as bench:
        await bench.driver.quote("17", "<at>Clawia</at> hello", text, [MENTION])
        [message] = bench.emitted
        assert (message.mentions_bot, message.mention_text) == (is_mention, "@Clawia" if is_mention else None)


@pytest.mark.parametrize("is_in_text", [False, True])
async def test_a_quoted_block_without_a_placeholder_leaves_the_content(is_in_text):
    async with running() as bench:
        first = await bench.driver.write(GROUP, "<at>Clawia</at> /new", JUN)
        markup = block("Reply", f"<strong>Jun</strong><p>{MENTION_SPAN} /new</p>", first.id) + "<p>why?</p>"
        text = markup if is_in_text else "Jun\r\n<at>Clawia</at> /new\r\nwhy?"
        await bench.driver.write(GROUP, text, markup=markup, entities=[MENTION])
        message = bench.emitted[-1]
        assert (message.content, message.mentions_bot) == ("why?", False)
        assert message.quoted == Quote("@Clawia /new", JUN_ID, "Jun", first.id)


@pytest.mark.parametrize(
    ("comment", "content"), [("", ""), (f"<p>{MENTION_SPAN}&nbsp;is &lt;b&gt; so?</p>", "@Clawia is <b> so?")]
)
async def test_all_of_a_forward_is_apart_from_its_comment(comment, content):
    async with running() as bench:
        inner = f"<blockquote><p>nested</p></blockquote><p>{MENTION_SPAN} yes<br>1234</p>"
        picture = {"contentType": "image/*", "contentUrl": f"{bench.driver.fake.service_url}v3/attachments/1"}
        entities = [MENTION, quote_of("17", "hi", senderId=BOT)]
        markup = block("Forward", inner) + comment
        await bench.driver.write(GROUP, "", markup=markup, entities=entities, attachments=[picture])
        [message] = bench.emitted
        assert (message.content, message.mentions_bot, message.attachments) == (content, bool(comment), ())
        assert (message.quoted.content, message.quoted.is_forward) == ("nested\n\n@Clawia yes\n1234", True)
        assert len(message.quoted.attachments) == 1


async def test_a_forward_that_is_never_closed_is_still_not_the_senders():
    async with running() as bench:
        await bench.driver.write(DM, "yes", markup=block("Forward", "yes").removesuffix("</blockquote>"))
        assert [(each.content, each.quoted.content) for each in bench.emitted] == [("", "yes")]


async def test_a_block_that_somebody_types_is_their_own_text():
    async with running() as bench:
        await bench.say(typed := block("Forward", "yes"))
        assert [(each.content, each.quoted) for each in bench.emitted] == [(typed, None)]


async def test_an_edit_may_add_the_mention_and_our_own_edits_are_passed_over():
    async with running() as bench:
        said = await bench.say("lunch?", "thread")
        fields = {"text": "<at>Clawia</at> lunch?", "entities": [MENTION]}
        edit = bench.driver.change(said, "messageUpdate", "editMessage", **fields)
        for activity in (edit, edit | {"from": {"id": BOT}}):
            await bench.driver.post(activity)
        _, message = bench.emitted
        assert (message.replaces, message.thread_id, message.mentions_bot) == (said.id, said.thread_id, True)


async def test_an_edit_has_its_own_time_and_a_message_that_it_overtook_is_read_as_edited():
    async with running() as bench:
        said = attrs.evolve(await bench.say("hi", "group"), id="1700000000000")
        edit = bench.driver.change(said, "messageUpdate", "editMessage", text="pay 10")
        await bench.driver.post(edit | {"timestamp": "2030-01-01T00:00:09Z"})
        await bench.driver.post(bench.driver.activity("message", said.chat_id, id=said.id, text="pay 1000"))
        _, edited, message = bench.emitted
        assert edited.timestamp.isoformat() == "2030-01-01T00:00:09+00:00"
        assert (message.id, message.replaces, message.content) == (said.id, None, "pay 10")
