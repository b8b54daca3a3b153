import asyncio
import logging

import anyio
import pytest
from router_props import ROOM, SECRET, Held, Layer, context_of, let_others_run, with_secret

from channel_sdk import Allow, FatalError, InboundMessage, PermanentError, Stop, TemporaryError, hookimpl
from router_core import ConfigError, Router, StartError, TriggerConfig
from router_core.testing import FakeChannel, Harness, ScriptedAgent

pytestmark = pytest.mark.anyio


class Lifecycle:
    name = failure = None

    def noting(self, name, trail, failure=None):
        self.name, self.trail, self.failure = name, trail, failure
        return self

    @hookimpl
    async def start(self):
        self.trail.append(f"start {self.name}")
        if self.failure:
            raise self.failure

    @hookimpl
    async def stop(self):
        self.trail.append(f"stop {self.name}")


class LivingLayer(Lifecycle, Layer): ...


class LivingAgent(Lifecycle, ScriptedAgent): ...


class LivingChannel(Lifecycle, FakeChannel): ...


async def test_plugins_start_before_their_hooks_and_stop_once_in_reverse_order():
    trail = []
    layer, channel = LivingLayer().noting("layer", trail), LivingChannel().noting("channel", trail)
    chat = Harness(channel=channel, sanitizer=layer, output_filter=layer)
    chat.router.set_agent(LivingAgent().noting("agent", trail))
    async with chat:
        await chat.say("hello")
    assert trail == [
        *("start layer", "start agent", "start channel"),
        *("sanitize", "filter_response"),
        *("stop channel", "stop agent", "stop layer"),
    ]


async def test_a_layer_that_cannot_start_stops_start_up_and_the_rest_is_stopped():
    trail = []
    layers = [LivingLayer().noting("a", trail), LivingLayer().noting("b", trail, OSError("no model"))]
    with pytest.raises(StartError, match="no model"):
        await Harness(sanitizer=layers).__aenter__()
    assert trail == ["start a", "start b", "stop b", "stop a"]


async def test_a_layer_set_while_running_is_started_and_fails_closed_if_it_cannot_be():
    async with Harness() as chat:
        chat.router.set_sanitizer(layer := LivingLayer().noting("new", trail := [], OSError()))
        assert (await chat.say("one")).outcome == "layer_failed"
        layer.failure = None
        assert (await chat.say("two")).outcome == "triggered"
    assert trail[-3:] == ["start new", "sanitize", "stop new"]


async def test_a_replaced_layer_is_stopped_only_after_its_work_in_hand():
    slow, trail = Held(Allow()), []
    async with Harness(
        sanitizer=Layer(slow.work), prompt_guardian=LivingLayer().noting("old", trail)
    ) as chat:
        await chat.emit("hello")
        await slow.begun.wait()
        chat.router.set_prompt_guardian()
        await let_others_run()
        slow.release()
    assert trail == ["start old", "review", "stop old"]


async def test_a_layer_that_is_taken_out_and_put_back_is_not_stopped_under_its_feet():
    slow, layer = Held(), LivingLayer().noting("it", trail := [])
    async with Harness(slow.work, sanitizer=layer) as chat:
        await chat.say("one", wait=False)
        await slow.begun.wait()
        chat.router.set_sanitizer()
        chat.router.set_sanitizer(layer)
        await chat.say("two", wait=False)
        slow.release()
        await chat.settle()
        await anyio.sleep(0.1)  # a replaced plugin is stopped a moment after the work in hand
        await chat.say("three")
    assert trail == ["start it", "sanitize", "sanitize", "sanitize", "stop it"]


async def test_a_broken_plugin_harms_nothing_until_it_is_configured(pagers):
    async with Harness(default_layers=True) as chat:
        for configure in (chat.router.set_sanitizer, chat.router.set_agent):
            with pytest.raises(ConfigError, match="this plugin cannot be imported"):
                configure("broken")
        await chat.say("hello")
    assert chat.channel.texts == ["hello"]


async def test_two_instances_of_one_type_have_their_own_settings_sends_and_storage(pagers):
    router = Router()
    for name in "ab":
        router.add_channel(name, "pager", {"token": f"token of {name}"})
    async with router:
        await router.send_response("b", "chat", "for b")
        await router.wait_idle()
        a, b = sorted(pagers, key=lambda pager: pager.host.id)
        await a.host.storage.set("cursor", 7)
        assert [await a.host.storage.get("cursor"), await b.host.storage.get("cursor")] == [7, None]
    assert (a.config.token.reveal(), a.texts, b.texts) == ("token of a", [], ["for b"])


