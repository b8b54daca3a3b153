"""What the checks of a store share."""

from collections.abc import AsyncIterator, Awaitable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from types import MappingProxyType
from typing import Any, ClassVar

import anyio
import attrs
import pytest

from channel_sdk import Changes, HoldLost, Job
from channel_sdk.testing._suite import Conformance, Instance
from channel_sdk.testing._waiting import POLL_INTERVAL, expect, within

NOW = 1_800_000_000.0
EIGHT_DAYS = 8 * 24 * 3600
CHANNELS = ("a", "b")
KEY = bytes(range(16))
AWKWARD: Mapping[str, Any] = {
    "text": "\x00\ud800 \\u0000 '\"%s 한글 👩‍👧",
    "\x00": [None, True, 0.1, 2**70, {"": []}],
}


def make_job(job_id: str, kind: str = "message", data: bytes | None = None) -> Job:
    return Job(job_id, kind, {"text": f"{kind} {job_id}"}, data)


def same(found: object, wanted: object) -> None:
    __tracebackhide__ = True
    expect(found == wanted, f"{found!r:.300}, and not {wanted!r:.300}")


async def expect_lost(call: Awaitable[object]) -> None:
    with suppress(HoldLost):
        await call
        raise AssertionError("no HoldLost for an epoch that is out of date")


@attrs.define
class OpenStore:
    """A started store, with short forms of its hooks. They default to the channel `a` and its epoch."""

    instance: Instance
    epochs: dict[str, int] = attrs.Factory(dict)

    async def hold(self) -> set[str]:
        """Wait for the leases of `CHANNELS`, and return those that have posted jobs."""
        while (holdings := await self.call("hold", channel_ids=CHANNELS)).held.keys() != set(CHANNELS):
            await anyio.sleep(POLL_INTERVAL)
        self.epochs = dict(holdings.held)
        return set(holdings.posted)

    async def call(self, hook: str, **offered: Any) -> Any:
        return await self.instance.call(hook, **offered)

    def changes(self, channel_id: str = "a", **fields: Any) -> Changes:
        defaults: dict[str, Any] = {"now": NOW, "epoch": self.epochs.get(channel_id)}
        return Changes(channel_id, **(defaults | fields))

    async def commit(self, channel_id: str = "a", **fields: Any) -> Any:
        [is_new] = await self.call("commit", batch=[self.changes(channel_id, **fields)])
        return is_new

    async def take(self, channel_id: str = "a", *, posted_only: bool = False) -> list[Job]:
        epoch = self.epochs[channel_id]
        return list(await self.call("take_jobs", channel_id=channel_id, epoch=epoch, posted_only=posted_only))

    async def page(self, before: int | None, limit: int) -> list[Any]:
        return list(await self.call("read_records", before=before, limit=limit))

    async def records(self) -> list[Any]:
        """Return all entries, oldest first."""
        return [entry for _, entry in reversed(await self.page(None, 1_000_000))]

    async def swap(
        self, expected: str | None, value: str | None, expires_at: float | None = None, now: float = NOW
    ) -> Any:
        """Swap the value of the key `k`."""
        offered = {"expected": expected, "value": value, "expires_at": expires_at, "now": now}
        return await self.call("swap_value", space="s", key="k", **offered)

    async def put(
        self, key: str, value: str | None, expires_at: float | None = None, space: str = "s"
    ) -> None:
        await self.call("write_value", space=space, key=key, value=value, expires_at=expires_at)

    async def get(self, key: str, now: float = NOW) -> Any:
        return await self.call("read_value", space="s", key=key, now=now)

    async def items(self, prefix: str = "", now: float = NOW) -> dict[str, str]:
        return dict(await self.call("read_values", space="s", prefix=prefix, now=now))


class StoreSuite(Conformance):
    """The settings of the suite, and the ways in which its checks open a store."""

    kind = "store"
    settings: ClassVar[Mapping[str, Any]] = MappingProxyType({})
    is_durable: ClassVar[bool] = True
    max_records: ClassVar[int]

    @asynccontextmanager
    async def open_settings(self) -> AsyncIterator[Mapping[str, Any]]:
        yield self.settings

    @asynccontextmanager
    async def opened(self, settings: Mapping[str, Any]) -> AsyncIterator[OpenStore]:
        """Yield a store as a subcommand has it: started, and with no lease."""
        instance = self.create(settings)
        async with instance.started(self.patience):
            with within(self.patience, "the store to answer"):
                yield OpenStore(instance)

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[OpenStore]:
        """Yield an empty store that has the leases of `CHANNELS`."""
        async with self.open_settings() as settings, self.opened(settings) as store:
            await store.hold()
            yield store

    def _durable_settings(self) -> AbstractAsyncContextManager[Mapping[str, Any]]:
        if not self.is_durable:
            pytest.skip("the store is not durable")
        return self.open_settings()
