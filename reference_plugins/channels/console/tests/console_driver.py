"""The conformance kit's driver: a pipe for input, and a pipe or an emulated terminal for output."""

import os
import pty
import termios
from contextlib import asynccontextmanager, suppress
from unittest.mock import patch

import pyte

from channel_sdk.testing import FEATURES, Driver, Said, Seen


@asynccontextmanager
async def open_driver(terminal=None):
    """Stand in for this process's standard streams. `terminal` is (lines, columns), or None for a pipe."""
    input_end, keyboard_end = os.pipe()
    display_end, output_end = pty.openpty() if terminal else os.pipe()
    if terminal:
        termios.tcsetwinsize(output_end, terminal)
    os.set_blocking(display_end, False)
    with (
        os.fdopen(input_end) as stdin,
        os.fdopen(output_end, "w", encoding="utf-8") as stdout,
        os.fdopen(keyboard_end, "wb", buffering=0) as keyboard,
        os.fdopen(display_end, "rb", buffering=0) as display,
        patch("sys.stdin", stdin),
        patch("sys.stdout", stdout),
    ):
        yield ConsoleDriver(keyboard, display, terminal)
        with suppress(BrokenPipeError):
            stdout.close()


class ConsoleDriver(Driver):
    speaks_first = True

    def __init__(self, keyboard, display, terminal):
        self.keyboard, self.display, self._terminal = keyboard, display, terminal
        self._output = b""
        has = {"dms", "line_breaks", "malformed_events", "operator_sends"}
        self.lacks = dict.fromkeys(set(FEATURES) - has, "one person at a terminal")

    @property
    def settings(self):
        return {}

    async def wait_until_listening(self):
        """The pipe keeps what is typed early."""

    async def say(self, text, **_):
        self.keyboard.write(f"{text}\n".encode())
        return Said("console", "you")

    async def say_malformed(self):
        self.keyboard.write(b"\xff\x00 is not UTF-8\n")

    def shown(self):
        while chunk := self.display.read(65536):
            self._output += chunk
        if not self._terminal:
            return self._output.decode(errors="replace")
        screen = pyte.Screen(*reversed(self._terminal))
        pyte.ByteStream(screen).feed(self._output)
        return "\n".join(row.rstrip() for row in screen.display).rstrip()

    async def seen(self, chat_id):
        return [Seen(line) for line in self.shown().splitlines()]
