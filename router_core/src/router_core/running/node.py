"""A router while it runs: starting and stopping in order, and following the store's word on channels."""

import math
import os
import platform
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup

from channel_sdk import ChannelRouterError, Holdings
from router_core.concurrency import Signal
from router_core.config.setup import Setup
from router_core.leftovers import find_leftovers
from router_core.liveness import HEARTBEAT_INTERVAL, HEARTBEAT_LIFETIME, NODES_SPACE, STATUS_SPACE
from router_core.plugins.host import RouterHost
from router_core.plugins.instances import Instance, describe
from router_core.plugins.registry import Registry
from router_core.plugins.storage import Space, store_name
from router_core.running.channel import Channel
from router_core.running.status import (
    REPORT_INTERVAL,
    REPORT_LIFETIME,
    ChannelStatus,
    status_of,
)
from router_core.services import Services

#: Seconds between two calls of the store's `hold`, and of its `prune`.
HOLD_INTERVAL = 0.25
PRUNE_INTERVAL = 60.0
_QUEUES = ("waiting_messages", "waiting_turns", "waiting_sends")


class StartError(ChannelRouterError):
    """A store, layer or agent could not start."""


async def start_instance(instance: Instance, services: Services, timeout: float | None = None) -> None:
    try:
        await instance.start(timeout)
    except Exception as error:
        # No chained cause: its text has not been redacted.
        raise StartError(services.redactor.redact(f"{instance} cannot start: {describe(error)}")) from None


