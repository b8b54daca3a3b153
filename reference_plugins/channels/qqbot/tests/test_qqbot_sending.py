"""The budget of replies, QQ's refusals, its token, and files."""

import logging
import random
import ssl

import pytest
import trustme
from fake_qqbot import DM, FakeQq
from qqbot_driver import GuildDriver, open_bench

from channel_router_qqbot import Config, _sender
from channel_sdk import (
    Attachment,
    AttachmentRefused,
    FatalError,
    InboundAttachment,
    PermanentError,
    Secret,
    TemporaryError,
)
from channel_sdk.testing.proxy import FakeProxy

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def bench():
    async with open_bench() as bench:
        yield bench


@pytest.fixture
def fake(bench):
    return bench.driver.fake


def texts(fake):
    return [sent.text for sent in fake.sent]


async def pieces_left(bench, message):
    return (await bench.call("reply_limits", **bench.address(message))).max_pieces


@pytest.mark.parametrize(("place", "budget"), [("dm", 4), ("group", 5)])
async def test_budget_and_msg_seq_count_files_and_outlast_a_restart(bench, fake, place, budget):
    async with bench.serving():
        message, other = await bench.hear(place), await bench.hear(place)
        assert await pieces_left(bench, message) == budget
        await bench.reply(message, "one")
        await bench.send("send_attachment", message, attachment=bench.driver.sample_file)
    async with bench.serving():
        assert await pieces_left(bench, message) == budget - 2
        assert await pieces_left(bench, other) == budget
        await bench.reply(message, *["more"] * (budget - 2))
        assert await pieces_left(bench, message) == 1
    numbers = [(sent.body["msg_id"], sent.body["msg_seq"]) for sent in fake.sent]
    assert numbers == [(message.id, number + 1) for number in range(budget)]


async def test_send_whose_answer_was_lost_is_not_doubled_after_a_restart(bench, fake):
    async with bench.serving():
        message, fake.answers_to_lose = await bench.hear(), 1
        with pytest.raises(TemporaryError):
            await bench.send("send_message", message, text="once", idempotency_key="key")
    async with bench.serving():
        await bench.send("send_message", message, text="once", idempotency_key="key")
        await bench.reply(message, "next")
    assert texts(fake) == ["once", "next"]


async def test_refused_send_costs_no_reply_and_its_number_is_not_reused(bench, fake):
    async with bench.serving():
        message = await bench.hear()
        fake.refusals["send"].append((400, {"code": 40034006}))
        with pytest.raises(PermanentError, match="content is not allowed"):
            await bench.reply(message, "refused")
        assert await pieces_left(bench, message) == 4
        await bench.reply(message, "taken")
    assert [sent.body["msg_seq"] for sent in fake.sent] == [2]


async def test_nothing_is_sent_while_its_number_cannot_be_stored(bench, fake):
    async with bench.serving():
        message, bench.host.storage.failing = await bench.hear(), True
        with pytest.raises(TemporaryError):
            await bench.reply(message, "hello")
    assert not fake.sent


async def test_late_or_surplus_reply_goes_as_an_active_message(bench, fake):
    fake.takes_active_messages = True
    async with bench.serving():
        await bench.reply(await bench.hear(), *"abcde")
        late = await bench.hear("group")
        fake.now += 301
        await bench.reply(late, "f")
    assert texts(fake) == list("abcdef")
    assert ["msg_id" in sent.body for sent in fake.sent] == [True] * 4 + [False] * 2


@pytest.mark.parametrize(
    ("setting", "reason"), [(True, "may not send active"), (False, "active_messages = true")]
)
async def test_late_reply_that_cannot_be_active_fails_with_the_reason(bench, fake, setting, reason):
    fake.takes_active_messages = not setting
    async with bench.serving(active_messages=setting):
        message = await bench.hear("group")
        fake.now += 301
        with pytest.raises(PermanentError, match=reason):
            await bench.reply(message, "late")
    assert not fake.sent


@pytest.fixture
def no_pause(monkeypatch):
    monkeypatch.setattr(_sender, "LIMIT_PAUSE", 0)


