"""`send`, `ask` and `forget`, and what `status` and `why` show of tokens."""

import sqlite3
from contextlib import closing
from importlib import import_module

import anyio
import pytest
from cli_rig import HOSTILE, assert_shown_as_text, eventually

from channel_router.cli import queueing
from channel_sdk import hookimpl
from router_core.engine import operator

WORD = "quinceberry"
DIARIST = {"main": {"use": "diarist"}}


def stored(site):
    return b"".join(path.read_bytes() for path in site.folder.glob("router.db*"))


def test_send_creates_the_store_and_a_repeat_is_sent_once_at_the_next_start(cli, site, serving):
    first = cli("send", site.config, "team", "-1001", "--key", "monday", stdin=b"\xef\xbb\xbfone\r\ntwo\r\n")
    again = cli("send", site.config, "team", "-1001", "other words", "--key", "monday")
    message_id = first.out.split()[2].rstrip(",")
    assert (first.status, first.out) == (0, f"Queued as {message_id}, for the next start.\n")
    assert (again.status, message_id in again.out) == (0, True)
    with serving():
        waited = cli("send", site.config, "team", "-1001", "third", "--key", "monday", "--wait")
    assert (waited.status, waited.out.endswith(f"{message_id} is sent.\n")) == (0, True)
    assert site.sent == ["one\ntwo"]
    shown = {(one["chat"], one["sender"], one["outcome"]) for one in cli("why", site.config, "--json").json}
    assert shown == {("-1001", "operator", "posted"), ("-1001", "operator", "duplicate")}


def test_wait_names_the_cause_of_each_failure(cli, site, serving, tmp_path):
    (tmp_path / "report.pdf").write_bytes(b"%PDF")
    site.configure(router={"drain_seconds": 0})
    send = "send", site.config, "team"
    with serving():
        refused = cli(*send, "a", "REFUSE", "--wait")
        later = cli(*send, "b", "LATER", "--wait", "--timeout", "1")
        file = cli(*send, "c", "--file", "report.pdf", "--wait")
        hidden = cli(*send, "d", "<internal>x</internal>", "--wait")
        (site.folder / "fixed").touch()
        assert cli(*refused.err.split("run: channel-router ")[1].split()).status == 0
        eventually(lambda: site.sent == ["REFUSE"])
    assert [(one.status, one.out) for one in (refused, later, file, hidden)] == [(1, "")] * 4
    assert r"is not sent: refused \x1b[31m" in refused.err
    assert "after 1 s: throttled. It stays queued" in later.err
    assert "cannot send files" in file.err
    assert "nothing is left" in hidden.err


def test_wait_gives_up_without_a_router_and_the_message_stays(cli, site, serving, monkeypatch):
    monkeypatch.setattr(queueing, "ROUTER_WAIT", 0.1)
    result = cli("send", site.config, "team", "dm", "hello", "--wait")
    assert (result.status, "no router is running" in result.err) == (1, True)
    with serving():
        eventually(lambda: site.sent == ["hello"])


def test_ask_waits_for_the_reply_and_status_and_why_show_its_tokens(cli, site, serving):
    site.configure(agents=DIARIST)
    with serving():
        assert cli("ask", site.config, "team", "room", "--wait", stdin=b"sum up\n").status == 0
        assert site.sent == ["entry 1"]
        failed = cli("ask", site.config, "team", "room", "FAIL", "--wait")
    assert (failed.status, "its turn ended as failed: raised RuntimeError" in failed.err) == (1, True)
    assert "turn replied; tokens: 1,200 in, 30 out" in cli("why", site.config).out
    assert cli("why", site.config, "--json").json[0]["turn"]["input_tokens"] == 1_200
    assert "2,400 in, 60 out" in cli("status", site.config).out
    [channel] = cli("status", site.config, "--json").json
    assert (channel["state"], channel["input_tokens"], channel["output_tokens"]) == ("down", 2_400, 60)


