"""The conformance kit, and what is particular to Mattermost, against the fake."""

import base64
import json
import logging

import anyio
import pytest
from fake_mattermost import BOT, DM, GROUP, OTHER_BOT, SIDE, TEAM, TOKEN, USER
from mattermost_driver import open_driver

from channel_router_mattermost import Config
from channel_sdk import Attachment, FatalError, PermanentError, Secret, TemporaryError
from channel_sdk.testing import ChannelConformance, eventually
from channel_sdk.testing.proxy import FakeProxy

RECEIVER = "channel_router_mattermost._receiver"


def contents(bench):
    return [message.content for message in bench.emitted]


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("channel_sdk.Backoff.next_delay", lambda _: 0)


class TestMattermost(ChannelConformance):
    plugin = "mattermost"
    open_driver = staticmethod(open_driver)

    async def test_a_dropped_socket_is_resumed_without_a_catch_up(self):
        async with self.running() as bench:
            fake = bench.driver.fake
            await fake.post("before")
            await bench.arrival("before")
            connections = list(fake.resumable)
            await bench.driver.drop_link()
            fake.requests.clear()
            await fake.post("meanwhile")
            await bench.arrival("meanwhile")
            assert (list(fake.resumable), fake.requests) == (connections, ["/users/me"])
            assert contents(bench) == ["before", "meanwhile"]

    @pytest.mark.parametrize("count", [3, 250], ids=["server restarted", "gap too long"])
    async def test_posts_are_caught_up_on_in_order_where_resuming_fails(self, count):
        async with self.running() as bench:
            fake = bench.driver.fake
            first = await bench.hear()
            await bench.driver.drop_link()
            if count == 3:
                fake.resumable.clear()
            texts = [f"missed {number}." for number in range(count)]
            for number, text in enumerate(texts):
                await fake.post(text, SIDE if number % 10 == 1 else GROUP)
            last = await bench.arrival(texts[-1])
            assert contents(bench) == [first.content, *texts]
            assert (last.sender_name, last.chat_name, last.is_group) == ("test.user", "Ops", True)

    async def test_each_page_of_posts_and_its_cursor_are_one_commit(self):
        async with self.bench() as bench:
            async with bench.serving():
                pass
            for number in range(150):
                await bench.driver.fake.post(f"missed {number}.")
            async with bench.serving():
                await bench.arrival("missed 149.")
                await bench.hear()
                await eventually(lambda: len(bench.commits) == 3, "three commits")
            assert [len(commit.messages) for commit in bench.commits] == [100, 50, 1]
            for commit in bench.commits:
                assert commit.values[f"cursor:{BOT}"]["recent_ids"][-1] == commit.messages[-1].id

    async def test_a_post_whose_commit_failed_comes_again(self):
        async def fail_once():
            bench.store = working
            raise TemporaryError("the store is failing")

        async with self.running() as bench:
            working, bench.store = bench.store, fail_once
            await bench.driver.fake.post("once more")
            [commit] = await eventually(lambda: bench.commits, "a commit")
            assert [message.content for message in commit.messages] == ["once more"]

    async def test_history_is_skipped_but_what_came_during_an_outage_is_not(self):
        async with self.bench() as bench:
            fake = bench.driver.fake
            history = await fake.post("history")
            async with bench.serving():
                pass
            await fake.post("@clawia outage", root_id=history["id"])
            async with bench.serving():
                assert (await bench.arrival("outage")).mentions_bot
            assert contents(bench) == ["@clawia outage"]

    async def test_a_catch_up_finds_a_post_that_was_published_late_and_repeats_none(self):
        async with self.bench() as bench:
            fake = bench.driver.fake
            bench.host.advance(3600)
            async with bench.serving():
                old = await fake.post("old")
                await fake.post("newer", create_at=old["create_at"] + 60_000)
                await fake.publish("post_deleted", {"post": json.dumps(old)})
                await eventually(lambda: bench.host.forgotten_messages, "the cursor to be stored")
            bench.emitted.clear()
            await fake.post("published late", create_at=old["create_at"] + 59_000)
            await fake.post("newest", create_at=old["create_at"] + 61_000)
            async with bench.serving():
                await bench.arrival("newest")
            assert contents(bench) == ["published late", "newest"]

    async def test_a_post_that_is_dated_ahead_hides_no_gap(self):
        async with self.bench() as bench:
            async with bench.serving():
                await bench.driver.fake.post("ahead", create_at=4_000_000_000_000)
                await bench.hear()
            await bench.driver.fake.post("missed")
            async with bench.serving():
                assert await bench.arrival("missed")

    @pytest.mark.parametrize(
        "notice",
        [
            {"type": "system_add_to_channel", "props": {"addedUserId": BOT}},
            {"type": "system_add_to_team", "props": {"addedUserId": BOT}},
            {"type": "system_join_channel", "user_id": BOT},
            {"type": "system_join_team", "user_id": BOT},
        ],
    )
    async def test_what_was_said_before_the_bot_joined_is_history(self, notice):
        async with self.bench() as bench:
            fake = bench.driver.fake
            async with bench.serving():
                pass
            await fake.post("before", SIDE)
            await fake.post("added", SIDE, **notice)
            await fake.post("after", SIDE)
            async with bench.serving():
                await bench.arrival("after")
            assert contents(bench) == ["after"]

    async def test_a_catch_up_has_a_limit_and_says_so(self, monkeypatch, caplog):
        monkeypatch.setattr("channel_router_mattermost._history.PAGE_POSTS", 1)
        async with self.bench() as bench:
            async with bench.serving():
                pass
            for letter in "abcdefg":
                await bench.driver.fake.post(letter)
            async with bench.serving():
                await bench.arrival("g")
            assert contents(bench) == list("cdefg")
            assert "last 5 posts only" in caplog.text

    async def test_a_short_page_does_not_end_a_catch_up(self, monkeypatch):
        monkeypatch.setattr("channel_router_mattermost._history.PAGE_POSTS", 2)
        async with self.bench() as bench:
            async with bench.serving():
                pass
            posts = [await bench.driver.fake.post(letter) for letter in "abcd"]
            bench.driver.fake.withheld.add(posts[2]["id"])
            async with bench.serving():
                await bench.arrival("d")
            assert contents(bench) == list("abd")

    async def test_the_bots_echo_is_not_emitted_but_moves_the_cursor_and_can_be_replied_to(self):
        async with self.running() as bench:
            fake, question = bench.driver.fake, await bench.hear("group")
            await bench.reply(question, "at noon")
            [echo] = fake.sent
            await eventually(lambda: len(bench.commits) == 2, "the cursor")
            assert bench.commits[1].values[f"cursor:{BOT}"]["recent_ids"][-1] == echo["id"]
            await fake.post("why?", root_id=echo["id"])
            reply = await bench.arrival("why?")
            assert (bench.emitted, reply.mentions_bot) == ([question, reply], True)
            assert (await bench.fetch(reply, echo["id"])).content == "at noon"

    async def test_a_command_can_follow_the_mention(self):
        async with self.running() as bench:
            await bench.driver.fake.post("@clawia !new")
            assert (await bench.arrival("!new")).mention_text == "@clawia"
            assert bench.manifest.reserves_slash

    @pytest.mark.parametrize("no_proxy", ["", "127.0.0.1"])
    async def test_every_call_honours_the_proxy_variables(self, monkeypatch, caplog, no_proxy):
        caplog.set_level(logging.DEBUG)
        async with self.bench() as bench, FakeProxy(bench.driver.fake.port) as proxy:
            fake, file = bench.driver.fake, bench.driver.sample_file
            proxy.set_environment(monkeypatch, no_proxy, prefix="router:proxy-password@")
            async with bench.serving():
                message = await bench.hear(file=file)
                await bench.send("send_attachment", message, attachment=file)
                await bench.call("fetch_attachment", attachment=message.attachments[0], max_bytes=10**6)
            assert len(fake.client_ports) > 1
            proxy.expect_honoured(fake)
            for spelling in ("proxy-password", base64.b64encode(b"router:proxy-password").decode()):
                assert spelling not in caplog.text

    @pytest.mark.usefixtures("no_backoff")
    async def test_drops_of_a_quiet_socket_do_not_add_up(self, monkeypatch):
        monkeypatch.setattr(f"{RECEIVER}.IDLE_SECONDS", 0.01)
        async with self.running() as bench:
            fake = bench.driver.fake
            await bench.hear()
            for _ in range(6):
                await fake.links[0].close()
                await eventually(lambda: fake.links, "the next socket")
                fake.requests.clear()
                await eventually(lambda: len(fake.requests) > 1, "a quiet while")
            await bench.hear()

    async def test_a_gap_in_the_sequence_is_filled(self):
        async with self.running() as bench:
            fake = bench.driver.fake
            await bench.hear()
            [connection] = fake.resumable.values()
            link, connection.link = connection.link, None
            await fake.post("lost")
            connection.link = link
            await fake.post("next")
            await bench.arrival("next")
            assert contents(bench)[1:] == ["lost", "next"]

    async def test_a_silent_socket_is_replaced(self, monkeypatch):
        monkeypatch.setattr("channel_router_mattermost._api.PING_SECONDS", 0.1)
        async with self.bench() as bench:
            fake = bench.driver.fake
            fake.answers_pings = False
            async with bench.serving():
                [silent] = fake.links
                fake.answers_pings = True
                await eventually(lambda: set(fake.links) - {silent}, "a new socket")
                await bench.hear()

    async def test_a_token_that_is_revoked_while_running_stops_the_channel(self, monkeypatch):
        async def be_revoked(bench):
            async with bench.serving():
                bench.driver.fake.token = "another"
                await anyio.sleep(self.patience)

        monkeypatch.setattr(f"{RECEIVER}.IDLE_SECONDS", 0.05)
        async with self.bench() as bench:
            with pytest.raises(FatalError, match="`access_token`"):
                await be_revoked(bench)

    @pytest.mark.usefixtures("no_backoff")
    async def test_a_socket_that_keeps_failing_is_reported(self):
        async with self.bench() as bench:
            bench.driver.fake.refuses_sockets = True
            channel = self.create(bench.driver.settings)
            async with channel.started():
                with pytest.raises(TemporaryError, match=r"WebSocket keeps failing.*502"):
                    await channel.call("run", emit=None)

    async def test_a_bot_in_no_channel_starts_with_a_warning(self, caplog):
        async with self.bench() as bench:
            bench.driver.fake.channels.clear()
            async with self.create(bench.driver.settings, bench.host).started():
                assert "in no channel yet" in caplog.text
                assert not await bench.host.storage.items()

    async def test_the_handshake_is_logged_without_the_token(self, caplog):
        caplog.set_level(logging.DEBUG)
        async with self.running():
            assert "Authorization: Bearer" in caplog.text
        assert TOKEN not in repr([vars(record) for record in caplog.records])

    @pytest.mark.parametrize("by", ["sender_id", "chat_id"])
    async def test_forget_erases_a_name(self, by):
        async with self.running() as bench:
            whom = {"sender_id": None, "chat_id": None, by: getattr(await bench.hear("group"), by)}
            assert [await bench.call("forget", **whom) for _ in range(2)] == ["erased the name", None]

    async def test_only_the_bots_whole_name_is_a_mention(self):
        expected = {
            "@Clawia, go": "@Clawia",
            "ask _@clawia_.": "@clawia",
            "@clawia你好": "@clawia",
            "@clawia_ci and @clawia": "@clawia",
            "@clawia_ci @clawia.two @clawia-2 me@clawia": None,
            "`@clawia`\n```\n@clawia\n```": None,
            "@channel": None,
        }
        async with self.running() as bench:
            for text in expected:
                await bench.driver.fake.post(text)
            await bench.arrival("@channel")
            assert {message.content: message.mention_text for message in bench.emitted} == expected
            assert all(message.mentions_bot == bool(message.mention_text) for message in bench.emitted)

    @pytest.mark.parametrize("starter", [BOT, USER, OTHER_BOT])
    async def test_a_reply_to_the_bots_post_is_a_mention(self, starter):
        async with self.running() as bench:
            root = await bench.driver.fake.post("root", user_id=starter)
            await bench.driver.fake.post("reply", root_id=root["id"])
            assert (await bench.arrival("reply")).mentions_bot == (starter == BOT)

    async def test_a_webhook_does_not_pass_for_its_owner(self):
        async with self.running() as bench:
            await bench.driver.fake.post("deploy", props={"from_webhook": "true"})
            message = await bench.arrival("deploy")
            assert (message.sender_id, message.is_bot) == (f"webhook:{USER}", True)
            assert (message.sender_name, message.metadata) == (None, {"workspace_id": TEAM})

    async def test_a_group_message_is_no_dm(self):
        async with self.running() as bench:
            bench.driver.fake.channels[DM]["type"] = "G"
            assert (await bench.hear("dm")).is_group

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
                await fake.post("first")  # a refused post would be offered by the socket and by the catch-up
                await eventually(lambda: offered, "the end of the catch-up")
                for text in ("odd", "sound"):
                    await fake.post(text)
                await eventually(lambda: offered == ["first", "odd", "sound"], "both messages")
                tasks.cancel_scope.cancel()

    async def test_pins_notices_and_nonsense_are_passed_over(self, caplog):
        async with self.running() as bench:
            fake = bench.driver.fake
            notice = await fake.post("@clawia joined", type="system_join_channel")
            await fake.publish("post_edited", {"post": json.dumps(notice | {"type": ""})})
            await fake.publish("posted", {"post": "{", "channel_type": "O"})
            await fake.links[0].send_str("not JSON")
            await fake.links[0].send_json({"status": "OK", "seq_reply": 1})
            heard = await bench.hear()
            await eventually(lambda: caplog.text.count("skipped an unreadable") == 2, "two warnings")
            assert contents(bench) == [heard.content]

    async def test_a_deleted_post_leaves_the_buffers(self):
        async with self.running() as bench:
            post = await bench.driver.fake.post("oops")
            await bench.driver.fake.publish("post_deleted", {"post": json.dumps(post)})
            assert await eventually(lambda: bench.host.forgotten_messages, "it") == [(GROUP, post["id"])]

    async def test_a_repeated_send_posts_once_and_never_gets_previews(self):
        async with self.running() as bench:
            message = await bench.hear()
            address = bench.address(message)
            [message_id] = {await bench.call("send_message", **address, text="hi") for _ in range(2)}
            await bench.send("edit_message", message, message_id=message_id, text="https://example.org")
            [post] = bench.driver.fake.sent
            assert post["props"]["unsafe_links"] == "true"

    @pytest.mark.parametrize("settings", [{}, {"clickable_links": True}])
    async def test_the_server_fetches_a_replys_links_only_if_they_are_made_clickable(self, settings):
        links = ["https://example.org/sent", "https://example.org/edited"]
        async with self.bench() as bench, bench.serving(**settings):
            message = await bench.hear()
            message_id = await bench.send("send_message", message, text=links[0])
            await bench.send("edit_message", message, message_id=message_id, text=links[1])
            assert bench.driver.fake.fetched == (links if settings else [])

    async def test_files_and_typing_go_to_the_thread(self):
        async with self.running() as bench:
            message, file = await bench.hear("thread"), Attachment("한 글.txt", "text/plain", b"out")
            await bench.send("send_typing", message)
            await bench.send("send_attachment", message, attachment=file)
            [seen] = await bench.driver.seen(GROUP)
            assert (seen.thread_id, seen.files) == (message.thread_id, [file])
            assert bench.driver.fake.typing == [(GROUP, message.thread_id)]

    async def test_refusals_say_what_to_change(self):
        async with self.running() as bench:
            fake, message = bench.driver.fake, await bench.hear()
            assert "add the bot" in str(await bench.send_to_missing_chat())
            fake.max_message_length, fake.attaches_files = 4000, False
            with pytest.raises(PermanentError, match=r"reply\.max_message_length"):
                await bench.reply(message, "a" * 4001)
            with pytest.raises(PermanentError, match="without its file"):
                await bench.send("send_attachment", message, attachment=bench.driver.sample_file)
            fake.takes_files = False
            with pytest.raises(PermanentError, match=r"attachments\.disabled"):
                await bench.send("send_attachment", message, attachment=bench.driver.sample_file)
            with pytest.raises(PermanentError, match="not a Mattermost id"):
                await bench.send("edit_message", message, message_id="../users/me", text="hi")


@pytest.mark.parametrize(
    ("url", "token", "setting"),
    [
        ("chat.example.org", TOKEN, "server_url"),
        ("http://chat.example.org", TOKEN, "server_url"),
        ("https://example.org", f"{TOKEN}\n", "access_token"),
    ],
)
def test_a_malformed_setting_is_named(url, token, setting):
    with pytest.raises(ValueError, match=f"^{setting} must") as refusal:
        Config(url, Secret(token))
    assert TOKEN not in repr(refusal.value)
