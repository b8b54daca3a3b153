"""A real router runs the frozen channel, layer and agent. If this fails, fix the router, never them."""

import importlib
import json
import os
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import pytest
from anyio.abc import SocketAttribute
from anyio.streams.buffered import BufferedByteReceiveStream
from manual import COMMAND

from channel_sdk import WebhookRequest
from channel_sdk.hosting import PluginError
from router_core import ConfigError, Router, SendEnded

FROZEN = Path(__file__).with_name("api_1")
UPGRADE_STEP = "stores now need api_version 2: upgrade the store's package"

pytestmark = pytest.mark.anyio


class Platform:
    def __init__(self, router, stream):
        self.router, self._stream, self._lines = router, stream, BufferedByteReceiveStream(stream)
        self._unread = []

    async def write(self, **fields):
        await self._stream.send(json.dumps(fields).encode() + b"\n")

    async def say(self, content, **fields):
        """Return the message's outcome."""
        decisions, decided = [], anyio.Event()
        unsubscribe = self.router.subscribe(lambda decision: (decisions.append(decision), decided.set()))
        await self.write(**{"chat_id": "dm", "sender_id": "ines", "content": content} | fields)
        await decided.wait()
        unsubscribe()
        return decisions[0].outcome

    async def next(self, key):
        """Return the channel's first unread line that has this key."""
        while not (found := [line for line in self._unread if key in line]):
            self._unread.append(json.loads(await self._lines.receive_until(b"\n", 10_000)))
        self._unread.remove(found[0])
        return found[0]

    async def next_text(self):
        return (await self.next("text"))["text"]


@pytest.fixture
def config(tmp_path, monkeypatch):
    """The frozen configuration, with SQLite in place of the frozen store."""
    monkeypatch.syspath_prepend(FROZEN)
    monkeypatch.setenv("FROZEN_STORE", str(tmp_path / "router.db"))
    frozen = (FROZEN / "router.toml").read_text("utf-8")
    path = tmp_path / "router.toml"
    path.write_text(frozen.replace('[store]\nuse = "frozen"', '[store]\nuse = "sqlite"'), "utf-8")
    return path


@pytest.fixture
def serve(config, monkeypatch):
    @asynccontextmanager
    async def serve(batches=False):
        with anyio.fail_after(60):
            async with await anyio.create_tcp_listener(local_host="127.0.0.1") as listener:
                monkeypatch.setenv("FROZEN_PORT", str(listener.extra(SocketAttribute.local_port)))
                monkeypatch.setenv("FROZEN_BATCHES", str(batches))
                async with Router.from_config(config) as router:
                    stream = await listener.listeners[0].accept()
                    platform = Platform(router, stream)
                    assert await platform.next("login") == {"login": "frozen-token", "name": "room"}
                    yield platform
                async with stream:
                    await platform.next("logout")
                with pytest.raises(BlockingIOError):  # it logs in once, so no second connection waits
                    listener.listeners[0].extra(SocketAttribute.raw_socket).accept()[0].close()

    return serve


async def verb(name, config, *arguments):
    environment = os.environ | {"PYTHONPATH": str(FROZEN)}
    done = await anyio.run_process(
        [COMMAND, name, config, *arguments, "--json"], env=environment, check=False
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


async def test_each_stage_decides(serve):
    async with serve() as platform:
        assert platform.router.check() == ["channel 'room': room of type frozen hears 3 senders"]
        assert await platform.say("hi", sender_id="stranger") == "not_allowed"
        assert await platform.say("flood") == "rate_limited"
        assert await platform.say("~") == "rejected"
        assert await platform.say("hi", sender_id="spam") == "blocked"
        assert await platform.say("at~tack") == "deflected"
        assert await platform.next_text() == "No."
        assert await platform.say("it is frozen-token") == "triggered"
        assert await platform.next_text() == "it is [redacted]"


async def test_a_group_is_answered_with_its_context_and_remembered_after_a_restart(serve):
    group = {"chat_id": "group", "thread_id": "t", "is_group": True}
    async with serve() as platform:
        for text in ("one", "regret", "two"):
            assert await platform.say(text, sender_id="tomo", **group) == "buffered"
        await platform.say("@Ice hi", id="1", **group)
        sent = await platform.next("text")
        assert sent["text"] == "Hello Ines (admin), turn 1, after one+two"
        assert (sent["chat"], sent["thread"], sent["answers"]) == ("group", "t", ["1", "w"])
    async with serve() as platform:
        assert await platform.say("@Ice hi", id="1", **group) == "duplicate"
        await platform.say("hi", id="2", sender_id="tomo", mentions_bot=True, **group)
        assert await platform.next_text() == "Hello Tomo (user), turn 2, after"


async def test_a_reply_streams_while_a_file_is_read(serve):
    async with serve() as platform:
        await platform.say("see this", files=["a.txt"])
        early = await platform.next("text")
        assert early["text"] == "Reading."
        assert await platform.next("typing") == {"typing": "dm"}
        assert await platform.next("fetch") == {"fetch": "a.txt"}
        await platform.write(upload="he~llo")
        assert await platform.next("edit") == {"edit": early["id"], "text": "a.txt says hello"}


async def test_a_file_is_sent_once_that_is_confirmed(serve):
    async with serve() as platform:
        await platform.say("export")
        assert await platform.next_text() == "Export it?"
        assert await platform.say("granted") == "consumed"
        assert await platform.next("file") == {"file": "out.txt", "type": "text/plain", "data": "exported"}


async def test_a_webhook_is_answered_in_one_batch_within_the_channels_own_limit(serve):
    body = json.dumps({"chat_id": "narrow", "sender_id": "ines", "content": "first second"}).encode()
    async with serve(batches=True) as platform:
        for token, status in (("wrong", 403), ("frozen-token", 200)):
            request = WebhookRequest("POST", {"authorization": token}, body)
            assert (await platform.router.handle_webhook("room", request)).status == status
        assert await platform.next("texts") == {"texts": ["first", "second"]}


async def test_verbs_read_what_the_router_stored(serve, config):
    async with serve() as platform:
        assert await platform.say("!note buy ice") == "command"
        assert await platform.next_text() == "Noted."
        sends = []
        platform.router.subscribe(sends.append, SendEnded)
        await platform.say("hi", chat_id="gone")
        await platform.router.wait_idle()
        assert (sends[-1].result, sends[-1].reason) == ("failed", "no such chat")
    assert await verb("notes", config, "show", "ines") == [{"text": "buy ice"}]
    assert [entry["outcome"] for entry in await verb("why", config)] == ["command", "triggered"]
    assert [entry["state"] for entry in await verb("outbox", config)] == ["failed"]


@pytest.mark.usefixtures("config")
def test_the_frozen_store_is_refused_with_the_upgrade_step(monkeypatch):
    monkeypatch.setenv("FROZEN_PORT", "1")
    monkeypatch.setenv("FROZEN_BATCHES", "false")
    with pytest.raises(ConfigError, match=UPGRADE_STEP):
        Router.from_config(FROZEN / "router.toml")


@pytest.mark.usefixtures("config")
def test_the_frozen_store_is_refused_as_an_object_too(tmp_path):
    frozen = importlib.import_module("frozen_store")
    with pytest.raises((ConfigError, PluginError), match=UPGRADE_STEP):
        Router(store=frozen.create(frozen.Config(tmp_path / "store.json")))


def test_the_frozen_files_are_as_released(released):
    def contents(folder):
        files = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"]
        return {path.relative_to(folder): path.read_text("utf-8") for path in files}

    assert contents(FROZEN) == contents(released / "tests/project/api_1")
