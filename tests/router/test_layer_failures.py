import asyncio
import logging

import anyio
import pytest
from router_props import (
    INBOUND_STAGES,
    MENTION,
    ROOM,
    SECRET,
    Layer,
    context_of,
    hang,
    let_others_run,
    with_secret,
)

from channel_sdk import Allow, LayerManifest, Stop, TemporaryError, hookimpl
from router_core import Options
from router_core.testing import Harness

pytestmark = pytest.mark.anyio


async def swallow_the_time_out(_):
    try:
        await anyio.sleep_forever()
    except asyncio.CancelledError:
        return Allow()


async def cancel_own_task(_):
    asyncio.current_task().cancel()
    await anyio.sleep_forever()


FAILURES = [
    (RuntimeError("boom"), "raised RuntimeError"),
    (SystemExit(1), "raised SystemExit"),
    (asyncio.CancelledError(), "raised CancelledError"),
    (cancel_own_task, "raised CancelledError"),
    (BaseExceptionGroup("tasks", [SystemExit(1)]), "raised SystemExit"),
    (True, "returned bool"),
    (None, "returned NoneType"),
    (Allow, "returned the class Allow"),
    (Stop(None), "not text"),
]


@pytest.mark.parametrize(("failure", "reason"), FAILURES)
async def test_a_failing_layer_stops_that_message_silently_and_nothing_else(failure, reason):
    async with Harness(prompt_guardian=Layer(failure, Allow())) as chat:
        decision = await chat.say("first")
        await chat.say("second")
    assert (decision.outcome, decision.layer) == ("layer_failed", "Layer")
    assert reason in decision.reason
    assert chat.channel.texts == ["second"]


@pytest.mark.parametrize("answer", [hang, swallow_the_time_out])
async def test_a_guard_that_hangs_denies_with_a_reason(answer):
    async with Harness() as chat:
        chat.router.add_layer("slow", Layer(answer), timeout=0.01)
        chat.router.set_prompt_guardian("slow")
        decision = await chat.say("hello")
    assert (decision.outcome, decision.reason) == ("layer_failed", "timed out after 0.01 s")
    assert chat.channel.sent == []


@pytest.mark.parametrize("stage", INBOUND_STAGES)
async def test_a_layer_that_keeps_failing_is_never_switched_off(stage):
    async with Harness(**{stage: Layer(RuntimeError())}) as chat:
        assert {(await chat.say("hello")).outcome for _ in range(12)} == {"layer_failed"}


@pytest.mark.parametrize(
    ("stage", "verdict"),
    [
        *((stage, Allow(content="x")) for stage in INBOUND_STAGES if stage != "sanitizer"),
        *((stage, Allow(role="admin")) for stage in INBOUND_STAGES if stage != "user_permissions"),
        ("prompt_guardian", Allow(sender_name="x")),
        ("user_permissions", Allow(role="root")),
    ],
)
async def test_a_change_that_is_not_the_stages_to_make_is_a_failure(stage, verdict):
    async with Harness(**{stage: Layer(verdict)}) as chat:
        assert (await chat.say("hello")).outcome == "layer_failed"


@pytest.mark.parametrize("failure", [failure for failure, _ in FAILURES])
async def test_text_is_not_sent_past_an_output_filter_that_fails(failure):
    async with Harness(output_filter=Layer(failure, Allow())) as chat:
        await chat.say("first")
        await chat.say("second")
    assert chat.channel.texts == ["second"]
    assert [ended.result for ended in chat.turn_endings] == ["withheld", "replied"]


async def test_a_failures_text_reaches_the_log_but_not_the_record(caplog):
    async with Harness(sanitizer=Layer(ValueError("cannot parse 'private words'"))) as chat:
        decision = await chat.say("private words")
    assert "private" not in decision.reason
    assert any(r.levelno == logging.ERROR and "cannot parse" in r.message for r in caplog.records)


async def test_after_a_temporary_error_the_layer_is_asked_again_while_only_its_chat_waits():
    async with Harness(prompt_guardian=Layer(TemporaryError("busy", retry_after=7), Allow())) as chat:
        await chat.emit("first")
        await chat.emit("second")
        assert await chat.clock.next_sleep() == 7
        await chat.say("elsewhere", chat_id="other", wait=False)
        await chat.channel.wait_for_texts("elsewhere")
        chat.clock.advance(7)
        await chat.settle()
    assert chat.channel.texts == ["elsewhere", "first", "second"]


