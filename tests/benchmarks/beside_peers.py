"""The same work in Channel Router and four peers, by turns: speed, time to the first echo, and memory.

Each peer is installed once, into an environment of its own below `.servers`.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from figures import Report
from peers.race import TEXT, resident_mib

HERE = Path(__file__).parent
COMMAND = Path(sys.executable).with_name("channel-router")
PEERS = {
    # opsdroid imports pkg_resources, which later versions of setuptools lack.
    "opsdroid": ["opsdroid==0.31.0", "setuptools<81"],
    "nanobot": ["nanobot-ai==0.3.5"],
    "aiogram": ["aiogram==3.31.0"],
    "nonebot2": ["nonebot2==2.5.0"],
}
PASSES = 5
CONFIG = '[agents.main]\nuse = "echo"\n[channels.terminal]\nuse = "console"\n'


def python_with(name):
    folder = HERE.parents[1] / ".servers" / name
    subprocess.run(["uv", "venv", "-q", "--allow-existing", "--python", sys.executable, folder], check=True)
    install = ["uv", "pip", "install", "-q", "--compile-bytecode", "--python", folder, *PEERS[name]]
    subprocess.run(install, check=True, cwd=folder)
    return folder / "bin" / "python"


def launch(command, home):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(command, **pipes, text=True, cwd=home, env=os.environ | {"HOME": home})


def drive(name, python):
    with tempfile.TemporaryDirectory() as home:
        began = time.perf_counter()
        with launch([python, HERE / "peers" / f"drive_{name}.py"], home) as process:
            figures = (json.loads(line) for line in process.stdout if line.startswith("{"))  # some log there
            first = next(figures) | {"ms": (time.perf_counter() - began) * 1000}
            return first | next(figures)


def drive_the_command():
    """Far more than the peers do: a config file, six real layers, a new SQLite file and the console."""
    with tempfile.TemporaryDirectory() as home:
        Path(home, "router.toml").write_text(CONFIG)
        began = time.perf_counter()
        with launch([COMMAND, "run", "router.toml"], home) as process:
            print(TEXT, file=process.stdin, flush=True)
            assert TEXT in process.stdout.readline()
            figures = {"ms": (time.perf_counter() - began) * 1000, "mib": resident_mib(process.pid)}
            process.terminate()
            return figures


def main(report):
    pythons = {"channel_router": sys.executable} | {name: python_with(name) for name in PEERS}
    passes = [
        {name: drive(name, python) for name, python in pythons.items()} | {"command": drive_the_command()}
        for _ in range(PASSES)
    ]
    rate = {name: max(run[name]["rate"] for run in passes) for name in pythons}
    for name in pythons:
        report.figure(f"{name}: messages per CPU second", rate[name])
    fastest = max(rate[name] for name in PEERS)
    report.figure("our rate over the fastest peer's", rate["channel_router"] / fastest, at_least=1.0)
    for key, what in (("ms", "ms to the first echo"), ("mib", "MiB at rest")):
        best = {name: min(run[name][key] for run in passes) for name in passes[0]}
        bound = min(best["nonebot2"] * 1.5, *(best[name] for name in PEERS if name != "nonebot2"))
        for name, value in best.items():
            report.figure(f"{name}: {what}", value, at_most=None if name in PEERS else bound)


if __name__ == "__main__":
    Report.run(main)
