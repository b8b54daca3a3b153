"""The kit's fakes are as strict as what they stand for."""

from pathlib import Path

import aiohttp
import pytest
from aiohttp import web

from channel_sdk import (
    Attachment,
    AttachmentRefused,
    AttachmentsUnsupported,
    InboundAttachment,
    TemporaryError,
)
from channel_sdk.testing import FakeHost, FakeTurn, eventually
from channel_sdk.testing.server import FakeServer

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


async def test_stored_values_go_through_json():
    storage, value = FakeHost().storage, {1: (2,)}
    await storage.set("a:1", value)
    await storage.set("b:1", 0)
    value.clear()
    assert await storage.items("a:") == {"a:1": {"1": [2]}}
    await storage.delete("a:1")
    assert (await storage.get("a:1"), await storage.get("b:1")) == (None, 0)


async def test_values_expire_on_the_hosts_clock():
    host = FakeHost()
    await host.storage.set("key", 1, ttl=10)
    host.advance(9)
    assert await host.storage.get("key") == 1
    host.advance(1)
    assert (await host.storage.get("key"), await host.storage.items()) == (None, {})


async def test_storage_refuses_what_a_store_would():
    storage = FakeHost().storage
    with pytest.raises(ValueError, match="1,000 characters"):
        await storage.set("k" * 1001, 1)
    with pytest.raises(ValueError, match="1,000,000 bytes"):
        await storage.set("key", "v" * 1_000_000)
    with pytest.raises(TypeError):
        await storage.set("key", Path())
    storage.failing = True
    with pytest.raises(TemporaryError):
        await storage.get("key")


async def test_the_host_records_redacts_and_allows(caplog):
    host = FakeHost(secrets=["hunter22"], allow_from=["mara"])
    host.forget_sender("team", "jun")
    await host.forget_message("ops", "1")
    await host.report_failure("ops", "2", "too late")
    host.logger.warning("got hunter22")
    assert (host.forgotten_senders, host.forgotten_messages) == ([("team", "jun")], [("ops", "1")])
    assert host.reported_failures == [("ops", "2", "too late")]
    assert caplog.messages == ["got [redacted]"]
    assert (host.allows("mara"), host.allows("jun"), FakeHost().allows("jun")) == (True, False, True)
    assert (host.allows_everyone(), FakeHost(allow_from=["mara", "*"]).allows_everyone()) == (False, True)


@pytest.mark.parametrize("approves", [True, False])
async def test_only_a_yes_marks_the_turn(approves):
    turn = FakeTurn(approves=approves)
    assert await turn.confirm("Delete?") is approves
    assert (turn.questions, turn.has_side_effect) == (["Delete?"], approves)


async def test_a_turn_lists_its_notices_up_to_the_limit():
    turn = FakeTurn()
    assert await turn.notify(" ") is False
    assert [await turn.notify(str(n)) for n in range(20)] == [True] * 19 + [False]
    assert (turn.notices, turn.streamed) == ([str(n) for n in range(19)], [])
    with pytest.raises(TypeError, match="takes text"):
        await turn.notify(None)


async def test_a_turn_reads_and_refuses_files():
    turn = FakeTurn(files={"text": "한".encode("utf-8-sig"), "latin": b"caf\xe9"})
    assert await turn.read_text(InboundAttachment("text", "text/plain")) == "한"
    assert await turn.read_text(InboundAttachment("latin", "text/plain")) == "caf\ufffd"
    with pytest.raises(AttachmentRefused):
        await turn.read_text(InboundAttachment("absent", "text/plain"))
    with pytest.raises(AttachmentsUnsupported):
        await FakeTurn(carries_files=False).send_attachment(Attachment("a", "x/y", b""))


async def test_a_turn_reads_audio_as_its_transcript_and_never_as_its_bytes():
    turn = FakeTurn(files={"voice.ogg": b"OggS"})
    spoken = InboundAttachment("voice.ogg", "Audio/Ogg", transcript="call me")
    assert await turn.read_text(spoken) == "call me"
    assert (await turn.read_attachment(spoken)).data == b"OggS"
    with pytest.raises(AttachmentRefused, match="no transcript"):
        await turn.read_text(InboundAttachment("voice.ogg", "audio/ogg"))


class Strict(FakeServer):
    def routes(self):
        return [web.get("/strict", self.strict), web.get("/socket", self.socket)]

    async def strict(self, request):
        assert "key" in request.query, "no key"

    async def socket(self, request):
        link = await self.accept(request)
        await link.receive()
        return link


@pytest.mark.parametrize(("path", "violation"), [("/other", "GET /other is not part"), ("/strict", "no key")])
async def test_a_violation_fails_on_leaving(path, violation):
    with pytest.raises(AssertionError, match=violation):
        async with Strict() as fake, aiohttp.request("GET", fake.url + path):
            pass


async def test_links_are_dropped_without_a_handshake():
    async with (
        Strict() as fake,
        aiohttp.ClientSession() as http,
        http.ws_connect(f"{fake.ws_url}/socket") as link,
    ):
        await eventually(lambda: fake.links, "the link")
        await fake.drop_links()
        assert fake.links == []
        assert (await link.receive()).type is not aiohttp.WSMsgType.CLOSE
        assert link.closed
