"""Callers that send too much, too slowly or too often are refused, and others are still served."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import anyio
import pytest
from listener_doorbell import Doorbell
from listener_rig import PATIENCE, Site, head, message, until, webhook

from channel_router.listeners import server
from channel_sdk import WebhookResponse, hookimpl
from router_core import webhooks

pytestmark = pytest.mark.anyio

SHORT = 0.2
HANDSHAKE = head("GET", "/webhooks/test?challenge=hi")


@asynccontextmanager
async def dribbling(connection, data):
    async def dribble():
        while not connection.writer.is_closing():
            connection.send(data)
            await anyio.sleep(SHORT / 10)

    task = asyncio.create_task(dribble())
    yield
    task.cancel()


async def test_a_body_may_reach_the_limit_and_a_larger_one_is_refused_unread():
    async with Site().serving() as site, site.webhooks.connect() as connection:
        assert (await connection.ask(webhook(message().ljust(4_000_000)))).status == 200
        answer = await connection.ask(head("POST", "/webhooks/test", "Content-Length: 4000001"))
        assert (answer.status, answer.text) == (413, "a body may have 4,000,000 bytes")
        assert await connection.is_hung_up()
    assert len(site.channel.requests) == 1


async def test_a_body_of_undeclared_size_is_refused_at_the_limit():
    async with Site().serving() as site, site.webhooks.connect() as connection:
        connection.send(head("POST", "/webhooks/test", "Transfer-Encoding: chunked"))
        assert (await connection.ask(b"ffffff\r\n" + b" " * 4_000_001)).status == 413
        assert await connection.is_hung_up()
    assert site.channel.requests == []


async def test_a_body_that_stalls_gets_a_408(monkeypatch):
    monkeypatch.setattr(webhooks, "BODY_TIMEOUT", SHORT)
    async with Site().serving() as site, site.webhooks.connect() as connection:
        assert (await connection.ask(webhook(message())[:-1])).status == 408
        assert await connection.is_hung_up()
    assert site.channel.requests == []


async def test_a_body_that_is_cut_off_never_reaches_the_plugin(caplog):
    async with Site().serving() as site, site.webhooks.connect() as connection:
        connection.send(webhook(message() + b" ")[:-1])
        connection.writer.write_eof()
        assert await connection.is_hung_up()
    assert site.channel.requests == []
    assert "Traceback" not in caplog.text


@pytest.mark.parametrize(
    ("start", "drop"),
    [
        pytest.param(b"", b"", id="silence"),
        pytest.param(b"POST /webhooks/test HTTP/1.1\r\n", b"A: b\r\n", id="headers"),
        pytest.param(head("POST", "/webhooks/test", "Content-Length: 999999"), b" ", id="body"),
        pytest.param(head("POST", "/nowhere", "Content-Length: 999999"), b" ", id="body that nobody reads"),
    ],
)
async def test_dribbling_does_not_keep_a_connection(monkeypatch, start, drop):
    monkeypatch.setattr(server, "HEADER_TIMEOUT", SHORT)
    monkeypatch.setattr(webhooks, "BODY_TIMEOUT", SHORT)
    async with Site().serving() as site, site.webhooks.connect() as connection:
        connection.send(start)
        async with dribbling(connection, drop):
            with anyio.fail_after(10), suppress(ConnectionError):  # before the headers grow too large
                await connection.reader.read()
    assert not [request for request in site.channel.requests if request.method == "POST"]


async def test_the_time_for_headers_does_not_limit_the_answer(monkeypatch):
    monkeypatch.setattr(server, "HEADER_TIMEOUT", 0.5)
    async with Site().serving() as site:
        site.store.is_stalled = True
        asyncio.get_running_loop().call_later(0.7, setattr, site.store, "is_stalled", False)
        assert await site.webhooks.post() == 200


async def test_an_answer_does_not_lift_the_time_for_the_next_headers(monkeypatch):
    monkeypatch.setattr(server, "HEADER_TIMEOUT", 0.5)
    async with Site().serving() as site, site.webhooks.connect() as connection:
        assert (await connection.ask(HANDSHAKE)).status == 202
        connection.send(b"GET / HTTP/1.1\r\n")
        assert await connection.is_hung_up()


async def test_requests_that_are_sent_ahead_are_not_piled_up(caplog):
    async with Site().serving() as site, site.webhooks.connect() as connection:
        assert (await connection.ask(HANDSHAKE * 100)).status == 202
        assert await connection.is_hung_up()
    assert len(site.channel.requests) == 1
    assert "ERROR" not in caplog.text


async def test_a_caller_that_never_reads_its_answer_loses_its_place(monkeypatch):
    class Talkative(Doorbell):
        @hookimpl
        async def handle_webhook(self):
            return WebhookResponse(200, bytes(20_000_000))  # more than the sockets hold

    monkeypatch.setattr(server, "HEADER_TIMEOUT", 0.5)
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 1)
    site = Site()
    site.router.add_channel("talkative", Talkative())
    async with site.serving(), site.webhooks.connect() as deaf:
        deaf.send(head("GET", "/webhooks/talkative"))
        with anyio.fail_after(PATIENCE):
            while not site.channel.requests:
                await anyio.sleep(0.05)
                with suppress(ConnectionError):
                    await site.webhooks.post()


async def test_headers_that_are_too_large_and_talk_that_is_not_http_get_a_400():
    async with Site().serving() as site:
        for talk in (b"GET / HTTP/1.1\r\nA: " + b"a" * 17_000, b"HELO there\r\n\r\n"):
            async with site.webhooks.connect() as connection:
                connection.send(talk)
                with anyio.fail_after(PATIENCE):
                    assert (await connection.reader.read()).startswith(b"HTTP/1.1 400 ")
        assert await site.webhooks.post() == 200


async def test_a_connection_too_many_is_refused_at_once_and_the_others_go_on(monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 4)
    monkeypatch.setattr(server, "HEADER_TIMEOUT", 2 * PATIENCE)
    async with Site().serving() as site, AsyncExitStack() as stack:
        admitted = [await stack.enter_async_context(site.webhooks.connect()) for _ in range(4)]
        for _ in range(3):
            extra = await stack.enter_async_context(site.webhooks.connect())
            assert (await extra.answer()).status == 503
            assert await extra.is_hung_up()
        assert [(await each.ask(HANDSHAKE)).status for each in admitted] == [202] * 4
        await admitted[0].ask(head("GET", "/", "Connection: close"))
        assert await admitted[0].is_hung_up()
        assert await site.webhooks.post() == 200


async def test_requests_whose_callers_have_left_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 2)
    async with Site().serving() as site:
        site.store.is_stalled = True
        for number in (1, 2, 3):
            async with site.webhooks.connect() as connection:
                connection.send(webhook(message()))
                await until(lambda: len(site.channel.requests) == number)  # noqa: B023
                connection.writer.write_eof()
                assert await connection.is_hung_up()
        assert await site.webhooks.post() == 503
        assert len(site.channel.requests) == 3, "the listener refused it, not the channel"
        site.store.is_stalled = False
