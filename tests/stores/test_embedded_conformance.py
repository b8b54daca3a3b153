from contextlib import asynccontextmanager
from tempfile import TemporaryDirectory

from channel_sdk.testing.store import StoreConformance
from router_core.stores import memory


class TestMemory(StoreConformance):
    plugin = "memory"
    is_durable = False
    max_records = memory.MAX_RECORDS

    async def test_forgets_the_oldest_key_past_its_bound(self):
        keys = [number.to_bytes(16) for number in range(memory.MAX_ONCE_KEYS + 1)]
        async with self.serving() as store:
            for key in keys:
                await store.commit(once=key)
            assert [await store.commit(once=key) for key in (keys[1], keys[0])] == [False, True]


class TestSqlite(StoreConformance):
    plugin = "sqlite"
    max_records = 100

    @asynccontextmanager
    async def open_settings(self):
        with TemporaryDirectory() as folder:
            yield {"path": f"{folder}/router.db", "max_records": self.max_records}
