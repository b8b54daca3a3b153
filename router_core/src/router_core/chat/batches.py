"""The parts of what a person sent in one go. They wait beside their chat's queue, and hold up nobody else."""

from collections.abc import Callable

import attrs

from channel_sdk import ChannelMessage
from router_core.chat.events import Timer
from router_core.model.jobs import Arrival
from router_core.model.messages import joined
from router_core.model.plan import Plan
from router_core.model.policy import Policy
from router_core.rules.batches import continues, may_go_on
from router_core.rules.triggers import evaluate

#: Seconds for which a batch waits for its next part.
BATCH_WAIT = 2.0


@attrs.define
class Batch:
    parts: list[Arrival] = attrs.Factory(list)
    #: Of its parts. They follow it.
    edits: list[Arrival] = attrs.Factory(list)
    timer: Timer | None = None

    @property
    def messages(self) -> list[ChannelMessage]:
        return [part.message for part in self.parts]

    def has(self, message_id: str) -> bool:
        return any(part.message.id == message_id for part in self.parts)

    def ended(self) -> list[Arrival]:
        self.parts[0].rest = tuple(self.parts[1:])
        return [self.parts[0], *self.edits]


class Batches(dict[str, Batch]):
    """By sender. The methods return the arrivals that wait no longer, each with the rest of its batch."""

    __slots__ = ()

    def add(
        self, arrival: Arrival, policy: Policy, now: float, plan: Plan, *, is_asking: bool
    ) -> list[Arrival]:
        message, ended = arrival.message, list[Arrival]()
        own = self.get(message.sender_id)
        if own and message.replaces and own.has(message.replaces):
            own.edits.append(arrival)
            return []
        self.pop(message.sender_id, None)
        if own and not continues(policy, own.messages, message, is_asking=is_asking):
            ended, own = own.ended(), None
        (batch := own or Batch()).parts.append(arrival)
        if may_go_on(policy, message):
            self[message.sender_id] = batch
            batch.timer = Timer(message.chat_id, BATCH_WAIT, now + BATCH_WAIT, message.sender_id)
            plan.effects.append(("wake", batch.timer))
            return ended
        # A request may be about background messages that wait.
        if self and evaluate(policy.trigger, message)[0]:
            ended += self.end(lambda other: not evaluate(policy.trigger, joined(other.messages))[0])
        return ended + batch.ended()

    def end(self, is_meant: Callable[[Batch], bool]) -> list[Arrival]:
        senders = [sender for sender, batch in self.items() if is_meant(batch)]
        return [arrival for sender in senders for arrival in self.pop(sender).ended()]
