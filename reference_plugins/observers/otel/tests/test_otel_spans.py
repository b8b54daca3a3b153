"""The contract, and what a trace holds."""

import hashlib
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import attrs
import pytest
from fake_otlp_receiver import FakeReceiver
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from otel_rig import tell, tracing

from channel_sdk import Decision, InboundAttachment, Outcome, SendEnded, Step, ToolDecided, TurnEnded
from channel_sdk.testing import FakeHost, ObserverConformance, make_events, make_message

pytestmark = pytest.mark.anyio
T = 1_900_000_000


def at(seconds):
    return datetime.fromtimestamp(T + seconds, UTC)


class TestOtel(ObserverConformance):
    plugin = "otel"

    @asynccontextmanager
    async def open_settings(self):
        async with FakeReceiver() as receiver:
            yield {"endpoint": receiver.url, "headers": {"authorization": "Bearer otel-token-1234"}}


async def test_a_message_is_one_trace_with_true_times_across_restarts(receiver):
    inbound = [Step("sanitizer", "a", "changed", seconds=0.25, ended_at=T + 0.5)]
    inbound += [Step("guardian", "b", "allowed", seconds=1, ended_at=T + 1.5)]
    outbound = [Step("output_filter", "c", "allowed", seconds=0.5, ended_at=T + 6.75)]
    for seconds, event in {
        2: Decision("1", make_message(received_at=at(0)), Outcome.TRIGGERED, "", steps=inbound),
        7: TurnEnded("1", "channel", "replied", seconds=4, steps=outbound),
        9: SendEnded("1", "channel", "sent", seconds=1.5),
    }.items():
        async with tracing(receiver.url) as observer:
            await tell(observer, event, time=at(seconds))
    names = {span.id: span.name for span in receiver.spans} | {"": None}
    assert [(span.name, names[span.parent], *(t - T for t in span.times)) for span in receiver.spans] == [
        ("message", None, 0, 2),
        ("sanitizer", "message", 0.25, 0.5),
        ("guardian", "message", 0.5, 1.5),
        ("turn", "message", 3, 7),
        ("output_filter", "turn", 6.25, 6.75),
        ("send", "message", 7.5, 9),
    ]
    assert {span.trace for span in receiver.spans} == {hashlib.sha256(b"1").hexdigest()[:32]}
    assert {span.error for span in receiver.spans} == {None}


async def test_no_two_spans_of_a_trace_share_an_id(receiver):
    decision, turn, send = make_events()
    async with tracing(receiver.url) as observer:
        await tell(observer, decision, turn, send, send, attrs.evolve(decision, outcome=Outcome.SET_ASIDE))
    assert len({span.id for span in receiver.spans}) == len(receiver.spans) == 8
    assert len({span.trace for span in receiver.spans}) == 1


async def test_sends_without_an_id_are_traces_of_their_own(receiver):
    async with tracing(receiver.url) as observer:
        await tell(observer, *[SendEnded("", "channel", "sent")] * 2)
    assert len({span.trace for span in receiver.spans}) == 2
    assert {span.parent for span in receiver.spans} == {""}


async def test_a_failure_is_an_error_and_a_refusal_is_not(receiver):
    steps = [Step("guardian", "a", "stopped", "a rule"), Step("guardian", "b", "failed", "timed out")]
    async with tracing(receiver.url) as observer:
        await tell(
            observer,
            Decision("1", make_message(), Outcome.LAYER_FAILED, "b is away", steps=steps),
            Decision("2", make_message(), Outcome.BLOCKED, "a rule"),
            TurnEnded("3", "channel", "failed", "no model"),
            TurnEnded("4", "channel", "withheld", "a secret"),
            SendEnded("5", "channel", "retrying", "throttled"),
            SendEnded("5", "channel", "dropped"),
        )
    errors = ["b is away", None, "timed out", None, "no model", None, "throttled", "dropped"]
    assert [span.error for span in receiver.spans] == errors


async def test_text_and_names_are_sent_only_with_record_text(receiver):
    more = {"sender_name": "Mara", "chat_name": "Ops"}
    files = (InboundAttachment("plan.txt", "text/plain"),)
    message = make_message("the words", id="m1", attachments=files, metadata={"key": "a token"}, **more)
    decision = Decision("1", message, Outcome.BLOCKED, "why", "roles", labels={"pii": "email"})
    async with tracing(receiver.url) as observer:
        await tell(observer, decision)
        await tell(observer, decision, record_text=True)
    without, recorded = (span.fields for span in receiver.spans)
    assert without == {
        "id": "1",
        "channel": "channel",
        "channel_type": "fake",
        "chat": "chat",
        "sender": "sender",
        "message": "m1",
        "is_group": False,
        "outcome": "blocked",
        "reason": "why",
        "layer": "roles",
        "role": "user",
        "label.pii": "email",
    }
    assert recorded == without | more | {"text": "the words", "files": ["plan.txt"]}


