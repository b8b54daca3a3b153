"""The real `channel-router run`, and its signals."""

import json
import resource
import signal
import sys
from pathlib import Path

import pytest
from cli_rig import PATIENCE, eventually

PATIENT = {"main": {"use": "patient", "folder": "."}}


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_the_turn_in_hand_finish_and_exits_0(site, start, stop):
    site.configure(agents=PATIENT, router={"drain_seconds": PATIENCE})
    site.say("last words")
    service = start()
    service.logged("running")
    eventually((site.folder / "thinking").exists)
    service.process.send_signal(stop)
    service.logged(f"stopping on {stop.name}")
    (site.folder / "go").touch()
    assert service.ended() == 0
    assert (site.sent, site.life) == (["last words"], ["start", "stop"])


def test_a_turn_that_outlasts_the_drain_is_answered_after_the_next_start(site, start):
    site.configure(agents=PATIENT, router={"drain_seconds": 0.1})
    site.say("slow", id="1")
    service = start()
    eventually((site.folder / "thinking").exists)
    service.stop()
    assert site.sent == []
    (site.folder / "go").touch()
    service = start()
    eventually(lambda: site.sent)
    service.stop()
    assert site.sent == ["slow"]


def test_sighup_puts_a_good_file_in_force_and_nothing_of_a_bad_one(site, start):
    service = start("--log-level", "debug")
    service.logged("is up")
    service.logged("running")
    welcome = {"trigger": {"allow_from": ["mara", "sam"]}}
    bad_files = {
        "did you mean 'guardian'?": {"security": {"prompt_guardian": ["gaurdian"]}},
        "has no hook review": {"security": {"prompt_guardian": ["roles"]}},
        "can change only with a restart": {"store": {"path": "other.db"}},
    }
    for number, (cause, tables) in enumerate(bad_files.items(), 1):
        site.configure(team=welcome, **tables)
        service.reload("the old configuration stays in force")
        service.logged(cause)
        site.say("too early", "sam")
        service.logged("not_allowed", number)
    site.configure(team=welcome)
    service.reload()
    site.say("let in", "sam")
    eventually(lambda: site.sent)
    service.stop()
    assert (site.sent, site.life) == (["let in"], ["start", "stop"])


def test_reloads_under_load_lose_nothing(site, start):
    def configure(number):
        # Each round replaces layers, and every other one restarts the channel too.
        limits = dict.fromkeys(("burst", "channel_burst"), 100_000 + number)
        layers = {"rate-limit": limits, "guardian": {"threshold": 1 + number / 100}}
        site.configure(team={"token": f"token-{number // 2}"}, layers=layers)

    configure(0)
    service, said = start(), []
    service.logged("running")
    for number in range(1, 7):
        configure(number)
        for _ in range(100):
            site.say(text := f"{len(said) % 4} {len(said)}", id=text, chat_id=text[0])
            said.append(text)
        eventually(lambda: len(site.sent) > len(said) - 100)
        service.reload()
    eventually(lambda: len(set(site.sent)) == len(said))
    service.stop()
    for chat in "0123":
        assert [text for text in site.sent if text[0] == chat] == [text for text in said if text[0] == chat]
    assert site.life.count("stop") == 4


def test_json_logs_carry_one_id_from_arrival_to_the_last_piece(site, start, cli):
    site.say("private " * 10)
    service = start("--log-format", "json")
    eventually(lambda: len(site.sent) == 2)
    service.stop()
    lines = [json.loads(line) for line in service.log.splitlines()]
    [message] = cli("why", site.config, "--json").json
    traced = [line for line in lines if "id" in line]
    assert {line["id"] for line in traced} == {message["id"]}
    assert [line["message"].split()[1] for line in traced] == ["triggered", "turn", "send", "send"]
    assert "private" not in service.log


def test_secrets_come_from_the_environment_and_from_files_and_reach_no_log(site, start):
    (site.folder / "token").write_text("wrong-from-file\r\n")
    tokens = {"a": "${SPOOL_TOKEN}", "b": {"file": "token"}}
    site.configure(channels={name: {"use": "spool", "folder": ".", "token": tokens[name]} for name in tokens})
    service = start("--log-level", "debug", SPOOL_TOKEN="wrong-from-environment")
    assert service.ended() == 1
    assert {"start wrong-from-environment", "start wrong-from-file"} < set(site.life)
    assert service.log.count("the token [redacted] was refused") == 2
    assert "wrong-from" not in service.log


def test_an_error_exits_2_before_anything_starts(site, start):
    site.configure(team={"triger": {}})
    service = start()
    assert service.ended() == 2
    assert service.log == f"{site.config}: channels.team.triger: unknown key; did you mean 'trigger'?\n"
    assert site.life == []


@pytest.mark.parametrize(
    ("tables", "cause"), [({"stor": {}}, "unknown key"), ({"store": {"path": "no/a.db"}}, "cannot be opened")]
)
def test_json_logs_stay_json_when_it_cannot_start(site, start, tables, cause):
    site.configure(**tables)
    service = start("--log-format", "json")
    assert service.ended() == 2
    [line] = map(json.loads, service.log.splitlines())
    assert line["level"] == "error"
    assert cause in line["message"]


def test_a_second_router_on_one_store_is_refused(site, start, serving):
    with serving():
        service = start()
        assert service.ended() == 2
    assert "router.db" in service.log


def test_sighup_reads_the_env_file_again(site, start):
    env_file = site.folder / "bot.env"
    env_file.write_text("SPOOL_TOKEN=first-1234\n")
    site.configure(team={"token": "${SPOOL_TOKEN}"})
    service = start("--env-file", env_file)
    service.logged("is up")
    service.logged("running")
    env_file.write_text("# no longer set\n")
    service.reload("SPOOL_TOKEN is not set, and is not in")
    env_file.write_text("SPOOL_TOKEN=second-1234\n")
    service.reload()
    service.logged("is up", 2)
    service.stop()
    assert site.life == ["start first-1234", "stop", "start second-1234", "stop"]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the process's memory from /proc")
def test_memory_levels_off_over_reloads_that_each_replace_the_guardian(site, start):
    service, mebibytes = start(), []
    service.logged("running")
    for number in range(1, 16):
        site.configure(layers={"guardian": {"threshold": 1 + number / 100}})
        service.reload()
        site.say("hello", chat_id=str(number), sender=("mara", "jun")[number % 2])
        eventually(lambda: len(site.sent) == number)  # noqa: B023
        pages = Path(f"/proc/{service.process.pid}/statm").read_text().split()[1]
        mebibytes.append(int(pages) * resource.getpagesize() / 2**20)
    service.stop()
    assert mebibytes[-1] - mebibytes[4] < 12, f"a guardian takes about 6 MiB: {mebibytes}"


@pytest.mark.parametrize("text", ["hang in the hook's thread", "hang in asyncio's thread"])
def test_the_process_ends_though_a_thread_of_a_plugin_does_not(site, start, text):
    security = {"sanitizer": ["moody"], "prompt_guardian": ["moody"]}
    site.configure(security=security, layers={"moody": {"timeout": 0.5}})
    site.say(text)
    service = start()
    service.logged("layer_failed")
    service.stop()
    assert "is left behind" in service.log
