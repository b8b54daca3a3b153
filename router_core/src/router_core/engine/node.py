"""A router while it runs: starting and stopping in order, and renewing its channels' leases."""

import itertools
import math
import os
import platform
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress

import anyio
import attrs
from anyio.abc import TaskGroup

from channel_sdk import ChannelRouterError, Holdings, TemporaryError
from router_core.chat.events import Upkeep
from router_core.engine.channel import Channel
from router_core.engine.leftovers import find_leftovers
from router_core.engine.liveness import (
    HEARTBEAT_INTERVAL,
    NODES_SPACE,
    REPORT_INTERVAL,
    REPORT_LIFETIME,
    STATUS_SPACE,
)
from router_core.engine.observing import EventQueue, time_until
from router_core.engine.services import Services
from router_core.model.plan import Plan, store_name, stored_value
from router_core.plugins.errors import Log, describe
from router_core.plugins.instances import Instance
from router_core.plugins.loops import Signal
from router_core.plugins.registry import Registry
from router_core.plugins.specs import PluginSpec
from router_core.plugins.storage import Space
from router_core.plugins.workers import Job

#: Seconds between two calls of the store's `hold`, and of its `prune`.
HOLD_INTERVAL = 0.25
PRUNE_INTERVAL = 60.0
#: Seconds. Messages are not taken before the observers have started.
OBSERVER_START_TIMEOUT = 10.0


class StartError(ChannelRouterError):
    """A store, layer, agent or observer could not start."""


async def start_instance(instance: Instance, log: Log) -> None:
    try:
        await instance.start(OBSERVER_START_TIMEOUT if instance.spec.kind == "observer" else None)
    except Exception as error:
        # No chained cause: its text has not been redacted.
        raise StartError(log.redactor.redact(f"{instance} cannot start: {describe(error)}")) from None


