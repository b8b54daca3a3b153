"""What the inbox, the turns and the outbox of one held channel share."""

import math
from collections.abc import Callable

import anyio
import attrs
from anyio.abc import TaskGroup

from router_core.concurrency import Signal
from router_core.crew import Crew
from router_core.delivery.journal import Journal
from router_core.routing.policy import Policy
from router_core.running.connection import Connection
from router_core.services import Services


@attrs.frozen
class Workplace:
    services: Services
    connection: Connection
    #: Gives the policy now in force.
    policy: Callable[[], Policy]
    journal: Journal
    #: Cancelled when the hold ends. Its deadline is the end of the lease.
    tasks: TaskGroup
    #: Notified when any queue gets shorter.
    shrunk: Signal = attrs.Factory(Signal)
    crew: Crew = attrs.Factory(lambda place: Crew(place.tasks), takes_self=True)

    @property
    def has_ended(self) -> bool:
        # After a pause of the process, tasks can run before the deadline's timer does.
        scope = self.tasks.cancel_scope
        if scope.deadline != math.inf and anyio.current_time() >= scope.deadline:
            scope.cancel()  # or a late renewal would leave the hold standing, with work that has given up
        return scope.cancel_called
