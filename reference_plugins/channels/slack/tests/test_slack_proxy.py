"""The proxy variables, against the fake behind TLS."""

import logging
import ssl
from contextlib import asynccontextmanager

import pytest
import trustme
from fake_slack import FakeSlack
from slack_driver import SlackDriver

from channel_sdk.testing import ChannelConformance
from channel_sdk.testing.proxy import FakeProxy

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def bench(monkeypatch, tmp_path):
    authority, fake = trustme.CA(), FakeSlack()
    fake.ssl_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(fake.ssl_context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    # aiohttp reads that variable only when it is imported.
    monkeypatch.setattr("aiohttp.connector._SSL_CONTEXT_VERIFIED", ssl.create_default_context())

    class Suite(ChannelConformance):
        plugin = "slack"

        @staticmethod
        @asynccontextmanager
        async def open_driver():
            async with fake:
                yield SlackDriver(fake)

    async with Suite().bench() as bench:
        yield bench


@pytest.mark.parametrize(("scheme", "no_proxy"), [("http://", ""), ("", ""), ("http://", "127.0.0.1")])
async def test_every_call_honours_https_proxy_and_no_proxy(bench, monkeypatch, caplog, scheme, no_proxy):
    caplog.set_level(logging.DEBUG)
    fake, file = bench.driver.fake, bench.driver.sample_file
    async with FakeProxy(fake.port) as proxy:
        proxy.set_environment(
            monkeypatch, no_proxy, prefix=f"{scheme}router:proxy-password@", https_only=True
        )
        async with bench.serving():
            message = await bench.hear(file=file)
            await bench.send("send_attachment", message, attachment=file)
            fetched = await bench.call("fetch_attachment", attachment=message.attachments[0], max_bytes=10**6)
        assert fetched == file.data
        proxy.expect_honoured(fake)
        assert "proxy-password" not in caplog.text