class Node:
    def __init__(
        self,
        services: Services,
        channels: dict[str, Channel],
        make: Callable[[PluginSpec], Instance],
        tasks: TaskGroup,
    ) -> None:
        self.name = f"{platform.node()}:{os.getpid()}"
        self.is_stopping = self._has_started = False
        self._services, self._store, self._log = services, services.store, services.log
        self._channels, self._make, self._tasks = channels, make, tasks
        self._instances: list[Instance] = []
        self._retiring: list[Instance] = []
        #: The observers' queues that are in force, or still closing.
        self._queues: set[EventQueue] = set()
        self._reports, self._beats = Space(services.store, STATUS_SPACE), itertools.count()
        self._reported: dict[str, tuple[object, float]] = {}
        self._served: set[Channel] = set()
        self._served_changed = Signal()
        self._granted: set[str] = set()
        self._stop_by = 0.0
        self._logged_failure: str | None = None

    @property
    def is_ready(self) -> bool:
        failing = any(channel.driver and channel.driver.writer.error for channel in self._channels.values())
        return self._has_started and not (self.is_stopping or self._store.failure or failing)

    async def start(self, registry: Registry) -> None:
        self._store.errors.clear()
        self._services.records.queues = []
        await self.start_instances([self._store.instance])
        try:
            await self._store.call("hold", {"channel_ids": []})  # refuses a second process
        except Exception as error:
            raise StartError(self._log.redactor.redact(describe(error))) from None
        # From here on the store counts as served, and a layer may take minutes to start.
        self._tasks.start_soon(self._repeat, self._beat, HEARTBEAT_INTERVAL, True)
        await self.start_instances(registry.instances)
        self.adopt(registry)
        await self._try(self._ask_store, is_vital=True)
        self._tasks.start_soon(self._repeat, self._ask_store, HOLD_INTERVAL, True)
        self._tasks.start_soon(self._repeat, self._watch_store, HEARTBEAT_INTERVAL)
        self._tasks.start_soon(self._repeat, self._read_reports, REPORT_INTERVAL)
        self._tasks.start_soon(self._repeat, self._prune, PRUNE_INTERVAL)
        for channel in list(self._channels.values()):
            while not channel.is_settled:
                await channel.changed.wait()
        # After one job, the channels that fail at once have done so.
        await self._services.workers.run(anyio.lowlevel.checkpoint())
        await self._warn_of_leftovers()
        self._has_started = True

    async def start_instances(self, instances: Sequence[Instance]) -> None:
        """Start all that are new, or none."""
        new = [instance for instance in instances if instance not in self._instances]
        async with AsyncExitStack() as undo:
            for instance in new:
                undo.push_async_callback(instance.stop)
                await start_instance(instance, self._log)
            undo.pop_all()
        self._instances += new

    def adopt(self, registry: Registry, *, revive: bool = False) -> None:
        """Put a registry in force, in one step. Only a channel whose own settings changed is restarted."""
        self._registry, wanted = registry, [self._store.instance, *registry.instances]
        for instance in [instance for instance in wanted if instance not in self._instances]:
            instance.start_soon()
        self._adopt_observers(registry)
        if retired := [old for old in self._instances if old not in wanted and old.spec.kind != "observer"]:
            self._retiring += retired
            jobs = [item for c in self._channels.values() if c.driver for item in c.driver.jobs.items()]
            in_progress = [job for job, effect in jobs if effect not in (None, "send", "wake")]
            self._tasks.start_soon(self._retire, retired, in_progress)
        self._instances, self._services.plugins = wanted, registry.instances
        for name in self._channels.keys() - registry.setup.channels.keys():
            self._channels[name].leave()
        for name, spec in registry.setup.channels.items():
            channel = self._channels.get(name)
            if channel is None or channel.is_leaving:
                if self.is_stopping:
                    continue
                self._channels[name] = Channel(spec, registry.pipelines[name], self._make, self._services)
                self._served.add(self._channels[name])
                self._tasks.start_soon(self._serve, self._channels[name], channel)
                continue
            channel.set_pipeline(registry.pipelines[name])
            if channel.connection.spec != spec or (revive and channel.connection.state == "failed"):
                channel.connection.restart(spec)
        for agent in registry.agents.values():
            agent.slots.resize(agent.options.max_concurrent)

    def _adopt_observers(self, registry: Registry) -> None:
        records = self._services.records
        old, records.queues = {queue.observer.instance: queue for queue in records.queues}, []
        for observer in {observer.instance: observer for observer in registry.observers.values()}.values():
            queue = old.pop(observer.instance, None) or EventQueue(
                observer, self._services.workers, self._log
            )
            queue.observer = observer
            records.queues.append(queue)
        self._queues.update(records.queues)
        for queue in old.values():
            self._tasks.start_soon(
                self._close, queue, anyio.current_time() + registry.setup.options.drain_seconds
            )

    async def _close(self, queue: EventQueue, deadline: float) -> None:
        instance = queue.observer.instance
        await queue.close(deadline)
        if self.is_stopping or instance not in self._instances:  # a setter may have put it back
            await instance.stop(time_until(deadline))
        self._queues.discard(queue)

    async def drain(self) -> None:
        self.is_stopping = True
        self._stop_by = anyio.current_time() + self._registry.setup.options.drain_seconds
        for channel in self._served:
            channel.leave()
        await self._served_changed.until(lambda: not self._served)

    async def stop(self) -> None:
        """Call this once the tasks have ended."""
        self._channels.clear()
        # Also after a cancellation, which leaves the observers only their last chance.
        is_cancelled = self._served or anyio.current_effective_deadline() == -math.inf
        self.is_stopping, deadline = True, 0.0 if is_cancelled else self._stop_by
        with anyio.CancelScope(shield=True):
            async with anyio.create_task_group() as closing:
                for queue in self._queues:
                    closing.start_soon(self._close, queue, deadline)
        for instance in [*self._retiring, *reversed(self._instances)]:
            await instance.stop()
        self._services.posters.clear()

    async def _serve(self, channel: Channel, predecessor: Channel | None) -> None:
        await self._served_changed.until(lambda: predecessor not in self._served)
        await channel.serve()
        if self._reported.pop(channel.id, None) and not channel.intake.is_shared:
            with anyio.move_on_after(1.0), suppress(Exception):  # otherwise the report expires
                await self._reports.delete(channel.id)
        if self._channels.get(channel.id) is channel:
            del self._channels[channel.id]
        self._served.discard(channel)
        self._served_changed.notify()
        if not (self.is_stopping or channel.id in self._channels):  # a reload has removed or renamed it
            self._services.posters.pop(channel.id, None)
            await self._warn_of_leftovers()

    async def _warn_of_leftovers(self) -> None:
        layers, setup = self._registry.instances, self._registry.setup
        try:
            for leftover in await find_leftovers(self._store, layers, setup.channels, self._log, self.name):
                self._log.warning("%s", leftover.warning(setup.source))
        except Exception as error:
            self._log.warning("the store cannot say what it has stored: %s", describe(error))

    async def _retire(self, instances: list[Instance], in_progress: list[Job]) -> None:
        """Work that began under the old pipeline still calls the old instances."""
        is_called = self._services.workers.is_calling
        leaving = {channel for channel in self._served if channel.is_leaving}
        await self._served_changed.until(lambda: leaving.isdisjoint(self._served))
        while not all(job.is_done for job in in_progress) or any(map(is_called, instances)):
            await anyio.sleep(0.05)  # too rare a wait to be told of each job's end
        for instance in reversed(instances):
            if instance not in self._instances:  # a setter may have put it back
                await instance.stop()
            self._retiring.remove(instance)

    async def _ask_store(self) -> None:
        channels = {store_name(channel.id): channel for channel in self._served}
        asked_at = anyio.current_time()
        holdings: Holdings = await self._store.call("hold", {"channel_ids": sorted(channels)})
        until = math.inf if holdings.valid_for is None else asked_at + holdings.valid_for
        for channel in self._served:
            if (name := store_name(channel.id)) in channels:
                channel.set_lease(holdings.held.get(name), until)
                if name in holdings.posted:
                    channel.intake.expect_posted_jobs()
        # A channel can be granted again while it is leaving, and then nobody else would release it.
        self._granted |= holdings.held.keys()
        for name in self._granted - channels.keys():
            await self._store.call("release", {"channel_id": name})
            self._granted.discard(name)

    async def _beat(self) -> None:
        """The reports come first, so that whoever sees a new heartbeat reads current ones."""
        await self._report()
        await Space(self._store, NODES_SPACE).set(self.name, next(self._beats), ttl=REPORT_LIFETIME)

    async def _report(self) -> None:
        """Write each running channel's status when its state changes, and before the last report expires.

        This is also how a channel with no traffic learns that the store works again.
        """
        now, writer = anyio.current_time(), None
        for channel in self._channels.values():
            if (driver := channel.driver) and not driver.is_closing:
                state = (channel.connection.state, channel.connection.since, driver.writer.error)
                last_state, last_time = self._reported.get(channel.id, (None, -math.inf))
                if state != last_state or driver.writer.error or now - last_time >= REPORT_INTERVAL:
                    self._reported[channel.id], status, plan = (state, now), channel.status(self.name), Plan()
                    report = attrs.asdict(status) | {"since": status.since.isoformat(timespec="seconds")}
                    plan.values = [
                        stored_value(STATUS_SPACE, channel.id, report, self._store.now(), REPORT_LIFETIME)
                    ]
                    plan.may_wait = False
                    (writer := driver.writer).submit(plan)
        with suppress(TemporaryError):  # its writer has noted that
            await (writer.commit(may_wait=False) if writer else anyio.lowlevel.checkpoint())

    async def _read_reports(self) -> None:
        """Learn how full the other nodes' channels are, since this node stores work for them too."""
        if others := [c for c in self._channels.values() if c.intake.is_shared and not c.driver]:
            reports = await self._reports.items()
            for channel in others:
                report = reports.get(channel.id, {})
                channel.intake.waiting_elsewhere = sum(
                    n for key, n in report.items() if key.startswith("waiting_")
                )

    async def _prune(self) -> None:
        await self._store.call("prune", {"now": self._store.now()})
        for channel in self._channels.values():
            if channel.driver:
                channel.driver.handle(None, Upkeep())

    async def _repeat(
        self, work: Callable[[], Awaitable[None]], seconds: float, is_vital: bool = False
    ) -> None:
        while True:
            await self._try(work, is_vital=is_vital)
            await anyio.sleep(seconds)

    async def _try(self, work: Callable[[], Awaitable[None]], *, is_vital: bool) -> None:
        """While vital work fails, the store counts as failing."""
        try:
            await work()
            self._store.errors.pop(work, None)
        except Exception as error:
            self._log.debug("upkeep waits for the store: %s", cause := self._log.clean(describe(error)))
            if is_vital:
                self._store.errors[work] = cause
                await self._watch_store()

    async def _watch_store(self) -> None:
        """It calls nothing, so it also sees a store that hangs."""
        if (failure := self._store.failure) and failure != self._logged_failure:
            self._log.error("the store is failing: %s", failure)
        self._logged_failure = failure
