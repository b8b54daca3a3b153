"""Bursts, and receivers that are down, hang or refuse."""

import socket

import pytest
from fake_otlp_receiver import PROTOBUF
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from otel_rig import tell, tracing

from channel_router_otel._sender import BATCH, MAX_SPANS
from channel_sdk import Secret, SendEnded, TemporaryError
from channel_sdk.testing import eventually, make_events

pytestmark = pytest.mark.anyio


@pytest.fixture
def patience(monkeypatch):
    return lambda seconds: monkeypatch.setattr("channel_router_otel._sender.STALL_SECONDS", seconds)


def errors(caplog):
    return [record.getMessage() for record in caplog.records]


async def fill(observer):
    """Return how many spans it took before it refused one."""
    for count in range(MAX_SPANS + BATCH + 1):
        try:
            await tell(observer, SendEnded(str(count), "channel", "sent"))
        except TemporaryError:
            return count
    pytest.fail("it takes spans without limit")


async def test_a_burst_loses_no_span(receiver, patience, caplog):
    patience(30)  # on a loaded machine, the fake can look hung
    async with tracing(receiver.url) as observer:
        for _ in range(3000):
            await tell(observer, *make_events())
    assert len({span.id for span in receiver.spans}) == len(receiver.spans) == 15_000
    assert errors(caplog) == []
    assert not observer._sender._thread.is_alive()


async def test_a_few_spans_are_sent_without_a_stop(receiver):
    async with tracing(receiver.url) as observer:
        await tell(observer, *make_events())
        await eventually(lambda: len(receiver.spans) == 5, "the spans")


async def test_a_hung_receiver_is_given_up_and_the_loss_is_logged(receiver, patience, caplog, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1000")
    patience(0.2)
    receiver.answers.clear()
    async with tracing(receiver.url) as observer:
        taken = await fill(observer)
    assert errors(caplog) == [
        f"{taken} spans in all have not reached {receiver.url}/v1/traces: 'no answer in time'"
    ]


async def test_what_waited_for_a_hung_receiver_arrives_when_it_answers(receiver, patience, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "1000")
    patience(0.2)
    receiver.answers.clear()
    async with tracing(receiver.url) as observer:
        taken = await fill(observer)
        patience(30)
        receiver.answers.set()
        await eventually(lambda: len(receiver.spans) == taken, "the spans")
        await tell(observer, *make_events())
    assert len(receiver.spans) == taken + 5


async def test_a_receiver_that_is_down_is_named_with_the_cause(patience, caplog):
    patience(0.5)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        async with tracing(url := f"http://127.0.0.1:{closed.getsockname()[1]}") as observer:
            await tell(observer, *make_events())
            await eventually(lambda: observer._sender._exporter.cause, "the first try")
    [error] = errors(caplog)
    assert error.startswith(f"5 spans in all have not reached {url}")
    assert "Connection refused" in error


async def test_a_request_that_may_be_repeated_is(receiver, caplog):
    receiver.refusal = {"status": 503, "headers": {"Retry-After": "1"}}
    async with tracing(receiver.url) as observer:
        await tell(observer, *make_events())
        await eventually(lambda: receiver.requests and observer._sender._exporter.cause, "the first try")
        receiver.refusal = None
        await eventually(lambda: len(receiver.spans) == 5, "the spans")
    assert errors(caplog) == []


PARTIAL = ExportTraceServiceResponse(partial_success={"rejected_spans": 2, "error_message": "old\x1b[2J"})


@pytest.mark.parametrize(
    ("refusal", "lost", "cause"),
    [
        ({"status": 401, "reason": "not the-token"}, 5, "401, reason: not [redacted]"),
        ({"status": 308, "headers": {"Location": "/elsewhere"}}, 5, "HTTP 308: set `endpoint`"),
        ({"body": PARTIAL.SerializeToString(), "content_type": PROTOBUF}, 2, r"rejected: old\x1b[2J"),
    ],
    ids=["refused", "redirected", "taken in part"],
)
async def test_refused_spans_are_counted_and_logged_seldom(
    receiver, caplog, monkeypatch, refusal, lost, cause
):
    monkeypatch.setattr("channel_router_otel._sender.INTERVAL", 0.02)
    receiver.refusal = refusal
    async with tracing(receiver.url, headers={"key": Secret("the-token")}) as observer:
        for count in (1, 2, 3):
            await tell(observer, *make_events())
            await eventually(lambda count=count: len(receiver.requests) == count, "a request")
    first, last = errors(caplog)
    assert (first.split()[0], last.split()[0]) == (str(lost), str(3 * lost))
    assert cause in first
    assert cause in last
