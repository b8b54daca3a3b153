"""A real router with `jsonl` and `otel`, of which one is hung."""

import json
import os
import re
import time
from collections import Counter

import anyio
import pytest
from cli_rig import Service, Site
from fake_otlp_receiver import FakeReceiver

from channel_sdk import Allow, hookimpl
from channel_sdk.testing import eventually
from router_core import Options
from router_core.testing import Harness

pytestmark = pytest.mark.anyio
#: Their lines are more than a pipe holds.
MESSAGES = 200
#: Seconds. Shutdown takes about two, and a hung observer that was waited for would take for ever.
IN_TIME = 15


@pytest.fixture
async def receiver():
    async with FakeReceiver() as receiver:
        yield receiver


def lines_in(data):
    return [json.loads(line) for line in data.split(b"\n")[:-1]]


def assert_jsonl_has_everything(path):
    lines = lines_in(path.read_bytes())
    assert Counter(line["event"] for line in lines) == dict.fromkeys(("decision", "turn", "send"), MESSAGES)
    assert Counter(Counter(line["id"] for line in lines).values()) == {3: MESSAGES}


def assert_otel_has_everything(receiver):
    names = Counter(span.name for span in receiver.spans)
    assert [names[name] for name in ("message", "sanitizer", "turn", "output_filter", "send")] == [
        MESSAGES
    ] * 5
    assert len({span.trace for span in receiver.spans}) == MESSAGES
    assert {span.parent for span in receiver.spans} <= {"", *(span.id for span in receiver.spans)}


@pytest.mark.parametrize("hung", ["jsonl", "otel"])
async def test_a_router_answers_and_ends_in_time(tmp_path, receiver, monkeypatch, caplog, hung):
    path = tmp_path / "events.jsonl"
    # So small that the hung one runs out of room too.
    if hung == "jsonl":
        os.mkfifo(path)
        monkeypatch.setattr("channel_router_jsonl._writer.MAX_BYTES", 10_000)
    else:
        receiver.answers.clear()
        monkeypatch.setattr("channel_router_otel._sender.MAX_SPANS", 100)
    chat = Harness(default_layers=True, rate_limiter=[], options=Options(drain_seconds=1))
    chat.router.set_agent("echo")
    chat.router.add_observer("jsonl", "jsonl", {"path": path})
    chat.router.add_observer("otel", "otel", {"endpoint": receiver.url})
    async with chat:
        for number in range(MESSAGES):
            await chat.say(f"hello {number}", chat_id=str(number))
        assert len(chat.channel.texts) == MESSAGES
        await eventually(lambda: chat.router.missed_events[hung], "the hung one to miss an event")
        if hung == "jsonl":  # a loaded machine may need longer than `drain_seconds` for them
            await eventually(lambda: sum(s.name == "send" for s in receiver.spans) == MESSAGES, "the spans")
        began = anyio.current_time()
    assert anyio.current_time() - began < IN_TIME
    assert "failed to stop" not in caplog.text
    if hung == "jsonl":
        assert_otel_has_everything(receiver)
        assert f"{3 * MESSAGES} events were not written to {path}" in caplog.text
    else:
        assert_jsonl_has_everything(path)
        assert f"spans in all have not reached {receiver.url}" in caplog.text


async def test_spans_of_a_real_router_have_real_times(receiver):
    class Slow:
        @hookimpl
        async def review(self):
            self.began = time.time()
            await anyio.sleep(0.05)
            self.ended = time.time()
            return Allow()

    chat = Harness("hi", prompt_guardian=(layer := Slow()))
    chat.router.add_observer("otel", "otel", {"endpoint": receiver.url})
    async with chat:
        await chat.say("hello")
    [(start, end)] = [span.times for span in receiver.spans if span.name == "prompt_guardian"]
    # Its start is worked out from two clocks, which are read one after the other.
    assert start < (layer.began + layer.ended) / 2 < layer.ended <= end + 1e-6 <= time.time()


@pytest.mark.parametrize("hung", ["jsonl", "otel"])
async def test_the_command_answers_and_ends_on_sigterm(tmp_path, receiver, hung):
    # Without a path it writes to a pipe that is not read until the process has ended.
    jsonl = {} if hung == "jsonl" else {"path": "events.jsonl"}
    if hung == "otel":
        receiver.answers.clear()
    (site := Site(tmp_path)).configure(
        observers={"jsonl": jsonl, "otel": {"endpoint": receiver.url}},
        security={"rate_limiter": []},
        router={"drain_seconds": 1},
    )
    for number in range(MESSAGES):
        site.say("hello", chat_id=str(number))
    service = Service(site)
    with service.process as process:
        try:
            await eventually(lambda: len(site.sent) == MESSAGES, "the answers")
            if hung == "jsonl":  # a loaded machine may need longer than `drain_seconds` for them
                await eventually(
                    lambda: sum(s.name == "send" for s in receiver.spans) == MESSAGES, "the spans"
                )
            process.terminate()
            await eventually(lambda: process.poll() is not None, "the process to end", IN_TIME)
        finally:
            process.kill()
            print(service.log)  # pytest shows it if the test has failed
        written = lines_in(process.stdout.read())
    assert process.returncode == 0
    assert "Traceback" not in service.log
    if hung == "jsonl":
        assert_otel_has_everything(receiver)
        lost = re.search(r"(\d+) events were not written to standard output", service.log)
        assert len(written) + int(lost[1]) == 3 * MESSAGES
    else:
        assert_jsonl_has_everything(tmp_path / "events.jsonl")
        assert f"spans in all have not reached {receiver.url}" in service.log


async def test_a_path_that_cannot_be_opened_stops_the_router(tmp_path):
    (site := Site(tmp_path)).configure(observers={"jsonl": {"path": "absent/events.jsonl"}})
    service = Service(site)
    try:
        assert service.ended() == 2
    finally:
        service.process.kill()
    assert f"observer 'jsonl' cannot start: {tmp_path}/absent/events.jsonl cannot be opened" in service.log
