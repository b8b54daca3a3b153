"""The hooks of an observer. It is told of events one at a time, in order, and no message waits for it."""

from datetime import datetime
from typing import Protocol

from channel_sdk._events import Event
from channel_sdk.hookspecs import hookspec
from channel_sdk.hookspecs.instance import InstanceHooks


class ObserverHooks(InstanceHooks, Protocol):
    @hookspec
    async def on_event(self, event: Event, time: datetime, record_text: bool) -> None:
        """Required. Take note of an event. If this raises or times out, the event counts as missed.

        :param event: The observer's own copy. Pass over a kind that you do not know.
        :param time: When the event was stored, on the router's clock.
        :param record_text: Whether the operator wants this event's message text kept. Otherwise keep none.
        """

    @hookspec
    async def on_missed(self, count: int) -> None:
        """Take note of a gap, in its place among the events: the queue was full, or `on_event` failed.

        :param count: The events that were missed since this last returned.
        """
