"""A user's shell, and ways to see what it has installed."""

import json
import os
import re
import shlex
import signal
import subprocess
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

import attrs

#: Seconds, for a router whose modules have never been compiled, on a busy machine.
PATIENCE = 120


@attrs.frozen
class Shell:
    folder: Path
    environment: dict

    def cd(self, name):
        return attrs.evolve(self, folder=self.folder / name)

    def with_path(self, folder):
        path = f"{folder}{os.pathsep}{self.environment['PATH']}"
        return attrs.evolve(self, environment=self.environment | {"PATH": path})

    def share_bytecode(self, venv, group):
        """uv links the same files into a group's environments. Python compiles again any that differs."""
        prefix = Path(self.environment["PYTHONPYCACHEPREFIX"])
        own = prefix.joinpath(*venv.parts[1:], "lib")
        for folder in (prefix / group, own.parent):
            folder.mkdir(parents=True, exist_ok=True)
        own.symlink_to(prefix / group)

    def run(self, script, *arguments):
        """Run it in bash, with `arguments` quoted and added, and return its output."""
        script = " ".join([script, *(shlex.quote(str(each)) for each in arguments)])
        done = subprocess.run(
            ["bash", "-ec", script],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == 0, f"$ {script}\n{done.stdout}{done.stderr}"
        return done.stdout

    def readme_block(self, word):
        """The commands of the package's README that have this word."""
        blocks = re.findall(r"```sh\n(.*?)```", (self.folder / "README.md").read_text(), re.DOTALL)
        [block] = [block for block in blocks if word in block]
        return block

    @contextmanager
    def serving(self, script):
        """Run commands of which the last serves until Ctrl-C. Give the file of their output."""
        *first, last = script.strip().splitlines()
        log = self.folder / "serving.log"
        with (
            log.open("w") as output,
            subprocess.Popen(
                ["bash", "-ec", "\n".join([*first, f"exec {last}"])],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            ) as process,
        ):
            try:
                yield log
                # To the first process alone: `uv run` passes it on, and a second would cut the drain short.
                process.send_signal(signal.SIGTERM)
                assert process.wait(PATIENCE) == 0
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                print(log.read_text())  # pytest shows it if the test has failed


def origins(environment):
    """Where each of our distributions in a virtual environment came from. None means an index."""
    found = metadata.distributions(path=[str(site) for site in environment.glob("lib/*/site-packages")])
    return {
        each.name.replace("_", "-"): json.loads(each.read_text("direct_url.json") or "{}").get("url")
        for each in found
        if each.name.startswith(("channel", "router"))
    }


def assert_ours_are_from(source, environment):
    found = origins(environment)
    assert {"channel-sdk", "router-core", "channel-router"} < set(found)
    places = (source.as_uri(), source.as_uri().replace("file://", "file://localhost"))
    assert {name: url for name, url in found.items() if not (url or "").startswith(places)} == {}


def replies(folder):
    """What the scaffolded channel has sent."""
    outbox = folder / "outbox.jsonl"
    return (
        [json.loads(line)["text"] for line in outbox.read_text().split("\n")[:-1]] if outbox.exists() else []
    )
