"""What there is one of in a router. A node, its channels and their drivers hand these out as needed."""

from collections.abc import Callable, Coroutine
from typing import Any

import attrs

from channel_sdk import ChannelMessage
from router_core.clock import Clock, in_seconds
from router_core.engine.records import Records
from router_core.model.slots import Slots
from router_core.plugins.errors import Log
from router_core.plugins.instances import Instance
from router_core.plugins.registry import Pipeline
from router_core.plugins.storage import Store
from router_core.plugins.workers import Workers


class Services:
    def __init__(self, clock: Clock) -> None:
        self.clock, self.log = clock, Log()
        self.workers = Workers(self.log)
        self.records = Records(self.log)
        self.store = Store(in_seconds(clock))
        self.suspects = Slots(1)
        #: The layers, agents and observers that are in force.
        self.plugins: list[Instance] = []
        #: By channel: what takes an agent's posts. It outlasts the channel, since agents are stopped later.
        self.posters: dict[str, Callable[[str, ChannelMessage, str], Coroutine[Any, Any, bool]]] = {}


@attrs.define
class Current:
    """The pipeline that is in force on one channel."""

    pipeline: Pipeline

    def of(self, chat_id: str) -> Pipeline:
        return self.pipeline.chats.get(chat_id, self.pipeline)
