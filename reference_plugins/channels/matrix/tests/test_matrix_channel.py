"""The channel against Synapse."""

import hashlib
import os
import ssl

import anyio
import pytest
import trustme
from aiohttp import web
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from matrix_driver import open_driver
from matrix_people import Person, SecretChat, decode, encode
from matrix_server import MAX_UPLOAD_BYTES, Proxy

from channel_sdk import (
    Attachment,
    AttachmentRefused,
    FatalError,
    InboundAttachment,
    PermanentError,
    TemporaryError,
)
from channel_sdk.testing import ChannelConformance, eventually, make_message
from channel_sdk.testing.proxy import FakeProxy


def texts(bench):
    return [message.content for message in bench.emitted]


def aes_ctr(key, iv, data):
    return Cipher(algorithms.AES(key), modes.CTR(iv)).encryptor().update(data)


async def secret_chat(driver):
    return await SecretChat(driver.mara, driver.bot, await driver.room()).begin()


async def chat_that_waits_for_a_key(bench, caplog):
    chat = await secret_chat(bench.driver)
    async with bench.serving():
        await chat.send("early")
        await eventually(lambda: "No key yet" in caplog.text, "the warning")
        await bench.wait_until_listening()
    return chat


class TestMatrix(ChannelConformance):
    plugin = "matrix"
    open_driver = staticmethod(open_driver)

    async def start(self, settings, host=None):
        async with self.create(settings, host).started():
            pass

    async def test_history_is_not_answered_and_a_gap_is_filled_once(self, monkeypatch):
        monkeypatch.setattr("channel_router_matrix._sync.PAGE_SIZE", 2)
        async with self.bench() as bench:
            await bench.say("history")
            async with bench.serving():
                await bench.say("first")
                await bench.arrival("first")
                await bench.wait_until_listening()
            missed = [f"missed {number}" for number in range(7)]
            for text in missed:
                await bench.say(text)
            await self.start(bench.driver.settings, bench.host)
            async with bench.serving():
                await bench.arrival(missed[-1])
            assert texts(bench) == ["first", *missed]

    async def test_a_sync_and_its_cursor_are_one_commit(self):
        async with self.bench() as bench:
            async with bench.serving():
                await bench.hear()
                await eventually(lambda: any(commit.messages for commit in bench.commits), "its commit")
            for text in "abc":
                await bench.say(text)
            bench.commits.clear()
            async with bench.serving():
                commit, *_ = await eventually(lambda: bench.commits, "a commit")
            assert [message.content for message in commit.messages] == list("abc")
            assert list(commit.values) == [f"since:{bench.driver.bot.id}"]

    async def test_a_missed_message_is_stored_before_its_redaction_is_passed_on(self):
        async def forget_message(_chat_id, _message_id):
            stored_by_then.extend(m.content for commit in bench.commits for m in commit.messages)

        async with self.bench() as bench:
            stored_by_then, bench.host.forget_message = [], forget_message
            async with bench.serving():
                old = await bench.hear("group")
            await bench.say("missed", "group")
            await bench.driver.mara.call("PUT", f"rooms/{old.chat_id}/redact/{old.id}/1", {})
            async with bench.serving():
                assert "missed" in await eventually(lambda: stored_by_then, "the redaction")

    async def test_only_an_allowed_user_can_invite(self, caplog):
        async with self.bench() as bench:
            bot, mara = bench.driver.bot, bench.driver.mara
            bench.host.allow_from = [mara.id]
            stranger = await Person.register(mara.http, "stranger")
            await stranger.create_room(bot)
            async with bench.serving():
                await eventually(lambda: f"{stranger.id} is not in allow_from" in caplog.text, "the refusal")
                bench.driver.proxy.refusals["/join/"] = web.Response(status=502)
                room = await mara.create_room(name="Ops")
                await mara.send(room, "before the bot came")
                await mara.call("POST", f"rooms/{room}/invite", {"user_id": bot.id})
                await eventually(lambda: "Could not answer" in caplog.text, "the first try")
            async with bench.serving():
                assert (await bot.call("GET", "joined_rooms"))["joined_rooms"] == [room]
                await mara.send(room, "welcome")
                assert (await bench.arrival("welcome")).chat_name == "Ops"
            assert texts(bench) == ["welcome"]

    async def test_replies_edits_redactions_and_nonsense(self):
        async with self.running() as bench:
            mara, asked = bench.driver.mara, await bench.hear("group")
            room = asked.chat_id
            own = await bench.send("send_message", asked, text="answer", plain_text="answer")
            for body, relation in {
                "to the bot": {"m.in_reply_to": {"event_id": own}},
                "to oneself": {"m.in_reply_to": {"event_id": asked.id}},
                "to nothing": {"m.in_reply_to": {"event_id": "$gone"}},
                "edited": {"rel_type": "m.replace", "event_id": asked.id},
            }.items():
                await mara.send(room, {"msgtype": "m.text", "body": body, "m.relates_to": relation})
            await mara.send(room, {"algorithm": 5}, "m.room.encrypted")
            await mara.send(room, {"msgtype": "m.file", "body": "a file", "url": 5, "info": []})
            await mara.call("PUT", f"rooms/{room}/redact/{asked.id}/1", {})
            await bench.hear("group")
            heard = {m.content: m.mentions_bot for m in bench.emitted[1:-1]}
            assert heard == {"to the bot": True, "to oneself": False, "to nothing": False}
            assert bench.host.forgotten_messages == [(room, asked.id)]

    async def test_retry_after_a_restart_posts_once(self):
        async with self.bench() as bench:
            piece = {"text": "<b>once</b>", "plain_text": "once", "idempotency_key": "key"}
            async with bench.serving():
                message = await bench.hear()
                first = await bench.send("send_message", message, **piece)
            async with bench.serving():
                assert await bench.send("send_message", message, **piece) == first
            [event] = await bench.driver.mara.timeline(message.chat_id, bench.driver.bot)
            assert event["content"]["body"] == "once"

    async def test_replies_notify_in_a_dm_and_their_echo_is_not_emitted(self):
        async with self.bench() as bench:
            driver, piece = bench.driver, {"text": "answer", "plain_text": "answer"}
            for settings in ({}, {"notices": "always"}, {"notices": "never"}):
                async with bench.serving(**settings):
                    for place in ("dm", "group"):
                        await bench.send("send_message", await bench.hear(place), **piece)
            async with bench.serving():
                asked = await bench.hear("dm")
                own = await bench.send("send_message", asked, **piece)
                await bench.send("edit_message", asked, message_id=own, **piece)
                await bench.hear("dm")
            dm, group = [
                await driver.mara.timeline(await driver.room(p), driver.bot) for p in ("dm", "group")
            ]
            kinds = [[event["content"]["msgtype"][2:] for event in events] for events in (dm, group)]
            assert kinds == [["text", "notice", "text", "text", "text"], ["notice", "notice", "text"]]
            assert dm[-1]["content"]["m.new_content"]["msgtype"] == "m.text"
            notified = {
                each["event"]["event_id"]
                for each in (await driver.mara.call("GET", "notifications"))["notifications"]
            }
            assert [event["event_id"] in notified for event in dm[:2]] == [True, False]
            assert not bench.emitted_with("answer")

    async def test_sync_that_keeps_failing_is_left_to_the_router_and_loses_nothing(self, monkeypatch):
        monkeypatch.setattr("channel_sdk.Backoff.next_delay", lambda _: 0)
        async with self.bench() as bench:
            proxy = bench.driver.proxy

            async def serve_through_an_outage():
                async with bench.serving():
                    await bench.hear()
                    await bench.wait_until_listening()
                    proxy.is_down = True
                    await proxy.drop_links()
                    await anyio.sleep(bench.patience)

            with pytest.raises(AssertionError, match="TemporaryError: Syncing keeps failing"):
                await serve_through_an_outage()
            await bench.say("meanwhile")
            proxy.is_down = False
            async with bench.serving():
                await bench.arrival("meanwhile")

    async def test_locked_account_is_waited_for(self):
        async with open_driver() as driver:
            body = {"errcode": "M_USER_LOCKED", "soft_logout": True}
            driver.proxy.refusals["/whoami"] = web.json_response(body, status=401)
            with pytest.raises(TemporaryError, match="M_USER_LOCKED"):
                await self.start(driver.settings)

    async def test_every_request_honours_the_proxy_variables(self, monkeypatch, tmp_path):
        (tmp_path / "netrc").write_text("default login anonymous password guest")
        async with self.bench() as bench, FakeProxy(bench.driver.proxy.port) as forward:
            server, message = bench.driver.proxy, None
            monkeypatch.setenv("NETRC", f"{tmp_path}/netrc")
            for no_proxy in ("", "127.0.0.1"):
                forward.set_environment(monkeypatch, no_proxy)
                async with bench.serving():
                    message = message or await bench.hear_file()
                    await bench.call("fetch_attachment", attachment=message.attachments[0], max_bytes=10_000)
                    await bench.send("send_attachment", message, attachment=bench.driver.sample_file)
                    forward.expect_honoured(server)
                forward.requests.clear()

    async def test_https_proxy_alone_serves_https_and_its_password_stays_secret(self, monkeypatch, caplog):
        async with open_driver() as driver, FakeProxy() as forward:
            settings = driver.settings | {"server_url": f"https://127.0.0.1:{driver.proxy.port}"}
            forward.set_environment(monkeypatch, prefix="mara:hunter2@", https_only=True)
            monkeypatch.delenv("https_proxy")  # It would win over HTTPS_PROXY.
            with pytest.raises(TemporaryError, match="403") as refusal:
                await self.start(settings)
            assert forward.requests == [f"CONNECT 127.0.0.1:{driver.proxy.port} HTTP/1.1"]
            monkeypatch.setenv("HTTPS_PROXY", forward.url.replace("http://", "socks5://mara:hunter2@"))
            with pytest.raises(FatalError, match="NO_PROXY") as unsupported:
                await self.start(settings)
            assert "hunter2" not in f"{refusal.value} {unsupported.value} {caplog.text}"

    async def test_one_time_keys_outlast_a_lost_answer_and_are_renewed_when_no_count_comes(self):
        async def count():
            return (await bot.call("POST", "keys/upload", {}))["one_time_key_counts"]["signed_curve25519"]

        async with self.bench() as bench:
            bot, proxy = bench.driver.bot, bench.driver.proxy
            proxy.changes["/keys/upload"] = None
            with pytest.raises(TemporaryError):
                await self.start(bench.driver.settings)
            async with bench.serving():
                chat = await secret_chat(bench.driver)
                await chat.share_key()
                await chat.send("readable")
                await bench.arrival("readable")
            before = await count()
            proxy.changes["/sync"] = lambda body: body | {"device_one_time_keys_count": {}}
            async with bench.serving():
                assert await count() > before

    @pytest.mark.parametrize(
        ("rotation", "keys"),
        [({"rotation_period_msgs": 2, "rotation_period_ms": "1"}, 2), ({"rotation_period_ms": 0}, 3)],
    )
    async def test_room_key_is_changed_as_often_as_the_room_asks(self, rotation, keys):
        async with self.bench() as bench:
            chat = await SecretChat(bench.driver.mara, bench.driver.bot, await bench.driver.room()).begin(
                **rotation
            )
            async with bench.serving():
                await bench.reply(make_message(chat_id=chat.room), "a", "b", "c")
            assert [content["body"] for content in await chat.read()] == list("abc")
            events = await chat.person.timeline(chat.room, chat.bot)
            assert len({event["content"]["session_id"] for event in events}) == keys

    async def test_encrypted_chat_outlasts_a_restart(self):
        async with self.bench() as bench:
            await self.start(bench.driver.settings)
            chat = await secret_chat(bench.driver)
            async with bench.serving():
                pass
            await chat.share_key()
            await chat.send("while away")
            await self.start(bench.driver.settings, bench.host)
            async with bench.serving():
                await bench.reply(await bench.arrival("while away"), "one")
            async with bench.serving():
                await chat.send("again")
                await bench.reply(await bench.arrival("again"), "two")
            assert [content["body"] for content in await chat.read()] == ["one", "two"]

    async def test_longest_text_fits_an_encrypted_edit(self):
        async with self.running() as bench:
            message, chat = await bench.hear(), await secret_chat(bench.driver)
            text = "я" * (bench.manifest.max_message_length // 2)
            sent = await bench.send("send_message", message, text=text, plain_text=text)
            await bench.send("edit_message", message, message_id=sent, text=text, plain_text=text)
            first, edit = await chat.read()
            assert first["formatted_body"] == edit["m.new_content"]["formatted_body"] == text

    async def test_key_that_comes_late_opens_its_messages(self, caplog):
        async with self.bench() as bench:
            chat = await chat_that_waits_for_a_key(bench, caplog)
            await chat.share_key()
            await self.start(bench.driver.settings, bench.host)  # It takes the key, which opens only once.
            async with bench.serving():
                assert (await bench.arrival("early")).sender_id == chat.person.id

    @pytest.mark.parametrize(("is_listed", "kept"), [(False, 2), (True, 3)])
    async def test_strangers_keyless_messages_do_not_fill_the_store(self, monkeypatch, is_listed, kept):
        monkeypatch.setattr("channel_router_matrix._sync.MAX_AWAITED_KEYS", 2)
        async with self.running() as bench:
            chat = await secret_chat(bench.driver)
            bench.host.allow_from = [chat.person.id] if is_listed else []
            for _ in range(3):
                chat.change_key()
                await chat.send("unreadable")
            await bench.hear()
            assert len(await bench.host.storage.items("locked:")) == kept

    async def test_forgotten_rooms_messages_are_not_opened_by_a_late_key(self, caplog):
        async with self.bench() as bench:
            chat = await chat_that_waits_for_a_key(bench, caplog)
            words = await self.create(bench.driver.settings, bench.host).call("forget", chat_id=chat.room)
            assert words == "erased 1 of the ids of messages that wait for a key"
            async with bench.serving():
                await chat.share_key()
                await chat.send("late")
                await bench.arrival("late")
            assert texts(bench) == ["late"]

    async def test_no_plain_text_even_before_the_sync_shows_encryption(self):
        async with self.running() as bench:
            bench.store = anyio.sleep_forever
            message = await bench.hear()
            chat = await secret_chat(bench.driver)
            await bench.reply(message, "secret")
            assert [content["body"] for content in await chat.read()] == ["secret"]

    async def test_nothing_is_sent_until_its_key_was_delivered(self):
        async with self.running() as bench:
            message, chat = await bench.hear(), await secret_chat(bench.driver)
            for step in ("/keys/claim", "/sendToDevice/"):
                bench.driver.proxy.refusals[step] = web.Response(status=502)
                with pytest.raises(TemporaryError):
                    await bench.reply(message, "unreadable")
            await bench.reply(message, "readable")
            assert [content["body"] for content in await chat.read()] == ["readable"]

    async def test_state_inside_an_encrypted_event_is_not_believed(self):
        async with self.running() as bench:
            chat = await secret_chat(bench.driver)
            await chat.share_key()
            claim = {"membership": "join"}
            await chat.send(claim, "m.room.member", state_key="@outsider:localhost")
            await chat.send("still two of us")
            assert not (await bench.arrival("still two")).is_group

    async def test_files_are_encrypted_both_ways(self):
        async with self.running() as bench:
            chat, file = await secret_chat(bench.driver), bench.driver.sample_file
            key, iv = os.urandom(32), os.urandom(8) + bytes(8)
            sealed = aes_ctr(key, iv, file.data)
            jwk = {"kty": "oct", "alg": "A256CTR", "key_ops": ["encrypt", "decrypt"], "ext": True}
            secrets = {
                "v": "v2",
                "url": await chat.person.upload(sealed),
                "key": jwk | {"k": encode(key).replace("+", "-").replace("/", "_")},
                "iv": encode(iv),
                "hashes": {"sha256": encode(hashlib.sha256(sealed).digest())},
            }
            await chat.share_key()
            await chat.send({"msgtype": "m.file", "body": "caption", "filename": "a.pdf", "file": secrets})
            message = await bench.arrival("caption")
            [inbound] = message.attachments
            assert await bench.call("fetch_attachment", attachment=inbound, max_bytes=10_000) == file.data
            inbound.ref["url"] = await chat.person.upload(b"swapped")
            with pytest.raises(AttachmentRefused, match="hash"):
                await bench.call("fetch_attachment", attachment=inbound, max_bytes=10_000)

            await bench.send("send_attachment", message, attachment=file)
            [content] = await chat.read()
            sealed = await chat.person.download(content["file"]["url"])
            key, iv = decode(content["file"]["key"]["k"]), decode(content["file"]["iv"])
            assert sealed != file.data == aes_ctr(key, iv, sealed)

    async def test_bad_files_are_refused(self):
        async with self.running() as bench:
            for url in ("mxc://../config", "mxc://localhost/a/../b", bench.driver.proxy.url):
                file = InboundAttachment("a", "text/plain", ref={"url": url})
                with pytest.raises(AttachmentRefused, match="mxc"):
                    await bench.call("fetch_attachment", attachment=file, max_bytes=100)
            large = Attachment("a.bin", "application/octet-stream", bytes(MAX_UPLOAD_BYTES + 1))
            with pytest.raises(PermanentError, match=r"limit|M_TOO_LARGE"):
                await bench.send("send_attachment", await bench.hear(), attachment=large)

    async def test_mistakes_name_their_setting(self, tmp_path):
        async with open_driver() as driver:
            await self.start(driver.settings)
            with pytest.raises(FatalError, match="not in `key_folder`"):
                await self.start(driver.settings | {"key_folder": str(tmp_path)})
            with pytest.raises(FatalError, match="`server_url`"):
                await self.start(driver.settings | {"server_url": f"{driver.proxy.url}/element"})
            untrusted = Proxy(driver.bot.http)
            untrusted.ssl_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            trustme.CA().issue_cert("127.0.0.1").configure_cert(untrusted.ssl_context)
            async with untrusted:
                with pytest.raises(FatalError, match="certificate"):
                    await self.start(driver.settings | {"server_url": untrusted.url})

    async def test_garbled_ciphertext_does_not_stop_the_sync(self):
        async with self.running() as bench:
            bot, chat = bench.driver.bot, await secret_chat(bench.driver)
            await chat.share_key()
            await chat.send_bytes(b"\xff")
            await chat.send_bytes(b"[]")
            curve = (await chat.bot_keys())[f"curve25519:{bot.device}"]
            await chat.send_to_bot(curve, 0, b"not a message")
            await chat.send("readable")
            await bench.arrival("readable")
            assert texts(bench) == ["readable"]

    async def test_member_whose_join_was_redacted_still_makes_a_group(self):
        async with self.bench() as bench:
            mara, room = bench.driver.mara, await bench.driver.room()
            jun = await Person.register(mara.http, "jun")
            await mara.call("PUT", f"rooms/{room}/state/m.room.join_rules", {"join_rule": "public"})
            await jun.call("POST", f"join/{room}", {})
            [join] = [e for e in await jun.call("GET", f"rooms/{room}/state") if e["state_key"] == jun.id]
            await jun.call("PUT", f"rooms/{room}/redact/{join['event_id']}/1", {})
            async with bench.serving():
                assert (await bench.hear()).is_group
