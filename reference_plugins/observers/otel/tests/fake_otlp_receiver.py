"""A fake OTLP/HTTP receiver, which decodes with the protocol's own protobuf definitions."""

import asyncio
from types import SimpleNamespace

from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from channel_sdk.testing.server import FakeServer

PROTOBUF = "application/x-protobuf"


class FakeReceiver(FakeServer):
    def __init__(self, path="/v1/traces"):
        self.path, self.spans, self.requests, self.bodies = path, [], [], b""
        #: While this is clear, requests hang.
        self.answers = asyncio.Event()
        self.answers.set()
        #: The arguments of a `web.Response` to give instead of taking the spans.
        self.refusal = None

    def routes(self):
        return [web.post(self.path, self._export)]

    async def _export(self, request):
        assert request.content_type == PROTOBUF
        self.requests.append(request)
        body = await request.read()
        await self.answers.wait()
        if self.refusal:
            return web.Response(**self.refusal)
        self.bodies += body
        for group in ExportTraceServiceRequest.FromString(body).resource_spans:
            resource = _plain(group.resource.attributes)
            self.spans += [self._read(span, resource) for scope in group.scope_spans for span in scope.spans]
        return web.Response(body=ExportTraceServiceResponse().SerializeToString(), content_type=PROTOBUF)

    def _read(self, span, resource):
        assert (len(span.trace_id), len(span.span_id)) == (16, 8)
        assert all(map(any, (span.trace_id, span.span_id, span.name)))
        assert len(span.parent_span_id) in (0, 8)
        assert 0 < span.start_time_unix_nano <= span.end_time_unix_nano
        return SimpleNamespace(
            name=span.name,
            kind=Span.SpanKind.Name(span.kind),
            trace=span.trace_id.hex(),
            id=span.span_id.hex(),
            parent=span.parent_span_id.hex(),
            links=[(link.trace_id.hex(), link.span_id.hex()) for link in span.links],
            times=(span.start_time_unix_nano // 1000 / 1e6, span.end_time_unix_nano // 1000 / 1e6),
            error=span.status.message if span.status.code == Status.STATUS_CODE_ERROR else None,
            fields={key.removeprefix("channel_router."): v for key, v in _plain(span.attributes).items()},
            resource=resource,
        )


def _plain(attributes):
    return {attribute.key: _value(attribute.value) for attribute in attributes}


def _value(value):
    kind = value.WhichOneof("value")
    return (
        [_value(item) for item in value.array_value.values] if kind == "array_value" else getattr(value, kind)
    )
