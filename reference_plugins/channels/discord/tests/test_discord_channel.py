"""The conformance kit, and what is particular to Discord, against the fake."""

import logging
from datetime import UTC, datetime

import anyio
import discord
import pytest
from aiohttp import web
from discord_driver import open_driver
from fake_discord import (
    BOT,
    BOT_ROLE,
    DM,
    GROUP,
    GUILD,
    HIDDEN,
    OLD_THREAD,
    ROLE,
    SIDE,
    THREAD,
    USER,
    VOICE,
    FakeDiscord,
)

from channel_router_discord import Config
from channel_sdk import AttachmentRefused, FatalError, PermanentError, Secret, TemporaryError
from channel_sdk.testing import ChannelConformance, eventually

CLIENT = "channel_router_discord._client"


def contents(bench):
    return [message.content for message in bench.emitted]


@pytest.fixture
def no_pauses(monkeypatch):
    """discord.py waits five seconds before a second login, and longer with each failed connection."""

    async def at_once(*_, **__):
        pass

    monkeypatch.setattr(discord.Client, "before_identify_hook", at_once)
    monkeypatch.setattr(discord.backoff.ExponentialBackoff, "delay", lambda _: 0)


class TestDiscord(ChannelConformance):
    plugin = "discord"
    open_driver = staticmethod(open_driver)

    @pytest.mark.parametrize("cause", ["cut", "asked to reconnect", "closed", "resume address down"])
    async def test_a_session_is_resumed_without_a_login(self, cause, no_pauses, monkeypatch):
        monkeypatch.setattr(f"{CLIENT}.MAX_RESUME_TRIES", 2)
        async with self.running() as bench:
            fake = bench.driver.fake
            first = await bench.hear()
            fake.gateway.accepts_resumes = cause != "resume address down"
            [link] = fake.gateway.links
            if cause == "asked to reconnect":
                await link.send(op=7)
            else:
                await (link.socket.close(code=4000) if cause == "closed" else fake.drop_links())
            await fake.post("meanwhile")
            await bench.arrival("meanwhile")
            assert contents(bench) == [first.content, "meanwhile"]
            assert (fake.gateway.identifies, fake.gateway.resumes) == (1, 1)

    async def test_a_silent_link_is_replaced(self, monkeypatch):
        monkeypatch.setattr(f"{CLIENT}.SILENCE_SECONDS", 1)
        async with self.running() as bench:
            await eventually(lambda: bench.driver.fake.gateway.resumes, "a resume")

    async def test_heartbeats_go_on_while_the_store_is_slow(self):
        async with self.bench() as bench:
            gateway = bench.driver.fake.gateway
            gateway.heartbeat_ms, bench.store = 20, anyio.sleep_forever
            async with bench.serving():
                await bench.hear()
                gateway.heartbeats = 0
                await eventually(lambda: gateway.heartbeats > 2, "heartbeats")

    async def test_only_the_dms_of_senders_who_got_in_are_remembered(self):
        async with self.running() as bench:
            for is_stranger in (True, False):
                bench.host.strangers = {USER} if is_stranger else set()
                await bench.driver.fake.post(f"dm {is_stranger}", DM)
                await bench.driver.fake.post(f"after {is_stranger}", DM)
                await bench.arrival(f"after {is_stranger}")
                assert any(DM in key for key in await bench.host.storage.items()) != is_stranger

    async def test_a_dm_takes_its_cursor_along_while_its_sender_gets_in(self):
        async with self.running() as bench:
            for number, is_stranger in enumerate([True, False, False, True, True]):
                bench.host.strangers = {USER} if is_stranger else set()
                await bench.driver.fake.post(f"dm {number}", DM)
                await bench.hear("group")  # it is taken once the DM is done with
            in_dm = [c for c in bench.commits if not any(message.is_group for message in c.messages)]
            shapes = [(len(commit.messages), len(commit.values)) for commit in in_dm]
            assert shapes == [(1, 0), (1, 0), (0, 1), (1, 1), (1, 1), (1, 0)]
            assert {commit.ttl for commit in in_dm} == {30 * 86_400}

    @pytest.mark.parametrize("chat", [GROUP, DM])
    async def test_a_page_of_history_and_its_cursor_are_one_commit(self, chat):
        async with self.bench() as bench:
            fake = bench.driver.fake
            async with bench.serving():
                heard = await fake.post("heard", chat)
                await eventually(lambda: any(commit.values for commit in bench.commits), "the cursor")
            [(key, cursor)] = bench.commits[-1].values.items()
            assert (cursor, len(bench.commits)) == (heard["id"], 1 if chat == GROUP else 2)
            bench.commits.clear()
            await fake.post("first", chat)
            await fake.post("unreadable", chat, timestamp="never")
            last = await fake.post("last", chat)
            async with bench.serving():
                [commit] = await eventually(lambda: bench.commits, "a commit")
            assert [message.content for message in commit.messages] == ["first", "last"]
            assert commit.values == {key: last["id"]}

    async def test_a_lost_session_is_made_up_for_from_history(self, no_pauses):
        async with self.running() as bench:
            fake = bench.driver.fake
            first = await bench.hear()
            fake.gateway.sessions.clear()
            await fake.drop_links()
            await fake.post("no", VOICE)
            for text, channel in [("dm", DM), ("1st", SIDE), ("2nd", THREAD), ("no", HIDDEN), ("3rd", SIDE)]:
                await fake.post(text, channel)
            last = await bench.arrival("3rd")
            assert contents(bench) == [first.content, "dm", "1st", "2nd", "3rd"]
            assert (last.chat_name, last.sender_name, last.is_group) == ("side", "Tess", True)
            assert last.metadata == {"workspace_id": GUILD, "sender_groups": [ROLE]}
            assert not any(HIDDEN in request or VOICE in request for request in fake.requests)

    @pytest.mark.parametrize("chat", [GROUP, DM])
    async def test_the_bots_own_messages_are_not_emitted_live_or_from_history(self, chat):
        async with self.bench() as bench:
            fake = bench.driver.fake
            async with bench.serving():
                await fake.post("first", chat)
                await fake.post("own", chat, BOT)
                await fake.post("second", chat)
                await bench.arrival("second")
            await fake.post("own", chat, BOT)
            await fake.post("third", chat)
            async with bench.serving():
                await bench.arrival("third")
            assert set(contents(bench)) == {"first", "second", "third"}

    async def test_the_bots_own_messages_move_a_servers_cursor_and_store_nothing_of_a_dm(self):
        async def expect_cursor(message):
            cursor = {f"cursor:{BOT}:guild:{GUILD}": message["id"]}
            await eventually(lambda: any(commit.values == cursor for commit in bench.commits), "the cursor")
            assert await bench.host.storage.items() == cursor

        async with self.bench() as bench:
            fake = bench.driver.fake
            async with bench.serving():
                await fake.post("own", DM, BOT)
                await expect_cursor(await fake.post("own", GROUP, BOT))
            missed = await fake.post("own", GROUP, BOT)
            async with bench.serving():
                await expect_cursor(missed)
            assert not bench.emitted

    @pytest.mark.parametrize("body", ["", "<h1>Sign in to the network</h1>"])
    async def test_an_answer_that_is_not_discords_is_not_taken_for_an_empty_history(self, body):
        async def catch_up():
            async with bench.serving():
                await bench.arrival("missed")

        async with self.bench() as bench:
            fake = bench.driver.fake
            async with bench.serving():
                await bench.hear("group")
                await eventually(lambda: bench.commits, "the cursor")
            await fake.post("missed")
            fake.history_faults.append(web.Response(text=body))
            with pytest.raises(AssertionError, match=r"TemporaryError: .* not Discord's"):
                await catch_up()
            await catch_up()

    async def test_history_is_skipped_but_what_came_during_an_outage_is_not(self, caplog):
        async with self.bench() as bench:
            fake = bench.driver.fake
            await fake.post("history")
            async with bench.serving():
                first = await bench.hear()
            texts = [f"missed {number}." for number in range(101)]
            for text in texts:
                await fake.post(text)
            async with bench.serving():
                await bench.arrival(texts[-1])
            assert contents(bench) == [first.content, *texts[1:]]
            assert "the last 100 only" in caplog.text

    async def test_what_was_said_before_the_bot_came_back_into_a_server_is_history(self):
        async with self.bench() as bench:
            fake = bench.driver.fake
            async with bench.serving():
                first = await bench.hear()
            await fake.post("while it was out")
            await anyio.sleep(0.002)  # Ids count milliseconds.
            fake.joined_at = datetime.now(UTC).isoformat()
            await fake.post("welcome back")
            async with bench.serving():
                await bench.arrival("welcome back")
            assert contents(bench) == [first.content, "welcome back"]

    async def test_a_full_queue_ends_the_run_and_loses_nothing(self, monkeypatch):
        monkeypatch.setattr("channel_router_discord._receiver.MAX_WAITING_EVENTS", 3)
        async with self.bench() as bench:
            working, bench.store = bench.store, anyio.sleep_forever
            texts = [f"burst {number}." for number in range(6)]

            async def overflow():
                async with bench.serving():
                    await bench.hear("group")
                    for text in texts:
                        await bench.driver.fake.post(text)
                    await anyio.sleep(self.patience)

            with pytest.raises(AssertionError, match="TemporaryError: over 3 of Discord's events"):
                await overflow()
            bench.store = working
            async with bench.serving():
                await bench.arrival(texts[-1])
            assert contents(bench)[-6:] == texts

    async def test_the_last_logins_are_never_spent_and_sends_go_on_meanwhile(self, caplog):
        async with self.bench() as bench:
            fake = bench.driver.fake
            fake.gateway.logins_left, fake.gateway.logins_reset_ms = 51, 200
            async with bench.serving():
                message = await bench.hear()
            async with bench.serving(wait=False):
                await eventually(lambda: "only 50 of the day's Gateway logins" in caplog.text, "a warning")
                await bench.reply(message, "still here")
                assert fake.gateway.identifies == 1
                fake.gateway.logins_left = 1000
                await bench.wait_until_listening()

    async def test_a_missing_intent_is_explained_before_any_login(self):
        async with self.bench() as bench:
            bench.driver.fake.has_content_intent = False
            with pytest.raises(FatalError, match=r"turn on .* Message Content Intent"):
                async with self.create(bench.driver.settings).started():
                    pass
            assert bench.driver.fake.gateway.identifies == 0

    @pytest.mark.parametrize(("code", "advice"), [(4004, "`token`"), (4011, "sharding"), (4014, "Intent")])
    async def test_a_fatal_close_stops_the_channel_after_one_login(self, code, advice):
        async with self.bench() as bench:
            bench.driver.fake.gateway.refusal = code
            with pytest.raises(FatalError, match=advice):
                async with bench.serving():
                    pass
            assert bench.driver.fake.gateway.identifies == 1

    async def test_markup_becomes_names(self):
        async with self.running() as bench:
            await bench.driver.fake.post(f"<@!{USER}> <@&{ROLE}> <#{SIDE}> <a:wave:1> <@42> @everyone")
            message = await bench.arrival("wave")
            assert message.content == "@Test User @oncall #side :wave: @42 @everyone"
            assert not message.mentions_bot

    async def test_the_bots_role_and_a_reply_to_it_are_mentions(self):
        async with self.running() as bench:
            post = bench.driver.fake.post
            own = await post("own", user_id=BOT)
            reference = {"message_id": own["id"], "channel_id": GROUP}
            await post(f"<@&{BOT_ROLE}> by role")
            await post("by reply", type=19, message_reference=reference, referenced_message=own)
            await post("to a deleted one", type=19, message_reference=reference, referenced_message=None)
            await bench.arrival("deleted")
            marks = [(message.mentions_bot, message.mention_text) for message in bench.emitted]
            assert marks == [(True, "@clawia"), (True, None), (False, None)]

    async def test_webhooks_and_threads_that_the_gateway_did_not_list(self):
        async with self.running() as bench:
            await bench.driver.fake.post("news", OLD_THREAD, webhook_id="7")
            message = await bench.arrival("news")
            assert (message.chat_id, message.thread_id, message.is_bot) == (GROUP, OLD_THREAD, True)

    async def test_notices_and_broken_events_are_passed_over(self, caplog):
        async with self.running() as bench:
            fake = bench.driver.fake
            await fake.post("first", THREAD)
            await fake.post("a new thread", type=18)
            for name in (
                "MESSAGE_CREATE",
                "MESSAGE_UPDATE",
                "GUILD_CREATE",
                "CHANNEL_UPDATE",
                "SOMETHING_NEW",
            ):
                await fake.gateway.dispatch(name, {})
            where = {"channel_id": THREAD, "guild_id": GUILD}
            await fake.gateway.dispatch("MESSAGE_DELETE", where | {"id": "1"})
            await fake.gateway.dispatch("MESSAGE_DELETE_BULK", where | {"ids": ["2", "3"]})
            last = await bench.hear()
            assert contents(bench) == ["first", last.content]
            assert bench.host.forgotten_messages == [(GROUP, "1"), (GROUP, "2"), (GROUP, "3")]
            assert "skipped an unreadable MESSAGE_CREATE" in caplog.text

    async def test_a_poll_and_a_sticker_are_read_as_text(self):
        async with self.running() as bench:
            answers = [{"answer_id": n, "poll_media": {"text": t}} for n, t in enumerate(["Soup", "Rice"], 1)]
            poll = {"question": {"text": "Lunch?"}, "answers": answers, "allow_multiselect": False}
            await bench.driver.fake.post("", poll=poll | {"layout_type": 1, "expiry": None})
            await bench.driver.fake.post("", sticker_items=[{"id": "1", "name": "Wave", "format_type": 1}])
            last = await bench.hear()
            assert contents(bench) == ["Poll: Lunch?\n- Soup\n- Rice", "Sticker: Wave", last.content]

    async def test_every_send_and_edit_turns_pings_off_and_only_the_first_piece_quotes(self):
        async with self.running() as bench:
            message = await bench.hear("group")
            await bench.reply(message, "one")
            message_id = await bench.send("send_message", message, text="two")
            await bench.send("edit_message", message, message_id=message_id, text="@everyone")
            await bench.send("send_attachment", message, attachment=bench.driver.sample_file)
            one, two, file = bench.driver.fake.sent.values()
            assert [body["allowed_mentions"] for body in (one, two, file)] == [{"parse": []}] * 3
            assert (one["flags"], two["flags"]) == (4, 4)
            assert str(one["message_reference"]["message_id"]) == message.id
            assert one["message_reference"]["fail_if_not_exists"] is False
            assert "message_reference" not in two

    async def test_an_answer_arrives_where_the_bot_may_not_quote(self):
        async with self.running() as bench:
            bench.driver.fake.may_read_history = False
            await bench.reply(message := await bench.hear("group"), "answer")
            assert [each.text for each in await bench.shown(message, "answer")] == ["answer"]

    async def test_a_repeated_send_posts_once(self):
        async with self.running() as bench:
            address = bench.address(await bench.hear())
            ids = {await bench.call("send_message", **address, text="once") for _ in range(2)}
            assert list(ids) == list(bench.driver.fake.sent)

    @pytest.mark.parametrize(
        ("status", "code", "kind", "advice"),
        [
            (401, 0, FatalError, "set `token`"),
            (403, 50013, PermanentError, "Send Messages in Threads"),
            (503, 0, TemporaryError, "HTTP 503"),
        ],
    )
    async def test_refusals_become_the_contracts_errors(self, status, code, kind, advice):
        async with self.running() as bench:
            message = await bench.hear()
            bench.driver.fake.faults.append(bench.driver.fake.error(status, code, "No"))
            with pytest.raises(kind, match=advice):
                await bench.reply(message, "hello")
            with pytest.raises(PermanentError, match="not a Discord id"):
                await bench.send("send_message", message, chat_id="../users/@me", text="hello")

    async def test_a_send_cancelled_in_a_global_limit_blocks_no_other(self, caplog):
        async with self.running() as bench:
            message = await bench.hear()
            bench.driver.fake.throttle(25, is_global=True)
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(bench.send, "send_typing", message)
                await eventually(lambda: "Global rate limit" in caplog.text, "the limit")
                tasks.cancel_scope.cancel()
            await bench.converse()

    async def test_a_file_is_fetched_by_a_new_address_and_only_from_discord(self):
        async with self.running() as bench, FakeDiscord() as elsewhere:
            fake, file = bench.driver.fake, bench.driver.sample_file
            message = await bench.hear("thread", file=file)
            offered = {"message": message, "attachment": message.attachments[0], "max_bytes": 10**6}
            fake.signature = "renewed"
            assert await bench.call("fetch_attachment", **offered) == file.data
            fake.file_origin = elsewhere.url
            with pytest.raises(AttachmentRefused, match="own hosts"):
                await bench.call("fetch_attachment", **offered)

    async def test_no_text_or_signed_address_reaches_a_log(self, caplog):
        caplog.set_level(logging.DEBUG)
        async with self.running() as bench:
            message = await bench.hear(file=bench.driver.sample_file)
            await bench.reply(message, "confidential")
            await bench.call(
                "fetch_attachment", message=message, attachment=message.attachments[0], max_bytes=10**6
            )
            assert "Dispatching event" in caplog.text
            for private in (message.content, "confidential", bench.driver.fake.signature):
                assert private not in caplog.text
        assert not logging.getLogger("discord.http").filters

    async def test_two_channels_in_one_process_keep_their_own_addresses(self):
        async with self.running() as one, self.running() as other:
            for bench in (one, other):
                await bench.converse()
                assert len(bench.driver.fake.sent) == 1


@pytest.mark.parametrize("settings", [{"token": Secret("Bot abc")}, {"api_url": "discord.com"}], ids=str)
def test_a_malformed_setting_is_named(settings):
    with pytest.raises(ValueError, match=f"^{next(iter(settings))} must"):
        Config(**{"token": Secret("abc")} | settings)
