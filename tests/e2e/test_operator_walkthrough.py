"""An operator follows the manual in an empty folder, with the real command and a real IRC server."""

import os
import re
import subprocess
from pathlib import Path

import anyio
import irc_driver
import pytest
from served import COMMAND, PATIENCE

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(300)]

DOCS = Path(__file__).parents[2] / "docs"
WORD = "quinceberry"


def shown(page, pattern):
    return re.search(pattern, (DOCS / page).read_text("utf-8"), re.MULTILINE)[1]


def fill_in(config, settings):
    text = config.read_text()
    for name, value in settings.items():
        text, count = re.subn(rf"(?m)^(# )?{name} = .*", f"{name} = {value}", text, count=1)
        assert count, name
    config.write_text(text)


async def test_init_an_own_agent_send_ask_and_forget(tmp_path):
    environment = os.environ | {"PATH": f"{COMMAND.parent}{os.pathsep}{os.environ['PATH']}"}
    environment.pop("PYTHONPATH", None)

    async def shell(line, status=0):
        line = line.replace("/etc/channel-router/", "").replace("/opt/channel-router/.venv/bin/", "")
        line = line.replace(' team "#ops"', f' irc "{irc.room}"')
        done = await anyio.run_process(line, cwd=tmp_path, env=environment, check=False)
        assert done.returncode == status, done.stderr
        return (done.stdout + done.stderr).decode()

    async def heard(chat_id, text):
        seen = await irc.wait_for(chat_id, lambda seen: any(text in one.text for one in seen), PATIENCE)
        return [one.text for one in seen]

    def stored():
        return b"".join(path.read_bytes() for path in tmp_path.glob("router.db*"))

    async with irc_driver.open_driver() as irc:
        await shell("channel-router init --channel irc --agent python")
        agent = shown("own-agent.md", r"^(# agent\.py\n[^`]+)```")
        assert agent.count("\n") <= 20
        (tmp_path / "agent.py").write_text(agent)
        settings = {"target": '"agent:Agent"', "host": '"127.0.0.1"', "nick": '"Clawia"', "port": irc.port}
        settings |= {"rooms": [irc.room], "ca_file": f'"{irc.server.ca_file}"', "line_interval": 0}
        fill_in(tmp_path / "router.toml", settings | {"password": f'"{irc.settings["password"]}"'})
        await shell("channel-router check router.toml")
        await shell('echo "Before any start." | channel-router send router.toml team "#ops"')

        with (tmp_path / "log").open("w") as log:
            router = await anyio.open_process(
                [COMMAND, "run", "router.toml"], cwd=tmp_path, stdin=subprocess.DEVNULL, stderr=log
            )
        try:
            await heard(irc.room, "Before any start.")
            await irc.say("hello")
            code = re.search(r"[A-Z0-9]{6,}", (await heard(irc.dm, "code"))[0])[0]
            await shell(f"channel-router users router.toml approve {code}")

            cron = shown("scripts.md", r"^0 7 \* \* \* channel-router (.*)").replace("\\%", "%")
            for _ in range(2):
                await shell(cron.replace("df -h", "echo The disk is fine.").replace("$(date +%F)", "today"))
            failed = await shell('channel-router send router.toml irc "#nowhere" lost --wait', 1)
            assert "is not sent" in failed

            await irc.say(f"my password is {WORD}")
            await heard(irc.dm, "That was message 1")
            await irc.say(f"idle talk of {WORD}", place="group")
            while "buffered" not in await shell("channel-router why router.toml"):
                pass
            await shell(shown("scripts.md", r"^ExecStart=(.*)"))
            assert await heard(irc.room, "That was") == [
                "Before any start.",
                "The disk is fine.",
                "That was message 1 of this conversation.",
            ]

            assert WORD.encode() in stored()
            erased = await shell("channel-router forget router.toml irc --sender account:mara")
            assert "2 sessions" in erased
            assert WORD.encode() not in stored()
            assert "account:mara" not in await shell("channel-router why router.toml")
            await irc.say("anew")
            await irc.wait_for(
                irc.dm, lambda seen: sum("message 1" in one.text for one in seen) == 2, PATIENCE
            )
        finally:
            router.terminate()
            await router.aclose()
            print((tmp_path / "log").read_text())
    assert router.returncode == 0
