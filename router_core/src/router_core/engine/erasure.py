"""Erasing agents' history while they run, after `/new`, a block and the operator's `forget`.

No turn begins while an erasure is due. A running turn may write back what it has read, so each erasure is
repeated at that turn's end.
"""

from collections.abc import Awaitable, Callable, Mapping, Set
from typing import TypeAlias

import anyio

from channel_sdk import TemporaryError
from router_core.engine.services import Current
from router_core.engine.sessions import Sessions, erases_senders
from router_core.model.jobs import PendingTurn
from router_core.plugins.errors import Log, describe
from router_core.plugins.registry import Pipeline

#: Seconds. The chat's next message waits for `forget_session`.
SESSION_TIMEOUT = 10.0
#: The agents' part of an operator's order.
AskAgents: TypeAlias = Callable[[], Awaitable[object]]


class Erasure:
    def __init__(self, current: Current, sessions: Sessions, log: Log) -> None:
        self._current, self._sessions, self._log = current, sessions, log
        #: For each running turn: the blocked senders' ids and the orders that have come since it began.
        self.running: dict[PendingTurn, set[str | AskAgents]] = {}
        self.is_due = False
        #: What is still to be erased.
        self._sender_ids: set[str] = set()
        self._session_ids: set[str] = set()
        self._erasing = anyio.Semaphore(1, fast_acquire=True)

    def add_sender(self, sender_id: str) -> bool:
        """Return whether `catch_up` needs another call for this."""
        is_first, self.is_due = not self._sender_ids, True
        self._sender_ids.add(sender_id)
        for repeats in self.running.values():
            repeats.add(sender_id)
        return is_first

    async def try_session(self, session_id: str) -> bool:
        """Erase a session, or return False if that fails for now."""
        return _is_final(await self._erase_session(session_id))

    async def between_turns(self, order: AskAgents, chat_id: str | None) -> list[PendingTurn]:
        """Carry out an order. Return the running turns, after each of which it is repeated."""
        async with self._erasing:
            self.is_due = True
            running = [turn for turn in self.running if chat_id in (None, turn.message.chat_id)]
            for turn in running:
                self.running[turn].add(order)
            await order()
        return running

    async def after_turn(self, turn: PendingTurn, *, has_session_ended: bool) -> None:
        repeats = list(self.running[turn])
        self._sender_ids.update(each for each in repeats if isinstance(each, str))
        if has_session_ended:
            self._session_ids.add(turn.session_id)
        await self.catch_up()
        for order in [each for each in repeats if not isinstance(each, str)]:
            await order()

    async def catch_up(self) -> bool:
        """Erase all that is due, or wait for the job that does. Return whether the senders are gone."""
        async with self._erasing:
            for session_id in list(self._session_ids):
                if await self.try_session(session_id):
                    self._session_ids.discard(session_id)
            sender_ids, self._sender_ids = frozenset(self._sender_ids), set()
            if not (is_done := not sender_ids or await self._try_senders(sender_ids)):
                self._sender_ids |= sender_ids
            self.is_due = bool(self._sender_ids or self._session_ids)
            return is_done

    async def _try_senders(self, sender_ids: Set[str]) -> bool:
        pipeline = self._current.pipeline
        channel_id = pipeline.policy.channel.id
        errors = await self._tell("forget_senders", {"channel_id": channel_id, "sender_ids": sender_ids})
        for sender_id in sender_ids:
            offered = {"channel_id": channel_id, "sender_id": sender_id, "chat_id": None}
            errors += await self._tell("forget", offered, unless="forget_senders")
        try:
            if any(map(_erases_only_sessions, (pipeline, *pipeline.chats.values()))):
                await self._end_sessions_that_read(sender_ids)
        except Exception as error:
            self._log.error("the sessions that have read a blocked sender cannot end: %s", describe(error))
            return False
        return _is_final(errors)

    async def _end_sessions_that_read(self, sender_ids: Set[str]) -> None:
        """Others' words in them go too. If they stayed, the blocked sender would go on steering the agent."""
        readers = [
            reader
            for sender_id in sender_ids
            for reader in await self._sessions.readers(sender_id)
            if _erases_only_sessions(self._current.of(reader.chat_id))
        ]
        if not readers:
            return
        ended = await self._sessions.end({reader.chat_id for reader in readers}, readers)
        # They are out of use now, so one that cannot be erased fails no turn. It stays listed for `forget`.
        errors = {session_id: await self._erase_session(session_id) for session_id in ended.ids}
        self._session_ids.update(session_id for session_id in errors if not _is_final(errors[session_id]))
        await self._sessions.unlist(reader for reader in readers if not errors[reader.session_id])

    async def _erase_session(self, session_id: str) -> list[Exception]:
        return await self._tell("forget_session", {"session_id": session_id}, SESSION_TIMEOUT)

    async def _tell(
        self, hook: str, offered: Mapping[str, object], timeout: float | None = None, unless: str = ""
    ) -> list[Exception]:
        """Call each agent that has `hook` but not `unless`, and return their errors."""
        pipeline, errors = self._current.pipeline, []
        agents = {p.agent.instance: p.agent.options for p in (pipeline, *pipeline.chats.values()) if p.agent}
        for agent, options in agents.items():
            try:
                if hook in agent.hooks and unless not in agent.hooks:
                    await agent.call(hook, offered, timeout or options.timeout)
            except Exception as error:
                self._log.error("%s failed in %s: %s", agent, hook, describe(error))
                errors.append(error)
        return errors


def _is_final(errors: list[Exception]) -> bool:
    """Whether another try would go no better."""
    return not any(isinstance(error, TemporaryError) for error in errors)


def _erases_only_sessions(pipeline: Pipeline) -> bool:
    agent = pipeline.agent
    return bool(agent and "forget_session" in agent.instance.hooks and not erases_senders(agent.instance))
