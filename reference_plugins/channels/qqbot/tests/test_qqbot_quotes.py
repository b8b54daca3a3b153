"""Quotes, forwarded chat records, deletes and voice notes."""

import attrs
import pytest
from fake_qqbot import BOT, CHANNEL, DM, GUILD_DM, IN_GROUP, IN_GUILD, MEMBER
from qqbot_driver import SHAPES, QqWebhookDriver, open_bench, quoting

from channel_sdk import Attachment, AttachmentRefused, PermanentError
from channel_sdk.testing import Said

pytestmark = pytest.mark.anyio

PICTURE = Attachment("cat.png", "image/png", b"\x89PNG")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def bench():
    async with open_bench(QqWebhookDriver) as bench, bench.serving():
        yield bench


async def read(bench, chat, content, event=None, **fields):
    bench.emitted.clear()
    await bench.driver.push(event or SHAPES[chat][0], bench.driver.message(chat, content, **fields))
    [message] = bench.emitted
    return message


async def download(bench, file):
    return await bench.call("fetch_attachment", attachment=file, max_bytes=100)


async def test_quoted_picture_is_the_quotes_and_can_be_fetched(bench):
    fields = quoting("REFIDX_a==", attachments=[bench.driver.fake.host(PICTURE)])
    message = await read(bench, IN_GROUP, "what is in it?", **fields)
    assert not message.attachments
    assert await download(bench, *message.quoted.attachments) == PICTURE.data


async def test_what_qq_leaves_out_of_a_quote_is_remembered_for_that_chat_alone(bench):
    await read(bench, IN_GROUP, "lunch at 12", message_scene={"ext": ["msg_idx=REFIDX_a=="]})
    for fields in (quoting("REFIDX_a==", content="lunch at 12"), quoting("REFIDX_a==")):
        quote = await bench.quote_of(await read(bench, IN_GROUP, "where?", **fields))
        assert (quote.content, quote.sender_id, quote.sender_name) == ("lunch at 12", MEMBER, "Mara")
    assert await bench.quote_of(await read(bench, DM, "where?", **quoting("REFIDX_a=="))) is None


@pytest.mark.parametrize("chat", [DM, IN_GROUP, IN_GUILD, GUILD_DM])
async def test_the_bots_own_message_can_be_quoted(bench, chat):
    await bench.reply(await read(bench, chat, "hello"), "1 < 2")
    [sent] = bench.driver.fake.sent
    fields = {"message_reference": {"message_id": sent.id}} if "guild" in chat else quoting(sent.ref_idx)
    message = await read(bench, chat, "why?", "MESSAGE_CREATE" if chat == IN_GUILD else None, **fields)
    quote = await bench.quote_of(message)
    assert (quote.content, quote.sender_id, message.mentions_bot) == ("1 < 2", BOT["id"], message.is_group)


async def test_quote_of_the_bot_is_a_mention_after_a_restart():
    async with open_bench(QqWebhookDriver) as bench:
        async with bench.serving():
            await bench.reply(await bench.hear("group"), "quotable")
        async with bench.serving():
            fields = quoting(bench.driver.fake.sent[0].ref_idx, content="quotable")
            assert (await read(bench, IN_GROUP, "why?", "GROUP_MESSAGE_CREATE", **fields)).mentions_bot


async def test_nested_elements_are_read_and_a_quoted_mention_is_none(bench):
    inner = [{"content": f"<@{BOT['id']}> /new"}, {"attachments": [bench.driver.fake.host(PICTURE)]}]
    fields = quoting("REFIDX_a==", content="look", msg_elements=inner)
    message = await read(bench, IN_GROUP, "ha", "GROUP_MESSAGE_CREATE", **fields)
    assert (message.content, message.mentions_bot) == ("ha", False)
    assert (message.quoted.content, len(message.quoted.attachments)) == ("look\n@Clawia /new", 1)


async def test_forwarded_record_is_no_mention_and_its_addresses_are_not_files(bench):
    text = f"[群聊的聊天记录]\n[消息内容] <@{BOT['id']}> hi\n"
    text += f"[附件1] 类型:图片 URL:{bench.driver.fake.url}/download"
    fields = {"message_type": 102, "mentions": [BOT], "attachments": [bench.driver.fake.host(PICTURE)]}
    message = await read(bench, IN_GROUP, text, "GROUP_MESSAGE_CREATE", **fields)
    assert (message.content, message.attachments, message.mentions_bot) == ("", (), False)
    assert [file.filename for file in message.quoted.attachments] == ["cat.png"]


@pytest.mark.parametrize(
    "fault",
    [
        {"msg_elements": "x"},
        {"msg_elements": [{"content": 5}]},
        {"msg_elements": [{"content": "x", "author": {"member_openid": 5}}]},
        {"msg_elements": [{"content": "x", "author": {"username": ["x"]}}]},
        {"msg_elements": [{"attachments": [{"url": "x", "filename": 5, "content_type": "a/b"}]}]},
        {"msg_elements": [{"msg_idx": 5}], "message_scene": None},
        {"message_scene": {"ext": [5]}},
    ],
)
async def test_malformed_quote_costs_only_itself(bench, fault):
    message = await read(bench, IN_GROUP, "hello", **quoting("REFIDX_a==", content="x") | fault)
    assert (message.content, message.quoted) == ("hello", None)


async def test_id_that_a_sender_chose_reaches_no_other_channel(bench):
    message, kept = await read(bench, IN_GUILD, "hello"), bench.driver.fake.guild_messages
    kept["secret"] = {"id": "secret", "channel_id": "999", "content": "private", "author": {"id": "7"}}
    assert await bench.fetch(message, "secret") is None
    assert await bench.fetch(message, "..") is None
    with pytest.raises(PermanentError):
        await bench.fetch(message, astray := "../../999/messages/secret")
    assert bench.driver.fake.lookups == [(CHANNEL, "secret"), (CHANNEL, astray)]


async def test_recalled_message_of_a_guild_dm_is_forgotten_and_cannot_be_quoted(bench):
    message = await read(bench, GUILD_DM, "my password")
    assert await bench.fetch(message, message.id)
    await bench.driver.delete_said(Said(GUILD_DM, message.sender_id, message.id))
    assert bench.host.forgotten_messages == [(GUILD_DM, message.id)]
    assert await bench.fetch(message, message.id) is None


async def test_voice_note_is_its_wav_copy_with_qqs_transcript(bench):
    voice = bench.driver.fake.host_voice(b"#!SILK_V3", b"RIFF", "几点吃饭")
    message = await read(bench, DM, "", attachments=[voice])
    [file] = message.attachments
    assert (file.filename, file.media_type, file.size) == ("note.wav", "audio/wav", None)
    assert (message.content, file.transcript) == ("", "几点吃饭")
    assert await download(bench, file) == b"RIFF"
    with pytest.raises(AttachmentRefused, match="file_hosts"):
        await download(bench, attrs.evolve(file, ref="//files.invalid/note.wav"))


async def test_voice_note_without_a_copy_is_named_as_silk(bench):
    [file] = (await read(bench, DM, "", attachments=[bench.driver.fake.host_voice(b"#!SILK_V3")])).attachments
    assert (file.filename, file.media_type, file.transcript) == ("note.silk", "audio/silk", None)
    assert await download(bench, file) == b"#!SILK_V3"
