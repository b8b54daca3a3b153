"""Hooks of a store, at `api_version` 2. All are required.

A store is a plugin in the entry-point group `channel_sdk.stores`. Its module has `manifest`, which returns
`StoreManifest(api_version=2)`, and `create`. Its hooks are `async def`, since threads keep no order.

- Raise `TemporaryError`, naming the cause, for a failure that may pass, and `FatalError` for one that will
  not.
- Channel ids, spaces, keys and values are ASCII without NUL, except in `delete_records`.
- Each lease of a channel has an epoch, which `release` ends. Check it in the same transaction as the write.
- Subcommands open the store in another process, never call `hold`, and commit with no epoch.
- The optional hook `forget` is called after an erasure's deletes, to remove what is left of them on the disk.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol

from channel_sdk._messages import Json
from channel_sdk._store import Changes, Holdings, Job, StoreSummary
from channel_sdk.hookspecs import hookspec
from channel_sdk.hookspecs.instance import InstanceHooks


class StoreHooks(InstanceHooks, Protocol):
    @hookspec
    async def hold(self, channel_ids: Sequence[str]) -> Holdings:
        """Say which channels this node runs. A router calls this first, and then four times a second.

        A subcommand never calls it, so this is where a store for one process refuses a second, with
        `FatalError`. The router stops a channel that is missing from the answer, and then calls `release`.

        :param channel_ids: The configured channels.
        """

    @hookspec
    async def release(self, channel_id: str) -> None:
        """End this node's lease and its epoch, so that another node may take the channel at once.

        :param channel_id: A channel that this node has stopped running.
        """

    @hookspec
    async def commit(self, batch: Sequence[Changes]) -> Sequence[bool]:
        """Store the batch durably, in order and in one transaction, and say of each item whether it was new.

        An item whose `once` is known, also from earlier in the batch, gets False, and none of it is stored.
        Within an item, apply `update`, then `remove`, then `add`, and write its `values` as `write_value`
        does.

        Commits take effect in the order of the calls. Queue each before this first suspends, and write from a
        task or thread of your own, so that a cancelled caller does no harm. Many channels commit at once, and
        plugins write values meanwhile, so write all that waits as one transaction.

        Raise `HoldLost` if `epoch` is out of date. A store that cannot tell whether a commit happened ends
        that epoch, so that the router reads its jobs anew.

        :param batch: From none to a few thousand items, all with the same `channel_id` and `epoch`.
        """

    @hookspec
    async def take_jobs(self, channel_id: str, epoch: int, posted_only: bool) -> Sequence[Job]:
        """Return jobs to the node with the lease, in the order added. They no longer count as posted.

        :param channel_id: A channel that this node runs.
        :param epoch: The lease's, as in `Changes`.
        :param posted_only: False for all of the channel's jobs.
        """

    @hookspec
    async def read_jobs(self, channel_id: str) -> Sequence[Job]:
        """Return all of a channel's jobs in the order added, without their `data`, and change nothing.

        :param channel_id: Any channel.
        """

    @hookspec
    async def read_summary(self) -> StoreSummary:
        """Count the jobs of every channel, and say whether a router is running. Change nothing."""

    @hookspec
    async def read_records(self, before: int | None, limit: int) -> Sequence[tuple[int, Mapping[str, Json]]]:
        """Return a page of the decision log, newest first, as pairs of a position and an entry.

        A later entry has a higher position, and keeps it. Only the last page is shorter than `limit`.

        :param before: Only positions below this. None starts at the newest entry.
        :param limit: The most entries to return.
        """

    @hookspec
    async def delete_records(self, channel_id: str, sender_id: str | None, chat_id: str | None) -> int:
        """Delete a channel's entries that match, and those that share their "id". Return how many went.

        `select_records` picks them. With both a sender and a chat, an entry must match both. With neither,
        all of the channel's entries go.

        The three ids are plain text, as the entries have it: the channel's name as configured, and the first
        500 characters of a sender's or a chat's id. They are compared exactly, and may hold any character,
        NUL and lone surrogates included.

        :param channel_id: The entries' "channel".
        :param sender_id: Their "sender". None matches any entry.
        :param chat_id: Their "chat". None matches any entry.
        """

    @hookspec
    async def write_value(self, space: str, key: str, value: str | None, expires_at: float | None) -> None:
        """Store a value durably.

        :param space: Whose value it is.
        :param key: Its name in that space.
        :param value: None deletes it.
        :param expires_at: The Unix time from which it counts as deleted.
        """

    @hookspec
    async def swap_value(
        self,
        space: str,
        key: str,
        expected: str | None,
        value: str | None,
        expires_at: float | None,
        now: float,
    ) -> bool:
        """Store a value durably if it is now `expected`, and say whether it was. Atomic across processes.

        :param space: Whose value it is.
        :param key: Its name in that space.
        :param expected: None stands for a value that is missing or has expired.
        :param value: None deletes it.
        :param expires_at: The Unix time from which the new value counts as deleted.
        :param now: The router's clock, in Unix seconds.
        """

    @hookspec
    async def read_value(self, space: str, key: str, now: float) -> str | None:
        """Return a value, unless it is missing or has expired.

        :param space: Whose value it is.
        :param key: Its name in that space.
        :param now: The router's clock, in Unix seconds.
        """

    @hookspec
    async def read_values(self, space: str, prefix: str, now: float) -> Mapping[str, str]:
        """Return the values of a space that have not expired, by key.

        :param space: Whose values they are.
        :param prefix: Only keys that start with this.
        :param now: The router's clock, in Unix seconds.
        """

    @hookspec
    async def prune(self, now: float) -> None:
        """Delete expired values, `once` keys past the window and records past the bound. Runs every minute.

        :param now: The router's clock, in Unix seconds.
        """
