"""This node's leases. They run on the database's clock, so the nodes' clocks need not agree."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import attrs

from channel_router_postgres._assignment import assign_channels
from channel_router_postgres._client import Client
from channel_router_postgres._schema import FORMAT
from channel_sdk import Holdings, HoldLost, TemporaryError

#: Seconds from a node's last renewal until others take its channels. The rest of the promised five is for
#: the next node to notice, load the jobs and connect.
LEASE = 3.5
#: Seconds between renewals. In between, `hold` only reads.
RENEWAL_INTERVAL = 0.5
#: The time-out of the connection that renews. After it there is still time to reconnect and keep the lease.
RENEWAL_TIMEOUT = 2.0

_READ_NODES = """
    SELECT name, channels, extract(epoch FROM expires_at - clock_timestamp())::float8,
        (SELECT coalesce(json_object_agg(channel, epoch), '{}') FROM leases WHERE node = name),
        ARRAY(SELECT DISTINCT channel FROM jobs WHERE posted AND name = %s)
    FROM nodes
"""
_RENEW = """
    INSERT INTO nodes VALUES (%s, %s, clock_timestamp() + make_interval(secs => %s), %s)
    ON CONFLICT (name) DO UPDATE SET channels = excluded.channels, expires_at = excluded.expires_at
"""
# A node that froze in mid-transaction still has its leases locked.
_END_SESSIONS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity JOIN nodes ON name = application_name
    WHERE expires_at <= clock_timestamp() AND xact_start IS NOT NULL AND usename = current_user
"""
_CLAIM = """
    INSERT INTO leases (channel, node) SELECT unnest(%s::text[]), name FROM nodes WHERE name = %s
    ON CONFLICT (channel) DO UPDATE SET epoch = DEFAULT WHERE leases.node = excluded.node
    RETURNING channel, epoch
"""
_GIVE_UP = "DELETE FROM leases WHERE channel = ANY(%s) AND node = %s"


@attrs.frozen
class _Node:
    channels: list[str] = attrs.Factory(list)
    seconds_left: float = 0.0
    epochs: dict[str, int] = attrs.Factory(dict)
    posted: list[str] = attrs.Factory(list)


class Leases:
    def __init__(self, client: Client, node: str) -> None:
        self._client = client
        self._node = node
        self._has_joined = False
        self._lock = asyncio.Lock()
        #: What the router was given and has not released. None: that epoch has ended.
        self._serving: dict[str, int | None] = {}
        #: Those of them that it has been told to stop. They stay ours until it has.
        self._leaving: set[str] = set()

    async def hold(self, channel_ids: Sequence[str]) -> Holdings:
        async with self._lock:
            nodes = await self._keep_alive(sorted(channel_ids))
            own = nodes.get(self._node, _Node())
            holders = {channel: name for name, node in nodes.items() for channel in node.epochs}
            live = {name: node.channels for name, node in nodes.items() if node.seconds_left > 0}
            assigned = {
                channel for channel, name in assign_channels(live, holders).items() if name == self._node
            }
            self._leaving |= own.epochs.keys() & self._serving.keys() - assigned
            self._leaving &= own.epochs.keys()
            assigned -= self._leaving
            if unused := own.epochs.keys() - assigned - self._serving.keys():
                await self._client.fetch(_GIVE_UP, list(unused), self._node)
            held = {name: epoch for name, epoch in own.epochs.items() if self._serving.get(name) == epoch}
            if wanted := [name for name in assigned - held.keys() if holders.get(name) in (None, self._node)]:
                held |= await self._client.fetch(_CLAIM, sorted(wanted), self._node)
                self._serving |= {name: held[name] for name in wanted if name in held}
            held = {name: epoch for name, epoch in held.items() if name in assigned}
            return Holdings(held, held.keys() & own.posted, max(own.seconds_left, 0.0))

    def release(self, channel_id: str) -> None:
        """Note that the router has stopped the channel. The next `hold` frees it, if `give_up` does not."""
        self._serving.pop(channel_id, None)
        self._leaving.discard(channel_id)

    async def give_up(self, channel_id: str) -> None:
        async with self._lock:
            if channel_id not in self._serving:
                await self._client.fetch(_GIVE_UP, [channel_id], self._node)

    async def leave(self) -> None:
        """Hand everything over at once. With the database away, the leases run out by themselves."""
        self._serving.clear()
        if self._has_joined:
            with suppress(TemporaryError):
                await self._client.fetch("DELETE FROM nodes WHERE name = %s", self._node)
            self._has_joined = False

    def check(self, channel_id: str, epoch: int | None) -> None:
        """Refuse an epoch that is known to be over. The database has the last word on the others."""
        if epoch is not None and self._serving.get(channel_id) != epoch:
            raise self.end_epoch(channel_id, epoch)

    def end_epoch(self, channel_id: str, epoch: int | None) -> HoldLost:
        """Accept no more under this epoch. If the lease is still ours, `hold` gives it a new one."""
        if epoch is not None and self._serving.get(channel_id) == epoch:
            self._serving[channel_id] = None
        return HoldLost(f"this node no longer has the lease of the channel {channel_id}")

    async def _keep_alive(self, channels: list[str]) -> dict[str, _Node]:
        """Renew and clear out the dead when it is due, and return the nodes as they then are."""
        nodes = await self._read_nodes()
        own = nodes.get(self._node, _Node())
        if own.seconds_left < LEASE - RENEWAL_INTERVAL or own.channels != channels:
            self._has_joined = True
            await self._client.fetch(_RENEW, self._node, channels, LEASE, FORMAT)
            nodes = await self._read_nodes()
        if any(node.seconds_left <= 0 for node in nodes.values()):
            # A dead node's rows that stay locked must not cost this one its own channels.
            with suppress(TemporaryError):
                await self._client.fetch(_END_SESSIONS)
                await self._client.fetch("SELECT remove_expired_nodes()")
            nodes = await self._read_nodes()
        return nodes

    async def _read_nodes(self) -> dict[str, _Node]:
        return {name: _Node(*columns) for name, *columns in await self._client.fetch(_READ_NODES, self._node)}
