"""`host.storage.update` on the embedded stores, and on the kit's fake."""

import asyncio
import os
import sys
from contextlib import asynccontextmanager

import anyio
import counting_layer
import pytest
from counting_layer import add_one

from channel_sdk.hosting import MAX_VALUE_BYTES
from channel_sdk.testing import FakeHost
from router_core.testing import Harness

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    (folder := tmp_path / "counter-1.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: counter\nVersion: 1\n")
    (folder / "entry_points.txt").write_text("[channel_sdk.layers]\ncounter = counting_layer\n")
    monkeypatch.syspath_prepend(tmp_path)


@asynccontextmanager
async def running(store, folder):
    table = {"use": "sqlite", "path": str(folder / "router.db")} if store == "sqlite" else store
    async with Harness(store=table, sanitizer="counter") as chat:
        yield chat, counting_layer.hosts.pop().storage


@pytest.fixture(params=["memory", "sqlite", "fake"])
async def storage_and_clock(request, tmp_path):
    if request.param == "fake":
        host = FakeHost()
        yield host.storage, host
    else:
        async with running(request.param, tmp_path) as (chat, storage):
            yield storage, chat.clock


@pytest.fixture
def storage(storage_and_clock):
    return storage_and_clock[0]


@pytest.fixture
def clock(storage_and_clock):
    return storage_and_clock[1]


async def add(storage, times):
    return await asyncio.gather(*(storage.update("count", add_one) for _ in range(times)))


async def test_200_tasks_keep_all_200(storage):
    assert sorted(await add(storage, 200)) == list(range(1, 201))
    assert await storage.get("count") == 200


@pytest.mark.parametrize("store", ["memory", "sqlite"])
async def test_a_layer_counts_the_messages_of_200_chats(store, tmp_path):
    async with running(store, tmp_path) as (chat, storage):
        await asyncio.gather(*(chat.emit("hello", chat_id=str(number)) for number in range(200)))
        await chat.settle()
        assert await storage.get("count") == 200


async def test_a_router_and_a_subcommand_on_one_file_keep_all_200(tmp_path):
    (config := tmp_path / "router.toml").write_text('[store]\npath = "router.db"\n')
    command = [sys.executable, counting_layer.__file__, config]
    async with (
        running("sqlite", tmp_path) as (_, storage),
        await anyio.open_process(
            command, stderr=None, env=os.environ | {"PYTHONPATH": str(tmp_path)}
        ) as other,
    ):
        assert (await other.stdout.receive()).startswith(b"has read")
        await add(storage, 1)
        await other.stdin.aclose()
        await add(storage, 99)
        calls = int(b"".join([part async for part in other.stdout]))
        assert calls > 100, "what it had read was out of date, so it had to try again"
        assert await storage.get("count") == 200


async def test_a_value_that_has_expired_is_missing(storage, clock):
    await storage.update("count", lambda _: 7, ttl=10)
    clock.advance(9)
    assert await storage.get("count") == 7
    clock.advance(1)
    assert await storage.get("count") is None
    assert await add(storage, 1) == [1]


async def test_each_update_replaces_the_ttl(storage, clock):
    for ttl, wait in ((10, 9), (10, 9), (None, 10**6)):
        await storage.update("count", lambda _: 7, ttl)
        clock.advance(wait)
        assert await storage.get("count") == 7


async def test_none_deletes_and_no_other_empty_value_does(storage):
    for value in (0, False, "", [], {}):
        await storage.update("key", lambda _, value=value: value)
        assert await storage.items() == {"key": value}
    for _ in range(2):
        assert await storage.update("key", lambda _: None) is None
        assert await storage.items() == {}


@pytest.mark.parametrize(
    ("result", "error"),
    [
        pytest.param(lambda: 1 / 0, ZeroDivisionError, id="raises"),
        pytest.param(lambda: "x" * MAX_VALUE_BYTES, ValueError, id="too large"),
        pytest.param(lambda: {1, 2}, TypeError, id="not JSON"),
    ],
)
async def test_a_failed_update_changes_nothing(storage, clock, result, error):
    def spoil(value):
        value.append("spoilt")
        return result()

    await storage.set("key", ["kept"])
    with pytest.raises(error):
        await storage.update("key", spoil, ttl=1)
    clock.advance(1)
    assert await storage.update("key", lambda value: value) == ["kept"]


async def test_a_key_that_is_too_long_is_refused(storage):
    with pytest.raises(ValueError, match="1,000"):
        await storage.update("k" * 1001, add_one)


async def test_cancelled_updates_keep_no_other_waiting(storage):
    def cancel(count):
        running.cancel()
        waiting.cancel()
        return count

    running = asyncio.create_task(storage.update("count", cancel))
    waiting = asyncio.create_task(storage.update("count", lambda count: count))
    assert sorted(await add(storage, 3)) == [1, 2, 3]
    await asyncio.wait([running, waiting])
    assert (running.cancelled(), waiting.cancelled(), await storage.get("count")) == (True, True, 3)
