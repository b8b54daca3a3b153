"""A router behind its listeners, and a client that can stop anywhere in a request."""

import asyncio
import http.client
import io
import json
import socket
from contextlib import asynccontextmanager, suppress

import anyio
import attrs
from listener_doorbell import Doorbell

from channel_router.listeners import serve_monitoring, serve_webhooks
from channel_sdk import TemporaryError, hookimpl
from router_core.admin import load_setup
from router_core.stores.memory import MemoryStore
from router_core.testing import Harness

LOOPBACK = "127.0.0.1"
PATIENCE = 30


def free_port():
    with socket.create_server((LOOPBACK, 0)) as listener:
        return listener.getsockname()[1]


def document(**tables):
    channels = {"test": {"use": "doorbell", "trigger": {"allow_from": ["*"]}}}
    return {"store": {"use": "memory"}, "agents": {"main": {"use": "echo"}}, "channels": channels} | tables


async def until(condition):
    with anyio.fail_after(PATIENCE):
        while not condition():
            await anyio.sleep(0.005)


def message(content="hello", **fields):
    return json.dumps({"chat_id": "chat", "sender_id": "user", "content": content} | fields).encode()


def head(method, path, *headers):
    return "\r\n".join([f"{method} {path} HTTP/1.1", "Host: router.test", *headers, "", ""]).encode()


def webhook(body, *headers, path="/webhooks/test"):
    return head("POST", path, f"Content-Length: {len(body)}", *headers) + body


@attrs.frozen
class Answer:
    status: int
    headers: http.client.HTTPMessage
    text: str


@attrs.frozen
class Connection:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    def send(self, data):
        self.writer.write(data)

    async def answer(self):
        with anyio.fail_after(PATIENCE):
            first, _, rest = (await self.reader.readuntil(b"\r\n\r\n")).partition(b"\r\n")
            headers = http.client.parse_headers(io.BytesIO(rest))
            body = await self.reader.readexactly(int(headers["Content-Length"]))
        return Answer(int(first.split()[1]), headers, body.decode())

    async def ask(self, data):
        self.send(data)
        return await self.answer()

    async def is_hung_up(self):
        """Wait for whatever comes next, and tell whether it is the end."""
        with anyio.fail_after(PATIENCE), suppress(ConnectionError):
            return not await self.reader.read(1)
        return True


@attrs.frozen
class Client:
    port: int = attrs.Factory(free_port)
    host: str = LOOPBACK

    @asynccontextmanager
    async def connect(self):
        connection = Connection(*await asyncio.open_connection(self.host, self.port))
        try:
            yield connection
        finally:
            connection.writer.transport.abort()

    async def ask(self, data):
        async with self.connect() as connection:
            return await connection.ask(data)

    async def get(self, path):
        return await self.ask(head("GET", path))

    async def post(self, content="hello", *, path="/webhooks/test", **fields):
        return (await self.ask(webhook(message(content, **fields), path=path))).status


class MoodyStore(MemoryStore):
    """A store whose writes can be held up, or made to fail."""

    def __init__(self):
        super().__init__()
        self.is_failing = False
        self.is_stalled = False
        self.stalled = 0

    @hookimpl
    async def commit(self, batch):
        self.stalled += self.is_stalled
        await until(lambda: not self.is_stalled)
        if self.is_failing:
            raise TemporaryError("the disk at /srv/private is full")
        return await super().commit(batch)


class Site:
    """One `Doorbell`, as the channel `test`. Keywords go to the `Harness`."""

    def __init__(self, *script, **keywords):
        self.store, self.channel = MoodyStore(), Doorbell()
        self.chat = Harness(*script, channel=self.channel, store=self.store, **keywords)
        self.router = self.chat.router
        self.webhooks = self.monitor = None

    @asynccontextmanager
    async def serving(self):
        self.webhooks = Client()
        setup = load_setup(document(webhooks={"port": self.webhooks.port}))
        async with self.chat, serve_webhooks(self.router, setup):
            yield self

    @asynccontextmanager
    async def monitored(self):
        self.monitor = Client()
        setup = load_setup(document(monitoring={"port": self.monitor.port}))
        async with serve_monitoring(self.router, setup):
            yield self
