"""HTTP failures become the contract's errors, and downloads have a cap."""

import gzip
import time
import tracemalloc
from email.utils import formatdate

import httpx2
import pytest
from aiohttp import web

from channel_sdk import AttachmentRefused, FatalError, PermanentError, TemporaryError
from channel_sdk.http import download, json_object, network_errors, retry_after, status_error, trusted_url
from channel_sdk.testing.server import FakeServer

pytestmark = pytest.mark.anyio
DATA = bytes(range(256))


@pytest.fixture
def anyio_backend():
    return "asyncio"


class FileHost(FakeServer):
    packed = b""

    def routes(self):
        return [web.get("/{name}", self.serve)]

    async def serve(self, request):
        self.headers, self.query = request.headers, request.query
        match request.match_info["name"]:
            case "file":
                return web.Response(body=DATA)
            case "packed":
                return web.Response(body=self.packed, headers={"Content-Encoding": "gzip"})
            case "moved":
                raise web.HTTPFound("/file")
            case "dropped":
                await self.drop_links()
            case "endless":
                response = web.StreamResponse()
                await response.prepare(request)
                while True:
                    await response.write(DATA)
        raise web.HTTPNotFound


@pytest.fixture
async def host():
    async with FileHost() as host:
        yield host


@pytest.fixture
async def client(host):
    async with httpx2.AsyncClient(
        base_url=host.url, follow_redirects=True, trust_env=False, timeout=30
    ) as client:
        yield client


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("30", 30),
        ("0.5", 0.5),
        ("-1", 0),
        ("Mon, 01 Jan 2001 00:00:00 GMT", 0),
        ("Mon, 01 Jan 99999 00:00:00 GMT", None),
        ("", None),
        ("soon", None),
        ("inf", None),
        ("nan", None),
    ],
)
def test_retry_after(value, seconds):
    assert retry_after(httpx2.Headers({"retry-after": value})) == seconds


def test_retry_after_counts_down_to_a_date(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1_000_000)
    assert retry_after({"Retry-After": formatdate(1_000_090, usegmt=True)}) == 90


@pytest.mark.parametrize(
    ("statuses", "kind"),
    [([401], FatalError), ([408, 429, 500, 503], TemporaryError), ([302, 400, 403, 404], PermanentError)],
)
def test_a_status_has_its_error(statuses, kind):
    for status in statuses:
        error = status_error(httpx2.Response(status), "not sent")
        assert (type(error), str(error)) == (kind, f"not sent (HTTP {status})")


def test_throttling_carries_its_wait():
    assert status_error(httpx2.Response(429, headers={"Retry-After": "7"}), "slow").retry_after == 7


@pytest.mark.parametrize(
    ("path", "headers"), [("/dropped?token=hunter22", {}), ("/file", {"Authorization": "Bearer hunter22\n"})]
)
async def test_a_failed_request_is_temporary_and_quotes_no_token(client, path, headers):
    with pytest.raises(TemporaryError, match="Pager could not be reached") as error, network_errors("Pager"):
        await client.get(path, headers=headers)
    assert "hunter22" not in str(error.value)
    assert error.value.__suppress_context__


@pytest.mark.parametrize(
    ("body", "fields"), [(b'{"a": 1}', {"a": 1}), (b"<html>", None), (b'[["a", 1]]', None), (b"\xff", None)]
)
def test_only_a_json_object_is_read_as_one(body, fields):
    assert json_object(httpx2.Response(200, content=body)) == fields


ORIGINS = ("https://*.Files.example", "http://[::1]:8000/api")


@pytest.mark.parametrize("url", ["https://a.b.files.example/x?y=1", "http://[::1]:8000/other"])
def test_an_address_on_a_listed_origin_is_trusted(url):
    assert trusted_url(url, ORIGINS, "ours") == url


@pytest.mark.parametrize(
    "url",
    [
        *("http://a.files.example", "https://a.files.example:8443", "https://afiles.example", "http://[::1]"),
        *("https://a.files.example@other.example", "https://a.files.example.other.example"),
        *("https://other.example/.files.example", "/relative", "https://a.files.example:x"),
    ],
)
def test_any_other_address_is_refused(url):
    with pytest.raises(AttachmentRefused, match=r"is not among ours|malformed"):
        trusted_url(url, ORIGINS, "ours")


async def test_the_query_of_a_download_is_sent_and_not_logged(client, host, caplog):
    caplog.set_level("INFO", "httpx2")
    await download(client, "/file?signature=hunter22", len(DATA))
    assert host.query["signature"] == "hunter22"
    [line] = [record.getMessage() for record in caplog.records if record.name == "httpx2"]
    assert "/file" in line
    assert "hunter22" not in line


async def test_a_file_at_the_cap_arrives_whole(client, host):
    assert await download(client, "/file", len(DATA), {"Authorization": "key"}) == DATA
    assert (host.headers["Authorization"], host.headers["Accept-Encoding"]) == ("key", "identity")


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("/file", "than 255 bytes"),
        ("/endless", "than 255 bytes"),
        ("/moved", "HTTP 302"),
        ("/gone", "HTTP 404"),
    ],
)
async def test_a_download_is_refused(client, path, text):
    with pytest.raises(AttachmentRefused, match=text):
        await download(client, path, len(DATA) - 1)


async def test_a_body_that_is_compressed_anyway_is_not_unpacked_far_past_the_cap(client, host):
    host.packed = gzip.compress(bytes(30_000_000))
    tracemalloc.start()
    try:
        with pytest.raises(AttachmentRefused):
            await download(client, "/packed", 100_000)
        assert tracemalloc.get_traced_memory()[1] < 15_000_000
    finally:
        tracemalloc.stop()
