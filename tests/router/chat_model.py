"""What the manual promises of a chat, as plainly as it can be said. It reads events, and never a chat.

Which turns have begun depends on the agent's slots, so it is told that.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from channel_sdk import Role
from router_core import notices
from router_core.chat import events
from router_core.model.jobs import Arrival, Withdrawal
from router_core.rules.triggers import evaluate

BUFFER_SIZE = 50


class Turn(NamedTuple):
    where: tuple
    sender: str
    context: tuple
    session: str
    #: The ids of its messages.
    parts: tuple
    is_dropped: bool = False
    has_acted: bool = False


class Piece(NamedTuple):
    chat: str
    reply: str
    has_failed: bool = False
    tried: float = 0
    not_before: float = 0


class Durable(NamedTuple):
    """What must outlast a crash. Turns and pieces are by id, in order."""

    turns: dict
    pieces: dict
    sessions: dict
    blocked: set
    #: Messages that will not return to a buffer.
    spent: set
    #: The answer of each `/stop` that has been carried out.
    stops: dict

    def copy(self):
        return Durable(*(part.copy() for part in self))


def where(message):
    return message.chat_id, message.thread_id


class Model:
    def __init__(self, durable, policy):
        self.durable, self.policy = durable.copy(), policy
        self.turns, self.pieces, self.sessions, self.blocked, self.spent, self.stops = self.durable
        #: The chat of each message or withdrawal that waits, and the message that is withdrawn.
        self.inbox = {}
        self.buffers = defaultdict(list)
        #: Chats that have heard that they are overloaded. All messages arrive within an hour.
        self.told = set()
        self.stopped, self.questions, self.outcomes = set(), set(), {}
        self.bot_answers, self.waited, self.next_try = Counter(), Counter(), Counter()
        self.is_draining = self.is_paused = False
        self.tried, self.running = set(), set()

    def waiting(self, chat):
        return [key for key, (its_chat, _) in self.inbox.items() if its_chat == chat]

    def queue(self, conversation):
        return [key for key, turn in self.turns.items() if turn.where == conversation]

    def unsent(self, chat):
        return [key for key, piece in self.pieces.items() if piece.chat == chat and not piece.has_failed]

    def on_message(self, chat, event):
        """Return the outcome that the event gives a message, if it gives one."""
        match event:
            case Withdrawal():
                self.inbox[event.id] = chat, event.message_id
                self._delete(event.message_id)
            case Arrival():
                is_full = (
                    sum(held == (chat, None) for held in self.inbox.values())
                    >= self.policy.options.max_waiting_per_chat
                )
                if is_full and not event.is_restored:
                    if evaluate(self.policy.trigger, event.message)[0]:
                        self.told.add(chat)
                    return {event.id: "overloaded"}
                self.inbox[event.id] = chat, None
            case events.Screening():
                outcome, notice = self.outcomes[event.id] = self._decide(event)
                if (chat, event.message.id) in self.inbox.values():
                    self._delete(event.message.id)
                if not notice:
                    return self.end_message(event.id, outcome)
            case events.Answered(screening, _, has_failed):
                if screening.message.content == "/new" and screening.command and not has_failed:
                    self.sessions[where(screening.message)] = screening.id
                    self._clear(where(screening.message))
                return self.end_message(screening.id, self.outcomes[screening.id][0])
        return {}

    def end_message(self, key, outcome):
        del self.inbox[key]
        return {key: outcome}

    def take_withdrawals(self, chat):
        for key in self.waiting(chat):
            if self.inbox[key][1] is None:
                return
            del self.inbox[key]

    def on_turn(self, event):
        match event:
            case events.SideEffect(turn):
                self._change(turn.id, has_acted=True)
            case events.Question(turn) if not self.is_draining and turn.id not in self.stopped:
                self.questions.add(event)
            case events.QuestionEnded(question):
                self.questions.discard(question)
            case events.TurnDone(turn) | events.TurnPutBack(turn) if self.begins_again(turn.id):
                self.stopped.discard(turn.id)
            case events.TurnDone():
                self._end_turn(event)

    def on_send(self, chat, event, now):
        match event:
            case events.Answered() | events.NoticeComposed():
                self._add_pieces(event.sends)
            case events.Timer():
                self.waited[chat] += event.seconds
            case events.SendDone():
                self._end_try(chat, event, now)

    def on_channel(self, event):
        match event:
            case events.SenderForgotten(sender, is_block):
                self._forget(lambda message: message.sender_id == sender)
                if is_block:
                    self.blocked.add(sender)
                    self._drop(self.turns, sender)
            case events.PolicyReplaced(policy):
                self.policy = policy
                self.questions = {question for question in self.questions if question.gates <= policy.gates}
            case events.Draining(is_paused):
                self.is_draining, self.is_paused, self.questions = True, is_paused, set()
            case events.BuffersCleared():
                for conversation in {*self.buffers, *(turn.where for turn in self.turns.values())}:
                    self._clear(conversation)

    def _decide(self, screening):
        """Return the outcome, and the notice: a text, None, or ... for whatever a command says."""
        message, options = screening.message, self.policy.options
        here, chat = where(message), message.chat_id
        if halt := screening.halt:
            is_told = halt.notice and not self._is_looping(message)
            return halt.outcome, halt.notice if is_told else None
        if screening.command:
            if message.content == "/stop" and screening.id not in self.stops:
                self.stops[screening.id] = self._stop(here, message.sender_id, screening.role)
            return "command", self.stops.get(screening.id, ...)
        if not screening.will_trigger:
            if message.is_group:
                self.buffers[here] = [*self.buffers[here], message][-BUFFER_SIZE:]
            return "buffered" if message.is_group else "ignored", None
        session = self.sessions.get(here, "first")
        for key in self.queue(here)[-1:] if self.policy.collects else ():
            last = self.turns[key]
            if (last.sender, last.session) == (message.sender_id, session) and not (
                last.is_dropped or key in self.tried
            ):
                context = (*last.context, *self.buffers.pop(here, ()))[-BUFFER_SIZE:]
                self._change(key, parts=(*last.parts, message.id), context=context)
                return "merged", None
        if self._is_looping(message):
            return "loop_limited", None
        if sum(turn.where[0] == chat for turn in self.turns.values()) >= options.max_waiting_per_chat:
            notice = None if chat in self.told else notices.OVERLOADED
            self.told.add(chat)
            return "overloaded", notice
        if not message.is_bot:
            self.bot_answers[chat] = 0
        context = tuple(self.buffers.pop(here, ()))
        self.turns[screening.id] = Turn(here, message.sender_id, context, session, (message.id,))
        return "triggered", None

    def _is_looping(self, message):
        self.bot_answers[message.chat_id] += message.is_bot
        return message.is_bot and self.bot_answers[message.chat_id] > self.policy.options.max_bot_turns

    def _stop(self, here, sender, role):
        in_chat = {key: turn for key, turn in self.turns.items() if turn.where[0] == here[0]}
        meant = [turn for turn in in_chat.values() if turn.where == here] or list(in_chat.values())
        if not meant:
            return notices.NOTHING_TO_STOP
        has_ended = False
        for conversation in {turn.where for turn in meant if turn.sender == sender} or {meant[0].where}:
            first, *behind = self.queue(conversation)
            is_own = self.turns[first].sender == sender
            if is_own or role is Role.ADMIN:
                has_ended = True
                self.stopped.add(first)
                self._change(first, is_dropped=True)
                self.questions = {question for question in self.questions if question.turn.id != first}
            if is_own or role is not Role.ADMIN:
                has_ended |= self._drop(behind, sender)
        return notices.STOPPED if has_ended else notices.NOT_YOURS_TO_STOP

    def _drop(self, keys, sender):
        own = [key for key in keys if self.turns[key].sender == sender and not self.turns[key].is_dropped]
        for key in own:
            self._change(key, is_dropped=True)
        return bool(own)

    def _change(self, key, **changes):
        self.turns[key] = self.turns[key]._replace(**changes)

    def _forget(self, is_unwanted):
        for buffer in self.buffers.values():
            buffer[:] = [message for message in buffer if not is_unwanted(message)]
        for key, turn in self.turns.items():
            self._change(key, context=tuple(m for m in turn.context if not is_unwanted(m)))

    def _delete(self, message_id):
        self._forget(lambda message: message.id == message_id)
        for key, turn in self.turns.items():
            if message_id in turn.parts and not turn.is_dropped:
                rest = tuple(part for part in turn.parts if part != message_id)
                if rest and not turn.has_acted:
                    self._change(key, parts=rest)
                else:
                    self._put_back(turn)
                    self._change(key, is_dropped=True, context=())
                if key in self.running:
                    self.stopped.add(key)
                    self.questions = {question for question in self.questions if question.turn.id != key}

    def begins_again(self, key):
        """Whether it has been stopped only because it lost a part."""
        return key in self.stopped and not (self.turns[key].is_dropped or self.turns[key].has_acted)

    def _put_back(self, turn):
        back = [message for message in turn.context if message.id not in self.spent]
        merged = sorted(back + self.buffers[turn.where], key=lambda message: message.received_at)
        self.buffers[turn.where] = merged[-BUFFER_SIZE:]
        return back

    def _clear(self, conversation):
        self.buffers.pop(conversation, None)
        self.spent |= {message.id for key in self.queue(conversation) for message in self.turns[key].context}

    def _end_turn(self, done):
        turn = self.turns.pop(done.turn.id)
        if done.turn.id in self.stopped and done.result != "stopped":
            return
        self._add_pieces(done.sends)
        if done.context != "used":
            back = self._put_back(turn)
            if done.context == "suspect":
                self.spent |= {message.id for message in back}

    def _add_pieces(self, sends):
        self.pieces.update((send.id, Piece(send.address.chat_id, send.reply_id)) for send in sends)

    def _end_try(self, chat, done, now):
        piece = self.pieces[key := done.send.id]
        tried = piece.tried + self.waited.pop(chat, 0) + done.seconds
        is_too_old = done.result == "temporary" and tried >= self.policy.options.send_retry_seconds
        if done.result == "sent":
            del self.pieces[key]
        elif done.result == "permanent" or is_too_old:
            for other in self.unsent(chat):
                if self.pieces[other].reply == piece.reply:
                    self.pieces[other] = self.pieces[other]._replace(has_failed=True)
        else:
            self.next_try[chat] = now + done.delay
            self.pieces[key] = piece._replace(
                tried=tried, not_before=now + done.delay if done.is_asked else 0
            )