def test_a_reply_that_was_streamed_whole_is_no_silence(cli, site, serving, monkeypatch):
    spool, diarist = import_module("cli_spool"), import_module("cli_diarist")

    @hookimpl
    async def edit_message(self):
        raise AssertionError("nothing is left to change")

    @hookimpl
    async def respond(self, turn):
        if "speak" in turn.prompt:
            await turn.stream("all is well")
            while not site.sent:
                await anyio.sleep(0.01)

    monkeypatch.setattr(spool.Spool, "edit_message", edit_message, raising=False)
    monkeypatch.setattr(diarist.Diarist, "respond", respond)
    site.configure(agents=DIARIST, security={"output_filter": []})
    with serving():
        streamed, silent = (
            cli("ask", site.config, "team", "room", word, "--wait") for word in ("speak", "no")
        )
    assert (site.sent, streamed.status, silent.status) == (["all is well"], 0, 0)
    assert (streamed.out.endswith("is sent.\n"), silent.out.endswith("with silence.\n")) == (True, True)


@pytest.mark.parametrize("subcommand", ["send", "ask"])
@pytest.mark.parametrize(
    ("arguments", "stdin", "cause"),
    [
        (["taem", "dm", "hi"], b"", "no channel named 'taem'"),
        (["team", "", "hi"], b"", "CHAT must have"),
        (["team", "dm", "hi", "--key", ""], b"", "--key must have"),
        (["team", "dm", "hi", "--wiat"], b"", "--wiat"),
        (["team", "dm", "two", "words"], b"", "Too many arguments"),
        (["team", "dm"], b" \n", "the text is empty"),
        (["team", "dm"], b"\xff\xfeh\x00", "not UTF-8"),
        pytest.param(["team", "dm"], b"x" * 1_000_001, "longer than 1,000,000", id="long"),
    ],
)
def test_an_error_exits_2_and_creates_no_store(cli, site, subcommand, arguments, stdin, cause):
    assert cause in cli(subcommand, site.config, *arguments, stdin=stdin).error
    assert not stored(site)


@pytest.mark.parametrize("words", [["send", "dm", "hi"], ["ask", "dm", "hi"], ["forget", "--chat", "dm"]])
def test_a_store_that_cannot_be_reached_exits_2(cli, site, words):
    site.configure(store={"use": "memory"})
    assert '"memory" store' in cli(words[0], site.config, "team", *words[1:]).error


def test_a_missing_file_and_a_full_channel_are_refused(cli, site, monkeypatch):
    assert "gone.txt cannot be read" in cli("send", site.config, "team", "dm", "--file", "gone.txt").error
    monkeypatch.setattr(operator, "MAX_WAITING", 1)
    assert cli("send", site.config, "team", "dm", "one").status == 0
    assert "is full" in cli("send", site.config, "team", "dm", "two").error


def test_the_files_that_wait_for_a_router_have_a_limit(cli, site, monkeypatch):
    monkeypatch.setattr(operator, "MAX_FILE_BYTES", 2 * site.config.stat().st_size)
    results = [cli("send", site.config, "team", "dm", "--file", site.config) for _ in range(3)]
    assert [result.status for result in results] == [0, 0, 2]
    assert "bytes of files wait" in results[-1].err


def test_what_a_plugin_prints_stays_out_of_the_json_of_forget(cli, site, own_imports):
    (site.folder / "chatty.py").write_text("print('loading')\nasync def respond(turn): ...\n")
    site.configure(agents={"main": {"use": "python", "target": "chatty:respond"}})
    result = cli("forget", site.config, "team", "--chat", "dm", "--json")
    assert (result.json["erased"], "loading" in result.err) == ({}, True)


def test_send_needs_no_secret_but_the_stores(cli, site):
    site.configure(team={"token": "${NOT_SET}"})
    assert cli("send", site.config, "team", "dm", "hi").status == 0


