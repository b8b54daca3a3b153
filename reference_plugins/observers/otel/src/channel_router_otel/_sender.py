"""The spans that wait, and the thread that sends them in batches.

The SDK's `BatchSpanProcessor` drops spans in a burst, where this makes the router's queue hold the events.
"""

import math
import threading
import time
from collections import deque

import anyio
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor

from channel_router_otel._exporter import Exporter
from channel_sdk import Host, TemporaryError

#: Spans that wait, and spans in one request.
MAX_SPANS, BATCH = 4096, 512
#: Seconds for which less than a batch waits.
INTERVAL = 0.5
#: Seconds without a batch being taken, after which nobody waits for the receiver.
STALL_SECONDS = 2.0
#: Seconds that `stop` leaves of its time.
STOP_MARGIN = 0.2
#: Seconds between two looks at the thread, and between two lines in the log about lost spans.
POLL_INTERVAL, LOG_INTERVAL = 0.01, 60.0


class Sender(SpanProcessor):
    def __init__(self, exporter: Exporter, host: Host) -> None:
        self._exporter, self._host = exporter, host
        # A daemon, since a request that never ends must not keep the process.
        self._thread = threading.Thread(target=self._run, name=f"otel {host.id}", daemon=True)
        self._is_due = threading.Event()
        self._is_stopping = self._is_abandoned = False
        self._spans: deque[ReadableSpan] = deque()
        #: The event loop counts the first, and the thread the others.
        self._added = self._sent = self._lost = self._logged = 0
        self._cause = ""
        self._gives_up_at, self._logged_at = math.inf, -math.inf

    def start(self) -> None:
        self._thread.start()

    async def wait_for_room(self) -> None:
        """Raise if none is to be expected, so that the router counts the event as missed."""
        while len(self._spans) >= MAX_SPANS:
            if self._is_stuck():
                raise TemporaryError(f"{self._exporter.endpoint} takes no spans, and no more can wait")
            await anyio.sleep(POLL_INTERVAL)

    def on_end(self, span: ReadableSpan) -> None:
        self._added += 1
        self._spans.append(span)
        if len(self._spans) == BATCH:
            self._is_due.set()

    async def stop(self) -> None:
        """Wait for as long as the receiver takes spans, but return before the router's time-out."""
        self._is_stopping = True
        self._is_due.set()
        try:
            await anyio.sleep(0)  # the router sets a hook's deadline at its first wait
            with anyio.CancelScope(deadline=anyio.current_effective_deadline() - STOP_MARGIN):
                while self._thread.is_alive() and not self._is_stuck():
                    await anyio.sleep(POLL_INTERVAL)
        finally:
            self._is_abandoned = True
            self._exporter.close()
            if lost := self._added - self._sent:
                self._log_loss(lost, self._exporter.cause or self._cause)

    def _is_stuck(self) -> bool:
        """A stall is timed from when someone waits, since a busy event loop keeps the GIL from the thread."""
        self._gives_up_at = min(self._gives_up_at, time.monotonic() + STALL_SECONDS)
        return time.monotonic() >= self._gives_up_at

    def _run(self) -> None:
        is_last = False
        while not (is_last or self._is_abandoned):
            self._is_due.wait(INTERVAL)
            self._is_due.clear()
            is_last = self._is_stopping
            self._send_batch()
            while not self._is_abandoned and len(self._spans) >= (1 if is_last else BATCH):
                self._send_batch()
            if not self._spans:  # otherwise a receiver that fails slowly would be waited for again and again
                self._gives_up_at = math.inf

    def _send_batch(self) -> None:
        if batch := [self._spans.popleft() for _ in range(min(len(self._spans), BATCH))]:
            lost = self._exporter.export(batch)
            self._sent += len(batch) - lost
            self._lost += lost
            if lost:
                self._cause = self._exporter.cause
            if lost < len(batch):
                self._gives_up_at = math.inf
        is_due = time.monotonic() - self._logged_at >= LOG_INTERVAL
        if self._lost > self._logged and is_due and not self._is_stopping:
            self._logged, self._logged_at = self._lost, time.monotonic()
            self._log_loss(self._lost, self._cause)

    def _log_loss(self, count: int, cause: str) -> None:
        # Redacted before it is cut and quoted, since it may hold what the receiver answered.
        cause = self._host.redact(cause)[:500] or "no answer in time"
        self._host.logger.error(
            "%d spans in all have not reached %s: %r", count, self._exporter.endpoint, cause
        )
