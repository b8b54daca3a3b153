"""A store and a driver for `Chats` that need no event loop, with the model told of every event.

Each effect under way is a generator that does what the engine's coroutine does. It yields where that one may
wait, with a condition if it has one, and is sent a number that picks what happens next. 0 is success.
"""

import itertools
import json
from collections import Counter, deque
from functools import partial

import attrs
from chat_model import Durable, Model, where

from channel_sdk import Decision, Outcome, Piece, Role, TurnEnded
from router_core.chat import events
from router_core.chat.chats import Chats
from router_core.chat.shared import Shared
from router_core.model.jobs import Address, Send, load_job
from router_core.model.plan import Plan
from router_core.model.slots import Slots
from router_core.rules.commands import recognise
from router_core.rules.messages import first_session_id
from router_core.rules.triggers import evaluate

ADMIN = "root"
#: Some of the choices for an agent, and for a send.
FAILS_FOR_NOW, FAILS, ACTS, ASKS, GOES_ON = 3, 4, 6, 8, 15
THROTTLED = 3


@attrs.define(eq=False)
class Task:
    effect: str
    subject: object
    steps: object
    condition: object = None


class World:
    def __init__(self, policy, limit):
        self.policy, self.now, self.ids = policy, 1_000, map(str, itertools.count())
        #: Two agents, so that a reload can move the channel from one to the other.
        self.limits, self.agent = [limit, limit], 0
        self.jobs, self.values, self.durable = {}, {}, Durable({}, {}, {}, set(), set(), {})
        self.accepted, self.outcomes, self.ended = set(), {}, set()
        #: By job: the restarts that it has been through, and the times that the agent was given it.
        self.restarts, self.asked = Counter(), Counter()
        #: By message: the crashes that it has been through, and those that cut its screening short.
        self.crashes, self.cut_short, self.tasks = Counter(), Counter(), []
        self.restart()

    def crash(self):
        self.crashes.update(self.jobs.keys())
        self.cut_short.update(arrival.id for arrival in self.under_way("screen"))
        self.restart()

    def restart(self):
        """Lose all that is not stored."""
        self.slots, self.suspects = [Slots(limit) for limit in self.limits], Slots(1)
        self.policy = attrs.evolve(self.policy, slots=self.slots[self.agent])
        self.chats, self.model = Chats(Shared(self.policy, self.suspects)), Model(self.durable, self.policy)
        self.plans, self.tasks, self.at_agent, self.cancelled, self.counts = deque(), [], set(), set(), None
        #: Each agent's limit, or the turns that it had when that was lowered.
        self.most_running = list(self.limits)
        self.restarts.update(self.jobs.keys())
        for job in self.jobs.values():
            self.handle(*load_job(job, is_restored=True))
        self.handle(None, events.Upkeep())

    def emit(self, chat, item):
        plan = Plan()
        plan.add, plan.effects = [item.job()], [("accept", (chat, item))]
        self.plans.append((plan, None))

    def handle(self, chat, event):
        model, expected = self.model, {}
        model.tried = {turn.id for turn in self.chats.turns() if turn.tries}
        model.running = {turn.id for turn in self.chats.turns() if turn.is_running}
        if chat is None:
            model.on_channel(event)
        else:
            expected = model.on_message(chat, event)
            model.on_turn(event)
            model.on_send(chat, event, self.now)
        plan = self.chats.handle(chat, event, self.now)
        decided = {entry.id: entry.outcome for entry, _ in plan.entries if isinstance(entry, Decision)}
        for key in [key for key, outcome in decided.items() if outcome == "set_aside"]:
            assert self.restarts[key] >= 3
            assert self.crashes[key] >= 2 or key not in model.inbox
            expected |= model.end_message(key, "set_aside") if key in model.inbox else {key: "set_aside"}
        assert decided == expected
        model.take_withdrawals(chat)
        self.plans.append((plan, model.durable.copy()))

    def replace_policy(self, agent, limit, **changes):
        old, self.agent, self.limits[agent] = self.policy, agent, limit
        self.most_running[agent] = max(limit, len(self.slots[agent].owners))
        self.slots[agent].resize(limit)
        self.policy = self.chats.shared.policy = attrs.evolve(old, slots=self.slots[agent], **changes)
        if old.slots is not self.policy.slots:
            for turn in [turn for turn in self.chats.turns() if not turn.is_running]:
                old.slots.leave(turn)
        self.handle(None, events.PolicyReplaced(self.policy))

    def commit(self, count=None):
        """Store the oldest plans in one transaction, and then begin their effects."""
        batch = [self.plans.popleft() for _ in range(count or len(self.plans))]
        for plan, durable in batch:
            self._store(plan)
            self.durable, self.counts = durable or self.durable, plan.counts or self.counts
        for effect, subject in [pair for plan, _ in batch for pair in plan.effects]:
            if effect == "accept":
                self.handle(*subject)
            elif effect == "wait":
                given = partial(self.handle, subject.message.chat_id, events.SlotGranted(subject))
                subject.slots.wait(subject, given)
            elif effect == "leave":
                subject.slots.leave(subject)
            elif effect == "cancel":
                self.cancelled.add(subject)
            else:
                steps = getattr(self, f"_{effect}")(subject)
                self.tasks.append(Task(effect, subject, steps, next(steps)))

    def runnable(self):
        return [task for task in self.tasks if not task.condition or task.condition()]

    def step(self, task, choice=0):
        try:
            task.condition = task.steps.send(choice)
        except StopIteration:
            self.tasks.remove(task)

    def under_way(self, *effects):
        return [task.subject for task in self.tasks if task.effect in effects]

    def _store(self, plan):
        self.jobs.update((job.id, job) for job in plan.update if job.id in self.jobs)
        for key in plan.remove:
            del self.jobs[key]
        self.jobs.update((job.id, job) for job in plan.add)
        self.accepted |= {job.id for job in plan.add if job.kind == "message"}
        sessions = [value for value in plan.values if not value.key.startswith("tainted/")]
        self.values.update((value.key, json.loads(value.text)) for value in sessions)
        for entry, _ in plan.entries:
            if isinstance(entry, Decision):
                earlier = self.outcomes.get(entry.id)
                assert earlier is None or (earlier, entry.outcome) == ("triggered", "set_aside")
                self.outcomes[entry.id] = entry.outcome
            elif isinstance(entry, TurnEnded):
                assert entry.id not in self.ended
                self.ended.add(entry.id)

    def _compose(self, trace, message, count=1):
        address, reply = Address.answering(trace, message), next(self.ids)
        return [Send(address, reply, self.now, (Piece("text"),), id=next(self.ids)) for _ in range(count)]

    def _screen(self, arrival):
        assert self.cut_short[arrival.id] < 3
        yield
        message, sender = arrival.message, arrival.message.sender_id
        assert self.model.waiting(message.chat_id)[0] == arrival.id
        screening = events.Screening(arrival.id, message, *evaluate(self.policy.trigger, message), [])
        screening.role = Role.ADMIN if sender == ADMIN else Role.USER
        screening.command = recognise(self.policy, message)
        if sender in self.model.blocked:
            screening.halt = events.Halt(Outcome.BLOCKED, "blocked", is_block=True)
        elif message.content == "attack":
            screening.halt = events.Halt(Outcome.DEFLECTED, "an attack", notice="No.")
        elif screening.will_trigger or screening.command:
            known = self.chats.conversation_of(*where(message))[1]
            screening.session_id = known or self.values.get(f"session/{first_session_id(message)}", "first")
        self.handle(message.chat_id, screening)

    def _answer(self, screening):
        choice = yield
        assert self.model.outcomes[screening.id][1] in (screening.halt.notice, ...)
        sends = self._compose(screening.id, screening.message)
        has_failed = bool(screening.command) and choice % 4 == 3
        self.handle(screening.message.chat_id, events.Answered(screening, sends, has_failed))

    def _notify(self, notice):
        yield
        sends = self._compose(notice.trace, notice.message)
        self.handle(notice.message.chat_id, events.NoticeComposed(sends))

    def _run(self, turn):
        self.cancelled.discard(turn)
        yield
        assert self.model.queue(where(turn.message))[0] == turn.id
        if turn.is_running and turn.slots and not turn.slots.take(turn):
            self.handle(turn.message.chat_id, events.TurnPutBack(turn))
            return
        done = (yield from self._try(turn)) if turn.is_running else self._end_untried(turn)
        if turn.slots:
            turn.slots.leave(turn)
        self.handle(turn.message.chat_id, done)

    def _end_untried(self, turn):
        expected = self.model.turns[turn.id]
        assert expected.is_dropped or expected.has_acted or self.restarts[turn.id] >= 4
        if turn.drop_reason:
            return events.TurnDone(turn, "stopped", context="used" if turn.tries else "unused")
        result = "interrupted" if turn.has_side_effect else "set_aside"
        return events.TurnDone(turn, result, sends=self._compose(turn.id, turn.message))

    def _try(self, turn):
        yield
        if turn.drop_reason or turn.is_stopped:
            return events.TurnDone(turn, "stopped", context="unused")
        self._check_start(turn)
        self.at_agent.add(turn)
        while (choice := (yield) % 16) >= 6 and turn not in self.cancelled:
            if choice in (6, 7):
                self.handle(turn.message.chat_id, events.SideEffect(turn))
            elif choice in (8, 9):
                yield from self._ask(turn)
        self.at_agent.discard(turn)
        self.asked[turn.id] -= self.model.begins_again(turn.id)
        if turn in self.cancelled and choice >= 6:
            return events.TurnDone(turn, "stopped")
        result, pieces, context = [
            *(("replied", 1, "used"), ("replied", 3, "used"), ("silent", 0, "used")),
            *(("failed", 1, "unused"), ("failed", 1, "suspect"), ("failed", 1, "suspect")),
        ][choice]
        sends = self._compose(turn.id, turn.message, pieces)
        return events.TurnDone(turn, result, sends=sends, context=context)

    def _check_start(self, turn):
        expected = self.model.turns[turn.id]
        assert not expected.is_dropped
        assert not expected.has_acted
        assert (turn.context, turn.session_id) == (expected.context, expected.session)
        assert tuple(message.id for message in turn.messages) == expected.parts
        assert not {message.sender_id for message in (turn.message, *turn.context)} & self.model.blocked
        self.asked[turn.id] += 1
        assert self.asked[turn.id] <= self.jobs[turn.id].body["tries"] <= min(self.restarts[turn.id] + 1, 4)

    def _ask(self, turn):
        """A turn gives up its slot while a person thinks."""
        self.handle(turn.message.chat_id, question := events.Question(turn, self.policy.gates))
        self.at_agent.discard(turn)
        turn.slots.leave(turn)
        while True:
            choice = yield
            assert question.is_open == (question in self.model.questions)
            if choice % 2 == 0 or not question.is_open:
                break
        self.handle(turn.message.chat_id, events.QuestionEnded(question))
        turn.slots.wait(turn, lambda: None)
        yield lambda: turn in turn.slots.owners
        self.at_agent.add(turn)

    def _send(self, send):
        chat = send.address.chat_id
        assert send.id in self.jobs
        assert send.id == self.model.unsent(chat)[0]
        assert self.now >= max(self.model.pieces[send.id].not_before, self.model.next_try[chat])
        result, delay, is_asked = [
            *[("sent", 0, False)] * 3,
            *(("temporary", 30, True), ("temporary", 15, True), ("temporary", 2, False)),
            *(("permanent", 0, False), ("stalled", 0, False)),
        ][(yield) % 8]
        self.handle(chat, events.SendDone(send, result, 1, (), result, delay, is_asked))

    def _wake(self, timer):
        due = self.now + timer.seconds
        yield
        self.now = max(self.now, due)
        self.handle(timer.chat_id, timer)
