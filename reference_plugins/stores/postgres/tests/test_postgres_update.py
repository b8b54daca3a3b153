"""`host.storage.update` through real routers on one database. This module is also their layer."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from channel_sdk import Allow, LayerManifest, hookimpl
from channel_sdk.hosting import MAX_VALUE_BYTES

testing = pytest.importorskip("router_core.testing", reason="the plugin is installed without the router")

pytestmark = pytest.mark.anyio
hosts = []


class Layer:
    @hookimpl
    async def sanitize(self):
        return Allow()


@hookimpl
def manifest():
    return LayerManifest(api_version=1)


@hookimpl
def create(host):
    hosts.append(host)
    return Layer()


@pytest.fixture
def router(server, sql, tmp_path, monkeypatch):
    """Runs a router, and gives its layer's storage and its clock."""
    (folder := tmp_path / "counter-1.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: counter\nVersion: 1\n")
    (folder / "entry_points.txt").write_text(f"[channel_sdk.layers]\ncounter = {__name__}\n")
    monkeypatch.syspath_prepend(tmp_path)

    @asynccontextmanager
    async def running():
        async with testing.Harness(
            store={"use": "postgres", "url": server.url()}, sanitizer="counter"
        ) as chat:
            yield hosts.pop().storage, chat.clock

    return running


async def add(*storages):
    counts = (storage.update("count", lambda count: (count or 0) + 1) for storage in storages)
    return sorted(await asyncio.gather(*counts))


async def test_200_tasks_keep_all_200(router):
    async with router() as (storage, _):
        assert await add(*[storage] * 200) == list(range(1, 201))
        assert await storage.get("count") == 200


@pytest.mark.parametrize("has_expired_value", [False, True])
async def test_two_routers_keep_all_200(router, has_expired_value):
    async with router() as (one, _), router() as (other, _):
        if has_expired_value:
            await one.set("count", 1000, ttl=0)
        assert await add(*[one, other] * 100) == list(range(1, 201))
        assert await one.get("count") == 200


@pytest.mark.parametrize("result", [None, "new"])
@pytest.mark.parametrize("first", ["old", None])
async def test_fn_is_called_again_with_what_another_node_wrote(router, sql, first, result):
    seen = []

    def overtaken(value):
        seen.append(value)
        if len(seen) == 1:
            sql("""UPDATE channel_router.plugin_values SET value = '"other"', expires_at = NULL""")
        return result

    async with router() as (storage, _):
        await storage.set("key", "old", ttl=None if first else 0)
        assert await storage.update("key", overtaken) == result
        assert (seen, await storage.get("key")) == ([first, "other"], result)


async def test_each_update_replaces_the_ttl_and_an_expired_value_is_missing(router):
    async with router() as (storage, clock):
        for ttl, wait in ((10, 9), (None, 100), (10, 9)):
            await storage.update("count", lambda _: 7, ttl)
            clock.advance(wait)
            assert await storage.get("count") == 7
        clock.advance(1)
        assert await storage.get("count") is None
        assert await add(storage) == [1]


async def test_none_deletes(router, sql):
    async with router() as (storage, _):
        await add(storage)
        for _ in range(2):
            assert await storage.update("count", lambda _: None) is None
            assert sql("SELECT * FROM channel_router.plugin_values WHERE key = 'count'") == []


async def test_a_failed_update_changes_nothing(router):
    failures = {
        ZeroDivisionError: lambda _: 1 / 0,
        ValueError: lambda _: "x" * MAX_VALUE_BYTES,
        TypeError: lambda _: {1, 2},
    }
    async with router() as (storage, _):
        await add(storage)
        for error, fn in failures.items():
            with pytest.raises(error):
                await storage.update("count", fn, ttl=0)
        assert await add(storage) == [2]


async def test_cancelled_updates_keep_no_other_waiting(router):
    def cancel(count):
        running.cancel()
        waiting.cancel()
        return count

    async with router() as (storage, _):
        await add(storage)
        running = asyncio.create_task(storage.update("count", cancel))
        waiting = asyncio.create_task(storage.update("count", lambda count: count))
        assert await add(*[storage] * 3) == [2, 3, 4]
        await asyncio.wait([running, waiting])
        assert (running.cancelled(), waiting.cancelled(), await storage.get("count")) == (True, True, 4)