class Node:
    def __init__(self, services: Services, channels: dict[str, Channel], tasks: TaskGroup) -> None:
        self.name = f"{platform.node()}:{os.getpid()}"
        self.tasks = tasks
        self.store_error: str | None = None
        self.is_stopping = False
        self._has_started = False
        self._services, self._channels = services, channels
        self._setup: Setup | None = None
        self._instances: list[Instance] = []
        self._retiring: list[Instance] = []
        self._reported: dict[str, tuple[object, float]] = {}
        self._reports = Space(services, STATUS_SPACE)
        self._served: set[Channel] = set()
        self._served_changed = Signal()
        self._granted: set[str] = set()
        self._beats = 0

    @property
    def is_ready(self) -> bool:
        failing = any(channel.store_error for channel in self._channels.values())
        return self._has_started and not (self.is_stopping or self.store_error or failing)

    async def start(self, registry: Registry) -> None:
        self._instances.append(self._services.store)
        await start_instance(self._services.store, self._services)
        try:
            await self._services.store.call("hold", {"channel_ids": []})  # refuses a second process
        except Exception as error:
            raise StartError(self._services.redactor.redact(describe(error))) from None
        # From here on the store counts as served, and a layer may take minutes to start.
        self.tasks.start_soon(self._repeat, self._beat, HEARTBEAT_INTERVAL)
        await self.start_instances(registry.instances)
        self.adopt(registry)
        await self._ask_store()
        for job, seconds in (
            (self._ask_store, HOLD_INTERVAL),
            (self._read_reports, REPORT_INTERVAL),
            (self._prune, PRUNE_INTERVAL),
        ):
            self.tasks.start_soon(self._repeat, job, seconds)
        for channel in list(self._channels.values()):
            await channel.changed.until(lambda: channel.is_settled)  # noqa: B023
        await self._warn_of_leftovers(registry)
        self._has_started = True

    async def _warn_of_leftovers(self, registry: Registry) -> None:
        services, setup = self._services, registry.setup

        def log_failure(plugin: object, error: Exception) -> None:
            services.log.warning("%s cannot say what it has stored: %s", plugin, describe(error))

        try:
            for leftover in await find_leftovers(
                services.store, registry.instances, setup.channels, services.now, log_failure, self.name
            ):
                services.log.warning("%s", leftover.warning(setup.source))
        except Exception as error:
            log_failure(services.store, error)

    async def start_instances(self, instances: Sequence[Instance]) -> None:
        """Start all that are new, or none."""
        new = [instance for instance in instances if instance not in self._instances]
        async with AsyncExitStack() as undo:
            for instance in new:
                undo.push_async_callback(instance.stop)
                await start_instance(instance, self._services)
            undo.pop_all()
        self._instances += new

    def adopt(self, registry: Registry, *, revive: bool = False) -> None:
        """Put a registry in force, in one step. Only a channel whose own settings changed is restarted."""
        self._setup = registry.setup
        recipes, services = registry.setup.channels, self._services
        retired = [i for i in self._instances if i is not services.store and i not in registry.instances]
        self._instances = [i for i in self._instances if i not in retired]
        for instance in [i for i in registry.instances if i not in self._instances]:
            self._instances.append(instance)
            self.tasks.start_soon(self._start_late, instance)
        if retired:
            self._retiring += retired
            self.tasks.start_soon(
                self._retire, retired, [c.shift.in_hand() for c in self._channels.values() if c.shift]
            )
        for name in self._channels.keys() - recipes.keys():
            self._channels[name].leave()
        for name, recipe in recipes.items():
            channel = self._channels.get(name)
            if channel is None or channel.is_leaving:
                host = RouterHost(recipe, services, self._channels, lambda: self._setup)
                self._channels[name] = Channel(recipe, registry.policies[name], host, services)
                self._channels[name].connection.prepare()
                self._served.add(self._channels[name])
                self.tasks.start_soon(self._serve, self._channels[name], channel)
                continue
            channel.policy = registry.policies[name]
            if channel.connection.recipe != recipe or (revive and channel.connection.state == "failed"):
                channel.connection.restart(recipe)

    async def drain(self) -> None:
        self.is_stopping = True
        for channel in self._served:
            channel.leave()
        await self._served_changed.until(lambda: not self._served)

    async def stop(self) -> None:
        """Call this once the tasks have ended."""
        self._channels.clear()
        for instance in [*self._retiring, *reversed(self._instances)]:
            await instance.stop()

    def status(self) -> list[ChannelStatus]:
        return [status_of(channel, self.name, self._services.now()) for channel in self._channels.values()]

    async def _serve(self, channel: Channel, predecessor: Channel | None) -> None:
        await self._served_changed.until(lambda: predecessor not in self._served)
        await channel.serve()
        if self._reported.pop(channel.id, None) and not channel.is_shared:
            with anyio.move_on_after(1.0), suppress(Exception):  # otherwise the report expires
                await self._reports.delete(channel.id)
        if self._channels.get(channel.id) is channel:
            del self._channels[channel.id]
        self._served.discard(channel)
        self._served_changed.notify()

    async def _start_late(self, instance: Instance) -> None:
        """A setter added it. Were its first call to start it, that call's time-out would limit the start."""
        try:
            if instance in self._instances:
                await start_instance(instance, self._services)
        except StartError as error:
            self._services.log.error("%s", error)  # each call to it tries again

    async def _retire(self, instances: list[Instance], in_hand: list[Callable[[], Awaitable[None]]]) -> None:
        """Work that began under the old policy still calls the old instances."""
        for finished in in_hand:
            await finished()
        for instance in reversed(instances):
            await instance.call_ended.until(lambda: not instance.calls)  # noqa: B023
            if instance not in self._instances:  # a setter may have put it back
                await instance.stop()
            self._retiring.remove(instance)

    async def _ask_store(self) -> None:
        channels = {store_name(channel.id): channel for channel in self._served}
        asked_at = anyio.current_time()
        try:
            holdings: Holdings = await self._services.store.call("hold", {"channel_ids": sorted(channels)})
        except Exception as error:
            if (cause := self._services.redactor.redact(describe(error))) != self.store_error:
                self._services.log.error("the store is failing: %s", cause)
            self.store_error = cause
            return
        self.store_error = None
        until = math.inf if holdings.valid_for is None else asked_at + holdings.valid_for
        for channel in self._served:
            if (name := store_name(channel.id)) in channels:
                channel.set_hold(holdings.held.get(name), until)
                if name in holdings.posted:
                    channel.expect_posted_jobs()
        # A channel can be granted again while it is leaving, and then nobody else would release it.
        self._granted |= holdings.held.keys()
        for name in self._granted - channels.keys():
            await self._services.store.call("release", {"channel_id": name})
            self._granted.discard(name)

    async def _beat(self) -> None:
        """The reports come first, so that whoever sees a new heartbeat reads current ones."""
        await self._report()
        self._beats += 1
        await Space(self._services, NODES_SPACE).set(self.name, self._beats, ttl=HEARTBEAT_LIFETIME)

    async def _report(self) -> None:
        """Write each held channel's status when its state changes, and before the last report expires.

        This is also how a channel with no traffic learns that the store fails, or works again.
        """
        now = anyio.current_time()
        for channel in list(self._channels.values()):
            state = (channel.connection.state, channel.connection.since, channel.store_error)
            last_state, last_time = self._reported.get(channel.id, (None, -math.inf))
            if channel.shift and (state != last_state or now - last_time >= REPORT_INTERVAL):
                self._reported[channel.id] = state, now
                report = status_of(channel, self.name, self._services.now()).as_json()
                write = partial(self._reports.set, channel.id, report, ttl=REPORT_LIFETIME)
                await channel.shift.place.journal.use(write, wait=False)

    async def _read_reports(self) -> None:
        """Learn how full the other nodes' channels are, since this node stores work for them too."""
        if others := [c for c in self._channels.values() if c.is_shared and not c.shift]:
            reports = await self._reports.items()
            for channel in others:
                report = reports.get(channel.id, {})
                channel.waiting_elsewhere = sum(report.get(queue, 0) for queue in _QUEUES)

    async def _prune(self) -> None:
        await self._services.store.call("prune", {"now": self._services.now()})
        for channel in list(self._channels.values()):
            if channel.shift:
                channel.shift.place.tasks.start_soon(channel.shift.outbox.prune)

    async def _repeat(self, job: Callable[[], Awaitable[None]], seconds: float) -> None:
        while True:
            try:
                await job()
            except Exception as error:
                self._services.log.debug("upkeep waits for the store: %s", describe(error))
            await anyio.sleep(seconds)