async def test_past_the_stated_age_a_temporary_error_is_a_failure():
    guard = Layer(TemporaryError("busy", retry_after=20))
    async with Harness(prompt_guardian=guard, options=Options(layer_retry_seconds=60)) as chat:
        await chat.emit("hello")
        for _ in range(3):
            chat.clock.advance(await chat.clock.next_sleep())
        await chat.settle()
    assert [(decision.outcome, decision.reason) for decision in chat.decisions] == [("layer_failed", "busy")]
    assert len(guard.trail) == 4


def on_trial(chat, stage, layer):
    chat.router.add_layer("trial", layer, enforce=False)
    getattr(chat.router, f"set_{stage}")("trial")


@pytest.mark.parametrize(
    ("stage", "answer", "result"),
    [
        *((stage, Stop("no", "notice"), "stopped") for stage in INBOUND_STAGES),
        ("sanitizer", Allow(content="changed"), "changed"),
        ("prompt_guardian", RuntimeError(), "failed"),
        ("prompt_guardian", TemporaryError("busy"), "failed"),
        ("user_permissions", Allow(role="blocked"), "allowed"),
        ("user_permissions", Allow(role="admin"), "allowed"),
    ],
)
async def test_a_layer_that_is_not_enforced_is_recorded_and_changes_nothing(stage, answer, result):
    async with Harness() as chat:
        on_trial(chat, stage, Layer(answer))
        decision = await chat.say("hello")
    assert [(step.layer, step.result, step.enforced) for step in decision.steps] == [("trial", result, False)]
    assert (decision.role, chat.channel.texts) == ("user", ["hello"])


@pytest.mark.parametrize(("answer", "result"), [(Stop("no"), "stopped"), (Allow(content="x"), "changed")])
async def test_an_output_filter_that_is_not_enforced_is_recorded_and_changes_nothing(answer, result):
    async with Harness() as chat:
        on_trial(chat, "output_filter", Layer(answer))
        await chat.say("hello")
    assert ([step.result for step in chat.turn_endings[0].steps], chat.channel.texts) == ([result], ["hello"])


async def test_a_guardian_that_is_not_enforced_leaves_the_buffer_alone():
    async def drop_all(_):
        return Allow(drop_context=guard.offers[-1]["context"])

    async with Harness(trigger=MENTION) as chat:
        on_trial(chat, "prompt_guardian", guard := Layer(drop_all))
        await chat.say("idle talk", **ROOM)
        await chat.say("@Clawia hi", **ROOM)
    assert context_of(chat.agent.turns[0]) == ["idle talk"]


@pytest.mark.parametrize("retry_after", [-3, float("nan"), "30"])
async def test_a_layers_senseless_retry_after_gives_the_usual_backoff(retry_after):
    async with Harness(prompt_guardian=Layer(TemporaryError("busy", retry_after), Allow())) as chat:
        await chat.emit("hello")
        await let_others_run()
        assert chat.decisions == []
        chat.clock.advance(1)
    assert chat.channel.texts == ["hello"]


async def test_a_filters_notice_passes_the_filters_after_it(pagers):
    async def refuse(text):
        return Stop("rude", f"I will not say: {text}")

    async with with_secret(Harness(SECRET, output_filter=[Layer(refuse), "redact"])) as chat:
        await chat.say("hello")
    assert chat.channel.texts == ["I will not say: [redacted]"]
    assert (chat.turn_endings[0].result, chat.turn_endings[0].reason) == ("withheld", "Layer stopped: rude")


@pytest.mark.parametrize("answer", [Stop("ruder", "another notice"), RuntimeError()])
async def test_a_filters_notice_that_a_later_filter_stops_is_not_sent(answer):
    async with Harness(output_filter=[Layer(Stop("rude", "a notice")), Layer(answer)]) as chat:
        await chat.say("hello")
    assert (chat.channel.texts, chat.turn_endings[0].reason) == ([], "Layer stopped: rude")


@pytest.mark.parametrize(("setting", "outcome"), [({}, "layer_failed"), ({"timeout": 30}, "triggered")])
async def test_a_layers_manifest_gives_the_default_of_its_timeout(setting, outcome):
    class Slow:
        @hookimpl
        def manifest(self):
            return LayerManifest(api_version=1, timeout=0.001)

        @hookimpl
        async def review(self):
            await anyio.sleep(0.05)
            return Allow()

    async with Harness() as chat:
        chat.router.add_layer("slow", Slow(), **setting)
        chat.router.set_prompt_guardian("slow")
        assert (await chat.say("hi")).outcome == outcome
