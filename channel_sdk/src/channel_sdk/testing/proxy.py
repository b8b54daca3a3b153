"""A forward proxy on loopback, to test that an adapter honours `HTTPS_PROXY` and `NO_PROXY`."""

import asyncio
from contextlib import suppress
from typing import TYPE_CHECKING, Self
from urllib.parse import urlsplit

import pytest

from channel_sdk.testing._waiting import expect

if TYPE_CHECKING:
    from channel_sdk.testing.server import FakeServer


class FakeProxy:
    """Inside `async with`, relays HTTP requests and CONNECT tunnels to the given ports of 127.0.0.1.

    It answers 403 to any other target. Call `set_environment`, use the adapter, and call `expect_honoured`.

    Attributes:
        url: Set on entering, like `http://127.0.0.1:49152`.
        client_ports: The local port of each connection that it has made.
        requests: The first line of each request that it was sent.
    """

    url: str

    def __init__(self, *ports: int) -> None:
        self._ports = ports
        self.client_ports: set[int] = set()
        self.requests: list[str] = []
        self._relays: set[asyncio.Task[None]] = set()
        self._is_bypassed = False

    def environment(self, no_proxy: str = "") -> dict[str, str]:
        """Return the variables that name this proxy. Lower case ones too, since those win."""
        values = {"http_proxy": self.url, "https_proxy": self.url, "all_proxy": "", "no_proxy": no_proxy}
        return values | {name.upper(): value for name, value in values.items()}

    def set_environment(
        self,
        monkeypatch: pytest.MonkeyPatch,
        no_proxy: str = "",
        *,
        prefix: str = "http://",
        https_only: bool = False,
    ) -> None:
        """Set the variables of `environment`. With `https_only`, `HTTP_PROXY` is empty.

        `prefix` replaces the `http://` of the proxy's address, as in `http://user:password@`.
        """
        self._is_bypassed = bool(no_proxy)
        url = self.url.replace("http://", prefix)
        urls = {"http_proxy": "" if https_only else url, "https_proxy": url}
        for name, value in self.environment(no_proxy).items():
            monkeypatch.setenv(name, urls.get(name.lower(), value))

    def expect_honoured(self, *servers: "FakeServer") -> None:
        """Fail unless each server was called, always through the proxy or, with `no_proxy`, never."""
        __tracebackhide__ = True
        for server in servers:
            expect(server.client_ports, f"nothing called {server.url}")
            direct = server.client_ports - self.client_ports
            expect(self._is_bypassed or not direct, f"a call to {server.url} bypassed the proxy")
        expect(not (self._is_bypassed and self.requests), f"despite NO_PROXY, the proxy got {self.requests}")

    async def __aenter__(self) -> Self:
        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_: object) -> None:
        self._server.close()
        for relay in self._relays:
            relay.cancel()
        await asyncio.gather(*self._relays, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._relays.add(relay := asyncio.create_task(self._relay(reader, writer)))
        relay.add_done_callback(lambda _: writer.close())

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        head = await reader.readuntil(b"\r\n\r\n")
        self.requests.append(line := head.partition(b"\r\n")[0].decode())
        method, target, _ = line.split()
        address = urlsplit(f"//{target}" if method == "CONNECT" else target)
        if address.hostname not in ("127.0.0.1", "localhost") or address.port not in self._ports:
            writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
            return
        answers, server = await asyncio.open_connection("127.0.0.1", address.port)
        try:
            self.client_ports.add(server.get_extra_info("sockname")[1])
            if method == "CONNECT":
                writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:  # A server must take a whole URL as the target too.
                server.write(head)
            await asyncio.gather(_copy(reader, server), _copy(answers, writer))
        finally:
            server.close()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(ConnectionError):
        while data := await reader.read(65536):
            writer.write(data)
            await writer.drain()
    writer.close()
