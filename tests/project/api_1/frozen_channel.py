"""A channel of api_version 1. Frozen: never edit it. Its platform is a socket that carries JSON lines."""

import json

import anyio
import attrs
from anyio.streams.buffered import BufferedByteReceiveStream

from channel_sdk import (
    Audit,
    ChannelManifest,
    InboundAttachment,
    InboundMessage,
    PermanentError,
    ReplyLimits,
    Secret,
    WebhookResponse,
    hookimpl,
)


@attrs.frozen
class Config:
    port: int
    token: Secret
    batches: bool = False


@hookimpl
def manifest():
    return ChannelManifest(
        api_version=1,
        config_type=Config,
        max_message_length=100,
        length_unit="utf8",
        max_pieces=5,
        max_attachment_bytes=1000,
        typing_interval=600,
        edit_interval=0,
    )


@hookimpl
def create(config, host):
    return (BatchingChannel if config.batches else Channel)(config, host)


@hookimpl
def audit_setup(config, channel):
    return Audit(warnings=[f"{channel.id} of type {channel.type} hears {len(channel.allow_from)} senders"])


def to_message(fields):
    files = tuple(InboundAttachment(name, "text/plain", ref=name) for name in fields.pop("files", ()))
    return InboundMessage(**fields, attachments=files, metadata={"workspace_id": "w"})


class Channel:
    def __init__(self, config, host):
        self.config, self.host = config, host
        self.writing, self.uploaded = anyio.Lock(), anyio.Event()
        self.stream = self.upload = None

    async def tell(self, **fields):
        async with self.writing:
            await self.stream.send(json.dumps(fields).encode() + b"\n")

    @hookimpl
    async def start(self):
        self.stream = await anyio.connect_tcp("127.0.0.1", self.config.port)
        self.host.logger.info("connected")
        await self.tell(login=self.config.token.reveal(), name=self.host.id)

    @hookimpl
    async def stop(self):
        if self.stream:
            await self.tell(logout=True)
            await self.stream.aclose()

    @hookimpl
    async def run(self, emit):
        lines = BufferedByteReceiveStream(self.stream)
        while True:
            fields = json.loads(await lines.receive_until(b"\n", 10_000))
            if "upload" in fields:
                self.upload = fields["upload"].encode()
                self.uploaded.set()
            else:
                await emit(to_message(fields))

    @hookimpl
    async def handle_webhook(self, request, emit):
        if request.method != "POST" or request.headers.get("authorization") != self.config.token.reveal():
            return WebhookResponse(403)
        await emit(to_message(json.loads(request.body)))
        return WebhookResponse(200, b"{}", "application/json")

    @hookimpl
    async def reply_limits(self, chat_id, reply_to):
        return ReplyLimits(max_message_length=10) if chat_id == "narrow" else None

    @hookimpl
    async def send_message(self, chat_id, text, plain_text, thread_id, reply_to, idempotency_key):
        if chat_id == "gone":
            raise PermanentError("no such chat")
        answers = reply_to and [reply_to.id, reply_to.metadata["workspace_id"]]
        await self.tell(text=text, chat=chat_id, thread=thread_id, answers=answers, id=idempotency_key)
        return idempotency_key

    @hookimpl
    async def edit_message(self, chat_id, message_id, text, plain_text, thread_id):
        await self.tell(edit=message_id, text=text)

    @hookimpl
    async def send_typing(self, chat_id, thread_id, reply_to):
        await self.tell(typing=chat_id)

    @hookimpl
    async def send_attachment(self, chat_id, attachment, thread_id, reply_to, idempotency_key):
        await self.tell(file=attachment.filename, type=attachment.media_type, data=attachment.data.decode())

    @hookimpl
    async def fetch_attachment(self, attachment, message, max_bytes):
        await self.tell(fetch=attachment.ref)
        await self.uploaded.wait()
        return self.upload[:max_bytes]


class BatchingChannel(Channel):
    @hookimpl
    async def send_messages(self, chat_id, texts, thread_id, reply_to, idempotency_key):
        await self.tell(texts=list(texts))
        return [idempotency_key]
