"""Ten times the chats, the text and the channels, through a router with the default layers.

Each run has a process of its own, so that the growth of its peak memory can be read. Best of five.
"""

import asyncio
import gc
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta

from figures import Report
from load import TEXT, Load, echoing, loaded, said

MAX_RATIO = 15
START = datetime(2026, 1, 1, tzinfo=UTC)


def unhurried(number, chat, text=TEXT):
    """Stamped far enough apart to pass the rate limits."""
    return said(number, chat, text, timestamp=START + timedelta(seconds=10 * number))


async def chats(count):
    """The agent answers nobody until every chat has a turn waiting."""
    router, all_wait = echoing(layers=True), asyncio.Event()

    async def agent(turn):
        await all_wait.wait()
        return turn.message.content

    router.set_agent(agent)
    async with loaded(router) as load:
        for chat in range(count):
            await load.emit(unhurried(chat, chat))
        all_wait.set()
    assert load.sent == count


async def text(characters):
    async with loaded(echoing(layers=True)) as load:
        for number in range(500):
            await load.emit(unhurried(number, number, f"{number} {TEXT * (characters // len(TEXT))}"))
    assert load.sent >= 500 * characters // 2000


async def channels(count):
    router, loads = echoing(layers=True), [Load() for _ in range(count)]
    for number, load in enumerate(loads):
        router.add_channel(f"channel{number}", load)
    async with router:
        for load in loads:
            await load.is_running.wait()
            for number in range(10):
                await load.exchange(unhurried(number, 0))


async def blocks_kept():
    """Live blocks of memory after 150,000 chats, which fills every cache, and after as many again."""
    router, kept = echoing(layers=True), []
    async with loaded(router) as load:
        for first in (0, 150_000):
            for chat in range(first, first + 150_000):
                await load.exchange(unhurried(chat, chat))
            gc.collect()
            kept.append(sys.getallocatedblocks())
    return kept


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def cost(work, size):
    asyncio.run(chats(1))  # imports are not what grows
    before, began = peak_mib(), time.process_time()
    asyncio.run(work(size))
    return time.process_time() - began, peak_mib() - before


def main(report):
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as apart:
        for work, size in ((chats, 10_000), (text, 1_500), (channels, 100)):
            runs = [[apart.submit(cost, work, n).result() for n in (size, size * 10)] for _ in range(5)]
            for index, unit in enumerate(("seconds", "MiB")):
                small, large = (min(run[which][index] for run in runs) for which in (0, 1))
                report.figure(f"{work.__name__}, {size:,}: {unit}", small)
                report.figure(f"{work.__name__}, {size * 10:,}: {unit}", large, at_most=small * MAX_RATIO)
    full, later = asyncio.run(blocks_kept())
    report.figure("memory kept after 300,000 chats, over that after 150,000", later / full, at_most=1.05)


if __name__ == "__main__":
    Report.run(main)
