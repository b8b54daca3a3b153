"""The webhook's signatures, and how events are read."""

import base64
import json
from datetime import UTC, datetime

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from fake_qqbot import BOT, CHANNEL, DM, GUILD, IN_GROUP, IN_GUILD, SECRET
from qqbot_driver import QqWebhookDriver, open_bench, signed

from channel_sdk import WebhookRequest

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def bench():
    async with open_bench(QqWebhookDriver) as bench, bench.serving():
        yield bench


async def read(bench, event, chat, content, **fields):
    """Return the message that an event becomes, if any."""
    bench.emitted.clear()
    response = await bench.driver.push(event, bench.driver.message(chat, content, **fields))
    assert (response.status, json.loads(response.body)) == (200, {"op": 12, "d": 0})
    return bench.emitted[0] if bench.emitted else None


CHECK = b'{"d":{"plain_token":"Arq0D5A61EgUu4OxUvOp","event_ts":"1725442341"},"op":13}'


async def check_address(secret):
    async with open_bench(QqWebhookDriver) as bench:
        bench.driver.fake.secret = secret
        async with bench.serving(app_secret=secret):
            return json.loads((await bench.deliver(signed(CHECK, secret))).body)


async def test_tencents_example_of_the_address_check_reproduces():
    assert await check_address("DG5g3B4j9X2KOErG") == {
        "plain_token": "Arq0D5A61EgUu4OxUvOp",
        "signature": "87befc99c42c651b3aac0278e71ada338433ae26fcb24307bdc5ad38c1adc2d0"
        "1bcfcadc0842edac85e85205028a1132afe09280305f13aa6909ffc2d652c706",
    }


async def test_tencents_example_of_a_public_key_reproduces():
    published = "215 195 98 254 120 174 248 31 242 50 135 180 147 98 139 93"
    published += " 176 42 60 79 227 11 33 94 77 25 96 155 93 118 103 58"
    key = Ed25519PublicKey.from_public_bytes(bytes(map(int, published.split())))
    answer = await check_address("naOC0ocQE3shWLAfffVLB1rhYPG7")
    key.verify(bytes.fromhex(answer["signature"]), b"1725442341Arq0D5A61EgUu4OxUvOp")


async def test_nothing_is_signed_for_a_request_that_qq_did_not_sign(bench, caplog):
    headers = signed(CHECK).headers
    for forged in ({}, signed(CHECK, SECRET[::-1]).headers, {**headers, "x-signature-timestamp": "1"}):
        response = await bench.deliver(WebhookRequest("POST", forged, CHECK))
        assert (response.status, response.body) == (401, b"bad signature")
    assert caplog.text.count("check `app_secret`") == 1


@pytest.mark.parametrize("body", [b"", b"\xff", b"[]", b"{}", b'{"op": 13}'])
async def test_signed_body_that_is_no_payload_is_refused(bench, body):
    assert (await bench.deliver(signed(body))).status == 400


@pytest.mark.parametrize(
    "fault", [{"author": {}}, {"id": None}, {"group_openid": "../x"}, {"mentions": [1]}, {"attachments": "x"}]
)
async def test_unreadable_event_is_acknowledged_and_logged(bench, caplog, fault):
    assert await read(bench, "GROUP_AT_MESSAGE_CREATE", IN_GROUP, "hello", **fault) is None
    assert "skipped an unreadable" in caplog.text


async def test_other_events_trigger_nothing(bench):
    assert await read(bench, "FRIEND_ADD", DM, "hello") is None


@pytest.mark.parametrize(
    ("written", "time"),
    [
        ("2023-11-06T13:37:18+08:00", datetime(2023, 11, 6, 5, 37, 18, tzinfo=UTC)),
        ("2023-11-06T13:37:18", None),
        (1699249038, None),
    ],
)
async def test_time_is_qqs_if_it_is_readable(bench, written, time):
    assert (await read(bench, "C2C_MESSAGE_CREATE", DM, "hello", timestamp=written)).timestamp == time


async def test_guild_markup_becomes_readable(bench):
    content = f"<@!{BOT['id']}> ask <@77> if a &lt;@77&gt; &amp;lt; ?x&copy=1"
    fields = {"mentions": [BOT, {"id": "77", "username": "Jun"}], "member": {"nick": "玛拉"}}
    message = await read(bench, "AT_MESSAGE_CREATE", IN_GUILD, content, **fields)
    assert message.content == "@Clawia ask @Jun if a <@77> &lt; ?x&copy=1"
    assert (message.mention_text, message.sender_name) == ("@Clawia", "玛拉")
    assert message.metadata == {"workspace_id": GUILD}


async def test_faces_become_their_names(bench):
    name = base64.b64encode('{"text":"微笑"}'.encode()).decode()
    content = f'<faceType=1,faceId="14",ext="{name}"> <faceType=6,faceId="0",ext="x">'
    assert (await read(bench, "C2C_MESSAGE_CREATE", DM, content)).content == "[微笑] [emoji]"


async def test_files_get_a_media_type(bench):
    kinds = {"a.jpg": "image/jpeg", "b.pdf": "file", "c": "file", "d.amr": "voice"}
    files = [{"filename": name, "content_type": kind, "url": "localhost/x"} for name, kind in kinds.items()]
    message = await read(bench, "C2C_MESSAGE_CREATE", DM, "", attachments=files)
    types = [file.media_type for file in message.attachments]
    assert types == ["image/jpeg", "application/pdf", "application/octet-stream", "audio/silk"]


async def test_group_talk_mentions_the_bot_only_by_name(bench):
    async def talk(content, *mentions, **fields):
        return await read(bench, "GROUP_MESSAGE_CREATE", IN_GROUP, content, mentions=mentions, **fields)

    you = {"scope": "single", "id": "D4D4", "username": "小爪", "is_you": True}
    message = await talk("<@D4D4> hello", you)
    assert (message.content, message.mention_text, message.mentions_bot) == ("@小爪 hello", "@小爪", True)
    assert not (await talk("hello")).mentions_bot
    assert not (await talk("<@D4D4> hello", you | {"is_you": False})).mentions_bot
    assert not (await talk("hello", {"scope": "all", "username": "全体成员", "is_you": True})).mentions_bot
    assert await talk("perhaps an echo", is_bot=True) is None
    assert (await talk("<@D4D4> hello", you, is_bot=True)).is_bot


async def test_quote_of_the_bot_is_a_mention(bench):
    await bench.reply(await bench.hear("group"), "quotable")
    for index, mentions in [(bench.driver.fake.sent[0].ref_idx, True), ("REFIDX_other==", False)]:
        scene = {"ext": ["msg_idx=REFIDX_new==", f"ref_msg_idx={index}"]}
        message = await read(bench, "GROUP_MESSAGE_CREATE", IN_GROUP, "why?", message_scene=scene)
        assert message.mentions_bot is mentions


async def test_recalled_guild_message_leaves_the_buffer(bench):
    await bench.driver.push("MESSAGE_DELETE", {"message": {"channel_id": CHANNEL, "id": "08ab"}})
    assert bench.host.forgotten_messages == [(IN_GUILD, "08ab")]