class Crashing(FakeChannel):
    def __init__(self, *crashes):
        super().__init__()
        self.crashes = list(crashes)

    @hookimpl
    async def run(self, emit):
        if self.crashes:
            raise self.crashes.pop(0)
        await super().run(emit)


@pytest.mark.parametrize("crash", [RuntimeError(), SystemExit(1), asyncio.CancelledError()], ids=repr)
async def test_a_channel_that_crashes_takes_no_other_with_it_and_restarts_with_backoff(crash):
    chat, delays = Harness(), []
    crashing = chat.add_channel("crashing", Crashing(crash, crash, crash))
    async with chat:
        await chat.say("still here")
        for _ in range(3):
            delays.append(await chat.clock.next_sleep())
            chat.clock.advance(delays[-1])
        await chat.say("back again", channel_id="crashing")
    assert (chat.channel.texts, crashing.texts) == (["still here"], ["back again"])
    assert 0 < delays[0] <= delays[1] <= delays[2] > 1


async def test_a_restart_waits_as_long_as_the_platform_asks_and_the_next_one_does_not():
    async with Harness(channel=Crashing(TemporaryError("slow down", 900), OSError())) as chat:
        chat.clock.advance(asked := await chat.clock.next_sleep())
        assert (asked, await chat.clock.next_sleep() <= 2) == (900, True)


async def test_a_channel_can_ask_whether_the_settings_name_a_chat(pagers):
    chat = with_secret(Harness())
    chat.router.set_trigger_config("pager", TriggerConfig(allow_chats=["room", "*"]))
    async with chat:
        await chat.say("start")
        assert [pagers[0].host.lists_chat(name) for name in ("room", "other")] == [True, False]


async def test_the_password_of_a_malformed_proxy_is_not_logged(monkeypatch, caplog):
    monkeypatch.setenv("https_proxy", "http://router:sesame/7@127.0.0.1:1")
    async with Harness(channel=Crashing(ValueError("Invalid port: 'sesame'"))) as chat:
        await chat.clock.next_sleep()
    assert ("Invalid port" in caplog.text, "sesame" in caplog.text) == (True, False)


async def test_after_a_fatal_error_a_channel_stays_down_and_the_others_go_on():
    chat = Harness()
    chat.add_channel("crashing", Crashing(FatalError("the token is revoked")))
    async with chat:
        await chat.say("one")
        chat.clock.advance(3600)
        await chat.say("two")
        assert [status.state for status in chat.router.status()] == ["up", "failed"]
        assert not chat.router.has_failed


async def test_a_router_has_failed_once_no_channel_is_left():
    chat = Harness(channel=Crashing(FatalError("the token is revoked")))
    assert not chat.router.has_failed
    async with chat:
        assert chat.router.has_failed


@pytest.mark.parametrize(("fields", "cause"), [({"chat_id": 7}, "chat_id"), ({"is_bot": None}, "is_bot")])
async def test_a_bad_message_is_refused_to_its_channel_with_the_cause(fields, cause):
    async with Harness() as chat:
        with pytest.raises(ValueError, match=f"'test' emitted a bad message: {cause}"):
            await chat.emit("hello", **fields)


async def test_a_channel_can_withdraw_a_message_and_ask_who_is_allowed(pagers):
    chat = with_secret(Harness())
    chat.router.set_trigger_config("pager", TriggerConfig(mode="mention", allow_from=["ada"]))
    async with chat:
        await chat.say("start")
        [pager] = pagers
        for text in ("oops", "kept"):
            await pager.receive(InboundMessage(id=text, sender_id="ada", content=text, **ROOM))
        await pager.host.forget_message("room", "oops")
        await pager.receive(InboundMessage(sender_id="ada", content="@Clawia", **ROOM))
        assert (pager.host.allows("ada"), pager.host.allows("eve")) == (True, False)
        assert not pager.host.allows_everyone()
    assert context_of(chat.agent.turns[1]) == ["kept"]


@pytest.mark.parametrize("stage", ["prompt_guardian", "output_filter"])
async def test_a_secret_reaches_neither_the_log_nor_a_subscriber(pagers, caplog, stage):
    caplog.set_level(logging.DEBUG)
    layer = Layer(Stop(SECRET), PermanentError(SECRET), OSError(SECRET), Allow(warnings=[SECRET]))
    chat = with_secret(Harness(**{stage: layer}))
    async with chat:
        for _ in range(4):
            await chat.say("hello")
        chat.agent.script += [PermanentError(SECRET), OSError(SECRET)]
        for _ in range(2):
            await chat.say("hello")
    assert "[redacted]" in caplog.text
    assert SECRET not in caplog.text + repr([chat.decisions, chat.turn_endings, chat.channel.texts])


