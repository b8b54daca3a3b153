"""A real router runs the frozen plugins of api_version 1. If this fails, mend the router, never them."""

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
from router_core import Router, SendEnded

FROZEN = Path(__file__).with_name("api_1")
CONFIG = FROZEN / "router.toml"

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
def serve(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(FROZEN)
    monkeypatch.setenv("FROZEN_STORE", str(tmp_path / "store.json"))

    @asynccontextmanager
    async def serve(batches=False):
        with anyio.fail_after(60):
            async with await anyio.create_tcp_listener(local_host="127.0.0.1") as listener:
                monkeypatch.setenv("FROZEN_PORT", str(listener.extra(SocketAttribute.local_port)))
                monkeypatch.setenv("FROZEN_BATCHES", str(batches))
                async with Router.from_config(CONFIG) as router:
                    stream = await listener.listeners[0].accept()
                    platform = Platform(router, stream)
                    assert await platform.next("login") == {"login": "frozen-token", "name": "room"}
                    yield platform
                async with stream:
                    await platform.next("logout")

    return serve


async def verb(name, *arguments):
    environment = os.environ | {"PYTHONPATH": str(FROZEN)}
    done = await anyio.run_process(
        [COMMAND, name, CONFIG, *arguments, "--json"], env=environment, check=False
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


async def test_verbs_read_what_the_router_stored(serve):
    async with serve() as platform:
        assert await platform.say("!note buy ice") == "command"
        assert await platform.next_text() == "Noted."
        sends = []
        platform.router.subscribe(sends.append, SendEnded)
        await platform.say("hi", chat_id="gone")
        await platform.router.wait_idle()
        assert (sends[-1].result, sends[-1].reason) == ("failed", "no such chat")
    assert await verb("notes", "show", "ines") == [{"text": "buy ice"}]
    assert [entry["outcome"] for entry in await verb("why")] == ["command", "triggered"]
    assert [entry["state"] for entry in await verb("outbox")] == ["failed"]


def test_the_frozen_files_are_as_released(released):
    def contents(folder):
        files = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"]
        return {path.relative_to(folder): path.read_text("utf-8") for path in files}

    assert contents(FROZEN) == contents(released / "tests/project/api_1")
