"""The conversations that one process has open: one for each of the router's `session_id`."""

from collections import Counter, OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
import attrs
from acp import RequestError, schema

from channel_router_acp._config import SESSION_SECONDS, Config
from channel_router_acp._errors import listed
from channel_router_acp._login import AUTH_REQUIRED
from channel_router_acp._process import AgentProcess
from channel_sdk import ChannelRouterError, Host, Storage

#: Seconds for the agent to open a conversation, with any tool servers that it starts for one.
OPEN_SECONDS = 60.0
#: Seconds for the agent to close and delete a conversation that has ended.
FORGET_SECONDS = 5.0

_Opened = tuple[str, schema.SessionModeState | None]


def storage_key(session_id: str) -> str:
    """Where the agent's id for one of our sessions is stored."""
    return f"session:{session_id}"


async def take_stored_id(storage: Storage, session_id: str) -> str | None:
    """Delete the agent's id for a session, and return the very one that was deleted."""
    taken = None

    def take(stored: str | None) -> None:
        nonlocal taken
        taken = stored

    await storage.update(storage_key(session_id), take)
    return taken


@attrs.frozen
class Conversation:
    #: The agent's id for it.
    id: str
    #: Whether it replaces one that the agent could not take up again.
    is_restarted: bool


@attrs.define(repr=False)
class Sessions:
    process: AgentProcess
    _config: Config
    _host: Host
    #: The agent's id for each of ours, least recently used first.
    _open: OrderedDict[str, str] = attrs.field(factory=OrderedDict, init=False)
    _in_use: Counter[str] = attrs.field(factory=Counter, init=False)
    _unclosed: int = attrs.field(default=0, init=False)

    @property
    def needs_restart(self) -> bool:
        """Whether to replace the process, which is the only way to free sessions that it cannot close."""
        return self._unclosed >= self._config.max_sessions and not self._in_use

    @asynccontextmanager
    async def use(self, session_id: str) -> AsyncIterator[Conversation]:
        """Give a conversation, which stays open meanwhile."""
        self._in_use[session_id] += 1
        try:
            key, earlier = storage_key(session_id), None
            if session_id not in self._open:
                earlier = await self._host.storage.get(key)
                self._open[session_id] = await self._open_session(session_id, earlier)
            self._open.move_to_end(session_id)
            await self._host.storage.set(key, self._open[session_id], ttl=SESSION_SECONDS)
            await self._trim()
            yield Conversation(self._open[session_id], earlier not in (None, self._open[session_id]))
        finally:
            self._in_use -= Counter([session_id])

    def is_in_use(self, session_id: str) -> bool:
        return session_id in self._in_use

    async def forget(self, session_id: str, stored: str | None) -> None:
        """Have the agent drop an idle conversation, as far as it can."""
        opened = self._open.pop(session_id, None)
        try:
            with anyio.fail_after(FORGET_SECONDS):
                if opened:
                    self.process.taint.unwatch(opened)
                    await self._abandon(opened)
                if (session := opened or stored) and self._capabilities.delete is not None:
                    await self.process.connection.delete_session(session_id=session)
        except (RequestError, ConnectionError, TimeoutError) as error:
            self._host.logger.warning("the agent may have kept a conversation that has ended: %r", error)

    @property
    def _capabilities(self) -> schema.SessionCapabilities:
        return self.process.capabilities.session_capabilities or schema.SessionCapabilities()

    async def _open_session(self, session_id: str, earlier: str | None) -> str:
        with anyio.move_on_after(OPEN_SECONDS):
            session, modes = await self._reopen(session_id, earlier) or await self._new(session_id)
            try:
                await self._set_mode(session, modes)
            except (ChannelRouterError, RequestError):
                await self._abandon(session)
                raise
            self.process.late.watch(session, session_id)
            return session
        await self.process.close()  # or every later turn would wait for it too
        raise ChannelRouterError(f"the agent did not open a conversation within {OPEN_SECONDS:g} seconds")

    async def _new(self, session_id: str) -> _Opened:
        answer = await self.process.connection.new_session(cwd=str(self._config.cwd.absolute()))
        self.process.taint.watch(answer.session_id, session_id)
        return answer.session_id, answer.modes

    async def _reopen(self, session_id: str, session: str | None) -> _Opened | None:
        connection, cwd = self.process.connection, str(self._config.cwd.absolute())
        can_resume = self._capabilities.resume is not None
        if not session or not (can_resume or self.process.capabilities.load_session):
            return None
        self.process.taint.watch(session, session_id)
        try:
            if can_resume:
                return session, (await connection.resume_session(cwd=cwd, session_id=session)).modes
            return session, (await connection.load_session(cwd=cwd, session_id=session)).modes
        except RequestError as error:
            self.process.taint.unwatch(session)
            if error.code == AUTH_REQUIRED:
                raise
            self._host.logger.warning(
                "starting a new conversation, as the agent cannot reopen a conversation: %s", error
            )
            return None

    async def _set_mode(self, session: str, modes: schema.SessionModeState | None) -> None:
        offered, wanted = [mode.id for mode in modes.available_modes] if modes else [], self._config.mode
        if wanted is None and modes and modes.current_mode_id == "auto" and "default" in offered:
            wanted = "default"  # Claude starts in `auto`, where a model gives the permissions.
        if wanted is None:
            return
        if wanted not in offered:
            raise ChannelRouterError(f"the agent has no `mode` {wanted!r}; it offers {listed(offered)}")
        await self.process.connection.set_session_mode(session_id=session, mode_id=wanted)

    async def _trim(self) -> None:
        while len(self._open) > self._config.max_sessions:
            idle = next((session_id for session_id in self._open if session_id not in self._in_use), None)
            if idle is None:
                return
            await self._abandon(self._open.pop(idle))

    async def _abandon(self, session: str) -> None:
        self.process.late.unwatch(session)
        if await self._close(session):
            self.process.taint.unwatch(session)
        else:
            self._unclosed += 1

    async def _close(self, session: str) -> bool:
        if self._capabilities.close is None:
            return False
        try:
            await self.process.connection.close_session(session_id=session)
        except RequestError:
            return False
        return True
