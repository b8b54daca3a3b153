"""The conformance suite for stores. Subclass `StoreConformance`, name the plugin, and give its settings."""

from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from types import MappingProxyType
from typing import Any, ClassVar

import anyio
import attrs
import pytest

from channel_sdk import Changes, FatalError, HoldLost, Job
from channel_sdk.testing._suite import Conformance, Instance, check
from channel_sdk.testing._waiting import POLL_INTERVAL, expect, within

NOW = 1_800_000_000.0
EIGHT_DAYS = 8 * 24 * 3600
CHANNELS = ("a", "b")
KEY = bytes(range(16))
_AWKWARD: Mapping[str, Any] = {
    "text": "\x00\ud800 \\u0000 '\"%s 한글 👩‍👧",
    "\x00": [None, True, 0.1, 2**70, {"": []}],
}


def _job(job_id: str, kind: str = "message", data: bytes | None = None) -> Job:
    return Job(job_id, kind, {"text": f"{kind} {job_id}"}, data)


def _same(found: object, wanted: object) -> None:
    __tracebackhide__ = True
    expect(found == wanted, f"{found!r:.300}, and not {wanted!r:.300}")


async def _expect_lost(call: Awaitable[object]) -> None:
    with suppress(HoldLost):
        await call
        raise AssertionError("no HoldLost for an epoch that is out of date")


@attrs.define
class OpenStore:
    """A started store, with short forms of its hooks. They default to the channel `a` and its epoch."""

    instance: Instance
    epochs: dict[str, int] = attrs.Factory(dict)

    async def hold(self) -> set[str]:
        """Wait until `CHANNELS` are held, and return those that have posted jobs."""
        while (holdings := await self.call("hold", channel_ids=CHANNELS)).held.keys() != set(CHANNELS):
            await anyio.sleep(POLL_INTERVAL)
        self.epochs = dict(holdings.held)
        return set(holdings.posted)

    async def call(self, hook: str, **offered: Any) -> Any:
        return await self.instance.call(hook, **offered)

    async def commit(self, channel_id: str = "a", **fields: Any) -> Any:
        defaults: dict[str, Any] = {"now": NOW, "epoch": self.epochs.get(channel_id)}
        [is_new] = await self.call("commit", batch=[Changes(channel_id, **(defaults | fields))])
        return is_new

    async def take(self, channel_id: str = "a", *, posted_only: bool = False) -> list[Job]:
        epoch = self.epochs[channel_id]
        return list(await self.call("take_jobs", channel_id=channel_id, epoch=epoch, posted_only=posted_only))

    async def records(self) -> list[Any]:
        return [entry for _, entry in await self.call("read_records", before=None, limit=1_000_000)][::-1]

    async def put(
        self, key: str, value: str | None, expires_at: float | None = None, space: str = "s"
    ) -> None:
        await self.call("write_value", space=space, key=key, value=value, expires_at=expires_at)

    async def get(self, key: str, now: float = NOW) -> Any:
        return await self.call("read_value", space="s", key=key, now=now)

    async def items(self, prefix: str = "", now: float = NOW) -> dict[str, str]:
        return dict(await self.call("read_values", space="s", prefix=prefix, now=now))


