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
from router_core.config.options import MonitoringListener, WebhookListener

#: Open connections. A request past this gets a 503.
MAX_CONNECTIONS = 512
#: Seconds for a request's headers to arrive, and for requests in hand to finish at shutdown.
HEADER_TIMEOUT = 5.0
SHUTDOWN_TIMEOUT = 5


class _ImpatientProtocol(H11Protocol):
    """Uvicorn waits for headers without end, so silent connections could use up the limit for good."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_headers()

    def on_response_complete(self) -> None:
        self._deadline.cancel()
        self._expect_headers()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.cancel()
        super().connection_lost(exc)

    def _expect_headers(self) -> None:
        self._deadline = self.loop.call_later(HEADER_TIMEOUT, self._close_if_waiting)

    def _close_if_waiting(self) -> None:
        if self.cycle is None or self.cycle.response_complete:
            self.transport.close()


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()  # they are the command's


@asynccontextmanager
async def listen(
    app: ASGIApp, where: WebhookListener | MonitoringListener, table: str
) -> AsyncIterator[None]:
    try:
        family = socket.AF_INET6 if ":" in where.host else socket.AF_INET
        listener = socket.create_server((where.host, where.port), family=family, backlog=2048)
    except OSError as error:
        raise UsageError(
            f"cannot listen on {where.host}:{where.port} ({error.strerror}): change [{table}]"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        app,
        http=_ImpatientProtocol,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,  # WhatsApp's handshake has a token in its query
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS,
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
