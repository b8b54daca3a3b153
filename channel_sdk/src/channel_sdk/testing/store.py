"""The conformance suite for stores. Subclass `StoreConformance`, name the plugin, and give its settings."""

from contextlib import suppress

import anyio

from channel_sdk import FatalError, Job
from channel_sdk.testing._store_base import (
    AWKWARD,
    CHANNELS,
    EIGHT_DAYS,
    KEY,
    NOW,
    OpenStore,
    expect_lost,
    make_job,
    same,
)
from channel_sdk.testing._store_data import DataChecks
from channel_sdk.testing._suite import check
from channel_sdk.testing._waiting import expect

__all__ = ["OpenStore", "StoreConformance"]


class StoreConformance(DataChecks):
    """Subclass this, and set `plugin` to the entry point's name.

    Each check needs an empty store: override `open_settings` to make a file or a database for it.

    Attributes:
        settings: The store's table of the configuration, if `open_settings` is not overridden.
        max_records: How many entries of the decision log the settings keep. Make it small.
        is_durable: False for a store that keeps nothing outside its object.
    """

    @check
    async def test_keeps_an_epoch_while_it_holds(self) -> None:
        """A lone node gets every channel, and each keeps its epoch from one `hold` to the next.

        Make a new epoch only when a lease begins, because the router then loads the channel afresh.
        """
        async with self.serving() as store:
            first = store.epochs
            await store.hold()
            same(store.epochs, first)

    @check
    async def test_keeps_jobs_in_order_by_channel(self) -> None:
        """Jobs come back in the order added, to their own channel, and `read_jobs` leaves out their data.

        Key a job by its channel and id, and sort by a counter.
        """
        async with self.serving() as store:
            await store.commit(add=[make_job("9", data=b"file"), make_job("1")])
            await store.commit("b", add=[make_job("1", "other")])
            await store.commit(add=[make_job("5")])
            same(
                list(await store.call("read_jobs", channel_id="a")),
                [make_job("9"), make_job("1"), make_job("5")],
            )
            same(await store.take(), [make_job("9", data=b"file"), make_job("1"), make_job("5")])
            same(await store.take("b"), [make_job("1", "other")])

    @check
    async def test_updates_and_removes_jobs(self) -> None:
        """An updated job keeps its place and its data, and a removed one stays gone.

        Change only the kind and the body, and only of a job that is there.
        """
        async with self.serving() as store:
            await store.commit(add=[make_job("1", data=b"file"), make_job("2"), make_job("3")])
            await store.commit("b", add=[make_job("1"), make_job("2")])
            await store.commit(update=[make_job("1", "turn")], remove=["2", "unknown"])
            await store.commit(update=[make_job("2", "turn")])
            same(await store.take(), [make_job("1", "turn", b"file"), make_job("3")])
            same(await store.take("b"), [make_job("1"), make_job("2")])

    @check
    async def test_keeps_any_content(self) -> None:
        """Bodies and records come back as they were, with NUL and lone surrogates, and so does any data.

        Keep them as the ASCII text of `json.dumps`, and not in a database's own JSON type.
        """
        jobs = [Job("1", "send", AWKWARD, bytes(range(256)) * 8_000), Job("2", "send", {}, b"")]
        async with self.serving() as store:
            await store.commit(add=jobs, records=[AWKWARD])
            expect(await store.take() == jobs, "a body or its data came back changed")
            same(await store.records(), [AWKWARD])

    @check
    async def test_stores_nothing_twice(self) -> None:
        """Of the commits with one `once`, only the first stores anything, even when they come together.

        Check and add the key in the commit's own transaction, and return whether it was new.
        """
        answers: dict[str, bool] = {}

        async def commit(name: str) -> None:
            answers[name] = await store.commit(once=KEY, add=[make_job(name)], records=[{"by": name}])

        async with self.serving() as store:
            async with anyio.create_task_group() as tasks:
                for name in "12":
                    tasks.start_soon(commit, name)
            await commit("3")
            same(answers, {"1": True, "2": False, "3": False})
            same((await store.take(), await store.records()), ([make_job("1")], [{"by": "1"}]))

    @check
    async def test_applies_a_batch_in_order(self) -> None:
        """A batch is applied item by item, and each gets its own answer. It may be empty, or long.

        Skip only the item whose `once` is known, also if an earlier item of the batch brought it.
        """
        async with self.serving() as store:
            await store.commit(once=KEY)
            same(list(await store.call("commit", batch=[])), [])
            batch = [
                store.changes(once=bytes(16), add=[make_job("1"), make_job("2")]),
                store.changes(once=KEY, remove=["1"], records=[{}]),
                store.changes(update=[make_job("1", "turn")], remove=["2"]),
                store.changes(once=bytes(16), add=[make_job("3")]),
            ]
            same(list(await store.call("commit", batch=batch)), [True, False, True, False])
            same((await store.take(), await store.records()), ([make_job("1", "turn")], []))
            await store.hold()
            batch = [
                store.changes("b", once=(n % 1_999 + 1).to_bytes(16), add=[make_job(str(n))])
                for n in range(2_000)
            ]
            same(list(await store.call("commit", batch=batch)), [True] * 1_999 + [False])
            same(
                list(await store.call("read_jobs", channel_id="b")), [make_job(str(n)) for n in range(1_999)]
            )

    @check
    async def test_a_batch_that_fails_stores_nothing(self) -> None:
        """If one item of a batch cannot be stored, as with a body that is not JSON, none is.

        Use one transaction for the whole batch, however long it is.
        """
        async with self._durable_settings() as settings, self.opened(settings) as store:
            batch = [store.changes(add=[make_job(str(number))]) for number in range(1_500)]
            batch.append(store.changes(add=[Job("bad", "send", {"text": object()})]))
            with suppress(Exception):
                await store.call("commit", batch=batch)
            stored = len(await store.call("read_jobs", channel_id="a"))
            expect(stored in (0, len(batch)), f"{stored} of a batch's {len(batch)} items were stored")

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
            await store.commit(add=[make_job(str(number))], update=[make_job(str(number - 1), "turn")])

        async def renew_leases() -> None:
            while True:  # as the router does, or on a slow machine a lease would end first
                await store.call("hold", channel_ids=CHANNELS)
                await anyio.sleep(0.25)

        async with self.serving() as store, anyio.create_task_group() as renewing:
            renewing.start_soon(renew_leases)
            async with anyio.create_task_group() as tasks:
                for number in range(1_500):
                    tasks.start_soon(commit, number)
            same(
                await store.take(),
                [*(make_job(str(number), "turn") for number in range(1_499)), make_job("1499")],
            )
            renewing.cancel_scope.cancel()

    @check
    async def test_a_cancelled_commit_is_whole_or_nothing(self) -> None:
        """A commit whose caller is cancelled takes effect whole or not at all, and harms no other.

        Do the writing in a task or thread of the store's own.
        """
        async with self.serving() as store:
            with anyio.CancelScope() as scope:
                scope.cancel()
                await store.commit(once=KEY, add=[make_job("1")], records=[{"n": 1}])
            is_known = not await store.commit(once=KEY)
            found = (await store.take(), await store.records())
            same(found, ([make_job("1")], [{"n": 1}]) if is_known else ([], []))

    @check
    async def test_fences_an_old_epoch(self) -> None:
        """After `release` the epoch is over: using it raises `HoldLost`, even under a new lease.

        Give each lease a new epoch, and compare it in the same transaction as the write.
        """
        async with self.serving() as store:
            old = store.epochs["a"]
            await store.call("release", channel_id="a")
            await expect_lost(store.commit(add=[make_job("1")]))
            await store.hold()
            await expect_lost(store.commit(epoch=old, once=KEY, add=[make_job("1")], records=[{}]))
            await expect_lost(store.call("take_jobs", channel_id="a", epoch=old, posted_only=False))
            same((await store.take(), await store.records(), await store.commit(once=KEY)), ([], [], True))

    @check
    async def test_hands_posted_jobs_over_once(self) -> None:
        """Jobs added with no epoch are announced by `hold`, and count as posted until they are taken.

        Mark them when they are added, and clear the marks in `take_jobs`.
        """
        async with self.serving() as store:
            await store.commit(add=[make_job("own")])
            await store.commit(epoch=None, add=[make_job("posted")])
            await store.call("read_jobs", channel_id="a")
            same(await store.hold(), {"a"})
            same(await store.take(posted_only=True), [make_job("posted")])
            same((await store.hold(), await store.take(posted_only=True)), (set(), []))
            await store.commit(epoch=None, add=[make_job("later")])
            same(await store.take(), [make_job("own"), make_job("posted"), make_job("later")])
            same(await store.hold(), set())

    @check
    async def test_survives_a_restart(self) -> None:
        """Jobs, `once` keys, records and values are all there after `stop` and a new start.

        Write them before the hook returns, or set `is_durable = False`.
        """
        async with self._durable_settings() as settings:
            async with self.opened(settings) as store:
                await store.hold()
                await store.commit(once=KEY, add=[make_job("1", data=b"file")], records=[{"n": 1}])
                await store.put("key", "value")
            async with self.opened(settings) as store:
                await store.hold()
                found = [await store.take(), await store.records(), await store.items()]
                same(found, [[make_job("1", data=b"file")], [{"n": 1}], {"key": "value"}])
                expect(not await store.commit(once=KEY), "a `once` key was forgotten")

    @check
    async def test_serves_a_subcommand_beside_the_router(self) -> None:
        """A second object that never calls `hold` reads and writes beside the first, which sees its writes.

        Take no lock in `start`, and cache nothing that a subcommand can change.
        """
        async with self._durable_settings() as settings, self.opened(settings) as router:
            await router.hold()
            await router.commit(add=[make_job("1")])
            await router.get("role")
            async with self.opened(settings) as subcommand:
                same(list(await subcommand.call("read_jobs", channel_id="a")), [make_job("1")])
                await subcommand.commit(remove=["1"], add=[make_job("2")])
                await subcommand.put("role", "admin")
            found = [await router.hold(), await router.take(), await router.get("role")]
            same(found, [{"a"}, [make_job("2")], "admin"])

    @check
    async def test_never_gives_a_channel_to_two(self) -> None:
        """While one router has a channel's lease, a second does not get it.

        Leave it out of the second's `Holdings` until `release`, or refuse the second with `FatalError`.
        """
        async with self._durable_settings() as settings, self.opened(settings) as first:
            await first.hold()
            async with self.opened(settings) as second:
                with suppress(FatalError):
                    same(dict((await second.call("hold", channel_ids=CHANNELS)).held), {})

    @check
    async def test_counts_jobs_by_channel_and_kind(self) -> None:
        """The summary counts the jobs of every channel, leased or not, and leaves out those with none.

        Count from the jobs themselves, and not from the channels that are leased.
        """
        async with self.serving() as store:
            await store.commit(add=[make_job("1"), make_job("2"), make_job("3", "send")])
            await store.commit("b", add=[make_job("1")])
            await store.commit("b", remove=["1"])
            await store.commit("renamed", add=[make_job("1", "turn")])
            jobs = (await store.call("read_summary")).jobs
            found = {channel_id: dict(kinds) for channel_id, kinds in jobs.items()}
            same(found, {"a": {"message": 2, "send": 1}, "renamed": {"turn": 1}})

    @check
    async def test_knows_whether_a_router_runs(self) -> None:
        """A store is served from a router's first `hold` until its `stop`, also as a subcommand sees it.

        Look at the lock or the leases that `hold` takes, without taking them.
        """
        async with self.open_settings() as settings, self.opened(settings) as subcommand:
            async with self.opened(settings) as router:
                watchers = [router, subcommand] if self.is_durable else [router]
                for is_served in (False, True):
                    for watcher in watchers:
                        same((await watcher.call("read_summary")).is_served, is_served)
                    await router.hold()
            same((await subcommand.call("read_summary")).is_served, False)
