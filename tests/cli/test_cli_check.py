import socket
import stat
import sys
from importlib import metadata

import pytest
from cli_rig import HOSTILE, assert_shown_as_text


def test_a_sound_file_passes_and_nothing_is_started_or_written(cli, site):
    result = cli("check", site.config)
    assert (result.status, result.out, result.err) == (0, f"{site.config} is valid. Channels: team.\n", "")
    assert list(site.folder.iterdir()) == [site.config]


def test_all_errors_are_listed_at_once_with_file_key_and_nearest_name(cli, site):
    site.configure(
        team={"tokn": "x", "trigger": {"mode": "mentoin", "allow_from": '["u1"]'}},
        agents={"main": {"use": "ecko"}},
        security={"sanitiser": [], "rate_limiter": ["roles"]},
        layers={"guardian": {"threshold": "${NOT_SET_ANYWHERE}"}},
        stor={},
    )
    lines = cli("check", site.config).error.splitlines()
    assert all(line.startswith(f"{site.config}: ") for line in lines)
    found = dict(line.removeprefix(f"{site.config}: ").split(": ", 1) for line in lines)
    expected = {
        "stor": "did you mean 'store'?",
        "agents.main.use": "did you mean 'echo'?",
        "channels.team.tokn": "did you mean 'token'?",
        "channels.team.trigger.mode": "did you mean 'mention'?",
        "channels.team.trigger.allow_from": "expected a list",
        "security.sanitiser": "did you mean 'sanitizer'?",
        "layers.guardian.threshold": "NOT_SET_ANYWHERE is not set",
        "security.rate_limiter": "has no hook check_rate",
    }
    assert found.keys() == expected.keys()
    assert all(text in found[key] for key, text in expected.items()), found


@pytest.mark.parametrize("other", [{"stor": {}}, {"security": {"sanitizer": ["guardian"]}}])
def test_a_plugins_objection_is_listed_beside_other_errors(cli, site, other):
    site.configure(layers={"roles": {"pairing": True}}, **other)
    error = cli("check", site.config).error
    assert "pairing stands in place of allow_from" in error
    assert len(error.splitlines()) == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"[channels\n", "is not valid TOML"),
        (b"\n# caf\xe9\n", "line 2: is not UTF-8"),
        (b"a = " + b"[" * 5000, "is not valid TOML"),
        (
            b"\r\na =\xc2\xa01",
            "is not valid TOML: Invalid value (at line 2, column 4); the character there is NO-BREAK",
        ),
        (
            b"[chats.team.#dev]",
            "is not valid TOML: Invalid initial character for a key part (at line 1, column 13); an id such",
        ),
        (b"", "channels: none is configured"),
        (b"[[channels]]", "channels: expected a table, such as [channels.NAME]"),
        (b"a = ${TOKEN}", 'is not valid TOML: Invalid value (at line 1, column 5); text needs "quotes"'),
        (
            b"a = False",
            'is not valid TOML: Invalid value (at line 1, column 5); text needs "quotes", and true',
        ),
        (b"SQLite format 3\x00\xff", "is a database: name the configuration"),
        (b"#" * 10_000_001, "is larger than"),
    ],
    ids=[
        "syntax",
        "encoding",
        "depth",
        "pasted",
        "id",
        "empty",
        "shape",
        "unquoted",
        "capital",
        "store",
        "size",
    ],
)
@pytest.mark.parametrize("subcommand", ["check", "status"])
def test_a_file_that_is_no_configuration_is_named_with_the_cause(cli, site, subcommand, content, cause):
    site.config.write_bytes(content)
    assert f"{site.config}: {cause}" in cli(subcommand, site.config).error


