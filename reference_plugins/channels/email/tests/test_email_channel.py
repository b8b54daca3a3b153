"""The channel against Dovecot and aiosmtpd."""

import base64
import hashlib
import ssl
import threading
import uuid

import aiosmtplib
import anyio
import pytest
from aiohttp import web
from email_driver import MARA, open_driver, write_mail
from email_server import PASSWORD, Submission, dovecot, open_submission
from imapclient import IMAPClient

from channel_sdk import AttachmentRefused, FatalError, PermanentError, TemporaryError
from channel_sdk.testing import ChannelConformance, eventually
from channel_sdk.testing.proxy import FakeProxy
from channel_sdk.testing.server import FakeServer


async def send(bench, chat_id, text="hello", thread_id=None):
    offered = {"thread_id": thread_id, "reply_to": None, "idempotency_key": str(uuid.uuid4())}
    return await bench.call("send_message", chat_id=chat_id, text=text, **offered)


def bounce(message_id, action="failed", returned="message/rfc822"):
    lines = [
        "From: MAILER-DAEMON@example.org",
        'Content-Type: multipart/report; report-type=delivery-status; boundary="b"',
        *("", "--b", "", "It could not be delivered."),
        *("--b", "Content-Type: message/delivery-status", "", "Reporting-MTA: dns; mx.example.org", ""),
        *(f"Final-Recipient: rfc822; {MARA}", f"Action: {action}", "Status: 5.2.2", ""),
        *("--b", f"Content-Type: {returned}", "", f"Message-ID: {message_id}", "", "--b--", ""),
    ]
    return "\r\n".join(lines).encode()


async def in_mail_client(driver, work):
    def session():
        tls = ssl.create_default_context(cafile=dovecot().ca_file)
        with IMAPClient("127.0.0.1", dovecot().imap_port, ssl_context=tls) as client:
            client.plain_login(driver.address, PASSWORD)
            return work(client)

    return await anyio.to_thread.run_sync(session)


class FakeTokenServer(FakeServer):
    """Replaces the refresh token at each use, and gives `first_token` before any that works."""

    def __init__(self, first_token=PASSWORD):
        self.ssl_context = dovecot().tls
        self.access_token = first_token
        self.refresh_token = "first-refresh-token"
        self.extra = {}

    def routes(self):
        return [web.post("/token", self.token)]

    async def token(self, request):
        grants = [
            {"grant_type": "refresh_token", "client_id": "app", "refresh_token": self.refresh_token},
            {"grant_type": "client_credentials", "client_id": "app", "client_secret": "app-secret"},
        ]
        if dict(await request.post()) not in grants:
            return web.json_response({"error": "invalid_grant"}, status=400)
        self.refresh_token = uuid.uuid4().hex
        token, self.access_token = self.access_token, PASSWORD
        return web.json_response({"access_token": token, "refresh_token": self.refresh_token} | self.extra)

    def settings(self, driver, **oauth):
        settings = {key: value for key, value in driver.settings.items() if key != "password"}
        return settings | {"oauth": {"token_url": f"{self.url}/token", "client_id": "app", **oauth}}