class Loading(Layer):
    def __init__(self):
        super().__init__()
        self.model = Held()

    @hookimpl
    async def start(self):
        self.trail.append("start")
        await self.model.work(None)

    @hookimpl
    async def stop(self):
        self.trail.append("stop")


async def test_a_layer_set_while_running_may_take_longer_to_start_than_to_answer():
    async with Harness() as chat:
        chat.router.add_layer("slow", layer := Loading(), timeout=0.05)
        chat.router.set_sanitizer("slow")
        for _ in range(2):
            assert (await chat.say("too early")).outcome == "layer_failed"
        layer.model.release()
        await let_others_run()
        await chat.say("hello")
    assert layer.trail == ["start", "sanitize", "stop"]


async def test_a_layer_that_is_set_and_at_once_replaced_is_not_left_running():
    async with Harness() as chat:
        chat.router.set_sanitizer(layer := Loading())
        chat.router.set_sanitizer()
        await let_others_run()
    assert layer.trail in ([], ["start", "stop"])


async def test_a_program_can_cancel_a_slow_start_up():
    entering = asyncio.create_task(Harness(sanitizer=(layer := Loading())).__aenter__())
    await layer.model.begun.wait()
    entering.cancel()
    with pytest.raises(asyncio.CancelledError):
        await entering
    assert layer.trail == ["start", "stop"]


def test_an_error_at_load_does_not_quote_a_secret(pagers, monkeypatch):
    @hookimpl
    def audit_setup(config):
        raise ValueError(f"illegal header value {config.token.reveal()!r}")

    monkeypatch.setattr("router_pager.audit_setup", audit_setup, raising=False)
    with pytest.raises(ConfigError, match="illegal header value") as refused:
        with_secret(Harness()).router.check()
    assert SECRET not in f"{refused.value} {refused.value.mistakes}"


async def test_a_setter_during_shutdown_starts_no_channel_again():
    async def agent(turn):
        while router.is_ready:
            await anyio.lowlevel.checkpoint()
        router.set_max_length("other", 500)
        return "done"

    trail, router = [], Router()
    router.add_channel("a", channel := LivingChannel().noting("channel", trail))
    router.set_agent(agent)
    with anyio.fail_after(20):
        async with router:
            await channel.receive(InboundMessage(chat_id="chat", sender_id="user", content="hello"))
    assert (trail, channel.texts) == (["start channel", "stop channel"], ["done"])


async def test_a_removed_channels_agent_is_stopped_once_the_channel_has_drained():
    class Agent(LivingAgent):
        @hookimpl
        async def stop(self):
            await super().stop()
            stopped.set()

    async def screen(message):
        await anyio.sleep(0.06)  # longer than the router's pause between two looks at retired plugins
        return Allow()

    trail, stopped = [], anyio.Event()
    chat = Harness(sanitizer=Layer(screen))
    without = chat.router._setup
    channel = chat.add_channel("removed")
    chat.router.set_agent(Agent().noting("agent", trail), channel_id="removed")
    async with chat:
        for text in "abcd":
            await chat.emit(text, channel_id="removed")
        await chat.router.reload(without)
        await stopped.wait()
        assert channel.texts == list("abcd")
    assert trail == ["start agent", "stop agent"]


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_layer_that_cancels_its_own_task_does_not_restart_the_channel(
    anyio_backend, tmp_path, caplog
):
    async def cancel(message):
        asyncio.current_task().cancel()
        return Allow()

    async with Harness(sanitizer=Layer(cancel), store={"use": "sqlite", "path": tmp_path / "r.db"}) as chat:
        await chat.say("hello")
    assert chat.channel.texts == ["hello"]
    assert "internal error" not in caplog.text


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
@pytest.mark.parametrize("is_busy", [False, True])
async def test_a_router_whose_scope_is_cancelled_stops_its_plugins_and_exits(is_busy, anyio_backend):
    trail, slow = [], Held()
    with anyio.CancelScope() as scope:
        async with Harness(slow.work, channel=LivingChannel().noting("channel", trail)) as chat:
            if is_busy:
                await chat.emit("work")
                await slow.begun.wait()
            scope.cancel()
            await anyio.sleep_forever()
    assert trail == ["start channel", "stop channel"]
