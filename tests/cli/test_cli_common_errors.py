"""Settings that have the right type and still cannot work: `check` names each."""

import subprocess
import sys

import pytest
from cli_rig import PATIENCE, environment

from router_core import TriggerConfig

GUID = "00000000-0000-0000-0000-000000000001"
TWITCH = {"use": "twitch", "client_id": "abc", "refresh_token": "a-token"}
TEAMS = {"use": "msteams", "app_id": GUID, "tenant_id": GUID, "app_secret": "a-secret"}
IRC = {"use": "irc", "host": "irc.example.org", "nick": "Clawia"}
MAIL = {"use": "email", "address": "a@example.org", "imap_host": "i", "smtp_host": "s", "authserv_id": "m"}


def configure(site, **tables):
    """The core's own environments have only the default plugins."""
    for kind in ("channels", "agents"):
        for table in tables.get(kind, {}).values():
            if table["use"] != "spool":
                pytest.importorskip(f"channel_router_{table['use']}")
    site.configure(**tables)


def with_ids(key, ids):
    """The tables that put `ids` at `key`."""
    section, table, *_, name = key.split(".")
    if section == "layers":
        return {"layers": {"roles": {name: {"team": ids}}}}
    if table == "team":
        return {"team": {"trigger": {name: ids}}}
    return {"channels": {table: {"twitch": TWITCH, "teams": TEAMS, "irc": IRC}[table] | {name: ids}}}


ID_LISTS = [
    "channels.team.trigger.allow_from",
    "channels.team.trigger.allow_chats",
    "layers.roles.admins",
    "layers.roles.users",
    "layers.roles.blocked",
    "channels.irc.rooms",
    "channels.twitch.rooms",
    "channels.twitch.bots",
    "channels.teams.allow_tenants",
]


@pytest.mark.parametrize("key", ID_LISTS)
@pytest.mark.parametrize(
    ("entry", "shown"),
    [("1001,1002", 'write ["1001", "1002"]'), ("1001 ", "'1001 ', with a stray character (SPACE)")],
)
def test_every_list_of_ids_is_checked(cli, site, key, entry, shown):
    configure(site, **with_ids(key, [entry]))
    [line] = cli("check", site.config).error.splitlines()
    assert line.startswith(f"{site.config}: {key}: ")
    assert shown in line


@pytest.mark.parametrize(
    ("entry", "shown"),
    [
        ("1001, 1002", '["1001", "1002"]'),
        ("1001 1002", '["1001", "1002"]'),
        ("1001\n1002", '["1001", "1002"]'),
        ("1001\N{FULLWIDTH COMMA}1002", '["1001", "1002"]'),
        ('["1001", "1002"]', 'write ["1001", "1002"]'),
        ("[1001, 1002]", 'write ["1001", "1002"]'),
        ("[1001 1002]\r", 'write ["1001", "1002"]'),
        ("('1001', '1002')", 'write ["1001", "1002"]'),
        ("{1001,1002}", 'write ["1001", "1002"]'),
        ('["1001"]', 'write ["1001"]'),
        ('["1001", "1002"],', 'write ["1001", "1002"]'),
        ("[+1 555 123 4567]", "give each phone number an entry of its own, without spaces"),
        ("10.0.0.1 10.0.0.2", 'write ["10.0.0.1", "10.0.0.2"]'),
        ("[1001,]", 'write ["1001"]'),
        ("[mara],[jun]", 'write ["[mara]", "[jun]"]'),
        ("[m]ara, jun[m]", 'write ["[m]ara", "jun[m]"]'),
        ("[[mara], jun[m]]", 'write ["[mara]", "jun[m]"]'),
        ("+1 555 123 4567", "looks like a phone number: write it without spaces"),
        ("(555) 123-4567", "looks like a phone number"),
        ("020 7946 0958", "looks like a phone number"),
        ("+1 555 123 4567, +1 555 123 4568", "give each phone number an entry of its own, without spaces"),
        ("+1 555 123 4567 +1 555 123 4568", "give each phone number an entry of its own, without spaces"),
        ("+15550100 +15550101", 'write ["+15550100", "+15550101"]'),
        ("mara,jun", '["mara", "jun"]'),
        ("a@example.org; b@example.org", '["a@example.org", "b@example.org"]'),
        ("@a:example.org,@b:example.org", '["@a:example.org", "@b:example.org"]'),
        ("YWJj=,ZGVm=", '["YWJj=", "ZGVm="]'),
        ("1001\r", r"'1001\r', with a stray character (CARRIAGE RETURN"),
        ("* ", "(SPACE)"),
        ("\t1001", "(TAB)"),
        ("1001,", "(COMMA)"),
        ("1001\N{NO-BREAK SPACE}", "(NO-BREAK SPACE)"),
        ("10\N{ZERO WIDTH SPACE}01", "(ZERO WIDTH SPACE)"),
        ("\N{LEFT-TO-RIGHT EMBEDDING}+15550100", "(LEFT-TO-RIGHT EMBEDDING)"),
        ('"1001"', "quotes inside the text"),
        ("", "is empty"),
    ],
)
def test_a_slip_in_a_variable_is_shown(cli, site, monkeypatch, entry, shown):
    monkeypatch.setenv("TROLL", entry)
    site.configure(layers={"roles": {"blocked": {"team": ["sam", "${TROLL}"]}}})
    error = cli("check", site.config).error
    assert "layers.roles.blocked: blocked.team has " in error
    assert shown in error


