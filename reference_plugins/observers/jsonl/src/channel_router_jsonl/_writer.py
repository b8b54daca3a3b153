"""The lines that wait, and the thread that writes them in batches."""

import math
import threading
import time
from collections import deque
from contextlib import closing

import anyio

from channel_router_jsonl._lines import gap_line
from channel_router_jsonl._output import Output
from channel_sdk import FatalError, Host, TemporaryError

#: Bytes of lines that wait.
MAX_BYTES = 8 << 20
#: Seconds for which lines are gathered before a write, and between two tries of one that fails.
INTERVAL = 0.05
#: Seconds without a line going out, after which nobody waits for the output.
STALL_SECONDS = 1.0
#: Seconds that `stop` leaves of its time.
STOP_MARGIN = 0.2
#: Seconds between two looks at the thread, and between two lines in the log about the output.
POLL_INTERVAL, LOG_INTERVAL = 0.01, 60.0


class Writer:
    def __init__(self, output: Output, host: Host) -> None:
        self._output, self._host = output, host
        # A daemon, since a write that never returns must not keep the process.
        self._thread = threading.Thread(target=self._run, name=f"jsonl {host.id}", daemon=True)
        self._has_work, self._stopping, self._abandoned = (threading.Event() for _ in range(3))
        self._lock = threading.Lock()
        #: Each line with the number of events that it stands for, and the gap that follows them.
        self._lines: deque[tuple[bytes, int]] = deque()
        self._gap = 0
        #: Of all that is not out yet, which includes what the thread has taken.
        self._bytes = self._events = 0
        self._gives_up_at, self._logged_at = math.inf, -math.inf

    async def start(self) -> None:
        try:
            await anyio.to_thread.run_sync(self._output.open, abandon_on_cancel=True)
        except OSError as error:
            self._output.close()
            advice = "set `path` to a file that this user may write, in a folder that exists"
            raise FatalError(f"{self._output} cannot be opened ({error.strerror}): {advice}") from None
        self._thread.start()

    async def add(self, line: bytes) -> None:
        """Raise if there is no room, so that the router counts the event and reports the gap."""
        while self._bytes >= MAX_BYTES:
            if self._is_stuck():
                raise TemporaryError(f"{self._output} takes no lines, and no more can wait")
            await anyio.sleep(POLL_INTERVAL)
        with self._lock:
            self._end_gap()
            self._lines.append((line, 1))
            self._bytes += len(line)
            self._events += 1
        if not self._has_work.is_set():
            self._has_work.set()

    def add_gap(self, count: int) -> None:
        with self._lock:
            self._gap += count
            self._events += count
        self._has_work.set()

    async def stop(self) -> None:
        """Wait for as long as lines go out, but return before the router's time-out."""
        self._stopping.set()
        self._has_work.set()
        try:
            await anyio.sleep(0)  # the router sets a hook's deadline at its first wait
            with anyio.CancelScope(deadline=anyio.current_effective_deadline() - STOP_MARGIN):
                while self._thread.is_alive() and not self._is_stuck():
                    await anyio.sleep(POLL_INTERVAL)
        finally:
            self._abandoned.set()
            if lost := self._events:
                self._host.logger.error("%d events were not written to %s, and are lost", lost, self._output)

    def _is_stuck(self) -> bool:
        """A stall is timed from when someone waits, since a busy event loop keeps the GIL from the thread."""
        self._gives_up_at = min(self._gives_up_at, time.monotonic() + STALL_SECONDS)
        return time.monotonic() >= self._gives_up_at

    def _end_gap(self) -> None:
        if self._gap:
            self._lines.append((line := gap_line(self._gap, self._host.now()), self._gap))
            self._bytes += len(line)
            self._gap = 0

    def _run(self) -> None:
        with closing(self._output):
            is_last = False
            while not is_last:
                self._has_work.wait()
                self._stopping.wait(INTERVAL)
                self._has_work.clear()
                is_last = self._stopping.is_set()
                with self._lock:
                    self._end_gap()
                    lines, self._lines = self._lines, deque()
                self._write(lines)

    def _write(self, lines: deque[tuple[bytes, int]]) -> None:
        warns_at = time.monotonic() + STALL_SECONDS
        while lines and not self._abandoned.is_set():
            try:
                count = self._output.write(line for line, _ in lines)
            except OSError as error:
                self._warn(error.strerror)
                self._abandoned.wait(INTERVAL)
                continue
            if count:
                written = [lines.popleft() for _ in range(count)]
                with self._lock:
                    self._bytes -= sum(len(line) for line, _ in written)
                    self._events -= sum(events for _, events in written)
                self._gives_up_at, warns_at = math.inf, time.monotonic() + STALL_SECONDS
            elif time.monotonic() >= warns_at:
                self._warn("it is not being read")

    def _warn(self, cause: str | None) -> None:
        if (now := time.monotonic()) - self._logged_at >= LOG_INTERVAL:
            self._logged_at = now
            self._host.logger.warning("%s cannot be written (%s), so lines wait", self._output, cause)
