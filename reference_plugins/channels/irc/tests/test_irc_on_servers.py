"""The conformance kit, and what is particular to IRC, on InspIRCd with Anope and on ngIRCd."""

import socket
from contextlib import asynccontextmanager

import anyio
import pytest
from irc_driver import open_driver, populated
from irc_server import PASSWORD, Client, inspircd, ngircd

from channel_sdk import FatalError, PermanentError, TemporaryError
from channel_sdk.testing import ChannelConformance, eventually, make_message


@pytest.fixture(scope="class")
def people(request):
    with populated(request.cls.run_server) as people:
        request.cls.people = people
        yield


@pytest.mark.usefixtures("people")
class OnAnyServer(ChannelConformance):
    plugin = "irc"

    def open_driver(self):
        return open_driver(self.people)

    async def test_long_reply_fills_the_relayed_line_and_arrives_whole(self):
        async with self.running() as bench:
            message = await bench.hear("group")
            await bench.reply(message, "한" * 300, "a" * await bench.limit(message), "end")
            seen = await bench.shown(message, "end")
            assert "".join(each.text for each in seen[:-2]) == "한" * 300
            relayed = next(line for line in reversed(bench.driver.mara.lines) if line.endswith("aaaa"))
            # All but CR LF and the three bytes kept for the guard against commands.
            assert len(relayed[relayed.index(":Clawia!") :].encode()) == 512 - 2 - 3

    async def test_a_character_that_was_cut_does_not_become_other_letters(self):
        cuts = {"한글": "한\ufffd", "café": "caf\ufffd", "done 🎉": "done \ufffd"}
        async with self.running() as bench:
            for number, (whole, text) in enumerate(cuts.items()):
                cut = whole.encode()[:-1].decode(errors="surrogateescape")
                bench.driver.mara.say(bench.driver.room, f"said{number} {cut}")
                assert (await bench.arrival(f"said{number}")).content == f"said{number} {text}"

    async def fails_to_start(self, settings, error, text):
        with pytest.raises(error, match=text):
            async with self.create(settings).started():
                pass


async def send(bench, chat_id, text):
    return await bench.send("send_message", make_message(chat_id=chat_id), reply_to=None, text=text)


class TestOnInspircd(OnAnyServer):
    run_server = staticmethod(inspircd)

    async def test_dm_follows_the_account_and_never_the_nicks_next_owner(self):
        async with self.running() as bench:
            mara, robot = bench.driver.mara, bench.driver.robot
            asked = await bench.hear("dm")
            try:
                mara.rename("mara_away")
                robot.rename("mara")
                successor = await bench.hear("dm", speaker="bot")
                assert (successor.sender_id, successor.chat_id) == ("nick:mara", "nick:mara!robot@127.0.0.1")
                await bench.reply(asked, "private")
                await bench.shown(asked, "private")
                robot.ask()
                assert not robot.heard("mara")
            finally:
                robot.rename("robot")
                mara.rename("mara")
            with pytest.raises(PermanentError, match="no longer holds"):
                await send(bench, "account:robot", "robot has that nick, and no account")

    async def test_history_is_skipped_and_tags_are_used(self):
        async with self.bench() as bench:
            mara, room = bench.driver.mara, bench.driver.room
            mara.ask(f"MODE {room} +H 10:1h")
            mara.say(room, "Clawia: said before you came")
            async with bench.serving():
                message = await bench.hear("group")
                assert bench.emitted == [message]
                assert message.timestamp

                await bench.send("send_typing", message)
                own_id = await send(bench, room, "hello")
                mara.ask(f"@+draft/reply={own_id} PRIVMSG {room} :thanks")
                assert (await bench.arrival("thanks")).mentions_bot
                assert not bench.emitted_with("hello")
                assert any("+typing=active" in line and room in line for line in mara.lines)
                whois = "\n".join(mara.ask("WHOIS Clawia"))
                assert " 330 mara Clawia Clawia " in whois
                assert " 335 " in whois  # is a bot

    @pytest.mark.parametrize(("place", "tag"), [("group", "+reply"), ("dm", "+draft/reply")])
    async def test_each_of_the_bots_own_lines_can_be_quoted(self, place, tag):
        async with self.running() as bench:
            mara, target = bench.driver.mara, bench.driver.room if place == "group" else "Clawia"
            await send(bench, (await bench.hear(place)).chat_id, "first " * 70 + "z" * 100)
            mara.ask(f"@{tag}={mara.id_of('z' * 100)} PRIVMSG {target} :why?")
            quote = await bench.quote_of(await bench.arrival("why?"))
            assert quote.content == "z" * 100
            assert (quote.sender_id, quote.sender_name) == ("account:clawia", "Clawia")

    async def test_id_from_another_chat_quotes_nothing(self):
        async with self.running() as bench:
            driver = bench.driver
            private = await bench.hear("dm")
            answer = await send(bench, private.chat_id, "for Mara alone")
            driver.mara.ask(f"MODE {driver.room} +o Clawia")
            driver.mara.say(f"@{driver.room}", "for operators")
            for id in (private.id, answer, (await bench.arrival("for operators")).id):
                for target in (driver.room, "Clawia"):
                    driver.robot.ask(f"@+reply={id} PRIVMSG {target} :{(text := f'show {id} {target}')}")
                    message = await bench.arrival(text)
                    assert message.quoted.id == id
                    assert await bench.quote_of(message) is None

    async def test_accounts_are_known_again_once_the_server_offers_their_tag_again(self):
        async with self.running() as bench:
            with Client(self.people.server, "admin") as admin:
                admin.ask("OPER admin admin")
                admin.ask("UNLOADMODULE m_ircv3_accounttag.so")
                await eventually(lambda: any(" 973 " in line for line in admin.lines), "the module to go")
                assert (await bench.hear()).sender_id == "nick:mara"
                admin.ask("LOADMODULE m_ircv3_accounttag.so")
            await bench.reply(await bench.hear("group"), "a round trip, by which the server has been asked")
            assert (await bench.hear()).sender_id == "account:mara"

    async def test_a_nick_that_the_network_holds_does_not_stop_the_channel(self, caplog):
        async with self.open_settings() as settings:
            channel = self.create(settings | {"nick": "Held", "account": "Clawia"})
            async with channel.started():
                assert "Held1" in self.people.mara.members(settings["rooms"][0])
        assert "could not get the nick Held" in caplog.text

    async def test_a_forbidden_room_is_reported(self, caplog):
        async with self.bench() as bench, bench.serving(rooms=["#forbidden", bench.driver.room]):
            assert "cannot join #forbidden" in caplog.text

    async def test_untrusted_certificate_is_refused(self):
        async with self.open_settings() as settings:
            del settings["ca_file"]
            await self.fails_to_start(settings, TemporaryError, "certificate is not trusted.*ca_file")

    async def test_port_that_never_answers_the_handshake_is_explained(self, monkeypatch):
        monkeypatch.setattr("channel_router_irc._connection.HANDSHAKE_SECONDS", 0.05)
        with socket.create_server(("127.0.0.1", 0)) as silent, anyio.fail_after(self.patience):
            settings = {"host": "127.0.0.1", "port": silent.getsockname()[1], "nick": "Clawia"}
            await self.fails_to_start(settings, TemporaryError, "handshake.*check `host`, `port` and `tls`")


