"""One chat: its messages to decide, its conversations, and its pieces to send.

Messages are decided one at a time, in order. Each conversation runs one turn at a time. The three queues move
independently, so that `/stop` and the answer to a question get through during a turn.
"""

from collections.abc import Iterable, Sequence
from typing import cast

from channel_sdk import ChannelMessage, Decision, Outcome, Role
from router_core import notices
from router_core.chat import events, revisions
from router_core.chat.batches import Batches
from router_core.chat.budget import Budget
from router_core.chat.conversation import Conversation
from router_core.chat.events import Halt, Screening
from router_core.chat.outbox import Outbox
from router_core.chat.schedule import Schedule
from router_core.chat.shared import Shared
from router_core.model.jobs import Arrival, Order, PendingTurn, Send, Withdrawal
from router_core.model.plan import Plan, stored_value
from router_core.rules.commands import help_text, may_use
from router_core.rules.messages import first_session_id
from router_core.rules.triggers import evaluate

#: A message that was under way in this many crashes, after the first, may be their cause. It gets fewer than
#: a turn, so that it is set aside before the turns that it cuts short.
MAX_MESSAGE_TRIES = 2


class Chat:
    __slots__ = (
        "_budget",
        "_deleted",
        "_policy",
        "_shared",
        "batches",
        "conversations",
        "id",
        "inbox",
        "outbox",
        "schedule",
    )

    def __init__(self, chat_id: str, shared: Shared) -> None:
        self.id, self._shared, self._budget = chat_id, shared, Budget(shared)
        self._policy, self.batches = shared.policy.of(chat_id), Batches()
        self.inbox: list[Arrival | Withdrawal] = []
        #: The messages whose withdrawals are in the inbox.
        self._deleted: dict[str, Withdrawal] = {}
        self.conversations: dict[str | None, Conversation] = {}
        self.outbox = Outbox(shared)
        self.schedule = Schedule(self.conversations, self.outbox, shared)

    @property
    def unanswered(self) -> int:
        """Messages to decide, and turns that have not ended."""
        return len(self.batches) + len(self.inbox) + self.schedule.count

    def handle(self, event: object, now: float, plan: Plan) -> None:  # noqa: C901
        match event:
            case Arrival():
                self._accept(event, now, plan)
            case Screening():
                self._decide(event, now, plan)
            case events.TurnDone():
                self._end_turn(event, now, plan)
            case events.SendDone():
                self.outbox.end_try(event, now, plan)
            case events.Answered():
                self._end_answer(event, now, plan)
            case Withdrawal():
                self._withdraw(event, plan)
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
                self._queue(self.batches.end(lambda batch: batch.timer is event), plan)
            case events.Timer(subject=PendingTurn() as turn) if turn.timer is event:
                self.schedule.end_wait(turn)
            case events.BatchesEnded():
                self._queue(self.batches.end(), plan)
            case Order():
                self.outbox.obey(event, now, plan)
            case events.PlaceGone(turn):
                self.schedule.take_back(turn, plan)
            case events.PlaceGiven(Arrival()):
                self._screen_next(plan)
            case events.PlaceGiven(turn) if self._shared.is_paused:
                plan.effects.append(("leave", turn))
            case events.Drained() if (
                self.inbox and isinstance(first := self.inbox[0], Arrival) and first.is_counted
            ):
                _count_tries(first, -1, plan)
            case (
                events.SideEffect(turn) | events.Question(turn) | events.QuestionEnded(events.Question(turn))
            ):
                conversation = self.conversations.get(turn.message.thread_id)
                if conversation and conversation.turns[:1] == [turn]:
                    conversation.handle(event, plan)
            case events.Draining(is_paused=False):
                self._tell_conversations(event, plan)
                self._queue(self.batches.end(), plan)
                for turn in [turn for c in self.conversations.values() for turn in c.turns if turn.timer]:
                    self.schedule.end_wait(turn)
            case events.SenderForgotten():
                for conversation in self.conversations.values():
                    revisions.forget_sender(conversation, event, plan)
                self.schedule.end_dropped(plan)
            case events.PolicyReplaced(policy):
                self._policy = policy.of(self.id)
                self._tell_conversations(event, plan)
            case events.Draining() | events.BuffersCleared():
                self._tell_conversations(event, plan)
        if self.schedule.ready:
            self.schedule.begin(self._policy, plan)

    def _tell_conversations(self, event: object, plan: Plan) -> None:
        for conversation in self.conversations.values():
            conversation.handle(event, plan)

    # Messages

    def _accept(self, arrival: Arrival, now: float, plan: Plan) -> None:
        policy, message = self._policy, arrival.message
        most = policy.options.max_waiting_per_chat
        if len(self.inbox) + len(self.batches) >= most and not arrival.is_restored:
            arrival.is_overloaded = True
            halt = Halt(Outcome.OVERLOADED, f"{most:,} messages wait in this chat", notice=notices.OVERLOADED)
            self._turn_away(arrival, halt, plan)
            return
        self._shared.messages += 1
        # No character takes more than four units, so most messages need no measuring.
        if self.batches or message.batch_id or len(message.content) * 4 >= policy.cut_lengths.start:
            self._queue(self.batches.add(arrival, policy, now, plan), plan)
        else:
            self.inbox.append(arrival)
            if len(self.inbox) == 1:
                self._screen_next(plan)

    def _queue(self, items: Iterable[Arrival | Withdrawal], plan: Plan) -> None:
        for item in items:
            self.inbox.append(item)
            if len(self.inbox) == 1:
                self._screen_next(plan)

    def _withdraw(self, withdrawal: Withdrawal, plan: Plan) -> None:
        """It acts at once, and on each message ahead of it as that is decided."""
        message_id = withdrawal.message_id
        self._delete(message_id, plan)
        self._deleted[message_id] = withdrawal
        self._shared.messages += 1
        ended = self.batches.end(lambda batch: any(part.message.id == message_id for part in batch.parts))
        self._queue([*ended, withdrawal], plan)

    def _delete(self, message_id: str, plan: Plan) -> None:
        for conversation in self.conversations.values():
            revisions.delete(conversation, message_id, plan)
        self.schedule.end_dropped(plan)

    def _screen_next(self, plan: Plan) -> None:
        while self.inbox:
            if isinstance(first := self.inbox[0], Withdrawal):
                if self._deleted.get(first.message_id) is first:
                    del self._deleted[first.message_id]
                plan.remove.append(first.id)
            elif first.tries >= MAX_MESSAGE_TRIES:
                reason = f"deciding it was cut short {first.tries + 1} times"
                self._turn_away(first, Halt(Outcome.SET_ASIDE, reason, notice=notices.SET_ASIDE), plan)
                self._shared.messages -= len(first.rest)
            elif first.is_restored and not self._count_try(first, plan):
                return
            else:
                plan.effects.append(("screen", first))
                return
            del self.inbox[0]
            self._shared.messages -= 1

    def _count_try(self, arrival: Arrival, plan: Plan) -> bool:
        """A message that has had a try is screened alone, so that it is not blamed for another's crash."""
        if arrival.tries:
            arrival.places = self._shared.suspects
            if not arrival.places.take(arrival):
                plan.effects.append(("wait", arrival))
                return False
        arrival.is_counted = True
        _count_tries(arrival, 1, plan)
        return True

    def _turn_away(self, arrival: Arrival, halt: Halt, plan: Plan) -> None:
        """End a message that no stage has judged."""
        message, policy, parts = arrival.message, self._policy, (arrival, *arrival.rest)
        for part in parts:
            plan.record_decision(Decision(part.id, part.message, halt.outcome, halt.reason), policy, {})
            plan.remove.append(part.id)
        is_for_us = any(evaluate(policy.trigger, part.message)[0] for part in parts)
        if (
            halt.notice
            and is_for_us
            and (halt.outcome is Outcome.SET_ASIDE or self._budget.may_tell(message))
        ):
            self._shared.messages += 1
            plan.effects.append(("notify", events.Notice(arrival.id, message, halt.notice)))

    def _decide(self, screening: Screening, now: float, plan: Plan) -> None:
        message, halt = screening.message, screening.halt
        conversation = self._conversation(message)
        conversation.session_id = conversation.session_id or screening.session_id
        if dropped := screening.dropped_context:
            revisions.forget_talk(conversation, lambda earlier: earlier in dropped, plan)
        if halt:
            screening.command = None
            if halt.notice and halt.outcome is not Outcome.CONSUMED and not self._budget.may_answer(message):
                halt.notice = None
            if screening.edits and halt.outcome in (Outcome.REJECTED, Outcome.DEFLECTED):
                revisions.refuse_edit(conversation, screening, plan)
                self.schedule.end_dropped(plan)
        elif screening.command:
            halt = self._command(conversation, screening, plan)
        elif screening.edits == "request" or (screening.edits and not screening.will_trigger):
            halt = revisions.edit(conversation, screening, plan)
        else:
            halt = self._keep(conversation, screening, now, plan)
        if self._deleted:
            ids = {quote.id for quote in message.quotes} | {part.id for part in screening.parts or [message]}
            for message_id in self._deleted.keys() & ids:
                self._delete(message_id, plan)
        screening.halt = halt
        if halt and (halt.notice or screening.command):
            plan.effects.append(("answer", screening))
        else:
            self._end_message(screening, plan)

    def _keep(self, conversation: Conversation, screening: Screening, now: float, plan: Plan) -> Halt | None:
        """Put a message into a waiting turn, the buffer, or a turn of its own, which is no halt."""
        message, parts = screening.message, screening.parts or (screening.message,)
        if screening.edits:  # talk that now addresses the bot
            revisions.forget_talk(conversation, lambda earlier: earlier.id == message.replaces, plan)
        if conversation.turns and (turn := conversation.turn_to_join(parts, screening.will_trigger)):
            conversation.join(turn, screening, plan)
            self.schedule.wait_for_quiet(turn, self._policy, now, plan)
            return _merged(turn.id)
        if not screening.will_trigger:
            if message.is_group:
                conversation.buffer.add(parts)
            return Halt(Outcome.BUFFERED if message.is_group else Outcome.IGNORED, screening.trigger_reason)
        if halt := self._budget.spend_turn(message, self._policy.options, self.schedule.count, now, plan):
            return halt
        self.schedule.add(
            conversation, turn := conversation.new_turn(screening, now), self._policy, now, plan
        )
        if not self._deleted:
            self.schedule.begin(self._policy, plan)
        if not turn.is_running:
            turn.decided_at = 0.0
            plan.update.append(turn.job())
        return None

    def _end_answer(self, answered: events.Answered, now: float, plan: Plan) -> None:
        screening, message = answered.screening, answered.screening.message
        if screening.command and screening.command[0].name == "new":
            conversation = self._conversation(message)
            conversation.session_id = screening.session_id if answered.has_failed else screening.id
            if not answered.has_failed:
                conversation.handle(events.BuffersCleared(), plan)
                key = f"session/{first_session_id(message)}"
                plan.values.append(stored_value(f"router/{message.channel_id}", key, screening.id))
        self._add_sends(answered.sends, now, plan)
        self._end_message(screening, plan)

    def _end_message(self, screening: Screening, plan: Plan) -> None:
        arrival, halt = self.inbox.pop(0), screening.halt
        assert isinstance(arrival, Arrival)
        self._record(
            arrival, screening.parts[0] if arrival.rest else screening.message, screening, halt, plan
        )
        if arrival.rest:
            for part, message in zip(arrival.rest, screening.parts[1:], strict=True):
                self._record(part, message, screening, halt or _merged(arrival.id), plan)
        if arrival.places:
            plan.effects.append(("leave", arrival))
        if self.inbox:
            self._screen_next(plan)

    def _record(
        self, arrival: Arrival, message: ChannelMessage, screening: Screening, halt: Halt | None, plan: Plan
    ) -> None:
        is_recorded = self._policy.options.record_text and screening.is_sanitized
        details = {"text": message.content} if is_recorded else {}
        if halt:
            ending = halt.outcome, halt.reason, halt.layer
            plan.remove.append(arrival.id)
            if halt.turn_id:
                details["merged_into"] = halt.turn_id
        else:
            ending = Outcome.TRIGGERED, screening.trigger_reason, None
        labels = dict(screening.labels.all) if screening.labels.all else {}
        steps = screening.steps if arrival.id == screening.id else ()
        plan.record_decision(
            Decision(arrival.id, message, *ending, screening.role, steps, labels), self._policy, details
        )
        self._shared.messages -= 1

    def _command(self, conversation: Conversation, screening: Screening, plan: Plan) -> Halt:
        """A command that needs a plugin stays in `screening`, for the effect `answer` to carry out."""
        assert screening.command
        command, message, role, notice = screening.command[0], screening.message, screening.role, None
        if not may_use(command, role):
            notice = notices.ADMINS_ONLY
        elif command.name == "stop":
            # The answer is stored with the stop, or after a crash it would stop the next turn too.
            arrival, is_admin = cast(Arrival, self.inbox[0]), role is Role.ADMIN
            notice = arrival.answer or self._stop(conversation, message.sender_id, is_admin, plan)
            arrival.answer = notice
            plan.update.append(arrival.job())
        elif command.name == "whoami":
            notice = f"You are {message.sender_id}, with the role {role}, in the chat {message.chat_id}."
        elif command.name == "help":
            notice = help_text(self._policy, role)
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
        own = [other for other in busy if any(turn.message.sender_id == sender_id for turn in other.turns)]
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


def _count_tries(arrival: Arrival, step: int, plan: Plan) -> None:
    """A batch's parts count together, so that they are restored together."""
    for part in (arrival, *arrival.rest):
        part.tries += step
        plan.update.append(part.job())
