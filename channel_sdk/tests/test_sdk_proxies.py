"""The proxy variables, and the `FakeProxy` that tells whether a call went through it."""

import traceback

import aiohttp
import httpx2
import pytest
from aiohttp import web

from channel_sdk import FatalError
from channel_sdk.aiohttp import ProxyConnector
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
        self.login = request.headers.get("Proxy-Authorization")
        if "to" in request.query:
            return web.Response(status=302, headers={"Location": request.query["to"]})
        return web.Response(text="hello")


@pytest.mark.parametrize(("no_proxy", "is_relayed"), [("", True), ("127.0.0.1", False)])
async def test_it_shows_whether_a_call_went_through_it(monkeypatch, no_proxy, is_relayed):
    async with Platform() as platform, FakeProxy(platform.port) as proxy:
        proxy.set_environment(monkeypatch, no_proxy)
        async with httpx2.AsyncClient() as client:
            assert (await client.get(platform.url)).text == "hello"
        assert len(platform.client_ports) == 1
        assert proxy.client_ports == (platform.client_ports if is_relayed else set())
        proxy.expect_honoured(platform)


@pytest.mark.parametrize(
    ("no_proxy", "found"), [("", "bypassed the proxy"), ("127.0.0.1", "despite NO_PROXY")]
)
async def test_it_catches_a_client_that_ignores_the_variables(monkeypatch, no_proxy, found):
    async with Platform() as platform, FakeProxy(platform.port) as proxy:
        proxy.set_environment(monkeypatch, no_proxy)
        with pytest.raises(AssertionError, match="nothing called"):
            proxy.expect_honoured(platform)
        async with httpx2.AsyncClient(proxy=proxy.url if no_proxy else None, trust_env=False) as client:
            await client.get(platform.url)
        with pytest.raises(AssertionError, match=found):
            proxy.expect_honoured(platform)


async def test_the_connector_gives_the_proxys_login_to_no_server_that_a_redirect_leads_to(monkeypatch):
    async with Platform() as platform, Platform() as direct, FakeProxy(platform.port) as proxy:
        proxy.set_environment(monkeypatch, f"127.0.0.1:{direct.port}", prefix="http://me:s%40@")
        async with aiohttp.ClientSession(connector=ProxyConnector()) as session:
            answer = await session.get(platform.url, params={"to": direct.url})
            assert await answer.text() == "hello"
        assert proxy.client_ports == platform.client_ports
        # The fake proxy passes on the headers that it was sent.
        assert (platform.login, direct.login) == (aiohttp.encode_basic_auth("me", "s@"), None)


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
        ({"https_proxy": "http://p:1", "no_proxy": "localhost,::1"}, "wss://[::1]:8", None),
        ({"https_proxy": "http://p:1", "no_proxy": "example.org:8"}, "wss://me:s@example.org:8", None),
        ({"https_proxy": "http://p:1", "no_proxy": "example.org:8"}, "wss://example.org:9", "http://p:1"),
    ],
)
def test_the_proxy_for_an_address(monkeypatch, variables, url, proxy):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.setenv(name, variables.get(name, ""))
    assert proxy_for(url) == proxy


@pytest.mark.parametrize(
    "proxy", ["socks5://me:sesame@p:1", "http://me:sesame@p:x", "http://me:sesame/@p:1", "me:a@sesame#b@p:1"]
)
def test_a_proxy_that_cannot_be_used_is_named_and_not_quoted(monkeypatch, proxy):
    monkeypatch.setenv("https_proxy", proxy)
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(FatalError, match=r"HTTPS_PROXY is not like .* add example\.org to NO_PROXY") as error:
        proxy_for("wss://example.org")
    assert "sesame" not in "".join(traceback.format_exception(error.value))
