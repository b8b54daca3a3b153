"""`AccessToken`, against a fake token server whose refresh tokens work once."""

import base64
import hashlib
import json

import anyio
import pytest
from cryptography.fernet import Fernet, InvalidToken

from channel_sdk import FatalError, Secret, TemporaryError, tokens
from channel_sdk.testing import FakeHost
from channel_sdk.tokens import AccessToken, Grant

pytestmark = pytest.mark.anyio

CONFIGURED = Secret("refresh-number-0")
DIGEST = hashlib.sha256(b"refresh-number-0").hexdigest()


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Server:
    def __init__(self, lifetime=None, issued=0, rotates=True):
        self.lifetime, self.issued, self.rotates = lifetime, issued, rotates
        self.meanwhile = anyio.lowlevel.checkpoint

    async def renew(self, refresh):
        if refresh and refresh != f"refresh-number-{self.issued if self.rotates else 0}":
            raise FatalError("that refresh token is spent")
        self.issued += 1
        await self.meanwhile()
        successor = f"refresh-number-{self.issued}" if refresh and self.rotates else None
        return Grant(f"access-number-{self.issued}", self.lifetime, successor)

    def client(self, host):
        return AccessToken(host, self.renew, refresh_token=CONFIGURED)


@pytest.mark.parametrize(("lifetime", "serves"), [(3600, 3540), (40, 20)])
async def test_a_token_serves_until_just_before_its_end_and_is_not_stored(lifetime, serves):
    token = AccessToken(host := FakeHost(), Server(lifetime).renew)
    got = [await token.get()]
    for seconds in (serves - 1, 1):
        host.advance(seconds)
        got.append(await token.get())
    assert got == ["access-number-1", "access-number-1", "access-number-2"]
    assert await host.storage.items() == {}


async def test_many_callers_that_were_refused_cause_one_renewal():
    token = (server := Server()).client(FakeHost())
    refused = await token.get()
    async with anyio.create_task_group() as tasks:
        for _ in range(5):
            tasks.start_soon(token.get, refused)
    assert (await token.get(), server.issued) == ("access-number-2", 2)


async def test_a_refresh_token_that_is_not_replaced_goes_on_serving():
    token = Server(rotates=False).client(FakeHost())
    assert await token.get(await token.get()) == "access-number-2"


async def test_tokens_are_redacted_and_a_copy_of_the_store_has_neither_them_nor_their_key():
    await Server().client(host := FakeHost()).get()
    assert "number" not in host.redact("access-number-1 refresh-number-1") + repr(
        Grant("number", 1, "number")
    )
    [(key, value)] = (await host.storage.items()).items()
    assert "number" not in json.dumps([key, value])
    with pytest.raises(InvalidToken):
        Fernet(base64.urlsafe_b64encode(bytes.fromhex(key[-64:]))).decrypt(value["encrypted"])


async def test_two_processes_share_the_tokens_and_their_end():
    server, host = Server(3600), FakeHost()
    one, other = server.client(host), server.client(host)
    assert await one.get() == await other.get() == "access-number-1"
    assert await other.get("access-number-1") == await one.get("access-number-1") == "access-number-2"
    host.advance(3600)
    assert await server.client(host).get() == "access-number-3"


async def test_another_configured_token_takes_over():
    await Server().client(host := FakeHost()).get()
    token = AccessToken(host, Server(issued=7).renew, refresh_token=Secret("refresh-number-7"))
    assert await token.get() == "access-number-8"


@pytest.mark.parametrize("call", ["get", "save"])
async def test_a_renewal_that_the_store_missed_is_used_and_stored_later(call):
    server, host = Server(), FakeHost()

    async def fail():
        host.storage.failing = True

    server.meanwhile, token = fail, server.client(host)
    assert await token.get(await token.get()) == "access-number-2"
    host.storage.failing = False
    await getattr(token, call)()
    assert await server.client(host).get() == "access-number-2"


async def test_a_renewal_is_stored_although_its_caller_is_cancelled():
    server, host = Server(), FakeHost()
    with anyio.CancelScope() as caller:

        async def cancel():
            caller.cancel()
            await anyio.lowlevel.checkpoint()

        server.meanwhile = cancel
        await server.client(host).get()
    assert await server.client(host).get() == "access-number-1"


async def test_a_silent_token_server_is_a_temporary_error(monkeypatch):
    monkeypatch.setattr(tokens, "RENEWAL_SECONDS", 0)
    (server := Server()).meanwhile = anyio.sleep_forever
    with pytest.raises(TemporaryError, match="did not answer"):
        await server.client(FakeHost()).get()


@pytest.mark.parametrize(
    ("digest", "value", "access"),
    [
        (DIGEST, "refresh-number-4", "access-number-5"),
        (DIGEST[:16], {"access": "access-number-4", "refresh": "refresh-number-4"}, "access-number-4"),
    ],
)
async def test_tokens_of_format_1_open_and_none_stays_in_the_clear(digest, value, access):
    server, host = Server(issued=4), FakeHost()
    await host.storage.set(f"tokens:{digest}", value)
    await host.storage.set(f"tokens:{'f' * len(digest)}", "refresh-number-of-an-earlier-setting")
    assert await server.client(host).get() == await server.client(host).get() == access
    assert "number" not in json.dumps(await host.storage.items())


async def test_damaged_tokens_give_way_to_the_configured_one(caplog):
    await (host := FakeHost()).storage.set(f"tokens:{DIGEST}", {"encrypted": "damaged"})
    assert await Server().client(host).get() == "access-number-1"
    assert "damaged" in caplog.text
