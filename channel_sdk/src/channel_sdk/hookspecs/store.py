"""Hooks of a store, at `api_version` 2. All are required.

A store raises `TemporaryError`, naming the cause, for a failure that may pass, and `FatalError` for one
that will not. Channel ids, spaces, keys and values are ASCII without NUL, except in `delete_records`.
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
        """Say which channels this node serves. A router calls this first, and then four times a second.

        A verb never calls it, so this is where a store for one process refuses a second, with `FatalError`.
        The router stops a channel that is missing from the answer, and then calls `release`.

        :param channel_ids: The configured channels.
        """

    @hookspec
    async def release(self, channel_id: str) -> None:
        """This node has stopped serving the channel, so another may take it at once.

        :param channel_id: A channel that was held.
        """

    @hookspec
    async def commit(self, batch: Sequence[Changes]) -> Sequence[bool]:
        """Store the batch durably, in order and in one transaction, and say of each item whether it was new.

        An item whose `once` is known, also from earlier in the batch, gets False, and none of it is stored.
        Commits take effect in the order of the calls. Raise `HoldLost` if `epoch` is out of date. A store
        that cannot tell whether a commit happened ends that epoch, so that the router reads its jobs anew.

        :param batch: From none to a few thousand items, all with the same `channel_id` and `epoch`.
        """

    @hookspec
    async def take_jobs(self, channel_id: str, epoch: int, posted_only: bool) -> Sequence[Job]:
        """Return jobs to their holder, in the order added. From now on none of them counts as posted.

        :param channel_id: A held channel.
        :param epoch: The hold, as in `Changes`.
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
        """Return a page of the record, newest first, as pairs of a position and an entry.

        A later entry has a higher position, and keeps it. Only the last page is shorter than `limit`.

        :param before: Only positions below this. None starts at the newest entry.
        :param limit: The most entries to return.
        """

    @hookspec
    async def delete_records(self, channel_id: str, sender_id: str | None, chat_id: str | None) -> int:
        """Delete a channel's entries that match, and those that share their "id". Return how many went.

        `select_records` picks them. The three ids are not encoded: each is compared with the text in the
        entry, exactly, and may hold any character, NUL and lone surrogates included.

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
