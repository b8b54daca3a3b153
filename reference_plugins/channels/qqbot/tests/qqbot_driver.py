"""The people on the fake QQ, heard over its WebSocket or by webhook."""

import html
import json
import time
import uuid
from contextlib import asynccontextmanager
from datetime import datetime, timedelta, timezone
from itertools import cycle, islice
from types import MappingProxyType

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from fake_qqbot import (
    APP_ID,
    BOT,
    CHANNEL,
    DM,
    DM_GUILD,
    GROUP,
    GUILD,
    GUILD_DM,
    GUILD_USER,
    IN_GROUP,
    IN_GUILD,
    MEMBER,
    PING,
    SECRET,
    USER,
    FakeQq,
)

from channel_sdk import Attachment, WebhookRequest
from channel_sdk.testing import ChannelConformance, Driver, Said, Seen, WebhookDriver, eventually

#: For each chat: its event, the sender's field and id, and the fields that name the chat.
SHAPES = {
    DM: ("C2C_MESSAGE_CREATE", "user_openid", USER, {}),
    IN_GROUP: ("GROUP_AT_MESSAGE_CREATE", "member_openid", MEMBER, {"group_openid": GROUP}),
    IN_GUILD: ("AT_MESSAGE_CREATE", "id", GUILD_USER, {"guild_id": GUILD, "channel_id": CHANNEL}),
    GUILD_DM: ("DIRECT_MESSAGE_CREATE", "id", GUILD_USER, {"guild_id": DM_GUILD, "channel_id": "100011"}),
}
LACKS = {
    "threads": "QQ has none",
    "idle_talk": "unless a group allows more, a bot hears only its mentions",
    "own_messages": "a bot cannot mention itself",
    "claimed_times": "a sender gives no time",
    "thread_roots": "QQ has no threads",
    "edits": "QQ has none",
}
OUTSIDE_GUILDS = {"deletes": "only guilds report them"}


def quoting(index, **element):
    """Return the fields by which a message in a DM or group quotes another."""
    scene = {"source": "default", "ext": [f"ref_msg_idx={index}", f"msg_idx=REFIDX_{uuid.uuid4().hex}=="]}
    return {"message_type": 103, "message_scene": scene, "msg_elements": [{"msg_idx": index, **element}]}


def key_of(secret):
    return Ed25519PrivateKey.from_private_bytes(bytes(islice(cycle(secret.encode()), 32)))


def signed(body, secret=SECRET):
    now = str(int(time.time()))
    signature = key_of(secret).sign(now.encode() + body).hex()
    return WebhookRequest("POST", {"x-signature-ed25519": signature, "x-signature-timestamp": now}, body)


