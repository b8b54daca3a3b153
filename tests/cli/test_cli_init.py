"""`init --channel --agent`, for whichever plugins are installed and for some from outside."""

import re
import shlex
import stat
import tomllib
from pathlib import Path

import pytest
from cli_rig import eventually

from channel_router.cli import extras
from channel_sdk.hosting import installed_plugins
from router_core.admin import load_setup

INSTALLED = [
    (kind, entry.name)
    for kind in ("channel", "agent")
    for entry in installed_plugins()[kind]
    if entry.dist.name.startswith("channel-router-")
]
GUID = "00000000-0000-0000-0000-000000000001"
#: What an operator would write, by the end of the variable's name. Anything else is one word.
VALUES = {
    "_URL": '"https://chat.example.org"',
    "_ADDRESS": '"bot@example.org"',
    "IRC_ROOMS": '"#ops"',
    "MSTEAMS_APP_ID": f'"{GUID}"',
    "_TENANT_ID": f'"{GUID}"',
    "_ID": '"123"',
    "_PORT": "1234",
    "_CWD": '"."',
    "_FOLDER": '"."',
    "_COMMAND": '"true"',
    "_ENV": '{ PATH = "/usr/bin:/bin" }',
    "_TARGET": '"init_own_agent:respond"',
}
SECRETS = {"TELEGRAM_TOKEN": "1:abc", "SLACK_BOT_TOKEN": "xoxb-1", "SLACK_APP_TOKEN": "xapp-1"}
DEFAULT = re.compile(r"# [\w.]+ = (?!<|.*\$\{[A-Z_0-9]+\}\"\]?$)")
FILE = Path("router.toml")


@pytest.fixture(autouse=True)
def outsiders(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).with_name("init_plugins"))


@pytest.fixture
def follow(cli, monkeypatch):
    """Take the first step as it was printed, once `check` has named the same things and no others."""

    def follow(steps):
        keys = re.findall(r"(?m)^ +((?:agents|channels)\.\S+)", steps)
        variables = re.findall(r"export (\w+)=''", steps)
        for variable in variables:
            monkeypatch.delenv(variable, raising=False)
        text = FILE.read_text()
        tomllib.loads(text)
        error = (
            r"router.toml: ([\w.-]+)\S*: (?:it is not filled in|the environment variable (\w+) is not set)"
        )
        unset = [re.match(error, line).groups() for line in cli("check", FILE).err.splitlines()]
        assert [key for key, variable in unset if not variable] == keys
        assert [variable for _, variable in unset if variable] == variables
        assert ("nothing to fill in" in steps) == (not unset)

        def value(found):
            return next((text for end, text in VALUES.items() if found[1].endswith(end)), '"word"')

        FILE.write_text(re.sub(r'"\$\{(FILL_IN_\w+)\}"', value, text))
        Path("init_own_agent.py").write_text("async def respond(turn):\n    return turn.prompt\n")
        for variable in variables:
            monkeypatch.setenv(variable, SECRETS.get(variable, "a-secret-word"))

    return follow


def plugin_settings():
    setup = load_setup(FILE)
    return [setup.agents["main"][0].config, *(spec.config for spec in setup.channels.values())]


def assert_the_defaults_are_true(cli):
    """Uncommenting them changes no setting."""
    before = plugin_settings()
    own, mark, rest = FILE.read_text().partition("# Each stage is")
    lines = [line[2:] if DEFAULT.match(line) or line == "# [webhooks]" else line for line in own.split("\n")]
    FILE.write_text("\n".join(lines) + mark + rest)
    assert cli("check", FILE).out.startswith("router.toml is valid.")
    assert plugin_settings() == before


@pytest.mark.parametrize(("kind", "name"), INSTALLED)
def test_the_steps_lead_to_a_valid_file_with_no_warning(cli, follow, kind, name):
    result = cli("init", f"--{kind}", name)
    assert (result.status, result.err) == (0, "")
    assert stat.S_IMODE(FILE.stat().st_mode) == 0o600
    assert ("\n[webhooks]" in FILE.read_text()) == (name in ("line", "msteams", "whatsapp"))
    assert ("\n# [webhooks]" in FILE.read_text()) == (name == "qqbot")
    follow(result.out)
    channel = name if kind == "channel" else "console"
    assert cli("check", FILE).out == f"router.toml is valid. Channels: {channel}.\n"
    assert_the_defaults_are_true(cli)


@pytest.mark.parametrize(("kind", "name"), INSTALLED)
def test_each_of_our_settings_is_under_its_description(cli, kind, name):
    cli("init", f"--{kind}", name)
    own = FILE.read_text().partition("# Each stage is")[0]
    assert re.findall(r"\n\n((?:# )?[\w.<>]+ = .*)", own) == []


