"""Hooks of a store. All are required.

A store raises `TemporaryError`, naming the cause, for a failure that may pass, and `FatalError` for one
that will not. Channel ids, spaces, keys and values are ASCII without NUL.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol

from channel_sdk._messages import Json
from channel_sdk._store import Changes, Holdings, Job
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
    async def commit(self, changes: Changes) -> bool:
        """Store the changes durably, and return True; or store nothing and return False if `once` is known.

        Commits take effect in the order of the calls. Raise `HoldLost` if `epoch` is out of date. A store
        that cannot tell whether a commit happened ends that epoch, so that the router reads its jobs anew.

        :param changes: One transaction.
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
    async def read_records(self) -> Sequence[Mapping[str, Json]]:
        """Return the entries of the record that are still kept, oldest first."""

    @hookspec
    async def write_value(self, space: str, key: str, value: str | None, expires_at: float | None) -> None:
        """Store a value durably.

        :param space: Whose value it is.
        :param key: Its name in that space.
        :param value: None deletes it.
        :param expires_at: The Unix time from which it counts as deleted.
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
