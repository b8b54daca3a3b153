"""Recording what a plugin logs, opens and blocks on. The test's fakes, in the same process, do not count."""

import asyncio
import logging
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any
from unittest.mock import patch

import anyio
import attrs

from channel_sdk.testing._waiting import POLL_INTERVAL, expect

#: Tasks and worker threads inherit this from the hook that started them.
_IN_PLUGIN = ContextVar("in_plugin", default=False)
_SOCKET_WAITS = ("connect", "accept", "recv", "recv_into", "sendall")


@contextmanager
def as_plugin() -> Iterator[None]:
    token = _IN_PLUGIN.set(True)
    try:
        yield
    finally:
        _IN_PLUGIN.reset(token)


@contextmanager
def watch_logs(ignored: Sequence[str] = ()) -> Iterator[list[str]]:
    """Collect what loggers write, down to DEBUG and with tracebacks."""
    lines: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if _IN_PLUGIN.get() or not any(f"{record.name}.".startswith(f"{name}.") for name in ignored):
                lines.append(f"{record.name}: {self.format(record)}")

    root, collector = logging.getLogger(), Collector()
    level = root.level
    root.setLevel(logging.DEBUG)
    root.addHandler(collector)
    try:
        yield lines
    finally:
        root.removeHandler(collector)
        root.setLevel(level)


@attrs.frozen
class Resources:
    tasks: list[asyncio.Task[Any]] = attrs.Factory(list)
    sockets: list[socket.socket] = attrs.Factory(list)

    def still_open(self) -> list[object]:
        tasks = [task.get_coro() for task in self.tasks if not task.done()]
        return [*tasks, *(each for each in self.sockets if each.fileno() >= 0)]

    async def expect_closed(self, patience: float) -> None:
        with anyio.move_on_after(patience):
            while self.still_open():
                await anyio.sleep(POLL_INTERVAL)
        expect(not self.still_open(), f"still open after `stop`: {self.still_open()}")


@contextmanager
def watch_resources() -> Iterator[Resources]:
    """Collect the tasks and sockets that the plugin makes."""
    resources, loop = Resources(), asyncio.get_running_loop()
    create_task, initialise = loop.create_task, socket.socket.__init__

    def note_task(*args: Any, **kwargs: Any) -> asyncio.Task[Any]:
        task: asyncio.Task[Any] = create_task(*args, **kwargs)
        if _IN_PLUGIN.get():
            resources.tasks.append(task)
        return task

    def note_socket(self: socket.socket, *args: Any, **kwargs: Any) -> None:
        initialise(self, *args, **kwargs)
        if _IN_PLUGIN.get():
            resources.sockets.append(self)

    with patch.object(loop, "create_task", note_task), patch.object(socket.socket, "__init__", note_socket):
        yield resources


@contextmanager
def watch_blocking() -> Iterator[list[str]]:
    """Collect the plugin's calls that wait on the event loop's thread, however briefly they do today."""
    calls: list[str] = []

    def note(frame: FrameType, event: str, function: Any) -> None:
        if event == "c_call" and _IN_PLUGIN.get() and _waits(function):
            calls.append(f"{function.__qualname__} at {frame.f_code.co_filename}:{frame.f_lineno}")
        elif event == "call" and frame.f_code is subprocess.Popen.wait.__code__ and _IN_PLUGIN.get():
            calls.append("subprocess.Popen.wait")

    previous = sys.getprofile()
    sys.setprofile(note)
    try:
        yield calls
    finally:
        sys.setprofile(previous)


def _waits(function: Any) -> bool:
    if isinstance(owner := getattr(function, "__self__", None), socket.socket):
        return function.__name__ in _SOCKET_WAITS and owner.gettimeout() != 0
    return function is time.sleep