def test_an_outside_channel_gets_every_kind_of_setting(cli, follow):
    steps = cli("init", "--channel", "9.lives").out
    text = FILE.read_text()
    for expected in [
        '# The server, in two lines.\nhost = "${FILL_IN_9_LIVES_HOST}"',
        '\ntoken = "${_9_LIVES_TOKEN}"',
        '\nrooms = ["${FILL_IN_9_LIVES_ROOMS}"]',
        "# The proxy's address.\nproxy.url = ",
        '# proxy.password = "${_9_LIVES_PROXY_PASSWORD}"',
        "# proxy.next = <a table>",
        "# Tries after the first.\nlimits.count = 3",
        '# key = "${LIVES_KEY}"',
        '# Choices: "a", "b".\n# mode = "b"',
        '# Choices: "slow", "fast".\n# speed = "slow"',
        '# tags = ["x", "y"]',
        '# log = "/var/log/lives"',
        "# since = 2020-01-02T00:00:00+00:00",
        "# retry.count = 5",
        "# retry.waits = [0.5, 1e+30]",
        "# Each has the key url, which is required. The proxy's address.",
        "# nick = <text>",
        "# half = <text>",
        '# greeting = "a\\"\\n[security]',
        '# labels = { "a\\"\\n[security]',
        "/webhooks/9-lives",
        "\n[webhooks]\n",
    ]:
        assert expected in text
    assert not re.search("hunter2|computed|developers", text)
    assert text.replace("\n", "").isprintable()
    assert "channels.9-lives.rooms  # or remove it" in steps
    follow(steps)
    assert_the_defaults_are_true(cli)


def test_a_description_stays_a_comment(cli, monkeypatch, tmp_path):
    hostile = '\x1b]0;x\x07\x7f\x0c\u2028\u202e""" = ['
    (tmp_path / "init_loud.py").write_text(
        "import attrs, init_odd_agents\nif True:\n    @attrs.frozen\n    class Config:\n"
        f"        '''At the\nmargin.'''\n        #: {hostile}\n        size: int = 1\n"
        "plugin = init_odd_agents.Plugin(Config)\n"
    )
    (info := tmp_path / "loud-0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: loud\nVersion: 0\n")
    (info / "entry_points.txt").write_text("[channel_sdk.agents]\nloud = init_loud:plugin\n")
    monkeypatch.syspath_prepend(tmp_path)
    cli("init", "--agent", "loud")
    assert r'# \x1b]0;x\x07\x7f\x0c\u2028\u202e""" = [' + "\n# size = 1\n" in FILE.read_text()
    assert cli("check", FILE).status == 0


def test_a_class_with_no_source_gets_its_defaults(cli):
    cli("init", "--agent", "sourceless")
    assert "\n\n# size = 1\n" in FILE.read_text()
    assert cli("check", FILE).status == 0


def test_a_repeated_channel_gets_its_own_table_and_variables(cli, follow):
    steps = cli("init", "--channel", "9.lives", "--channel", "console", "--channel", "9.lives").out
    assert re.findall(r"export (\w+)", steps) == ["_9_LIVES_TOKEN", "_9_LIVES_2_TOKEN"]
    assert re.findall(r'# key = "(.*)"', FILE.read_text()) == ["${LIVES_KEY}", "${_9_LIVES_2_KEY}"]
    follow(steps)
    assert cli("check", FILE).out == "router.toml is valid. Channels: 9-lives, console, 9-lives-2.\n"


def test_a_stranger_gets_in_only_as_the_steps_say(cli, follow, site, serving, monkeypatch):
    site.config.unlink()
    monkeypatch.chdir(site.folder)
    steps = cli("init", "--channel", "spool").out
    follow(steps)
    approve = re.search("channel-router (users .*)", steps)[1]
    assert approve in FILE.read_text()
    with serving():
        site.say("let me in")
        eventually(lambda: site.sent)
        assert "let me in" not in str(site.sent)
        (request,) = cli("users", FILE, "pending", "--json").json
        assert request["code"] in str(site.sent)
    assert cli(*shlex.split(approve.replace("CODE", request["code"]))).status == 0
    with serving():
        site.say("hello again")
        eventually(lambda: "hello again" in str(site.sent))


@pytest.mark.parametrize("name", ["my bot's $HOME.toml", "./-x.toml"])
def test_the_printed_commands_name_the_file_for_a_shell(cli, name):
    steps = cli("init", name, "--channel", "console").out
    check, run = (shlex.split(line) for line in re.findall("channel-router (.*)", steps))
    assert (check, run) == (["check", name, "--connect"], ["run", name])
    assert cli(*check).status == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--agent", "ecoh"], "--agent: no agent named 'ecoh' is installed; did you mean 'echo'?"),
        (["--agent", ""], "no agent named '' is installed; choose from"),
        (["--channel", "console", "--channel", "consol"], "did you mean 'console'?"),
        (["--channel", "\x1b[2J"], r"no channel named '\x1b[2J'"),
        (["--channel", "unimportable"], "cannot be imported"),
        (["--agent", "untyped"], "init_odd_agents.Untyped cannot be read: name 'Missing' is not defined"),
    ],
)
def test_a_plugin_that_cannot_be_used_is_named_and_nothing_is_written(cli, options, cause):
    assert cause in cli("init", *options).error
    assert not FILE.exists()


def test_a_plugin_of_ours_that_is_missing_names_its_extra(cli, monkeypatch):
    installed = installed_plugins()
    installed["channel"] = [entry for entry in installed["channel"] if entry.name != "telegram"]
    monkeypatch.setattr("channel_router.cli.init.installed_plugins", lambda: installed)
    monkeypatch.setattr(extras, "installed_plugins", lambda: installed)
    assert "add the extra 'telegram'" in cli("init", "--channel", "telegram").error
    assert not FILE.exists()


def test_a_file_that_exists_is_left_alone(cli):
    FILE.write_text("mine")
    assert "exists already" in cli("init", "--agent", "openai").error
    assert FILE.read_text() == "mine"
