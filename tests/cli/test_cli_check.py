import stat

import pytest
from cli_rig import HOSTILE, assert_shown_as_text


def test_a_sound_file_passes_and_nothing_is_started_or_written(cli, site):
    result = cli("check", site.config)
    assert (result.status, result.out, result.err) == (0, f"{site.config} is valid. Channels: team.\n", "")
    assert list(site.folder.iterdir()) == [site.config]


def test_all_mistakes_are_listed_at_once_with_file_key_and_nearest_name(cli, site):
    site.configure(
        team={"tokn": "x", "trigger": {"mode": "mentoin", "allow_from": '["u1"]'}},
        agents={"main": {"use": "ecko"}},
        security={"sanitiser": [], "rate_limiter": ["roles"]},
        layers={"guardian": {"threshold": "${NOT_SET_ANYWHERE}"}},
        stor={},
    )
    lines = cli("check", site.config).mistake.splitlines()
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
def test_a_plugins_objection_is_listed_beside_other_mistakes(cli, site, other):
    site.configure(layers={"roles": {"pairing": True}}, **other)
    mistake = cli("check", site.config).mistake
    assert "pairing stands in place of allow_from" in mistake
    assert len(mistake.splitlines()) == 2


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
        (b"", "channels: none is configured"),
        (b"channels = 3", "channels: expected a table"),
        (b"#" * 10_000_001, "is larger than"),
    ],
    ids=["syntax", "encoding", "depth", "pasted", "empty", "shape", "size"],
)
@pytest.mark.parametrize("verb", ["check", "status"])
def test_a_file_that_is_no_configuration_is_named_with_the_cause(cli, site, verb, content, cause):
    site.config.write_bytes(content)
    assert f"{site.config}: {cause}" in cli(verb, site.config).mistake


def test_a_file_as_windows_saves_it_reads_like_a_clean_one(cli, site):
    clean = cli("check", site.config)
    site.config.write_bytes(b"\xef\xbb\xbf" + site.config.read_bytes().replace(b"\n", b"\r\n").rstrip())
    assert cli("check", site.config) == clean


def test_risks_are_warnings(cli, site):
    site.configure(team={"trigger": {}}, security={"sanitizer": []}, layers={"guardian": {"enforce": False}})
    result = cli("check", site.config)
    assert result.status == 0
    for risk in ("open to everyone", "skipped: sanitizer", "'guardian' is on trial", "with 3 warnings"):
        assert risk in result.out


def test_a_key_cannot_control_the_terminal(cli, site):
    site.configure(team={HOSTILE: 1})
    assert_shown_as_text(cli("check", site.config).mistake)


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


def test_connect_names_a_store_that_cannot_be_opened(cli, site):
    (site.folder / "router.db").write_text("not a database, and long enough to be told from an empty one")
    result = cli("check", site.config, "--connect")
    assert result.status == 1
    assert "failed   store sqlite" in result.out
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
    assert "exists already" in cli("init", site.config).mistake
    assert site.config.read_text() == before
    assert "cannot be written: No such file" in cli("init", "nowhere/router.toml").mistake
