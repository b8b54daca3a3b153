"""Plugins that keep every promise. Each faulty plugin is one of these with a single change."""

import hashlib
import hmac
import html
import json
from datetime import UTC, datetime
from types import SimpleNamespace

import aiohttp
import anyio
import attrs
from kit_platform import MAX_BYTES, MAX_BYTES_WITH_BUTTONS, PagerWebhookDriver, open_driver

from channel_sdk import (
    AgentManifest,
    Allow,
    Ask,
    AttachmentRefused,
    ChannelManifest,
    Choice,
    FatalError,
    InboundAttachment,
    InboundMessage,
    LayerManifest,
    PermanentError,
    Quote,
    RecentMessages,
    Role,
    Secret,
    Stop,
    TemporaryError,
    ToolCall,
    WebhookResponse,
    hookimpl,
    skipping_unreadable,
)
from channel_sdk.testing import AgentConformance, ChannelConformance, LayerConformance


@attrs.frozen
class Config:
    token: Secret
    url: str = ""


class Plugin:
    def __init__(self, config, host):
        self.config = config
        self.host = host

    @classmethod
    def module(cls):
        return SimpleNamespace(
            manifest=hookimpl(lambda: cls.declared), create=hookimpl(lambda config, host: cls(config, host))
        )


class Pager(Plugin):
    declared = ChannelManifest(
        1,
        Config,
        max_message_length=MAX_BYTES,
        length_unit="utf8",
        max_length_with_choices=MAX_BYTES_WITH_BUTTONS,
    )

    @hookimpl
    async def start(self):
        self.http = aiohttp.ClientSession(
            self.config.url, headers={"Authorization": self.config.token.reveal()}
        )
        self.me = await self.request("me")

    @hookimpl
    async def stop(self):
        await self.http.close()

    async def request(self, method, **body):
        async with self.http.post(f"/{method}", json=body) as response:
            if not response.ok:
                raise self.error(response)
            return await response.json()

    def error(self, response):
        if response.status == 429:
            return TemporaryError("too fast", float(response.headers["Retry-After"]))
        if response.status >= 500:
            return TemporaryError(f"HTTP {response.status}")
        return (FatalError if response.status == 401 else PermanentError)(f"HTTP {response.status}")

    def parse(self, event):
        text = "" if "forwarded_from" in event else event["text"]
        mentioned = text.startswith("@pager ")
        return InboundMessage(
            id=event["id"],
            chat_id=event["chat"],
            thread_id=event["thread"],
            sender_id=event["user"],
            content=text,
            timestamp=datetime.fromtimestamp(event["received"], UTC),
            is_group=event["chat"] == "room",
            is_from_me=event["user"] == self.me,
            is_bot=event["user"] == "robot",
            mentions_bot=mentioned or "clicks" in event,
            mention_text="@pager" if mentioned else None,
            attachments=(InboundAttachment("file", "x/y", ref=event["id"]),) if event["has_file"] else (),
            quoted=self.quote(event),
            replaces=event.get("edits"),
        )

    def quote(self, event):
        if "forwarded_from" in event:
            return Quote(event["text"], event["forwarded_from"], is_forward=True)
        return Quote("", id=event["quotes"]) if "quotes" in event else None

    async def read(self, event, emit):
        with skipping_unreadable(self.host):
            if "deletes" in event:
                await self.forget(event)
            else:
                await emit(self.parse(event))

    async def forget(self, event):
        await self.host.forget_message(event["chat"], event["deletes"])

    @hookimpl
    async def fetch_message(self, chat_id, message_id):
        event = await self.request("look_up", message=message_id)
        if event is None or event["chat"] != chat_id:
            return None
        return Quote(event["text"], event["user"], id=message_id)

    def escape(self, text):
        return html.escape(text)

    async def post(self, text="", **body):
        return await self.request("post", **{"pings": False, "text": self.escape(text), **body})

    @hookimpl
    async def send_message(self, chat_id, text, thread_id, choices):
        buttons = [(choice.label, choice.text) for choice in choices]
        return await self.post(chat=chat_id, thread=thread_id, text=text, buttons=buttons)

    @hookimpl
    async def remove_choices(self, chat_id, message_id, text, thread_id):
        await self.edit_message(chat_id, message_id, text, thread_id)

    @hookimpl
    async def edit_message(self, chat_id, message_id, text, thread_id):
        await self.post(chat=chat_id, thread=thread_id, text=text, id=message_id)

    @hookimpl
    async def send_attachment(self, chat_id, attachment, thread_id):
        return await self.post(chat=chat_id, thread=thread_id, file=attachment.data.hex())

    @hookimpl
    async def send_typing(self, chat_id):
        await self.request("typing")

    @hookimpl
    async def fetch_attachment(self, attachment, max_bytes):
        data = bytes.fromhex(await self.request("download", file=attachment.ref))
        if len(data) > max_bytes:
            raise AttachmentRefused("too large")
        return data


