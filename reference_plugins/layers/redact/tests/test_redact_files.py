import base64
import functools
import gzip
import io
import random
import tarfile
import textwrap
import threading
import zipfile

import anyio
import attrs
import pytest
import regex
from redact_samples import KEYS, PHRASE, PRIVATE_KEY, SECRET, discord_id, each_key, filler

from channel_router_redact import _formats
from channel_router_redact._files import MAX_TEXT_BYTES, OVERLAP, PIECE_BYTES, redact_file
from channel_sdk import Allow, Attachment, Stop
from channel_sdk.testing import FakeHost, LayerConformance

pytestmark = pytest.mark.anyio
TOKEN = KEYS["github"].encode()
LINE = f"token = {KEYS['github']}\n".encode()
BEGIN, END = PRIVATE_KEY.splitlines()[0], PRIVATE_KEY.splitlines()[-1]


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Kit(LayerConformance):
    plugin = "redact"

    @functools.cache  # noqa: B019 - there is one kit, and finding a plugin is slow
    def load(self):
        return super().load()


KIT = Kit()


async def judge(file, direction="out", host=None):
    file = file if isinstance(file, Attachment) else Attachment("a.txt", "text/plain", file)
    layer = KIT.create({}, host or FakeHost(secrets=[SECRET, PHRASE]))
    return await layer.call("filter_file", attachment=file, direction=direction)


async def sent(text, encoding="utf-8", host=None):
    verdict = await judge(text.encode(encoding), host=host)
    return verdict.attachment.data.decode(encoding) if verdict.attachment else text


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a.txt", data)
    return file.getvalue()


def tarred(data):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo("a.txt")
        member.size = len(data)
        archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


@each_key
@pytest.mark.parametrize("frame", ["{}", '{{"key":"{}"}}\r\n', "密钥是{}。", "?k={}&amp;next=1", "2*{}*b"])
async def test_a_secret_is_replaced_and_the_rest_stays(key, frame):
    assert await sent(frame.format(key)) == frame.format("[redacted]")


async def test_every_format_of_a_reply_is_found_in_a_file():
    prefixes = (
        "gho_ rk_test_ npm_ gsk_ whsec_ xai- xapp-1 GOCSPX- ya29. pypi-AgE syt_ bot123456789012:AA "
        f"SG.{filler(22)}. {discord_id(17)}.{filler(6)}. hooks.slack.com/services/T1/B2/ "
        "discord.com/api/webhooks/1/ discordapp.com/api/webhooks/1/ "
        "aws_secret_access_key= AWS_SECRET_ACCESS_KEY="
    )
    capitals = ("ASIA" + filler(16).upper(), "AGE-SECRET-KEY-1" + filler(58).upper())
    text = " ; ".join([*KEYS.values(), *capitals, *(prefix + filler(64) for prefix in prefixes.split())])
    for form in (*_formats._ALPHANUMERIC_KEYS, *_formats._URL_SAFE_KEYS, *_formats._LABELLED_KEYS):
        assert regex.search(form, text), "a new format needs a sample here"
    assert "zq" not in (await sent(text)).lower()


@pytest.mark.parametrize("media_type", ["text/plain", "application/octet-stream", "image/png"])
@pytest.mark.parametrize(
    "frame", [b"%b", b"\xef\xbb\xbfone\r\n%b\r\n", b"caf\xe9 %b \xf0\x9f", b"a\x00 %b", b"\x1b[1m %b \x1b[0m"]
)
async def test_only_the_secret_changes_whatever_the_file_claims(frame, media_type):
    file = Attachment("a.png", media_type, frame % TOKEN, "Here it is")
    safe = attrs.evolve(file, data=frame % b"[redacted]")
    assert await judge(file) == Allow(attachment=safe, warnings=["redacted a secret"])


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("end", [b"", b"x"])
async def test_utf_16_stays_utf_16(encoding, end):
    def file(secret):
        return f"\ufeff{secret}\r\n😀 \udc00 {secret} \ud800".encode(encoding, "surrogatepass") + end

    for secret in (SECRET, KEYS["github"]):
        assert (await judge(file(secret))).attachment.data == file("[redacted]")


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(b"", id="empty"),
        pytest.param(b"caf\xe9\r\n" * 200_000, id="no secret"),
        pytest.param(b"%PDF-1.7\n" + LINE, id="pdf"),
        pytest.param(b"\x89PNG\r\n\x1a\n" + LINE, id="png"),
        pytest.param(b"\xff\xd8\xff\xfe" + LINE, id="jpeg"),
        pytest.param(zipped(LINE * 1000), id="zip"),
        pytest.param(tarred(LINE * 2000), id="tar"),
        pytest.param(gzip.compress(LINE * 1000, compresslevel=0), id="gzip"),
        pytest.param(random.Random(0).randbytes(2000) + LINE, id="unknown"),
    ],
)
async def test_other_files_pass(data):
    assert await judge(Attachment("a.txt", "application/octet-stream", data)) == Allow()


async def test_an_incoming_file_passes():
    assert await judge(LINE, "in") == Allow()


