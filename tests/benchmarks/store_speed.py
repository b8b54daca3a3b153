"""Measures the stores alone, with the five commits that the router makes for a message.

python tests/benchmarks/store_speed.py [memory] [sqlite] [postgres] [growth] [take-over]
"""

import signal
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from channel_sdk import Changes, HoldLost, Job, TemporaryError
from channel_sdk.hosting import load_plugin, structure_config
from channel_sdk.testing import FakeHost

sys.path.append(str(Path(__file__).parents[2] / "reference_plugins/stores/postgres/tests"))

BODY = {"chat_id": "#ops", "sender_id": "mara", "content": "is the disk still filling up? " * 4}
RECORD = {"chat_id": "#ops", "sender_id": "mara", "outcome": "triggered", "reason": "mentions the bot"}
CHATS = 64
DAY = 86_400


@asynccontextmanager
async def opened(name, **settings):
    plugin = load_plugin("store", name)
    config = structure_config(plugin.manifest.config_type, settings, [])
    store = plugin.hooks.call("create", {"config": config, "host": FakeHost()})
    if name == "memory":
        yield store
        return
    await store.start()
    try:
        yield store
    finally:
        await store.stop()


@asynccontextmanager
async def holding(store):
    async def renew():
        while True:
            await anyio.sleep(0.25)
            await store.hold(["team"])

    epoch = (await store.hold(["team"])).held["team"]
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(renew)
        yield epoch
        tasks.cancel_scope.cancel()


async def carry(store, epoch, messages, now=0):
    for _ in range(messages):
        key = uuid.uuid4()
        name, piece = key.hex, f"{key.hex}-0"
        await store.commit(Changes("team", now, epoch, add=[Job(name, "message", BODY)], once=key.bytes))
        await store.commit(Changes("team", now, epoch, update=[Job(name, "turn", BODY)], records=[RECORD]))
        await store.commit(Changes("team", now, epoch, update=[Job(name, "turn", BODY | {"tries": 1})]))
        await store.commit(Changes("team", now, epoch, remove=[name], add=[Job(piece, "send", BODY)]))
        await store.commit(Changes("team", now, epoch, remove=[piece], records=[RECORD]))


async def crowd(store, epoch, each, now=0):
    async with anyio.create_task_group() as tasks:
        for _ in range(CHATS):
            tasks.start_soon(carry, store, epoch, each, now)
    return CHATS * each


async def speed(name, **settings):
    async with opened(name, **settings) as store, holding(store) as epoch:
        clocks = (time.perf_counter, time.thread_time, time.process_time)
        before = [clock() for clock in clocks]
        count = await crowd(store, epoch, 200)
        wall, loop, cpu = ((clock() - start) / count for clock, start in zip(clocks, before, strict=True))
        alone = []
        for _ in range(200):
            start = time.perf_counter()
            await carry(store, epoch, 1)
            alone.append(time.perf_counter() - start)
    print(
        f"{name}: {1 / wall:,.0f} messages/s over {CHATS} chats; CPU for each: {cpu * 1e6:.0f} µs, of which "
        f"{loop * 1e6:.0f} on the event loop; alone: median {statistics.median(alone) * 1e3:.2f} ms"
    )


async def growth(path):
    async with opened("sqlite", path=str(path), max_records=0) as store, holding(store) as epoch:
        for day in range(1, 25):
            count = await crowd(store, epoch, 50, now := 1_800_000_000 + day * DAY)
            await store.prune(now)
            if day % 4 == 0:
                print(f"day {day}, at {count:,} messages a day: {path.stat().st_size:,} bytes")


async def serve(url):
    """The node that `take_over` stops in the middle of its commits."""
    async with opened("postgres", url=url) as store:
        try:
            async with holding(store) as epoch:
                print(flush=True)
                await crowd(store, epoch, 10**9)
        except* (HoldLost, TemporaryError):
            print("  resumed, it could write no more", file=sys.stderr)


async def take_over(url, how):
    with subprocess.Popen([sys.executable, __file__, "serve", url], stdout=subprocess.PIPE) as node:
        try:
            node.stdout.readline()
            async with opened("postgres", url=url) as store:
                await anyio.sleep(1.1)
                node.send_signal(how)
                start = time.perf_counter()
                while not (await store.hold(["team"])).held:
                    await anyio.sleep(0.25)
                print(f"take-over after {how.name}: {time.perf_counter() - start:.1f} s", flush=True)
                node.send_signal(signal.SIGCONT)
                node.wait(30)
        finally:
            node.kill()


async def main(parts):
    from postgres_server import postgres_server

    with tempfile.TemporaryDirectory() as folder:
        if "memory" in parts:
            await speed("memory")
        if "sqlite" in parts:
            await speed("sqlite", path=str(Path(folder, "speed.db")))
        if "growth" in parts:
            await growth(Path(folder, "growth.db"))
    if {"postgres", "take-over"} & set(parts):
        with postgres_server(durable=True) as server:
            if "postgres" in parts:
                await speed("postgres", url=server.new_database())
            if "take-over" in parts:
                for how in (signal.SIGKILL, signal.SIGSTOP):
                    await take_over(server.new_database(), how)


if __name__ == "__main__":
    if sys.argv[1:2] == ["serve"]:
        anyio.run(serve, sys.argv[2])
    else:
        anyio.run(main, sys.argv[1:] or ["memory", "sqlite", "postgres", "growth", "take-over"])
