"""An author's error gets a short answer that names it."""

import subprocess
import sys

import pytest

from channel_sdk import Allow, ToolCall, hookimpl
from router_core import ConfigError
from router_core.testing import Harness

FORGETFUL = """
from types import ModuleType

from channel_sdk import LayerManifest, hookimpl
from channel_sdk.testing import LayerConformance


class Layer:
    @hookimpl
    async def review(self, message):
        return message.contents


class TestLayer(LayerConformance):
    plugin = ModuleType("forgetful")
    plugin.manifest = hookimpl(lambda: LayerManifest(api_version=1))
    plugin.create = hookimpl(lambda: Layer())
"""


@pytest.mark.parametrize("check", ["every_input_gets_a_verdict", "concurrent_calls_stay_apart"])
def test_a_broken_promise_shows_the_plugins_line_and_not_the_event_loop(check, tmp_path):
    (tmp_path / "test_forgetful.py").write_text(FORGETFUL)
    command = [sys.executable, "-m", "pytest", "--tb=short", "-k", check]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stdout
    assert "return message.contents" in report
    assert "Fix:" in report
    assert "pytest_pyfunc_call" not in report
    assert "run_until_complete" not in report


def test_the_harness_says_where_an_agent_goes():
    class Agent:
        @hookimpl
        async def respond(self):
            return "hello"

    with pytest.raises(TypeError, match=r"router\.set_agent"):
        Harness(Agent())


async def yielding(turn):
    yield turn.prompt


@pytest.mark.parametrize("step", [lambda turn: turn.prompt, yielding, ValueError])
def test_the_harness_refuses_a_step_that_it_would_never_call(step):
    with pytest.raises(TypeError, match="async def"):
        Harness(step)


@pytest.mark.anyio
async def test_the_harness_says_at_once_that_it_is_not_running():
    chat = Harness()
    with pytest.raises(RuntimeError, match="async with"):
        await chat.say("too early")
    async with chat:
        await chat.say("hello")
    with pytest.raises(RuntimeError, match="async with"):
        await chat.say("too late")


@pytest.mark.parametrize("hook", ["review", "start"])
def test_a_hook_without_self_is_refused(hook):
    async def review(message):
        return Allow()

    async def start():
        pass

    layer = type("Layer", (), {"review": hookimpl(review), "start": hookimpl(start)})()
    with pytest.raises(ConfigError, match=f"{hook} needs self"):
        Harness(prompt_guardian=layer)


@pytest.mark.anyio
@pytest.mark.parametrize("chunk", [None, b"hello"])
async def test_only_text_is_streamed(chunk):
    async def agent(turn):
        with pytest.raises(TypeError, match="stream takes text"):
            await turn.stream(chunk)
        await turn.stream("Still here.")

    async with Harness(agent) as chat:
        await chat.say("hello")
    assert chat.channel.texts == ["Still here."]


@pytest.mark.anyio
@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
@pytest.mark.parametrize(("method", "about"), [("confirm", "Delete?"), ("authorize", ToolCall("delete", {}))])
async def test_a_missing_await_is_no_yes(method, about):
    async def agent(turn):
        with pytest.raises(TypeError, match="await"):
            bool(getattr(turn, method)(about))
        return "Kept."

    async with Harness(agent) as chat:
        await chat.say("clean up")
    assert chat.channel.texts == ["Kept."]
