"""One chat: its messages to decide, its conversations, and its pieces to send.

Messages are decided one at a time, in order. Each conversation runs one turn at a time. The three queues move
independently, so that `/stop` and the answer to a question get through during a turn.
"""

from collections.abc import Sequence
from typing import cast

from channel_sdk import ChannelMessage, Decision, Outcome, Role
from router_core import notices
from router_core.chat import events
from router_core.chat.budget import Budget
from router_core.chat.conversation import Conversation
from router_core.chat.events import Halt, Screening
from router_core.chat.outbox import Outbox
from router_core.chat.shared import Shared
from router_core.model.jobs import Arrival, Order, PendingTurn, Send, Withdrawal
from router_core.model.plan import Plan, stored_value
from router_core.rules.commands import help_text, may_use
from router_core.rules.messages import first_session_id
from router_core.rules.triggers import evaluate

#: Work that was under way in this many crashes may be their cause. A message's first is not counted, and it
#: gets fewer than a turn, so that it is set aside before the turns that it cuts short.
MAX_TURN_TRIES = 4
MAX_MESSAGE_TRIES = 2
#: Further tries, only to end a turn with a notice.
NOTICE_TRIES = 2
#: Shared, since most chats have no running turn, and an empty set takes 216 bytes.
_NO_TURNS = frozenset[PendingTurn]()


