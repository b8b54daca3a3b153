"""Real routers, one after another, on one SQLite file."""

import json
import sqlite3
import subprocess
import sys
from collections import defaultdict, deque
from contextlib import closing, contextmanager
from pathlib import Path

import anyio

from channel_sdk import Allow, InboundMessage, WebhookRequest, WebhookResponse, hookimpl
from router_core import Options
from router_core.testing import FakeChannel, Harness

DAY = 86_400
#: Three pieces on a `Platform`.
LONG = "piece one\npiece two\npiece three"
PIECES = LONG.splitlines()


async def until(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.002)


async def hang(_turn):
    await anyio.sleep_forever()


class Platform(FakeChannel):
    """A fake that also takes webhooks, and on which each chat has troubles of its own."""

    def __init__(self, max_message_length=12):
        super().__init__(max_message_length=max_message_length)
        #: Each try takes one from its chat's: None, an error, or an async function to wait for.
        self.troubles = defaultdict(deque)
        self.tries = []

    @hookimpl
    async def send_message(self, chat_id, text, thread_id, reply_to, idempotency_key):
        self.tries.append((chat_id, text, idempotency_key))
        trouble = self.troubles[chat_id].popleft() if self.troubles[chat_id] else None
        if isinstance(trouble, Exception):
            raise trouble
        if trouble:
            await trouble()
        return await super().send_message(chat_id, text, thread_id, reply_to, idempotency_key)

    @hookimpl
    async def handle_webhook(self, request, emit):
        await emit(InboundMessage(**json.loads(request.body)))
        return WebhookResponse()

    def heard(self, chat_id="chat"):
        """All that a chat was sent, as one text."""
        return " ".join(sent.text for sent in self.sent if sent.chat_id == chat_id and sent.text)


class SlowLayer:
    """Keeps the messages of the chat `chat` undecided until `go_on` is set."""

    def __init__(self):
        self.go_on = anyio.Event()

    @hookimpl
    async def review(self, message):
        if message.chat_id == "chat":
            await self.go_on.wait()
        return Allow()


async def post(chat, content, **fields):
    body = json.dumps({"chat_id": "chat", "sender_id": "user", "content": content, **fields}).encode()
    return (await chat.router.handle_webhook("test", WebhookRequest("POST", {}, body, {}))).status


def status(chat):
    return chat.router.status()[0]


class Rig:
    def __init__(self, path):
        self.path = path

    def router(self, *script, after=0, channel=None, layer=None, **options):
        """A router that starts `after` seconds into the test. Leaving it cuts its work short."""
        chat = Harness(
            *script,
            channel=channel or Platform(),
            store={"use": "sqlite", "path": str(self.path)},
            options=Options(drain_seconds=0, **options),
        )
        if layer:
            chat.router.add_layer("slow", layer, timeout=100)
            chat.router.set_prompt_guardian("slow")
        chat.clock.advance(after)
        return chat

    def query(self, statement, *parameters):
        with closing(sqlite3.connect(self.path, timeout=30)) as connection, connection:
            return connection.execute(statement, parameters).fetchall()

    @property
    def jobs(self):
        return [kind for (kind,) in self.query("SELECT kind FROM jobs ORDER BY position")]

    @property
    def records(self):
        return [json.loads(entry) for (entry,) in self.query("SELECT entry FROM records ORDER BY position")]

    @property
    def content(self):
        """Every byte of the store. Another process reads it: closing a file here would drop its locks."""
        return subprocess.check_output(["cat", *self.path.parent.glob(f"{self.path.name}*")])

    @contextmanager
    def locked(self):
        with closing(sqlite3.connect(self.path, timeout=30, isolation_level=None)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield

    async def outbox(self, *arguments):
        """Run the real subcommand, and return the replies that it names."""
        config = self.path.with_name("router.toml")
        config.write_text('[agents.main]\nuse = "echo"\n[channels.test]\nuse = "console"\n')
        command = [Path(sys.executable).with_name("channel-router"), "outbox", config, *arguments, "--json"]
        result = await anyio.run_process(command, check=False)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)
