"""One connection to a server."""

import asyncio
import ssl
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
import attrs

from channel_router_irc._config import Config
from channel_router_irc._lines import MAX_LINE_BYTES, Line, as_one_line
from channel_sdk import FatalError, TemporaryError

#: Bytes in a received line: about twice the 8,191 of tags and 512 of message that the protocol allows.
MAX_RECEIVED_BYTES = 32 * MAX_LINE_BYTES
#: Seconds that a server may take to answer before the connection counts as dead: less than a send's time-out.
ANSWER_SECONDS = 40.0
#: Seconds for the TLS handshake, which a port without TLS may never answer: less than `start` is given.
HANDSHAKE_SECONDS = 20.0
#: Lines kept as the answer to one request. A WHOIS has about ten.
MAX_ANSWER_LINES = 1000
#: Seconds to wait for the server to act on QUIT, which frees the nick for the next connection.
QUIT_SECONDS = 2.0


@attrs.define
class _Request:
    token: str = attrs.field(factory=lambda: uuid.uuid4().hex)
    answer: list[Line] = attrs.field(factory=list)
    done: anyio.Event = attrs.field(factory=anyio.Event)


@attrs.define(repr=False)
class Connection:
    """Read with `read` until `listen` is called. From then on, a task of its own reads.

    That task answers PING while the router keeps `run` waiting, and serves sends after `run` has ended.
    """

    _reader: asyncio.StreamReader
    _writer: asyncio.StreamWriter
    _listener: asyncio.Task[None] | None = None
    _request: _Request | None = None
    _requesting: anyio.Lock = attrs.field(factory=anyio.Lock)
    #: Why the connection is down, once it is.
    failure: str | None = None

    @classmethod
    async def open(cls, config: Config) -> "Connection":
        port = config.port or (6697 if config.tls else 6667)
        context = await anyio.to_thread.run_sync(_tls_context, config) if config.tls else None
        try:
            streams = await asyncio.open_connection(
                config.host,
                port,
                ssl=context,
                ssl_handshake_timeout=HANDSHAKE_SECONDS if context else None,
                limit=MAX_RECEIVED_BYTES,
            )
            return cls(*streams)
        except ssl.SSLCertVerificationError as error:
            problem = f"its certificate is not trusted ({error.verify_message}); check `host` and `ca_file`"
        except OSError as error:
            problem = f"{str(error) or type(error).__name__}; check `host`, `port` and `tls`"
        raise TemporaryError(f"cannot connect to {config.host}:{port}: {problem}")

    @property
    def is_busy(self) -> bool:
        return self._requesting.locked()

    def write(self, *lines: Line) -> None:
        if not self._writer.is_closing():
            self._writer.write(b"".join(line.encode() for line in lines))

    async def read(self) -> Line:
        """Return the next line but a PING or an empty one. Raise `TemporaryError` once disconnected."""
        while True:
            try:
                data = await self._reader.readuntil(b"\n")
            except asyncio.LimitOverrunError:
                raise TemporaryError(f"the server sent a line of over {MAX_RECEIVED_BYTES} bytes") from None
            except (OSError, EOFError):
                raise TemporaryError("the connection to the server was lost") from None
            # No older encoding is tried: a character that the server has cut would read as other letters.
            line = Line.parse(data.decode(errors="replace").rstrip("\r\n"))
            if line.command == "PING":
                self.write(Line.of("PONG", as_one_line(line.param(0))))
            elif data.strip():
                return line

    def listen(self, handle: Callable[[Line], Awaitable[None]], on_end: Callable[[], None]) -> None:
        """Pass each line to `handle` from now on, and call `on_end` when the connection is down."""
        self._listener = asyncio.create_task(self._listen(handle))
        self._listener.add_done_callback(lambda _: on_end())

    async def request(self, *lines: Line) -> list[Line]:
        """Send lines, and return what came back until the server had dealt with them.

        Success is silent on IRC, but a server works in order: a refusal comes before the answer to a PING
        that follows. Waiting for that also keeps lines from piling up at a server that slows us down.
        """
        async with self._requesting:
            request = self._request = _Request()
            try:
                if not self.failure:
                    self.write(*lines, Line.of("PING", request.token))
                    with anyio.fail_after(ANSWER_SECONDS):
                        await request.done.wait()
            except TimeoutError:
                self._fail(f"the server has not answered for {ANSWER_SECONDS:g} seconds")
            finally:
                self._request = None
        if not request.answer or request.answer[-1].param(-1) != request.token:
            raise TemporaryError(self.failure or "the connection to the server was lost")
        return request.answer[:-1]

    async def close(self) -> None:
        self.write(Line.of("QUIT"))
        try:
            if self._listener:
                await asyncio.wait([self._listener], timeout=QUIT_SECONDS)
        finally:
            self._fail("the channel has stopped")
        if self._listener:
            await asyncio.wait([self._listener])
        with suppress(OSError):
            await self._writer.wait_closed()

    async def _listen(self, handle: Callable[[Line], Awaitable[None]]) -> None:
        try:
            while (line := await self.read()).command != "ERROR":
                await handle(line)
                self._collect(line)
            self._fail(f"the server closed the connection: {line.param(-1)}")
        except Exception as error:
            self._fail(str(error))

    def _collect(self, line: Line) -> None:
        request = self._request
        if request is None or request.done.is_set():
            return
        if line.command != "PONG":
            if len(request.answer) < MAX_ANSWER_LINES:
                request.answer.append(line)
        elif line.param(-1) == request.token:
            request.answer.append(line)
            request.done.set()
        else:
            request.answer.clear()  # all of it was for an earlier request, which was cancelled

    def _fail(self, reason: str) -> None:
        self.failure = self.failure or reason
        self._writer.transport.abort()
        if self._listener:
            self._listener.cancel()
        if self._request:
            self._request.done.set()


def _tls_context(config: Config) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=config.ca_file)
    except OSError as error:
        raise FatalError(f"cannot read certificates from `ca_file` {config.ca_file}: {error}") from None
