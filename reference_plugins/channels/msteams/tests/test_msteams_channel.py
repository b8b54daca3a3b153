"""The conformance kit, and what is particular to Teams, against the fake."""

import json
import logging
import re
import time
from datetime import UTC, datetime
from pathlib import Path

import attrs
import pytest
from fake_msteams import (
    APP_ID,
    APP_SECRET,
    BOT,
    CHANNEL,
    DM,
    GROUP,
    TENANT,
    FakeOneDrive,
    refusal,
    self_made_token,
)
from msteams_driver import THREAD, USER_ID, mention_of, open_driver, shared_file
from msteams_steps import files_shown, hear, offer, status_with, stored_files

from channel_router_msteams import _connector, _offers
from channel_sdk import Attachment, AttachmentRefused, FatalError, PermanentError, TemporaryError
from channel_sdk.testing import ChannelConformance, make_message
from channel_sdk.testing.proxy import FakeProxy

OTHER = "99999999-4444-4444-8444-999999999999"
MINUTE, DAY = 60, 24 * 3600
PICTURE = Attachment("chart.png", "image/png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)))


async def fetch(bench, message):
    [file] = message.attachments
    return await bench.call("fetch_attachment", message=message, attachment=file, max_bytes=200_000)


def test_the_readmes_manifest_can_join_private_channels():
    readme = (Path(__file__).parents[1] / "README.md").read_text("utf-8")
    manifest = json.loads(re.search(r"```json(.*?)```", readme, re.DOTALL)[1])
    assert "team" in manifest["bots"][0]["scopes"]
    assert (manifest["manifestVersion"], manifest["supportsChannelFeatures"]) == ("1.25", "tier1")


class TestTeams(ChannelConformance):
    plugin = "msteams"
    open_driver = staticmethod(open_driver)

    # Who may call

    async def test_each_claim_is_checked(self):
        async with self.running() as bench:
            now, sign = int(time.time()), bench.driver.fake.sign
            for claims in (
                {"aud": OTHER},
                {"iss": "another issuer"},
                {"exp": now - 6 * MINUTE},
                {"nbf": now + 10 * MINUTE},
                {"serviceurl": bench.driver.fake.drive.url},
                {"serviceurl": None, "serviceUrl": bench.driver.fake.service_url},
                *({name: None} for name in ("aud", "iss", "exp")),
            ):
                assert await status_with(bench, sign(**claims)) == 403, claims
            assert (bench.emitted, await bench.host.storage.items()) == ([], {})
            for claims in (
                {"aud": f"api://{APP_ID}"},
                {"aud": f"api://botid-{APP_ID}"},
                {"exp": now - MINUTE},
                {"nbf": now + 4 * MINUTE},
                {"serviceurl": bench.driver.fake.service_url.rstrip("/")},
            ):
                assert await status_with(bench, sign(**claims)) == 200, claims
            assert len(bench.emitted) == 5

    async def test_token_cannot_choose_its_algorithm(self):
        async with self.running() as bench:
            claims = bench.driver.fake.sign().split(".")[1]
            for algorithm, secret in (("none", b""), ("HS256", APP_SECRET.encode()), ([], b"")):
                assert await status_with(bench, self_made_token(algorithm, claims, secret)) == 403

    async def test_body_cannot_redirect_the_answer(self):
        async with self.running() as bench:
            message, drive = await bench.hear(), bench.driver.fake.drive
            assert await bench.driver.post(bench.driver.activity(text="x", serviceUrl=drive.url)) == 403
            await bench.reply(message, "here")
            await bench.shown(message, "here")
            assert drive.requests == []

    async def test_only_teams_is_heard(self):
        async with self.bench() as bench:
            bench.driver.fake.keys["second"] = ["webchat"]
            async with bench.serving():
                assert await bench.driver.post(bench.driver.activity(text="x", channelId="webchat")) == 403
                assert await status_with(bench, bench.driver.fake.sign("second")) == 403
                assert bench.emitted == []

    async def test_each_reason_for_a_refusal_is_logged_once(self, caplog):
        async with self.running() as bench:
            for _ in range(3):
                await status_with(bench, bench.driver.fake.sign(aud=OTHER))
                await status_with(bench, bench.driver.fake.sign(exp=1))
        assert [caplog.text.count(words) for words in ("`app_id`", "clock")] == [1, 1]

    async def test_new_key_is_fetched_and_strangers_cause_few_fetches(self):
        async with self.running() as bench:
            fake = bench.driver.fake
            fake.keys = {"second": ["msteams"]}
            bench.host.advance(5 * MINUTE)
            assert await status_with(bench, fake.sign("second")) == 200
            for kid in ("first", "third", "fourth"):
                assert await status_with(bench, fake.sign("first", kid)) == 403
            assert fake.key_fetches == 2

    async def test_withdrawn_key_is_refused_within_a_day(self):
        async with self.running() as bench:
            bench.driver.fake.keys = {"second": ["msteams"]}
            bench.host.advance(DAY)
            assert await status_with(bench, bench.driver.fake.sign("first")) == 403

    async def test_old_keys_bridge_an_outage_for_five_days(self):
        async with self.running() as bench:
            fake = bench.driver.fake
            fake.has_key_outage = True
            bench.host.advance(2 * DAY)
            assert await status_with(bench, fake.sign()) == 200
            with pytest.raises(TemporaryError, match="signing keys"):
                await status_with(bench, fake.sign("second"))
            bench.host.advance(3 * DAY)
            with pytest.raises(TemporaryError, match="signing keys"):
                await status_with(bench, fake.sign())
            fake.has_key_outage = False
            bench.host.advance(5 * MINUTE)
            assert await status_with(bench, fake.sign()) == 200

    @pytest.mark.parametrize(("allowed", "status"), [([], 403), ([OTHER.upper()], 200), (["*"], 200)])
    async def test_other_tenant_needs_the_allow_list(self, allowed, status):
        async with self.bench() as bench, bench.serving(allow_tenants=allowed):
            assert await bench.driver.post(bench.driver.activity(text="x", tenant=OTHER)) == status
            assert await bench.driver.post(bench.driver.activity(text="x", tenant="")) == 403
            assert len(bench.emitted) == len(await bench.host.storage.items()) == (status == 200)
            await bench.hear()

    async def test_nothing_is_sent_to_a_tenant_that_left_the_list(self):
        async with self.bench() as bench:
            async with bench.serving(allow_tenants=[OTHER]):
                message = await hear(bench, text="x", tenant=OTHER)
            async with bench.serving():
                with pytest.raises(PermanentError, match="allow_tenants"):
                    await bench.reply(message, "hello")

    # Receiving

    async def test_message_is_readable(self):
        async with self.running() as bench:
            message = await hear(
                bench,
                CHANNEL,
                text="<at>R&amp;D</at>&nbsp;ask <at>Jun</at> if &lt;at&gt;x&lt;/at&gt; or ?a=1&copy=2\n",
                entities=[mention_of("29:1jun", "Jun"), mention_of(BOT, "R&amp;D")],
                timestamp="2026-05-04T08:30:00.1234567Z",
            )
        assert message.content == "@R&D ask @Jun if <at>x</at> or ?a=1&copy=2"
        assert (message.mention_text, message.sender_name, message.chat_name) == ("@R&D", "Mara", "ops")
        assert message.timestamp == datetime(2026, 5, 4, 8, 30, 0, 123456, UTC)
        assert (message.metadata, message.attachments) == ({"workspace_id": TENANT}, ())

    @pytest.mark.parametrize("author", [BOT, "29:1jun"])
    async def test_quote_counts_as_a_mention_if_it_is_of_the_bot(self, author):
        entities = [
            {"type": "quotedReply", "quotedReply": {"messageId": "17", "senderId": author}},
            mention_of("29:1namesake", "Clawia"),
        ]
        async with self.running() as bench:
            message = await hear(bench, GROUP, text='<quoted messageId="17"/> why?', entities=entities)
        assert (message.content, message.mentions_bot) == ("why?", author == BOT)

    async def test_senders_without_an_entra_id_keep_their_own(self):
        async with self.running() as bench:
            senders = ("29:1guest", "28:other")
            heard = [await hear(bench, GROUP, text="x", **{"from": {"id": each}}) for each in senders]
        assert [(m.sender_id, m.is_bot, m.is_from_me) for m in heard] == [
            ("29:1guest", False, False),
            ("28:other", True, False),
        ]

    async def test_echo_is_not_emitted_and_can_be_quoted(self):
        async with self.running() as bench:
            await bench.driver.post(
                echo := bench.driver.activity("message", GROUP, text="mine", **{"from": {"id": BOT}})
            )
            await bench.driver.quote(echo["id"], "mi")
        assert [(m.content, m.quoted.content, m.mentions_bot) for m in bench.emitted] == [
            ("why?", "mine", True)
        ]

    async def test_private_message_in_a_group_is_neither_heard_nor_quotable(self, caplog):
        async with self.running() as bench:
            recipient = {"id": BOT, "isTargeted": True}
            private = bench.driver.activity("message", GROUP, text="between us", recipient=recipient)
            assert await bench.driver.post(private) == 200
            public = await bench.hear("group")
            assert (bench.emitted, await bench.fetch(public, private["id"])) == ([public], None)
        assert "`supportsTargetedMessages`" in caplog.text

    async def test_other_activities_never_trigger_and_a_deleted_message_is_forgotten(self, caplog):
        async with self.running() as bench:
            new = bench.driver.activity
            deletion = new("messageDelete", CHANNEL, channelData={"eventType": "softDeleteMessage"})
            for activity in (
                new("messageUpdate", text="x", channelData={"eventType": "undeleteMessage"}),
                new("messageReaction", reactionsAdded=[{"type": "like"}]),
                new(text="", value={"button": "ok"}),
                new(text="x") | {"type": "novelty"},
                new(text="x") | {"from": None},
                new(text="x") | {"conversation": 7},
                deletion,
            ):
                assert await bench.driver.post(activity) == 200
            assert await bench.driver.post([]) == 403
            assert (bench.emitted, bench.host.forgotten_messages) == ([], [(CHANNEL, deletion["id"])])
            assert caplog.text.count("skipped an unreadable activity") == 2
            assert (await bench.hear()).sender_id == USER_ID

    # Sending

    async def test_address_lasts_from_installation_to_removal(self):
        async with self.bench() as bench:
            new, chat = bench.driver.activity, make_message(chat_id=CHANNEL)
            async with bench.serving():
                await bench.driver.post(new("installationUpdate", CHANNEL, action="add"))
            async with bench.serving():
                await bench.send("send_message", chat, text="back online", reply_to=None)
                assert [seen.thread_id for seen in await bench.shown(chat, "back online")] == [None]
                await bench.driver.post(new("installationUpdate", CHANNEL, action="remove"))
                with pytest.raises(PermanentError, match="address is not known"):
                    await bench.reply(chat, "hello")

    async def test_event_keeps_the_address_that_another_node_has_just_stored(self, monkeypatch):
        async def get_and_be_overtaken(storage, key):
            storage.write(key, {"from": "a message"})

        async with self.running() as bench:
            monkeypatch.setattr(type(bench.host.storage), "get", get_and_be_overtaken)
            await bench.driver.post(bench.driver.activity("installationUpdate", CHANNEL, action="add"))
            assert await bench.host.storage.items() == {f"chat:{CHANNEL}": {"from": "a message"}}

    async def test_answer_follows_a_chat_to_its_new_region(self):
        async with self.running() as bench:
            await bench.converse()
            bench.driver.fake.region = "amer"
            await bench.converse()

    async def test_no_200_until_the_address_is_stored(self):
        async with self.running() as bench:
            bench.host.storage.failing = True
            with pytest.raises(TemporaryError):
                await bench.say("hello")

    async def test_typing_and_edits_stay_in_their_thread(self):
        async with self.running() as bench:
            message = await bench.hear("thread")
            await bench.send("send_typing", message)
            sent = await bench.send("send_message", message, text="draft")
            await bench.send("edit_message", message, message_id=sent, text="final")
            assert bench.driver.fake.typing == [(CHANNEL, THREAD)]
            assert [(s.text, s.thread_id) for s in await bench.driver.seen(CHANNEL)] == [("final", THREAD)]

    async def test_markup_in_a_reply_stays_text(self):
        text = '<at>Everyone</at> <quoted messageId="1"/> a < b & c'
        async with self.running() as bench:
            await bench.reply(await bench.hear(), text)
            assert [seen.text for seen in await bench.driver.seen(DM)] == [text]

    async def test_token_is_kept_until_it_expires_or_is_refused(self):
        async with self.running() as bench:
            tokens = bench.driver.fake.tokens
            await bench.converse()
            assert len(tokens) == 1
            bench.host.advance(56 * MINUTE)
            await bench.converse()
            assert len(tokens) == 2
            tokens.clear()
            await bench.converse()
            assert len(tokens) == 1
            assert tokens <= set(bench.host.secrets)

    @pytest.mark.parametrize(
        ("status", "code", "at_home", "abroad"),
        [
            (401, "BotNotRegistered", FatalError, PermanentError),
            (403, "BotDisabledByAdmin", PermanentError, PermanentError),
            (403, "ConversationBlockedByUser", PermanentError, PermanentError),
            (404, "ConversationNotFound", PermanentError, PermanentError),
            (412, "PreconditionFailed", TemporaryError, TemporaryError),
            (500, "ServiceError", PermanentError, PermanentError),
            (502, "ServiceError", TemporaryError, TemporaryError),
        ],
    )
    async def test_refusal_is_mapped(self, status, code, at_home, abroad):
        async with self.bench() as bench, bench.serving(allow_tenants=[OTHER]):
            for tenant, error in ((TENANT, at_home), (OTHER, abroad)):
                bench.driver.fake.refusals = [refusal(status, code), refusal(status, code)]
                with pytest.raises(error, match=code):
                    await bench.reply(await hear(bench, text="x", tenant=tenant), "hello")

    async def test_one_internal_error_loses_no_reply(self):
        async with self.running() as bench:
            bench.driver.fake.refusals.append(refusal(500, "ServiceError"))
            await bench.reply(message := await bench.hear(), "hello")
            assert [seen.text for seen in await bench.driver.seen(message.chat_id)] == ["hello"]

    async def test_ninth_send_to_any_thread_of_a_channel_waits_for_the_two_second_rate(self, monkeypatch):
        quicker = [(count, seconds / 4) for count, seconds in _connector.CONVERSATION_RATES]
        monkeypatch.setattr(_connector, "CONVERSATION_RATES", quicker)
        async with self.running() as bench:
            messages = [await hear(bench, CHANNEL, text="x", thread=str(number)) for number in range(9)]
            began = time.monotonic()
            for message in messages:
                await bench.reply(message, "hello")
            assert time.monotonic() - began >= 2 / 4

    @pytest.mark.parametrize("no_proxy", ["", "127.0.0.1"])
    async def test_every_call_honours_the_proxy_variables(self, monkeypatch, caplog, no_proxy):
        caplog.set_level(logging.DEBUG)
        async with (
            self.bench() as bench,
            FakeProxy((fake := bench.driver.fake).port, fake.drive.port) as proxy,
        ):
            proxy.set_environment(monkeypatch, no_proxy, prefix="http://bot:proxy-password@")
            async with bench.serving():
                await fetch(bench, await hear(bench, attachments=[fake.paste(PICTURE.data)]))
                await fetch(bench, await bench.hear(file=bench.driver.sample_file))
                await bench.driver.post(bench.driver.consent(await offer(bench)))
            assert len(fake.drive.requests) == 2
            proxy.expect_honoured(fake, fake.drive)
            assert proxy.client_ports <= fake.client_ports | fake.drive.client_ports
        assert "proxy-password" not in caplog.text

    @pytest.mark.parametrize("setting", ["app_id", "tenant_id", "app_secret"])
    async def test_failed_login_names_the_setting(self, setting):
        async with self.bench() as bench:
            with pytest.raises(FatalError, match=f"`{setting}`"):
                async with bench.serving(**{setting: OTHER}):
                    pass

    async def test_multi_tenant_bot_logs_in_at_its_own_tenant(self):
        async with self.bench() as bench:
            bench.driver.fake.login_tenant = "botframework.com"
            async with bench.serving(login_tenant="botframework.com"):
                await bench.converse()

    # Files

    async def test_picture_goes_inline_and_other_files_only_to_a_dm(self):
        async with self.running() as bench:
            message = await bench.hear("thread")
            await bench.send("send_attachment", message, attachment=PICTURE)
            for file in (bench.driver.sample_file, attrs.evolve(PICTURE, data=bytes(1_000_001))):
                with pytest.raises(PermanentError, match="only in a DM"):
                    await bench.send("send_attachment", message, attachment=file)
            assert await files_shown(bench, CHANNEL) == [PICTURE.data]
            limits = await bench.call("reply_limits", chat_id=CHANNEL)
            assert limits.media_types == ("image/png", "image/jpeg", "image/gif")
            assert limits.max_attachment_bytes == 1_000_000
            assert await bench.call("reply_limits", chat_id=(await bench.hear("dm")).chat_id) is None

    async def test_largest_file_is_accepted_after_a_restart_and_once(self):
        async with self.bench() as bench:
            data = (bytes(range(251)) * 40_000)[: bench.manifest.max_attachment_bytes]
            async with bench.serving():
                card = await offer(bench, Attachment("big.bin", "application/octet-stream", data))
            async with bench.serving():
                acceptance = bench.driver.consent(card)
                assert [await bench.driver.post(acceptance) for _ in range(2)] == [200, 200]
            assert await files_shown(bench) == [data]
            assert (bench.driver.cards, await stored_files(bench)) == ({}, [])

    @pytest.mark.parametrize("by", ["sender_id", "chat_id"])
    async def test_forget_erases_offered_files_and_the_chat_can_still_be_sent_to(self, by):
        async with self.bench() as bench:
            async with bench.serving():
                await offer(bench)
            unstarted, whom = (
                self.create(bench.driver.settings, bench.host),
                {"sender_id": None, "chat_id": None},
            )
            assert await unstarted.call("forget", **whom | {by: "another"}) is None
            words = await unstarted.call("forget", **whom | {by: getattr(bench.emitted[0], by)})
            assert words == "erased 1 of the offered files"
            assert list(await bench.host.storage.items()) == [f"chat:{DM}"]
            async with bench.serving(wait=False):
                await bench.send("send_message", bench.emitted[0], reply_to=None, text="from cron")
                assert (await bench.shown(bench.emitted[0], "from cron"))[-1].text == "from cron"

    async def test_offer_that_names_no_sender_is_still_read(self):
        async with self.running() as bench:
            card = await offer(bench)
            [(key, stored)] = (await bench.host.storage.items("offer:")).items()
            await bench.host.storage.set(key, {name: stored[name] for name in ("id", "chat_id", "size")})
            await bench.driver.post(bench.driver.consent(card))
            assert await files_shown(bench) == [bench.driver.sample_file.data]

    async def test_declined_file_is_reported_and_deleted(self):
        async with self.running() as bench:
            await bench.driver.post(bench.driver.consent(card := await offer(bench), "decline"))
            assert bench.host.reported_failures == [(DM, card, "the reader declined the file")]
            assert (await bench.driver.seen(DM), await stored_files(bench)) == ([], [])

    async def test_file_is_kept_for_a_day_and_for_its_own_chat(self):
        async with self.running() as bench:
            card = await offer(bench)
            await bench.driver.post(bench.driver.consent(card, chat_id=GROUP))
            bench.host.advance(DAY + MINUTE)
            await bench.driver.post(bench.driver.consent(card))
            assert (await bench.driver.seen(DM))[-1].text == "That file is no longer available."
            assert (bench.driver.fake.drive.requests, await stored_files(bench)) == ([], [])

    async def test_failed_upload_can_be_accepted_again(self):
        async with self.running() as bench:
            card = await offer(bench)
            bench.driver.fake.drive.refusals.append(503)
            with pytest.raises(TemporaryError):
                await bench.driver.post(bench.driver.consent(card))
            await bench.driver.post(bench.driver.consent(card))
            assert await files_shown(bench) == [bench.driver.sample_file.data]

    async def test_upload_that_is_refused_does_not_stop_the_channel(self):
        async with self.running() as bench:
            bench.driver.fake.drive.refusals.append(401)
            assert await bench.driver.post(bench.driver.consent(card := await offer(bench))) == 200
            assert bench.host.reported_failures == [(DM, card, "OneDrive refused the file (HTTP 401)")]

    async def test_waiting_files_have_a_limit(self, monkeypatch):
        async with self.running() as bench:
            monkeypatch.setattr(_offers, "MAX_OFFERED_BYTES", len(bench.driver.sample_file.data))
            await offer(bench)
            with pytest.raises(PermanentError, match="can wait"):
                await offer(bench)

    async def test_pasted_picture_is_fetched_with_the_token(self):
        async with self.running() as bench:
            message = await hear(bench, GROUP, attachments=[bench.driver.fake.paste(PICTURE.data)])
            assert (message.attachments[0].media_type, await fetch(bench, message)) == (
                "image/*",
                PICTURE.data,
            )

    async def test_picture_is_fetched_from_a_region_whose_name_has_a_dot(self):
        async with self.running() as bench:
            bench.driver.fake.region = "amer-client-ss.msg"
            message = await hear(bench, attachments=[bench.driver.fake.paste(PICTURE.data)])
            assert await fetch(bench, message) == PICTURE.data

    async def test_no_file_comes_from_or_goes_to_an_unlisted_place(self):
        async with self.running() as bench, FakeOneDrive() as unlisted:
            pictures = (
                f"{unlisted.url}/v3/attachments/1/views/original",
                f"{bench.driver.fake.service_url}v3/attachments/1/views/../../../conversations/1/members",
            )
            attachments = [
                shared_file("a.pdf", unlisted.address("a")),
                shared_file(
                    "a.pdf", unlisted.url.replace("//", f"//127.0.0.1:{bench.driver.fake.drive.port}@")
                ),
                *({"contentType": "image/*", "contentUrl": url} for url in pictures),
            ]
            message = await hear(bench, attachments=attachments)
            assert len(message.attachments) == 4
            for file in message.attachments:
                with pytest.raises(AttachmentRefused, match=r"`file_hosts`|that Teams holds"):
                    await bench.call("fetch_attachment", message=message, attachment=file, max_bytes=1000)
            await bench.driver.post(bench.driver.consent(await offer(bench), drive=unlisted))
            assert "`file_hosts`" in bench.host.reported_failures[0][2]
            assert unlisted.requests == []

    async def test_address_that_opens_a_file_is_not_logged(self, caplog):
        caplog.set_level(logging.DEBUG)
        async with self.running() as bench:
            message = await bench.hear(file=bench.driver.sample_file)
            await bench.call(
                "fetch_attachment", message=message, attachment=message.attachments[0], max_bytes=9999
            )
            await bench.driver.post(bench.driver.consent(await offer(bench)))
            assert caplog.text.count(bench.driver.fake.drive.url) == 2
            assert bench.driver.fake.drive.secret not in caplog.text
