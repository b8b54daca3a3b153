"""Who has which role: the configuration says, else the store, through a cache that any process can expire."""

import hashlib
import json
import math
import secrets
from collections.abc import Collection, Mapping

import anyio
import attrs

from channel_router_roles._config import Sender
from channel_sdk import Host, Json, Role, UsageError

#: Seconds for which the cache is trusted: half of the second within which a change must hold.
CACHE_SECONDS = 0.5
#: Stored roles, all of which are held in memory and read again after a change.
MAX_STORED_ROLES = 100_000


def storage_key(kind: str, *ids: str) -> str:
    """Digests keep a key short, and keep ids apart whatever they contain."""
    digests = (hashlib.sha256(json.dumps(part).encode()).hexdigest()[:32] for part in ids)
    return ":".join((kind, *digests))


@attrs.define
class Directory:
    _host: Host
    configured: Mapping[Sender, Role]
    _stored: Mapping[Sender, Role] = attrs.field(factory=dict, init=False, repr=False)
    #: By channel, the blocked senders whom the router has yet to erase.
    _unreported: dict[str, set[str]] = attrs.field(factory=dict, init=False, repr=False)
    _version: str | None = attrs.field(default=None, init=False)
    _checked_at: float = attrs.field(default=-math.inf, init=False)
    _refreshing: anyio.Lock = attrs.field(factory=anyio.Lock, init=False)
    _refreshed: anyio.Event | None = attrs.field(default=None, init=False)

    async def role_of(self, sender: Sender) -> Role | None:
        # All callers wake together and judge by when they asked. In a queue at the lock, each would find
        # the cache stale again whenever the store is slow.
        asked_at = self._host.now().timestamp()
        while self._is_stale(asked_at):
            if self._refreshed is not None:
                await self._refreshed.wait()
                continue
            self._refreshed = refreshed = anyio.Event()
            try:
                async with self._refreshing:
                    await self._refresh()
            finally:
                self._refreshed = None
                refreshed.set()
        if sender[0] in self._unreported:
            self._report_blocks(sender[0])
        return self._cached_role(sender)

    async def everyone(self) -> dict[Sender, Role]:
        async with self._refreshing:
            await self._refresh()
        return {**self._stored, **self.configured}

    async def store(self, sender: Sender, role: Role | None, replaces: Collection[Role]) -> None:
        """Store a role, or with None remove it, unless one is stored that is not among `replaces`."""
        channel, sender_id = sender
        if fixed := self.configured.get(sender):
            raise UsageError(f"The configuration makes {sender_id} {fixed} on {channel}. Change it there.")
        if role and sender not in await self.everyone() and len(self._stored) >= MAX_STORED_ROLES:
            raise UsageError(f"{MAX_STORED_ROLES:,} roles are stored, which is the limit. Remove some first.")

        def replace(stored: Json) -> Json:
            if stored and stored[2] not in replaces:
                raise UsageError(f"{sender_id} now has the role {stored[2]} on {channel}, and keeps it.")
            return [channel, sender_id, role.value] if role else None

        await self._host.storage.update(storage_key("role", *sender), replace)
        await self.expire_caches()
        await self.everyone()

    async def expire_caches(self) -> None:
        # Written last and read first, so that no cache pairs a new version with old roles. It is random,
        # since two writers would arrive at the same count.
        await self._host.storage.set("version", secrets.token_hex(8))

    async def read_stored(self) -> dict[Sender, Role]:
        entries = (await self._host.storage.items("role:")).values()
        return {(channel, sender_id): Role(role) for channel, sender_id, role in entries}

    def _cached_role(self, sender: Sender) -> Role | None:
        return self.configured.get(sender) or self._stored.get(sender)

    def _is_stale(self, asked_at: float) -> bool:
        now = self._host.now().timestamp()
        return not min(asked_at, now) - CACHE_SECONDS < self._checked_at <= now

    async def _refresh(self) -> None:
        started = self._host.now().timestamp()
        version = await self._host.storage.get("version") or ""
        if version != self._version:
            stored = await self.read_stored()
            new = stored.items() - self._stored.items()
            if self._version is None:
                new |= self.configured.items()
            self._stored, self._version = stored, version
            for (channel, sender_id), role in new:
                if role == Role.BLOCKED:
                    self._unreported.setdefault(channel, set()).add(sender_id)
            for channel in list(self._unreported):
                self._report_blocks(channel)
        self._checked_at = started

    def _report_blocks(self, channel: str) -> None:
        """A block waits while another node serves its channel, and may be lifted meanwhile."""
        waiting = self._unreported[channel]
        while waiting:
            sender = channel, (sender_id := waiting.pop())
            if self._cached_role(sender) == Role.BLOCKED and not self._host.forget_sender(*sender):
                waiting.add(sender_id)
                return
        del self._unreported[channel]
