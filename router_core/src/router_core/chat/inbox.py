"""A chat's messages that are not decided yet. One is in the stages at a time, in order."""

from collections.abc import Callable, Iterable

from channel_sdk import Decision, Outcome
from router_core import notices
from router_core.chat.batches import Batch, Batches
from router_core.chat.budget import Budget
from router_core.chat.events import Halt, Notice
from router_core.chat.shared import Shared
from router_core.model.jobs import Arrival, Forget, PendingTurn, Withdrawal
from router_core.model.plan import Plan
from router_core.model.policy import Policy
from router_core.rules.forgetting import FORGOTTEN, concerns, without_quotes_of
from router_core.rules.triggers import evaluate

#: A message that was under way in this many crashes, after the first, may be their cause. It gets fewer than
#: a turn, so that it is set aside before the turns that it cuts short.
MAX_MESSAGE_TRIES = 2


class Inbox:
    __slots__ = ("_batches", "_budget", "_shared", "count", "edited", "policy", "queue")

    def __init__(self, policy: Policy, budget: Budget, shared: Shared) -> None:
        self.policy, self._budget, self._shared = policy, budget, shared
        self.queue: list[Arrival | Withdrawal] = []
        self._batches = Batches()
        #: The messages in the queue and in the batches.
        self.count = 0
        #: The last edit that waits, for each sender and message.
        self.edited: dict[tuple[str, str | None], Arrival] = {}

    def add(self, arrival: Arrival, now: float, plan: Plan, *, is_asking: bool) -> None:
        """`is_asking`: a question is open, so a short message may be its answer."""
        policy, message = self.policy, arrival.message
        is_full = self.count >= (most := policy.options.max_waiting_per_chat)
        if is_full and not (arrival.is_restored or message.is_from_operator):
            arrival.is_overloaded = True
            halt = Halt(Outcome.OVERLOADED, f"{most:,} messages wait in this chat", notice=notices.OVERLOADED)
            self._end_unscreened(arrival, halt, plan)
            return
        self.count += 1
        self._shared.messages += 1
        if message.replaces:
            self.edited[message.sender_id, message.replaces] = arrival
        # No character takes more than four units, so most messages need no measuring.
        may_be_part = (
            self._batches or message.batch_id or len(message.content) * 4 >= policy.cut_lengths.start
        )
        if may_be_part and not message.is_from_operator:
            self._line_up(self._batches.add(arrival, policy, now, plan, is_asking=is_asking), plan)
        else:
            self.queue.append(arrival)
            if len(self.queue) == 1:
                self.screen_next(plan)

    def withdraw(self, withdrawal: Withdrawal, plan: Plan) -> None:
        """It stays in the store until the messages ahead of it are decided, for a restart to act on too."""
        self._shared.messages += 1
        self.end_batches(plan, lambda batch: batch.has(withdrawal.message_id))
        self._line_up([withdrawal], plan)

    def end_batches(self, plan: Plan, is_meant: Callable[[Batch], bool] = lambda _: True) -> None:
        self._line_up(self._batches.end(is_meant), plan)

    def has_more_from(self, sender_id: str) -> bool:
        senders = (item.message.sender_id for item in self.queue if isinstance(item, Arrival))
        return sender_id in self._batches or sender_id in senders

    def has_edit_of(self, turn: PendingTurn) -> bool:
        return any((message.sender_id, message.id) in self.edited for message in turn.context + turn.messages)

    def take(self, index: int = 0) -> Arrival:
        """After taking the first, call `screen_next` once its outcome is in the plan."""
        arrival = self.queue.pop(index)
        assert isinstance(arrival, Arrival)
        self.count -= (parts := 1 + len(arrival.rest))
        self._shared.messages -= parts
        if (
            self.edited
            and self.edited.get(key := (arrival.message.sender_id, arrival.message.replaces)) is arrival
        ):
            del self.edited[key]
        return arrival

    def forget(self, order: Forget, plan: Plan) -> int:
        """Return how many messages it covers. The one that is in the stages goes once they have answered."""
        erased = 0
        for index, item in reversed(list(enumerate(self.queue))):
            if not isinstance(item, Arrival) or order in item.forgotten:
                continue
            if not index:  # whoever wrote it: the stages may have filled in a quote
                item.forgotten += (order,)
            parts = item, *item.rest
            if order.covers(item.message):
                erased += len(parts)
                if index:
                    self._end_unscreened(self.take(index), Halt(Outcome.IGNORED, FORGOTTEN), plan)
                continue
            for part in parts:
                if concerns(order, part.message):
                    part.message = without_quotes_of(order, part.message)
                    plan.update.append(part.job())
        return erased

    def screen_next(self, plan: Plan) -> None:
        while self.queue:
            if isinstance(first := self.queue[0], Withdrawal):
                plan.remove.append(self.queue.pop(0).id)
                self._shared.messages -= 1
            elif first.tries >= MAX_MESSAGE_TRIES:
                reason = f"deciding it was cut short {first.tries + 1} times"
                self._end_unscreened(
                    self.take(), Halt(Outcome.SET_ASIDE, reason, notice=notices.SET_ASIDE), plan
                )
            else:
                if not first.is_restored or self._count_try(first, plan):
                    plan.effects.append(("screen", first))
                return

    def uncount_try(self, plan: Plan) -> None:
        if self.queue and isinstance(first := self.queue[0], Arrival) and first.is_counted:
            _count_tries(first, -1, plan)

    def _line_up(self, items: Iterable[Arrival | Withdrawal], plan: Plan) -> None:
        for item in items:
            self.queue.append(item)
            if len(self.queue) == 1:
                self.screen_next(plan)

    def _count_try(self, arrival: Arrival, plan: Plan) -> bool:
        """A message that has had a try is screened alone, so that it is not blamed for another's crash."""
        if arrival.tries:
            arrival.slots = self._shared.suspects
            if not arrival.slots.take(arrival):
                plan.effects.append(("wait", arrival))
                return False
        arrival.is_counted = True
        _count_tries(arrival, 1, plan)
        return True

    def _end_unscreened(self, arrival: Arrival, halt: Halt, plan: Plan) -> None:
        """End a message that no stage has judged."""
        message, parts = arrival.message, (arrival, *arrival.rest)
        for part in parts:
            plan.record_decision(Decision(part.id, part.message, halt.outcome, halt.reason), self.policy, {})
            plan.remove.append(part.id)
        is_for_us = not message.is_from_operator and any(
            evaluate(self.policy.trigger, part.message)[0] for part in parts
        )
        if (
            halt.notice
            and is_for_us
            and (halt.outcome is Outcome.SET_ASIDE or self._budget.may_tell(message))
        ):
            self._shared.messages += 1
            plan.effects.append(("notify", Notice(arrival.id, message, halt.notice)))


def _count_tries(arrival: Arrival, step: int, plan: Plan) -> None:
    """A batch's parts count together, so that they are restored together."""
    for part in (arrival, *arrival.rest):
        part.tries += step
        plan.update.append(part.job())
