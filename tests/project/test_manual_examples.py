"""What the routing and operations pages show is true."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tomllib
from configparser import ConfigParser
from datetime import timedelta

import anyio
import httpx2
import pytest
import tomli_w
from manual import COMMAND, ROOT, blocks, code_in, rows, tables
from prometheus_client.parser import text_string_to_metric_families

from router_core import Outcome, TriggerConfig
from router_core.model.policy import BUILT_IN_COMMANDS
from router_core.testing import Harness

ROUTING, OPERATIONS, SCRIPTS = "docs/routing.md", "docs/operations.md", "docs/scripts.md"
[UNIT] = blocks(OPERATIONS, "ini")
ECHO = {"agents": {"main": {"use": "echo"}}, "channels": {"terminal": {"use": "console"}}}


def test_every_outcome_and_command_is_listed():
    cells = [
        cell
        for table in tables(ROUTING)
        for row in table.rows
        for title, cell in row.items()
        if "Outcome" in title
    ]
    assert {name for cell in cells for name in code_in(cell)} == set(Outcome)
    assert [code_in(row["Command"]) for row in rows(ROUTING, "Command")] == [
        [f"/{n}"] for n in BUILT_IN_COMMANDS
    ]


@pytest.mark.anyio
@pytest.mark.parametrize("row", rows(ROUTING, "Is a mention"), ids=lambda row: row["Text"])
async def test_the_mentions_are_as_shown(row):
    async with Harness(trigger=TriggerConfig(mode="mention", mention_name="Ada")) as chat:
        decision = await chat.say(row["Text"].strip("`"), is_group=True)
    assert decision.outcome == {"yes": "triggered", "no": "buffered"}[row["Is a mention"]]


@pytest.mark.anyio
async def test_the_prompt_is_as_shown():
    async with Harness(plugin_type="irc", trigger=TriggerConfig(mode="mention")) as chat:
        room = {"chat_id": "#build", "is_group": True}
        await chat.say("lint & tests are red", sender_name="Ines", **room)
        await chat.say(
            "@Clawia why?", sender_name="Tomo", timestamp=chat.clock.now() + timedelta(seconds=20), **room
        )
    [shown] = blocks(ROUTING, "xml")
    assert chat.agent.turns[0].prompt == shown.strip().replace('channel_id="team"', 'channel_id="test"')


def test_systemd_accepts_the_units(tmp_path):
    if not shutil.which("systemd-analyze") and not os.environ.get("CI"):
        pytest.skip("systemd-analyze is not installed")
    names = "channel-router.service", "morning-summary.service", "morning-summary.timer"
    for name, text in zip(names, [UNIT, *blocks(SCRIPTS, "ini")], strict=True):
        (tmp_path / name).write_text(text.replace("/opt/channel-router/.venv/bin", str(COMMAND.parent)))
    command = ["systemd-analyze", "verify", *(tmp_path / name for name in names)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert not [name for name in names if name in done.stdout + done.stderr]  # a wrong key is only a warning


@pytest.mark.anyio
async def test_the_units_command_has_the_documented_metrics_logs_and_signals(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    config = tmp_path / "router.toml"
    document = tomllib.loads(blocks(OPERATIONS, "toml")[0]) | ECHO
    document["store"]["path"], document["monitoring"]["port"] = "router.db", port
    document["observers"] = {"jsonl": {"path": "audit.jsonl"}}  # so that its metric has a sample
    config.write_text(tomli_w.dumps(document))
    (unit := ConfigParser(interpolation=None)).read_string(UNIT)
    arguments = (
        unit["Service"]["ExecStart"].replace("/etc/channel-router/router.toml", config.name).split()[1:]
    )
    log = b""

    async def logged(text):
        nonlocal log
        while text not in log:
            log += await process.stderr.receive()

    with anyio.fail_after(60):
        async with (
            await anyio.open_process([COMMAND, *arguments], cwd=tmp_path) as process,
            httpx2.AsyncClient(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=None) as http,
        ):
            try:
                await logged(b"running: ")
                await process.stdin.send(b"hello\n")
                await logged(b"send sent")
                answers = {
                    path: await http.get(path)
                    for row in rows(OPERATIONS, "Path")
                    for path in code_in(row["Path"])
                }
                process.send_signal(signal.SIGHUP)
                await logged(b"reloaded")
            finally:
                process.terminate()
            await process.wait()  # before its pipes are closed
    assert process.returncode == 0
    assert {answer.status_code for answer in answers.values()} == {200}
    lines = [json.loads(line) for line in log.split(b"\n")[:-1]]
    assert {key for line in lines for key in line} == {
        row["Key"].strip("`") for row in rows(OPERATIONS, "Key")
    }
    assert_metrics_are_documented(answers["/metrics"].text)


def assert_metrics_are_documented(exposition):
    families = [f for f in text_string_to_metric_families(exposition) if not f.name.endswith("_created")]
    served = {
        family.name + "_total" * (family.type == "counter"): (
            family.type,
            set(family.samples[0].labels) - {"le"},
        )
        for family in families
    }
    listed = rows(OPERATIONS, "Metric")
    assert {row["Metric"].strip("`"): (row["Type"], set(code_in(row["Labels"]))) for row in listed} == served
    mentioned = set(re.findall(r"channel_router_\w+", (ROOT / OPERATIONS).read_text("utf-8")))
    assert mentioned - {sample.name for family in families for sample in family.samples} <= served.keys()