@pytest.mark.parametrize("is_running", [True, False])
@pytest.mark.parametrize("subject", [["--sender", "mara"], ["--chat", "dm"]])
def test_forget_leaves_the_words_in_none_of_the_stores_files(cli, site, start, subject, is_running):
    site.configure(agents=DIARIST, router={"record_text": True, "drain_seconds": 0})
    service = start()
    site.say(f"{WORD} {HOSTILE}")
    site.say("kept", "jun", chat_id="other")
    site.say(f"{WORD} HANG")
    site.say(f"{WORD} waits")
    eventually(lambda: len(site.sent) == 2 and len(cli("why", site.config, "--json").json) == 4)
    if not is_running:
        service.process.kill()
        service.process.wait()
    assert WORD.encode() in stored(site)
    life, result = site.life, cli("forget", site.config, "team", *subject)
    assert (result.status, result.err, site.life) == (0, "", life)
    assert " decision log entries, 1 session, 2 turns." in result.out
    assert (WORD.encode() in stored(site), b"kept" in stored(site)) == (False, True)
    assert [one["sender"] for one in cli("why", site.config, "--json").json] == ["jun"]
    assert cli("forget", site.config, "team", *subject, "--json").json["erased"] == {}


def test_the_command_finishes_a_forget_whose_router_is_killed(cli, site, start, monkeypatch):
    site.configure(agents=DIARIST)
    service, room = start(), {"chat_id": "room", "is_group": True}
    site.say(WORD, **room)
    site.say("@Clawia HANG", "jun", **room)
    eventually(lambda: "1,200 in" in cli("status", site.config).out)
    # The router waits for jun's turn, and is killed as the command says so.
    monkeypatch.setattr("channel_router.cli.forget.EXPLAIN_AFTER", 1.0)
    monkeypatch.setattr("channel_router.cli.forget.print_error", lambda _: service.process.kill())
    assert cli("forget", site.config, "team", "--sender", "mara").status == 0
    assert (service.process.wait(), WORD.encode() in stored(site)) == (-9, False)
    assert b"HANG" in stored(site)


def test_forget_asks_an_agent_that_can_no_longer_start(cli, site, serving, monkeypatch):
    site.configure(agents=DIARIST)
    with serving():
        cli("ask", site.config, "team", "dm", WORD, "--wait")
    monkeypatch.setenv("DIARIST_HAS_NO_KEY", "")
    result = cli("forget", site.config, "team", "--chat", "dm")
    assert (result.status, "which has failed: the key is refused" in result.out) == (0, True)
    assert WORD.encode() not in stored(site)


def test_forget_removes_the_stray_copy_of_a_row(cli, site):
    """SQLite leaves one only by chance, when it moves rows between pages."""
    cli("send", site.config, "team", "other", "hello")
    with closing(sqlite3.connect(site.folder / "router.db")) as careless:
        careless.executescript(
            f"""PRAGMA secure_delete = OFF;
            INSERT INTO plugin_values VALUES ('a', 'gone', '{WORD * 9}', NULL), ('a', 'kept', '1', NULL);
            DELETE FROM plugin_values WHERE key = 'gone'"""
        )
    assert WORD.encode() in stored(site)
    assert cli("forget", site.config, "team", "--sender", "mara").status == 0
    assert WORD.encode() not in stored(site)


def test_forget_says_so_if_a_reader_keeps_the_old_text_in_the_files(cli, site):
    cli("send", site.config, "team", "dm", WORD)
    with closing(sqlite3.connect(site.folder / "router.db")) as backup:
        backup.execute("BEGIN").execute("SELECT * FROM jobs").fetchall()
        result = cli("forget", site.config, "team", "--chat", "dm")
    assert (result.status, "another program is reading" in result.err) == (1, True)
    assert cli("forget", site.config, "team", "--chat", "dm").status == 0
    assert WORD.encode() not in stored(site)


def test_forget_without_a_router_needs_the_whole_configuration_and_leaves_no_order(cli, site, serving):
    cli("send", site.config, "team", "dm", "hello")
    site.configure(team={"token": "${NOT_SET}"})
    assert "NOT_SET" in cli("forget", site.config, "team", "--chat", "dm").error
    site.configure()
    with serving():
        eventually(lambda: site.sent == ["hello"])


def test_forget_takes_one_subject_and_shows_it_as_text(cli, site):
    for words in ([], ["--sender", "a", "--chat", "b"]):
        assert "either --sender or --chat" in cli("forget", site.config, "team", *words).error
    assert "--sender must have" in cli("forget", site.config, "team", "--sender", "").error
    assert_shown_as_text(cli("forget", site.config, "team", "--sender", HOSTILE).out)
    assert not stored(site)
