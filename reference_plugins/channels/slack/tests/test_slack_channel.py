"""The conformance kit, and what is particular to Slack, against the fake."""

import logging

import anyio
import pytest
from aiohttp import web
from fake_slack import BOT, BOT_ID, DM, GROUP, GROUP_DM, TEAM, UNJOINED, USER, FakeSlack, refusal
from slack_driver import open_driver

from channel_router_slack import Config
from channel_sdk import Attachment, AttachmentRefused, FatalError, PermanentError, Secret, TemporaryError
from channel_sdk.testing import ChannelConformance, eventually

LOOK_UP_SECONDS = "channel_router_slack._names.LOOK_UP_SECONDS"


def contents(bench):
    return [message.content for message in bench.emitted]


def fetch(bench, message):
    return bench.call("fetch_attachment", attachment=message.attachments[0], max_bytes=10**6)


@pytest.fixture(autouse=True)
def time_for_names(monkeypatch):
    monkeypatch.setattr(LOOK_UP_SECONDS, 30)


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("channel_sdk.Backoff.next_delay", lambda _: 0)


class TestSlack(ChannelConformance):
    plugin = "slack"
    open_driver = staticmethod(open_driver)

    async def test_the_next_socket_opens_while_the_old_one_is_still_read(self):
        async with self.running() as bench:
            fake = bench.driver.fake
            [old] = fake.sockets
            await old.send_json({"type": "disconnect", "reason": "warning"})
            await eventually(lambda: len(fake.sockets) == 2, "the next socket")
            await old.send_json({"type": "disconnect", "reason": "refresh_requested"})
            await fake.post("on the old one")
            await eventually(lambda: not fake.unacknowledged, "the acknowledgement")
            await old.close()
            await fake.post("on the new one")
            await bench.arrival("new")
            assert contents(bench) == ["on the old one", "on the new one"]
            assert (len(fake.sockets), fake.calls.count("apps.connections.open")) == (1, 3)

    async def test_only_the_dms_of_senders_who_got_in_are_remembered(self):
        async with self.running() as bench:
            for is_stranger in (True, False):
                bench.host.strangers = {USER} if is_stranger else set()
                await bench.driver.fake.post(f"dm {is_stranger}", DM)
                await eventually(lambda: not bench.driver.fake.unacknowledged, "the acknowledgement")
                assert any(DM in key for key in await bench.host.storage.items()) != is_stranger

    async def test_a_dm_takes_its_cursor_along_while_its_sender_gets_in(self):
        async with self.running() as bench:
            for number, is_stranger in enumerate([True, False, False, True, True]):
                bench.host.strangers = {USER} if is_stranger else set()
                await bench.driver.fake.post(f"dm {number}", DM)
                await eventually(lambda: not bench.driver.fake.unacknowledged, "the acknowledgement")
            shapes = [(len(commit.messages), len(commit.values)) for commit in bench.commits]
            assert shapes == [(1, 0), (1, 0), (0, 1), (1, 1), (1, 1), (1, 0)]
            assert {commit.ttl for commit in bench.commits} == {30 * 86_400}

    async def test_a_page_of_history_and_its_cursor_are_one_commit(self):
        async with self.bench() as bench:
            fake, key = bench.driver.fake, f"cursor:{BOT}:{GROUP}"
            async with bench.serving():
                heard = await fake.post("heard")
                await eventually(lambda: not fake.unacknowledged, "the acknowledgement")
            await eventually(lambda: not fake.sockets, "the socket to close")
            await fake.post("first")
            await fake.post("unreadable", user=None)
            last = await fake.post("last")
            fake.unacknowledged.clear()
            async with bench.serving():
                await eventually(lambda: len(bench.commits) > 1, "the catch-up")
            place = {"channel_type": heard["channel_type"], "team_id": TEAM}
            assert [([m.content for m in commit.messages], commit.values) for commit in bench.commits] == [
                (["heard"], {key: {"ts": heard["ts"], **place}}),
                (["first", "last"], {key: {"ts": last["ts"], **place}}),
            ]

    async def test_what_was_said_in_a_long_outage_is_read_from_history_once(self):
        async with self.bench() as bench:
            fake = bench.driver.fake
            await fake.post("before the first start")
            fake.unacknowledged.clear()
            async with bench.serving():
                root = await fake.post("heard")
                await fake.post("heard in a DM", DM)
                await eventually(lambda: not fake.unacknowledged, "the acknowledgements")
            await eventually(lambda: not fake.sockets, "the socket to close")
            await fake.post("missed in a DM", DM)
            await fake.post("missed in a thread", thread_ts=root["ts"])
            await fake.post(f"<@{BOT}> missed in the channel")
            fake.unacknowledged.clear()  # Slack has given up on these
            await fake.post("tried again")
            async with bench.serving():
                await fake.post("new")
                await bench.arrival("missed in a DM")
                await eventually(lambda: not fake.unacknowledged, "the acknowledgements")
            await eventually(lambda: not fake.sockets, "the socket to close")
            async with bench.serving():
                await fake.post("last", DM)
                await fake.post("last")
                await eventually(lambda: not fake.unacknowledged, "the acknowledgements")
            group = [message for message in bench.emitted if message.is_group]
            assert [(m.content, m.thread_id, m.mentions_bot) for m in group[1:3]] == [
                ("missed in a thread", root["ts"], False),
                ("@clawia missed in the channel", None, True),
            ]
            assert [message.content for message in group[3:]] == ["tried again", "new", "last"]
            in_dm = [message.content for message in bench.emitted if not message.is_group]
            assert in_dm == ["heard in a DM", "missed in a DM", "last"]

    async def test_history_that_is_throttled_is_asked_for_again(self):
        async with self.bench() as bench:
            fake = bench.driver.fake
            async with bench.serving():
                await fake.post("heard")
                await eventually(lambda: not fake.unacknowledged, "the acknowledgement")
            await eventually(lambda: not fake.sockets, "the socket to close")
            await fake.post("missed")
            fake.unacknowledged.clear()
            for _ in range(2):
                fake.fail("conversations.history", refusal("ratelimited", 429, {"Retry-After": "1"}))
            async with bench.serving():
                await fake.post("new")
                await bench.arrival("missed")
            assert set(contents(bench)) == {"heard", "missed", "new"}

    async def test_history_that_is_refused_costs_no_new_message(self, caplog):
        async with self.running() as bench:
            fake = bench.driver.fake
            await fake.post("heard")
            await eventually(lambda: not fake.unacknowledged, "the acknowledgement")
            fake.fail("conversations.history", refusal("not_in_channel"))
            await fake.drop_links()
            await eventually(lambda: f"cannot catch up on {GROUP}" in caplog.text, "the warning")
            await fake.post("new")
            await bench.arrival("new")
            assert contents(bench) == ["heard", "new"]

    async def test_an_old_socket_that_slack_leaves_open_is_closed(self, monkeypatch):
        monkeypatch.setattr("channel_router_slack._sockets.OVERLAP_SECONDS", 0.05)
        async with self.running() as bench:
            fake = bench.driver.fake
            [old] = fake.sockets
            await old.send_json({"type": "disconnect", "reason": "refresh_requested"})
            await eventually(lambda: fake.sockets and old not in fake.sockets, "only the next socket")

    async def test_a_silent_socket_is_replaced(self, monkeypatch):
        monkeypatch.setattr("channel_router_slack._api.PING_SECONDS", 0.1)
        async with self.bench() as bench:
            bench.driver.fake.answers_pings = False
            async with bench.serving(wait=False):
                await eventually(lambda: len(bench.driver.fake.tickets) > 2, "a second socket")

    @pytest.mark.parametrize(
        ("reason", "kind", "advice"),
        [("link_disabled", FatalError, "turn it on"), ("too_many_websockets", AssertionError, "Temporary")],
    )
    async def test_a_disconnect_that_is_not_routine_ends_the_run(self, reason, kind, advice):
        async def disconnect():
            async with self.running() as bench:
                await bench.driver.fake.sockets[0].send_json({"type": "disconnect", "reason": reason})
                await anyio.sleep(self.patience)

        with pytest.raises(kind, match=advice):
            await disconnect()

    async def test_a_second_program_on_the_same_app_is_warned_of(self, caplog):
        async with self.running() as first, self.bench() as second:
            await first.hear()
            assert not caplog.text
            async with second.serving(wait=False, **first.driver.settings):
                await eventually(lambda: "other sockets open" in caplog.text, "a warning")

    @pytest.mark.usefixtures("no_backoff")
    async def test_a_next_socket_that_fails_to_open_is_tried_again_while_the_old_one_is_read(self):
        async with self.running() as bench:
            fake = bench.driver.fake
            [old] = fake.sockets
            fake.fail("apps.connections.open", refusal("internal_error"))
            await old.send_json({"type": "disconnect", "reason": "warning"})
            await eventually(lambda: len(fake.sockets) == 2, "the next socket")
            await bench.hear()
            assert fake.sockets[0] is old

    async def test_start_proves_the_app_token_and_opens_no_socket(self):
        async with self.bench() as bench:
            async with self.create(bench.driver.settings).started():
                assert not bench.driver.fake.links
            with pytest.raises(FatalError, match=r"invalid_auth.*set `app_token`"):
                async with bench.serving(app_token="xapp-that-was-revoked"):
                    pass

    @pytest.mark.parametrize(
        "missing", ["chat:write", "channels:history, groups:history, im:history, mpim:history"]
    )
    async def test_the_scopes_without_which_nothing_works_are_named(self, missing):
        async with self.bench() as bench:
            bench.driver.fake.scopes -= set(missing.split(", "))
            with pytest.raises(FatalError, match=f"lacks the scopes {missing}: add"):
                async with bench.serving():
                    pass

    async def test_other_missing_scopes_are_a_warning_and_cost_only_their_feature(self, caplog):
        async with self.bench() as bench:
            bench.driver.fake.scopes -= {"users:read", "files:read"}
            async with bench.serving():
                message = await bench.hear("group", file=bench.driver.sample_file)
                assert (message.sender_name, message.chat_name) == (None, "ops")
                with pytest.raises(PermanentError, match="add the scope files:read"):
                    await fetch(bench, message)
            assert "lacks the scopes files:read, users:read" in caplog.text

    @pytest.mark.parametrize(
        ("text", "content"),
        [
            (f"<@{USER}> <@U0GONE> <#{GROUP}|> <#C0GONE|old>", "@Test User @U0GONE #ops #old"),
            ("<!here> <!subteam^S1|@oncall> <!date^1^{date}|1 Jan>", "@here @oncall 1 Jan"),
            ("<http://a.example|a.example> <mailto:a@b.example|a@b.example>", "a.example a@b.example"),
            (
                "<https://a.example?a&amp;b> <https://a.example|b>",
                "https://a.example?a&b b (https://a.example)",
            ),
            (f"&lt;@{BOT}&gt; &amp;lt; &copy;", f"<@{BOT}> &lt; &copy;"),
        ],
    )
    async def test_markup_becomes_words(self, text, content):
        async with self.running() as bench:
            await bench.driver.fake.post(text)
            message = await bench.arrival("")
            assert (message.content, message.mentions_bot) == (content, False)

    async def test_threads_of_the_bot_group_dms_and_webhooks(self):
        async with self.running() as bench:
            post = bench.driver.fake.post
            await post("reply", GROUP_DM, thread_ts="1.000010", parent_user_id=BOT)
            await post("own", user=None, subtype="bot_message", bot_id=BOT_ID)
            await post("hook", user=None, subtype="bot_message", bot_id="B0HOOK", username="CI")
            await bench.arrival("hook")
            reply, hook = bench.emitted
            assert (reply.is_group, reply.mentions_bot, reply.thread_id) == (True, True, "1.000010")
            assert (reply.sender_name, reply.metadata) == ("Test User", {"workspace_id": TEAM})
            assert (hook.sender_id, hook.sender_name, hook.is_bot) == ("B0HOOK", "CI", True)

    @pytest.mark.parametrize(
        ("by", "method"), [("sender_id", "users.info"), ("chat_id", "conversations.info")]
    )
    async def test_forget_erases_a_name_and_leaves_the_cursor(self, by, method):
        async with self.running() as bench:
            whom = {"sender_id": None, "chat_id": None, by: getattr(await bench.hear("group"), by)}
            cursors = await eventually(lambda: bench.commits and bench.commits[-1].values, "the cursor")
            assert [await bench.call("forget", **whom) for _ in range(2)] == ["erased the name", None]
            assert await bench.host.storage.items() == cursors
            await bench.hear("group")
            assert bench.driver.fake.calls.count(method) == 2

    async def test_forgetting_a_sender_erases_the_names_of_group_dms_and_of_no_channel(self):
        async with self.running() as bench:
            fake = bench.driver.fake
            for word in ("before", "after"):
                await fake.post(word, GROUP_DM)
                sender_id = (await bench.arrival(word)).sender_id
                await bench.hear("group")
                await bench.call("forget", sender_id=sender_id, chat_id=None)
            assert fake.calls.count("conversations.info") == 3

    async def test_names_are_kept_for_an_hour_and_never_hold_a_message_up(self, monkeypatch):
        async with self.running() as bench:
            fake = bench.driver.fake
            await bench.hear()
            await bench.hear()
            assert fake.calls.count("users.info") == 1
            bench.host.advance(3601)
            fake.stalled.add("users.info")
            monkeypatch.setattr(LOOK_UP_SECONDS, 0.3)
            assert (await bench.hear()).sender_name == "Test User"
            await eventually(lambda: fake.calls.count("users.info") == 2, "a second look-up")

    @pytest.mark.parametrize("answer", [{}, {"user": {"id": USER}, "channel": {"id": GROUP}}])
    async def test_a_message_arrives_although_slack_gives_no_names(self, answer):
        async with self.running() as bench:
            for method in ("users.info", "conversations.info"):
                bench.driver.fake.fail(method, web.json_response({"ok": True} | answer))
            message = await bench.hear("group")
            assert (message.sender_id, message.sender_name, message.chat_name) == (USER, None, None)

    async def test_a_message_that_emit_refuses_does_not_hold_up_the_next(self):
        offered = []

        async def emit(message, values=None, ttl=None):
            offered.append(message.content)
            if message.content == "odd":
                raise ValueError("sender_name must be text")

        async with self.bench() as bench:
            fake, channel = bench.driver.fake, self.create(bench.driver.settings)
            async with channel.started(), anyio.create_task_group() as tasks:
                tasks.start_soon(lambda: channel.call("run", emit=emit))
                await bench.driver.wait_until_listening()
                for text in ("odd", "sound"):
                    await fake.post(text)
                await eventually(lambda: offered == ["odd", "sound"], "both messages")
                tasks.cancel_scope.cancel()

    async def test_notices_and_broken_events_are_acknowledged_and_passed_over(self, caplog):
        async with self.running() as bench:
            fake = bench.driver.fake
            await fake.post("edited", subtype="message_changed", message={"text": "by nobody"})
            await fake.post("joined", subtype="channel_join")
            await fake.post(f"<@{BOT}> twice", type="app_mention")
            await fake.post(None, subtype="message_deleted", deleted_ts="1.000010")
            await fake.publish({"command": "/deploy"}, "slash_commands")
            await fake.publish({"type": "app_rate_limited"})
            await fake.publish({"type": "event_callback", "event": {"type": "message", "text": "no chat"}})
            await fake.sockets[0].send_str("{not json")
            last = await bench.hear()
            await eventually(lambda: not fake.unacknowledged, "acknowledgements")
            assert contents(bench) == [last.content]
            assert bench.host.forgotten_messages == [(GROUP, "1.000010")]
            for line in ("dropping events", "unreadable event (KeyError)", "unreadable frame"):
                assert line in caplog.text

    @pytest.mark.parametrize(
        ("answer", "kind", "advice"),
        [
            (lambda: refusal("token_revoked"), FatalError, "set `bot_token`"),
            (lambda: refusal("is_archived"), PermanentError, "is_archived"),
            (lambda: refusal("rate_limited"), TemporaryError, "rate_limited"),
            (lambda: refusal("internal_error"), TemporaryError, "internal_error"),
            (lambda: refusal("update_failed"), TemporaryError, "update_failed"),
            (lambda: refusal("external_channel_migrating"), TemporaryError, "migrating"),
            (lambda: web.Response(content_type="application/json"), TemporaryError, "api_url"),
            (lambda: web.Response(text="Sign in first"), TemporaryError, "not be read"),
            (lambda: web.Response(status=502, text="Bad", content_type="text/html"), TemporaryError, "502"),
            (lambda: web.Response(text="{", content_type="application/json"), TemporaryError, "not be read"),
        ],
    )
    async def test_refusals_become_the_contracts_errors_and_are_not_retried(self, answer, kind, advice):
        async with self.running() as bench:
            message = await bench.hear()
            bench.driver.fake.fail("chat.postMessage", answer())
            with pytest.raises(kind, match=advice):
                await bench.reply(message, "hello")
            assert bench.driver.fake.calls.count("chat.postMessage") == 1

    async def test_a_post_asks_for_no_previews_and_goes_only_to_an_id(self):
        async with self.running() as bench:
            message = await bench.converse()
            [sent] = bench.driver.fake.sent.values()
            assert (sent["unfurl_links"], sent["unfurl_media"]) == (False, False)
            for chat_id, advice in [("#ops", "not the id"), (UNJOINED, "/invite")]:
                with pytest.raises(PermanentError, match=advice):
                    await bench.send("send_message", message, chat_id=chat_id, text="hello")

    async def test_an_upload_lands_in_its_thread_and_one_that_failed_is_not_shared(self):
        async with self.running() as bench:
            message, file = await bench.hear("thread"), bench.driver.sample_file
            bench.driver.fake.fail("upload", web.Response(status=500))
            with pytest.raises(TemporaryError, match="HTTP 500"):
                await bench.send("send_attachment", message, attachment=file)
            await bench.send("send_attachment", message, attachment=file)
            [seen] = await bench.driver.seen(GROUP)
            assert (seen.thread_id, seen.files[0].filename) == (message.thread_id, file.filename)

    async def test_an_empty_file_is_refused_with_the_reason(self):
        async with self.running() as bench:
            with pytest.raises(PermanentError, match="empty file"):
                await bench.send(
                    "send_attachment", await bench.hear(), attachment=Attachment("a.txt", "text/plain", b"")
                )

    @pytest.mark.parametrize(
        ("media_type", "details"), [("application/pdf", {}), ("text/html", {"url_private_download": None})]
    )
    async def test_a_file_is_fetched_from_its_download_address_if_it_has_one(self, media_type, details):
        async with self.running() as bench:
            fake = bench.driver.fake
            fake.file_details[file_id := fake.store(Attachment("plan", media_type, b"the plan"))] = details
            await fake.post("read it", files=[file_id])
            assert await fetch(bench, await bench.arrival("read it")) == b"the plan"

    async def test_the_token_goes_to_no_other_host(self):
        async with self.running() as bench, FakeSlack() as elsewhere:
            bench.driver.fake.file_origin = elsewhere.url
            with pytest.raises(AttachmentRefused, match="own hosts"):
                await fetch(bench, await bench.hear(file=bench.driver.sample_file))
            assert not elsewhere.calls

    @pytest.mark.usefixtures("no_backoff")
    async def test_no_text_or_ticket_reaches_a_log_or_an_error(self, caplog):
        caplog.set_level(logging.DEBUG)
        async with self.bench() as bench:
            async with bench.serving():
                await bench.reply(message := await bench.hear(), "confidential")
            bench.driver.fake.accepts_sockets = False
            with pytest.raises(AssertionError, match=r"TemporaryError.*Handshake") as failure:
                async with bench.serving():
                    pass
            logging.getLogger("test").error("as the router logs it", exc_info=failure.value)
            for private in (message.content, "confidential", *bench.driver.fake.tickets):
                assert private not in caplog.text


@pytest.mark.parametrize(
    ("name", "value"),
    [("bot_token", Secret("xapp-1")), ("app_token", Secret("xapp-1\n")), ("api_url", "slack.com")],
)
def test_a_malformed_setting_is_named(name, value):
    with pytest.raises(ValueError, match=f"^{name} must"):
        Config(**{"bot_token": Secret("xoxb-1"), "app_token": Secret("xapp-1"), name: value})
