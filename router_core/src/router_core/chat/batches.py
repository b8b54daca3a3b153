"""The parts of what a person sent in one go. They wait beside their chat's queue, and hold up nobody else."""

from collections.abc import Callable

import attrs

from router_core.chat.events import Timer
from router_core.model.jobs import Arrival
from router_core.model.plan import Plan
from router_core.model.policy import Policy
from router_core.rules.batches import continues, may_go_on

#: Seconds for which a batch waits for its next part.
BATCH_WAIT = 2.0


@attrs.frozen
class Batch:
    parts: list[Arrival]
    timer: Timer


class Batches(dict[str, Batch]):
    """By sender. The methods return the arrivals that wait no longer, each with the rest of its batch."""

    __slots__ = ()

    def add(self, arrival: Arrival, policy: Policy, now: float, plan: Plan) -> list[Arrival]:
        message, ended, parts = arrival.message, [], [arrival]
        if batch := self.pop(message.sender_id, None):
            if continues(policy, [part.message for part in batch.parts], message):
                parts = [*batch.parts, arrival]
            else:
                ended.append(_as_one(batch.parts))
        if not may_go_on(policy, message):
            return [*ended, _as_one(parts)]
        timer = Timer(message.chat_id, BATCH_WAIT, now + BATCH_WAIT, message.sender_id)
        self[message.sender_id] = Batch(parts, timer)
        plan.effects.append(("wake", timer))
        return ended

    def end(self, is_meant: Callable[[Batch], bool] = lambda _: True) -> list[Arrival]:
        senders = [sender for sender, batch in self.items() if is_meant(batch)]
        return [_as_one(self.pop(sender).parts) for sender in senders]


def _as_one(parts: list[Arrival]) -> Arrival:
    parts[0].rest = tuple(parts[1:])
    return parts[0]