class QqDriver(Driver):
    lacks = MappingProxyType(LACKS | OUTSIDE_GUILDS | {"webhooks": "events come over a WebSocket"})
    wrong_credentials = MappingProxyType({"app_secret": "revokedQqSecret7Zp3Vd8Ks1"})
    missing_chat_id = "group:" + "0" * 32
    speaks_first = False  # The fake's bot has no leave to send active messages.
    mass_mention = '@everyone <qqbot-at-everyone /> <@!1234> <qqbot-at-user id="1234" /> &lt;@1234&gt;'
    chats = MappingProxyType({"dm": DM, "group": IN_GROUP})

    def __init__(self, fake):
        self.fake = fake

    @property
    def settings(self):
        urls = {"api_url": self.fake.url, "token_url": f"{self.fake.url}/app/getAppAccessToken"}
        return {"app_id": APP_ID, "app_secret": SECRET, "typing": True, "file_hosts": [], **urls}

    async def wait_until_listening(self):
        await eventually(lambda: self.fake.gateway.is_listening, "a session")

    def message(self, chat, content, is_bot=False, **fields):
        """Return the data of an event that the fake takes replies to."""
        _, sender_field, sender, where = SHAPES[chat]
        return {
            "id": self.fake.hear(chat),
            "author": {sender_field: sender, "username": "Mara", "bot": is_bot},
            "content": content,
            "timestamp": datetime.now(timezone(timedelta(hours=8))).isoformat(timespec="seconds"),
            **where,
            **fields,
        }

    async def push(self, event, data):
        await self.fake.gateway.dispatch(event, data)

    async def say(self, text, *, place="dm", speaker="user", mention=False, file=None, **fields):
        chat = self.chats[place]
        fields |= {"attachments": [self.fake.host(file)]} if file else {}
        assert mention or place == "dm", "the bot would not hear it"
        if chat in (IN_GUILD, GUILD_DM):
            text = html.escape(text, quote=False)
        if chat == IN_GUILD:
            text, fields["mentions"] = f"<@!{BOT['id']}> {text}", [BOT]
        data = self.message(chat, f" {text}" if chat == IN_GROUP else text, speaker == "bot", **fields)
        event, _, sender, _ = SHAPES[chat]
        await self.push(event, data)
        return Said(chat, sender, data["id"])

    async def say_quoting(self, text, original):
        author = {"member_openid": "E5" * 16, "username": "Jun"}
        fields = quoting(f"REFIDX_{uuid.uuid4().hex}==", content=original, author=author)
        return Said(IN_GROUP, "E5" * 16), await self.say(text, place="group", mention=True, **fields)

    async def say_forwarding(self, original):
        record = f"[群聊的聊天记录]\n=== 消息 1 ===\n[消息内容] {original}\n[发送者] Jun"
        return await self.say(record, message_type=102)

    async def delete_said(self, said):
        event = {IN_GUILD: "PUBLIC_MESSAGE_DELETE", GUILD_DM: "DIRECT_MESSAGE_DELETE"}[said.chat_id]
        user = {"id": said.sender_id}
        message = {"id": said.id, "author": user, **SHAPES[said.chat_id][3]}
        await self.push(event, {"message": message, "op_user": user})

    async def seen(self, chat_id):
        return [
            Seen(
                sent.text,
                files=[sent.file] if sent.file else [],
                pings=PING.findall(sent.body.get("content", "")),
            )
            for sent in self.fake.sent
            if sent.chat == chat_id
        ]

    async def throttle(self, seconds):
        self.fake.refusals["send"].append((429, {"message": "too many requests"}))

    async def drop_link(self):
        await self.fake.drop_links()

    async def simulate_outage(self):
        self.fake.refusals["send"].append((503, {}))

    async def say_malformed(self):
        chat = self.chats["dm"]
        await self.push(SHAPES[chat][0], self.message(chat, "from nobody", author={}))


class GuildDriver(QqDriver):
    lacks = MappingProxyType(
        LACKS | {"webhooks": "events come over a WebSocket", "forwards": "guilds mark none"}
    )
    chats = MappingProxyType({"dm": GUILD_DM, "group": IN_GUILD})
    missing_chat_id = "guild:404"
    sample_file = Attachment("sample.png", "image/png", b"\x89PNG\r\n" + bytes(range(256)))

    async def say_quoting(self, text, original):
        """The original does not mention the bot, which therefore has to ask for it."""
        earlier = self.message(IN_GUILD, html.escape(original, False), author={"id": "77", "username": "Jun"})
        self.fake.guild_messages[id := earlier["id"]] = earlier
        reply = await self.say(text, place="group", mention=True, message_reference={"message_id": id})
        return Said(IN_GUILD, "77", id), reply


class QqWebhookDriver(WebhookDriver, QqDriver):
    lacks = MappingProxyType(LACKS | OUTSIDE_GUILDS | {"batches": "a request holds one event"})
    signature_header = "x-signature-ed25519"

    @property
    def settings(self):
        return super().settings | {"transport": "webhook"}

    async def push(self, event, data):
        payload = {"op": 0, "id": f"{event}:1", "t": event, "d": data}
        return await self.deliver(signed(json.dumps(payload, ensure_ascii=False).encode()))

    def sign_wrongly(self, request):
        return signed(request.body, "another bot's secret")


@asynccontextmanager
async def open_driver(kind=QqDriver):
    async with FakeQq() as fake:
        yield kind(fake)


@asynccontextmanager
async def open_bench(kind=QqDriver):
    """Give the kit's bench, for tests of what is particular to QQ."""

    class Suite(ChannelConformance):
        plugin = "qqbot"
        open_driver = staticmethod(lambda: open_driver(kind))

    async with Suite().bench() as bench:
        yield bench
