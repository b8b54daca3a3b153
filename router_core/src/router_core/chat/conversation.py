"""One thread of a chat, or the chat outside its threads: its buffer, session, turns and open questions."""

from collections.abc import Callable
from operator import attrgetter

from channel_sdk import ChannelMessage, Decision, Outcome, TurnEnded
from router_core import notices
from router_core.chat import events
from router_core.chat.shared import Shared
from router_core.model.jobs import Context, PendingTurn, Withdrawal
from router_core.model.plan import Plan

MAX_MESSAGES = 50
#: In one buffer, which the guardian and the model read at once. Its latest message stays, however long.
MAX_BUFFER_CHARACTERS = 200_000
SENDER_BLOCKED = "its sender was blocked"
_content = attrgetter("content")


class Conversation:
    __slots__ = ("_shared", "_spent", "buffer", "key", "questions", "session_id", "turns")

    def __init__(self, chat_id: str, thread_id: str | None, shared: Shared) -> None:
        self.key, self._shared = (chat_id, thread_id), shared
        #: Group talk that has not triggered yet, and the part of it that has returned for the last time.
        self.buffer: Context = ()
        self._spent: Context = ()
        #: None until it has been read from the store.
        self.session_id: str | None = None
        #: Only the first may run.
        self.turns: list[PendingTurn] = []
        self.questions: tuple[events.Question, ...] = ()

    def handle(self, event: object, plan: Plan) -> None:
        shared = self._shared
        match event:
            case events.SideEffect(turn):
                turn.has_side_effect = True
                plan.update.append(turn.job())
            case events.Question() if not shared.is_draining and not event.turn.is_stopped:
                event.is_open = True
                self.questions += (event,)
                shared.questions += 1
            case events.QuestionEnded(question):
                self._close_questions(plan, lambda other: other is question)
            case events.Draining():
                self._close_questions(plan, lambda _: True)
            case events.PolicyReplaced(policy):
                # The gate that takes the answers now would not know the code.
                if self._close_questions(plan, lambda question: not question.gates <= policy.gates):
                    notice = events.Notice(self.turns[0].id, self.turns[0].message, notices.QUESTION_ENDED)
                    shared.messages += 1
                    plan.effects.append(("notify", notice))
            case events.SenderForgotten(sender_id, is_block):
                self.forget(lambda message: message.sender_id == sender_id, plan)
                if is_block:
                    self._drop(self.turns, sender_id, SENDER_BLOCKED, plan)
                else:  # a later block must still find their turns
                    shared.speakers.update(turn.message.sender_id for turn in self.turns)
            case Withdrawal():
                self.forget(lambda message: message.id == event.message_id, plan)
            case events.BuffersCleared():
                self.keep(())
                for turn in filter(lambda turn: turn.context, self.turns):
                    turn.spent = turn.context
                    plan.update.append(turn.job())

    def keep(self, messages: Context, *, is_added_to: bool = False) -> None:
        """Make these the buffer, as far as they fit."""
        shared, start = self._shared, max(len(messages) - MAX_MESSAGES, 0)
        characters = sum(map(len, map(_content, messages[start:])))
        while characters > MAX_BUFFER_CHARACTERS and start < len(messages) - 1:
            characters -= len(messages[start].content)
            start += 1
        self.buffer = messages[start:]
        self._spent = self._spent and tuple(
            message for message in self._spent if _is_in(message, self.buffer)
        )
        shared.characters += characters - shared.buffers.get(self.key, 0)
        if is_added_to or not messages:
            shared.buffers.pop(self.key, None)
        if messages:
            shared.buffers[self.key] = characters

    def forget(self, is_unwanted: Callable[[ChannelMessage], bool], plan: Plan) -> None:
        """Context that has left the buffer may still be waiting for the agent, or be put back."""
        if any(map(is_unwanted, self.buffer)):
            self.keep(tuple(message for message in self.buffer if not is_unwanted(message)))
        for turn in self.turns:
            if any(map(is_unwanted, turn.context)):
                turn.context = tuple(message for message in turn.context if not is_unwanted(message))
                plan.update.append(turn.job())

    def new_turn(self, screening: events.Screening, now: float) -> PendingTurn:
        """Make a turn that takes the whole buffer."""
        session_id = self.session_id or ""
        turn = PendingTurn(screening.id, screening.message, self.buffer, screening.role, session_id)
        turn.spent, turn.labels, turn.decided_at = self._spent, screening.labels, now
        if self.buffer:
            self.keep(())
        return turn

    def end_turn(self, done: events.TurnDone, plan: Plan) -> None:
        turn, message = self.turns.pop(0), done.turn.message
        if self.questions:
            self._close_questions(plan, lambda _: True)
        ended = TurnEnded(turn.id, message.channel_id, done.result, done.reason, done.seconds, done.steps)
        plan.entries.append((ended, {"chat": message.chat_id, "sends": len(done.sends)}))
        if done.result == "set_aside":
            decision = Decision(
                turn.id, message, Outcome.SET_ASIDE, done.reason, labels=dict(turn.labels.all)
            )
            plan.entries.append((decision, {}))
        plan.remove.append(turn.id)
        if done.context != "used" and (back := [m for m in turn.context if not _is_in(m, turn.spent)]):
            if done.context == "suspect":
                self._spent += tuple(back)
            merged = sorted([*back, *self.buffer], key=lambda message: message.received_at)
            self.keep(tuple(merged), is_added_to=True)

    def stop(self, sender_id: str, is_admin: bool, plan: Plan) -> bool:
        """Carry out a `/stop`, and return whether it ended anything. It is stored before it is confirmed."""
        first, *behind = self.turns
        is_own = first.message.sender_id == sender_id
        if is_own or is_admin:
            first.is_stopped, first.drop_reason = True, first.drop_reason or "by /stop"
            plan.update.append(first.job())
            plan.effects.append(("cancel", first))
            self._close_questions(plan, lambda _: True)
            if not is_own:  # an admin may be making way for a request of their own
                return True
        return self._drop(behind, sender_id, "before it began", plan) or is_own

    def _drop(self, turns: list[PendingTurn], sender_id: str, reason: str, plan: Plan) -> bool:
        """Each ends when its time comes. One that the agent has already been given runs to its end."""
        own = [turn for turn in turns if turn.message.sender_id == sender_id and not turn.drop_reason]
        for turn in own:
            turn.drop_reason = reason
            plan.update.append(turn.job())
        return bool(own)

    def _close_questions(self, plan: Plan, is_meant: Callable[[events.Question], bool]) -> bool:
        closed = list(filter(is_meant, self.questions))
        for question in closed:
            question.is_open = False
            plan.effects.append(("cancel", question))
        self.questions = tuple(question for question in self.questions if question.is_open)
        self._shared.questions -= len(closed)
        return bool(closed)


def _is_in(message: ChannelMessage, messages: Context) -> bool:
    return any(message is other for other in messages)