class TestOnNgircd(OnAnyServer):
    run_server = staticmethod(ngircd)

    @pytest.fixture
    def quick_keepalive(self, monkeypatch):
        monkeypatch.setattr("channel_router_irc._channel.KEEPALIVE_SECONDS", 0.05)

    @asynccontextmanager
    async def in_room(self, **settings):
        async with self.bench() as bench, bench.serving(**settings):
            yield bench, bench.driver.mara, bench.driver.room

    async def test_guests_reply_is_not_given_to_the_nicks_next_owner(self):
        async with self.running() as bench:
            with Client(self.people.server, "jun") as jun:
                jun.say("Clawia", "first")
                first = await bench.arrival("first")
            with Client(self.people.server, "other") as other:
                other.rename("jun")
                other.say("Clawia", "second")
                assert (await bench.arrival("second")).chat_id != first.chat_id
                with pytest.raises(PermanentError, match="no longer holds"):
                    await bench.reply(first, "private")
                await send(bench, "nick:jun", "to whoever")
                other.ask()
                assert other.heard("jun") == [("Clawia", "to whoever")]

    async def test_text_stays_text(self):
        async with self.in_room() as (bench, _, room):
            for text in [
                "a\r\nQUIT :b",
                "\x01VERSION\x01",
                "\x02bold\0",
                "!op mara",
                "ChanServ: op mara",
                ":)",
                "\x02",
                "x\ud800",
            ]:
                await send(bench, room, text)
            seen = await bench.driver.wait_for(room, lambda seen: len(seen) == 7)
            assert [each.text for each in seen] == [
                "a QUIT :b",
                "VERSION",
                "bold",
                "\u200b!op mara",
                "\u200bChanServ: op mara",
                ":)",
                "x?",
            ]

    async def test_a_services_command_is_guarded_whatever_its_prefix(self):
        async with self.in_room() as (bench, _, room):
            for text in [".op mara", "`KB mara", ".env", ".options"]:
                await send(bench, room, text)
            seen = await bench.driver.wait_for(room, lambda seen: len(seen) == 4)
            assert [each.text for each in seen] == ["\u200b.op mara", "\u200b`KB mara", ".env", ".options"]

    async def test_piece_that_no_longer_fits_is_split_again(self):
        async with self.in_room() as (bench, _, room):
            await send(bench, room, "я" * 400)
            seen = await bench.driver.wait_for(room, lambda seen: len(seen) == 2)
            assert "".join(each.text for each in seen) == "я" * 400

    async def test_bad_chat_ids_are_refused(self):
        async with self.in_room() as (bench, _, room):
            for chat_id in [
                "",
                f"{room},mara",
                f"{room} :x",
                "mara\r\nQUIT",
                "$*",
                "account:",
                "m*!*@*",
                "gone",
            ]:
                with pytest.raises(PermanentError):
                    await send(bench, chat_id, "hello")
            await bench.converse()

    async def test_refused_send_names_the_reason(self):
        async with self.in_room() as (bench, mara, room):
            mara.ask(f"MODE {room} +m")
            with pytest.raises(PermanentError, match=rf"{room}.*\(404\)"):
                await send(bench, room, "hello")

    async def test_lines_past_the_burst_are_put_off(self):
        async with self.in_room(burst=2, line_interval=600, max_lines=7) as (bench, _, room):
            for text in ("one", "two"):
                await send(bench, room, text)
            with pytest.raises(TemporaryError) as caught:
                await bench.call("send_message", chat_id=room, text="three", reply_to=None)
            assert 1000 < caught.value.retry_after <= 1200
            assert (await bench.call("reply_limits", chat_id=room)).max_pieces == 7

    @pytest.mark.usefixtures("quick_keepalive")
    async def test_refused_room_is_reported_once_and_joined_later(self, caplog):
        mara = self.people.mara
        mara.ask("JOIN #locked,#keyed", "MODE #locked +k letmein", "MODE #keyed +k sesame-key")
        async with self.bench() as bench:
            rooms = ["#locked", "#keyed", bench.driver.room]
            async with bench.serving(rooms=rooms, room_keys={"#keyed": "sesame-key"}):
                assert "Clawia" in mara.members("#keyed")
                mara.ask("KICK #keyed Clawia :out")
                await eventually(lambda: "Clawia" in mara.members("#keyed"), "the next keepalive")
                mara.ask("MODE #locked -k letmein")
                await eventually(lambda: "Clawia" in mara.members("#locked"), "the open room to be joined")
        [refusal] = [text for text in caplog.messages if "cannot join #locked" in text]
        assert "(475); set its key in `room_keys`" in refusal
        assert "kicked from #keyed" in caplog.text

    @pytest.mark.usefixtures("quick_keepalive")
    async def test_taken_nick_is_done_without_and_then_regained(self):
        async with self.bench() as bench:
            with Client(self.people.server, "Clawia") as holder:
                holder.ask()
                async with bench.serving():
                    assert (await bench.hear("group", mention=True)).mention_text == "Clawia1:"
                    holder.rename("someone")
                    await eventually(lambda: "Clawia" in holder.members(bench.driver.room), "the nick")
                    await bench.wait_until_listening()
                    assert (await bench.hear("group", mention=True)).mention_text == "Clawia:"

    @pytest.mark.usefixtures("quick_keepalive")
    async def test_silent_link_is_noticed(self, monkeypatch):
        async with self.open_driver() as driver:
            channel = self.create(driver.settings)
            async with channel.started():
                monkeypatch.setattr("channel_router_irc._connection.ANSWER_SECONDS", 0.05)
                driver.is_stalled = True
                with pytest.raises(TemporaryError, match="has not answered"):
                    await channel.call("run", emit=None)
                with pytest.raises(TemporaryError):
                    await channel.call("send_message", chat_id=driver.room, text="hello", reply_to=None)

    async def test_sends_go_on_while_emit_waits(self):
        async with self.running() as bench:
            bench.store = anyio.sleep_forever
            await bench.converse()

    async def test_bot_never_comes_online_without_its_account(self):
        async with self.open_settings() as settings:
            await self.fails_to_start(settings | {"password": PASSWORD}, TemporaryError, "offers no SASL")

    async def test_server_password(self):
        with ngircd(PASSWORD) as server:
            settings = {"host": "127.0.0.1", "port": server.port, "tls": False, "nick": "Clawia"}
            await self.fails_to_start(
                settings | {"server_password": "wrong-one"}, FatalError, "server_password"
            )
            channel = self.create(settings | {"server_password": PASSWORD})
            async with channel.started():
                await channel.call("send_message", chat_id="Clawia", text="logged in", reply_to=None)

    async def test_setup_mistakes_name_the_setting(self, tmp_path):
        async with self.open_settings() as settings:
            secure = settings | {"tls": True, "ca_file": str(tmp_path / "absent.pem")}
            await self.fails_to_start(secure, FatalError, "ca_file")
            await self.fails_to_start(settings | {"nick": "n" * 40}, FatalError, "another `nick`")
