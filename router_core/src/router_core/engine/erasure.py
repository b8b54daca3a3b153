"""Having a channel's agents erase the history of ended sessions, and what blocked senders said."""

from collections.abc import Awaitable, Callable, Mapping

import anyio

from channel_sdk import TemporaryError
from router_core.engine.services import Current
from router_core.model.jobs import PendingTurn
from router_core.plugins.errors import Log, describe

#: Seconds. The chat's next message waits for `forget_session`.
SESSION_TIMEOUT = 10.0
#: For each channel: the blocked senders whose next message need not start another erasure.
MAX_ERASED = 10_000


class Erasure:
    def __init__(self, current: Current, log: Log) -> None:
        self._current, self._log = current, log
        self.erased: set[str] = set()
        self.blocks = 0
        #: What is still to be erased.
        self.senders: set[str] = set()
        self.sessions: set[str] = set()
        #: For each running turn, who has been blocked since it began. It may store what it read before.
        self.blocked_during: dict[PendingTurn, set[str]] = {}
        #: For each turn that the operator's `forget` has overtaken: what is to be erased again at its end.
        self.after_turn: dict[PendingTurn, list[Callable[[], Awaitable[object]]]] = {}
        self.is_due = False
        self._catching_up = anyio.Semaphore(1, fast_acquire=True)
        #: Two orders at once would each begin a chat's next session.
        self.one_order = anyio.Semaphore(1, fast_acquire=True)

    def add_sender(self, sender_id: str) -> bool:
        """Return whether `catch_up` needs another call for this."""
        is_first, self.is_due, self.blocks = not self.senders, True, self.blocks + 1
        if len(self.erased) >= MAX_ERASED:
            self.erased.pop()
        for senders in (self.erased, self.senders, *self.blocked_during.values()):
            senders.add(sender_id)
        return is_first

    async def try_session(self, session_id: str) -> bool:
        """Erase a session, or return False if that fails for now."""
        return await self._tell("forget_session", {"session_id": session_id}, SESSION_TIMEOUT)

    async def between_turns(
        self, erase: Callable[[], Awaitable[object]], chat_id: str | None
    ) -> list[PendingTurn]:
        """No turn begins during `erase`. Return the running ones, after each of which it is repeated."""
        async with self._catching_up:
            self.is_due = True
            running = [turn for turn in self.blocked_during if chat_id in (None, turn.message.chat_id)]
            for turn in running:
                self.after_turn.setdefault(turn, []).append(erase)
            await erase()
        return running

    async def catch_up(self) -> bool:
        """Erase all that is due, or wait for the job that does. Return whether the senders are gone."""
        async with self._catching_up:
            for session_id in list(self.sessions):
                if await self.try_session(session_id):
                    self.sessions.discard(session_id)
            senders, self.senders = frozenset(self.senders), set()
            offered = {"channel_id": self._current.pipeline.policy.channel.id, "sender_ids": senders}
            if not (is_done := not senders or await self._tell("forget_senders", offered)):
                self.senders |= senders
            self.is_due = bool(self.senders or self.sessions)
            return is_done

    async def _tell(self, hook: str, offered: Mapping[str, object], timeout: float | None = None) -> bool:
        """Return False if another try may go better."""
        pipeline, is_done = self._current.pipeline, True
        agents = {p.agent.instance: p.agent.options for p in (pipeline, *pipeline.chats.values()) if p.agent}
        for agent, options in agents.items():
            try:
                if hook in agent.hooks:
                    await agent.call(hook, offered, timeout or options.timeout)
            except Exception as error:
                self._log.error("%s failed in %s: %s", agent, hook, describe(error))
                is_done &= not isinstance(error, TemporaryError)
        return is_done
