"""A server as a child process.

The library's own transport adds variables of ours to the environment, reads a line of any length, and leaves
a busy server running when we are killed.
"""

import codecs
import json
import os
import shutil
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL

import anyio
import anyio.to_thread
from anyio.abc import ObjectReceiveStream, ObjectSendStream, Process
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from channel_router_openai._mcp import watchdog
from channel_router_openai._mcp.connector import MAX_MESSAGE_BYTES
from channel_router_openai._server_config import McpServer, revealed
from channel_sdk import Host

#: Seconds for a server to exit by itself once its input is closed.
GRACE_SECONDS = 1.0
#: Seconds between looks at the process. Its pipes tell sooner, unless a child of its own holds them open.
WATCH_SECONDS = 1.0
#: Characters of a line of its standard error that are logged.
MAX_LINE_CHARACTERS = 500

_CLOSED = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)
_Streams = tuple[
    MemoryObjectReceiveStream[SessionMessage | Exception], MemoryObjectSendStream[SessionMessage]
]


class StdioConnector:
    def __init__(self, name: str, config: McpServer, host: Host, on_end: Callable[[], None]) -> None:
        self._name, self._config, self._host, self._on_end = name, config, host, on_end
        self.fault = ""
        self._last_error_line = ""
        self._was_called = False

    @asynccontextmanager
    async def open(self) -> AsyncIterator[_Streams]:
        arrived, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, to_write = anyio.create_memory_object_stream[SessionMessage]()
        with arrived, incoming, outgoing, to_write:
            async with self._process() as process, anyio.create_task_group() as tasks:
                tasks.start_soon(self._read, process, arrived)
                tasks.start_soon(self._write, process, to_write)
                tasks.start_soon(self._watch, process)
                yield incoming, outgoing
                tasks.cancel_scope.cancel()

    @asynccontextmanager
    async def _process(self) -> AsyncIterator[Process]:
        # Sessions of their own keep both from the terminal and its Ctrl-C, and make the server a group.
        script = [sys.executable, "-I", "-S", watchdog.__file__]
        guard = await anyio.open_process(script, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)
        try:
            with anyio.CancelScope(shield=True):
                process = await self._spawn()
            async with _closing(process), anyio.create_task_group() as tasks:
                try:
                    tasks.start_soon(self._log_errors, process, listening := anyio.CancelScope(shield=True))
                    assert guard.stdin
                    await guard.stdin.send(b"%d" % process.pid)
                    yield process
                finally:
                    with anyio.CancelScope(shield=True):
                        status = await _end(process)
                    listening.deadline = anyio.current_time() + GRACE_SECONDS
                    if status is not None:
                        self.fault = self.fault or f"it ended with status {status}"
        finally:
            with anyio.CancelScope(shield=True), suppress(ProcessLookupError):
                guard.kill()
                await guard.aclose()
            # After a call, its words may quote the chat.
            if self.fault and self._last_error_line and not self._was_called:
                self.fault += f"; its last line on stderr was {self._last_error_line!r}"

    async def _spawn(self) -> Process:
        environment = revealed({**self._config.env, **self._config.secret_env})
        program, *arguments = self._config.command
        if os.sep not in program:
            if not (found := shutil.which(program, path=environment.get("PATH"))):
                self.fault = f"there is no program {program!r} on the PATH; check command"
                raise FileNotFoundError(program)
            program = str(Path(found).absolute())
        try:
            return await anyio.open_process(
                [program, *arguments], cwd=self._config.cwd, env=environment, start_new_session=True
            )
        except (OSError, ValueError) as error:
            self.fault = f"it cannot be run ({error}); check command and cwd"
            raise

    async def _read(self, process: Process, arrived: ObjectSendStream[SessionMessage | Exception]) -> None:
        assert process.stdout
        lines = BufferedByteReceiveStream(process.stdout)
        with suppress(anyio.IncompleteRead, *_CLOSED):
            try:
                while True:
                    line = (await lines.receive_until(b"\n", MAX_MESSAGE_BYTES)).decode(errors="replace")
                    try:
                        # JavaScript leaves half an emoji where it cuts a text, and the library refuses that.
                        data = json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace")
                        message = jsonrpc_message_adapter.validate_json(data, by_name=False)
                    except (ValueError, RecursionError):
                        self._host.logger.debug("MCP server %r wrote a line that is no message", self._name)
                    else:
                        await arrived.send(SessionMessage(message))
            except anyio.DelimiterNotFound:
                self.fault = f"it sent a message of more than {MAX_MESSAGE_BYTES:,} bytes"
        await arrived.aclose()
        self._on_end()

    async def _write(self, process: Process, to_write: ObjectReceiveStream[SessionMessage]) -> None:
        assert process.stdin
        try:
            async for each in to_write:
                self._was_called |= getattr(each.message, "method", None) == "tools/call"
                line = each.message.model_dump_json(by_alias=True, exclude_unset=True)
                await process.stdin.send(f"{line}\n".encode())
        except _CLOSED:
            self._on_end()

    async def _watch(self, process: Process) -> None:
        while process.returncode is None:
            await anyio.sleep(WATCH_SECONDS)
        self._on_end()

    async def _log_errors(self, process: Process, scope: anyio.CancelScope) -> None:
        """Redact before splitting, since a secret may have several lines, or come in two reads."""
        assert process.stderr
        decoder, held, line = codecs.getincrementaldecoder("utf-8")("replace"), "", ""
        with scope, suppress(*_CLOSED):
            async for data in process.stderr:
                text = self._host.redact(held + decoder.decode(data))
                safe = len(text) - self._host.redactable_tail(text)
                *whole, line = (line + text[:safe]).split("\n")
                held, line = text[safe:], line[:MAX_LINE_CHARACTERS]
                for each in whole:
                    self._log_line(each)
        self._log_line(line)

    def _log_line(self, line: str) -> None:
        if line := line.strip()[:MAX_LINE_CHARACTERS]:
            self._last_error_line = line
            self._host.logger.debug("MCP server %r says: %r", self._name, line)


@asynccontextmanager
async def _closing(process: Process) -> AsyncIterator[None]:
    try:
        yield
    finally:
        assert process.stdout
        with anyio.move_on_after(GRACE_SECONDS, shield=True):
            with suppress(*_CLOSED):
                async for _ in process.stdout:  # asyncio closes a pipe only at its end
                    pass
            await process.aclose()


async def _end(process: Process) -> int | None:
    """End it and all that it started. Return its status if it failed by itself."""
    assert process.stdin
    with anyio.move_on_after(GRACE_SECONDS):
        with suppress(*_CLOSED):
            await process.stdin.aclose()
        await process.wait()
    status = process.returncode
    await anyio.to_thread.run_sync(watchdog.end_group, process.pid)
    return status or None
