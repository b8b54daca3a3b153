"""The spans of an event. Their place in a trace follows from the event's id, so nothing is remembered."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence

from opentelemetry.context import Context
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator, RandomIdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import (
    Link,
    NonRecordingSpan,
    Span,
    SpanContext,
    SpanKind,
    StatusCode,
    TraceFlags,
    set_span_in_context,
)

from channel_router_otel import __version__
from channel_router_otel._config import Config
from channel_sdk import Decision, Event, Json, Outcome, SendEnded, Step, ToolDecided, TurnEnded

#: In one value, such as a message's text.
MAX_CHARACTERS = 2000
#: A layer that stops a message has done its job, so that is no error.
_FAILURES = {"layer_failed", "overloaded", "set_aside", "failed", "interrupted", "retrying", "dropped"}
_SURROGATE = re.compile("[\ud800-\udfff]")
_JSON_TEXT = re.compile(r'"(?:[^"\\]++|\\.)*+"')

_Fields = dict[str, str | bool | list[str] | None]


class _Ids(IdGenerator):
    """The SDK has no other way to give a span the ids that it must have."""

    def __init__(self) -> None:
        self._random = RandomIdGenerator()
        #: Those of the next span, or 0 for random ones.
        self.trace_id = self.span_id = 0

    def generate_trace_id(self) -> int:
        return self.trace_id or self._random.generate_trace_id()

    def generate_span_id(self) -> int:
        span_id, self.span_id = self.span_id, 0
        return span_id or self._random.generate_span_id()


class Spans:
    def __init__(self, config: Config, processor: SpanProcessor, redact: Callable[[str], str]) -> None:
        self._ratio, self._redact, self._ids = config.sample_ratio, redact, _Ids()
        resource = Resource.create({SERVICE_NAME: config.service_name} if config.service_name else {})
        if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
            resource = resource.merge(Resource({SERVICE_NAME: "channel-router"}))
        provider = TracerProvider(ALWAYS_ON, resource, shutdown_on_exit=False, id_generator=self._ids)
        provider.add_span_processor(processor)
        self._tracer = provider.get_tracer("channel_router_otel", __version__)

    def is_sampled(self, id: str) -> bool:
        """By the rule of the SDK's `TraceIdRatioBased`, but before any span is made."""
        return self._ratio == 1 or _ids_of(id)[0] % 2**64 < self._ratio * 2**64

    def record(self, event: Event, time: float, record_text: bool) -> None:
        trace_id, root_id = _ids_of(event.id)
        self._ids.trace_id = trace_id
        if isinstance(event, Decision):
            # A message can be set aside after it was triggered, and no two spans may share an id.
            self._ids.span_id = 0 if event.outcome == Outcome.SET_ASIDE else root_id
            self._decision(event, time, record_text)
        else:
            self._ending(event, time, _under(NonRecordingSpan(_root_of(event.id))) if event.id else Context())

    def _decision(self, event: Decision, time: float, record_text: bool) -> None:
        message = event.message
        fields: _Fields = {
            "id": event.id,
            "channel": message.channel_id,
            "channel_type": message.channel_type,
            "chat": message.chat_id,
            "thread": message.thread_id,
            "sender": message.sender_id,
            "message": message.id,
            "replaces": message.replaces,
            "merged_into": event.merged_into,
            "is_group": message.is_group,
            "is_from_operator": message.is_from_operator or None,
            "outcome": str(event.outcome),
            "reason": event.reason,
            "layer": event.layer,
            "role": str(event.role),
            **{f"label.{self._clean(name)}": value for name, value in event.labels.items()},
        }
        if record_text:
            fields |= {"text": message.content, "sender_name": message.sender_name}
            fields |= {"chat_name": message.chat_name, "files": [a.filename for a in message.attachments]}
        failure = (event.reason or event.outcome) if event.outcome in _FAILURES else None
        times = message.received_at.timestamp(), time
        links = [Link(_root_of(event.merged_into))] if event.merged_into else []
        span = self._span("message", SpanKind.CONSUMER, Context(), times, fields, failure, links)
        self._steps(event.steps, span, time)

    def _ending(self, event: TurnEnded | SendEnded | ToolDecided, time: float, parent: Context) -> None:
        fields: _Fields = {"id": event.id, "channel": event.channel_id}
        fields |= {"result": event.result, "reason": event.reason}
        failure = (event.reason or event.result) if event.result in _FAILURES else None
        times = time - event.seconds, time
        if isinstance(event, TurnEnded):
            span = self._span("turn", SpanKind.INTERNAL, parent, times, fields, failure, usage=_usage(event))
            self._steps(event.steps, span, time)
        elif isinstance(event, ToolDecided):
            fields |= {"name": event.name, "kind": event.kind, "tainted": event.tainted}
            if event.arguments is not None:
                fields["arguments"] = self._as_json(event.arguments)
            span = self._span("tool", SpanKind.INTERNAL, parent, times, fields, failure)
            self._steps(event.steps, span, time)
        else:
            self._span("send", SpanKind.PRODUCER, parent, times, fields, failure)

    def _steps(self, steps: Sequence[Step], span: Span, time: float) -> None:
        parent = _under(span)
        for step in steps:
            fields: _Fields = {"layer": step.layer, "result": step.result, "detail": step.detail}
            fields["enforced"] = step.enforced
            failure = (step.detail or step.result) if step.result == "failed" else None
            end = step.ended_at or time
            self._span(step.stage, SpanKind.INTERNAL, parent, (end - step.seconds, end), fields, failure)

    def _span(
        self,
        name: str,
        kind: SpanKind,
        parent: Context,
        times: tuple[float, float],
        fields: _Fields,
        failure: str | None,
        links: Sequence[Link] = (),
        usage: Mapping[str, int] | None = None,
    ) -> Span:
        attributes = {
            f"channel_router.{key}": self._value(value)
            for key, value in fields.items()
            if value or value is False
        }
        # The clocks of two nodes can differ.
        start, end = round(min(times) * 1e6) * 1000, round(times[1] * 1e6) * 1000
        span = self._tracer.start_span(
            name, parent, kind, {**attributes, **(usage or {})}, links, start_time=start
        )
        if failure:
            span.set_status(StatusCode.ERROR, self._clean(failure))
        span.end(end)
        return span

    def _as_json(self, arguments: Mapping[str, Json]) -> str:
        """Each text is redacted on its own, since escapes may hide a secret in the whole."""
        try:
            text = json.dumps(dict(arguments), ensure_ascii=False)
        except RecursionError:
            return "[too deep]"
        return _JSON_TEXT.sub(
            lambda found: json.dumps(self._redact(json.loads(found[0])), ensure_ascii=False), text
        )

    def _value(self, value: str | bool | list[str]) -> str | bool | list[str]:
        if isinstance(value, list):
            return [self._clean(item) for item in value]
        return self._clean(value) if isinstance(value, str) else value

    def _clean(self, text: str) -> str:
        """Cut last, or a part of a secret would stay. Protobuf cannot encode a lone surrogate."""
        text = self._redact(text)[:MAX_CHARACTERS]
        return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _usage(turn: TurnEnded) -> dict[str, int]:
    """By the names of the GenAI semantic conventions. An agent that reports nothing has not spent 0."""
    if not (turn.input_tokens or turn.output_tokens):
        return {}
    return {"gen_ai.usage.input_tokens": turn.input_tokens, "gen_ai.usage.output_tokens": turn.output_tokens}


def _under(span: Span) -> Context:
    """Never the current context, which is that of the program around the router."""
    return set_span_in_context(span, Context())


def _root_of(id: str) -> SpanContext:
    return SpanContext(*_ids_of(id), is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))


def _ids_of(id: str) -> tuple[int, int]:
    """Return the ids of a message's trace and of its first span. An event without an id is on its own."""
    digest = hashlib.sha256(id.encode()).digest() if id else os.urandom(24)
    return int.from_bytes(digest[:16]), int.from_bytes(digest[16:24])
