"""Hooks that are plain functions, or that wait for a thread."""

import functools
import threading

import anyio
import pytest
from router_props import MENTION, ROOM, context_of

from channel_sdk import Allow, Attachment, Stop, hookimpl
from channel_sdk.hosting import PluginError, bind_instance
from channel_sdk.testing import eventually
from router_core import Options
from router_core.stores.memory import MemoryStore
from router_core.testing import FakeChannel, Harness

pytestmark = pytest.mark.anyio

MAX_THREADS = 64


@pytest.fixture
def go_on():
    yield (event := threading.Event())
    event.set()


class Blocking:
    """Blocks on the text `block` until `go_on`."""

    def __init__(self, go_on):
        self._go_on, self.blocked, self.returned = go_on, [], []

    def judge(self, message):
        if message.content == "block":
            self.blocked.append(threading.current_thread())
            self._go_on.wait()
            self.returned.append(message.chat_id)
        return Stop("it said no") if message.content == "no" else Allow()

    @hookimpl
    def review(self, message):
        return self.judge(message)


class OwnThread(Blocking):
    @hookimpl
    async def review(self, message):
        return await anyio.to_thread.run_sync(self.judge, message)


def harness(layer, timeout):
    chat = Harness(options=Options(drain_seconds=0))
    chat.router.add_layer("guard", layer, timeout=timeout)
    chat.router.set_prompt_guardian("guard")
    return chat


@pytest.mark.parametrize("kind", [Blocking, OwnThread])
async def test_other_chats_go_on_while_a_hook_blocks(kind, go_on):
    async with harness(layer := kind(go_on), 60) as chat:
        await chat.emit("block", chat_id="slow")
        await eventually(lambda: layer.blocked, "the hook")
        assert (await chat.say("no", wait=False)).reason == "it said no"
        await chat.emit("hello")
        await chat.channel.wait_for_texts("hello")
        go_on.set()
        await chat.channel.wait_for_texts("hello", "block")


@pytest.mark.parametrize("kind", [Blocking, OwnThread])
async def test_a_time_out_stops_the_message_and_a_late_verdict_is_ignored(kind, go_on):
    async with harness(layer := kind(go_on), 0.5) as chat:
        decision = await chat.say("block")
        assert (decision.outcome, decision.reason) == ("layer_failed", "timed out after 0.5 s")
        await chat.say("hello")
        go_on.set()
        await eventually(lambda: layer.returned, "the late verdict")
        await chat.say("again")
    assert chat.channel.texts == ["hello", "again"]


@pytest.mark.parametrize("kind", [Blocking, OwnThread])
async def test_the_router_stops_while_a_hook_blocks(kind, go_on):
    async with harness(layer := kind(go_on), 60) as chat:
        await chat.emit("block")
        await eventually(lambda: layer.blocked, "the hook")
    assert layer.returned == []


async def test_threads_that_hang_are_bounded_take_none_from_another_plugin_and_come_back(go_on):
    chat = harness(layer := Blocking(go_on), 1)
    other = chat.add_channel("other")
    chat.router.set_prompt_guardian(Blocking(go_on), channel_id="other")
    async with chat:
        for _ in range(2):  # the callers of the first round have given up by the second
            for number in range(MAX_THREADS + 5):
                await chat.emit("block", chat_id=str(number))
            await chat.settle()
        assert len(layer.blocked) == MAX_THREADS
        await chat.say("hello", channel_id="other")
        go_on.set()
        await eventually(lambda: len(layer.returned) == MAX_THREADS, "the threads")
        await chat.say("hello")
    assert chat.channel.texts == other.texts == ["hello"]


async def test_long_texts_and_files_pass_the_default_layers_while_hooks_fill_the_shared_threads(go_on):
    async def agent(turn):
        await turn.send_attachment(Attachment("a.txt", "text/plain", b"a"))
        return turn.prompt

    chat = Harness(agent, default_layers=True, channel=FakeChannel(max_message_length=20_000))
    chat.router.add_layer("guard", layer := OwnThread(go_on), timeout=60)
    chat.add_channel("other")
    chat.router.set_prompt_guardian("guard", channel_id="other")
    chat.router.set_rate_limiter()
    async with chat:
        for number in range(40):
            await chat.emit("block", chat_id=str(number), channel_id="other")
        await eventually(lambda: len(layer.blocked) == 40, "the hooks")
        await chat.emit(text := "word " * 3_000 + "end")
        await chat.channel.wait_for_texts(text)
        go_on.set()


async def test_a_channels_hooks_can_be_plain_functions_and_reach_the_event_loop():
    class Plain(FakeChannel):
        @hookimpl
        def start(self):
            self.threads = {threading.current_thread()}

        @hookimpl
        def send_message(self, chat_id, text):
            self.threads.add(threading.current_thread())
            return anyio.from_thread.run(super().send_message, chat_id, text, None, None, "")

    async with Harness(channel=Plain()) as chat:
        await chat.say("hello")
    assert chat.channel.texts == ["hello"]
    assert threading.current_thread() not in chat.channel.threads


async def test_a_send_that_a_plain_decorator_hides_does_not_count_as_sent():
    def logged(hook):
        return functools.wraps(hook)(lambda self, text: hook(self, text))

    class Decorated(FakeChannel):
        @hookimpl
        @logged
        async def send_message(self, text): ...

    async with Harness(channel=Decorated(), options=Options(drain_seconds=0)) as chat:
        await chat.emit("hello")
        [ending] = await eventually(lambda: chat.send_endings, "the try")
    assert ending.result == "retrying"
    assert "returned a coroutine" in ending.reason


@pytest.mark.parametrize(
    ("kind", "base", "hook"),
    [
        ("agent", object, "respond"),
        ("channel", FakeChannel, "run"),
        ("channel", FakeChannel, "handle_webhook"),
        ("layer", object, "ask_confirmation"),
        ("store", MemoryStore, "commit"),
    ],
)
def test_a_hook_that_must_await_or_keep_order_cannot_be_a_plain_function(kind, base, hook):
    with pytest.raises(PluginError, match=f"must be written `async def {hook}`"):
        bind_instance(kind, type("Plugin", (base,), {hook: hookimpl(lambda self: None)})())


@pytest.mark.parametrize("anyio_backend", ["trio", ("asyncio", {"debug": True})], ids=["trio", "asyncio"])
async def test_a_plain_hook_can_have_a_sender_forgotten(pagers, anyio_backend):
    async with Harness(prompt_guardian="bouncer", trigger=MENTION) as chat:
        await chat.say("spam", sender_id="eve", **ROOM)
        await chat.say("ban eve", **ROOM)
        await chat.say("@Clawia hello", **ROOM)
    assert context_of(chat.agent.turns[0]) == ["ban eve"]
