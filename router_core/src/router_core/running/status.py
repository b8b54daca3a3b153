"""How each channel is doing. Its holder also writes this to the store, for the `status` verb."""

from datetime import datetime
from typing import Any

import attrs

from router_core.delivery.jobs import Arrival, PendingTurn
from router_core.running.channel import Channel

#: Seconds. A report is renewed well before it expires, so a missing one means that no node holds the channel.
REPORT_INTERVAL = 3.0
REPORT_LIFETIME = 10.0


@attrs.frozen
class ChannelStatus:
    id: str
    type: str
    #: `starting`, `up`, `restarting`, `failed` or `stopped`.
    state: str
    since: datetime
    last_error: str | None
    restarts: int
    node: str
    #: False where another node holds the channel. Then the queues below are that node's, and zero here.
    is_held: bool = False
    store_error: str | None = None
    waiting_messages: int = 0
    waiting_turns: int = 0
    waiting_sends: int = 0
    failed_sends: int = 0
    #: The age of the oldest work that waits.
    oldest_seconds: float = 0.0

    def as_json(self) -> dict[str, Any]:
        return attrs.asdict(self) | {"since": self.since.isoformat(timespec="seconds")}


def status_of(channel: Channel, node: str, now: float) -> ChannelStatus:
    link, shift = channel.connection, channel.shift
    status = ChannelStatus(
        channel.id, link.recipe.type, link.state, link.since, link.last_error, link.restarts, node
    )
    if shift is None:
        return status
    heads: list[Arrival | PendingTurn] = [
        *shift.turns.lanes.heads(),
        *(a for a in shift.inbox.lanes.heads() if isinstance(a, Arrival)),
    ]
    times = [send.queued_at for send in shift.outbox.lanes.heads()]
    if heads:
        times.append(min(head.message.received_at for head in heads).timestamp())
    return attrs.evolve(
        status,
        is_held=True,
        store_error=shift.place.journal.error,
        waiting_messages=shift.inbox.lanes.size,
        waiting_turns=shift.turns.lanes.size,
        waiting_sends=shift.outbox.lanes.size,
        failed_sends=len(shift.outbox.failed),
        oldest_seconds=round(now - min(times, default=now), 3),
    )