async def test_22009_for_spent_replies_leads_to_an_active_message_and_then_to_giving_up(
    bench, fake, no_pause
):
    fake.spent_code, fake.takes_active_messages, fake.active_quota = 22009, True, 1
    async with bench.serving():
        await bench.reply(message := await bench.hear(), *"abcde")
        with pytest.raises(PermanentError, match="22009"):
            await bench.reply(message, "f")
    assert texts(fake) == list("abcde")
    assert ["msg_id" in sent.body for sent in fake.sent] == [True] * 4 + [False]


async def test_22009_that_passes_costs_no_active_message(bench, fake, no_pause):
    fake.takes_active_messages = True
    async with bench.serving():
        fake.refusals["send"].append((400, {"code": 22009, "message": "msg limit exceed"}))
        await bench.reply(message := await bench.hear(), "hello")
    assert [(sent.body["msg_id"], sent.body["msg_seq"]) for sent in fake.sent] == [(message.id, 2)]


async def test_22009_after_a_lost_answer_does_not_double_the_reply(bench, fake, no_pause):
    async with bench.serving():
        message, fake.answers_to_lose = await bench.hear(), 1
        with pytest.raises(TemporaryError):
            await bench.send("send_message", message, text="once", idempotency_key="key")
        fake.refusals["send"].append((400, {"code": 22009, "message": "msg limit exceed"}))
        await bench.send("send_message", message, text="once", idempotency_key="key")
    assert texts(fake) == ["once"]


async def test_refused_links_are_left_out_and_a_second_try_is_not_doubled(bench, fake):
    fake.takes_links, fake.answers_to_lose = False, 1
    async with bench.serving():
        message = await bench.hear("group")
        piece = {"text": "见https://example.org/a?b=1。log (www.example.com/x).", "idempotency_key": "key"}
        with pytest.raises(TemporaryError):
            await bench.send("send_message", message, **piece)
        await bench.send("send_message", message, **piece)
        with pytest.raises(PermanentError, match="register the link's domain"):
            await bench.reply(message, "see example.org")
    assert texts(fake) == ["见[link removed]。log ([link removed])."]


async def test_text_that_qq_finds_too_long_goes_in_parts(bench, fake):
    words = [f"word{number}" for number in range(180)]
    async with bench.serving():
        message, fake.max_length = await bench.hear(), 1000
        await bench.reply(message, " ".join(words))
        fake.max_length = 10
        with pytest.raises(PermanentError, match="too long"):
            await bench.reply(message, "short, and still refused")
    assert len(fake.sent) == 2
    assert " ".join(texts(fake)).split() == words


@pytest.mark.parametrize("chats", [GuildDriver.chats, {"dm": DM}], ids=["guild", "dm"])
async def test_angle_brackets_and_entities_read_as_written_within_the_limit(bench, fake, chats):
    bench.driver.chats = chats
    async with bench.serving():
        await bench.reply(await bench.hear(), f"`{(code := 'a<b&&c>d&lt;' * 100)}`")
    assert "".join(texts(fake)) == code


@pytest.mark.parametrize(
    ("status", "body", "error", "words"),
    [
        (429, {}, TemporaryError, "429"),
        (400, {"err_code": 40034100}, TemporaryError, "too many"),
        (500, {"code": 304045}, PermanentError, "quota of active messages"),
        (500, {"code": 304049}, PermanentError, "quota of active messages"),
        (500, {"code": 304048}, PermanentError, "may not send active"),
        (500, {"code": 304031}, PermanentError, "refuses the bot's messages"),
        (400, {"code": 304018}, TemporaryError, "WebSocket is not connected"),
        (200, {"code": 50055001}, TemporaryError, "an internal error"),
        (500, {"code": 1, "err_code": 40054002}, PermanentError, "muted"),
        (200, {"code": 12345, "message": "new"}, PermanentError, "12345 new"),
        (401, {"code": 11282}, PermanentError, "11282"),
        (401, {"code": 11298, "err_code": 40023002}, FatalError, "IP allow-list"),
    ],
)
async def test_refusal_is_read_by_its_code(bench, fake, status, body, error, words):
    async with bench.serving():
        fake.refusals["send"].append((status, body))
        with pytest.raises(error, match=words):
            await bench.reply(await bench.hear(), "hello")


