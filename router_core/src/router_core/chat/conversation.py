"""One thread of a chat, or the chat outside its threads: its buffer, session, turns and open questions."""

from collections.abc import Callable, Iterator
from typing import Literal, TypeAlias

import attrs

from channel_sdk import ChannelMessage, Decision, Outcome, Quote, TurnEnded
from router_core import notices
from router_core.chat import events
from router_core.chat.shared import Shared
from router_core.model.jobs import Context, PendingTurn, Withdrawal
from router_core.model.messages import joined, size_of
from router_core.model.plan import Plan
from router_core.rules import quotes
from router_core.rules.batches import fit_together
from router_core.rules.triggers import evaluate

#: Context, a request that waits, or one that the agent has been given.
Held: TypeAlias = Literal["talk", "request", "read"]

MAX_MESSAGES = 50
#: In one buffer, which the guardian and the model read at once. Its latest message stays, however long.
MAX_BUFFER_CHARACTERS = 200_000
SENDER_BLOCKED = "its sender was blocked"
ALREADY_READ = "an edit of a message that the agent is not waiting to read"


class Conversation:
    __slots__ = ("_shared", "_spent", "answered_in", "buffer", "key", "questions", "session_id", "turns")

    def __init__(self, chat_id: str, thread_id: str | None, shared: Shared) -> None:
        self.key, self._shared = (chat_id, thread_id), shared
        #: Group talk that has not triggered yet, and the part of it that has returned for the last time.
        self.buffer: Context = ()
        self._spent: Context = ()
        #: None until it has been read from the store.
        self.session_id: str | None = None
        #: The session in which the agent last read a turn.
        self.answered_in: str | None = None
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
                gates = policy.of(self.key[0]).gates
                if self._close_questions(plan, lambda question: not question.gates <= gates):
                    notice = events.Notice(self.turns[0].id, self.turns[0].message, notices.QUESTION_ENDED)
                    shared.messages += 1
                    plan.effects.append(("notify", notice))
            case events.SenderForgotten(sender_id, is_block):
                self.forget(lambda message: message.sender_id == sender_id, plan)
                if is_block:
                    self._drop(self.turns, sender_id, SENDER_BLOCKED, plan)
                    self._omit_quotes(lambda quote: quote.sender_id == sender_id, quotes.WITHHELD, plan)
                else:  # a later block must still find their turns, and what is quoted of them
                    shared.note_speakers(message for _, message in self.held())
            case Withdrawal():
                self.withdraw(event.message_id, "its message was deleted", plan)
                self._omit_quotes(lambda quote: quote.id == event.message_id, quotes.DELETED, plan)
            case events.BuffersCleared():
                self.keep(())
                for turn in filter(lambda turn: turn.context, self.turns):
                    turn.spent = turn.context
                    plan.update.append(turn.job())

    def held(self) -> Iterator[tuple[Held, ChannelMessage]]:
        """Each message here, with what it is now."""
        yield from (("talk", message) for message in self.buffer)
        for turn in self.turns:
            yield from (("talk", message) for message in turn.context)
            for message in turn.messages:
                yield "read" if turn.is_running or turn.drop_reason else "request", message

    # The buffer

    def add_talk(self, messages: Context) -> None:
        self._shared.note_speakers(messages)
        characters = self._shared.buffers.get(self.key, 0) + sum(map(size_of, messages))
        self._set_buffer(*_newest(self.buffer + messages, characters), is_added_to=True)

    def keep(self, messages: Context, *, is_added_to: bool = False) -> None:
        """Make these the buffer, as far as they fit."""
        self._set_buffer(*_newest(messages, sum(map(size_of, messages))), is_added_to=is_added_to)

    def _set_buffer(self, messages: Context, characters: int, *, is_added_to: bool = False) -> None:
        shared, self.buffer = self._shared, messages
        self._spent = self._spent and tuple(message for message in self._spent if _is_in(message, messages))
        shared.characters += characters - shared.buffers.get(self.key, 0)
        if is_added_to or not messages:
            shared.buffers.pop(self.key, None)
        if messages:
            shared.buffers[self.key] = characters

    def _put_back(self, turn: PendingTurn, *, is_suspect: bool = False) -> None:
        if back := [message for message in turn.context if not _is_in(message, turn.spent)]:
            if is_suspect:
                self._spent += tuple(back)
            merged = sorted([*back, *self.buffer], key=lambda message: message.received_at)
            self.keep(tuple(merged), is_added_to=True)

    # Changes to what has been said

    def forget(self, is_unwanted: Callable[[ChannelMessage], bool], plan: Plan) -> None:
        """Context that has left the buffer may still be waiting for the agent, or be put back."""
        if any(map(is_unwanted, self.buffer)):
            self.keep(tuple(message for message in self.buffer if not is_unwanted(message)))
        for turn in self.turns:
            if any(map(is_unwanted, turn.context)):
                turn.context = tuple(message for message in turn.context if not is_unwanted(message))
                plan.update.append(turn.job())

    def edit(self, screening: events.Screening, plan: Plan) -> events.Halt:
        [new] = screening.parts
        if not any(message.id == new.id and kind != "read" for kind, message in self.held()):
            return events.Halt(Outcome.IGNORED, ALREADY_READ)

        def replace(old: ChannelMessage) -> ChannelMessage:
            return (
                attrs.evolve(new, timestamp=old.timestamp, received_at=old.received_at)
                if old.id == new.id
                else old
            )

        for turn in self.turns:
            if any(message.id == new.id for message in turn.messages):
                turn.labels = turn.labels.joined(screening.labels)
            turn.is_changed |= any(message.id == new.id for message in (*turn.context, *turn.messages))
        self._shared.note_speakers([new])
        self._rewrite(replace, plan)
        return events.Halt(Outcome.EDITED, f"replaces the text of {screening.edits}")

    def withdraw(self, message_id: str, reason: str, plan: Plan, *, is_edit: bool = False) -> None:
        """Take a message out. A turn goes on with its other parts, if those still ask for it."""
        self.forget(lambda message: message.id == message_id, plan)
        trigger = self._shared.policy.of(self.key[0]).trigger
        for turn in self.turns:
            rest = tuple(message for message in turn.messages if message.id != message_id)
            if len(rest) == len(turn.messages) or turn.drop_reason or (is_edit and turn.is_running):
                continue
            if rest and not turn.has_side_effect and evaluate(trigger, joined(rest))[0]:
                turn.set_messages(rest)
                turn.is_changed = True
            else:
                self._put_back(turn)  # at once, since people delete a request to ask it anew
                turn.drop_reason, turn.context = reason, ()
            plan.update.append(turn.job())
            if turn.is_running:
                self._cancel(turn, plan)

    def _omit_quotes(self, is_unwanted: Callable[[Quote], bool], note: str, plan: Plan) -> None:
        self._rewrite(lambda message: quotes.without_quotes(message, is_unwanted, note), plan)

    def _rewrite(self, change: Callable[[ChannelMessage], ChannelMessage], plan: Plan) -> None:
        if (buffer := tuple(map(change, self.buffer))) != self.buffer:
            self.keep(buffer)
        for turn in self.turns:
            context, messages = tuple(map(change, turn.context)), tuple(map(change, turn.messages))
            if (context, messages) != (turn.context, turn.messages):
                turn.context = context
                turn.set_messages(messages)
                plan.update.append(turn.job())

    # Turns

    def new_turn(self, screening: events.Screening, now: float) -> PendingTurn:
        """Make a turn that takes the whole buffer."""
        session_id = self.session_id or ""
        turn = PendingTurn(screening.id, screening.message, self.buffer, screening.role, session_id)
        turn.spent, turn.labels, turn.decided_at = self._spent, screening.labels, now
        if screening.parts:
            turn.set_messages(screening.parts)
        if self.buffer:
            self._set_buffer((), 0)
        return turn

    def turn_to_join(self, parts: Context, will_trigger: bool) -> PendingTurn | None:
        """While a turn waits for quiet, talk joins it too: only a paste's first line names the bot."""
        policy, sender_id = self._shared.policy.of(self.key[0]), parts[0].sender_id
        collects = policy.collects and will_trigger
        for turn in reversed(self.turns if policy.options.quiet_seconds else self.turns[-1:]):
            if turn.message.sender_id == sender_id:
                is_open = turn.timer or (collects and turn is self.turns[-1])
                is_waiting = not (turn.tries or turn.drop_reason) and turn.session_id == self.session_id
                return turn if is_open and is_waiting and fit_together(turn.messages + parts) else None
        return None

    def join(self, turn: PendingTurn, screening: events.Screening, plan: Plan) -> None:
        """It takes the buffer too, as a turn of its own would have."""
        self._shared.note_speakers([screening.message])
        turn.is_changed |= screening.read_with is not turn.message
        turn.set_messages(turn.messages + (screening.parts or (screening.message,)))
        context = turn.context + self.buffer
        turn.context, turn.spent = _newest(context, sum(map(size_of, context)))[0], turn.spent + self._spent
        turn.labels = turn.labels.joined(screening.labels)
        self._set_buffer((), 0)
        plan.update.append(turn.job())

    def end_turn(self, done: events.TurnDone, plan: Plan) -> None:
        turn, message = self.turns.pop(0), done.turn.message
        if self.questions:
            self._close_questions(plan, lambda _: True)
        ended = TurnEnded(turn.id, message.channel_id, done.result, done.reason, done.seconds, done.steps)
        plan.entries.append((ended, {"chat": message.chat_id, "sends": len(done.sends)}))
        if done.result == "set_aside":
            decision = Decision(
                turn.id, turn.messages[0], Outcome.SET_ASIDE, done.reason, labels=dict(turn.labels.all)
            )
            plan.entries.append((decision, {}))
        plan.remove.append(turn.id)
        if done.context != "used":
            self._put_back(turn, is_suspect=done.context == "suspect")
        elif done.result in ("replied", "silent", "withheld"):
            self.answered_in = turn.session_id

    def stop(self, sender_id: str, is_admin: bool, plan: Plan) -> bool:
        """Carry out a `/stop`, and return whether it ended anything. It is stored before it is confirmed."""
        first, *behind = self.turns
        is_own = first.message.sender_id == sender_id
        if is_own or is_admin:
            first.drop_reason = first.drop_reason or "by /stop"
            plan.update.append(first.job())
            self._cancel(first, plan)
            if not is_own:  # an admin may be making way for a request of their own
                return True
        return self._drop(behind, sender_id, "before it began", plan) or is_own

    def _cancel(self, turn: PendingTurn, plan: Plan) -> None:
        turn.is_stopped = True
        plan.effects.append(("cancel", turn))
        self._close_questions(plan, lambda _: True)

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


def _newest(messages: Context, characters: int) -> tuple[Context, int]:
    """Of messages with so many characters, return those that fit in a buffer, and their characters."""
    start = 0
    while len(messages) - start > MAX_MESSAGES or (
        characters > MAX_BUFFER_CHARACTERS and start < len(messages) - 1
    ):
        characters -= size_of(messages[start])
        start += 1
    return messages[start:], characters


def _is_in(message: ChannelMessage, messages: Context) -> bool:
    return any(message is other for other in messages)
