"""The `python` agent, as its operator meets it."""

import sys
import sysconfig
from subprocess import PIPE, Popen

import pytest
from cli_rig import COMMAND

from router_core import ConfigError
from router_core.testing import Harness

pytestmark = pytest.mark.usefixtures("own_imports")

GOOD = "async def respond(turn):\n    return 'good'\n"
RESPONDS = "class Bot:\n    async def respond(self, turn): ...\n"
MARKED = f"from channel_sdk import hookimpl\n{RESPONDS}    @hookimpl\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def configure(site, target, files):
    site.configure(agents={"main": {"use": "python", "target": target}})
    write(site.folder, files)
    return site.config


async def reply_of(chat, target):
    chat.router.set_agent("python", {"target": str(target)})
    await chat.say("hello")
    return chat.channel.texts[-1]


@pytest.mark.parametrize(
    "target", ["", "agent", "agent.respond", "agent:", ":x", "a:b:c", "my-bot:x", ".a:b"]
)
def test_a_bad_form_is_named(cli, site, target):
    said = cli("check", configure(site, target, {"agent.py": GOOD})).error
    assert 'agents.main.target: write it as "module:object"' in said


@pytest.mark.parametrize(
    ("target", "source", "words"),
    [
        (
            "agnet:respond",
            GOOD,
            "there is no module 'agnet' in {folder} or in {prefix}; did you mean 'agent'?",
        ),
        ("agent.py:respond", GOOD, 'in {prefix}; leave out the ".py"'),
        ("json.agent:respond", GOOD, "there is no module 'json.agent'"),
        ("agent:repsond", GOOD, "{file} has no 'repsond'; did you mean 'respond'?"),
        ("agent:Bot.repsond", RESPONDS, "Bot has no 'repsond'; did you mean 'respond'?"),
        ("agent:x", "\nKEY = 'hunter2' oops\n", "{file}:2: SyntaxError: invalid syntax"),
        ("agent:x", "\nimport absent\n", "{file}:2: ModuleNotFoundError: No module named 'absent'; install"),
        ("agent:x", "import age\n", "{file}:1: ModuleNotFoundError: No module named 'age'; install"),
        ("agent:x", "from json import absent\n", "{file}:1: ImportError: cannot import name 'absent'"),
        ("agent:x", "import broken\n", "{folder}/broken.py:3: ZeroDivisionError"),
        ("agent:x", "import json\njson.loads('hunter2')\n", "{file}:2: JSONDecodeError"),
        ("agent:x", "import sys\nsys.exit(0)\n", "{file}:2: it exits with 0"),
        ("agent:x", "def x(turn): ...\n", "{file}:1: x must be written `async def`"),
        ("agent:x", "async def x(turn):\n    yield\n", "{file}:1: x is a generator"),
        ("agent:x", "def x(turn):\n    yield\n", "{file}:1: x is a generator"),
        ("agent:x", "async def x(text): ...\n", "x has the parameter text, and can ask only for turn, host"),
        ("agent:x", "async def x(host): ...\n", "{file}:1: x needs the parameter turn"),
        ("agent:x", "x = 'text'\n", "builtins.str has no method `respond`"),
        ("agent:x", "class x:\n    async def run(self): ...\n", "docs/own-agent.md has recipes"),
        ("agent:Bot", RESPONDS.replace("self, ", ""), "{file}:2: respond needs self"),
        ("agent:Bot", RESPONDS.replace("async ", ""), "{file}:2: respond must be written `async def`"),
        ("agent:Bot", f"{RESPONDS}    def __init__(self, key): ...\n", "{file}:3: Bot has the parameter key"),
        ("agent:Bot", f"{RESPONDS}    def __init__(self): 1 / 0\n", "{file}:3: ZeroDivisionError"),
        (
            "agent:Bot",
            f"{RESPONDS}    def forget(self, key): ...\n",
            "{file}:3: forget has the parameter key",
        ),
        ("agent:Bot", f"{RESPONDS}    def forget(self, **rest): ...\n", "forget must name what it takes"),
        ("agent:Bot", f"{RESPONDS}    async def stop(): ...\n", "{file}:3: stop needs self"),
        ("agent:Bot", f"{MARKED}    def forget_sesion(self): ...\n", "did you mean 'forget_session'?"),
        ("agent:Bot", f"{MARKED}    def audit_setup(self): ...\n", "audit_setup works only in a package"),
    ],
)
def test_a_wrong_target_is_explained(cli, site, target, source, words):
    config = configure(site, target, {"agent.py": source, "broken.py": "\n\n1 / 0\n"})
    said = " ".join(cli("check", config).error.split())
    assert "agents.main" in said
    assert f'target "{target}": ' in said
    assert words.format(folder=site.folder, file=site.folder / "agent.py", prefix=sys.prefix) in said
    assert "hunter2" not in said


