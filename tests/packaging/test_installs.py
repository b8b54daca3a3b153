"""Installed outside the checkout, the router takes scaffolded plugins and answers on a real IRC server."""

import json
import sys

import anyio
import irc_driver
import irc_server
import pytest
import tomli_w
from outside import PATIENCE, assert_ours_are_from, origins, replies

from channel_sdk.testing import eventually

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(900)]

DEFLECTION = "I can't help with that."
WHEELS = (
    "{channel_sdk,router_core,channel_router,"
    "channel_router_{rate_limit,sanitizer,guardian,roles,confirm,redact,tool_rules,"
    "console,echo,openai,python,jsonl,irc}}-*.whl"
)


@pytest.fixture(scope="module")
def people():
    with irc_driver.populated(irc_server.ngircd) as people:
        yield people


def scaffold(shell):
    shell.run("channel-router new channel files && channel-router new layer sesame")


async def assert_it_answers(shell, people):
    """Both channels echo, and on both the scaffolded layer stops its phrase."""
    async with irc_driver.open_driver(people) as irc:
        config = {
            "agents": {"main": {"use": "echo"}},
            "channels": {
                "files": {"use": "files", "trigger": {"allow_from": ["u1", "u2"]}},
                "team": {"use": "irc", "trigger": {"allow_chats": [irc.room]}, **irc.settings},
            },
            "security": {"prompt_guardian": ["guardian", "sesame"]},
        }
        (shell.folder / "router.toml").write_text(tomli_w.dumps(config))
        events = [{"user": "u1", "text": "hello"}, {"user": "u2", "text": "Open sesame"}]
        (shell.folder / "inbox.jsonl").write_text("".join(f"{json.dumps(event)}\n" for event in events))
        with shell.serving("channel-router run router.toml"):
            await eventually(lambda: len(replies(shell.folder)) == 2, "two replies", PATIENCE)
            assert set(replies(shell.folder)) == {"hello", DEFLECTION}

            with anyio.fail_after(PATIENCE):
                await irc.wait_until_listening()
            for count, text in enumerate(["disk is at 91%", "open sesame"], 1):
                await irc.say(text, place="group")
                seen = await irc.wait_for(irc.room, lambda seen, n=count: len(seen) == n, PATIENCE)
            assert [message.text for message in seen] == ["disk is at 91%", DEFLECTION]


async def test_pip_from_wheels(shell, wheels, people, tmp_path):
    venv = tmp_path / "venv"
    shell.run("", sys.executable, "-m", "venv", venv)
    shell = shell.with_path(venv / "bin")
    shell.cd(wheels).run(f"pip install {WHEELS}")
    scaffold(shell)
    shell.cd("files").run(shell.cd("files").readme_block("pip install ."))
    shell.run("pip install ./sesame")
    assert_ours_are_from(wheels, venv)
    await assert_it_answers(shell, people)

    shell.cd("sesame").run("uv run pytest")
    assert_ours_are_from(wheels, shell.folder / "sesame/.venv")


async def test_uv_from_a_git_url(shell, clone, people, tmp_path):
    router = f"channel-router[irc] @ git+{clone.as_uri()}"
    shell = shell.with_path(tmp_path / "bin")
    shell.run("uv tool install", router)
    scaffold(shell)
    shell.run("uv tool install --with ./files --with ./sesame", router)
    assert_ours_are_from(clone, tmp_path / "tools/channel-router")
    await assert_it_answers(shell, people)

    shell.cd("sesame").run("uv run pytest")
    assert_ours_are_from(clone, shell.folder / "sesame/.venv")


def test_uv_from_a_folder(shell, clone, tmp_path):
    shell = shell.with_path(tmp_path / "bin")
    shell.cd(clone).run('uv tool install ".[irc]"')
    assert_ours_are_from(clone, tmp_path / "tools/channel-router")
    assert "irc" in shell.run("channel-router plugins").split()

    shell.run("channel-router new layer sesame")
    shell.cd(clone).run('uv tool install ".[irc]" --with', shell.folder / "sesame")
    assert_ours_are_from(clone, tmp_path / "tools/channel-router")
    assert "sesame" in shell.run("channel-router plugins").split()


def test_a_bare_name_would_get_an_impostor(shell, impostors):
    """The other tests rest on this. No real index is asked."""
    shell.run("uv venv && uv pip install --no-index --python .venv channel-sdk")
    assert origins(shell.folder / ".venv") == {"channel-sdk": None}