class Chat:
    __slots__ = (
        "_budget",
        "_running",
        "_shared",
        "_turns",
        "conversations",
        "id",
        "inbox",
        "outbox",
        "ready",
    )

    def __init__(self, chat_id: str, shared: Shared) -> None:
        self.id, self._shared = chat_id, shared
        self.inbox: list[Arrival | Withdrawal] = []
        self.conversations: dict[str | None, Conversation] = {}
        self.outbox = Outbox(shared)
        #: Turns that are first in their conversations, and have not begun. Only one is in line for a place,
        #: so that a chat with many threads does not push ahead of other chats.
        self.ready: list[PendingTurn] = []
        self._running = _NO_TURNS
        self._turns, self._budget = 0, Budget(shared)

    @property
    def unanswered(self) -> int:
        """Messages to decide, and turns that have not ended."""
        return len(self.inbox) + self._turns

    def handle(self, event: object, now: float, plan: Plan) -> None:  # noqa: C901
        match event:
            case Arrival() | Withdrawal():
                self._accept(event, plan)
            case Screening():
                self._decide(event, now, plan)
            case events.TurnDone():
                self._end_turn(event, now, plan)
            case events.SendDone():
                self.outbox.end_try(event, now, plan)
            case events.Answered():
                self._end_answer(event, now, plan)
            case events.Notice():
                self._shared.messages += 1
                plan.effects.append(("notify", event))
            case events.NoticeComposed(sends):
                self._shared.messages -= 1
                self._add_sends(sends, now, plan)
            case PendingTurn():
                self._add_turn(self._conversation(event.message), event, plan)
            case Send():
                self.outbox.add(event, now, plan)
            case events.Timer():
                self.outbox.wake(event, plan)
            case Order():
                self.outbox.obey(event, now, plan)
            case events.PlaceGone(turn):
                turn.tries, turn.is_running, turn.decided_at = turn.tries - 1, False, 0.0
                self._running = self._running - {turn} or _NO_TURNS
                plan.update.append(turn.job())
                self._make_ready(turn, plan)
            case events.PlaceGiven(Arrival()):
                self._screen_next(plan)
            case events.PlaceGiven(turn) if self._shared.is_paused:
                plan.effects.append(("leave", turn))
            case events.Drained() if (
                self.inbox and isinstance(first := self.inbox[0], Arrival) and first.is_counted
            ):
                first.tries -= 1
                plan.update.append(first.job())
            case (
                events.SideEffect(turn) | events.Question(turn) | events.QuestionEnded(events.Question(turn))
            ):
                conversation = self.conversations.get(turn.message.thread_id)
                if conversation and conversation.turns[:1] == [turn]:
                    conversation.handle(event, plan)
            case (
                events.SenderForgotten()
                | events.PolicyReplaced()
                | events.Draining()
                | events.BuffersCleared()
            ):
                for conversation in self.conversations.values():
                    conversation.handle(event, plan)
                self._end_dropped_turns(plan)
        if self.ready:
            self._begin_turns(plan)

    # Messages

    def _accept(self, item: Arrival | Withdrawal, plan: Plan) -> None:
        most = self._shared.policy.options.max_waiting_per_chat
        if len(self.inbox) >= most and isinstance(item, Arrival) and not item.is_restored:
            item.is_overloaded = True
            halt = Halt(Outcome.OVERLOADED, f"{most:,} messages wait in this chat", notice=notices.OVERLOADED)
            self._turn_away(item, halt, plan)
            return
        self.inbox.append(item)
        self._shared.messages += 1
        if len(self.inbox) == 1:
            self._screen_next(plan)

    def _screen_next(self, plan: Plan) -> None:
        while self.inbox:
            if isinstance(first := self.inbox[0], Withdrawal):
                for conversation in self.conversations.values():
                    conversation.handle(first, plan)
                plan.remove.append(first.id)
            elif first.tries >= MAX_MESSAGE_TRIES:
                reason = f"deciding it was cut short {first.tries + 1} times"
                self._turn_away(first, Halt(Outcome.SET_ASIDE, reason, notice=notices.SET_ASIDE), plan)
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
        arrival.tries, arrival.is_counted = arrival.tries + 1, True
        plan.update.append(arrival.job())
        return True

    def _turn_away(self, arrival: Arrival, halt: Halt, plan: Plan) -> None:
        """End a message that no stage has judged."""
        message = arrival.message
        plan.entries.append((Decision(arrival.id, message, halt.outcome, halt.reason), {}))
        plan.remove.append(arrival.id)
        is_for_us = evaluate(self._shared.policy.trigger, message)[0]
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
            conversation.keep(tuple(earlier for earlier in conversation.buffer if earlier not in dropped))
        if halt:
            screening.command = None
            if halt.notice and halt.outcome is not Outcome.CONSUMED and not self._budget.may_answer(message):
                halt.notice = None
        elif screening.command:
            halt = self._command(conversation, screening, plan)
        elif not screening.will_trigger:
            halt = Halt(Outcome.BUFFERED if message.is_group else Outcome.IGNORED, screening.trigger_reason)
            if message.is_group:
                self._shared.speakers.add(message.sender_id)
                conversation.keep((*conversation.buffer, message), is_added_to=True)
        elif (halt := self._budget.spend_turn(message, self._turns, now, plan)) is None:
            self._add_turn(conversation, turn := conversation.new_turn(screening, now), plan)
            self._begin_turns(plan)
            if not turn.is_running:
                turn.decided_at = 0.0
                plan.update.append(turn.job())
        screening.halt = halt
        if halt and (halt.notice or screening.command):
            plan.effects.append(("answer", screening))
        else:
            self._end_message(screening, plan)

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
        if halt := screening.halt:
            ending = halt.outcome, halt.reason, halt.layer
            plan.remove.append(screening.id)
        else:
            ending = Outcome.TRIGGERED, screening.trigger_reason, None
        labels = dict(screening.labels.all) if screening.labels.all else {}
        decision = Decision(screening.id, screening.message, *ending, screening.role, screening.steps, labels)
        is_recorded = self._shared.policy.options.record_text and screening.is_sanitized
        plan.entries.append((decision, {"text": screening.message.content} if is_recorded else {}))
        if isinstance(arrival := self.inbox.pop(0), Arrival) and arrival.places:
            plan.effects.append(("leave", arrival))
        self._shared.messages -= 1
        if self.inbox:
            self._screen_next(plan)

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
            notice = help_text(self._shared.policy, role)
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
        self._end_dropped_turns(plan)
        return notices.STOPPED if any(ended) else notices.NOT_YOURS_TO_STOP

    # Turns

    def _conversation(self, message: ChannelMessage) -> Conversation:
        if (found := self.conversations.get(thread_id := message.thread_id)) is None:
            found = self.conversations[thread_id] = Conversation(self.id, thread_id, self._shared)
        self._shared.recent[found.key] = None
        self._shared.recent.move_to_end(found.key)
        return found

    def _add_turn(self, conversation: Conversation, turn: PendingTurn, plan: Plan) -> None:
        for message in (turn.message, *turn.context):
            self._shared.speakers.add(message.sender_id)
        conversation.turns.append(turn)
        self._turns += 1
        self._shared.turns += 1
        if len(conversation.turns) == 1:
            self._make_ready(turn, plan)

    def _make_ready(self, turn: PendingTurn, plan: Plan) -> None:
        if turn.drop_reason or turn.has_side_effect or turn.tries >= MAX_TURN_TRIES:
            if not turn.drop_reason:  # its notice passes the output filters, which may be what crashes
                turn.tries = max(turn.tries, MAX_TURN_TRIES) + 1
                plan.update.append(turn.job())
            plan.effects.append(("run", turn))  # only to end it, for which it needs no place
        else:
            self.ready.append(turn)

    def _end_dropped_turns(self, plan: Plan) -> None:
        ready, self.ready = self.ready, []
        for turn in ready:
            self._make_ready(turn, plan)

    def _begin_turns(self, plan: Plan) -> None:
        """A try is stored before the agent is asked, or a crash would not count. Waiting is no try."""
        policy = self._shared.policy
        while self.ready and not self._shared.is_paused:
            turn = self.ready[0]
            is_backed_up = len(self.outbox.pending) >= policy.options.max_waiting_per_chat
            if not turn.places and (is_backed_up or (self._running and self._has_its_share())):
                return
            # A first try claims its place once stored, or places would stand idle while the disk writes.
            # Not if it has asked to wait: it could then be in line, and be given a place out of turn.
            is_new, turn.places = not (turn.tries or turn.places), policy.places
            if not ((is_new and turn.places.has_room()) or turn.places.take(turn)):
                plan.effects.append(("wait", turn))
                return
            del self.ready[0]
            turn.tries, turn.is_running = turn.tries + 1, True
            self._running |= {turn}
            plan.update.append(turn.job())
            plan.effects.append(("run", turn))

    def _has_its_share(self) -> bool:
        """A turn that waits for an answer holds no place."""
        at_agent = sum(not self.conversations[turn.message.thread_id].questions for turn in self._running)
        return at_agent >= self._shared.policy.places.most_for_one_chat

    def _end_turn(self, done: events.TurnDone, now: float, plan: Plan) -> None:
        if done.turn.is_stopped and done.result != "stopped":  # whatever the agent had ready by then
            done = events.TurnDone(done.turn, "stopped", steps=done.steps, seconds=done.seconds)
        conversation = self._conversation(done.turn.message)
        conversation.end_turn(done, plan)
        self._running = self._running - {done.turn} or _NO_TURNS
        self._turns -= 1
        self._shared.turns -= 1
        self._add_sends(done.sends, now, plan)
        if conversation.turns:
            self._make_ready(conversation.turns[0], plan)

    def _add_sends(self, sends: Sequence[Send], now: float, plan: Plan) -> None:
        for send in sends:
            plan.add.append(send.job())
            self.outbox.add(send, now, plan)
