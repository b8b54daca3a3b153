"""How many replies each message has had, and under which `msg_seq`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import attrs

from channel_router_qqbot._chats import Chat
from channel_sdk import Json, PermanentError, Storage

#: Replies that one message takes. A guild has only a pace, 5 a second, and a window of 5 minutes.
REPLIES = {"dm": 4, "group": 5, "guild": 1500, "guild-dm": 1500}
#: Seconds that a count is kept: far past the longest window, a DM's hour.
KEPT_SECONDS = 24 * 3600


@attrs.frozen
class Budget:
    """The replies to one message. Sends to a chat come one at a time, so this needs no lock."""

    _storage: Storage
    _chat: Chat
    _message_id: str

    async def left(self) -> int:
        return REPLIES[self._chat.kind] - len((await self._read())["taken"])

    @asynccontextmanager
    async def spend(self, key: str) -> AsyncIterator[int]:
        """Give the `msg_seq` of a send. It is stored first, so that QQ can tell a second try."""
        record = await self._read()
        if is_first_try := key not in record["taken"]:
            record["taken"][key] = record["last"] = record["last"] + 1
            await self._write(record)
        try:
            yield record["taken"][key]
        except PermanentError:
            # A refused number is not used again, in case QQ would call that a repeat. But an earlier try
            # may have arrived, and then only the same number keeps the next from showing too.
            if is_first_try:
                del record["taken"][key]
                await self._write(record)
            raise

    @property
    def _key(self) -> str:
        return f"replies:{self._chat.id}:{self._message_id}"

    async def _read(self) -> Json:
        return await self._storage.get(self._key) or {"last": 0, "taken": {}}

    async def _write(self, record: Json) -> None:
        await self._storage.set(self._key, record, ttl=KEPT_SECONDS)
