"""What `jsonl` and `otel` cost the router, working and hung. The cases take turns, in real time."""

import asyncio
import logging
import multiprocessing
import os
import socket
import statistics
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from operator import truediv
from pathlib import Path

from figures import Report
from load import loaded
from routing import recorded, router_for

import channel_router_jsonl
import channel_router_otel
from channel_sdk import Decision, SendEnded, TurnEnded
from channel_sdk.testing import FakeHost

#: Events for the cost of one.
EVENTS = 15_000
#: Messages whose events fit into half of an observer's queue.
BURST = 5_000


class FakeReceiver(BaseHTTPRequestHandler):
    """It decodes nothing, so that it is never the slow part."""

    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


@contextmanager
def receiver():
    """In a process of its own, as a collector is."""
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeReceiver) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            process.kill()
            process.join()


async def route(messages, observers, subscriber=None):
    """Return the messages a second, the seconds from the last answer to the end, and the events missed."""
    router = router_for(messages, "all")
    for name, settings in observers.items():
        router.add_observer(name, name, settings)
    for kind in (Decision, TurnEnded, SendEnded) if subscriber else ():
        router.subscribe(subscriber, kind)
    async with loaded(router) as load:
        began = time.perf_counter()
        for message in messages:
            await load.emit(message)
        await router.wait_idle()
        ended = time.perf_counter()
    return len(messages) / (ended - began), time.perf_counter() - ended, router.missed_events


async def microseconds_each(plugin, config, events):
    """Processor time, which includes the observer's thread."""
    observer, now = plugin.create(config, FakeHost(secrets=["a-configured-token"])), datetime.now(UTC)
    await observer.start()
    began = time.process_time()
    for event in events:
        await observer.on_event(event, now, False)
    await observer.stop()
    return (time.process_time() - began) / len(events) * 1e6


def main(report):
    logging.getLogger("router_core").setLevel(logging.CRITICAL)  # a hung observer is reported
    messages, events = recorded(), []
    asyncio.run(route(messages, {}, events.append))
    report.figure("events in a run", len(events))
    del events[EVENTS:]
    with (
        tempfile.TemporaryDirectory() as folder,
        receiver() as url,
        socket.create_server(("127.0.0.1", 0)) as silent,
    ):
        os.mkfifo(fifo := Path(folder, "fifo"))
        jsonl, hung_jsonl = {"path": Path(folder, "events.jsonl")}, {"path": fifo}
        otel, hung_otel = {"endpoint": url}, {"endpoint": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        for name, plugin, settings in (
            ("jsonl", channel_router_jsonl, jsonl),
            ("otel", channel_router_otel, otel),
        ):
            costs = [
                asyncio.run(microseconds_each(plugin, plugin.Config(**settings), events)) for _ in range(3)
            ]
            report.figure(f"{name} alone: microseconds of processor time an event", min(costs))
        cases = {
            "no observer": {},
            "jsonl": {"jsonl": jsonl},
            "otel": {"otel": otel},
            "both": {"jsonl": jsonl, "otel": otel},
            "both, jsonl hung": {"jsonl": hung_jsonl, "otel": otel},
            "both, otel hung": {"jsonl": jsonl, "otel": hung_otel},
        }
        compare(report, f"a burst of {BURST:,}", messages[:BURST], cases, rounds=7)
        compare(report, "the whole log", messages, cases, rounds=3)


def compare(report, work, messages, cases, rounds):
    runs = {case: [] for case in cases}
    for _ in range(rounds):
        for case, observers in cases.items():
            runs[case].append(asyncio.run(route(messages, observers)))
    usual = [rate for rate, _, _ in runs["no observer"]]
    report.figure(f"{work}, no observer: median messages/s", statistics.median(usual))
    for case in (case for case in cases if cases[case]):
        rates, shutdowns, missed = zip(*runs[case], strict=True)
        report.figure(f"{work}, {case}: median share of that", statistics.median(map(truediv, rates, usual)))
        report.figure(f"{work}, {case}: most seconds to shut down", max(shutdowns))
        for name in cases[case]:
            report.figure(
                f"{work}, {case}: most events that {name} missed", max(each[name] for each in missed)
            )


if __name__ == "__main__":
    Report.run(main)
