"""The conformance kit, and what is particular to WhatsApp, against the fake."""

import time

import pytest
from aiohttp import web
from fake_whatsapp import (
    GROUP,
    OTHER_PHONE,
    OTHER_USER,
    OWN_NUMBER,
    PHONE,
    USER,
    VERIFY_TOKEN,
    FakeWhatsApp,
    refusal,
    validate,
)
from whatsapp_driver import change, open_driver, signed, webhook

from channel_router_whatsapp import Config
from channel_sdk import (
    Attachment,
    AttachmentRefused,
    Choice,
    FatalError,
    PermanentError,
    Secret,
    TemporaryError,
    WebhookRequest,
)
from channel_sdk.testing import ChannelConformance
from channel_sdk.testing.proxy import FakeProxy


def status(id, state, **fields):
    return {"id": id, "status": state, "timestamp": "1", "recipient_id": PHONE, **fields}


class TestWhatsApp(ChannelConformance):
    plugin = "whatsapp"
    open_driver = staticmethod(open_driver)

    async def test_handshake_is_answered_only_with_our_token(self):
        genuine = {"hub.mode": "subscribe", "hub.verify_token": VERIFY_TOKEN, "hub.challenge": "1158201444"}
        async with self.running() as bench:
            answer = await bench.deliver(WebhookRequest("GET", {}, b"", genuine))
            assert (answer.status, answer.body, answer.media_type) == (200, b"1158201444", "text/plain")
            for query in ({}, genuine | {"hub.verify_token": "wröng"}, genuine | {"hub.mode": "other"}):
                answer = await bench.deliver(WebhookRequest("GET", {}, b"", query))
                assert (answer.status, answer.body) == (403, b"bad verify token")

    @pytest.mark.parametrize("text", [" 100%25 sure? ", "🚀" * 16])
    async def test_a_click_has_exactly_its_choices_text_after_a_restart(self, text):
        async with self.bench() as bench:
            async with bench.serving():
                await bench.send("send_message", await bench.hear(), text="?", choices=[Choice("Go", text)])
            async with bench.serving():
                await bench.driver.click(USER, "Go", USER)
            assert bench.emitted[-1].content == text

    @pytest.mark.parametrize("kind", ["button_reply", "list_reply"])
    async def test_another_programs_button_is_read_by_its_title_and_quotes(self, kind):
        async with self.running() as bench:
            content = {"type": kind, kind: {"id": "yes A2C3D4", "title": "Track my order"}}
            context = {"from": OWN_NUMBER, "id": "wamid.menu"}
            await bench.driver.post(bench.driver.message(content, "interactive", context=context))
            [message] = bench.emitted
            assert (message.content, message.quoted.id) == ("Track my order", "wamid.menu")

    async def test_a_forwarded_click_is_no_answer(self):
        async with self.running() as bench:
            content = {"type": "button_reply", "button_reply": {"id": "channel-router:yes", "title": "Yes"}}
            await bench.driver.post(bench.driver.message(content, "interactive", context={"forwarded": True}))
            [message] = bench.emitted
            assert (message.content, message.mentions_bot, message.quoted.is_forward) == ("", False, True)

    async def test_wrong_number_id_is_fatal(self):
        async with self.bench() as bench:
            with pytest.raises(FatalError, match="`phone_number_id`"):
                async with bench.serving(phone_number_id=OWN_NUMBER):
                    pass

    @pytest.mark.parametrize(
        ("left_out", "contact", "expected"),
        [
            ("", {"wa_id": PHONE, "user_id": USER}, (USER, PHONE, {"to": f"+{PHONE}"})),
            ("from", {"user_id": USER}, (USER, None, {"recipient": USER})),
            ("from_user_id", {"wa_id": PHONE, "user_id": USER}, (USER, PHONE, {"to": f"+{PHONE}"})),
            ("from_user_id", {"wa_id": PHONE}, (PHONE, PHONE, {"to": f"+{PHONE}"})),
        ],
    )
    async def test_sender_is_the_scoped_id_else_the_number(self, left_out, contact, expected):
        sender_id, phone_number, address = expected
        contacts = [{"profile": {"name": "Jun"}, "user_id": "US.2"}, {"profile": {"name": "Mara"}, **contact}]
        async with self.running() as bench:
            await bench.driver.post(bench.driver.message("hi", **{left_out: None}), contacts=contacts)
            [message] = bench.emitted
            assert (message.sender_id, message.chat_id, message.sender_name) == (sender_id, sender_id, "Mara")
            assert message.metadata == {"phone_number": phone_number}
            await bench.reply(message, "**see** https://example.org/build_log")
            [(_, _, body)] = bench.driver.fake.sent
            assert {field: body[field] for field in ("to", "recipient") if field in body} == address
            assert body["text"] == {"body": "*see* https://example.org/build_log", "preview_url": False}

    async def test_a_test_number_answers_even_a_stranger_and_stores_nothing_of_them(self):
        async with self.running() as bench:
            bench.driver.fake.test_recipients = {f"+{PHONE}"}
            bench.host.strangers.add(USER)
            message = await bench.converse()
            await bench.send("send_attachment", message, attachment=Attachment("a", "text/plain", b"a"))
            assert len(await bench.driver.seen(USER)) == 2
            assert not await bench.host.storage.items()

    @pytest.mark.parametrize("erased_by", ["sender_id", "chat_id", "time"])
    async def test_a_send_that_answers_nothing_goes_to_the_number_while_that_is_known(self, erased_by):
        async with self.bench() as bench:
            async with bench.serving():
                message = await bench.hear()
            async with bench.serving():
                await bench.send("send_message", message, text="known", reply_to=None)
                if erased_by == "time":
                    bench.host.advance(24 * 3600 + 1)
                else:
                    await bench.call("forget", **{"sender_id": None, "chat_id": None, erased_by: USER})
                await bench.send("send_message", message, text="unknown", reply_to=None)
            assert [body.get("to") for _, _, body in bench.driver.fake.sent] == [f"+{PHONE}", None]

    async def test_the_number_of_an_old_message_is_not_used_since_it_may_have_a_new_owner(self):
        async with self.running() as bench:
            message = await bench.hear()
            bench.host.advance(2 * 24 * 3600)
            await bench.reply(message, "a late report")
            [(_, _, body)] = bench.driver.fake.sent
            assert (body.get("to"), body["recipient"]) == (None, USER)

    async def test_a_message_that_comes_late_keeps_its_number_in_use_no_longer(self):
        async with self.running() as bench:
            await bench.driver.post(bench.driver.message("hi", timestamp=str(int(time.time()) - 23 * 3600)))
            bench.host.advance(2 * 3600)
            await bench.reply(bench.emitted[0], "a late report")
            assert [body.get("to") for _, _, body in bench.driver.fake.sent] == [None]

    @pytest.mark.parametrize(
        ("notice", "old_number", "overtakes"),
        [
            ({"type": "user_changed_number", "wa_id": "15550100009"}, PHONE, False),
            ({"type": "user_changed_user_id", "previous_user_id": USER}, None, False),
            ({"type": "user_changed_number", "previous_user_id": USER}, PHONE, True),
        ],
    )
    async def test_a_number_that_was_given_up_gets_nothing_more(self, notice, old_number, overtakes):
        async with self.bench() as bench:
            driver = bench.driver
            said = driver.message("hi")
            changed = driver.message(notice, "system", from_user_id=None, **{"from": old_number})
            async with bench.serving():
                await driver.post(*([changed, said] if overtakes else [said, changed, said]))
            async with bench.serving():
                for reply_to in (message := bench.emitted[0], None):
                    await bench.send("send_message", message, text="private", reply_to=reply_to)
            assert [body.get("to") for _, _, body in driver.fake.sent] == [None, None]

    async def test_a_strangers_change_of_number_is_not_stored_and_affects_nobody_else(self):
        async with self.running() as bench:
            await bench.hear()
            bench.host.strangers.add(OTHER_USER)
            notice = {"type": "user_changed_number", "previous_user_id": OTHER_USER}
            await bench.driver.post(bench.driver.message(notice, "system", **{"from": OTHER_PHONE}))
            assert await bench.host.storage.items() == {f"number:{USER}": PHONE}

    async def test_a_scoped_id_in_place_of_the_number_never_goes_into_to(self):
        async with self.running() as bench:
            await bench.driver.post(bench.driver.message("hi", **{"from": USER}))
            await bench.reply(bench.emitted[0], "hello")
            [(_, _, body)] = bench.driver.fake.sent
            assert (body.get("to"), body["recipient"]) == (None, USER)

    async def test_later_failure_of_a_send_to_the_number_is_listed_under_the_chat(self):
        async with self.running() as bench:
            sent = await bench.send("send_message", await bench.hear(), text="hi")
            await bench.driver.fail_last_send(131026)
            assert [each[:2] for each in bench.host.reported_failures] == [(USER, sent)]

    @pytest.mark.parametrize("answer", [{}, {"messages": []}])
    async def test_a_send_that_is_accepted_without_an_id_is_not_tried_again(self, answer):
        async with self.running() as bench:
            bench.driver.fake.refusals.append(web.json_response(answer))
            assert await bench.send("send_message", await bench.hear(), text="hi") is None

    @pytest.mark.parametrize("no_proxy", ["", "127.0.0.1"])
    async def test_every_call_honours_the_proxy_variables(self, no_proxy, monkeypatch):
        async with self.bench() as bench, FakeProxy(bench.driver.fake.port) as proxy:
            proxy.set_environment(monkeypatch, no_proxy)
            async with bench.serving():
                message = await bench.hear_file()
                await bench.call("fetch_attachment", attachment=message.attachments[0], max_bytes=10**6)
                await bench.send("send_typing", message)
                await bench.send("send_attachment", message, attachment=Attachment("a", "text/plain", b"a"))
                await bench.reply(message, "hi")
            proxy.expect_honoured(bench.driver.fake)
            assert proxy.client_ports <= bench.driver.fake.client_ports

    async def test_forward_or_reply_to_a_person_is_no_mention(self):
        async with self.running() as bench:
            for context in ({"forwarded": True}, {"from": PHONE, "id": "wamid.theirs"}):
                await bench.driver.post(bench.driver.message("hi", group_id=GROUP, context=context))
            assert [message.mentions_bot for message in bench.emitted] == [False, False]

    async def test_what_is_not_for_us_or_not_readable_costs_the_batch_nothing(self, caplog):
        async with self.running() as bench:
            message = bench.driver.message
            messages = [
                message({"emoji": "👍", "message_id": "wamid.1"}, "reaction"),
                message({"type": "edit"}, "unsupported"),
                message({"body": "changed number", "type": "user_changed_number"}, "system"),
                message("nobody's", **{"from": None, "from_user_id": None}),
                message("bad time", timestamp="soon"),
                message({"type": "button_reply", "button_reply": {"id": "1", "title": "Yes"}}, "interactive"),
                message({"latitude": 1.5, "longitude": 2.5, "name": "Pier"}, "location"),
            ]
            changes = [
                change("999", messages=[message("for another number")]),
                {"field": "smb_message_echoes", "value": {}},
                {"field": "messages"},
                change(messages=messages, errors=[{"code": 131000, "title": "Something went wrong"}]),
            ]
            for request in (webhook(None, changes), signed(b"\xff")):
                assert (await bench.deliver(request)).status == 200
            assert [each.content for each in bench.emitted] == ["Yes", "Pier\ngeo:1.5,2.5"]
            assert caplog.text.count("skipped an unreadable") == 5
            assert "131000: Something went wrong" in caplog.text

    async def test_a_contact_card_is_read_as_text(self):
        async with self.running() as bench:
            jun = {"name": {"formatted_name": "Jun"}, "phones": [{"phone": "+15550100"}]}
            sam = {"name": {"formatted_name": "Sam"}, "emails": [{"email": "sam@example.org"}]}
            await bench.driver.post(bench.driver.message([jun, sam], "contacts"))
            [message] = bench.emitted
            assert message.content == "Contact: Jun, +15550100\nContact: Sam, sam@example.org"

    async def test_revoke_withdraws_the_message(self):
        async with self.running() as bench:
            said = await bench.hear("group")
            await bench.driver.post(
                bench.driver.message({"original_message_id": said.id}, "revoke", group_id=GROUP)
            )
            assert bench.host.forgotten_messages == [(GROUP, said.id)]

    async def test_nothing_is_answered_outside_the_24_hour_window(self):
        async with self.running() as bench:
            for hours in (25, 23):
                sent_at = str(int(time.time()) - hours * 3600)
                await bench.driver.post(bench.driver.message(f"{hours} h ago", timestamp=sent_at))
            [message] = bench.emitted
            assert message.content == "23 h ago"
            bench.driver.fake.open_chats.clear()
            with pytest.raises(PermanentError, match="24-hour window"):
                await bench.reply(message, "too late")

    async def test_later_failure_is_reported_once(self):
        async with self.running() as bench:
            sent = await bench.send("send_message", await bench.hear(), text="hi")
            failed = status(sent, "failed", errors=[{"code": 131047, "title": "Re-engagement message"}])
            validate(failed, "Statuses")
            statuses = [status(sent, "sent"), failed, status("wamid.2", "failed", group_id=GROUP)]
            bench.host.storage.failing = True
            with pytest.raises(TemporaryError):
                await bench.driver.post(statuses=statuses)
            bench.host.storage.failing = False
            for _ in range(2):
                await bench.driver.post(statuses=statuses)
            (*first, reason), (*second, _) = bench.host.reported_failures
            assert [first, second] == [[USER, sent], [GROUP, "wamid.2"]]
            assert "24-hour window" in reason

    @pytest.mark.parametrize(
        ("recipient", "chat_id"),
        [
            ({"recipient_user_id": USER}, USER),
            ({}, PHONE),
            ({"biz_opaque_callback_data": "another program's"}, PHONE),
            ({"recipient_id": GROUP, "recipient_type": "group", "recipient_participant_id": PHONE}, GROUP),
        ],
    )
    async def test_failure_that_comes_without_contacts_finds_its_chat(self, recipient, chat_id):
        async with self.running() as bench:
            await bench.driver.post(statuses=[status("wamid.1", "failed", **recipient)], contacts=[])
            assert bench.host.reported_failures == [(chat_id, "wamid.1", "WhatsApp gave no reason")]

    async def test_errors_are_told_apart_by_code(self):
        async with self.running() as bench:
            message = await bench.hear()
            for answer, error, words in [
                (refusal(131056), TemporaryError, "131056"),
                (refusal(131026), PermanentError, "131026"),
                (refusal(200, status=403), FatalError, "whatsapp_business_messaging"),
                (refusal(131005, status=403), FatalError, "whatsapp_business_messaging"),
                (refusal(131042), FatalError, "payment"),
                (web.Response(status=502, text="<html>"), TemporaryError, "502"),
            ]:
                bench.driver.fake.refusals.append(answer)
                with pytest.raises(error, match=words):
                    await bench.reply(message, "hi")

    async def test_long_burst_to_one_recipient_is_held_back(self):
        async with self.running() as bench:
            message = await bench.hear()
            await bench.reply(message, *"a" * 20)
            with pytest.raises(TemporaryError, match="waiting for the platform's rate limit"):
                await bench.call("send_message", **bench.address(message), text="one more")
            await bench.reply(await bench.hear("group"), "another chat")

    async def test_each_file_goes_as_its_kind_or_is_refused_clearly(self):
        async with self.running() as bench:
            message = await bench.hear()
            for media_type in ("image/png", "audio/mpeg", "video/mp4", "text/csv"):
                await bench.send("send_attachment", message, attachment=Attachment("a", media_type, b"bytes"))
            kinds = [body["type"] for _, _, body in bench.driver.fake.sent]
            assert kinds == ["image", "audio", "video", "document"]
            with pytest.raises(PermanentError, match="application/zip"):
                await bench.send(
                    "send_attachment", message, attachment=Attachment("a", "application/zip", b"PK")
                )

    async def test_voice_note_is_fetched_but_not_from_another_host(self):
        async with self.running() as bench, FakeWhatsApp() as elsewhere:
            fake = bench.driver.fake
            voice = {
                "id": fake.store(Attachment("", "audio/ogg", b"Ogg")),
                "mime_type": "audio/ogg; codecs=opus",
            }
            await bench.driver.post(bench.driver.message(voice, "audio"))
            [file] = bench.emitted[0].attachments
            assert file.media_type == "audio/ogg"
            assert await bench.call("fetch_attachment", attachment=file, max_bytes=3) == b"Ogg"
            fake.media_url, elsewhere.media = elsewhere.url, fake.media
            with pytest.raises(AttachmentRefused, match="not among WhatsApp's own hosts"):
                await bench.call("fetch_attachment", attachment=file, max_bytes=3)

    async def test_dm_shows_typing_and_a_group_gets_a_quote(self):
        async with self.running() as bench:
            fake, messages = bench.driver.fake, [await bench.hear("dm"), await bench.hear("group")]
            for message in messages:
                await bench.send("send_typing", message)
                await bench.reply(message, "hi")
            assert fake.marked_read == [messages[0].id]
            assert [body.get("context") for _, _, body in fake.sent] == [None, {"message_id": messages[1].id}]


@pytest.mark.parametrize(
    "wrong",
    [
        {"phone_number_id": "+1 555"},
        {"app_secret": Secret("")},
        {"verify_token": Secret("")},
        {"graph_version": "26"},
    ],
)
def test_bad_setting_is_named(wrong):
    secrets = dict.fromkeys(("access_token", "app_secret", "verify_token"), Secret("words"))
    with pytest.raises(ValueError, match=next(iter(wrong))):
        Config(**{"phone_number_id": "1", **secrets, **wrong})
