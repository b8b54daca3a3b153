"""What a platform gets for its request, and when."""

import asyncio
import logging
import socket
from contextlib import asynccontextmanager

import anyio
import pytest
import uvicorn
from listener_doorbell import Doorbell
from listener_rig import LOOPBACK, Client, Site, head, message, until, webhook
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, Route

from router_core import Options
from router_core.testing import FakeChannel
from router_core.webhooks import webhook_app

pytestmark = pytest.mark.anyio


async def test_each_channel_has_its_own_path():
    site, other = Site(), Doorbell()
    site.router.add_channel("other", other)
    async with site.serving():
        assert await site.webhooks.post("one") == 200
        assert await site.webhooks.post("two", path="/webhooks/other") == 200
        await site.chat.settle()
    assert (site.channel.sent, other.sent) == (["one"], ["two"])


async def test_nothing_else_is_served():
    site = Site()
    site.router.add_channel("polling", FakeChannel())
    async with site.serving():
        # A redirect for the last would name plain HTTP, behind a TLS proxy too.
        for path in ("/", "/metrics", "/readyz", "/webhooks/nobody", "/webhooks/polling", "/webhooks/test/"):
            assert await site.webhooks.post(path=path) == 404, path
        assert (await site.webhooks.ask(head("PUT", "/webhooks/test"))).status == 405
    assert site.channel.requests == []


async def test_the_plugin_gets_the_very_bytes_and_plain_headers():
    body = b"\xef\xbb\xbf " + message() + b"\r\n"
    chunks = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (body[:2], body[2:], b""))
    async with Site().serving() as site:
        await site.webhooks.ask(webhook(body, "X-Signature: AbC="))
        await site.webhooks.ask(head("POST", "/webhooks/test", "Transfer-Encoding: chunked") + chunks)
    whole, chunked = site.channel.requests
    assert whole.body == chunked.body == body
    assert whole.headers["x-signature"] == "AbC="
    assert (type(whole.body), type(whole.headers), type(whole.query)) == (bytes, dict, dict)


async def test_a_handshake_is_answered_as_the_plugin_says_and_is_not_logged(caplog):
    caplog.set_level(logging.DEBUG)
    async with Site().serving() as site:
        answer = await site.webhooks.get("/webhooks/test?challenge=%3Cb%3E&token=hunter2")
    assert (answer.status, answer.text) == (202, "<b>")
    assert answer.headers["Content-Type"] == "application/json"
    assert answer.headers["X-Content-Type-Options"] == "nosniff"
    assert "hunter2" not in caplog.text


async def test_the_200_waits_until_the_message_is_stored():
    async with Site().serving() as site:
        site.store.is_stalled = True
        posting = asyncio.create_task(site.webhooks.post())
        await until(lambda: site.store.stalled)
        assert (await site.webhooks.get("/webhooks/test?challenge=later")).text == "later"
        assert not posting.done()
        site.store.is_stalled = False
        assert await posting == 200


async def test_the_200_does_not_wait_for_the_agent():
    go_on = anyio.Event()

    async def slow(_turn):
        await go_on.wait()
        return "at last"

    async with Site(slow).serving() as site:
        assert await site.webhooks.post("first") == 200
        await until(lambda: site.chat.agent.turns)
        assert [await site.webhooks.post(str(number)) for number in range(20)] == [200] * 20
        assert site.channel.sent == []
        go_on.set()
        await site.chat.settle()
    assert site.channel.sent[0] == "at last"
    assert len(site.chat.decisions) == 21


async def test_a_failing_store_gives_a_503_and_the_redelivery_is_answered_once():
    async with Site().serving() as site:
        site.store.is_failing = True
        answer = await site.webhooks.ask(webhook(message(id="1")))
        assert (answer.status, answer.text) == (503, "try again later")
        site.store.is_failing = False
        assert [await site.webhooks.post(id="1") for _ in range(2)] == [200, 200]
        await site.chat.settle()
    assert site.channel.sent == ["hello"]


async def test_a_store_that_hangs_gives_a_503(monkeypatch):
    monkeypatch.setattr("router_core.engine.intake.WEBHOOK_TIMEOUT", 0.05)
    async with Site().serving() as site:
        site.store.is_stalled = True
        assert await site.webhooks.post() == 503
        site.store.is_stalled = False


async def test_a_full_channel_gives_a_503():
    async def hang(_turn):
        await anyio.sleep_forever()

    async with Site(hang, options=Options(max_waiting_per_channel=1, drain_seconds=0)).serving() as site:
        assert await site.webhooks.post() == 200
        await until(lambda: site.chat.agent.turns)
        assert await site.webhooks.post() == 503


async def test_a_plugin_that_raises_gives_a_503_and_goes_on():
    async with Site().serving() as site:
        answer = await site.webhooks.ask(webhook(b"not JSON"))
        assert (answer.status, answer.text) == (503, "try again later")
        assert await site.webhooks.post() == 200


async def test_a_caller_that_hangs_up_does_not_cut_the_storing_short():
    async with Site().serving() as site:
        site.store.is_stalled = True
        async with site.webhooks.connect() as connection:
            connection.send(webhook(message()))
            await until(lambda: site.store.stalled)
        await site.webhooks.get("/")
        site.store.is_stalled = False
        await until(lambda: site.channel.sent == ["hello"])


async def test_a_request_in_hand_is_finished_at_shutdown():
    async with Site().serving() as site:
        site.store.is_stalled = True
        posting = asyncio.create_task(site.webhooks.post())
        await until(lambda: site.store.stalled)
        asyncio.get_running_loop().call_later(0.3, setattr, site.store, "is_stalled", False)
    assert await posting == 200
    assert site.channel.sent == ["hello"]


@asynccontextmanager
async def own_server(app):
    listener = socket.create_server((LOOPBACK, 0))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    serving = asyncio.create_task(server.serve([listener]))
    try:
        await until(lambda: server.started)
        yield Client(listener.getsockname()[1])
    finally:
        server.should_exit = True
        await serving


async def test_it_can_be_mounted_in_an_app_whose_lifespan_runs_the_router():
    site = Site()

    @asynccontextmanager
    async def lifespan(_app):
        async with site.router:
            yield

    routes = [Route("/", PlainTextResponse("home")), Mount("/chat", webhook_app(site.router))]
    async with own_server(Starlette(routes=routes, lifespan=lifespan)) as client:
        assert (await client.get("/")).text == "home"
        assert await client.post(path="/chat/webhooks/test") == 200
        too_large = head("POST", "/chat/webhooks/test", "Content-Length: 4000001")
        assert (await client.ask(too_large)).status == 413
    assert site.channel.sent == ["hello"]


async def test_a_mounted_app_gives_a_503_before_during_and_after_the_routers_stop():
    site = Site(options=Options(drain_seconds=0))
    async with own_server(webhook_app(site.router)) as client:
        assert await client.post() == 503
        async with site.router:
            site.store.is_stalled = True
            cut_short = asyncio.create_task(client.post())
            await until(lambda: site.store.stalled)
        assert (await cut_short, await client.post()) == (503, 503)
