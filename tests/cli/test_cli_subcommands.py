"""The list of subcommands, `plugins`, and the subcommands that plugins add."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from cli_rig import COMMAND, HOSTILE, assert_shown_as_text, environment, eventually

from channel_router.cli import SUBCOMMANDS
from channel_router.cli.demo.session import COMMANDS


@pytest.mark.parametrize("subcommand", [*SUBCOMMANDS, "users"])
def test_every_subcommand_has_help_and_a_place_in_the_manual(cli, subcommand):
    assert subcommand in cli("--help").out
    assert f"Usage: channel-router {subcommand}" in cli(subcommand, "--help").out
    assert f"`{subcommand}" in (Path(__file__).parents[2] / "docs/command.md").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["chekc", "router.toml"], "did you mean 'check'?"),
        (["user"], "did you mean 'users'?"),
        (["reload", "router.toml"], "'reload' is not a subcommand: send the router's process SIGHUP"),
        (["check"], "CONFIG"),
        (["check", "a.toml", "--conect"], "--conect"),
        (["why", "a.toml", "--limit", "-1"], "--limit"),
        (["why", "missing.toml"], "missing.toml: cannot be read"),
        (["users", "missing.toml"], "missing.toml: cannot be read"),
        (["check", "."], "Is a directory"),
        (["run", "--config", "a.toml"], "See `channel-router run --help`"),
        (["replay", "talk.jsonl", "a.toml"], "Too many arguments: a.toml"),
        (["outbox", "retry", "a.toml"], "as in `channel-router outbox router.toml retry`"),
        (["users", "set", "team", "jun", "admin"], "as in `channel-router users router.toml set`"),
    ],
)
def test_a_wrong_command_line_exits_2_with_the_cause(cli, arguments, cause):
    assert cause in cli(*arguments).error


def test_help_is_also_a_word(cli):
    assert cli("help") == cli("--help")
    assert cli("help", "users") == cli("users", "--help") == cli("users", "set", "--help")


def test_a_configuration_may_have_a_bare_name(cli, site, tmp_path):
    site.config.rename(tmp_path / "production")
    assert cli("outbox", "production").status == cli("users", "production").status == 0


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_output_to_a_full_disk_is_one_line_of_error(site, options):
    with Path("/dev/full").open("w") as full:
        command = [COMMAND, "users", site.config, "set", "team", "jun", "user", *options]
        result = subprocess.run(command, env=environment(), stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (
        2,
        "the output cannot be written: No space left on device\n",
    )


def test_a_subcommand_on_the_store_imports_no_other_plugin_or_subcommand(site):
    code = "import sys; from channel_router.cli import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, "why", site.config]
    modules = subprocess.run(
        command, env=environment(), capture_output=True, text=True, check=True
    ).stdout.split()
    assert "channel_router.cli.why" in modules
    unwanted = ("channel_router_", "cli_spool", "prompt_toolkit", "starlette", "channel_router.cli.demo")
    assert [name for name in modules if name.startswith(unwanted)] == []


def test_plugins_lists_what_is_installed_and_what_is_broken(cli):
    result = cli("plugins", "--json")
    found = {(plugin["kind"], plugin["name"]): plugin for plugin in result.json}
    assert result.status == 0
    spool = found["channel", "spool"]
    assert (spool["distribution"], spool["max_message_length"], spool["length_unit"]) == (
        "cli-plugins",
        40,
        "utf8",
    )
    assert found["channel", "console"]["max_message_length"] == 2000
    assert found["layer", "roles"]["verbs"] == ["users"]
    assert found["store", "sqlite"]["error"] is found["agent", "echo"]["error"] is None
    assert "No module named 'cli_no_such_module'" in found["channel", "unimportable"]["error"]
    table = cli("plugins").out
    assert "up to 40 bytes" in table
    assert "No module named 'cli_no_such_module'" in table


def test_users_stores_lists_and_removes_a_role(cli, site):
    assert (
        cli("users", site.config, "set", "team", "-1001", "admin").out
        == "-1001 now has the role admin on team.\n"
    )
    row = {"channel": "team", "sender": "-1001", "role": "admin", "source": "stored"}
    assert cli("users", "--json", site.config).json == [row]
    assert cli("users", site.config).out.split() == [*map(str.upper, row), *row.values()]
    assert cli("users", site.config, "remove", "team", "-1001").status == 0
    assert cli("users", site.config, "list", "--json").json == []


def test_a_block_reaches_a_running_router(cli, site, serving):
    with serving():
        site.say("hello", "jun")
        eventually(lambda: site.sent)
        cli("users", site.config, "set", "team", "jun", "blocked")
        eventually(
            lambda: site.say("again", "jun") or cli("why", site.config, "--outcome=blocked", "--json").json
        )


def test_a_stranger_is_paired_from_the_command_line(cli, site, serving):
    site.configure(team={"trigger": {}}, layers={"roles": {"pairing": True}})
    with serving():
        site.say("hello", "newcomer")
        [request] = eventually(lambda: cli("users", site.config, "pending", "--json").json)
        assert cli("users", site.config, "approve", request["code"]).status == 0
        eventually(
            lambda: site.say("let in", "newcomer") or cli("why", site.config).status or "let in" in site.sent
        )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["sett"], "did you mean 'set'?"),
        (["set", "team"], "users CONFIG set CHANNEL SENDER ROLE"),
        (["set", "taem", "jun", "admin"], "did you mean 'team'?"),
        (["set", "team", "jun", "king"], "'king' is not a role"),
        (["--instance", "role"], "did you mean 'roles'?"),
    ],
)
def test_a_wrong_action_is_explained(cli, site, words, cause):
    assert cause in cli("users", site.config, *words).error


def test_two_instances_with_one_subcommand_keep_their_own_spaces(cli, site):
    site.configure(security={"user_permissions": ["roles", "staff"]}, layers={"staff": {"use": "roles"}})
    assert "roles and staff each have the subcommand users" in cli("users", site.config).error
    cli("users", site.config, "set", "team", "jun", "admin", "--instance", "staff")
    counts = [
        len(cli("users", site.config, "--json", "--instance", name).json) for name in ("roles", "staff")
    ]
    assert counts == [0, 1]


def test_the_subcommand_of_a_plugin_that_is_not_used_is_refused(cli, site):
    site.configure(security={"user_permissions": []})
    error = cli("users", site.config).error
    assert "uses no plugin that has the subcommand users: it needs the layer 'roles'" in error


def test_a_store_can_add_a_subcommand(cli, site):
    site.configure(store={"use": "vault"})
    assert cli("fill-vault", site.config, "from", "old.db").out == "fill-vault from old.db\n"


def test_a_subcommand_needs_its_own_secrets_only_and_never_shows_them(cli, site, monkeypatch):
    site.configure(team={"token": "${NOT_SET_ANYWHERE}"}, layers={"moody": {"key": "${MOODY_KEY}"}})
    assert cli("users", site.config).status == 0
    assert "MOODY_KEY is not set" in cli("sulk", site.config).error
    monkeypatch.setenv("MOODY_KEY", "hunter22")
    assert cli("sulk", site.config).error == "RuntimeError: cannot use [redacted]\n"


def test_what_a_subcommand_returns_stays_text(cli, site):
    assert_shown_as_text(cli("users", site.config, "set", "team", HOSTILE, "user").out)
    assert_shown_as_text(cli("users", site.config).out)


def test_help_names_every_key_of_the_json_output(cli, site, serving, monkeypatch):
    monkeypatch.setenv("COLUMNS", "2000")
    with serving():
        site.say("REFUSE")
        eventually(lambda: cli("outbox", site.config, "--json").json)
        shown = {name: cli(name, site.config, "--json").json for name in ("status", "why", "outbox")}
    message = b'{"chat_id": "dm", "sender_id": "mara", "content": "hello"}'
    shown["replay"] = cli("replay", "-", "--json", stdin=message).objects
    shown["plugins"] = cli("plugins", "--json").json
    shown["forget"] = [cli("forget", site.config, "team", "--sender", "jun", "--json").json]
    for name, objects in shown.items():
        described = re.search(r"--json +Print.*", cli(name, "--help").out)[0]
        assert set() < {key for one in objects for key in one} <= set(re.findall(r"\w+", described)), name


def test_the_demos_help_lists_its_lines(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "2000")
    text = cli("demo", "--help").out
    assert [line for line in COMMANDS if line not in text] == []
