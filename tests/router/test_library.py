import asyncio
import logging
import signal
from contextlib import asynccontextmanager

import anyio
import httpx2
import pytest
from router_props import MENTION, ROOM, STAGES, Layer
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

from channel_sdk import InboundMessage, Stop, TemporaryError, hookimpl
from router_core import ConfigError, Router, TriggerConfig, strip_internal_tags
from router_core.testing import FakeChannel, Harness

pytestmark = pytest.mark.anyio

HELLO = InboundMessage(chat_id="chat", sender_id="user", content="hello")


async def shout(turn):
    return turn.prompt.upper()


class Shouter:
    async def respond(self, turn):
        return turn.prompt.upper()


@pytest.mark.parametrize(("agent", "reply"), [(shout, "HELLO"), (Shouter(), "HELLO"), ("echo", "hello")])
async def test_an_agent_is_a_function_an_object_or_an_installed_name(agent, reply):
    router, channel = Router(), FakeChannel()
    router.add_channel("team", channel)
    router.set_agent(agent)
    async with router:
        await channel.receive(HELLO)
    assert channel.texts == [reply]


def test_an_agent_that_is_not_async_is_refused():
    with pytest.raises(ConfigError, match="async function"):
        Router().set_agent(lambda turn: "hi")


async def test_a_bare_router_skips_every_stage_and_warns_of_it(caplog):
    async with Harness() as chat:
        assert (await chat.say("hello")).steps == []
    assert f"skipped: {', '.join(STAGES)}" in caplog.text


@pytest.mark.parametrize(
    ("security", "layers"),
    [
        ({}, ["rate-limit", "sanitizer", "guardian", "roles", "confirm"]),
        ({"rate_limiter": [], "prompt_guardian": []}, ["sanitizer", "roles", "confirm"]),
    ],
)
async def test_a_stage_that_a_config_does_not_name_has_its_default_layer(pagers, security, layers):
    channel = {"use": "pager", "trigger": {"allow_from": ["*"]}}
    config = {"agents": {"main": {"use": "echo"}}, "channels": {"a": channel}, "security": security}
    router, decisions = Router.from_config(config), []
    router.subscribe(decisions.append)
    async with router:
        await router.send_response("a", "chat", "key ghp_" + "a1" * 18)
        await router.wait_idle()
        await pagers[0].receive(HELLO)
    assert [step.layer for step in decisions[0].steps] == layers
    assert pagers[0].texts == ["key [redacted]", "hello"]


async def test_from_config_reads_a_file_and_fills_in_variables(pagers, tmp_path, monkeypatch):
    monkeypatch.setenv("PAGER_TOKEN", "t0k3n")
    path = tmp_path / "router.toml"
    path.write_text('[agents.main]\nuse = "echo"\n[channels.a]\nuse = "pager"\ntoken = "${PAGER_TOKEN}"')
    async with Router.from_config(path) as router:
        await router.send_response("a", "chat", "back online")
    assert (pagers[0].config.token.reveal(), pagers[0].texts) == ("t0k3n", ["back online"])


def test_all_mistakes_in_a_config_are_listed_at_once_with_their_keys(pagers):
    channel = {"use": "pager", "tokn": "x", "trigger": {"allow_from": '["u1"]'}}
    with pytest.raises(ConfigError) as refusal:
        Router.from_config({"agents": {"main": {"use": "ecko"}}, "channels": {"a": channel}})
    for part in ("agents.main.use", "'echo'", "channels.a.tokn", "'token'", "channels.a.trigger.allow_from"):
        assert part in str(refusal.value)


async def test_send_response_returns_once_its_pieces_are_queued():
    async with Harness(channel=FakeChannel(max_message_length=3)) as chat:
        chat.channel.failures.append(TemporaryError("down"))
        await chat.router.send_response("test", "room", "one two", thread_id="t")
        assert chat.channel.sent == []
        chat.clock.advance(await chat.clock.next_sleep())
    sent = [(sent.chat_id, sent.thread_id, sent.text) for sent in chat.channel.sent]
    assert sent == [("room", "t", "one"), ("room", "t", "two")]


async def test_sending_needs_a_running_router_and_a_known_channel():
    chat = Harness()
    with pytest.raises(RuntimeError, match="async with"):
        await chat.router.send_response("test", "chat", "hi")
    async with chat:
        with pytest.raises(ConfigError, match=r"'tets'.*'test'"):
            await chat.router.send_response("tets", "chat", "hi")