@pytest.mark.parametrize(
    "source",
    [
        f'pem = "{BEGIN}\\n" + base64EncodedPrivateKeyText + "\\n{END}"\n',
        f'HEADER = """{BEGIN}\n"""\n# {"=" * 70}\nSHA256 = "{"3f" * 32}"\nFOOTER = "{END}"\n',
        "x = Zq7_*pw-Zq9 + Zq7_[pw]-Zq9\n",
    ],
)
async def test_honest_source_stays(source):
    assert await judge(source.encode()) == Allow()


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (f"{PRIVATE_KEY[:80]}\n\ndef main(): ...\n", "[redacted]\n\ndef main(): ...\n"),
        (PRIVATE_KEY.replace("\n", "\r\n") + "\r\nnext", "[redacted]\r\nnext"),
        (PRIVATE_KEY.replace("\n", "\\n") + '\\n", "id": 1', '[redacted]\\n", "id": 1'),
        ('"' + PRIVATE_KEY.replace("\n", '\\n" +\n    "') + '";', '"[redacted]";'),
        (PRIVATE_KEY.replace("\n", "\n12:00:01 INFO ") + "\n12:00:02", "[redacted]\n12:00:02"),
        (PRIVATE_KEY.replace("\n", "\nProc-Type: 4,ENCRYPTED\n\n", 1), "[redacted]"),
    ],
    ids=["cut short", "CRLF", "in JSON", "in code", "in a log", "encrypted"],
)
async def test_a_private_key_goes_and_what_follows_stays(text, left):
    assert await sent(text) == left


@pytest.mark.parametrize("key", [PHRASE, KEYS["jwt"], PRIVATE_KEY], ids=["configured", "token", "lines"])
@pytest.mark.parametrize("edge", [PIECE_BYTES - OVERLAP, PIECE_BYTES])
async def test_a_secret_across_two_pieces_is_found(key, edge):
    for before in (0, 1, len(key) // 2, len(key) - 1, len(key)):
        frame = " " * (edge - before) + "{}" + " " * 2 * OVERLAP
        assert (await sent(frame.format(key))).split(" ") == frame.format("[redacted]").split(" ")


async def test_a_cut_makes_no_key_out_of_the_end_of_a_word():
    assert (
        await judge(f"{' ' * (PIECE_BYTES - OVERLAP - 2)}task-{filler(32)}{' ' * OVERLAP}".encode())
        == Allow()
    )


async def test_a_secret_longer_than_the_overlap_is_found():
    secret = "<" + "long " * OVERLAP + ">"
    text = " " * (PIECE_BYTES - 2 * OVERLAP) + secret
    assert (await sent(text, host=FakeHost(secrets=[secret]))).strip() == "[redacted]"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("separator", ["\n", ","])
async def test_a_file_of_many_pieces_loses_only_its_secrets(encoding, separator):
    def entries(key, secret):
        return [f"{number} 😀é {key} {secret}" for number in range(15_000)]

    text = await sent(separator.join(entries(KEYS["jwt"], PHRASE)), encoding)
    assert text.split(separator) == entries("[redacted]", "[redacted]")


async def test_a_key_that_no_piece_holds_is_refused():
    verdict = await judge(TOKEN + b"a" * PIECE_BYTES)
    assert isinstance(verdict, Stop)
    assert "nothing but secrets" in verdict.reason


async def test_only_text_is_refused_for_its_size():
    verdict = await judge(b"a" * (MAX_TEXT_BYTES + 1))
    assert isinstance(verdict, Stop)
    assert "128,000,000 bytes" in verdict.reason
    assert await judge(Attachment("a", "application/octet-stream", bytes(MAX_TEXT_BYTES + 1))) == Allow()


async def test_the_search_runs_in_a_thread_and_ends_when_it_is_cancelled(monkeypatch):
    searched, may_go_on, has_ended = [], threading.Event(), threading.Event()

    class Host(FakeHost):
        def redact(self, text):
            searched.append(text.strip())
            if len(searched) == 1:
                anyio.from_thread.run_sync(scope.cancel)
                may_go_on.wait(10)
            return text

    def watched(*arguments):
        try:
            return redact_file(*arguments)
        finally:
            has_ended.set()

    monkeypatch.setattr("channel_router_redact.redact_file", watched)
    with anyio.CancelScope() as scope:
        await judge(b" " * 3 * PIECE_BYTES + b"end", host=Host())
    assert scope.cancelled_caught
    assert len(searched) == 1
    may_go_on.set()
    assert await anyio.to_thread.run_sync(has_ended.wait, 10)
    assert "end" not in searched


async def test_a_log_that_starts_with_zeros_is_text():
    zeros = "\0" * 100_000
    assert await sent(zeros + LINE.decode()) == f"{zeros}token = [redacted]\n"


@pytest.mark.parametrize(
    "frame", ["A=1\0B=2\0C=3\0GH={}\0", "\2bob\2: \00304key\3 {}\n", "one\n" + "\0" * 4096 + " {}"]
)
async def test_a_file_that_is_called_text_is_searched_whatever_control_characters_it_has(frame):
    assert await sent(frame.format(KEYS["github"])) == frame.format("[redacted]")


@pytest.mark.parametrize(
    "escapes", [{"+": "\\u002B", "\n": "\\n"}, {"+": "&#x2B;", "\n": "&#xA;"}, {"+": "&#43;", "/": "&#47;"}]
)
async def test_a_private_key_goes_whole_however_it_is_escaped(escapes):
    chance = random.Random(1)
    bodies = (textwrap.wrap(base64.b64encode(chance.randbytes(1218)).decode(), 64) for _ in range(100))
    keys = ("\n".join([BEGIN, *lines, END]).translate(str.maketrans(escapes)) for lines in bodies)
    assert (await sent(" ".join(keys))).split(" ") == ["[redacted]"] * 100
