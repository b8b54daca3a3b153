"""Telling from a store which routers are alive.

A router that cannot write cannot say so, and a killed one leaves its reports behind. So a report counts only
once its node's heartbeat has been seen to change.
"""

from collections.abc import Mapping, Set
from typing import Any

import anyio
import attrs

from router_core.plugins.storage import Space, Store

#: Key-value spaces: a report for each channel by its id, and a counter for each node by its name.
STATUS_SPACE = "status"
NODES_SPACE = "nodes"
#: Seconds. A report is renewed well before it expires, so a missing one means that no node runs the channel.
REPORT_INTERVAL = 3.0
REPORT_LIFETIME = 10.0
HEARTBEAT_INTERVAL = 1.0
HEARTBEAT_TIMEOUT = 3.0
_POLL_INTERVAL = 0.1


@attrs.frozen
class Activity:
    is_served: bool = False
    #: The latest `ChannelStatus` of each channel, as JSON, by its id.
    reports: Mapping[str, Mapping[str, Any]] = attrs.Factory(dict)
    live_nodes: Set[str] = frozenset()

    @property
    def is_stuck(self) -> bool:
        """A router runs, and writes nothing."""
        return self.is_served and not self.live_nodes


async def watch_activity(store: Store) -> Activity:
    """Wait for a heartbeat of any node, and of each that has a report, for up to `HEARTBEAT_TIMEOUT`."""
    if not (await store.call("read_summary", {})).is_served:
        return Activity()
    first = await Space(store, NODES_SPACE).items()
    deadline = anyio.current_time() + HEARTBEAT_TIMEOUT
    while True:
        await anyio.sleep(_POLL_INTERVAL)
        is_last_look = anyio.current_time() >= deadline
        # Not "higher": a node that is started again can have its old name, and counts from the start.
        beats = await Space(store, NODES_SPACE).items()
        live = {node for node, beat in beats.items() if beat != first.get(node)}
        reports = await Space(store, STATUS_SPACE).items()
        if live and live.issuperset(report["node"] for report in reports.values()):
            return Activity(True, reports, live)
        if is_last_look:
            is_served = (await store.call("read_summary", {})).is_served  # it may have stopped meanwhile
            return Activity(True, reports, live) if is_served else Activity()
