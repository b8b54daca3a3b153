"""Signed LINE webhooks into the real command, with the default layers, SQLite and a slow agent.

A request's time runs from when it was due, so a stall cannot hide the requests behind it. Afterwards the
agent catches up, and a message is lost unless its own echo has reached the stub of LINE's API.
"""

import asyncio
import base64
import hmac
import json
import os
import re
import socket
import statistics
import sys
import tempfile
import time
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path

import tomli_w
from aiohttp import web
from figures import Report

PACE, SECONDS = 500, int(os.environ.get("DURATION", "60"))
#: Each sender stays within the default rate limit.
SENDERS = 5_000
#: More than are in use at once while the target is met.
CONNECTIONS = 128
#: Seconds for the command to start, and for the next reply.
PATIENCE = 60
HOST, SECRET = "127.0.0.1", "benchmark-secret"


def words(number):
    return f"Could somebody check the disk on server {number}?"


def signed_request(number):
    event = {
        "type": "message",
        "mode": "active",
        "timestamp": time.time_ns() // 1_000_000,
        "webhookEventId": f"{number:026}",
        "deliveryContext": {"isRedelivery": False},
        "source": {"type": "user", "userId": f"U{number % SENDERS:032x}"},
        "replyToken": f"{number:032x}",
        "message": {"type": "text", "id": str(number), "quoteToken": "q" * 120, "text": words(number)},
    }
    body = json.dumps({"destination": "U" + "f" * 32, "events": [event]}).encode()
    signature = base64.b64encode(hmac.digest(SECRET.encode(), body, "sha256"))
    head = b"POST /webhooks/line HTTP/1.1\r\nHost: router.test\r\nContent-Type: application/json\r\n"
    return head + b"X-Line-Signature: %s\r\nContent-Length: %d\r\n\r\n%s" % (signature, len(body), body)


@asynccontextmanager
async def line_stub(replies):
    async def answer(request):
        if request.path == "/v2/bot/message/reply":
            replies.update(message["text"] for message in (await request.json())["messages"])
        return web.json_response({"sentMessages": [{"id": "1"}]})

    runner = web.ServerRunner(web.Server(answer, access_log=None))
    await runner.setup()
    try:
        await web.TCPSite(runner, HOST, 0).start()
        yield f"http://{HOST}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()


def set_up(folder, api_url, port):
    line = {"channel_secret": SECRET, "access_token": "benchmark-token", "api_url": api_url}
    config = {
        "agents": {"main": {"use": "slow", "hurry": str(folder / "hurry")}},
        "channels": {"line": {"use": "line", "data_url": api_url, "trigger": {"allow_from": ["*"]}, **line}},
        "layers": {"rate-limit": {"channel_burst": PACE * SECONDS}},  # the default is far below this pace
        "webhooks": {"port": port},
    }
    (folder / "router.toml").write_text(tomli_w.dumps(config))
    (installed := folder / "slow_agent-1.dist-info").mkdir()
    (installed / "METADATA").write_text("Name: slow-agent\nVersion: 1\n")
    (installed / "entry_points.txt").write_text("[channel_sdk.agents]\nslow = slow_agent\n")


@asynccontextmanager
async def running(folder, api_url):
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    set_up(folder, api_url, port)
    command, log = Path(sys.executable).with_name("channel-router"), folder / "router.log"
    environment = os.environ | {"PYTHONPATH": f"{folder}{os.pathsep}{Path(__file__).parent}"}
    with log.open("w") as output:
        process = await asyncio.create_subprocess_exec(
            command, "run", folder / "router.toml", stderr=output, env=environment
        )
    try:
        async with asyncio.timeout(PATIENCE):
            while not all(line in log.read_text() for line in ("running: ", "channel 'line' is up")):
                assert process.returncode is None, log.read_text()
                await asyncio.sleep(0.1)
        yield port
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()


async def post_on_the_clock(port):
    """Return each request's status and milliseconds."""
    due, results = asyncio.Queue(), []

    async def post_whatever_is_due():
        writer = None
        while job := await due.get():
            number, began = job
            try:
                if writer is None:
                    reader, writer = await asyncio.open_connection(HOST, port)
                writer.write(signed_request(number))
                head = await reader.readuntil(b"\r\n\r\n")
                await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
                status = int(head.split()[1])
            except (OSError, asyncio.IncompleteReadError):
                status, writer = None, None
            results.append((status, (time.perf_counter() - began) * 1000))
        if writer:
            writer.close()

    async with asyncio.TaskGroup() as tasks:
        for _ in range(CONNECTIONS):
            tasks.create_task(post_whatever_is_due())
        start = time.perf_counter()
        for number in range(PACE * SECONDS):
            await asyncio.sleep((moment := start + number / PACE) - time.perf_counter())
            due.put_nowait((number, moment))
        for _ in range(CONNECTIONS):
            due.put_nowait(None)
    return results


async def measure(folder):
    replies, expected = Counter(), set(map(words, range(PACE * SECONDS)))
    async with line_stub(replies) as api_url, running(folder, api_url) as port:
        results = await post_on_the_clock(port)
        (folder / "hurry").touch()
        quiet_seconds = 0
        while expected - replies.keys() and quiet_seconds < PATIENCE:
            before = replies.total()
            await asyncio.sleep(1)
            quiet_seconds = quiet_seconds + 1 if replies.total() == before else 0
    return results, len(expected - replies.keys())


def main(report):
    with tempfile.TemporaryDirectory() as folder:
        results, lost = asyncio.run(measure(Path(folder)))
    percentiles = statistics.quantiles([milliseconds for _, milliseconds in results], n=100)
    report.figure(f"signed webhooks, {PACE} a second for {SECONDS} s", len(results))
    report.figure("median ms to the answer", percentiles[49])
    report.figure("99th percentile of ms to the answer", percentiles[98], at_most=250)
    report.figure("answers other than 200", sum(status != 200 for status, _ in results), at_most=0)
    report.figure("messages lost", lost, at_most=0)


if __name__ == "__main__":
    Report.run(main)
