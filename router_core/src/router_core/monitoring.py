"""The ASGI app for health checks and Prometheus metrics. Needs the `metrics` extra.

Labels come from the configuration and from fixed words: never a sender, a chat or text.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import get_args

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from channel_sdk import Decision, SendEnded, Step, ToolDecided, ToolResult, TurnEnded
from router_core.router import Router

__all__ = ["monitoring_app"]

_PREFIX = "channel_router"
_QUICK = (0.0001, 0.0005, 0.0025, 0.01, 0.05, 0.25, 1, 2.5, 10)
_SLOW = (0.01, 0.05, 0.25, 1, 2.5, 10, 30, 60, 300)


def monitoring_app(router: Router) -> Starlette:
    """Serve `/healthz`, `/readyz` and `/metrics`. Counting begins with this call."""
    registry = CollectorRegistry()
    registry.register(_ChannelGauges(router))
    tool_calls, tokens = _count_events(router, registry)

    async def healthz(_: Request) -> Response:
        return PlainTextResponse("ok")

    async def readyz(_: Request) -> Response:
        return PlainTextResponse("ready") if router.is_ready else PlainTextResponse("not ready", 503)

    async def metrics(_: Request) -> Response:
        # From zero, or an alert on the increase would miss the first refusal.
        for status, result in product(router.status(), get_args(ToolResult)):
            tool_calls.labels(status.id, result)
        for status, direction in product(router.status(), ("input", "output")):
            tokens.labels(status.id, direction)
        return Response(generate_latest(registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    return Starlette(routes=[Route(f"/{page.__name__}", page) for page in (healthz, readyz, metrics)])


def _count_events(router: Router, registry: CollectorRegistry) -> tuple[Counter, Counter]:
    """Return the counters of tool calls and of tokens."""

    def histogram(name: str, about: str, labels: list[str], buckets: Sequence[float]) -> Histogram:
        return Histogram(f"{_PREFIX}_{name}_seconds", about, labels, registry=registry, buckets=buckets)

    messages = Counter(
        f"{_PREFIX}_messages", "Messages by outcome", ["channel", "outcome", "layer"], registry=registry
    )
    tools = Counter(
        f"{_PREFIX}_tool_calls", "Tool calls by verdict", ["channel", "result"], registry=registry
    )
    tokens = Counter(
        f"{_PREFIX}_tokens", "Tokens that agents reported", ["channel", "direction"], registry=registry
    )
    stages = histogram("stage", "Time that a layer took", ["stage", "layer", "result"], _QUICK)
    turns = histogram("turn", "Time that a turn took", ["channel", "result"], _SLOW)
    sends = histogram("send", "Time that a send took", ["channel", "result"], _SLOW)

    def count_steps(steps: Sequence[Step]) -> None:
        for step in steps:
            stages.labels(step.stage, step.layer, step.result).observe(step.seconds)

    def count_decision(decision: Decision) -> None:
        messages.labels(decision.message.channel_id, decision.outcome.value, decision.layer or "").inc()
        count_steps(decision.steps)

    def count_turn(turn: TurnEnded) -> None:
        turns.labels(turn.channel_id, turn.result).observe(turn.seconds)
        tokens.labels(turn.channel_id, "input").inc(turn.input_tokens)
        tokens.labels(turn.channel_id, "output").inc(turn.output_tokens)
        count_steps(turn.steps)

    def count_tool(call: ToolDecided) -> None:
        tools.labels(call.channel_id, call.result).inc()
        count_steps(call.steps)

    router.subscribe(count_decision)
    router.subscribe(count_tool, ToolDecided)
    router.subscribe(count_turn, TurnEnded)
    router.subscribe(lambda send: sends.labels(send.channel_id, send.result).observe(send.seconds), SendEnded)
    return tools, tokens


class _ChannelGauges(Collector):
    def __init__(self, router: Router) -> None:
        self._router = router

    def collect(self) -> Iterator[Metric]:
        def gauge(name: str, about: str, *labels: str) -> GaugeMetricFamily:
            return GaugeMetricFamily(f"{_PREFIX}_{name}", about, labels=["channel", *labels])

        up = gauge("channel_up", "1 if this node runs the channel and it is up")
        depth = gauge("queue_depth", "Work that waits, and sends that have failed", "queue")
        age = gauge("queue_age_seconds", "Age of the oldest work that waits")
        restarts = CounterMetricFamily(f"{_PREFIX}_channel_restarts", "Restarts", labels=["channel"])
        for status in self._router.status():
            up.add_metric([status.id], status.is_held and status.state == "up")
            age.add_metric([status.id], status.oldest_seconds)
            restarts.add_metric([status.id], status.restarts)
            depth.add_metric([status.id, "messages"], status.waiting_messages)
            depth.add_metric([status.id, "turns"], status.waiting_turns)
            depth.add_metric([status.id, "sends"], status.waiting_sends)
            depth.add_metric([status.id, "failed"], status.failed_sends)
        missed = CounterMetricFamily(f"{_PREFIX}_missed_events", "Events missed", labels=["observer"])
        for name, count in self._router.missed_events.items():
            missed.add_metric([name], count)
        yield from (up, depth, age, restarts, missed)
