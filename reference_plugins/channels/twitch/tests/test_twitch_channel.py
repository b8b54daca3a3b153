"""The conformance kit, and what is particular to Twitch, against the fake."""

import hashlib
import json
import logging
from datetime import UTC, datetime

import anyio
import pytest
from aiohttp import web
from fake_twitch import (
    CLIENT_ID,
    COSTREAMER,
    DELETION,
    MESSAGE,
    NAMES,
    OTHER_BOT,
    OUTSIDER,
    PURGE,
    REFRESH_TOKEN,
    STREAMER,
    USER,
    WHISPER,
    account,
    drop,
    frame,
    refusal,
)
from twitch_driver import open_driver

from channel_router_twitch import Config, _eventsub, _sender, manifest
from channel_sdk import FatalError, PermanentError, Quote, Secret, TemporaryError
from channel_sdk.testing import ChannelConformance, eventually, make_message
from channel_sdk.testing.proxy import FakeProxy

HOUR = 3600


async def send(bench, chat_id, text="hello", **offered):
    """One try, with no waiting."""
    return await bench.call(
        "send_message", **{"thread_id": None, "reply_to": None} | offered, chat_id=chat_id, text=text
    )


async def keep_alive(bench):
    await bench.driver.fake.links[0].send_json(frame("session_keepalive", {}))


async def until_run_raises():
    await eventually(lambda: False, "`run` to raise")


async def stopped_by(bench, **settings):
    """Return the error with which the channel stops for good."""
    with pytest.raises(FatalError) as raised:
        async with bench.serving(wait=False, **settings):
            await until_run_raises()
    return str(raised.value)


