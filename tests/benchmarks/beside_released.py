"""This commit and the released one on the same work, by turns. It installs no peer.

    python tests/benchmarks/beside_released.py [--quick] [MEASURE ...]

Rates are the best of five. `--quick` makes one pass, and a tenth of the waiting chats.
"""

import argparse
import subprocess
import sys
from functools import partial

from contestants import HERE, drive, released_python
from figures import Report

PASSES = 5
WAITING_CHATS = 100_000
#: What each rate counts, and how many times the released commit's it must be.
RATES = {
    "cpu": ("messages per CPU second", 2.0),
    "sqlite": ("SQLite, 64 chats: messages/s", 1.6),
    "backlog": ("SQLite, a backlog and its cursor: messages/s", 5.0),
}
#: What each cost counts, and its limit. They hardly vary, so one pass is enough.
COSTS = {
    "calls": ("Python calls for each message", 160),
    "memory": ("KiB for a chat whose turn waits", 5),
}


def measure(name, python, quick):
    if name == "cpu":
        return drive("channel_router", python)["rate"]
    size = [str(WAITING_CHATS // (10 if quick else 1))] * (name == "memory")
    return float(subprocess.check_output([python, HERE / "measures.py", name, *size], cwd=HERE))


def main(names, quick, report):
    pythons = (released_python(), sys.executable)
    for name in names:
        passes = PASSES if name in RATES and not quick else 1
        runs = [[measure(name, python, quick) for python in pythons] for _ in range(passes)]
        released, ours = map(max, zip(*runs, strict=True))
        what, target = (RATES | COSTS)[name]
        report.figure(f"released: {what}", released)
        report.figure(f"ours: {what}", ours, at_most=target if name in COSTS else None)
        if name in RATES:
            report.figure("  ours over released", ours / released, at_least=target)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(known := [*RATES, *COSTS]))
    arguments = parser.parse_args()
    if unknown := set(arguments.measures) - set(known):
        parser.error(f"no measure is named {', '.join(unknown)}; choose from {', '.join(known)}")
    Report.run(partial(main, arguments.measures or known, arguments.quick))
