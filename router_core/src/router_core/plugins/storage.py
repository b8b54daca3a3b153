"""The store as the router calls it, and one instance's key-value space in it."""

import json
import time
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote
from weakref import WeakValueDictionary

import anyio
import attrs

from channel_sdk import Backoff, Json
from router_core.model.plan import store_key, store_name, stored_value
from router_core.plugins.instances import Instance

#: Seconds after which a call counts as a failing store. SQLite waits two for another program's lock.
OVERDUE_AFTER = 5.0
#: The hooks whose work does not grow with the store.
_QUICK_HOOKS = frozenset(("commit", "hold", "read_value", "write_value", "swap_value"))


class Store:
    instance: Instance

    def __init__(self, now: Callable[[], float]) -> None:
        self.now = now
        #: Why the node's own regular calls fail, by the work that makes them.
        self.errors: dict[object, str] = {}
        #: The quick calls under way, oldest first.
        self.calls: dict[object, tuple[str, float]] = {}
        self.updating: WeakValueDictionary[tuple[str, str], anyio.Lock] = WeakValueDictionary()

    @property
    def failure(self) -> str | None:
        return self.overdue or next(iter(self.errors.values()), None)

    @property
    def overdue(self) -> str | None:
        hook, began = next(iter(self.calls.values()), ("", time.monotonic()))
        is_overdue = time.monotonic() - began > OVERDUE_AFTER
        return f"a call of `{hook}` has had no answer for {OVERDUE_AFTER:g} s" if is_overdue else None

    async def is_migrated(self) -> bool:
        """Whether it began in format 1, which kept no taint and listed no sessions."""
        return bool(await Space(self, "store").get("migrated_from"))

    async def call(self, hook: str, offered: Mapping[str, object]) -> Any:
        """It has no time-out, since nobody could tell whether a commit that was cut off had happened."""
        key = object()
        if hook in _QUICK_HOOKS:
            self.calls[key] = hook, time.monotonic()
        try:
            return await self.instance.hooks[hook](offered)
        finally:
            self.calls.pop(key, None)


@attrs.frozen
class Space:
    _store: Store
    _name: str

    async def get(self, key: str) -> Json:
        value = await self._call("read_value", key=store_key(key), now=self._store.now())
        return None if value is None else json.loads(value)

    async def set(self, key: str, value: Json, *, ttl: float | None = None) -> None:
        stored = stored_value(self._name, key, value, self._store.now(), ttl)
        await self._call("write_value", key=stored.key, value=stored.text, expires_at=stored.expires_at)

    async def update(self, key: str, fn: Callable[[Json], Json], ttl: float | None = None) -> Json:
        """This node's tasks take turns, so only another node's write makes it try again."""
        store, backoff = self._store, Backoff(0.001, 0.1)
        async with store.updating.setdefault((self._name, key), anyio.Lock()):
            while True:
                old = await self._call("read_value", key=store_key(key), now=store.now())
                value = fn(None if old is None else json.loads(old))
                new = stored_value(self._name, key, value, store.now(), ttl)
                swap = {"expected": old, "value": None if value is None else new.text, "now": store.now()}
                if await self._call("swap_value", key=new.key, expires_at=new.expires_at, **swap):
                    return value
                await anyio.sleep(backoff.next_delay())

    async def delete(self, key: str) -> None:
        await self._call("write_value", key=store_key(key), value=None, expires_at=None)

    async def items(self, prefix: str = "") -> dict[str, Json]:
        values = await self._call("read_values", prefix=store_key(prefix), now=self._store.now())
        return {unquote(key, errors="surrogatepass"): json.loads(value) for key, value in values.items()}

    async def _call(self, hook: str, **offered: object) -> Json:
        return await self._store.call(hook, {"space": store_name(self._name), **offered})
