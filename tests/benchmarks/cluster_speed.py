"""Messages/s from accept to sent on one and on two nodes, and what each message costs PostgreSQL.

python tests/benchmarks/cluster_speed.py [SECONDS]

Each node is a process with no layers and the echo agent. Each chat says its next message once the last one
is answered. The database flushes every commit, and shares this machine's cores with the nodes. Linux only.
"""

import logging
import os
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import anyio
import psycopg
from figures import Report

from channel_sdk import InboundMessage, hookimpl
from router_core import Router

sys.path.append(str(Path(__file__).parents[2] / "reference_plugins/stores/postgres/tests"))

CHANNELS, CHATS = 8, 16
IDLE_CHANNELS = 200
TEXT = "is the disk still filling up? " * 4

COUNTERS = """
    SELECT xact_commit, tup_inserted + tup_updated + tup_deleted, pg_current_wal_lsn() - '0/0',
        ARRAY(SELECT pid FROM pg_stat_activity)
    FROM pg_stat_database WHERE datname = current_database()
"""


class Crowd:
    def __init__(self, chats):
        self.answers = 0
        self._answered = {f"chat{number}": anyio.Event() for number in range(chats)}

    @hookimpl
    async def run(self, emit):
        async with anyio.create_task_group() as tasks:
            for chat_id in self._answered:
                tasks.start_soon(self._talk, emit, chat_id)

    async def _talk(self, emit, chat_id):
        while True:
            self._answered[chat_id] = answered = anyio.Event()
            await emit(InboundMessage(id=uuid.uuid4().hex, chat_id=chat_id, sender_id="mara", content=TEXT))
            await answered.wait()

    @hookimpl
    async def send_message(self, chat_id, text):
        assert text == TEXT.strip(), text
        self.answers += 1
        self._answered[chat_id].set()


async def serve(url, channels, chats):
    """For each line of input, print the channels held and the answers sent so far."""
    logging.getLogger("router_core").setLevel(logging.ERROR)
    router, crowds = Router({"use": "postgres", "url": url}), [Crowd(chats) for _ in range(channels)]
    for number, crowd in enumerate(crowds):
        router.add_channel(f"channel{number}", crowd)
    router.set_agent("echo", max_concurrent=CHANNELS * CHATS)
    async with router:
        async for _ in anyio.wrap_file(sys.stdin):
            held = sum(status.is_held for status in router.status())
            print(held, sum(crowd.answers for crowd in crowds), flush=True)


def ask(node):
    print(file=node.stdin, flush=True)
    held, answers = map(int, node.stdout.readline().split())
    return held, answers


def cpu_seconds(pids):
    """Of each process that is still there."""
    seconds = {}
    for pid in pids:
        with suppress(FileNotFoundError, ProcessLookupError):
            fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
            seconds[pid] = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return seconds


def measure(url, count, channels, chats, seconds):
    """Return, for each second: messages, transactions, rows written, bytes of log, the database's CPU."""
    with ExitStack() as stack:
        command = [sys.executable, __file__, "serve", url, str(channels), str(chats)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        nodes = [stack.enter_context(subprocess.Popen(command, **pipes)) for _ in range(count)]
        database = stack.enter_context(psycopg.connect(url, autocommit=True))
        while any(ask(node)[0] != channels // count for node in nodes):
            time.sleep(0.1)
        time.sleep(2)  # PostgreSQL's counters lag by up to a second

        def read():
            answers = sum(ask(node)[1] for node in nodes)
            *counters, pids = database.execute(COUNTERS).fetchone()
            return time.perf_counter(), [answers, *map(int, counters)], cpu_seconds(pids)

        began, before, cpu_before = read()
        time.sleep(seconds)
        ended, after, cpu_after = read()
    work = [new - old for old, new in zip(before, after, strict=True)]
    work.append(sum(used - cpu_before.get(pid, 0) for pid, used in cpu_after.items()))
    return [amount / (ended - began) for amount in work]


def benchmark(report):
    from postgres_server import postgres_server

    seconds = float(sys.argv[1]) if sys.argv[1:] else 15
    with postgres_server(durable=True) as server:
        for count, name in [(1, "one node"), (2, "two nodes")]:
            rate, transactions, rows, log, cpu = measure(
                server.new_database(), count, CHANNELS, CHATS, seconds
            )
            report.figure(f"{name}, {CHANNELS * CHATS} chats: messages/s", rate)
            report.figure("  for each message: transactions", transactions / rate)
            report.figure("  for each message: rows written", rows / rate)
            report.figure("  for each message: bytes of write-ahead log", log / rate)
            report.figure("  for each message: µs of the database's CPU", cpu / rate * 1e6)
        _, transactions, _, _, cpu = measure(server.new_database(), 2, IDLE_CHANNELS, 0, seconds)
        report.figure(f"two nodes, {IDLE_CHANNELS} idle channels: transactions/s", transactions)
        report.figure("  per cent of a core for the database", cpu * 100)


if __name__ == "__main__":
    if sys.argv[1:2] == ["serve"]:
        anyio.run(serve, sys.argv[2], *map(int, sys.argv[3:]))
    else:
        Report.run(benchmark)
