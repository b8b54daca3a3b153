"""Having a channel's agent erase the history of ended sessions, and what blocked senders said."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import anyio

from channel_sdk import TemporaryError
from channel_sdk.hosting import RedactingLogger
from router_core.plugins.instances import describe
from router_core.routing.policy import Policy

#: Seconds. The chat's next message waits for `forget_session`.
SESSION_TIMEOUT = 10.0


class Erasure:
    def __init__(self, policy: Callable[[], Policy], log: RedactingLogger) -> None:
        self._policy, self._log = policy, log
        #: What is still to be erased.
        self._senders: set[str] = set()
        self._sessions: set[str] = set()
        #: For each running turn, who has been blocked since it began.
        self._blocked_during: dict[object, set[str]] = {}
        self._catching_up = anyio.Lock(fast_acquire=True)
        self._has_failed = False

    def add_sender(self, sender_id: str) -> bool:
        """Return whether `catch_up` needs another call for this."""
        is_first = not self._senders
        for senders in (self._senders, *self._blocked_during.values()):
            senders.add(sender_id)
        return is_first

    @contextmanager
    def turn(self) -> Iterator[None]:
        """A turn may store what it read before a block, so those senders are erased again after it."""
        self._blocked_during[key := object()] = set()
        try:
            yield
        finally:
            self._senders |= self._blocked_during.pop(key)

    async def try_session(self, session_id: str) -> bool:
        """Erase a session, or return False if that fails for now."""
        return await self._tell("forget_session", {"session_id": session_id}, SESSION_TIMEOUT)

    async def erase_session(self, session_id: str) -> None:
        if not await self.try_session(session_id):
            self._sessions.add(session_id)

    async def before_turn(self) -> None:
        """No model may read what a blocked sender said."""
        await self.catch_up()
        if self._has_failed:
            raise TemporaryError("the agent could not erase what a blocked sender said")

    async def catch_up(self) -> None:
        """Erase all that is due, or wait for the task that does."""
        if not (self._senders or self._sessions or self._catching_up.locked()):
            return
        async with self._catching_up:
            for session_id in list(self._sessions):
                self._sessions.discard(session_id)
                await self.erase_session(session_id)
            await self._erase_senders()

    async def _erase_senders(self) -> None:
        senders, self._senders, is_done = frozenset(self._senders), set(), False
        offered = {"channel_id": self._policy().channel.id, "sender_ids": senders}
        try:
            is_done = not senders or await self._tell("forget_senders", offered)
        finally:
            self._has_failed = not is_done
            if not is_done:
                self._senders |= senders

    async def _tell(self, hook: str, offered: Mapping[str, object], timeout: float | None = None) -> bool:
        """Return False if another try may go better."""
        agent = self._policy().agent
        if agent and hook in agent.instance.hooks:
            try:
                await agent.instance.call(hook, offered, timeout or agent.options.timeout)
            except Exception as error:
                self._log.error("%s failed in %s: %s", agent.instance, hook, describe(error))
                return not isinstance(error, TemporaryError)
        return True
