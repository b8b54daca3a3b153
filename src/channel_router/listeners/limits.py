"""The limits that a public port needs.

Uvicorn alone keeps any number of silent connections for good, and queues pipelined requests. An asyncio
protocol in front of uvicorn's sees the bytes, and ASGI middleware behind it sees the requests.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

_BUSY = b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"


class Limits:
    """Give uvicorn `protocol` as its `http`, and `app` as its application."""

    def __init__(
        self, app: ASGIApp, http: Callable[..., asyncio.Protocol], max_connections: int, header_timeout: float
    ) -> None:
        self._app, self._http = app, http
        self.max_connections, self.header_timeout = max_connections, header_timeout
        #: By the addresses of both ends, which is all that ASGI says about a connection.
        self.connections: dict[object, _Connection] = {}

    def protocol(self, **arguments: Any) -> asyncio.Protocol:
        return _Connection(self, partial(self._http, **arguments))

    async def app(self, scope: Scope, receive: Receive, send: Send) -> None:
        if connection := self.connections.get(_key(scope["client"], scope["server"])):
            await connection.serve(self._app, scope, receive, send)
        else:  # the caller has hung up already
            await self._app(scope, receive, send)


class _Connection(asyncio.Protocol):
    def __init__(self, limits: Limits, make_http: Callable[[], asyncio.Protocol]) -> None:
        self._limits, self._make_http = limits, make_http
        #: Uvicorn's protocol. A connection that is refused never gets one.
        self._http = asyncio.Protocol()
        self._deadline: asyncio.TimerHandle | None = None
        self._open_requests = 0
        self._is_write_paused = self._has_data_since_answer = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self._transport, connections = transport, self._limits.connections
        self._key = _key(transport.get_extra_info("peername"), transport.get_extra_info("sockname"))
        if len(connections) >= self._limits.max_connections:
            transport.write(_BUSY)
            transport.close()
            return
        connections[self._key] = self
        self._restart_deadline()
        self._http = self._make_http()
        self._http.connection_made(transport)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._limits.connections.get(self._key) is self:
            del self._limits.connections[self._key]
        if self._deadline:
            self._deadline.cancel()
        self._http.connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._has_data_since_answer = True
        self._http.data_received(data)

    def eof_received(self) -> bool | None:
        return self._http.eof_received()

    def pause_writing(self) -> None:
        self._is_write_paused = True
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._is_write_paused = False
        self._http.resume_writing()

    async def serve(self, app: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        if not self._has_data_since_answer:
            # No platform or proxy pipelines requests. Each answer would let more in than it takes out.
            self._transport.close()
            while (await receive())["type"] != "http.disconnect":
                pass  # to return earlier would count as the app's failure
            return

        async def send_and_note(message: Message) -> None:
            await send(message)
            if message["type"] == "http.response.body" and not message.get("more_body"):
                self._has_data_since_answer = False
                if not self._transport.is_closing():
                    self._restart_deadline()

        self._open_requests += 1
        try:
            await app(scope, receive, send_and_note)
        finally:
            self._open_requests -= 1

    def _restart_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = asyncio.get_running_loop().call_later(self._limits.header_timeout, self._on_deadline)

    def _on_deadline(self) -> None:
        if self._open_requests and not self._is_write_paused:
            self._restart_deadline()  # the caller is waiting for us
        else:
            self._transport.abort()  # `close` would wait for the caller to read


def _key(*addresses: Any) -> object:
    """A socket's IPv6 address has two more fields than ASGI's."""
    return tuple(address and tuple(address[:2]) for address in addresses)