def test_all_slips_are_listed_at_once(cli, site):
    site.configure(team={"trigger": {"allow_from": ["1 ", "2,3"], "allow_chats": [" #ops"]}})
    senders, chats = cli("check", site.config).error.splitlines()
    assert ("'1 '" in senders, "'2,3'" in senders, "' #ops'" in chats) == (True, True, True)


def test_ids_that_platforms_use_pass(cli, site):
    ids = [
        *("-1001234567890", "U0123456789", "US.10000000000000000001", "guild-dm:77", "webhook:abc", GUID),
        *("account:mara", "nick:[m]`a|r^a!~u@host/x", "@#ops", "#c++", "#день", "#👩\N{ZERO WIDTH JOINER}💻"),
        *("@mara:example.org:8448", "@old,name:example.org", "!abc123:example.org", "o'neil+x@example.org"),
        *("29:1a-B_c", "19:abc@thread.tacv2;messageid=17", "Y2FwaV9ncm91cA==", "iMessage;-;+15550100"),
        *(
            "[mara]",
            "{jun}",
            "[a][b]",
            "+15550100",
            "Mara Smith",
            "Room 101",
            "cn=Mara Smith,dc=example,dc=org",
        ),
    ]
    trigger = {"allow_from": ids, "allow_chats": ids}
    site.configure(team={"trigger": trigger}, layers={"roles": {"users": {"team": ids}}})
    assert cli("check", site.config).out == f"{site.config} is valid. Channels: team.\n"


def test_ids_from_code_are_checked_too():
    with pytest.raises(ValueError, match=r'allow_from has .* write \["1001", "1002"\]'):
        TriggerConfig(allow_from=["1001,1002"])


def with_secret(key, value):
    return {
        "channels.team.token": {"team": {"token": value}},
        "channels.mail.oauth.client_secret": {
            "channels": {
                "mail": MAIL
                | {
                    "oauth": {
                        "token_url": "https://example.org/token",
                        "client_id": "id",
                        "refresh_token": "a-token",
                        "client_secret": value,
                    }
                }
            }
        },
        "agents.main.api_key": {"agents": {"main": {"use": "openai", "model": "any", "api_key": value}}},
        "agents.main.secret_env.KEY": {
            "agents": {"main": {"use": "acp", "command": ["x"], "cwd": ".", "secret_env": {"KEY": value}}}
        },
        "layers.moody.key": {"layers": {"moody": {"key": value}}},
    }[key]