class StoreConformance(Conformance):
    """Each check needs an empty store: override `open_settings` to make a file or a database for it."""

    kind = "store"
    settings: ClassVar[Mapping[str, Any]] = MappingProxyType({})
    #: False for a store that keeps nothing outside its object.
    is_durable: ClassVar[bool] = True
    #: How many entries of the record these settings keep. Choose settings that make it small.
    max_records: ClassVar[int]

    @asynccontextmanager
    async def open_settings(self) -> AsyncIterator[Mapping[str, Any]]:
        yield self.settings

    @asynccontextmanager
    async def opened(self, settings: Mapping[str, Any]) -> AsyncIterator[OpenStore]:
        """Give a store as a verb has it: started, and holding nothing."""
        instance = self.create(settings)
        async with instance.started(self.patience):
            with within(self.patience, "the store to answer"):
                yield OpenStore(instance)

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[OpenStore]:
        """Give an empty store that holds `CHANNELS`."""
        async with self.open_settings() as settings, self.opened(settings) as store:
            await store.hold()
            yield store

    def _durable_settings(self) -> AbstractAsyncContextManager[Mapping[str, Any]]:
        if not self.is_durable:
            pytest.skip("the store is not durable")
        return self.open_settings()

    @check
    async def test_keeps_an_epoch_while_it_holds(self) -> None:
        """A lone node gets every channel, and each keeps its epoch from one `hold` to the next.

        Make a new epoch only when a hold begins, because the router then loads the channel afresh.
        """
        async with self.serving() as store:
            first = store.epochs
            await store.hold()
            _same(store.epochs, first)

    @check
    async def test_keeps_jobs_in_order_by_channel(self) -> None:
        """Jobs come back in the order added, to their own channel, and `read_jobs` leaves out their data.

        Key a job by its channel and id, and sort by a counter.
        """
        async with self.serving() as store:
            await store.commit(add=[_job("9", data=b"file"), _job("1")])
            await store.commit("b", add=[_job("1", "other")])
            await store.commit(add=[_job("5")])
            _same(list(await store.call("read_jobs", channel_id="a")), [_job("9"), _job("1"), _job("5")])
            _same(await store.take(), [_job("9", data=b"file"), _job("1"), _job("5")])
            _same(await store.take("b"), [_job("1", "other")])

    @check
    async def test_updates_and_removes_jobs(self) -> None:
        """An updated job keeps its place and its data, and a removed one stays gone.

        Change only the kind and the body, and only of a job that is there.
        """
        async with self.serving() as store:
            await store.commit(add=[_job("1", data=b"file"), _job("2"), _job("3")])
            await store.commit("b", add=[_job("1"), _job("2")])
            await store.commit(update=[_job("1", "turn")], remove=["2", "unknown"])
            await store.commit(update=[_job("2", "turn")])
            _same(await store.take(), [_job("1", "turn", b"file"), _job("3")])
            _same(await store.take("b"), [_job("1"), _job("2")])

    @check
    async def test_keeps_any_content(self) -> None:
        """Bodies and records come back as they were, with NUL and lone surrogates, and so does any data.

        Keep them as the ASCII text of `json.dumps`, and not in a database's own JSON type.
        """
        jobs = [Job("1", "send", _AWKWARD, bytes(range(256)) * 8_000), Job("2", "send", {}, b"")]
        async with self.serving() as store:
            await store.commit(add=jobs, records=[_AWKWARD])
            expect(await store.take() == jobs, "a body or its data came back changed")
            _same(await store.records(), [_AWKWARD])

    @check
    async def test_stores_nothing_twice(self) -> None:
        """Of the commits with one `once`, only the first stores anything, even when they come together.

        Check and add the key in the commit's own transaction, and return whether it was new.
        """
        answers: dict[str, bool] = {}

        async def commit(name: str) -> None:
            answers[name] = await store.commit(once=KEY, add=[_job(name)], records=[{"by": name}])

        async with self.serving() as store:
            async with anyio.create_task_group() as tasks:
                for name in "12":
                    tasks.start_soon(commit, name)
            await commit("3")
            _same(answers, {"1": True, "2": False, "3": False})
            _same((await store.take(), await store.records()), ([_job("1")], [{"by": "1"}]))

    @check
    async def test_remembers_for_eight_days(self) -> None:
        """A `once` key is kept for eight days at least, and not for ever.

        In `prune`, delete the keys whose `Changes.now` is further back than the window.
        """
        async with self.serving() as store:
            await store.commit(once=KEY)
            await store.call("prune", now=NOW + EIGHT_DAYS)
            expect(not await store.commit(once=KEY), "a key was forgotten within eight days")
            await store.call("prune", now=NOW + 100 * EIGHT_DAYS)
            expect(await store.commit(once=KEY), "a key is still known after two years")

    @check
    async def test_commits_in_the_order_of_the_calls(self) -> None:
        """Commits take effect in the order of the calls, however many are under way.

        Put each into one queue before `commit` first suspends.
        """

        async def commit(number: int) -> None:
            await store.commit(add=[_job(str(number))], update=[_job(str(number - 1), "turn")])

        async def keep_holding() -> None:
            while True:  # as the router does, or on a slow machine a lease would end first
                await store.call("hold", channel_ids=CHANNELS)
                await anyio.sleep(0.25)

        async with self.serving() as store, anyio.create_task_group() as renewing:
            renewing.start_soon(keep_holding)
            async with anyio.create_task_group() as tasks:
                for number in range(1_500):
                    tasks.start_soon(commit, number)
            _same(await store.take(), [*(_job(str(number), "turn") for number in range(1_499)), _job("1499")])
            renewing.cancel_scope.cancel()

    @check
    async def test_a_cancelled_commit_is_whole_or_nothing(self) -> None:
        """A commit whose caller is cancelled takes effect whole or not at all, and harms no other.

        Do the writing in a task or thread of the store's own.
        """
        async with self.serving() as store:
            with anyio.CancelScope() as scope:
                scope.cancel()
                await store.commit(once=KEY, add=[_job("1")], records=[{"n": 1}])
            is_known = not await store.commit(once=KEY)
            found = (await store.take(), await store.records())
            _same(found, ([_job("1")], [{"n": 1}]) if is_known else ([], []))

    @check
    async def test_fences_an_old_epoch(self) -> None:
        """After `release` the epoch is over: using it raises `HoldLost`, even once the channel is held again.

        Give each hold a new epoch, and compare it in the same transaction as the write.
        """
        async with self.serving() as store:
            old = store.epochs["a"]
            await store.call("release", channel_id="a")
            await _expect_lost(store.commit(add=[_job("1")]))
            await store.hold()
            await _expect_lost(store.commit(epoch=old, once=KEY, add=[_job("1")], records=[{}]))
            await _expect_lost(store.call("take_jobs", channel_id="a", epoch=old, posted_only=False))
            _same((await store.take(), await store.records(), await store.commit(once=KEY)), ([], [], True))

    @check
    async def test_hands_posted_jobs_over_once(self) -> None:
        """Jobs added with no epoch are announced by `hold`, and count as posted until they are taken.

        Mark them when they are added, and clear the marks in `take_jobs`.
        """
        async with self.serving() as store:
            await store.commit(add=[_job("own")])
            await store.commit(epoch=None, add=[_job("posted")])
            await store.call("read_jobs", channel_id="a")
            _same(await store.hold(), {"a"})
            _same(await store.take(posted_only=True), [_job("posted")])
            _same((await store.hold(), await store.take(posted_only=True)), (set(), []))
            await store.commit(epoch=None, add=[_job("later")])
            _same(await store.take(), [_job("own"), _job("posted"), _job("later")])
            _same(await store.hold(), set())

    @check
    async def test_bounds_the_record(self) -> None:
        """After `prune`, the record holds its newest `max_records` entries, oldest first.

        Number the entries, and delete from the low end.
        """
        entries: Sequence[Any] = [{"n": number} for number in range(self.max_records + 1_200)]
        async with self.serving() as store:
            await store.commit(records=entries)
            await store.call("prune", now=NOW)
            _same(await store.records(), entries[-self.max_records :])

    @check
    async def test_keeps_values_by_space_and_key(self) -> None:
        """Values are written, replaced, deleted and listed within their space, and a prefix is plain text.

        Compare keys exactly: to SQL's LIKE, `%` and `_` are wildcards.
        """
        long_key = "".join(f"\\u{number * 40_503 % 65_536:04x}" for number in range(2_000))
        values = {"a_1": "1", "a_\x7f": "", "ab1": "3", "A_1": "4", "%": "5", long_key: "6" * 1_000_000}
        async with self.serving() as store:
            for key, value in [("gone", "x"), ("a_1", "old"), *values.items(), ("gone", None)]:
                await store.put(key, value)
            await store.put("a_1", "another's", space="t")
            _same([await store.get(key) for key in ("a_1", "a_\x7f", "gone", "a")], ["1", "", None, None])
            _same(await store.items("a_"), {"a_1": "1", "a_\x7f": ""})
            _same(await store.items(), values)

    @check
    async def test_lets_values_expire(self) -> None:
        """A value counts as deleted from its `expires_at` on, and `prune` deletes only such values.

        Compare with the `now` that is passed in, and not with a clock.
        """
        async with self.serving() as store:
            for key, expiry in [("brief", NOW + 1), ("long", NOW + 2), ("kept", NOW + 1), ("kept", None)]:
                await store.put(key, "v", expiry)
            _same([await store.get("brief", now) for now in (NOW, NOW + 1)], ["v", None])
            _same(await store.items(now=NOW + 1), {"long": "v", "kept": "v"})
            await store.call("prune", now=NOW + 1)
            _same(await store.items(), {"long": "v", "kept": "v"})

    @check
    async def test_survives_a_restart(self) -> None:
        """Jobs, `once` keys, records and values are all there after `stop` and a new start.

        Write them before the hook returns, or set `is_durable = False`.
        """
        async with self._durable_settings() as settings:
            async with self.opened(settings) as store:
                await store.hold()
                await store.commit(once=KEY, add=[_job("1", data=b"file")], records=[{"n": 1}])
                await store.put("key", "value")
            async with self.opened(settings) as store:
                await store.hold()
                found = [await store.take(), await store.records(), await store.items()]
                _same(found, [[_job("1", data=b"file")], [{"n": 1}], {"key": "value"}])
                expect(not await store.commit(once=KEY), "a `once` key was forgotten")

    @check
    async def test_serves_a_verb_beside_the_router(self) -> None:
        """A second object that never calls `hold` reads and writes beside the first, which sees its writes.

        Take no lock in `start`, and cache nothing that a verb can change.
        """
        async with self._durable_settings() as settings, self.opened(settings) as router:
            await router.hold()
            await router.commit(add=[_job("1")])
            await router.get("role")
            async with self.opened(settings) as verb:
                _same(list(await verb.call("read_jobs", channel_id="a")), [_job("1")])
                await verb.commit(remove=["1"], add=[_job("2")])
                await verb.put("role", "admin")
            found = [await router.hold(), await router.take(), await router.get("role")]
            _same(found, [{"a"}, [_job("2")], "admin"])

    @check
    async def test_never_gives_a_channel_to_two(self) -> None:
        """While one router holds a channel, a second does not get it.

        Leave it out of the second's `Holdings` until `release`, or refuse the second with `FatalError`.
        """
        async with self._durable_settings() as settings, self.opened(settings) as first:
            await first.hold()
            async with self.opened(settings) as second:
                with suppress(FatalError):
                    _same(dict((await second.call("hold", channel_ids=CHANNELS)).held), {})
