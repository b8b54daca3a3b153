"""`otel` against otel-tui, a viewer that is built on the OpenTelemetry Collector's own OTLP receiver."""

import hashlib
import os
import re
import socket
import subprocess
import termios
from contextlib import suppress
from pathlib import Path

import pyte
import pytest

from channel_sdk.testing import eventually
from router_core.testing import Harness

pytestmark = pytest.mark.anyio

PROGRAM = Path(__file__).parents[2] / ".servers/otel-tui/bin/otel-tui"
ROWS, COLUMNS = 70, 240
SPANS = [
    "message",
    "rate_limiter",
    "sanitizer",
    "prompt_guardian",
    "user_permissions",
    "permission_gate",
    "turn",
    "output_filter",
    "send",
]
TOKEN = "viewer-token-5c1e0b7a"


class Viewer:
    def __init__(self, terminal, port):
        self._terminal, self.port = terminal, port
        self._screen = pyte.Screen(COLUMNS, ROWS)
        self._stream = pyte.ByteStream(self._screen)

    @property
    def text(self):
        with suppress(BlockingIOError):
            while True:
                self._stream.feed(os.read(self._terminal, 65_536))
        return "\n".join(self._screen.display)

    @property
    def spans(self):
        """The timeline's rows have a name and a duration."""
        return re.findall(r"^.│[ └▼]+(\w+) [\d.]+[nµm]?s ", self.text, re.MULTILINE)

    def is_listening(self):
        with socket.socket() as probe:
            return self.text and probe.connect_ex(("127.0.0.1", self.port)) == 0

    def press(self, key):
        os.write(self._terminal, key)


@pytest.fixture
def viewer():
    if not PROGRAM.exists():
        pytest.skip("needs otel-tui: micromamba create -p ./.servers/otel-tui -c conda-forge otel-tui=0.7.1")
    with socket.create_server(("127.0.0.1", 0)) as http, socket.create_server(("127.0.0.1", 0)) as grpc:
        port, unused = http.getsockname()[1], grpc.getsockname()[1]
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (ROWS, COLUMNS))
    os.set_blocking(ours, False)
    options = [
        "--host",
        "127.0.0.1",
        "--http",
        str(port),
        "--grpc",
        str(unused),
        "--disable-internal-metrics",
    ]
    environment = {"TERM": "xterm", "LANG": "C.UTF-8", "AUTH_TOKEN": TOKEN}
    with subprocess.Popen(
        [PROGRAM, *options], env=environment, preexec_fn=lambda: os.login_tty(theirs)
    ) as process:
        try:
            yield Viewer(ours, port)
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


async def send_trace(viewer, token):
    await eventually(viewer.is_listening, "the receiver")
    chat = Harness(default_layers=True)
    settings = {
        "endpoint": f"http://127.0.0.1:{viewer.port}",
        "headers": {"authorization": f"Bearer {token}"},
    }
    chat.router.add_observer("otel", "otel", settings)
    async with chat:
        return await chat.say("hello")


async def test_a_message_shows_as_one_trace_with_its_stages_its_turn_and_its_send(viewer, caplog):
    decision = await send_trace(viewer, TOKEN)
    assert "have not reached" not in caplog.text
    await eventually(lambda: "channel-router" in viewer.text, "the trace")
    viewer.press(b"\r")
    trace_id = hashlib.sha256(decision.id.encode()).hexdigest()[:32]
    await eventually(lambda: {*SPANS} <= {*viewer.spans}, "its timeline")
    assert sorted(viewer.spans) == sorted(SPANS)
    await eventually(lambda: trace_id in viewer.text, "its id")


async def test_spans_that_the_receiver_refuses_are_logged_as_lost(viewer, caplog):
    await send_trace(viewer, "another-token")
    assert "9 spans in all have not reached" in caplog.text
    assert "401" in caplog.text
