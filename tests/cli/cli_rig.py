"""A folder with a configuration, the fake platform in it, and ways to run the command."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import attrs
import tomli_w

COMMAND = Path(sys.executable).with_name("channel-router")
PLUGINS = Path(__file__).with_name("plugins")
PATIENCE = 60
#: Sets the title, clears the screen, reverses the text, and is markup and an emoji code to rich.
HOSTILE = "\x1b]0;x\x07\x9b2J\r\u202e[bold]b[/nope]:smile:"


def assert_shown_as_text(output):
    assert r"\x1b]0;x\x07\x9b2J\r\u202e[bold]b[/nope]:smile:" in output
    assert not re.search("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]", output)


def environment(**more):
    return os.environ | {"PYTHONPATH": str(PLUGINS)} | more


def eventually(condition):
    """Another process or thread gives no event to wait on."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


@attrs.frozen
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def objects(self):
        assert self.status == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def error(self):
        assert (self.status, self.out) == (2, "")
        assert "Traceback" not in self.err
        return self.err


class Site:
    def __init__(self, folder):
        self.folder, self.config = folder, folder / "router.toml"
        self.configure()

    def configure(self, *, team=None, **tables):
        channel = {
            "use": "spool",
            "folder": ".",
            "trigger": {"mode": "mention", "allow_from": ["mara", "jun"]},
        }
        document = {"agents": {"main": {"use": "echo"}}, "channels": {"team": channel | (team or {})}}
        self.config.write_text(tomli_w.dumps(document | tables))

    def post(self, **fields):
        with (self.folder / "in.jsonl").open("a") as file:
            file.write(json.dumps(fields) + "\n")

    def say(self, content, sender="mara", **fields):
        self.post(**{"chat_id": "dm", "sender_id": sender, "content": content} | fields)

    def _lines(self, name):
        path = self.folder / name
        return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []

    @property
    def sent(self):
        return self._lines("out.jsonl")

    @property
    def life(self):
        return self._lines("life.jsonl")


class Service:
    def __init__(self, site, *options, **variables):
        self._log = site.folder / "log"
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [COMMAND, "run", site.config, *options],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment(**variables),
            )

    @property
    def log(self):
        return self._log.read_text()

    def logged(self, text, times=1):
        eventually(lambda: self.log.count(text) >= times or self.process.poll() is not None)
        assert self.log.count(text) >= times, self.log

    def reload(self, answer="reloaded"):
        before = self.log.count(answer)
        self.process.send_signal(signal.SIGHUP)
        self.logged(answer, before + 1)

    def ended(self):
        assert self.process.communicate(timeout=PATIENCE)[0] == b""
        assert "Traceback" not in self.log
        return self.process.returncode

    def stop(self):
        self.process.terminate()
        assert self.ended() == 0