@pytest.mark.parametrize(
    "key",
    [
        "channels.team.token",
        "channels.mail.oauth.client_secret",
        "agents.main.api_key",
        "agents.main.secret_env.KEY",
        "layers.moody.key",
    ],
)
@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("${EMPTY}", "its environment variable is empty"),
        ("${BLANK}", "its environment variable is empty"),
        ("", "the secret is empty"),
        ({"file": "blank"}, "blank is empty"),
    ],
)
def test_an_empty_secret_is_refused_for_any_plugin(cli, site, monkeypatch, key, value, cause):
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.setenv("BLANK", " \r")
    (site.folder / "blank").write_text("\n")
    configure(site, **with_secret(key, value))
    [line] = cli("check", site.config).error.splitlines()
    assert line.startswith(f"{site.config}: {key}: ")
    assert cause in line


def test_replay_minds_only_the_empty_secrets_that_it_needs(cli, site):
    site.configure(team={"token": ""})
    assert cli("replay", "-", "--config", site.config).status == 0
    site.configure(layers={"moody": {"key": ""}})
    assert "layers.moody.key" in cli("replay", "-", "--config", site.config).error


@pytest.mark.parametrize("value", ["$TOKEN", "${TOKEN:-hunter22}", "${GONE-hunter22}", "${TOKEN:?}"])
def test_a_variable_in_a_form_of_the_shell_is_not_taken_for_the_value(cli, site, monkeypatch, value):
    monkeypatch.setenv("TOKEN", "a-token")
    site.configure(team={"token": value})
    expected = "channels.team.token: write a variable as ${NAME}, with braces and no default"
    assert cli("check", site.config).error == f"{site.config}: {expected}\n"


@pytest.mark.parametrize("key", ["channels.team.trigger.allow_from", "layers.roles.blocked"])
@pytest.mark.parametrize("value", ["$OWNER", "${OWNER:-1001}"])
def test_a_variable_in_a_form_of_the_shell_is_not_taken_for_an_id(cli, site, key, value):
    site.configure(**with_ids(key, [value]))
    [line] = cli("check", site.config).error.splitlines()
    assert line.startswith(f"{site.config}: {key}: ")
    assert line.endswith("write a variable as ${NAME}, with braces and no default")


@pytest.mark.parametrize("value", ["$AGENT", "${AGENT:-true}"])
def test_a_form_of_the_shell_is_valid_in_any_other_setting(cli, site, monkeypatch, value):
    monkeypatch.setenv("AGENT", "true")
    agent = {"use": "acp", "cwd": ".", "command": ["sh", "-c", value], "env": {"INNER": value}}
    trigger = {"allow_from": ["mara"], "mode": "keyword", "keywords": [value]}
    configure(site, agents={"main": agent}, team={"trigger": trigger})
    assert cli("check", site.config).out == f"{site.config} is valid. Channels: team.\n"


@pytest.mark.parametrize("value", ["$ecret", "echo $HOME ${HOME:-/}"])
def test_other_text_with_a_dollar_stays(cli, site, value):
    site.configure(team={"token": value})
    assert cli("check", "--connect", site.config).status == 0
    assert site.life[0] == f"start {value}"


@pytest.mark.parametrize("library", ["uvicorn", "starlette"])
def test_webhooks_without_their_extra_are_an_error(site, library):
    qq = {"use": "qqbot", "app_id": "1", "app_secret": "a-secret"}
    channels = {"team": {"use": "spool", "folder": "."}, "socket": qq, "hook": qq | {"transport": "webhook"}}
    configure(site, channels=channels)
    program = (
        f"import sys; sys.modules[{library!r}] = None; from channel_router.cli import main; exit(main())"
    )
    command = [sys.executable, "-c", program, "check", site.config]
    ended = subprocess.run(command, env=environment(), capture_output=True, text=True, timeout=PATIENCE)
    [line] = ended.stderr.splitlines()
    assert line.startswith(f"{site.config}: channels.hook: it takes webhooks")
    assert "add the extra 'webhooks'" in line
    assert ended.returncode == 2