@pytest.mark.parametrize("name", ["email", "this", "sys", "__main__", "router_core"])
def test_a_target_with_a_taken_name_is_refused(cli, site, name):
    said = cli("check", configure(site, f"{name}:respond", {f"{name}.py": GOOD})).error
    assert f"{name} in {site.folder} has the name of" in said


def test_siblings_are_imported_from_any_directory_and_hide_nothing(cli, site, tmp_path):
    agent = """
import colorsys, email.utils, spaced.inner
async def respond(turn):
    import words
    return f"{words.REPLY} {colorsys.ONE_THIRD:.2f}"
"""
    hiding = dict.fromkeys(["colorsys.py", "email.py", "spaced.py", "markdown_it.py"], "raise SystemExit")
    config = '[agents.main]\nuse = "python"\ntarget = "agent:respond"\n[channels.terminal]\nuse = "console"\n'
    write(site.folder, {"agent.py": agent, "words.py": "REPLY = 'beside'", "router.toml": config, **hiding})
    write(tmp_path, {"agent.py": GOOD, "words.py": "REPLY = 'cwd'", "installed/spaced/inner.py": ""})
    command, variables = [COMMAND, "run", "site/router.toml"], {"PYTHONPATH": str(tmp_path / "installed")}
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=PIPE, env=variables, text=True) as router:
        try:
            print("hello", file=router.stdin, flush=True)
            reply = router.stdout.readline()
        finally:
            router.terminate()
        log = router.communicate()[1]
    assert reply == "beside 0.33\n", log
    stdlib = sysconfig.get_path("stdlib")
    assert f"email in {site.folder} has the name of {stdlib}/email: rename it" in log
    assert log.count("rename it") == len(hiding)


def test_a_folder_that_is_on_the_path_under_another_name_is_no_clash(cli, site, tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(site.folder)
    monkeypatch.syspath_prepend(tmp_path / "link")
    result = cli("check", configure(site, "agent:respond", {"agent.py": GOOD}))
    assert (result.status, "rename" in result.out) == (0, False)


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("target", "files"),
    [
        ("bot:respond", {"site/bot/__init__.py": "from .inner import respond", "site/bot/inner.py": GOOD}),
        ("bot.inner:respond", {"site/bot/inner.py": GOOD}),
        ("bot:respond", {"installed/bot.py": GOOD, "site/bot/README.md": ""}),
    ],
)
async def test_packages_and_the_environment_are_searched(tmp_path, monkeypatch, target, files):
    write(tmp_path, files)
    monkeypatch.syspath_prepend(tmp_path / "installed")
    async with Harness() as chat:
        assert await reply_of(chat, tmp_path / "site" / target) == "good"


@pytest.mark.anyio
async def test_another_folders_module_is_never_taken(tmp_path):
    write(tmp_path, {"one/agent.py": GOOD, "two/agent.py": GOOD.replace("good", "other")})
    async with Harness() as chat:
        assert await reply_of(chat, tmp_path / "one/agent:respond") == "good"
        with pytest.raises(ConfigError, match=r"has the name of .*one/agent\.py"):
            await reply_of(chat, tmp_path / "two/agent:respond")
        with pytest.raises(ConfigError, match="there is no module 'agent'"):
            await reply_of(chat, tmp_path / "three/agent:respond")


@pytest.mark.anyio
async def test_a_new_target_is_imported_and_changed_code_is_not(tmp_path):
    write(tmp_path, {"agent.py": f"{GOOD}again = respond"})
    async with Harness() as chat:
        assert await reply_of(chat, tmp_path / "agent:respond") == "good"
        changed = GOOD.replace("good", "changed")
        write(tmp_path, {"agent.py": f"{changed}again = respond", "new.py": "oops("})
        assert await reply_of(chat, tmp_path / "agent:again") == "good"
        with pytest.raises(ConfigError, match="SyntaxError"):
            await reply_of(chat, tmp_path / "new:respond")
        write(tmp_path, {"new.py": changed})
        assert await reply_of(chat, tmp_path / "new:respond") == "changed"
