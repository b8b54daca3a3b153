"""The conformance kit, and what is particular to LINE, against the fake."""

from datetime import UTC, datetime

import anyio
import attrs
import pytest
from fake_line import GROUP, ROOM, TOO_FAST, USER
from line_driver import DM, IN_GROUP, event, open_driver, signed

from channel_router_line import Config
from channel_sdk import AttachmentRefused, Choice, PermanentError, Secret, TemporaryError, WebhookRequest
from channel_sdk.testing import ChannelConformance, make_message
from channel_sdk.testing.proxy import FakeProxy


def ways(bench):
    return [way for way, _ in bench.driver.fake.requests]


class TestLine(ChannelConformance):
    plugin = "line"
    open_driver = staticmethod(open_driver)

    async def test_a_choices_text_addresses_the_bot_in_its_chat_for_an_hour(self):
        async def is_addressed(event):
            await bench.driver.post(event)
            return bench.emitted[-1].mentions_bot

        async with self.bench() as bench:
            say, choices = bench.driver.message, [Choice("Yes", "yes A2")]
            async with bench.serving():
                asked = await bench.hear("group")
                await bench.send("send_messages", asked, texts=["a", "b"], choices=choices)
            assert ["quickReply" in message for _, _, message in bench.driver.fake.sent] == [False, True]
            async with bench.serving():
                assert await is_addressed(say(IN_GROUP, text="yes A2"))
                assert not await is_addressed(say(IN_GROUP, text="yes A2, I think"))
                assert not await is_addressed(say(IN_GROUP, text="\x00"))
                assert not await is_addressed(say({"type": "room", "roomId": ROOM}, text="yes A2"))
                assert not await is_addressed(bench.driver.edit(asked.id, "yes A2"))
                bench.host.advance(3601)
                assert not await is_addressed(say(IN_GROUP, text="yes A2"))

    async def test_a_null_is_not_taken_for_a_chat(self):
        async with self.running() as bench:
            nowhere = bench.driver.message(text="hi") | {"source": {"type": "user", "userId": None}}
            assert (await bench.driver.post(nowhere)).status == 200
            assert bench.emitted == []

    async def test_published_signature_is_accepted(self):
        body = b'{"destination":"U8e742f61d673b39c7fff3cecb7536ef0","events":[]}'
        request = WebhookRequest(
            "POST", {"x-line-signature": "GhRKmvmHys4Pi8DxkF4+EayaH0OqtJtaZxgTD9fMDLs="}, body
        )
        async with self.bench() as bench, bench.serving(channel_secret="8c570fa6dd201bb328f1c1eac23a96d8"):
            assert (await bench.deliver(request)).status == 200
            assert (await bench.deliver(attrs.evolve(request, body=body + b"\n"))).status == 401

    async def test_wrong_secret_is_explained_once(self, caplog):
        async with self.running() as bench:
            for _ in range(3):
                await bench.deliver(signed(b"{}", "another secret"))
        assert caplog.text.count("check `channel_secret`") == 1

    async def test_five_pieces_use_one_reply_token_and_a_second_reply_is_pushed(self):
        async with self.running() as bench:
            message = await bench.hear()
            assert bench.manifest.max_pieces == 5
            await bench.reply(message, *"abcde")
            await bench.reply(message, "f")
            assert ways(bench) == ["reply", "push"]
            assert [seen.text for seen in await bench.driver.seen(USER)] == list("abcdef")

    async def test_without_push_no_quota_is_used(self):
        async with self.bench() as bench, bench.serving(push=False):
            message = await bench.converse()
            for reply_to in (message, None):
                with pytest.raises(PermanentError, match="`push = true`"):
                    await bench.send("send_message", message, text="more", reply_to=reply_to)
            assert ways(bench) == ["reply"]

    async def test_push_whose_answer_was_lost_arrives_once(self):
        async with self.running() as bench:
            fake, address = bench.driver.fake, bench.address(await bench.hear())
            fake.reply_tokens.clear()
            fake.loses_next_answer = True
            with pytest.raises(TemporaryError):
                await bench.call("send_message", **address, text="once")
            message_id = await bench.call("send_message", **address, text="once")
            assert fake.sent == [(USER, message_id, {"type": "text", "text": "once"})]

    async def test_429_is_temporary_for_the_rate_and_permanent_for_the_quota(self):
        async with self.running() as bench:
            message, fake = await bench.hear(), bench.driver.fake
            fake.quota = 0
            fake.refusals.append((429, TOO_FAST))
            with pytest.raises(TemporaryError, match="rate limit"):
                await bench.reply(message, "too fast")
            await bench.reply(message, "the token was kept")
            with pytest.raises(PermanentError, match="quota"):
                await bench.reply(message, "a push")
            assert ways(bench) == ["reply"]

    async def test_pushes_wait_for_reserved_quota_for_less_than_a_reply_tokens_minute(self):
        """The wait is the same when the usage that LINE reports is too low, and then nothing ends it."""
        async with self.running() as bench:
            fake, push = bench.driver.fake, bench.address(make_message(chat_id=USER)) | {"text": "hi"}
            for _ in ("a campaign", "the next one"):
                fake.reserved = fake.quota
                for _ in range(3):
                    with pytest.raises(TemporaryError, match="reserved") as raised:
                        await bench.call("send_message", **push)
                    bench.host.advance(raised.value.retry_after)
                for chat_id in (USER, GROUP):
                    with pytest.raises(PermanentError, match="quota"):
                        await bench.reply(make_message(chat_id=chat_id), "waits no more")
                fake.reserved = 0
                await bench.reply(make_message(chat_id=USER), "after the campaign")

    async def test_a_send_that_is_accepted_without_ids_is_not_tried_again(self):
        async with self.running() as bench:
            message = await bench.hear("group")
            bench.driver.fake.omits_ids = True
            assert await bench.send("send_message", message, text="one") is None
            assert await bench.send("send_messages", message, texts=["two"]) is None
            assert ways(bench) == ["reply", "push"]

    @pytest.mark.parametrize("no_proxy", ["", "127.0.0.1"])
    async def test_every_call_honours_the_proxy_variables(self, no_proxy, monkeypatch):
        async with self.bench() as bench, FakeProxy(bench.driver.fake.port) as proxy:
            proxy.set_environment(monkeypatch, no_proxy)
            async with bench.serving():
                message = await bench.hear_file()
                await bench.call("fetch_attachment", attachment=message.attachments[0], max_bytes=10**6)
                await bench.send("send_typing", message)
                for text in ("a reply", "a push"):
                    await bench.reply(message, text)
            proxy.expect_honoured(bench.driver.fake)
            assert proxy.client_ports <= bench.driver.fake.client_ports

    async def test_unsend_withdraws_the_message(self):
        async with self.running() as bench:
            message = await bench.hear("group")
            await bench.driver.post(event("unsend", IN_GROUP, unsend={"messageId": message.id}))
            assert bench.host.forgotten_messages == [(GROUP, message.id)]

    async def test_senders_with_no_id_are_never_the_same(self):
        async with self.running() as bench:
            nobody = {"type": "room", "roomId": ROOM}
            await bench.driver.post(*(bench.driver.message(nobody, text=text) for text in "ab"))
            first, second = bench.emitted
            assert (first.chat_id, first.is_group) == (ROOM, True)
            assert len({first.sender_id, second.sender_id, ROOM}) == 3

    async def test_only_a_quote_of_the_bot_is_a_mention_also_after_a_restart(self):
        async with self.bench() as bench:
            driver = bench.driver
            async with bench.serving():
                message = await bench.hear("group")
                ours = await bench.send("send_message", message, text="hi")
            assert driver.fake.sent[0][2]["quoteToken"] == f"quote-{message.id}"
            async with bench.serving():
                for quoted in (ours, message.id):
                    await driver.post(driver.message(IN_GROUP, text="why?", quotedMessageId=quoted))
            assert [each.mentions_bot for each in bench.emitted_with("why?")] == [True, False]

    async def test_failing_store_does_not_have_a_reply_sent_again(self):
        async with self.running() as bench:
            message = await bench.hear("group")
            bench.host.storage.failing = True
            assert await bench.send("send_message", message, text="hi") == bench.driver.fake.sent[0][1]

    @pytest.mark.parametrize(
        ("mentionee", "expected"),
        [
            ({"type": "user", "isSelf": True}, (True, "@Ada")),
            ({"type": "user", "isSelf": False}, (False, None)),
            ({"type": "all"}, (False, None)),
        ],
    )
    async def test_mention_after_an_emoji(self, mentionee, expected):
        async with self.running() as bench:
            mention = {"mentionees": [{"index": 3, "length": 4, **mentionee}]}
            await bench.driver.post(bench.driver.message(IN_GROUP, text="🍎 @Ada hi", mention=mention))
            assert [(each.mentions_bot, each.mention_text) for each in bench.emitted] == [expected]

    async def test_names_never_hold_up_a_webhook(self):
        async with self.running() as bench:
            fake = bench.driver.fake
            fake.answers_lookups = anyio.Event()
            message = await bench.hear("group")
            assert (message.sender_name, message.chat_name) == (None, None)
            fake.answers_lookups.set()
            with anyio.fail_after(self.patience):
                while (message.sender_name, message.chat_name) != ("Mara", "Ops"):
                    message = await bench.hear("group")
            assert len(fake.lookups) == 2

    @pytest.mark.parametrize(("by", "names"), [("sender_id", (None, "Ops")), ("chat_id", (None, None))])
    async def test_forget_erases_names(self, by, names):
        async with self.running() as bench:
            with anyio.fail_after(self.patience):
                while not ((message := await bench.hear("group")).sender_name and message.chat_name):
                    pass
            words = await bench.call(
                "forget", **{"sender_id": None, "chat_id": None, by: getattr(message, by)}
            )
            assert words.endswith(f"and {names.count(None)} of the names")
            message = await bench.hear("group")
            assert (message.sender_name, message.chat_name) == names

    async def test_other_events_are_passed_over_and_the_rest_is_read(self, caplog):
        async with self.running() as bench:
            message = bench.driver.message
            response = await bench.driver.post(
                event("follow", DM),
                bench.driver.edit("1", "edited on standby") | {"mode": "standby"},
                message(text="standby") | {"mode": "standby"},
                message(kind="sticker", packageId="1", stickerId="1"),
                message(
                    kind="image", contentProvider={"type": "external", "originalContentUrl": "https://x.test"}
                ),
                message(text="bad time") | {"timestamp": 10**30},
                {"type": "message"},
                None,
                message(kind="location", title="Pier", latitude=35.5, longitude=139.5) | {"timestamp": 1500},
            )
            assert response.status == 200
            [place] = bench.emitted
            assert place.content == "Pier\ngeo:35.5,139.5"
            assert place.timestamp == datetime(1970, 1, 1, 0, 0, 1, 500_000, UTC)
            assert caplog.text.count("skipped an unreadable event") == 3
            for body in (b"\xff", b"[]", b'{"events": 1}'):
                assert (await bench.deliver(signed(body))).status == 400

    async def test_video_is_fetched_once_it_is_prepared(self):
        async with self.running() as bench:
            fake = bench.driver.fake
            await bench.driver.post(bench.driver.message(kind="video", contentProvider={"type": "line"}))
            [message] = bench.emitted
            offered = {"attachment": message.attachments[0], "max_bytes": 10}
            fake.contents[message.id], fake.preparation[message.id] = b"film", ["failed", "processing"]
            with pytest.raises(AttachmentRefused, match="failed"):
                await bench.call("fetch_attachment", **offered)
            assert await bench.call("fetch_attachment", **offered) == b"film"

    async def test_only_a_dm_shows_the_animation_and_no_file_is_promised(self):
        async with self.running() as bench:
            for place in ("dm", "group"):
                await bench.send("send_typing", await bench.hear(place))
            assert [shown["chatId"] for shown in bench.driver.fake.animations] == [USER]
            assert "send_attachment" not in bench.instance.hooks


@pytest.mark.parametrize(
    "wrong", [{"channel_secret": Secret("")}, {"access_token": Secret("token\n")}, {"data_url": "line.me"}]
)
def test_bad_setting_is_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        Config(**{"channel_secret": Secret("secret"), "access_token": Secret("token"), **wrong})
