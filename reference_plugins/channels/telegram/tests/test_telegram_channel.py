"""The conformance kit, and what is particular to Telegram, against the fake."""

import itertools
import logging
import time

import anyio
import pytest
from fake_telegram import DM, GROUP, MAX_DOWNLOAD_BYTES, TOKEN, TOPIC, Refusal
from telegram_driver import open_driver

from channel_router_telegram import Config
from channel_sdk import Attachment, AttachmentRefused, FatalError, PermanentError, Secret, TemporaryError
from channel_sdk.testing import ChannelConformance, eventually
from channel_sdk.testing.proxy import FakeProxy

SECRET_PART = TOKEN.partition(":")[2]


class TestTelegram(ChannelConformance):
    plugin = "telegram"
    open_driver = staticmethod(open_driver)

    async def test_token_reaches_no_log_record_of_any_library(self, caplog):
        caplog.set_level(logging.DEBUG)
        async with self.running() as bench:
            message = await bench.hear(file=Attachment("a.txt", "text/plain", b"in"))
            await bench.call("fetch_attachment", attachment=message.attachments[0], max_bytes=2)
            await bench.send("send_attachment", message, attachment=Attachment("b.txt", "text/plain", b"out"))
            bench.driver.fake.redirects = True
            with pytest.raises(PermanentError, match="301") as refusal:
                await bench.reply(message, "hi")
        assert "/sendDocument" in caplog.text
        assert SECRET_PART not in repr([refusal.value, *map(vars, caplog.records)])

    async def test_history_is_skipped_but_what_came_during_an_outage_is_not(self):
        async with self.bench() as bench:
            fake = bench.driver.fake
            fake.post(text="history", date=int(time.time()) - 600)
            async with bench.serving():
                await eventually(lambda: not fake.updates, "the history to be acknowledged")
            assert not bench.emitted
            # The first start now lies an hour back.
            [(key, first_start)] = (await bench.host.storage.items()).items()
            await bench.host.storage.set(key, first_start - 3600)
            for text in ("one", "two", "three"):
                fake.post(text=text, date=int(time.time()) - 600)
            async with bench.serving():
                await eventually(lambda: not fake.updates, "the backlog to be acknowledged")
            assert [message.content for message in bench.emitted] == ["one", "two", "three"]

    async def test_start_neither_polls_nor_stores(self):
        async with self.bench() as bench, self.create(bench.driver.settings, bench.host).started():
            assert not bench.driver.fake.is_polled
            assert not await bench.host.storage.items()

    async def test_update_ids_may_start_anew_after_a_quiet_time(self, monkeypatch):
        monkeypatch.setattr("channel_router_telegram._channel.POLL_SECONDS", 0)
        async with self.running() as bench:
            fake = bench.driver.fake
            await bench.hear()
            fake.calls.clear()
            await eventually(lambda: len(fake.calls) > 2, "empty polls")
            fake.update_ids = itertools.count(5)
            await bench.hear()

    @pytest.mark.parametrize("privacy_mode", [True, False])
    async def test_privacy_mode_is_warned_of(self, privacy_mode, caplog):
        async with self.bench() as bench:
            bench.driver.fake.privacy_mode = privacy_mode
            async with bench.serving():
                assert ("/setprivacy" in caplog.text) == privacy_mode

    async def test_a_webhook_is_reported_at_start(self):
        async with self.bench() as bench:
            bench.driver.fake.webhook_url = "https://example.org/hook"
            with pytest.raises(FatalError, match="deleteWebhook"):
                async with self.create(bench.driver.settings).started():
                    pass

    async def test_a_second_poller_stops_the_channel(self):
        async def be_displaced(bench):
            async with bench.serving():
                await bench.driver.fake.on_getUpdates(timeout=50)

        async with self.bench() as bench:
            with pytest.raises(FatalError, match="another program"):
                await be_displaced(bench)

    async def test_a_failed_poll_is_repeated(self):
        async with self.bench() as bench:
            bench.driver.fake.refusals["getUpdates"] = [Refusal(502, "Bad Gateway")]
            async with bench.serving():
                await bench.hear()

    async def test_a_silent_link_ends_in_a_temporary_error(self, monkeypatch):
        monkeypatch.setattr("channel_router_telegram._channel.MAX_FAILED_POLLS", 1)
        monkeypatch.setattr("channel_router_telegram._api.SILENCE_SECONDS", 1.5)
        async with self.bench() as bench:
            bench.driver.fake.is_silent = True
            channel = self.create(bench.driver.settings)
            async with channel.started():
                with pytest.raises(TemporaryError, match="ReadTimeout"):
                    await channel.call("run", emit=None)

    async def test_a_message_that_emit_refuses_does_not_hold_up_the_next(self):
        offered = []

        async def emit(*messages, values=None, ttl=None):
            texts = [message.content for message in messages]
            if "odd" not in texts or len(texts) == 1:  # a refused page is offered again, one by one
                offered.extend(texts)
            if "odd" in texts:
                raise ValueError("sender_name must be text")

        async with self.bench() as bench:
            fake, channel = bench.driver.fake, self.create(bench.driver.settings)
            async with channel.started(), anyio.create_task_group() as tasks:
                tasks.start_soon(lambda: channel.call("run", emit=emit))
                await bench.driver.wait_until_listening()
                for text in ("odd", "sound"):
                    fake.post(text=text)
                await eventually(lambda: offered == ["odd", "sound"], "both messages")
                tasks.cancel_scope.cancel()

    async def test_a_page_of_updates_is_one_commit(self):
        async with self.bench() as bench:
            async with bench.serving():
                pass
            for text in "abc":
                bench.driver.fake.post(text=text)
            async with bench.serving():
                await eventually(lambda: bench.commits, "a commit")
            assert [message.content for message in bench.commits[0].messages] == list("abc")

    async def test_notices_and_nonsense_are_passed_over(self, caplog):
        async with self.running() as bench:
            fake = bench.driver.fake
            fake.post(GROUP, new_chat_title="Ops 2")
            fake.push(edited_message={"text": "in no chat"})
            fake.push(message={"date": int(time.time()), "text": "in no chat"})
            fake.push(message=None)
            heard = await bench.hear()
            assert bench.emitted == [heard]
            assert caplog.text.count("skipped an unreadable update") == 3

    async def test_an_answer_to_an_edit_quotes_the_edited_message(self):
        async with self.running() as bench:
            said = await bench.say("before", "group")
            await bench.driver.edit_said(said, "after")
            edit = await bench.arrival("after")
            await bench.reply(edit, "answer")
            [sent] = bench.driver.fake.sent
            assert sent["parameters"]["reply_parameters"]["message_id"] == int(said.id)

    @pytest.mark.parametrize("no_proxy", ["", "127.0.0.1"])
    async def test_every_call_honours_the_proxy_variables(self, no_proxy, monkeypatch):
        async with self.bench() as bench, FakeProxy(bench.driver.fake.port) as proxy:
            proxy.set_environment(monkeypatch, no_proxy)
            async with bench.serving():
                await bench.converse()
                [file] = (await bench.hear_file()).attachments
                await bench.call("fetch_attachment", attachment=file, max_bytes=10**6)
            proxy.expect_honoured(bench.driver.fake)

    async def test_sends_quote_only_in_groups_and_show_no_preview(self):
        async with self.running() as bench:
            in_dm, in_group = await bench.hear("dm"), await bench.hear("group")
            await bench.reply(in_dm, "https://example.org")
            await bench.reply(in_group, "https://example.org")
            to_dm, to_group = (sent["parameters"] for sent in bench.driver.fake.sent)
            assert "reply_parameters" not in to_dm
            assert to_group["reply_parameters"]["message_id"] == int(in_group.id)
            assert to_dm["link_preview_options"] == {"is_disabled": True}

    async def test_files_and_typing_go_to_the_topic(self):
        async with self.running() as bench:
            message, file = await bench.hear("thread"), Attachment("한 글.txt", "text/plain", b"out")
            await bench.send("send_typing", message)
            await bench.send("send_attachment", message, attachment=file)
            [seen] = await bench.driver.seen(message.chat_id)
            assert (seen.thread_id, seen.files) == (str(TOPIC), [file])
            assert dict(bench.driver.fake.calls)["sendChatAction"]["message_thread_id"] == TOPIC

    async def test_markup_that_telegram_refuses_arrives_unformatted(self):
        async with self.running() as bench:
            message = await bench.hear()
            message_id = await bench.send(
                "send_message", message, text="<q>a &lt; b</q> <code>@someone</code>"
            )
            [seen] = await bench.driver.seen(message.chat_id)
            assert (seen.text, seen.pings) == ("a < b @someone", [])
            link = '<a href="https://example.org/?a&amp;b">docs</a>'
            await bench.send("edit_message", message, message_id=message_id, text=f"<q>{link}</q>")
            assert (await bench.driver.seen(message.chat_id))[0].text == "docs (https://example.org/?a&b)"

    async def test_a_long_reply_with_code_arrives_whole(self):
        lines = [f"    if a < {number} and b: print('🚀')" for number in range(300)]
        async with self.running() as bench:
            await bench.reply(await bench.hear(), "```py\n{}\n```".format("\n".join(lines)))
            seen = await bench.driver.seen(str(DM["id"]))
            assert len(seen) > 1
            assert "\n".join(each.text for each in seen).splitlines() == lines

    async def test_a_burst_in_one_group_is_held_back(self, monkeypatch):
        async def no_sleep(deadline):
            pass

        async with self.running() as bench:
            message = await bench.hear("group")
            monkeypatch.setattr("anyio.sleep_until", no_sleep)
            for _ in range(20):
                await bench.call("send_message", **bench.address(message), text="hi")
            with pytest.raises(TemporaryError, match="waiting for the platform's rate limit"):
                await bench.call("send_message", **bench.address(message), text="hi")

    @pytest.mark.parametrize("chat_id", ["@some_channel", "", "12\n", "١٢"])
    async def test_a_chat_id_that_is_no_number_is_refused(self, chat_id):
        async with self.running() as bench:
            with pytest.raises(PermanentError, match="not a Telegram id"):
                await bench.call(
                    "send_message", chat_id=chat_id, text="hi", thread_id=None, reply_to=None, choices=()
                )

    async def test_a_file_that_bots_cannot_fetch_is_refused(self):
        async with self.running() as bench:
            message = await bench.hear(file=Attachment("big", "video/mp4", bytes(MAX_DOWNLOAD_BYTES + 1)))
            with pytest.raises(AttachmentRefused, match="20 MiB"):
                await bench.call("fetch_attachment", attachment=message.attachments[0], max_bytes=10**9)


@pytest.mark.parametrize("token", [SECRET_PART, f"bot{TOKEN}", f"{TOKEN}\n", f"{TOKEN}/x"])
def test_a_malformed_token_is_named_but_not_shown(token):
    with pytest.raises(ValueError, match="@BotFather") as refusal:
        Config(Secret(token))
    assert SECRET_PART not in repr(refusal.value)


def test_api_url_needs_a_scheme():
    with pytest.raises(ValueError, match="api_url"):
        Config(Secret(TOKEN), "api.telegram.org")