class TestTwitch(ChannelConformance):
    plugin = "twitch"
    open_driver = staticmethod(open_driver)

    # Tokens

    async def test_renewed_tokens_outlast_a_restart(self, caplog):
        caplog.set_level(logging.DEBUG)
        async with self.bench() as bench:
            fake = bench.driver.fake
            async with bench.serving():
                fake.access_tokens.clear()
                await bench.converse()
            async with bench.serving(wait=False):
                assert fake.renewals == 2
            fake.access_tokens.clear()
            async with bench.serving(wait=False):
                assert fake.renewals == 3
            tokens = fake.access_tokens | fake.refresh_tokens
            assert tokens <= set(bench.host.secrets)
            assert not any(token in caplog.text for token in tokens)

    async def test_copy_of_the_store_holds_no_token(self):
        async with self.running() as bench:
            fake = bench.driver.fake
            assert await bench.host.storage.items("tokens:")
            copy = json.dumps(await bench.host.storage.items())
            assert not any(
                token in copy for token in {REFRESH_TOKEN, *fake.access_tokens, *fake.refresh_tokens}
            )

    async def test_tokens_stored_in_the_clear_still_serve_and_are_encrypted(self):
        """The key and the value are those of release 0.2.0."""
        async with self.bench() as bench:
            fake, storage = bench.driver.fake, bench.host.storage
            fake.access_tokens, fake.refresh_tokens = {"stored-access"}, {"stored-refresh"}
            key = f"tokens:{hashlib.sha256(REFRESH_TOKEN.encode()).hexdigest()[:16]}"
            await storage.set(key, {"access": "stored-access", "refresh": "stored-refresh"})
            await storage.set(f"tokens:{'0' * 16}", {"access": "stored-older", "refresh": "stored-older"})
            async with bench.serving(wait=False):
                assert (fake.validations, fake.renewals) == (1, 0)
            assert "stored-" not in json.dumps(await storage.items())
            fake.access_tokens.clear()
            async with bench.serving(wait=False):
                assert (fake.validations, fake.renewals) == (2, 1)

    async def test_new_token_in_the_configuration_takes_over(self):
        async with self.bench() as bench:
            async with bench.serving():
                bench.driver.fake.access_tokens.clear()
                bench.driver.fake.refresh_tokens = {"second+refresh/token"}
            assert "`refresh_token`" in await stopped_by(bench)
            async with bench.serving(refresh_token="second+refresh/token"):
                await bench.converse()

    async def test_concurrent_sends_renew_once(self):
        async with self.running() as bench:
            bench.driver.fake.access_tokens.clear()
            async with anyio.create_task_group() as tasks:
                for chat_id in (STREAMER, f"whisper:{USER}", f"whisper:{OUTSIDER}"):
                    tasks.start_soon(send, bench, chat_id)
            assert bench.driver.fake.renewals == 2

    async def test_token_that_another_process_renewed_is_picked_up(self):
        async with self.running() as bench:
            bench.driver.fake.access_tokens.clear()
            async with self.create(bench.driver.settings, bench.host).started(self.patience):
                pass
            await bench.converse()
            assert bench.driver.fake.renewals == 2

    @pytest.mark.parametrize("mishap", ["store fails", "send is cancelled"])
    async def test_renewed_token_is_not_lost(self, mishap):
        async with self.bench() as bench:
            fake, scope = bench.driver.fake, anyio.CancelScope()

            async def strike():
                if mishap == "store fails":
                    bench.host.storage.failing = True
                else:
                    scope.cancel()
                    await anyio.sleep(0.05)

            async with bench.serving():
                fake.access_tokens.clear()
                working, fake.before_renewal = fake.before_renewal, strike
                with scope:
                    await send(bench, f"whisper:{USER}")
                bench.host.storage.failing, fake.before_renewal = False, working
            async with bench.serving(wait=False):
                assert fake.renewals == 2

    async def test_token_is_validated_every_hour(self):
        async with self.running() as bench:
            fake = bench.driver.fake
            await bench.hear()
            assert fake.validations == 1
            fake.refusals["validate"].append(refusal(503, "down"))
            bench.host.advance(HOUR - 120)
            await keep_alive(bench)
            await bench.hear()
            assert (fake.validations, fake.refusals["validate"]) == (1, [])
            bench.host.advance(60)
            await keep_alive(bench)
            await bench.hear()
            assert fake.validations == 2

    async def test_public_application_needs_no_secret(self):
        async with self.bench() as bench:
            bench.driver.fake.client_secret = None
            settings = {k: v for k, v in bench.driver.settings.items() if k != "client_secret"}
            async with self.create(settings, bench.host).started(self.patience):
                assert bench.driver.fake.validations == 1

    async def test_mistake_is_explained_at_start(self):
        async with self.bench() as bench:
            assert "`client_secret`" in await stopped_by(bench, client_secret="wrongsecret0123")
            assert "no channel named nobody" in await stopped_by(bench, rooms=["nobody"])
            bench.driver.fake.scopes.remove("user:manage:whispers")
            assert "`whispers = false`" in await stopped_by(bench)
            async with bench.serving(whispers=False):
                with pytest.raises(PermanentError, match="whispers are off"):
                    await send(bench, f"whisper:{USER}")
            bench.driver.fake.scopes.remove("user:write:chat")
            assert "lacks user:write:chat" in await stopped_by(bench, whispers=False)

    # Proxies

    @pytest.mark.parametrize("no_proxy", ["", "127.0.0.1"])
    async def test_every_call_honours_the_proxy_variables(self, monkeypatch, caplog, no_proxy):
        caplog.set_level(logging.DEBUG)
        async with self.bench() as bench, FakeProxy((fake := bench.driver.fake).port) as proxy:
            proxy.set_environment(monkeypatch, no_proxy, prefix="http://bot:proxy-password@")
            async with bench.serving():
                await bench.converse()
            proxy.expect_honoured(fake)
            assert proxy.client_ports <= fake.client_ports
        assert "proxy-password" not in caplog.text

    # The socket

    async def test_hand_over_loses_nothing_and_subscribes_to_nothing(self):
        async with self.running() as bench:
            fake = bench.driver.fake
            [old] = fake.sessions
            subscriptions, words = list(old.subscriptions), [f"word{n}" for n in range(101)]

            async def talk_on_the_old_socket():
                for word in words[:-1]:
                    await fake.chat(word)

            fake.before_hand_over = talk_on_the_old_socket
            await fake.hand_over()
            await eventually(lambda: not old.subscriptions, "the new socket")
            await fake.chat(words[-1])
            await bench.arrival(words[-1])
            assert [message.content for message in bench.emitted] == words
            await eventually(lambda: len(fake.sessions) == 1, "the old socket to close")
            assert fake.sessions[0].subscriptions == subscriptions

    async def test_failed_hand_over_keeps_what_came_and_starts_afresh(self):
        async with self.bench() as bench:
            fake = bench.driver.fake
            fake.before_hand_over = lambda: fake.chat("meanwhile")

            async def hand_over_to_nowhere():
                async with bench.serving():
                    await fake.hand_over("expired")
                    await until_run_raises()

            with pytest.raises(AssertionError, match=r"TemporaryError.*4007"):
                await hand_over_to_nowhere()
            assert bench.emitted_with("meanwhile")

    async def test_silent_link_is_noticed(self, monkeypatch):
        monkeypatch.setattr(_eventsub, "KEEPALIVE_GRACE", 0)
        async with self.bench() as bench:
            bench.driver.fake.keepalive = 0.2
            with pytest.raises(AssertionError, match="TemporaryError: EventSub was silent"):
                async with bench.serving(wait=False):
                    await until_run_raises()

    async def test_subscription_is_tried_again(self):
        async with self.bench() as bench:
            bench.driver.fake.refusals["subscriptions"].append(refusal(503, "down"))
            async with bench.serving():
                await bench.hear()

    async def test_chat_that_is_closed_or_gone_disturbs_no_other(self, caplog):
        async with self.bench() as bench:
            bench.driver.fake.banned_in.add(COSTREAMER)
            async with bench.serving(rooms=["dev", "gone", "ops"]):
                await eventually(lambda: "the chat of dev" in caplog.text, "the ban to be logged")
                await bench.hear("group")
                await bench.driver.fake.revoke(STREAMER, "chat_user_banned")
                await bench.hear("dm")
            assert "the chat of ops (chat_user_banned)" in caplog.text
            assert "no channel named gone" in caplog.text
            assert "the chat of dev" in await stopped_by(bench, rooms=["dev"], whispers=False)

    @pytest.mark.parametrize(
        ("status", "advice"), [("authorization_revoked", "`refresh_token`"), ("version_removed", "update")]
    )
    async def test_revocation_stops_the_channel(self, status, advice):
        async def revoke():
            async with self.running() as bench:
                await bench.driver.fake.revoke(STREAMER, status)
                await until_run_raises()

        with pytest.raises(FatalError, match=advice):
            await revoke()

    # Receiving

    async def test_unknown_and_malformed_frames_are_skipped(self, caplog):
        async with self.running() as bench:
            fake = bench.driver.fake
            for text in ("{", "[]", '{"metadata": {"message_type": "novelty"}}'):
                await fake.links[0].send_str(text)
            await fake.notify(MESSAGE, account("broadcaster_user", STREAMER))
            await fake.chat("", message={"text": "a gif", "fragments": [{"type": "gif", "text": "a gif"}]})
            message = await bench.arrival("a gif")
            assert bench.emitted == [message]
            assert caplog.text.count("skipped an unreadable frame") == 3

    async def test_message_has_names_badges_and_twitchs_time(self):
        async with self.bench() as bench, bench.serving(bots=["TALLY"]):
            before = datetime.now(UTC)
            await bench.driver.fake.chat("hello @Mara", user_id=OTHER_BOT, badges=["moderator"])
            message = await bench.arrival("hello")
        assert (message.sender_name, message.chat_name) == ("Tally", "ops")
        assert (message.is_bot, message.mentions_bot) == (True, False)
        assert message.metadata == {"sender_groups": [f"{STREAMER}:moderator"]}
        assert before <= message.timestamp <= datetime.now(UTC)

    async def test_reply_to_the_bot_is_a_mention_in_the_same_conversation(self):
        async with self.running() as bench:
            question = await bench.hear("group")
            answer_id = await bench.send("send_message", question, text="an answer")
            await bench.driver.fake.chat("", parent_id=answer_id, message={"text": "why", "fragments": []})
            message = await bench.arrival("why")
            assert (message.mentions_bot, message.quoted.content) == (True, "@mara an answer")
            assert (message.chat_id, message.thread_id) == (question.chat_id, None)
            assert bench.emitted == [question, message]

    async def test_command_can_be_told_from_the_mention(self):
        async with self.running() as bench:
            await bench.driver.fake.chat("!new", parent_id=await send(bench, STREAMER))
            await bench.driver.fake.chat("@CLAWIA !help")
            await bench.arrival("!help")
        assert [m.content.removeprefix(m.mention_text) for m in bench.emitted] == [" !new", " !help"]
        assert bench.manifest.reserves_slash

    async def test_shared_chat_gives_each_message_once(self):
        async with self.bench() as bench, bench.serving(rooms=["ops", "dev"]):
            fake = bench.driver.fake
            await eventually(lambda: fake.subscribed(PURGE, COSTREAMER), "the second chat")
            for source in (COSTREAMER, OUTSIDER):
                origin = account("source_broadcaster_user", source) | {"source_message_id": f"from-{source}"}
                for chat_id in (STREAMER, COSTREAMER):
                    await fake.chat(f"said at {NAMES[source]}", chat_id=chat_id, **origin)
            await bench.hear()
            heard = [(message.content, message.chat_id) for message in bench.emitted_with("said at")]
            assert heard == [("said at Dev", COSTREAMER), ("said at Guest", STREAMER)]

    async def test_what_moderators_remove_is_forgotten(self):
        async with self.running() as bench:
            about = account("broadcaster_user", STREAMER) | account("target_user", USER)
            await bench.driver.fake.notify(DELETION, about | {"message_id": "rude"})
            await bench.driver.fake.notify(PURGE, about)
            await bench.hear()
            assert bench.host.forgotten_messages == [(STREAMER, "rude")]
            assert bench.host.forgotten_senders == [(bench.host.id, USER)]

    async def test_quote_comes_with_the_event_and_is_no_mention(self):
        async with self.bench() as bench:
            fake = bench.driver.fake
            parent_id = (await fake.chat("ask @Clawia", user_id=OUTSIDER))["message_id"]
            async with bench.serving():
                await fake.chat("no", parent_id=parent_id)
                message = await bench.arrival("no")
        assert message.quoted == Quote("ask @Clawia", OUTSIDER, "Guest", parent_id)
        assert not message.mentions_bot

    async def test_malformed_quote_costs_only_itself(self):
        async with self.running() as bench:
            reply = {"parent_message_id": "p", "parent_message_body": 5, "thread_message_id": "p"}
            await bench.driver.fake.chat("still heard", reply=reply | account("parent_user", OUTSIDER))
            assert (await bench.arrival("still heard")).quoted is None

    # Sending

    async def test_answer_in_a_thread_whose_first_message_is_deleted_goes_as_no_reply(self, monkeypatch):
        monkeypatch.setattr(_sender, "CHAT_GAP", 0)
        async with self.running() as bench:
            fake = bench.driver.fake
            root = await bench.hear("group")
            await fake.chat("is that so", parent_id=root.id)
            question = await bench.arrival("is that so")
            await fake.delete(root.id)
            with pytest.raises(PermanentError, match="cannot be replied to"):
                await bench.reply(root, "to what was deleted")
            await bench.reply(question, "it is")
            assert [seen.text for seen in await bench.driver.seen(STREAMER)] == ["it is"]

    async def test_operator_can_reply_to_a_message_by_its_id(self):
        async with self.running() as bench:
            message = await bench.hear("group")
            with pytest.raises(PermanentError, match="not the id of a Twitch message"):
                await send(bench, STREAMER, thread_id="two words")
            sent = await send(bench, STREAMER, thread_id=message.id)
            assert bench.driver.fake.events[sent]["reply"]["parent_message_id"] == message.id

    async def test_whisper_never_lands_in_a_public_chat(self):
        async with self.running() as bench:
            await bench.driver.fake.whisper("private", STREAMER)
            await bench.reply(await bench.arrival("private"), "a secret")
            with pytest.raises(PermanentError, match="whisper:ID"):
                await send(bench, USER)
            assert (bench.driver.fake.whispers, bench.driver.fake.events) == ([(STREAMER, "a secret")], {})

    async def test_whispers_alone_need_no_chat_scopes(self):
        async with self.bench() as bench:
            bench.driver.fake.scopes, bench.driver.last_subscription = ["user:manage:whispers"], (WHISPER,)
            async with bench.serving(rooms=[]):
                await bench.converse()

    async def test_long_texts_are_never_cut_by_twitch(self, monkeypatch):
        monkeypatch.setattr(_sender, "CHAT_GAP", _sender.CHAT_GAP / 3)
        async with self.bench() as bench:
            bench.driver.fake.chat_gap /= 3
            async with bench.serving():
                await bench.reply(await bench.hear("group"), "🚀" * 500)
                limits = await bench.call("reply_limits", chat_id=f"whisper:{OUTSIDER}", reply_to=None)
                assert (limits, bench.manifest.max_message_length) == (None, 500)
            # At once, so that the fake would notice two messages in a second.
            async with bench.serving(wait=False):
                await bench.reply(make_message(chat_id=STREAMER, id=None), "🚀")
            assert "".join(seen.text for seen in await bench.driver.seen(STREAMER)) == "🚀" * 501

    async def test_twenty_first_message_waits_even_after_a_restart(self, monkeypatch):
        chats = {str(3000 + n): f"chat{n}" for n in range(21)}
        for chat_id, login in chats.items():
            monkeypatch.setitem(NAMES, chat_id, login)
        *first, last = chats
        async with self.bench() as bench:
            bench.driver.fake.clock = lambda: bench.host.now().timestamp()
            async with (
                bench.serving(wait=False, rooms=list(chats.values())),
                anyio.create_task_group() as tasks,
            ):
                for chat_id in first:
                    tasks.start_soon(send, bench, chat_id)
            async with bench.serving(wait=False, rooms=[chats[last]]):
                bench.host.advance(29)
                with pytest.raises(TemporaryError, match="rate limit") as raised:
                    await send(bench, last)
                bench.host.advance(raised.value.retry_after + 0.001)
                await send(bench, last)
            assert len(bench.driver.fake.events) == 21

    @pytest.mark.parametrize(
        ("answer", "error", "words"),
        [
            (lambda: drop("msg_rejected"), PermanentError, "msg_rejected"),
            (lambda: drop("msg_duplicate"), TemporaryError, "msg_duplicate"),
            (lambda: web.json_response({"data": []}), TemporaryError, "did not say"),
            (lambda: web.Response(), TemporaryError, "`api_url`"),
            (lambda: refusal(403, "not permitted"), PermanentError, "not permitted"),
            (lambda: refusal(422, "too large"), PermanentError, "too large"),
            (lambda: refusal(500, "oops"), TemporaryError, "oops"),
            (lambda: refusal(401, "Invalid OAuth token"), FatalError, "`refresh_token`"),
        ],
    )
    async def test_message_that_was_not_posted_raises(self, answer, error, words):
        async with self.running() as bench:
            bench.driver.fake.refusals["messages"] += [answer(), answer()]
            with pytest.raises(error, match=words):
                await send(bench, STREAMER)

    async def test_missing_phone_fails_only_the_whisper(self):
        async with self.running() as bench:
            answer = refusal(401, "the sender does not have a verified phone number")
            bench.driver.fake.refusals["whispers"].append(answer)
            with pytest.raises(PermanentError, match="verify a phone"):
                await send(bench, f"whisper:{USER}")
            assert bench.driver.fake.renewals == 1


