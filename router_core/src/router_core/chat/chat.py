"""One chat: its messages to decide, its conversations, and its pieces to send.

Messages are decided one at a time, in order. Each conversation runs one turn at a time. The three queues move
independently, so that `/stop` and the answer to a question get through during a turn.
"""

from collections.abc import Sequence
from typing import cast

from channel_sdk import ChannelMessage, Decision, Outcome, Quote, Role
from router_core import notices
from router_core.chat import events, forgetting, revisions
from router_core.chat.budget import Budget
from router_core.chat.conversation import Conversation
from router_core.chat.events import Halt, Screening
from router_core.chat.inbox import Inbox
from router_core.chat.outbox import Outbox
from router_core.chat.schedule import Schedule
from router_core.chat.shared import Shared
from router_core.model.jobs import Arrival, Order, PendingTurn, Send, Withdrawal
from router_core.model.plan import Plan, router_space, session_key, stored_value
from router_core.rules.commands import help_text, may_use
from router_core.rules.messages import first_session_id
from router_core.rules.taint import new_session_values


class Chat:
    __slots__ = ("_policy", "_shared", "budget", "conversations", "id", "inbox", "outbox", "schedule")

    def __init__(self, chat_id: str, shared: Shared) -> None:
        self.id, self._shared, self._policy = chat_id, shared, shared.policy.of(chat_id)
        self.budget = Budget(shared)
        self.inbox, self.outbox = Inbox(self._policy, self.budget, shared), Outbox(shared)
        self.conversations: dict[str | None, Conversation] = {}
        self.schedule = Schedule(self.conversations, self.inbox, self.outbox, shared)

    @property
    def unanswered(self) -> int:
        """Messages to decide, and turns that have not ended."""
        return self.inbox.count + self.schedule.count

    def handle(self, event: object, now: float, plan: Plan) -> None:  # noqa: C901
        match event:
            case Arrival():
                self.inbox.add(event, now, plan, is_asking=self._shared.questions > 0 and self._is_asking())
            case Screening():
                self._decide(event, now, plan)
            case events.TurnDone():
                self._end_turn(event, now, plan)
            case events.SendDone():
                self.outbox.end_try(event, now, plan)
            case events.TokensSpent():
                self.budget.spend_tokens(event, self._policy, now, plan)
            case events.Answered():
                self._end_answer(event, now, plan)
            case Withdrawal():
                self._shared.note_delete(self.id, event.message_id)
                self._delete(event.message_id, plan)
                self.inbox.withdraw(event, plan)
            case events.Notice():
                self._shared.messages += 1
                plan.effects.append(("notify", event))
            case events.NoticeComposed(sends):
                self._shared.messages -= 1
                self._add_sends(sends, now, plan)
            case PendingTurn():
                self.schedule.add(self._conversation(event.message), event, self._policy, now, plan)
            case Send():
                self.outbox.add(event, now, plan)
            case events.Timer(subject=None):
                self.outbox.wake(event, plan)
            case events.Timer(subject=str()):
                self.inbox.end_batches(plan, lambda batch: batch.timer is event)
            case events.Timer():
                self.schedule.due += (event,)
            case events.BatchesEnded():
                self.inbox.end_batches(plan)
            case Order():
                self.outbox.follow_order(event, now, plan)
            case events.SendsWithdrawn(send_ids):
                self.outbox.withdraw(send_ids, now, plan)
            case events.TurnPutBack(turn):
                self.schedule.take_back(turn, plan)
            case events.SlotGranted(Arrival()):
                self.inbox.screen_next(plan)
            case events.SlotGranted(turn) if self._shared.is_paused:
                plan.effects.append(("leave", turn))
            case events.Drained():
                self.inbox.uncount_try(plan)
            case (
                events.SideEffect(turn)
                | events.Tainted(turn)
                | events.TaintRead(turn)
                | events.TurnReviewed(turn)
                | events.Question(turn)
                | events.QuestionPosted(events.Question(turn))
                | events.QuestionEnded(events.Question(turn))
            ):
                conversation = self.conversations.get(turn.message.thread_id)
                if conversation and conversation.turns[:1] == [turn]:
                    conversation.handle(event, plan)
            case events.Draining(is_paused=False):
                self._tell_conversations(event, plan)
                self.inbox.end_batches(plan)
                self.schedule.end_waits()
            case events.SenderForgotten():
                for conversation in self.conversations.values():
                    revisions.forget_sender(conversation, event, plan)
                self.schedule.end_dropped(plan)
            case events.Erase():
                forgetting.erase_from_queues(event, self.inbox, self.outbox, now, plan)
                for conversation in self.conversations.values():
                    forgetting.erase_from_conversation(event, conversation, self.schedule, plan)
                self.schedule.end_dropped(plan)
            case events.PolicyReplaced(policy):
                self._policy = self.inbox.policy = policy.of(self.id)
                self._tell_conversations(event, plan)
            case events.Draining() | events.BuffersCleared() | events.SessionsEnded():
                self._tell_conversations(event, plan)
        if self.schedule.due:
            self.schedule.release_quiet()
        if self.schedule.ready:
            self.schedule.begin(self._policy, plan)

    def _tell_conversations(self, event: object, plan: Plan) -> None:
        for conversation in self.conversations.values():
            conversation.handle(event, plan)

    def _is_asking(self) -> bool:
        is_asked_here = self.id in self._shared.remote_gates
        return is_asked_here or any(conversation.questions for conversation in self.conversations.values())

    def _deleted_in(self, screening: Screening) -> list[str]:
        named: tuple[ChannelMessage | Quote, ...] = (
            *(screening.parts or [screening.message]),
            *screening.message.quotes,
        )
        return [each.id for each in named if each.id and (self.id, each.id) in self._shared.deleted]

    def _delete(self, message_id: str, plan: Plan) -> None:
        for conversation in self.conversations.values():
            if conversation.turns or conversation.buffer.messages:
                revisions.delete(conversation, message_id, plan)
        self.schedule.end_dropped(plan)

    # Messages

    def _decide(self, screening: Screening, now: float, plan: Plan) -> None:
        for order in self.inbox.queue[0].forgotten:  # type: ignore[union-attr]
            forgetting.erase_from_screening(order, screening)
        message, halt = screening.message, screening.halt
        if self._shared.blocked and not (halt or message.is_from_operator):
            self._shared.blocked.discard(message.sender_id)
        conversation = self._conversation(message)
        if not conversation.session_id and (session_id := screening.session_id):
            conversation.session_id = self._shared.live_session(session_id)
        deleted = self._deleted_in(screening) if self._shared.deleted else ()
        if dropped := screening.dropped_context:
            revisions.drop_context(conversation, lambda earlier: earlier in dropped, plan)
        if halt:
            screening.command = None
            if halt.notice and halt.outcome is not Outcome.CONSUMED and not self.budget.may_answer(message):
                halt.notice = None
            if screening.edits and halt.outcome in (Outcome.REJECTED, Outcome.DEFLECTED):
                revisions.refuse_edit(conversation, screening, plan)
                self.schedule.end_dropped(plan)
        elif screening.command:
            halt = self._command(conversation, screening, plan)
        elif screening.edits == "request" or (screening.edits and not screening.will_trigger):
            halt = revisions.edit(conversation, screening, plan)
            self.schedule.end_dropped(plan)
        else:
            halt = self._keep(conversation, screening, now, plan, may_begin=not deleted)
        for message_id in deleted:
            self._delete(message_id, plan)
        screening.halt = halt
        if halt and (halt.notice or screening.command):
            plan.effects.append(("answer", screening))
        else:
            self._end_message(screening, plan)

    def _keep(
        self, conversation: Conversation, screening: Screening, now: float, plan: Plan, *, may_begin: bool
    ) -> Halt | None:
        """Put a message into a waiting turn, the buffer, or a turn of its own, which is no halt."""
        message, parts = screening.message, screening.parts or (screening.message,)
        if screening.edits:  # a background message that now addresses the bot
            revisions.drop_context(conversation, lambda earlier: earlier.id == message.replaces, plan)
        if conversation.turns and (turn := conversation.turn_to_join(parts, screening.will_trigger)):
            conversation.join(turn, screening, plan)
            self.schedule.wait_for_quiet(turn, self._policy, now, plan)
            return _merged(turn.id)
        if not screening.will_trigger:
            if message.is_group:
                conversation.buffer.add(parts)
            return Halt(Outcome.BUFFERED if message.is_group else Outcome.IGNORED, screening.trigger_reason)
        if halt := self.budget.spend_turn(message, self._policy, self.schedule.count, now, plan):
            return halt
        self.schedule.add(
            conversation, turn := conversation.new_turn(screening, now), self._policy, now, plan
        )
        if may_begin:
            self.schedule.begin(self._policy, plan)
        if not turn.is_running:
            turn.decided_at = 0.0
            plan.update.append(turn.job())
        return None

    def _end_answer(self, answered: events.Answered, now: float, plan: Plan) -> None:
        screening, message = answered.screening, answered.screening.message
        is_forgotten = any(order.covers(message) for order in cast(Arrival, self.inbox.queue[0]).forgotten)
        if screening.command and screening.command[0].name == "new":
            conversation = self._conversation(message)
            session_id = screening.session_id if answered.has_failed else screening.id
            conversation.session_id = session_id and self._shared.live_session(session_id)
            if not answered.has_failed:
                conversation.handle(events.BuffersCleared(), plan)
                key = session_key(first_session_id(message))
                plan.values.append(stored_value(router_space(message.channel_id), key, screening.id))
                plan.values += new_session_values(message, screening.session_id, screening.id)
        self._add_sends(() if is_forgotten else answered.sends, now, plan)
        self._end_message(screening, plan)

    def _end_message(self, screening: Screening, plan: Plan) -> None:
        arrival, halt = self.inbox.take(), screening.halt
        self._record(
            arrival, screening.parts[0] if arrival.rest else screening.message, screening, halt, plan
        )
        if arrival.rest:
            for part, message in zip(arrival.rest, screening.parts[1:], strict=True):
                self._record(part, message, screening, halt or _merged(arrival.id), plan)
        if arrival.slots:
            plan.effects.append(("leave", arrival))
        if self.inbox.queue:
            self.inbox.screen_next(plan)

    def _record(
        self, arrival: Arrival, message: ChannelMessage, screening: Screening, halt: Halt | None, plan: Plan
    ) -> None:
        is_recorded = self._policy.options.record_text and screening.is_sanitized
        details = {"text": message.content} if is_recorded else {}
        if halt:
            outcome, reason, layer, turn_id = halt.outcome, halt.reason, halt.layer, halt.turn_id
            plan.remove.append(arrival.id)
        else:
            outcome, reason, layer, turn_id = Outcome.TRIGGERED, screening.trigger_reason, None, None
        labels = dict(screening.labels.all) if screening.labels.all else {}
        steps = screening.steps if arrival.id == screening.id else ()
        decision = Decision(
            arrival.id, message, outcome, reason, layer, screening.role, steps, labels, turn_id
        )
        plan.record_decision(decision, self._policy, details)

    def _command(self, conversation: Conversation, screening: Screening, plan: Plan) -> Halt:
        """A command that needs a plugin stays in `screening`, for the effect `answer` to carry out."""
        assert screening.command
        command, message, role, notice = screening.command[0], screening.message, screening.role, None
        if not may_use(command, role):
            notice = notices.ADMINS_ONLY
        elif command.name == "stop":
            # The answer is stored with the stop, or after a crash it would stop the next turn too.
            arrival, is_admin = cast(Arrival, self.inbox.queue[0]), role is Role.ADMIN
            notice = arrival.answer or self._stop(conversation, message.sender_id, is_admin, plan)
            arrival.answer = notice
            plan.update.append(arrival.job())
        elif command.name == "whoami":
            notice = f"You are {message.sender_id}, with the role {role}, in the chat {message.chat_id}."
        elif command.name == "help":
            notice = help_text(self._policy, role, message.is_group)
        elif command.name == "new":
            # At once, so that a turn which ends while the old session is erased has it erased again.
            screening.session_id, conversation.session_id = conversation.session_id, screening.id
        if notice:
            screening.command = None
        return Halt(Outcome.COMMAND, command.name, notice=notice)

    def _stop(self, here: Conversation, sender_id: str, is_admin: bool, plan: Plan) -> str:
        """Where nothing runs in its own conversation, `/stop` is meant for the chat's other threads."""
        busy = [here] if here.turns else [other for other in self.conversations.values() if other.turns]
        if not busy:
            return notices.NOTHING_TO_STOP
        own = [other for other in busy if any(turn.is_of(sender_id) for turn in other.turns)]
        meant = own or [min(busy, key=lambda other: other.turns[0].message.received_at)]
        ended = [conversation.stop(sender_id, is_admin, plan) for conversation in meant]
        self.schedule.end_dropped(plan)
        return notices.STOPPED if any(ended) else notices.NOT_YOURS_TO_STOP

    # Turns

    def _conversation(self, message: ChannelMessage) -> Conversation:
        if (found := self.conversations.get(thread_id := message.thread_id)) is None:
            found = self.conversations[thread_id] = Conversation(self.id, thread_id, self._shared)
        self._shared.recent[found.key] = None
        self._shared.recent.move_to_end(found.key)
        return found

    def _end_turn(self, done: events.TurnDone, now: float, plan: Plan) -> None:
        if (turn := done.turn).is_stopped:  # whatever the agent had ready by then
            if not (turn.drop_reason or turn.has_side_effect):
                self.schedule.take_back(turn, plan)
                return
            if done.result != "stopped":
                done = events.TurnDone(turn, "stopped", steps=done.steps, seconds=done.seconds)
            done.reason = done.reason or turn.drop_reason or ""
        self.schedule.end(self._conversation(turn.message), done, plan)
        self._add_sends(done.sends, now, plan)

    def _add_sends(self, sends: Sequence[Send], now: float, plan: Plan) -> None:
        for send in sends:
            plan.add.append(send.job())
            self.outbox.add(send, now, plan)


def _merged(turn_id: str) -> Halt:
    return Halt(Outcome.MERGED, f"joins the turn of {turn_id}", turn_id=turn_id)
