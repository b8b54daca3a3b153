"""The same work in this commit, the released one and four peers, by turns: speed, start and memory.

Each of the others is installed once, into an environment of its own below `.servers`.
"""

import sys
import tempfile
import time
from pathlib import Path

from contestants import drive, launch, python_with, released_python
from figures import Report
from peers.race import TEXT, resident_mib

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
    drivers = {"channel_router": ("channel_router", sys.executable)}
    drivers["released"] = ("channel_router", released_python())
    drivers |= {name: (name, python_with(name, requirements)) for name, requirements in PEERS.items()}
    passes = [
        {name: drive(*driver) for name, driver in drivers.items()} | {"command": drive_the_command()}
        for _ in range(PASSES)
    ]
    rate = {name: max(run[name]["rate"] for run in passes) for name in drivers}
    for name in drivers:
        report.figure(f"{name}: messages per CPU second", rate[name])
    report.figure(
        "our rate over the released commit's", rate["channel_router"] / rate["released"], at_least=2.0
    )
    fastest = max(rate[name] for name in PEERS)
    report.figure("our rate over the fastest peer's", rate["channel_router"] / fastest, at_least=1.0)
    for key, what in (("ms", "ms to the first echo"), ("mib", "MiB at rest")):
        best = {name: min(run[name][key] for run in passes) for name in passes[0]}
        bound = min(best["nonebot2"] * 1.5, *(best[name] for name in PEERS if name != "nonebot2"))
        for name, value in best.items():
            report.figure(
                f"{name}: {what}", value, at_most=bound if name in ("channel_router", "command") else None
            )


if __name__ == "__main__":
    Report.run(main)