async def test_message_held_for_review_counts_as_sent(bench, fake):
    async with bench.serving():
        fake.refusals["send"].append((202, {"code": 304024}))
        assert await bench.send("send_message", await bench.hear(), text="hello") is None
    assert not fake.sent


@pytest.mark.parametrize("chat_id", ["A1A1", "room:1", "dm:", "dm:../x", "dm:a?b"])
async def test_malformed_chat_id_is_refused(bench, chat_id):
    async with bench.serving():
        with pytest.raises(PermanentError, match="a QQ chat id is"):
            await bench.send("send_message", await bench.hear(), chat_id=chat_id, text="hello")


async def test_token_is_kept_and_is_renewed_when_old_or_refused(bench, fake):
    async with bench.serving():
        message = await bench.hear()
        await bench.reply(message, "kept")
        assert fake.token_requests == 1
        bench.host.advance(7160)
        await bench.reply(message, "old")
        assert fake.token_requests == 2
        fake.token = None
        await bench.reply(message, "refused")
    assert (fake.token_requests, texts(fake)) == (3, ["kept", "old", "refused"])
    assert fake.token in bench.host.secrets


@pytest.mark.parametrize(
    ("call", "refusal", "error", "words"),
    [
        ("token", (200, {"code": 100007}), FatalError, "`app_id` and `app_secret`"),
        ("token", (404, {}), FatalError, "`token_url`"),
        ("token", (200, {"code": 100001}), TemporaryError, "100001"),
        ("token", (503, {}), TemporaryError, "503"),
        ("token", (200, {"access_token": "with no lifetime"}), FatalError, "`token_url`"),
        ("me", (400, {"code": 100017, "err_code": 40023001}), TemporaryError, "too many calls"),
        ("me", (404, {}), FatalError, "`api_url`"),
        ("me", (200, {}), FatalError, "`api_url`"),
    ],
)
async def test_start_says_what_to_change(bench, fake, call, refusal, error, words):
    fake.refusals[call].append(refusal)
    with pytest.raises(error, match=words):
        async with bench.serving():
            pass


@pytest.mark.parametrize("typing", [True, False])
async def test_typing_shows_in_dms_if_it_is_set(bench, fake, typing):
    async with bench.serving(typing=typing):
        await bench.send("send_typing", dm := await bench.hear())
        await bench.send("send_typing", await bench.hear("group"))
    assert [body["msg_id"] for body in fake.typing] == [dm.id] * typing


@pytest.mark.parametrize(("media_type", "file_type"), [("image/png", 1), ("video/mp4", 2), ("audio/mpeg", 4)])
async def test_file_goes_as_what_qq_can_show(bench, fake, media_type, file_type):
    async with bench.serving():
        await bench.send("send_attachment", await bench.hear(), attachment=Attachment("图", media_type, b"1"))
    assert [(kind, file.filename) for _, kind, file in fake.uploads.values()] == [(file_type, "图")]


async def test_large_file_goes_in_parts(bench, fake, caplog):
    caplog.set_level("INFO", "httpx2")
    file = Attachment("big.bin", "application/octet-stream", random.Random(1).randbytes(10_500_000))
    fake.refusals["finish_part"].append((400, {"code": 40093001}))
    async with bench.serving():
        await bench.send("send_attachment", await bench.hear("group"), attachment=file)
    assert [sent.file for sent in fake.sent] == [file]
    logged = "".join(record.getMessage() for record in caplog.records if record.name == "httpx2")
    assert "/parts/" in logged
    assert "sign=" not in logged


