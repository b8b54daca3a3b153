"""A million messages on SQLite, over forty simulated days: memory and the file must level off."""

import asyncio
import itertools
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from figures import Report
from load import echoing, loaded, said, sqlite_in
from peers.race import resident_mib

from router_core import Clock
from router_core.engine import node

CHATS, ROUNDS, EACH_ROUND = 64, 10, 100_000
STEP = timedelta(days=40) / (ROUNDS * EACH_ROUND)
#: So few that the record is not full, and nothing is pruned.
FIRST = 30_000

# Pruning runs on real time. At its usual minute, the file would hold whatever a minute's speed brings.
node.PRUNE_INTERVAL = 2.0


class Hurried(Clock):
    def __init__(self):
        self.time = datetime(2026, 1, 1, tzinfo=UTC)

    def now(self):
        return self.time


async def endure(report, folder):
    clock, numbers, memory, sizes = Hurried(), itertools.count(), [], []

    async def talk(chat, until):
        for number in numbers:
            clock.time += STEP
            await load.exchange(said(number, chat))
            if number >= until:
                return

    async with loaded(echoing(sqlite_in(folder), clock=clock)) as load:
        for until in (FIRST, *range(EACH_ROUND, ROUNDS * EACH_ROUND + 1, EACH_ROUND)):
            await asyncio.gather(*(talk(chat, until) for chat in range(CHATS)))
            memory.append(resident_mib())
            sizes.append(Path(folder, "router.db").stat().st_size)
            print(f"{load.sent:>9,} messages {memory[-1]:6.1f} MiB, file {sizes[-1]:>12,} bytes", flush=True)
    report.figure("bytes of file for each message, before any pruning", sizes[0] / FIRST)
    report.figure("and once the record is full", (sizes[2] - sizes[1]) / EACH_ROUND)
    half = ROUNDS // 2
    report.figure("memory at the end, over memory half-way", memory[-1] / memory[half], at_most=1.05)
    report.figure("the file at the end, over the file half-way", sizes[-1] / sizes[half], at_most=1.05)


def main(report):
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(endure(report, folder))


if __name__ == "__main__":
    Report.run(main)
