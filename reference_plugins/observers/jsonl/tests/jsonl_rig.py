"""What the tests of `jsonl` share."""

import json
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import anyio

from channel_router_jsonl import Config, JsonLines
from channel_sdk import SendEnded
from channel_sdk.testing import FakeHost, eventually

NOON = datetime(2030, 1, 2, 12, tzinfo=UTC)


@asynccontextmanager
async def writing(path, **host):
    observer = JsonLines(Config(path), FakeHost(time=NOON, **host))
    try:
        await observer.start()
        yield observer
    finally:
        with anyio.fail_after(10, shield=True):
            await observer.stop()


async def tell(observer, *ids, reason=""):
    for id in ids:
        await observer.on_event(SendEnded(str(id), "team", "sent", reason), NOON, False)


def parse(data):
    *lines, _unfinished = data.split(b"\n")
    return [json.loads(line) for line in lines]


def ids_in(path):
    return [int(line["id"]) for line in parse(path.read_bytes())] if path.exists() else []


async def written(path, *ids):
    await eventually(lambda: ids_in(path) == list(ids), f"{path.name} to have {ids}")
