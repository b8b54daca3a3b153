"""The adapter for the fake platform, which lives in the test's process and so outlasts every router."""

import asyncio
import json
import os
import uuid

import anyio
import attrs

from channel_sdk import ChannelManifest, InboundMessage, WebhookResponse, hookimpl

PROCESS = uuid.uuid4().hex


@attrs.frozen
class Config:
    socket: str


async def call(socket, method, **arguments):
    reader, writer = await asyncio.open_unix_connection(socket)
    try:
        writer.write(json.dumps([method, arguments]).encode() + b"\n")
        return json.loads(await reader.readline())
    finally:
        writer.close()


@hookimpl
def manifest():
    return ChannelManifest(api_version=1, config_type=Config, max_message_length=120)


@hookimpl
def create(config, host):
    return (Hooked if host.id.startswith("hook") else Polling)(config.socket, host.id)


@attrs.frozen
class Sending:
    socket: str
    channel: str

    @hookimpl
    async def send_message(self, chat_id, text, reply_to, idempotency_key):
        piece = {
            "answers": reply_to and reply_to.id,
            "text": text,
            "key": idempotency_key,
            "process": PROCESS,
        }
        await call(self.socket, "send", channel=self.channel, chat=chat_id, pid=os.getpid(), **piece)


class Polling(Sending):
    @hookimpl
    async def run(self, emit):
        batch = []
        while True:
            taken = [fields["id"] for fields in batch]
            batch = await call(self.socket, "poll", channel=self.channel, acknowledge=taken)
            async with anyio.create_task_group() as tasks:
                for fields in batch:  # no two are from one chat
                    tasks.start_soon(emit, InboundMessage(**fields))


class Hooked(Sending):
    @hookimpl
    async def handle_webhook(self, request, emit):
        await emit(InboundMessage(**json.loads(request.body)))
        return WebhookResponse()