class TestEmail(ChannelConformance):
    plugin = "email"
    open_driver = staticmethod(open_driver)

    async def start(self, settings, host=None):
        async with self.create(settings, host).started():
            pass

    async def test_old_mail_is_left_alone_and_missed_mail_is_heard_once(self):
        async with self.bench() as bench:
            await bench.say("old")
            async with bench.serving():
                await bench.say("first")
                await bench.arrival("first")
                await bench.say("passed on or not", speaker="self")
                await cursor_reaches(bench, 3)
            await bench.say("missed")
            await self.start(bench.driver.settings, bench.host)
            async with bench.serving():
                await bench.arrival("missed")
            assert [message.content for message in bench.emitted] == ["first", "missed"]

            def unread(client):
                client.select_folder("INBOX", readonly=True)
                return client.search("UNSEEN")

            assert await in_mail_client(bench.driver, unread) == [1, 2, 3, 4]

    @pytest.mark.parametrize("by", ["sender_id", "chat_id"])
    async def test_forget_leaves_only_the_cursor_so_no_old_mail_is_heard_again(self, by):
        async with self.bench() as bench:
            async with bench.serving():
                await bench.converse()
                await cursor_reaches(bench, 1)
            await bench.host.storage.set(other := f"route:{MARA}.au ", {"to": f"{MARA}.au"})
            unstarted, whom = (
                self.create(bench.driver.settings, bench.host),
                {"sender_id": None, "chat_id": None},
            )
            words = [
                await unstarted.call("forget", **whom | {by: id}) for id in (MARA.upper(), MARA, "x" * 2000)
            ]
            assert words == ["erased 2 of the routes and 1 of the ids of sent mail", None, None]
            assert [key for key in await bench.host.storage.items() if not key.startswith("cursor:")] == [
                other
            ]
            async with bench.serving():
                await bench.hear()
            assert len(bench.emitted) == 2

    async def test_the_cursor_goes_with_the_mail_unless_a_first_route_is_still_to_be_stored(self):
        async with self.running() as bench:
            await bench.hear()
            await bench.hear()
            await eventually(lambda: len(bench.commits) == 5, "five commits")
            kinds = [(len(c.messages), {key.partition(":")[0] for key in c.values}) for c in bench.commits]
            assert kinds == [(1, set()), (0, {"route"}), (0, {"cursor"}), (1, {"cursor"}), (0, {"route"})]
            assert [uid for _, uid in bench.commits[3].values.values()] == [2]
            assert bench.commits[3].ttl is None

    async def test_renumbered_mailbox_is_not_answered_and_serves_no_other_file(self):
        async with self.bench() as bench:
            driver = bench.driver
            mail = write_mail("with a file", driver.address)
            mail.add_attachment("private", filename="a.txt")

            def append(client):
                client.append("Bot", bytes(mail))

            def renumber(client):
                client.delete_folder("Bot")
                client.create_folder("Bot")
                append(client)
                append(client)

            await in_mail_client(driver, lambda client: client.create_folder("Bot"))
            async with bench.serving(mailbox="Bot"):
                await in_mail_client(driver, append)
                [file] = (await bench.arrival("with a file")).attachments
            await in_mail_client(driver, renumber)
            async with bench.serving(mailbox="Bot"):
                await cursor_reaches(bench, 2)
                with pytest.raises(AttachmentRefused, match="renumbered"):
                    await bench.call("fetch_attachment", attachment=file, max_bytes=100)
            assert len(bench.emitted) == 1

    async def test_forged_automatic_and_broken_mail_is_skipped_with_a_reason(self, caplog):
        async with self.running() as bench:
            await bench.driver.write("forged", Authentication_Results=None)
            await bench.driver.write("away", Auto_Submitted="auto-replied")
            nested = b"".join(b"Content-Type: message/rfc822\r\n\r\n" for _ in range(2000))
            head = bytes(write_mail("broken", bench.driver.address)).partition(b"Content-Type")[0]
            await bench.driver.post(head + nested)
            assert bench.emitted == [await bench.hear()]
            for reason in ("nothing proves that it is from mara@", "automatic", "cannot be parsed"):
                assert reason in caplog.text

    @pytest.mark.parametrize("returned", ["message/rfc822", "text/rfc822-headers"])
    async def test_a_bounce_fails_the_send_that_it_names_once(self, returned):
        async with self.running() as bench:
            asked = await bench.hear()
            delayed, lost = await send(bench, MARA), await send(bench, MARA)
            await bench.driver.post(bounce(delayed, "delayed", returned))
            for message_id in ("<made-up@example.test>", lost, lost):
                await bench.driver.post(bounce(message_id, "failed", returned))
            assert [asked, await bench.hear()] == bench.emitted
            assert bench.host.reported_failures == [(MARA, lost, "the mail bounced (status 5.2.2)")]

    async def test_oversized_mail_is_skipped(self, caplog, monkeypatch):
        monkeypatch.setattr("channel_router_email._imap.MAX_MAIL_BYTES", 2000)
        async with self.running() as bench:
            await bench.say("long " * 500)
            assert [await bench.hear()] == bench.emitted
            assert "larger than 2,000 bytes" in caplog.text

    async def test_reply_goes_to_the_sender_alone_and_continues_the_thread(self):
        async with self.running() as bench:
            root = f"<{'r' * 120}@example.org>"
            asked = await bench.driver.write(
                "question",
                From="Mara <Mara@Example.org>",
                Reply_To="other@example.org",
                Cc="team@example.org",
                Subject="RE: Re: Größe",
                References=root,
            )
            message = await bench.arrival("question")
            for _ in range(2):
                await bench.send("send_message", message, text="answer\n.\nmore", idempotency_key="key")
            assert [e.rcpt_tos for e in bench.driver.submission.accepted] == [["Mara@Example.org"]] * 2
            assert root.encode() in bench.driver.submission.accepted[0].content
            first, retry = bench.driver.sent()
            assert first["Message-ID"] == retry["Message-ID"] == "<key@example.test>"
            assert first["Subject"] == "Re: Größe"
            assert first["In-Reply-To"] == asked["Message-ID"]
            assert first["References"].split() == [root, asked["Message-ID"]]
            assert first["Auto-Submitted"] == "auto-replied"
            assert first["X-Auto-Response-Suppress"] == "OOF, AutoReply"
            assert first.get_content().split() == ["answer", ".", "more"]

    async def test_copied_thread_id_opens_nothing_of_its_owner(self):
        async with self.running() as bench:
            original = await bench.driver.write("mine", Subject="Salary")
            thread = original["Message-ID"]
            await bench.driver.write("copied", From="jun@example.org", References=thread, Subject="Hi")
            assert (await bench.arrival("copied")).chat_id == "jun@example.org"
            await send(bench, MARA, "for Mara", thread)
            await send(bench, "jun@example.org", "for Jun", thread)
            [to_mara], [to_jun] = bench.driver.sent(), bench.driver.sent("jun@example.org")
            assert (to_mara["Subject"], to_mara["In-Reply-To"]) == ("Re: Salary", thread)
            assert (to_jun["Subject"], to_jun.get_content().strip()) == ("Re: Hi", "for Jun")

    async def test_first_mail_goes_only_to_one_who_wrote_or_is_named(self):
        async with self.running() as bench:
            with pytest.raises(PermanentError, match="has not written"):
                await send(bench, MARA)
            await bench.hear()
            await send(bench, MARA, "Disk is full\nat 99%")
            [mail] = bench.driver.sent()
            assert (mail["Subject"], mail["References"]) == ("Disk is full", None)

            bench.host.allow_from = ["ops@example.org", "gone@example.net"]
            await send(bench, "ops@example.org")
            with pytest.raises(PermanentError, match="550"):
                await send(bench, "gone@example.net")
            await bench.driver.write("stranger", From="jun@example.org")
            await bench.arrival("stranger")
            for chat_id in ("jun@example.org", f"{MARA}, jun@example.org", f"{MARA}\r\nBcc: jun@example.org"):
                with pytest.raises(PermanentError):
                    await send(bench, chat_id)
            assert len(bench.driver.submission.accepted) == 2

    async def test_nothing_of_a_strangers_mail_is_kept(self):
        async with self.running() as bench:
            bench.host.strangers.add("jun@example.org")
            await bench.driver.write("stranger", From="jun@example.org", Subject="my locker is 4417")
            await bench.hear()
            assert "jun@" not in str(await bench.host.storage.items())
            with pytest.raises(PermanentError, match="has not written"):
                await send(bench, "jun@example.org")

    async def test_mails_to_one_address_are_capped(self, monkeypatch):
        monkeypatch.setattr("channel_router_email._channel.MAX_MAILS_AN_HOUR", 1)
        async with self.running() as bench:
            await bench.converse()
            with pytest.raises(TemporaryError) as caught:
                await send(bench, MARA)
            assert caught.value.retry_after > 3000

    async def test_idle_wakes_the_channel(self, monkeypatch):
        monkeypatch.setattr("channel_sdk.Backoff.next_delay", lambda _: 3600)
        idling = threading.Event()
        check = IMAPClient.idle_check
        monkeypatch.setattr(IMAPClient, "idle_check", lambda *given: idling.set() or check(*given))
        async with self.running() as bench:
            await eventually(idling.is_set, "IDLE")
            assert (await bench.hear()).sender_id == MARA

    async def test_oauth_refreshes_a_refused_token_and_keeps_the_new_refresh_token(self, caplog):
        caplog.set_level("DEBUG", "imapclient")
        async with self.bench() as bench, FakeTokenServer() as tokens:
            settings = tokens.settings(bench.driver, refresh_token="first-refresh-token")
            tokens.extra = {"access_token": "token-without-scopes"}
            with pytest.raises(FatalError, match="scopes"):
                await self.start(settings, bench.host)
            tokens.extra = {}
            await self.start(settings, bench.host)
            assert {PASSWORD, tokens.refresh_token} <= set(bench.host.secrets)
            assert base64.b64encode(f"user={bench.driver.address}".encode())[:-4].decode() not in caplog.text

    async def test_released_refresh_token_still_opens_and_the_store_then_holds_no_token(self):
        async with self.bench() as bench, FakeTokenServer() as tokens:
            tokens.refresh_token = "released-successor"
            key = f"refresh-token:{hashlib.sha256(b'configured-token').hexdigest()}"
            await bench.host.storage.set(key, "released-successor")
            await bench.host.storage.set("refresh-token:0123", "successor-of-an-earlier-token")
            await self.start(tokens.settings(bench.driver, refresh_token="configured-token"), bench.host)
            copy = await bench.host.storage.items()
            assert list(copy) == [key]
            for token in ("released-successor", "configured-token", tokens.refresh_token, PASSWORD):
                assert token not in str(copy)

    async def test_token_that_the_store_missed_is_stored_at_the_stop(self):
        class Failing(FakeTokenServer):
            async def token(self, request):
                bench.host.storage.failing = True
                return await super().token(request)

        async with self.bench() as bench, Failing() as tokens:
            settings = tokens.settings(bench.driver, refresh_token="first-refresh-token")
            async with self.create(settings, bench.host).started():
                bench.host.storage.failing = False
            await self.start(settings, bench.host)
            assert len(tokens.client_ports) == 1

    @pytest.mark.parametrize(("lifetime", "renewals"), [(3600, 1), ("0", 2)])
    async def test_token_is_renewed_before_it_expires(self, lifetime, renewals):
        async with open_driver() as driver, FakeTokenServer() as tokens:
            tokens.extra = {"expires_in": lifetime}
            await self.start(tokens.settings(driver, client_secret="app-secret"))
            assert len(tokens.client_ports) == renewals

    async def test_token_servers_empty_answer_is_temporary(self):
        async with open_driver() as driver, FakeTokenServer(None) as tokens:
            with pytest.raises(TemporaryError, match="holds no token"):
                await self.start(tokens.settings(driver, client_secret="app-secret"))

    @pytest.mark.parametrize("no_proxy", ["", "127.0.0.1"])
    async def test_token_request_honours_the_proxy_variables(self, no_proxy, monkeypatch, caplog):
        caplog.set_level("DEBUG")
        async with open_driver() as driver, FakeTokenServer() as tokens, FakeProxy(tokens.port) as proxy:
            proxy.set_environment(
                monkeypatch, no_proxy, prefix="http://user:proxy-password@", https_only=True
            )
            await self.start(tokens.settings(driver, client_secret="app-secret"))
            proxy.expect_honoured(tokens)
            assert proxy.client_ports <= tokens.client_ports
            assert "proxy-password" not in caplog.text

    @pytest.mark.parametrize(
        ("command", "refusal", "wait"),
        [
            ("select_folder", "BAD Request is throttled. Suggested Backoff Time: 4500 milliseconds", 4.5),
            ("select_folder", "BAD User is authenticated but not connected.", None),
            ("select_folder", "NO Server Unavailable. 15", None),
            ("select_folder", "BAD Session invalidated - AccessTokenExpired", None),
            ("select_folder", "NO [OVERQUOTA] Try again later", None),
            ("plain_login", "[ALERT] Account exceeded command or bandwidth limits. (Failure)", None),
        ],
    )
    async def test_imap_throttling_does_not_stop_the_channel(self, command, refusal, wait, monkeypatch):
        """Dovecot cannot be made to say what Exchange and Gmail do."""

        def refuse(*_, **__):
            raise IMAPClient.Error(refusal)

        monkeypatch.setattr(IMAPClient, command, refuse)
        async with open_driver() as driver:
            with pytest.raises(TemporaryError) as caught:
                await self.start(driver.settings)
        assert caught.value.retry_after == wait

    async def test_mail_waits_when_the_days_quota_is_spent(self):
        async with self.running() as bench:
            await bench.hear()
            for refusal in ("550 5.4.5 Daily limit", "554 5.2.0 Exception:SubmissionQuotaExceededException"):
                bench.driver.submission.refuse_next = refusal
                with pytest.raises(TemporaryError) as caught:
                    await send(bench, MARA)
                assert caught.value.retry_after == 3600

    async def test_server_may_take_longer_to_accept_a_mail_than_to_answer_a_login(self, monkeypatch):
        sendmail, accept = aiosmtplib.SMTP.sendmail, Submission.handle_DATA

        def with_short_timeout(smtp, *given, **options):
            smtp.timeout = 0.01
            return sendmail(smtp, *given, **options)

        async def accept_slowly(*given):
            await anyio.sleep(0.05)
            return await accept(*given)

        monkeypatch.setattr(aiosmtplib.SMTP, "sendmail", with_short_timeout)
        monkeypatch.setattr(Submission, "handle_DATA", accept_slowly)
        async with self.running() as bench:
            await bench.hear()
            await send(bench, MARA)
            assert len(bench.driver.sent()) == 1

    async def test_oauth_as_an_application(self):
        async with open_driver() as driver, FakeTokenServer() as tokens:
            await self.start(tokens.settings(driver, client_secret="app-secret"))
            with pytest.raises(FatalError, match="check `oauth`"):
                await self.start(tokens.settings(driver, client_secret="wrong-secret"))

    async def test_smtp_is_encrypted_one_way_or_the_other(self):
        async with open_driver() as driver, open_submission("implicit") as implicit:
            await self.start(driver.settings | {"smtp_port": implicit.port, "smtp_tls": "implicit"})
            async with open_submission(None) as plain:
                with pytest.raises(FatalError, match="STARTTLS"):
                    await self.start(driver.settings | {"smtp_port": plain.port})

    @pytest.mark.parametrize(
        ("setting", "value"),
        [("imap_host", "localhost"), ("smtp_host", "localhost"), ("mailbox", "No"), ("ca_file", __file__)],
        ids=["imap-certificate", "smtp-certificate", "mailbox", "ca_file"],
    )
    async def test_mistake_names_its_setting(self, setting, value):
        async with open_driver() as driver:
            with pytest.raises(FatalError, match=f"`{setting}`"):
                await self.start(driver.settings | {setting: value})


async def cursor_reaches(bench, uid):
    with anyio.fail_after(bench.patience):
        while [last for _, last in (await bench.host.storage.items("cursor:")).values()] != [uid]:
            await anyio.sleep(0.01)