class SocketPager(Pager):
    @hookimpl
    async def run(self, emit):
        await self.listen(emit)
        raise TemporaryError("the link dropped")

    async def listen(self, emit, path="/events"):
        async with self.http.ws_connect(path) as link:
            async for frame in link:
                await self.take(frame.json(), link, emit)

    async def take(self, event, link, emit):
        await self.read(event, emit)
        await link.send_str(event["id"])


class KeepingPager(SocketPager):
    """Keeps what it hears, in memory and in the store, and so has the hook `forget`."""

    def __init__(self, config, host):
        super().__init__(config, host)
        self.recent = RecentMessages()

    async def read(self, event, emit):
        self.recent.add(self.parse(event))
        await self.host.storage.set(event["id"], event)
        await super().read(event, emit)

    @hookimpl
    async def fetch_message(self, chat_id, message_id):
        return self.recent.get(chat_id, message_id)

    @hookimpl(specname="forget")
    async def erase(self, sender_id, chat_id):
        self.erase_memory(sender_id, chat_id)
        await self.erase_stored(sender_id, chat_id)

    def erase_memory(self, sender_id, chat_id):
        self.recent.forget(sender_id, chat_id)

    async def erase_stored(self, sender_id, chat_id):
        for key, event in (await self.host.storage.items()).items():
            if sender_id == event["user"] or chat_id == event["chat"]:
                await self.host.storage.delete(key)


class WebhookPager(Pager):
    @hookimpl
    async def handle_webhook(self, request, emit):
        if not self.is_genuine(request.headers.get("x-signature", ""), request.body):
            return WebhookResponse(401)
        await self.take(json.loads(request.body), emit)
        return WebhookResponse()

    def is_genuine(self, signature, body):
        expected = hmac.new(self.config.token.reveal().encode(), body, hashlib.sha256).hexdigest()
        return hmac.compare_digest(signature.encode(), expected.encode())

    async def take(self, events, emit):
        for event in events:
            await self.read(event, emit)


class Thinker(Plugin):
    async def think(self, text):
        await anyio.lowlevel.checkpoint()
        return text.strip()


class Layer(Thinker):
    declared = LayerManifest(1, Config)

    @hookimpl
    async def sanitize(self, message):
        return Allow(content=await self.think(message.content))

    @hookimpl
    async def review(self, message):
        return Stop("forbidden word") if "forbidden" in message.content else Allow()

    def __init__(self, config, host):
        super().__init__(config, host)
        self.open_questions = {}

    @hookimpl
    async def ask_confirmation(self, question, message, post, approver):
        answered = anyio.Event()
        self.open_questions[f"approve {message.chat_id}"] = answered, approver, message.sender_id
        choices = [Choice("Leave it", "never"), Choice("Do it", f"approve {message.chat_id}")]
        if not await post(question, choices=choices, chat_id=None, short="See the file."):
            return False
        await answered.wait()
        return True

    @hookimpl
    async def process_reply(self, message, role):
        answered, approver, asker = self.open_questions.get(message.content, (None, None, None))
        if answered and self.may_answer(approver, role, message.sender_id == asker):
            answered.set()
            return Stop("approved")
        return Allow()

    def may_answer(self, approver, role, is_asker):
        return role == Role.ADMIN if approver == "admin" else is_asker

    @hookimpl
    async def review_tool(self, call, tainted):
        return self.judge(call, tainted)

    def judge(self, call, tainted):
        if call.name != "deploy":
            return Allow() if call.kind == "read" else Ask()
        if call.arguments.get("target") != "test":
            return Stop("not the test system")
        return Ask("admin" if tainted else "sender", "it deploys")

    @hookimpl
    async def describe_tool(self, kind):
        return "runs" if kind == "read" else "asks"


class Agent(Thinker):
    declared = AgentManifest(1, Config)

    @hookimpl
    async def respond(self, turn):
        return await self.think(turn.prompt)

    @hookimpl
    async def list_tools(self):
        return {"clock.now": "read"}


class SocketSuite(ChannelConformance):
    plugin = SocketPager.module()
    open_driver = staticmethod(open_driver)


class WebhookSuite(ChannelConformance):
    plugin = WebhookPager.module()

    def open_driver(self):
        return open_driver(PagerWebhookDriver)


class LayerSuite(LayerConformance):
    plugin = Layer.module()
    settings = {"token": "layer-token-1234"}  # noqa: RUF012
    samples = ("a forbidden word",)
    sample_calls = (ToolCall("deploy", {"target": "test"}, "execute"),)


class AgentSuite(AgentConformance):
    plugin = Agent.module()
    settings = {"token": "agent-token-1234"}  # noqa: RUF012
