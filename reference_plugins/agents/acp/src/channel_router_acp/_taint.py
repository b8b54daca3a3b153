"""Which conversations have had a tool call. Only a turn can tell the router, and a call may come without one.

So the first call of each is stored at once, where the next turn finds it after a restart or on another node.
"""

import asyncio

from channel_router_acp._config import SESSION_SECONDS
from channel_sdk import ChannelRouterError, Host, Storage

#: Seconds that ending a process, or a conversation, waits for what is being stored.
FLUSH_SECONDS = 5.0

_PREFIX = "called:"


async def erase_taint(storage: Storage, session_id: str) -> None:
    await storage.delete(_PREFIX + session_id)


class Taint:
    """For one process. `session` is the agent's id for a conversation, and `session_id` the router's."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._session_ids: dict[str, str] = {}
        #: For each conversation with a call, the write of that fact, which returns whether it succeeded.
        self._writes: dict[str, asyncio.Task[bool]] = {}
        self._running: set[asyncio.Task[bool]] = set()

    def watch(self, session: str, session_id: str) -> None:
        self._session_ids[session] = session_id

    def unwatch(self, session: str) -> None:
        self._retry(session)
        self._session_ids.pop(session, None)
        self._writes.pop(session, None)

    def note_call(self, session: str) -> None:
        if session in self._session_ids and session not in self._writes:
            self._start_write(session)

    async def has_had_calls(self, session: str) -> bool:
        return (
            bool(await self._host.storage.get(_PREFIX + self._session_ids[session]))
            or session in self._writes
        )

    async def flush(self) -> None:
        for session in self._writes:
            self._retry(session)
        if self._running:
            await asyncio.wait(self._running, timeout=FLUSH_SECONDS)

    def _retry(self, session: str) -> None:
        if (write := self._writes.get(session)) and write.done() and not write.result():
            self._start_write(session)

    def _start_write(self, session: str) -> None:
        write = self._writes[session] = asyncio.create_task(self._write(self._session_ids[session]))
        self._running.add(write)
        write.add_done_callback(self._running.discard)

    async def _write(self, session_id: str) -> bool:
        try:
            await self._host.storage.set(_PREFIX + session_id, True, ttl=SESSION_SECONDS)
        except ChannelRouterError as error:
            self._host.logger.warning("could not store that a conversation has had a tool call: %s", error)
            return False
        return True
