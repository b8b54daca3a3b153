"""Uvicorn inside the router's event loop, with the limits that a public port needs."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import cast

import anyio
import uvicorn
from starlette.types import ASGIApp

from channel_router.listeners.limits import Limits
from channel_router.listeners.signals import keeping_signal_handlers
from channel_sdk import UsageError
from router_core.admin import MonitoringListener, WebhookListener

#: Open connections. With two listeners, that leaves room under the usual limit of 1,024 open files.
MAX_CONNECTIONS = 400
#: Seconds for a request's headers to arrive, and for requests in hand to finish at shutdown.
HEADER_TIMEOUT = 5.0
SHUTDOWN_TIMEOUT = 5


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
    limits = Limits(app, _http_protocol(app), MAX_CONNECTIONS, HEADER_TIMEOUT)
    config = uvicorn.Config(
        limits.app,
        interface="asgi3",
        http=cast(type[asyncio.Protocol], limits.protocol),  # it is only called
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,  # WhatsApp's handshake has a token in its query
        server_header=False,
        proxy_headers=False,
        limit_concurrency=MAX_CONNECTIONS + 1,  # for requests whose callers have hung up
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT,
    )
    config.load()
    server = uvicorn.Server(config)
    serving = asyncio.create_task(keeping_signal_handlers(server.serve([listener])))
    logging.getLogger("router_core").info("listening for %s on %s:%d", table, where.host, where.port)
    try:
        yield
    finally:
        server.should_exit = True
        with anyio.CancelScope(shield=True):
            await serving


def _http_protocol(app: ASGIApp) -> type[asyncio.Protocol]:
    """h11, even where httptools is installed, since it limits the size of the headers."""
    config = uvicorn.Config(app, http="h11", ws="none", lifespan="off", log_config=None)
    config.load()
    return config.http_protocol_class
