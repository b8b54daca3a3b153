"""The library's OTLP exporter, made to say how many spans were lost and why. Its calls block."""

import logging
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress

import requests
from google.protobuf.message import DecodeError
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult

from channel_sdk import Secret


class Exporter:
    def __init__(self, endpoint: str, headers: Mapping[str, Secret]) -> None:
        self.endpoint = endpoint
        #: Of the last export: the first thing that went wrong, and the spans that the receiver turned down.
        self.cause, self._rejected = "", 0
        session = requests.Session()
        session.hooks["response"].append(self._read_response)
        revealed = {name: value.reveal() for name, value in headers.items()}
        self._exporter = OTLPSpanExporter(endpoint, headers=revealed, session=session)

    def export(self, spans: Sequence[ReadableSpan]) -> int:
        """Return how many were lost."""
        self.cause, self._rejected, thread = "", 0, threading.get_ident()

        def take_cause(record: logging.LogRecord) -> bool:
            """The library's lines are not redacted, and come with every try."""
            if is_ours := threading.get_ident() == thread:
                self.cause = self.cause or record.getMessage()
            return not is_ours

        logger = logging.getLogger(OTLPSpanExporter.__module__)
        logger.addFilter(take_cause)
        try:
            is_taken = self._exporter.export(spans) is SpanExportResult.SUCCESS
        finally:
            logger.removeFilter(take_cause)
        return min(self._rejected, len(spans)) if is_taken else len(spans)

    def close(self) -> None:
        """From another thread, this also ends the wait between two tries."""
        self._exporter.shutdown()  # type: ignore[no-untyped-call]

    def _read_response(self, response: requests.Response, **_: object) -> None:
        """The library takes both a redirect, which it does not follow, and a partial success for success."""
        if 300 <= response.status_code < 400:
            raise requests.RequestException(f"HTTP {response.status_code}: set `endpoint` to where it leads")
        if response.ok:
            with suppress(DecodeError):
                partial = ExportTraceServiceResponse.FromString(response.content).partial_success
                if partial.rejected_spans > 0:
                    self.cause, self._rejected = f"rejected: {partial.error_message}", partial.rejected_spans
