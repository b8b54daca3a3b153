"""Hooks of an observer.

An observer gets its node's events in order, once they are stored. It can change nothing, and no message waits
for it. Its queue holds 50,000 events, and further ones are missed. The queue is in memory, so a crash loses
it.

Notes:

The queue also holds at most 20,000,000 characters of messages. Missed events are logged, and counted in the
metrics, except those lost in a crash. `replay` runs no observer. What `outbox drop` does from another process
is only in the decision log.

An observer that computes without waiting gets a third of the event loop. While events keep coming and its
queue is under half full, it gets a tenth. At full load it gets about a fiftieth, unless that queue is half
full and it takes an event in under 0.1 ms.

At shutdown, or when a reload removes it, an observer has what is left of `drain_seconds` for its remaining
events. Then it is told how many it missed, and is stopped. Each of the three steps has at least 1 s, and only
that after a cancellation.
"""

from datetime import datetime
from typing import Protocol

from channel_sdk._events import Event
from channel_sdk.hookspecs import hookspec
from channel_sdk.hookspecs.instance import InstanceHooks


class ObserverHooks(InstanceHooks, Protocol):
    @hookspec
    async def on_event(self, event: Event, time: datetime, record_text: bool) -> None:
        """Required. Handle an event, and skip kinds that you do not know.

        Called for each event, one at a time. On failure, or after `timeout` (10 s), the event is missed.

        Later releases add kinds. The event is the observer's own copy. Errors are logged once a minute at
        most. A plain `def` that timed out may still be running during the next call.

        :param event: A `Decision`, `TurnEnded`, `SendEnded` or `ToolDecided`.
        :param time: When it was stored.
        :param record_text: If false, keep no message text.
        """

    @hookspec
    async def on_missed(self, count: int) -> None:
        """Record a gap in the events.

        Called where the gap is. On failure it is called again after the next event.

        This lets a reader of your log know that it is incomplete.

        :param count: Events missed since this last returned.
        """
