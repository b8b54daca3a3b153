"""`FakeProxy` tells a call that went through it from one that went past it."""

import httpx2
import pytest
from aiohttp import web

from channel_sdk.testing.proxy import FakeProxy
from channel_sdk.testing.server import FakeServer

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Platform(FakeServer):
    def routes(self):
        return [web.get("/", self.greet)]

    async def greet(self, request):
        return web.Response(text="hello")


@pytest.mark.parametrize(("no_proxy", "is_relayed"), [("", True), ("127.0.0.1", False)])
async def test_it_shows_whether_a_call_went_through_it(monkeypatch, no_proxy, is_relayed):
    async with Platform() as platform, FakeProxy(platform.port) as proxy:
        for name, value in proxy.environment(no_proxy).items():
            monkeypatch.setenv(name, value)
        async with httpx2.AsyncClient() as client:
            assert (await client.get(platform.url)).text == "hello"
        assert len(platform.client_ports) == 1
        assert proxy.client_ports == (platform.client_ports if is_relayed else set())


async def test_it_refuses_a_port_that_it_was_not_given():
    async with Platform() as platform, FakeProxy() as proxy, httpx2.AsyncClient(proxy=proxy.url) as client:
        assert (await client.get(platform.url)).status_code == 403
        assert (proxy.requests, platform.client_ports) == ([f"GET {platform.url}/ HTTP/1.1"], set())
