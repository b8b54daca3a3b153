"""The proxy variables, for the REST API, the Gateway, answers to clicks and downloads."""

import asyncio
import base64
import logging
from contextlib import asynccontextmanager

import discord
import pytest
from discord_driver import open_driver
from fake_discord import USER

from channel_sdk import ChannelRouterError, Choice, FatalError
from channel_sdk.testing import ChannelConformance, eventually
from channel_sdk.testing.proxy import FakeProxy

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def set_variables(monkeypatch):
    def set_variables(**values):
        for name, value in values.items():
            monkeypatch.setenv(name.lower(), value)
            monkeypatch.setenv(name.upper(), value)

    set_variables(http_proxy="", https_proxy="", all_proxy="", no_proxy="")
    return set_variables


class Suite(ChannelConformance):
    """Only for its bench: pytest does not collect a class of this name."""

    plugin = "discord"
    open_driver = staticmethod(open_driver)


@asynccontextmanager
async def refusing_proxy():
    """Yield its address, and the head of each request that it has refused."""
    heads = []

    async def refuse(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(refuse, "127.0.0.1", 0) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}", heads


@pytest.mark.parametrize("no_proxy", ["", "127.0.0.1"])
async def test_every_call_honours_the_proxy_variables(no_proxy, monkeypatch):
    async with Suite().bench() as bench, FakeProxy(bench.driver.fake.port) as proxy:
        fake = bench.driver.fake
        proxy.set_environment(monkeypatch, no_proxy)
        async with bench.serving():
            message = await bench.hear_file()
            await bench.call(
                "fetch_attachment", message=message, attachment=message.attachments[0], max_bytes=10**6
            )
            await bench.send("send_message", message, text="Allow?", choices=[Choice("Yes", "yes K7")])
            await bench.driver.click(message.chat_id, "Yes", USER)
            await eventually(lambda: fake.interactions.answers, "the answer to the click")
            await fake.drop_links()
            await eventually(lambda: fake.gateway.resumes, "a resume")
        proxy.expect_honoured(fake)


@pytest.mark.parametrize(
    ("scheme", "prefix", "method"),
    [("https", "http://", "CONNECT"), ("https", "", "CONNECT"), ("http", "http://", "GET")],
)
async def test_each_scheme_has_its_proxy_whose_password_is_in_no_error(scheme, prefix, method, set_variables):
    async with Suite().bench() as bench, refusing_proxy() as (address, heads):
        set_variables(**{f"{scheme}_proxy": f"{prefix}bot:open%40sesame@{address}"})
        port = bench.driver.fake.port
        with pytest.raises(ChannelRouterError, match="407") as refusal:
            async with bench.serving(api_url=f"{scheme}://127.0.0.1:{port}/api/v10"):
                pass
        assert heads[0].startswith(method)
        assert f"Proxy-Authorization: Basic {base64.b64encode(b'bot:open@sesame').decode()}\r\n" in heads[0]
        assert "sesame" not in str(refusal.value)


async def test_https_proxy_serves_wss_and_its_password_is_in_no_log(set_variables, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setattr(discord.backoff.ExponentialBackoff, "delay", lambda _: 60)
    async with Suite().bench() as bench, refusing_proxy() as (address, heads):
        fake = bench.driver.fake
        set_variables(https_proxy=f"http://bot:sesame@{address}")
        fake.gateway.resume_url = f"wss://127.0.0.1:{fake.port}/resume"
        async with bench.serving():
            await bench.hear()
            await fake.gateway.links[0].send(op=7)
            await eventually(lambda: "407" in caplog.text, "the library's report of the refusal")
        assert heads[0].startswith(f"CONNECT 127.0.0.1:{fake.port} ")
        assert "sesame" not in caplog.text
        assert base64.b64encode(b"bot:sesame").decode() not in caplog.text


@pytest.mark.parametrize(
    "proxy", ["socks5://bot:sesame@127.0.0.1:{port}", "http://bot:sesame@127.0.0.1:port"]
)
async def test_a_proxy_that_cannot_be_used_is_not_bypassed(proxy, set_variables):
    async with Suite().bench() as bench:
        set_variables(all_proxy=proxy.format(port=bench.driver.fake.port))
        with pytest.raises(FatalError, match="NO_PROXY") as refusal:
            async with bench.serving():
                pass
        assert "sesame" not in str(refusal.value)
        assert not bench.driver.fake.client_ports