async def test_every_value_is_redacted_and_then_cut_and_can_be_encoded(receiver):
    text = "\ud800" + "x" * 1992 + "hunter2-key and more"
    fields = dict.fromkeys(("id", "chat_id", "thread_id", "sender_id", "sender_name", "chat_name"), text)
    message = make_message(text, **fields, attachments=(InboundAttachment(text, "x/y"),))
    steps = [Step("guardian", "acme", "failed", text)]
    decision = Decision("1", message, Outcome.LAYER_FAILED, text, steps=steps, labels={text: text})
    async with tracing(receiver.url, FakeHost(secrets=["hunter2-key"])) as observer:
        await tell(observer, decision, SendEnded("1", "channel", "failed", text), record_text=True)
    assert len(receiver.spans) == 3
    assert receiver.spans[0].fields["text"] == "\ufffd" + "x" * 1992 + "[redact"
    assert b"hunter" not in receiver.bodies


async def test_a_tool_call_is_a_span_in_its_turns_trace(receiver):
    steps = [Step("tool_policy", "tool-rules", "asked", seconds=0.5, ended_at=T + 3.5)]
    call = ToolDecided("1", "channel", "files.write", "edit", "declined", "no yes", False, 4, steps)
    async with tracing(receiver.url) as observer:
        await tell(observer, Decision("1", make_message(), Outcome.TRIGGERED, ""))
        await tell(observer, call, attrs.evolve(call, result="failed", steps=()), time=at(7))
    message, tool, step, failed = receiver.spans
    assert (tool.name, tool.trace, tool.parent) == ("tool", message.trace, message.id)
    assert (step.name, step.parent, step.fields["result"]) == ("tool_policy", tool.id, "asked")
    assert [time - T for time in tool.times] == [3, 7]
    what = {"id": "1", "channel": "channel", "name": "files.write", "kind": "edit"}
    assert tool.fields == what | {"result": "declined", "reason": "no yes", "tainted": False}
    assert (tool.error, failed.error) == (None, "no yes")


async def test_arguments_are_redacted_before_they_are_escaped_and_cut(receiver):
    secret = 'hunter2-é"key'
    call = ToolDecided("1", "channel", secret, secret, "denied", arguments={secret: [secret, 1, "\ud800"]})
    async with tracing(receiver.url, FakeHost(secrets=[secret])) as observer:
        await tell(observer, call, attrs.evolve(call, arguments={"a": "x" * 1986 + secret}))
    short, long = (span.fields["arguments"] for span in receiver.spans)
    assert short == '{"[redacted]": ["[redacted]", 1, "\ufffd"]}'
    assert (len(long), long[-8:]) == (2000, "x[redact")
    assert b"hunter" not in receiver.bodies


async def test_sampling_keeps_whole_traces(receiver):
    async with tracing(receiver.url, sample_ratio=0.25) as observer:
        for id in map(str, range(400)):
            await tell(observer, *(attrs.evolve(event, id=id) for event in make_events()))
    traces = {span.trace for span in receiver.spans}
    assert 75 < len(traces) < 125
    assert len(receiver.spans) == 5 * len(traces)


async def test_the_programs_own_tracing_is_left_alone(receiver):
    provider = trace.get_tracer_provider()
    with TracerProvider(shutdown_on_exit=False).get_tracer("program").start_as_current_span("own") as own:
        async with tracing(receiver.url) as observer:
            await tell(observer, *make_events())
            assert trace.get_current_span() is own
    assert trace.get_tracer_provider() is provider
    assert isinstance(provider, trace.ProxyTracerProvider)
    assert receiver.spans[0].parent == ""
    assert f"{own.get_span_context().trace_id:032x}" not in {span.trace for span in receiver.spans}


async def test_turn_has_its_tokens_if_the_agent_gave_any(receiver):
    turn = TurnEnded("1", "channel", "replied")
    async with tracing(receiver.url) as observer:
        await tell(observer, attrs.evolve(turn, input_tokens=1200), turn)
    spent = [{key: n for key, n in span.fields.items() if "tokens" in key} for span in receiver.spans]
    assert spent == [{"gen_ai.usage.input_tokens": 1200, "gen_ai.usage.output_tokens": 0}, {}]


async def test_operators_send_is_a_trace_without_a_turn(receiver):
    message = make_message(id=None, sender_id="operator", is_from_operator=True)
    async with tracing(receiver.url) as observer:
        await tell(observer, Decision("1", message, Outcome.POSTED, ""), SendEnded("1", "channel", "sent"))
    root, send = receiver.spans
    assert (root.fields["outcome"], root.fields["is_from_operator"], root.error) == ("posted", True, None)
    assert (send.name, send.trace, send.parent) == ("send", root.trace, root.id)


async def test_forget_needs_no_start_and_says_that_exported_traces_stay():
    words = await TestOtel().create({"endpoint": "https://traces.example.org/a-key"}).call("forget")
    assert "exported traces cannot be recalled" in words
    assert "a-key" not in words
