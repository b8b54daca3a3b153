"""A server at a URL. The library follows a redirect only within the origin, so credentials stay there."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp.client.streamable_http import streamable_http_client

from channel_router_openai._mcp.connector import MAX_MESSAGE_BYTES
from channel_router_openai._server_config import McpServer, revealed

#: Seconds to wait for a connection. Each request has its own limit for the rest.
CONNECT_SECONDS = 10.0

_HINTS = {401: "; check token", 403: "; check token", 404: "; check url"}


class HttpConnector:
    def __init__(self, config: McpServer) -> None:
        self._config = config
        self.fault = ""

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Any]:
        config = self._config
        assert config.url
        headers = httpx2.Headers(revealed({**config.headers, **config.secret_headers}))
        # A compressed body could unpack to any size before it is counted.
        headers["Accept-Encoding"] = "identity"
        if config.token:
            headers["Authorization"] = f"Bearer {config.token.reveal()}"
        async with (
            httpx2.AsyncClient(
                headers=headers,
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
                event_hooks={"response": [self._look_at]},
            ) as client,
            streamable_http_client(
                config.url,
                http_client=client,
                max_sse_event_size=MAX_MESSAGE_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    async def _look_at(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            status = response.status_code
            hint = ", a redirect; check url" if response.is_redirect else _HINTS.get(status, "")
            if status == 404 and "Mcp-Session-Id" in response.request.headers:
                hint = ", since it has ended the session"
            self.fault = "" if response.is_success else f"{self._config.url} answered HTTP {status}{hint}"
        if response.headers.get("Content-Encoding", "identity").lower() != "identity":
            self.fault = f"{self._config.url} compressed its answer, though asked not to"
            raise httpx2.DecodingError(self.fault)
        is_events = response.headers.get("Content-Type", "").lower().startswith("text/event-stream")
        if not (is_events and response.is_success):
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            response.stream = _Bounded(response.stream)


class _Bounded(httpx2.AsyncByteStream):
    """The library limits an event, but not a body."""

    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for chunk in self._body:
            if (size := size + len(chunk)) > MAX_MESSAGE_BYTES:
                raise httpx2.ReadError(f"a message of more than {MAX_MESSAGE_BYTES:,} bytes")
            yield chunk

    async def aclose(self) -> None:
        await self._body.aclose()