@pytest.mark.parametrize(("call", "size"), [("upload", 1), ("prepare", 5_000_000)])
async def test_empty_answer_to_an_upload_is_temporary(bench, fake, call, size):
    fake.refusals[call].append((200, {}))
    async with bench.serving():
        with pytest.raises(TemporaryError, match="QQ's answer has no"):
            await bench.send(
                "send_attachment", await bench.hear(), attachment=Attachment("a", "b/c", bytes(size))
            )
    assert not fake.sent


async def test_guild_takes_no_file_but_an_image(bench):
    bench.driver.chats = GuildDriver.chats
    async with bench.serving():
        for kind in ("guild", "guild-dm", "group", "dm"):
            limits = await bench.call("reply_limits", chat_id=f"{kind}:1", reply_to=None)
            assert limits.media_types == (("image/*",) if "guild" in kind else None)
        with pytest.raises(PermanentError, match="only images"):
            await bench.send("send_attachment", await bench.hear(), attachment=bench.driver.sample_file)


@pytest.fixture
def over_tls(monkeypatch, tmp_path):
    """A second fake, not yet started, whose certificate is trusted."""
    authority, fake = trustme.CA(), FakeQq()
    fake.ssl_context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("localhost", "127.0.0.1").configure_cert(fake.ssl_context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return fake


async def test_token_goes_to_no_gateway_without_tls(bench, fake, over_tls):
    async with over_tls:
        bench.driver.fake = over_tls
        async with bench.serving():
            await bench.converse()
        over_tls.ws_url = fake.ws_url
        with pytest.raises(AssertionError, match="gateway without TLS"):
            async with bench.serving():
                pass


@pytest.mark.parametrize("no_proxy", ["", "127.0.0.1"])
async def test_every_call_honours_https_proxy_and_no_proxy(bench, over_tls, monkeypatch, caplog, no_proxy):
    caplog.set_level(logging.DEBUG)
    async with over_tls as fake, FakeProxy(fake.port) as proxy:
        bench.driver.fake, file = fake, bench.driver.sample_file
        proxy.set_environment(monkeypatch, no_proxy, prefix="bot:proxy-password@", https_only=True)
        async with bench.serving():
            message = await bench.hear(file=file)
            fetched = await bench.call(
                "fetch_attachment", attachment=message.attachments[0], max_bytes=10_000
            )
            await bench.send("send_attachment", message, attachment=Attachment("a", "b/c", bytes(5_000_000)))
        assert (fetched, len(fake.sent)) == (file.data, 1)
        proxy.expect_honoured(fake)
        assert proxy.client_ports <= fake.client_ports
    assert "proxy-password" not in caplog.text


async def test_files_come_from_and_go_to_listed_hosts_only(bench, fake, over_tls):
    files, file = over_tls, bench.driver.sample_file

    async def fetch(scheme):
        url = files.host(file)["url"].replace("https://127.0.0.1", f"{scheme}localhost")
        attachment = InboundAttachment("a", "b/c", ref=url)
        return await bench.call("fetch_attachment", attachment=attachment, max_bytes=10_000)

    async with files:
        async with bench.serving(file_hosts=[f"https://host:{files.port}"]):
            with pytest.raises(AttachmentRefused, match="'localhost', is not among `file_hosts`"):
                await fetch("https://")
            fake.parts_url, large = files.url, Attachment("a", "b/c", bytes(5_000_000))
            with pytest.raises(PermanentError, match="not among `file_hosts`"):
                await bench.send("send_attachment", await bench.hear(), attachment=large)
        assert not files.downloads
        async with bench.serving(file_hosts=[f"https://localhost:{files.port}"]):
            for scheme in ("https://", "http://", "//", ""):
                assert await fetch(scheme) == file.data


@pytest.mark.parametrize(
    "mistake",
    [
        {"app_id": "my bot"},
        {"app_secret": Secret("")},
        {"app_secret": Secret("secret\n")},
        {"intents": ()},
        {"api_url": "localhost"},
        {"file_hosts": ("*.localhost",)},
    ],
)
def test_mistaken_setting_is_named(mistake):
    with pytest.raises(ValueError, match=next(iter(mistake))):
        Config(**{"app_id": "1", "app_secret": Secret("secret")} | mistake)
