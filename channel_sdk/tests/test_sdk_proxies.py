"""The proxy variables, and the `FakeProxy` that tells whether a call went through it."""

import traceback

import httpx2
import pytest
from aiohttp import web

from channel_sdk import FatalError
from channel_sdk.proxies import proxy_for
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


@pytest.mark.parametrize(
    ("variables", "url", "proxy"),
    [
        ({"https_proxy": "http://p:1"}, "wss://example.org/a", "http://p:1"),
        ({"https_proxy": "http://p:1"}, "ws://example.org", None),
        ({"https_proxy": "p:1", "all_proxy": "http://q:2"}, "https://example.org", "http://p:1"),
        ({"all_proxy": "https://q:2/"}, "http://example.org", "https://q:2"),
        ({"https_proxy": "me:s%40@[::1]:1/path"}, "wss://example.org", "http://me:s%40@[::1]:1"),
        ({"https_proxy": "http://token@p"}, "wss://example.org", "http://token:@p"),
        ({"https_proxy": "socks5://p:1", "no_proxy": "a.test, example.org"}, "wss://ws.example.org:8", None),
    ],
)
def test_the_proxy_for_an_address(monkeypatch, variables, url, proxy):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.setenv(name, variables.get(name, ""))
    assert proxy_for(url) == proxy


@pytest.mark.parametrize("proxy", ["socks5://me:sesame@p:1", "http://me:sesame@p:x", "http://me:sesame/@p:1"])
def test_a_proxy_that_cannot_be_used_is_named_and_not_quoted(monkeypatch, proxy):
    monkeypatch.setenv("https_proxy", proxy)
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(FatalError, match=r"HTTPS_PROXY is not like .* add example\.org to NO_PROXY") as error:
        proxy_for("wss://example.org")
    assert "sesame" not in "".join(traceback.format_exception(error.value))
