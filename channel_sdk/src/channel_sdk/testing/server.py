"""A base for a fake platform: a real HTTP and WebSocket server on loopback. Needs the extra `fakes`."""

import ssl
import traceback
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Self

from aiohttp import web
from aiohttp.typedefs import Handler

from channel_sdk.testing._suite import ProtocolBroken

#: Bytes in a request's body: room for the uploads that a test makes.
MAX_REQUEST_BYTES = 64 * 1024 * 1024


class FakeServer(ABC):
    """Serves `routes` on a free port inside `async with`, and fails on leaving if it saw a violation.

    A request that no route takes is a violation, and so is an exception in a handler, such as a failed
    `assert`. A handler is cancelled when its client goes away. A subclass need not call `__init__`.

    Attributes:
        ssl_context: Set this before entering, to serve TLS. The others are set on entering.
        port: The port that it listens on.
        url: Like `http://127.0.0.1:49152`.
        ws_url: Like `ws://127.0.0.1:49152`.
        violations: The text of each violation so far.
        client_ports: The client's port of each connection that brought a request.
    """

    ssl_context: ssl.SSLContext | None = None
    port: int
    url: str
    ws_url: str
    violations: list[str]
    client_ports: set[int]

    @abstractmethod
    def routes(self) -> Iterable[web.AbstractRouteDef]:
        """Return routes such as `web.post("/send", self.send)`."""

    def violation(self, text: str) -> None:
        """Note that the client broke the platform's protocol."""
        self.violations.append(text)

    async def accept(self, request: web.Request, **options: Any) -> web.WebSocketResponse:
        """Upgrade to a WebSocket, which is among `links` until its handler ends or it is dropped."""
        link = web.WebSocketResponse(**options)
        await link.prepare(request)
        self._links[id(request)] = link
        return link

    @property
    def links(self) -> list[web.WebSocketResponse]:
        """The open WebSockets, oldest first."""
        return [link for link in self._links.values() if not link.closed]

    async def drop_links(self) -> None:
        """Cut every connection without a closing handshake, long polls included."""
        self._links.clear()
        for connection in self._runner.server.connections if self._runner.server else ():
            if connection.transport:
                connection.transport.abort()

    async def __aenter__(self) -> Self:
        @web.middleware
        async def watch(request: web.Request, handler: Handler) -> web.StreamResponse:
            return await self._watch(request, handler)

        self.violations, self.client_ports = [], set()
        self._links: dict[int, web.WebSocketResponse] = {}
        app = web.Application(middlewares=[watch], client_max_size=MAX_REQUEST_BYTES)
        app.add_routes(self.routes())
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=self.ssl_context).start()
        self.port = self._runner.addresses[0][1]
        address = f"{'s' if self.ssl_context else ''}://127.0.0.1:{self.port}"
        self.url, self.ws_url = f"http{address}", f"ws{address}"
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.drop_links()
        await self._runner.cleanup()
        if self.violations:
            raise ProtocolBroken("the platform's protocol was broken:\n" + "\n".join(self.violations))

    async def _watch(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if peer := request.get_extra_info("peername"):
            self.client_ports.add(peer[1])
        if request.match_info.http_exception:
            self.violation(f"{request.method} {request.path} is not part of the platform's API")
        try:
            return await handler(request)
        except web.HTTPException:
            raise
        except ConnectionError:
            # The client went away in the middle of an answer, as it may.
            raise web.HTTPServiceUnavailable from None
        except Exception:
            self.violation(f"{request.method} {request.path} failed:\n{traceback.format_exc()}")
            raise web.HTTPInternalServerError from None
        finally:
            self._links.pop(id(request), None)
