"""One thread of a chat, or the chat outside its threads: its buffer, session, turns and open questions."""

from collections.abc import Callable, Iterator
from typing import Literal, TypeAlias

from channel_sdk import ChannelMessage, Decision, Outcome, TurnEnded
from router_core import notices
from router_core.chat import events
from router_core.chat.buffer import Buffer
from router_core.chat.shared import Shared
from router_core.model.jobs import Context, PendingTurn
from router_core.model.plan import Plan
from router_core.model.policy import Policy
from router_core.rules.batches import fit_together
from router_core.rules.quotes import WITHHELD, without_quotes
from router_core.rules.taint import is_clean, sender_hash, taint_value

#: Context, a request that waits, or one that the agent has been given.
Held: TypeAlias = Literal["talk", "request", "read"]


class Conversation:
    __slots__ = ("answered_in", "buffer", "key", "questions", "session_id", "shared", "turns", "typed_by")

    def __init__(self, chat_id: str, thread_id: str | None, shared: Shared) -> None:
        self.key, self.shared = (chat_id, thread_id), shared
        self.buffer = Buffer(self.key, shared)
        #: None until it has been read from the store.
        self.session_id: str | None = None
        #: The session in which the agent last read a turn.
        self.answered_in: str | None = None
        #: The session of the last turn that began, and its one sender, or None if it is tainted.
        self.typed_by: tuple[str, str | None] | None = None
        #: Only the first may run.
        self.turns: list[PendingTurn] = []
        self.questions: tuple[events.Question, ...] = ()

    @property
    def policy(self) -> Policy:
        return self.shared.policy.of(self.key[0])

    def handle(self, event: object, plan: Plan) -> None:  # noqa: C901
        shared = self.shared
        match event:
            case events.SideEffect(turn):
                turn.has_side_effect = True
                plan.update.append(turn.job())
            case events.Tainted(turn):
                self._taint(turn, plan)
            case events.TaintRead(turn, stored):
                self._follow_store(turn, stored, plan)
            case events.TurnReviewed(turn, dropped, drops_quotes):
                turn.context = tuple(m for m in turn.context if m not in dropped)
                if drops_quotes:
                    turn.set_messages(
                        tuple(without_quotes(m, lambda _: True, WITHHELD) for m in turn.messages)
                    )
            case events.Question() if not shared.is_draining and not event.turn.is_stopped:
                event.is_open = True
                self.questions += (event,)
                shared.questions += 1
            case events.QuestionPosted(question, chat_id, gate) if question.is_open:
                question.posted_in += ((chat_id, gate),)
                shared.remote_gates.setdefault(chat_id, []).append(gate)
            case events.QuestionEnded(question):
                self._close_questions(plan, lambda other: other is question)
            case events.Draining():
                self._close_questions(plan, lambda _: True)
            case events.PolicyReplaced(policy):
                # The gate that takes the answers now would not know the code, and a new one was not asked.
                gates = policy.of(self.key[0]).gates
                if self._close_questions(plan, lambda question: question.gates != gates):
                    notice = events.Notice(self.turns[0].id, self.turns[0].message, notices.QUESTION_ENDED)
                    shared.messages += 1
                    plan.effects.append(("notify", notice))
            case events.SessionsEnded(following):
                self.session_id = following.get(self.session_id or "", self.session_id)
                for turn in self.turns:
                    if turn.session_id in following and not turn.is_running:
                        turn.move_to(following[turn.session_id])
                        plan.update.append(turn.job())
            case events.BuffersCleared():
                self.buffer.keep(())
                for turn in filter(lambda turn: turn.context, self.turns):
                    turn.spent = turn.context
                    plan.update.append(turn.job())

    def note_reading(self, turn: PendingTurn, plan: Plan) -> None:
        """The agent is about to read this turn, so any taint must be stored first."""
        message, session_id, known = turn.message, turn.session_id, self.typed_by
        is_foreign = message.is_group or message.quoted or message.attachments or turn.context
        if known and known[0] == session_id:
            turn.is_taint_known = True
            if known[1] is not None and (is_foreign or known[1] != message.sender_id):
                self._taint(turn, plan)
        elif is_foreign:
            self._taint(turn, plan)

    def _taint(self, turn: PendingTurn, plan: Plan) -> None:
        turn.is_taint_known = True
        if self.typed_by != (turn.session_id, None):
            self.typed_by = turn.session_id, None
            plan.values.append(taint_value(turn.message, turn.session_id, True))

    def _follow_store(self, turn: PendingTurn, stored: bool | str | None, plan: Plan) -> None:
        message, session_id = turn.message, turn.session_id
        if not is_clean(stored, message, session_id, is_migrated=self.shared.is_migrated):
            self._taint(turn, plan)
            return
        self.typed_by = session_id, message.sender_id
        if not stored:
            plan.values.append(taint_value(message, session_id, sender_hash(message)))

    def held(self) -> Iterator[tuple[Held, ChannelMessage]]:
        """Each message here, with what it is now. That of a dropped turn may have been deleted."""
        yield from (("talk", message) for message in self.buffer.messages)
        for turn in self.turns:
            yield from (("talk", message) for message in turn.context)
            for message in () if turn.drop_reason else turn.messages:
                yield "read" if turn.is_running else "request", message

    def new_turn(self, screening: events.Screening, now: float) -> PendingTurn:
        """Make a turn that takes the whole buffer."""
        session_id = self.session_id or ""
        turn = PendingTurn(screening.id, screening.message, (), screening.role, session_id)
        turn.labels, turn.decided_at = screening.labels, now
        if screening.parts:
            turn.set_messages(screening.parts)
        if self.buffer.messages:
            self.buffer.hand_to(turn)
            # A slow guardian reads context only with a request, and the operator's has passed no stage.
            turn.is_changed = screening.message.is_from_operator
        return turn

    def turn_to_join(self, parts: Context, will_trigger: bool) -> PendingTurn | None:
        """While a turn waits for quiet, any line joins it: only a paste's first line names the bot."""
        policy, sender_id = self.policy, parts[0].sender_id
        collects = policy.collects and will_trigger
        for turn in reversed(self.turns if policy.options.quiet_seconds else self.turns[-1:]):
            if turn.is_of(sender_id) and not parts[0].is_from_operator:
                is_open = turn.timer or (collects and turn is self.turns[-1])
                is_waiting = not (turn.tries or turn.drop_reason) and turn.session_id == self.session_id
                return turn if is_open and is_waiting and fit_together(turn.messages + parts) else None
        return None

    def join(self, turn: PendingTurn, screening: events.Screening, plan: Plan) -> None:
        """It takes the buffer too, as a turn of its own would have."""
        self.shared.note_senders([screening.message])
        turn.is_changed |= screening.read_with is not turn.message or bool(
            turn.message.quoted and screening.message.quoted
        )
        turn.set_messages(turn.messages + (screening.parts or (screening.message,)))
        turn.labels = turn.labels.joined(screening.labels)
        self.buffer.hand_to(turn)
        plan.update.append(turn.job())

    def end_turn(self, done: events.TurnDone, plan: Plan) -> None:
        turn, message = done.turn, done.turn.message
        self.turns.remove(turn)
        if self.questions:
            self._close_questions(plan, lambda question: question.turn is turn)
        ended = TurnEnded(
            turn.id, message.channel_id, done.result, done.reason, done.seconds, done.steps, *turn.tokens
        )
        plan.entries.append((ended, {"chat": message.chat_id, "sends": len(done.sends)}))
        if done.result == "set_aside":
            decision = Decision(
                turn.id, turn.messages[0], Outcome.SET_ASIDE, done.reason, labels=dict(turn.labels.all)
            )
            plan.entries.append((decision, {}))
        plan.remove.append(turn.id)
        if done.context != "used":
            self.buffer.take_back(turn, is_suspect=done.context == "suspect")
        elif done.result in ("replied", "silent", "withheld"):
            self.answered_in = turn.session_id

    def stop(self, sender_id: str, is_admin: bool, plan: Plan) -> bool:
        """Carry out a `/stop`, and return whether it ended anything. It is stored before it is confirmed."""
        first, *behind = self.turns
        is_own = first.is_of(sender_id)
        if is_own or is_admin:
            first.drop_reason = first.drop_reason or "by /stop"
            plan.update.append(first.job())
            self.cancel(first, plan)
            if not is_own:  # an admin may be making way for a request of their own
                return True
        return self.drop(behind, sender_id, "before it began", plan) or is_own

    def cancel(self, turn: PendingTurn, plan: Plan) -> None:
        turn.is_stopped = True
        plan.effects.append(("cancel", turn))
        self._close_questions(plan, lambda _: True)

    def drop(self, turns: list[PendingTurn], sender_id: str, reason: str, plan: Plan) -> bool:
        """Each ends when its time comes. One that the agent has already been given runs to its end."""
        own = [turn for turn in turns if turn.is_of(sender_id) and not turn.drop_reason]
        for turn in own:
            turn.drop_reason = reason
            plan.update.append(turn.job())
        return bool(own)

    def _close_questions(self, plan: Plan, is_meant: Callable[[events.Question], bool]) -> bool:
        closed = list(filter(is_meant, self.questions))
        for question in closed:
            question.is_open = False
            plan.effects.append(("cancel", question))
            for chat_id, gate in question.posted_in:
                (gates := self.shared.remote_gates[chat_id]).remove(gate)
                if not gates:
                    del self.shared.remote_gates[chat_id]
        self.questions = tuple(question for question in self.questions if question.is_open)
        self.shared.questions -= len(closed)
        return bool(closed)