def test_a_file_as_windows_saves_it_reads_like_a_clean_one(cli, site):
    clean = cli("check", site.config)
    site.config.write_bytes(b"\xef\xbb\xbf" + site.config.read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert cli("check", site.config) == clean


@pytest.mark.parametrize(
    ("name", "home"),
    [
        ("allow_from", "trigger"),
        ("max_pieces", "reply"),
        ("sanitizer", "security"),
        ("record_text", "router"),
    ],
)
def test_a_key_beside_its_table_is_shown_the_way_in(cli, site, name, home):
    site.configure(team={name: []})
    expected = f"channels.team.{name}: belongs in `{home}`, as in {home} = {{ {name} = ... }}"
    assert cli("check", site.config).error == f"{site.config}: {expected}\n"


@pytest.mark.parametrize("origin", ["", " @ file:///clone/pager "], ids=["uv", "pip"])
def test_a_plugin_that_an_extra_brings_is_told_from_one_that_nothing_does(cli, site, monkeypatch, origin):
    offered = metadata.requires("channel-router")
    [line] = [line for line in offered if line.startswith("channel-router-irc") and "all" not in line]
    line = line.replace("irc", "pager").replace(";", f"{origin};")
    monkeypatch.setattr(metadata, "requires", lambda _: [*offered, line])
    site.configure(channels={name: {"use": name} for name in ("pager", "webhooks", "openai")})
    pager, no_plugin, other_kind = cli("check", site.config).error.splitlines()
    assert "no channel named 'pager' is installed; add the extra 'pager'" in pager
    assert "add the extra" not in no_plugin + other_kind


@pytest.mark.parametrize("library", ["uvicorn", "prometheus_client"])
def test_monitoring_without_its_extra_is_an_error_among_the_others(cli, site, monkeypatch, library):
    site.configure(monitoring={})
    assert cli("check", site.config).status == 0
    for name in [name for name in sys.modules if name.startswith(library)]:
        monkeypatch.setitem(sys.modules, name, None)
    for name in ("channel_router.listeners.server", "router_core.monitoring"):
        monkeypatch.delitem(sys.modules, name)
    assert "add the extra 'metrics'" in cli("check", site.config).error
    assert cli("replay", "-", "--config", site.config).status == 0
    site.configure(monitoring={}, stor={})
    assert len(cli("check", site.config).error.splitlines()) == 2


def test_risks_are_warnings(cli, site):
    site.configure(
        team={"trigger": {"allow_from": ["*"]}},
        security={"sanitizer": []},
        layers={"guardian": {"enforce": False}},
    )
    result = cli("check", site.config)
    assert result.status == 0
    for risk in ("open to everyone", "skipped: sanitizer", "'guardian' is in shadow mode", "with 3 warnings"):
        assert risk in result.out


def test_a_key_cannot_control_the_terminal(cli, site):
    site.configure(team={HOSTILE: 1})
    assert_shown_as_text(cli("check", site.config).error)


def test_connect_starts_and_stops_each_plugin_and_takes_no_message(cli, site):
    site.say("hello")
    result = cli("check", "--connect", site.config)
    assert result.status == 0
    assert {"ok       store sqlite", "ok       agent main", "ok       channel team"} < {
        *result.out.split("\n")
    }
    assert (site.life, site.sent) == (["start", "stop"], [])


def test_connect_tries_every_channel_and_shows_no_secret(cli, site):
    tokens = {"a": "wrong-1234", "b": "right-1234", "c": "doubtful-1234"}
    site.configure(channels={name: {"use": "spool", "token": token} for name, token in tokens.items()})
    result = cli("check", site.config, "--connect")
    assert result.status == 1
    assert result.out.splitlines()[-3:] == [
        "failed   channel a: the token [redacted] was refused",
        "ok       channel b",
        "warning  channel c: could not try [redacted]",
    ]
    assert "1234" not in (result.out + result.err).replace(str(site.config), "")


def test_connect_fails_when_the_agents_endpoint_is_away(cli, site):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        site.configure(agents={"main": {"use": "openai", "model": "any", "base_url": url}})
        result = cli("check", site.config, "--connect")
    agent, channel = result.out.splitlines()[-2:]
    assert (result.status, channel) == (1, "ok       channel team")
    assert agent.startswith("unready  agent main")
    assert f"{url} could not be reached" in agent


@pytest.mark.parametrize(
    ("token", "status", "line"),
    [
        ("doubtful", 0, "warning  channel team: could not try [redacted]"),
        ("doubtful-and-banned", 1, "unready  channel team: cannot join the room"),
    ],
)
def test_connect_passes_a_channels_advice_and_not_its_error(cli, site, token, status, line):
    site.configure(team={"token": token})
    result = cli("check", site.config, "--connect")
    assert (result.status, result.out.splitlines()[-1]) == (status, line)


def test_connect_names_a_store_that_cannot_be_opened(cli, site):
    (site.folder / "router.db").write_text("not a database, and long enough to be told from an empty one")
    result = cli("check", site.config, "--connect")
    assert result.status == 1
    assert result.out.splitlines()[-1].startswith("failed   store sqlite")
    assert result.err == "not working: store sqlite\n"
    assert site.life == []


def test_init_writes_a_private_closed_configuration_with_no_warning(cli, tmp_path):
    assert cli("init").status == 0
    assert stat.S_IMODE((tmp_path / "router.toml").stat().st_mode) == 0o600
    assert cli("check", "router.toml").out == "router.toml is valid. Channels: terminal.\n"
    lines = b"".join(
        b'{"chat_id": "c", "sender_id": "%s", "content": "hi"}\n' % s for s in (b"you", b"other")
    )
    results = cli("replay", "-", "--config", "router.toml", "--json", stdin=lines).objects
    assert [result["outcome"] for result in results] == ["triggered", "not_allowed"]


def test_the_commented_defaults_of_init_are_valid(cli, tmp_path):
    cli("init")
    start, mark, rest = (tmp_path / "router.toml").read_text().partition("# [security]")
    settings = [line[2:] for line in (mark + rest).splitlines() if line.startswith("# [") or " = " in line]
    assert len(settings) > 10
    (tmp_path / "router.toml").write_text(start + "\n".join(settings))
    assert cli("check", "router.toml").out == "router.toml is valid. Channels: terminal.\n"


def test_init_overwrites_nothing(cli, site):
    before = site.config.read_text()
    assert "exists already" in cli("init", site.config).error
    assert site.config.read_text() == before
    assert "cannot be written: No such file" in cli("init", "nowhere/router.toml").error


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"record_text": True}, "observers.jsonl.record_text: belongs in the table [router]"),
        ({"path": "-"}, "for standard output, leave path out"),
        ({"use": "json"}, "did you mean 'jsonl'?"),
        ({"timeout": 0}, "observers.jsonl.timeout"),
    ],
)
def test_a_slip_in_an_observers_table_is_named(cli, site, table, cause):
    site.configure(observers={"jsonl": table})
    assert cause in cli("check", site.config).error
