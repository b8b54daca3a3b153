"""What all parts of one router share."""

import time

import attrs

from channel_sdk.hosting import RedactingLogger, Redactor
from router_core.clock import Clock
from router_core.events import Events
from router_core.plugins.instances import Instance, Recipe


@attrs.define(eq=False)
class Services:
    store: Instance = attrs.field(init=False)
    clock: Clock
    redactor: Redactor
    log: RedactingLogger
    events: Events

    @classmethod
    def around(cls, store: Recipe, clock: Clock) -> "Services":
        from router_core.plugins.host import RouterHost  # a host needs these services in turn

        redactor = Redactor()
        log = RedactingLogger("router_core", redactor)
        services = cls(clock, redactor, log, Events(log))
        services.store = store.create(RouterHost(store, services, {}), log)
        return services

    def now(self) -> float:
        """Unix seconds, as stores count time."""
        return time.time() if type(self.clock) is Clock else self.clock.now().timestamp()