@pytest.mark.parametrize("command", ["/ban mara", ".me waves", "!so mara"])
@pytest.mark.parametrize("before", ["", "\n ", "\u200b", "\x01", "x" * 499 + " ", "x" * 500])
@pytest.mark.parametrize("form", ["{}", "`{}`", "**{}**"])
def test_no_piece_starts_a_command(command, before, form):
    markup = manifest().markup
    for pieces in (
        markup.render(before + form.format(command), 500, "codepoints"),
        markup.render_literal(before + command, 500, "codepoints"),
    ):
        assert command.split()[0] in "".join(piece.text for piece in pieces)
        assert all(len(piece.text) <= 500 for piece in pieces)
        assert not any(piece.text.lstrip(" \u200b").startswith(tuple("/.!\x01")) for piece in pieces)


@pytest.mark.parametrize(
    "mistake",
    [
        {"client_id": "two words"},
        {"refresh_token": Secret("token\n")},
        {"rooms": ("#ops",)},
        {"rooms": ("ops",) * 100},
        {"rooms": (), "whispers": False},
        {"eventsub_url": "https://example.org"},
    ],
)
def test_mistaken_setting_is_named(mistake):
    with pytest.raises(ValueError, match=f"^{next(iter(mistake))} must be"):
        Config(**{"client_id": CLIENT_ID, "refresh_token": Secret("token")} | mistake)
