"""A hook that will not end when it is cancelled is left behind, and holds up nothing."""

import asyncio
import subprocess
import sys
from pathlib import Path

import anyio
import pytest
from router_props import Held, Layer, let_others_run
from stubborn_hooks import KINDS, WAYS, Stubborn, harness_with

from channel_sdk import Allow
from router_core import notices
from router_core.engine import agent_turn, answers, sending
from router_core.plugins import workers
from router_core.testing import Harness

pytestmark = pytest.mark.anyio
BACKENDS = ["asyncio", "trio"]
ABANDONED = "timed out after 0.01 s, and is abandoned"


@pytest.fixture(autouse=True)
def short_time_outs(monkeypatch):
    monkeypatch.setattr(sending, "SEND_TIMEOUT", 0.01)
    monkeypatch.setattr(answers, "COMMAND_TIMEOUT", 0.01)


@pytest.mark.parametrize("anyio_backend", BACKENDS)
@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("kind", KINDS)
async def test_it_is_abandoned_and_logged_and_the_chat_goes_on(kind, way, anyio_backend, caplog):
    hook = Stubborn(way)
    try:
        async with harness_with(kind, hook) as chat:
            await chat.emit("/try" if kind == "command" else "first")
            if kind == "send":
                chat.clock.advance(await chat.clock.next_sleep())
            await chat.settle()
            rounds = hook.rounds
            await let_others_run()
            assert hook.rounds - rounds < 10, "it spins, once for each of twenty turns of the event loop"
            await chat.say("second")
        assert not hook.has_ended
    finally:
        hook.release()
    heard = {"agent": [notices.AGENT_FAILED], "command": [notices.COMMAND_FAILED], "send": ["first"]}
    assert chat.channel.texts == [*heard.get(kind, []), "second"]
    assert caplog.text.count(ABANDONED) == 1
    if kind == "layer":
        assert (chat.decisions[0].outcome, chat.decisions[0].reason) == (
            "layer_failed",
            "timed out after 0.01 s",
        )


@pytest.mark.parametrize("anyio_backend", BACKENDS)
@pytest.mark.parametrize("kind", ["layer", "agent"])
async def test_what_it_returns_in_the_end_is_not_used(kind, anyio_backend):
    hook = Stubborn("shields")
    async with harness_with(kind, hook) as chat:
        await chat.say("first")
        hook.release()
        await let_others_run()
        assert hook.has_ended
        await chat.say("second")
    assert chat.channel.texts == [*[notices.AGENT_FAILED] * (kind == "agent"), "second"]
    assert len(chat.decisions) == 2


@pytest.mark.parametrize("ending", ["time-out", "/stop"])
async def test_an_agent_that_has_begun_to_act_has_longer_to_halt_its_tools(ending, monkeypatch, caplog):
    monkeypatch.setattr(workers.Call, "grace", 0.0)
    monkeypatch.setattr(agent_turn, "CANCEL_GRACE", 0.0)
    acting, halting = anyio.Event(), Held()

    async def agent(turn):
        await turn.mark_side_effect()
        acting.set()
        try:
            await anyio.sleep_forever()
        finally:
            with anyio.CancelScope(shield=True):
                await halting.work(turn)
                await turn.notify("The edit is unfinished.")

    async with Harness() as chat:
        chat.router.set_agent(agent, timeout=0.2 if ending == "time-out" else 60)
        await chat.emit("edit it")
        await acting.wait()
        if ending == "/stop":
            await chat.emit("/stop")
        await halting.begun.wait()
        await let_others_run()
        halting.release()
    assert "The edit is unfinished." in chat.channel.texts
    assert "abandoned" not in caplog.text


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("ending", ["time-out", "/stop"])
async def test_a_hook_that_waits_for_its_own_tasks_to_tidy_up_gets_to_its_end(ending, anyio_backend):
    running, ended = anyio.Event(), anyio.Event()

    async def child():
        try:
            running.set()
            await asyncio.Future()
        finally:
            for _ in range(5_000):  # its task group absorbs a cancellation at each
                await asyncio.sleep(0)

    async def agent(turn):
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(child())
        finally:
            ended.set()

    async with Harness() as chat:
        chat.router.set_agent(agent, timeout=0.05 if ending == "time-out" else 60)
        await chat.emit("work")
        await running.wait()
        if ending == "/stop":
            await chat.emit("/stop")
        with anyio.fail_after(10):
            await ended.wait()


async def test_a_verdict_given_in_answer_to_the_time_out_does_not_count(caplog):
    async def lenient(_):
        try:
            await anyio.sleep_forever()
        except asyncio.CancelledError:
            return Allow()

    async with Harness() as chat:
        chat.router.add_layer("lenient", Layer(lenient), timeout=0.01)
        chat.router.set_prompt_guardian("lenient")
        assert (await chat.say("hello")).outcome == "layer_failed"
    assert "abandoned" not in caplog.text


# `trio.run` itself waits for a shielded task, so there only the router's shutdown does not.
@pytest.mark.parametrize(
    ("backend", "way"), [("asyncio", "swallows"), ("asyncio", "shields"), ("trio", "swallows")]
)
def test_the_process_exits_without_waiting_for_it(backend, way):
    program = Path(__file__).with_name("stubborn_hooks.py")
    ended = subprocess.run(
        [sys.executable, program, backend, way], capture_output=True, text=True, timeout=15
    )
    assert (ended.returncode, ended.stdout) == (0, "left the router\n"), ended.stderr
    assert ended.stderr.count(ABANDONED) == len(KINDS)
    assert "Traceback" not in ended.stderr.rpartition("leaving")[2]
