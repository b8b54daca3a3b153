"""Deciding one message: through the stages, and then to a command, the buffer or a turn."""

from collections.abc import Sequence

import attrs

from channel_sdk import BoundedDict, ChannelMessage
from router_core import notices
from router_core.delivery.admission import Admission, Refusal
from router_core.delivery.jobs import Address, Arrival, PendingTurn, Send, Withdrawal
from router_core.delivery.records import Entry
from router_core.delivery.turns import Turns
from router_core.events import Decision, Outcome
from router_core.routing.budgets import Budgets
from router_core.routing.buffer import Buffers
from router_core.routing.commands import Commands
from router_core.routing.desk import Desk
from router_core.routing.pipeline import Halt, Passage, screen
from router_core.routing.policy import BUILT_IN_COMMANDS, Policy
from router_core.routing.purpose import is_answer, recognise
from router_core.routing.sessions import Sessions
from router_core.routing.triggers import evaluate
from router_core.time_limits import TimeLimit

#: For each channel: the blocked senders whose next message need not start another erasure.
MAX_ERASED = 10_000


class Dispatcher:
    def __init__(
        self,
        desk: Desk,
        admission: Admission,
        buffers: Buffers,
        sessions: Sessions,
        budgets: Budgets,
        turns: Turns,
    ) -> None:
        self._desk, self._place, self._buffers, self._turns = desk, desk.place, buffers, turns
        self._admission, self._sessions, self._budgets = admission, sessions, budgets
        self._erased: BoundedDict[str, None] = BoundedDict(MAX_ERASED)
        self._commands = Commands(self._sessions, buffers, turns, desk.place.services.log)

    async def decide(self, arrival: Arrival | Withdrawal | Refusal, limit: TimeLimit) -> None:
        if isinstance(arrival, Withdrawal):
            await self._withdraw(arrival)
            return
        if isinstance(arrival, Refusal):
            await self._send_notice(arrival.decision.id, arrival.decision.message, arrival.notice or "")
            return
        policy, message = self._place.policy(), arrival.message
        services, context = self._place.services, self._buffers.peek(message)
        answers = bool(self._desk.questions) and await is_answer(policy, message, limit, services.log)
        passage = await screen(services, policy, limit, message, context, is_answer=answers)
        if passage.dropped_context:
            self._buffers.drop(passage.dropped_context)
        self._note_standing(message, passage)
        if ending := await self._end_without_turn(arrival.id, policy, passage):
            await self._end(arrival.id, policy, passage, ending)
        else:
            await self._start_turn(arrival.id, policy, passage)

    def erase_sender(self, sender_id: str) -> None:
        self._erased[sender_id] = None
        self._forget_talk(sender_id)
        self._turns.drop_blocked(sender_id)
        if self._desk.erasure.add_sender(sender_id) and not self._place.has_ended:
            self._place.tasks.start_soon(self._desk.erasure.catch_up)

    def note_block(self, sender_id: str) -> None:
        """A blocked sender may go on writing, and must not cause an erasure each time."""
        if sender_id not in self._erased:
            self.erase_sender(sender_id)

    def _note_standing(self, message: ChannelMessage, passage: Passage) -> None:
        self._admission.note(message, is_admitted=passage.is_admitted)
        if (halt := passage.halt) is None:
            if self._erased:
                self._erased.pop(message.sender_id, None)
        elif halt.is_block:
            self.note_block(message.sender_id)
        elif halt.outcome is Outcome.BLOCKED:
            self._forget_talk(message.sender_id)

    def _forget_talk(self, sender_id: str) -> None:
        if self._buffers.has_sender(sender_id):
            self._buffers.forget(lambda message: message.sender_id == sender_id)
        self._turns.forget(lambda message: message.sender_id == sender_id)

    def tell_of_overload(self, arrival: Arrival) -> None:
        """The inbox turned this message away before any stage saw it."""
        message = arrival.message
        if evaluate(self._place.policy().trigger, message)[0] and self._budgets.may_notify(message):
            self._place.tasks.start_soon(self._send_notice, arrival.id, message, notices.OVERLOADED)

    async def _withdraw(self, withdrawal: Withdrawal) -> None:
        def is_meant(message: ChannelMessage) -> bool:
            return (message.chat_id, message.id) == (withdrawal.chat_id, withdrawal.message_id)

        self._buffers.forget(is_meant, withdrawal.chat_id)
        self._turns.forget(is_meant)
        await self._place.journal.commit(remove=[withdrawal.id])

    async def _end_without_turn(self, trace: str, policy: Policy, passage: Passage) -> Halt | None:
        """What follows the stages: the chat commands, step 7, and the budgets."""
        message = passage.message
        if halt := passage.halt:
            is_rationed = halt.notice and halt.outcome is not Outcome.CONSUMED
            if is_rationed and not self._budgets.spend_answer(message, policy.options):
                return attrs.evolve(halt, notice=None)
            return halt
        if found := recognise(policy, message):
            answer = await self._commands.run(*found, policy, trace, message, passage.role)
            if found[0].name not in BUILT_IN_COMMANDS:
                await self._desk.erasure.catch_up()  # a block is confirmed once it has taken effect
            return Halt(Outcome.COMMAND, found[0].name, notice=answer)
        if passage.will_trigger:
            return await self._budgets.spend(
                message, len(self._turns.lanes.of(message.chat_id)), policy.options
            )
        if message.is_group:
            self._buffers.add(message)
        return Halt(Outcome.BUFFERED if message.is_group else Outcome.IGNORED, passage.trigger_reason)

    async def _end(self, trace: str, policy: Policy, passage: Passage, ending: Halt) -> None:
        sends = await self._notice(trace, passage.message, ending.notice) if ending.notice else ()
        entry = self._entry(trace, policy, passage, ending.outcome, ending.reason, ending.layer)
        await self._place.journal.commit(entry, add=[send.job() for send in sends], remove=[trace])
        self._desk.outbox.queue(sends)

    async def _start_turn(self, trace: str, policy: Policy, passage: Passage) -> None:
        message = passage.message
        session_id = await self._sessions.current(message)
        turn = PendingTurn(trace, message, self._buffers.take(message), passage.role, session_id)
        entry = self._entry(trace, policy, passage, Outcome.TRIGGERED, passage.trigger_reason)
        await self._turns.add(turn, entry)

    async def _send_notice(self, trace: str, message: ChannelMessage, text: str) -> None:
        sends = await self._notice(trace, message, text)
        await self._place.journal.commit(add=[send.job() for send in sends])
        self._desk.outbox.queue(sends)

    async def _notice(self, trace: str, message: ChannelMessage, text: str) -> Sequence[Send]:
        """A notice that cannot be made does not keep its message from an outcome."""
        try:
            if self._desk.outbox.has_room(message.chat_id):
                return await self._desk.replies.notice(text, Address.answering(trace, message))
            self._place.services.log.warning("a full outbox has no room for a notice", extra={"trace": trace})
        except Exception:
            self._place.services.log.exception("a notice could not be rendered", extra={"trace": trace})
        return ()

    def _entry(
        self,
        trace: str,
        policy: Policy,
        passage: Passage,
        outcome: Outcome,
        reason: str,
        layer: str | None = None,
    ) -> Entry:
        clean = self._place.journal.clean
        decision = Decision(
            trace, passage.message, outcome, clean(reason), layer, passage.role, passage.steps
        )
        return Entry(decision, {"text": clean(passage.message.content)} if policy.options.record_text else {})
