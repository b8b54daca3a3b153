"""What all parts of one router share."""

import attrs

from channel_sdk.hosting import RedactingLogger, Redactor
from router_core.clock import Clock
from router_core.events import Events
from router_core.plugins.instances import Instance, Recipe


@attrs.frozen
class Services:
    store: Instance
    clock: Clock
    redactor: Redactor
    log: RedactingLogger
    events: Events

    @classmethod
    def around(cls, store: Recipe, clock: Clock) -> "Services":
        redactor = Redactor()
        log = RedactingLogger("router_core", redactor)
        return cls(store.create(None, log), clock, redactor, log, Events(log))

    def now(self) -> float:
        """Unix seconds, as stores count time."""
        return self.clock.now().timestamp()
