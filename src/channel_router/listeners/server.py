"""Uvicorn inside the router's event loop, with the limits that a public port needs."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext

import anyio
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from channel_sdk import UsageError
from router_core.admin import MonitoringListener, WebhookListener

#: Open connections. With two listeners, that leaves room under the usual limit of 1,024 open files.
MAX_CONNECTIONS = 400
#: Seconds for a request's headers to arrive, and for requests in hand to finish at shutdown.
HEADER_TIMEOUT = 5.0
SHUTDOWN_TIMEOUT = 5

_BUSY = b"HTTP/1.1 503 Service Unavailable\r\nConnection: close\r\nContent-Length: 0\r\n\r\n"


class _GuardedProtocol(H11Protocol):
    """Uvicorn alone keeps any number of silent connections for good, and buffers requests sent ahead."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._set_deadline()
        if len(self.connections) > MAX_CONNECTIONS:
            self.connections.discard(self)
            transport.write(_BUSY)
            transport.close()

    def on_response_complete(self) -> None:
        self._deadline.cancel()
        self._set_deadline()
        # Each answer lets more in than it takes out. No platform or proxy pipelines its requests.
        if self.conn.trailing_data[0]:
            self.transport.close()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def _set_deadline(self) -> None:
        self._deadline = self.loop.call_later(HEADER_TIMEOUT, self._drop_if_waiting_for_the_caller)

    def _drop_if_waiting_for_the_caller(self) -> None:
        if self.cycle is None or self.cycle.response_complete or self.flow.write_paused:
            self.transport.abort()  # `close` would wait for the caller to read
        else:
            self._set_deadline()


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # they are the command's


@asynccontextmanager
async def listen(
    app: ASGIApp, where: WebhookListener | MonitoringListener, table: str
) -> AsyncIterator[None]:
    try:
        family = socket.AF_INET6 if ":" in where.host else socket.AF_INET
        # Resolved first, since `bind` would take an empty host for every address.
        address = socket.getaddrinfo(where.host, where.port, family)[0][4]
        listener = socket.create_server(address, family=family, backlog=2048)
    except OSError as error:
        raise UsageError(
            f"cannot listen on {where.host}:{where.port} ({error.strerror}): change [{table}]"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        app,
        http=_GuardedProtocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,  # WhatsApp's handshake has a token in its query
        server_header=False,
        proxy_headers=False,
        limit_concurrency=MAX_CONNECTIONS + 1,  # for requests whose callers have hung up
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    logging.getLogger("router_core").info("listening for %s on %s:%d", table, where.host, where.port)
    try:
        yield
    finally:
        server.should_exit = True
        with anyio.CancelScope(shield=True):
            await serving
