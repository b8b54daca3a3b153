"""Each chat's turns, one at a time, kept until each has ended."""

import time
from collections.abc import Callable
from itertools import islice

import anyio

from channel_sdk import ChannelMessage, NoAnswer, TemporaryError
from router_core import notices
from router_core.delivery.jobs import Address, PendingTurn
from router_core.delivery.records import Entry
from router_core.events import Decision, Outcome, TurnEnded
from router_core.lanes import Lanes
from router_core.routing.bridge import SENDER_BLOCKED, Ending, run_turn
from router_core.routing.buffer import Buffers
from router_core.routing.desk import Desk
from router_core.routing.sessions import Sessions
from router_core.routing.tries import count_ahead
from router_core.time_limits import TimeLimit

#: A turn that was under way in this many crashes may be their cause.
MAX_TRIES = 4


class Turns:
    def __init__(self, desk: Desk, buffers: Buffers, sessions: Sessions) -> None:
        self._desk, self._buffers, self._sessions = desk, buffers, sessions
        self.lanes = Lanes(self._run, desk.place.crew, desk.place.shrunk, desk.place.services.log)
        self._stops: dict[PendingTurn, anyio.CancelScope] = {}
        #: Also those that are being stored, since a sender can be blocked during the commit.
        self._unfinished: set[PendingTurn] = set()
        self._with_context: set[PendingTurn] = set()

    async def add(self, turn: PendingTurn, decision: Entry) -> None:
        """Store a turn in its message's place, and queue it."""
        self._track(turn)
        if not self.lanes.of(turn.message.chat_id) and not self.lanes.is_paused:
            count_ahead(self._desk, turn)
        await self._desk.place.journal.commit(decision, update=[turn.job()])
        self.queue(turn)

    def queue(self, stored: PendingTurn) -> None:
        self.lanes.put(stored.message.chat_id, stored)
        self._track(stored)

    def current(self, chat_id: str) -> PendingTurn | None:
        return next(iter(self.lanes.of(chat_id)), None)

    def stop(self, turn: PendingTurn) -> None:
        turn.is_stopped = True
        self._stops.setdefault(turn, anyio.CancelScope()).cancel()

    async def stop_waiting(self, chat_id: str, sender_id: str) -> bool:
        """Drop a sender's turns behind the chat's current one, and return whether there were any."""
        behind = islice(self.lanes.of(chat_id), 1, None)
        own = [turn for turn in behind if turn.message.sender_id == sender_id and not turn.drop_reason]
        for turn in own:
            turn.drop_reason = "before it began"
        if own:
            await self._desk.place.journal.commit(update=[turn.job() for turn in own])
        return bool(own)

    def drop_blocked(self, sender_id: str) -> None:
        """A turn that the agent has already been given runs to its end."""
        place = self._desk.place
        for turn in self._unfinished:
            if turn.message.sender_id == sender_id and not turn.drop_reason:
                turn.drop_reason = SENDER_BLOCKED
                if not place.has_ended:
                    place.tasks.start_soon(place.journal.rewrite, turn.job)

    def _track(self, turn: PendingTurn) -> None:
        self._unfinished.add(turn)
        if turn.context:
            self._with_context.add(turn)

    def forget(self, is_unwanted: Callable[[ChannelMessage], bool]) -> None:
        """Context that has left the buffer may still be waiting for the agent, or be put back."""
        place = self._desk.place
        for turn in self._with_context:
            if any(map(is_unwanted, turn.context)):
                turn.context = tuple(message for message in turn.context if not is_unwanted(message))
                if not place.has_ended:
                    place.tasks.start_soon(place.journal.rewrite, turn.job)

    async def _run(self, turn: PendingTurn, _: TimeLimit) -> None:
        journal, began = self._desk.place.journal, time.perf_counter()
        try:
            if turn.has_side_effect or turn.tries >= MAX_TRIES:
                ending = await self._give_up(turn)
            else:
                ending = await self._try(turn)
            seconds = time.perf_counter() - began
            event = TurnEnded(
                turn.id, journal.channel_id, ending.result, ending.reason, seconds, ending.steps
            )
            entries = [Entry(event, {"sends": len(ending.sends)})]
            if ending.result == "set_aside":
                entries.append(Entry(Decision(turn.id, turn.message, Outcome.SET_ASIDE, ending.reason)))
            next_turn = islice(self.lanes.of(turn.message.chat_id), 1, 1 if self.lanes.is_paused else 2)
            following = [waiting.job() for waiting in next_turn if count_ahead(self._desk, waiting)]
            sends = [send.job() for send in ending.sends]
            await journal.commit(*entries, add=sends, update=following, remove=[turn.id])
            self._desk.outbox.queue(ending.sends)
            await self._desk.erasure.catch_up()
        finally:
            self._stops.pop(turn, None)
            self._unfinished.discard(turn)
            self._with_context.discard(turn)

    async def _try(self, turn: PendingTurn) -> Ending:
        with self._desk.erasure.turn():
            ending = await run_turn(self._desk, turn, self._stops.setdefault(turn, anyio.CancelScope()))
        if ending.result == "stopped" and ending.reason:  # no agent has read it
            self._buffers.put_back(turn.context)
        elif ending.result == "failed" and not isinstance(ending.error, NoAnswer):
            self._buffers.put_back(turn.context, is_suspect=not isinstance(ending.error, TemporaryError))
        await self._sessions.erase_if_ended(turn.message, turn.session_id)
        return ending

    async def _give_up(self, turn: PendingTurn) -> Ending:
        address = Address.answering(turn.id, turn.message)
        if turn.has_side_effect:
            sends = await self._desk.replies.notice(notices.INTERRUPTED, address)
            return Ending("interrupted", "cut short after it had begun to act", sends)
        sends = await self._desk.replies.notice(notices.SET_ASIDE, address)
        return Ending("set_aside", f"cut short {turn.tries} times", sends)