async def test_a_subscriber_hears_outcomes_until_it_unsubscribes_and_its_failure_harms_nothing():
    heard = []
    async with Harness() as chat:
        chat.router.subscribe(lambda decision: 1 / 0)
        unsubscribe = chat.router.subscribe(heard.append)
        await chat.say("one")
        unsubscribe()
        await chat.say("two")
    assert ([decision.message.content for decision in heard], chat.channel.texts) == (["one"], ["one", "two"])


async def test_unsubscribing_ends_one_subscription_only():
    heard = []
    async with Harness() as chat:
        unsubscribe, _ = chat.router.subscribe(heard.append), chat.router.subscribe(heard.append)
        unsubscribe()
        unsubscribe()
        await chat.say("hello")
    assert len(heard) == 1


@pytest.mark.parametrize(("callback", "kind"), [(shout, ()), (None, ()), (print, (str,))])
def test_a_subscription_that_could_never_work_is_refused(callback, kind):
    with pytest.raises(TypeError):
        Router().subscribe(callback, *kind)


def test_strip_internal_tags_is_offered_as_a_function():
    assert strip_internal_tags("<internal>a</internal> b") == "b"


async def test_the_library_installs_no_signal_handler_and_no_log_handler():
    def handlers():
        loggers = [logging.getLogger(name) for name in (None, "router_core", "channel_sdk")]
        return [signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)] + [
            list(logger.handlers) for logger in loggers
        ]

    before = handlers()
    async with Harness(default_layers=True) as chat:
        await chat.say("hello")
        assert handlers() == before


async def test_an_error_in_the_body_comes_out_as_itself_after_the_router_has_stopped():
    chat = Harness()
    with pytest.raises(KeyError):
        async with chat:
            raise KeyError
    assert not chat.router.is_ready


async def test_two_routers_side_by_side_share_nothing():
    strict = Harness(trigger=TriggerConfig(mode="dm_only"), rate_limiter="rate-limit")
    other = Harness(trigger=MENTION, rate_limiter="rate-limit")
    async with strict, other:
        while (
            await strict.say("@Clawia flood", id=str(len(strict.decisions)), **ROOM)
        ).outcome == "buffered":
            pass
        strict.router.set_output_filter(Layer(Stop("no")))
        strict.router.set_max_length("fake", 2)
        assert (await other.say("@Clawia hi", id="0", **ROOM)).outcome == "triggered"
    assert (other.agent.turns[0].context, len(other.decisions)) == ((), 1)
    assert (strict.channel.texts, other.channel.texts) == ([], ["@Clawia hi"])


async def test_the_router_lives_in_the_lifespan_of_an_asgi_app():
    router, channel = Router(), FakeChannel()
    router.add_channel("team", channel)
    router.set_agent(shout)

    @asynccontextmanager
    async def lifespan(_):
        async with router:
            yield

    async def announce(request):
        await router.send_response("team", "ops", (await request.body()).decode())
        return Response(status_code=202)

    app = Starlette(routes=[Route("/announce", announce, methods=["POST"])], lifespan=lifespan)
    to_app, app_receives = anyio.create_memory_object_stream(1)
    app_sends, from_app = anyio.create_memory_object_stream(1)
    client = httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://app")
    async with to_app, app_receives, app_sends, from_app, client, anyio.create_task_group() as tasks:
        tasks.start_soon(app, {"type": "lifespan"}, app_receives.receive, app_sends.send)
        await to_app.send({"type": "lifespan.startup"})
        assert await from_app.receive() == {"type": "lifespan.startup.complete"}
        assert (await client.post("/announce", content="deployed")).status_code == 202
        await channel.receive(HELLO)
        await to_app.send({"type": "lifespan.shutdown"})
        assert await from_app.receive() == {"type": "lifespan.shutdown.complete"}
    assert (channel.texts, router.is_ready) == (["deployed", "HELLO"], False)


def test_an_agents_marked_hooks_are_never_dropped_for_an_unmarked_respond():
    class HalfMarked(Shouter):
        @hookimpl
        async def start(self): ...

    with pytest.raises(ConfigError, match="respond is named like a hook: add @hookimpl"):
        Router().set_agent(HalfMarked())


async def test_a_subscribers_stray_cancellation_harms_nothing():
    (cancelled := asyncio.Future()).cancel()
    async with Harness(trigger=MENTION) as chat:
        unsubscribe = chat.router.subscribe(lambda _: cancelled.result())
        await chat.say("talk", **ROOM)
        unsubscribe()
        await chat.say("@Clawia hi", **ROOM)
    assert len(chat.agent.turns[0].context) == 1
