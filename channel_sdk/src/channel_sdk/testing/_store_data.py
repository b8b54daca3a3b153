"""The checks of a store's decision log and values."""

from collections.abc import Sequence
from typing import Any

import anyio

from channel_sdk import StoredValue
from channel_sdk.testing._store_base import KEY, NOW, OpenStore, StoreSuite, same
from channel_sdk.testing._suite import check
from channel_sdk.testing._waiting import expect


class DataChecks(StoreSuite):
    @check
    async def test_bounds_the_decision_log(self) -> None:
        """After `prune`, the decision log has its newest `max_records` entries.

        Number the entries, and delete from the low end.
        """
        entries: Sequence[Any] = [{"n": number} for number in range(self.max_records + 1_200)]
        async with self.serving() as store:
            await store.commit(records=entries)
            await store.call("prune", now=NOW)
            same(await store.records(), entries[-self.max_records :])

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
            same([await store.get(key) for key in ("a_1", "a_\x7f", "gone", "a")], ["1", "", None, None])
            same(await store.items("a_"), {"a_1": "1", "a_\x7f": ""})
            same(await store.items(), values)

    @check
    async def test_lets_values_expire(self) -> None:
        """A value counts as deleted from its `expires_at` on, and `prune` deletes only such values.

        Compare with the `now` that is passed in, and not with a clock.
        """
        async with self.serving() as store:
            for key, expiry in [("brief", NOW + 1), ("long", NOW + 2), ("kept", NOW + 1), ("kept", None)]:
                await store.put(key, "v", expiry)
            same([await store.get("brief", now) for now in (NOW, NOW + 1)], ["v", None])
            same(await store.items(now=NOW + 1), {"long": "v", "kept": "v"})
            await store.call("prune", now=NOW + 1)
            same(await store.items(), {"long": "v", "kept": "v"})

    @check
    async def test_reads_the_decision_log_in_pages(self) -> None:
        """Pages go from the newest entry back, with none left out or repeated, while entries are added.

        Return the `limit` highest positions that are below `before`.
        """
        async with self.serving() as store:
            await store.commit(records=[{"n": number} for number in range(5)])
            pages = [await store.page(None, 2)]
            await store.commit(records=[{"n": "later"}])
            for _ in range(3):
                expect(bool(pages[-1]), "a page was empty before the oldest entry")
                pages.append(await store.page(pages[-1][-1][0], 2))
            same([[entry["n"] for _, entry in page] for page in pages], [[4, 3], [2, 1], [0], []])

    @check
    async def test_deletes_records_by_sender_and_chat(self) -> None:
        """The matching entries of one channel go, with those that share their id. Others keep their places.

        Decode the entries, and let `select_records` pick them.
        """
        channel, odd = "a 한\x00", "\x00\ud800'\"%"
        entries: list[dict[str, Any]] = [
            {"channel": channel, "id": "1", "event": "send"},
            {"channel": channel, "id": "1", "sender": odd, "chat": "x"},
            {"channel": channel, "id": "2", "sender": odd, "chat": "y"},
            {"channel": channel, "id": "2", "event": "turn"},
            {"channel": channel, "id": "3", "sender": "\x00", "chat": odd},
            {"channel": channel, "id": "4", "event": "send", "chat": odd},
            {"channel": channel, "id": "5", "sender": "jun", "chat": "x", "text": odd},
            {"channel": "b", "id": "1", "sender": odd, "chat": channel},
        ]
        async with self.serving() as store:
            await store.commit(records=entries)
            left = await store.page(None, 10)
            for sender, chat, count in [
                ("", None, 0),
                (odd, "x", 2),
                (odd, None, 2),
                (None, odd, 2),
                (None, None, 1),
            ]:
                same(
                    await store.call("delete_records", channel_id=channel, sender_id=sender, chat_id=chat),
                    count,
                )
                left = left[: len(left) - count]
                same(await store.page(None, 10), left)

    @check
    async def test_commits_values_with_the_rest(self) -> None:
        """The values of a commit are stored in order, unless its `once` is known.

        Write them in the commit's own transaction, after the test of `once`.
        """
        first = [StoredValue("s", key, "1") for key in ("cursor", "gone")]
        second = [StoredValue("s", "cursor", "2", NOW + 1), StoredValue("s", "gone", None)]
        async with self.serving() as store:
            await store.commit(once=KEY, values=first + second)
            await store.commit(once=KEY, values=first)
            same([await store.items(), await store.items(now=NOW + 1)], [{"cursor": "2"}, {}])

    @check
    async def test_swaps_only_the_expected_value(self) -> None:
        """A swap takes effect only if the value is as expected, and an expired value counts as None.

        Compare with what `read_value` would return at `now`.
        """
        async with self.serving() as store:
            for expected, value, is_swapped, found in [
                (None, None, True, None),
                ("", "1", False, None),
                (None, "", True, ""),
                (None, "2", False, ""),
                (None, None, False, ""),
                ("", "3", True, "3"),
                ("2", None, False, "3"),
                ("3", None, True, None),
            ]:
                same((await store.swap(expected, value), await store.get("k")), (is_swapped, found))
            await store.swap(None, "brief", NOW + 1)
            late = [await store.swap(expected, "new", now=NOW + 1) for expected in ("brief", None)]
            same((late, await store.get("k", NOW + 2)), ([False, True], "new"))

    @check
    async def test_loses_no_swap_to_another(self) -> None:
        """Of the swaps that expect one value, only one succeeds, also across objects on one store.

        Compare and write in one statement, or under one lock that other processes respect.
        """

        async def count(store: OpenStore) -> None:
            for _ in range(5):
                while not await store.swap(old := await store.get("k"), str(int(old or 0) + 1)):
                    pass

        async with (
            self.open_settings() as settings,
            self.opened(settings) as one,
            self.opened(settings) as other,
        ):
            async with anyio.create_task_group() as tasks:
                for store in [one, other if self.is_durable else one] * 3:
                    tasks.start_soon(count, store)
            same(await one.get("k"), "30")
