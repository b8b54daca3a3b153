"""One configured channel on this node: its parts, and a driver for as long as the node has its lease."""

import math
from collections.abc import Callable
from functools import partial

import anyio
import attrs

from router_core.chat.events import Erase
from router_core.engine.answers import Answers
from router_core.engine.connection import Connection
from router_core.engine.driver import Driver
from router_core.engine.forgetting import Forgetting
from router_core.engine.intake import Intake
from router_core.engine.operator import Operator
from router_core.engine.posts import Posts
from router_core.engine.replies import Replies
from router_core.engine.restoring import Restorer
from router_core.engine.sending import Sender
from router_core.engine.services import Current, Services
from router_core.engine.stages import Stages
from router_core.engine.turns import Turns
from router_core.model.plan import store_name
from router_core.model.status import ChannelStatus
from router_core.plugins.errors import describe
from router_core.plugins.instances import Instance
from router_core.plugins.loops import Signal
from router_core.plugins.registry import Pipeline
from router_core.plugins.specs import PluginSpec

RELEASE_TIMEOUT = 5.0


class Channel:
    def __init__(
        self, spec: PluginSpec, pipeline: Pipeline, make: Callable[[PluginSpec], Instance], services: Services
    ) -> None:
        self.id, self.current, self._services = spec.id, Current(pipeline), services
        self.connection = Connection(spec, make, services.workers, services.clock, services.log)
        self._replies = Replies(self.current, self.connection, services.clock, services.log)
        self.intake = Intake(self.current, self.connection, self._replies, services)
        self._make, self._posts = make, Posts(self.current, self.intake, self._replies, services)
        services.posters[self.id] = self._posts.post
        self.changed = Signal()
        self.is_leaving = False
        self._epoch: int | None = None
        self._lease_ends = math.inf
        self._lease: anyio.CancelScope | None = None

    @property
    def driver(self) -> Driver | None:
        return self.intake.driver

    @property
    def is_settled(self) -> bool:
        """Whether it is doing what the store last said."""
        return self._epoch is None or self.driver is not None

    def status(self, node: str) -> ChannelStatus:
        connection, driver, store = self.connection, self.driver, self._services.store
        status = ChannelStatus(
            self.id,
            connection.spec.type,
            connection.state,
            connection.since,
            connection.last_error,
            connection.restarts,
            node,
        )
        if driver is None:
            return status
        now, names = store.now(), ("waiting_messages", "waiting_turns", "waiting_sends", "failed_sends")
        figures = dict(zip(names, driver.counts, strict=True))
        figures["input_tokens"], figures["output_tokens"] = driver.chats.shared.spending.tokens_today(now)
        oldest = round(now - min(driver.chats.waiting_since(), default=now), 3)
        error = driver.writer.error or store.failure
        return attrs.evolve(status, is_held=True, store_error=error, oldest_seconds=oldest, **figures)  # type: ignore[arg-type]

    def set_pipeline(self, pipeline: Pipeline) -> None:
        self.current.pipeline = pipeline
        if self.driver:
            self.driver.follow_policy()

    def set_lease(self, epoch: int | None, until: float) -> None:
        """Apply the store's answer on the lease. `until` is its end, on the event loop's clock."""
        if self._lease and epoch is not None:
            if self._epoch not in (None, epoch):
                self._lease.cancel()
            self._lease.deadline = until
        self._epoch, self._lease_ends, self.intake.is_shared = epoch, until, until != math.inf
        self.changed.notify()

    def leave(self) -> None:
        """Have `serve` drain the channel and return."""
        self.is_leaving = True
        if self._lease and not self.driver:  # it is reading its jobs, which lasts as long as the store fails
            self._lease.cancel()
        self.changed.notify()

    async def serve(self) -> None:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self.connection.supervise)
            while True:
                await self.changed.until(lambda: self._epoch is not None or self.is_leaving)
                if self._epoch is None or self.is_leaving:
                    break
                await self._drive(self._epoch)
                await self._release()
                self._epoch = None  # until the store says so again
            tasks.cancel_scope.cancel()

    async def _drive(self, epoch: int) -> None:
        self._lease = lease = anyio.CancelScope(deadline=self._lease_ends)
        services, connection, intake = self._services, self.connection, self.intake
        driver = Driver(services, self.current, epoch, lease)
        operator = Operator(driver, connection, self._replies, services.log)
        parts = services.store, services.clock, services.log, operator
        stages = Stages(driver, self.current, intake.admitted, connection, *parts)
        answers = Answers(driver, self.current, self._replies, services.log)
        sender = Sender(driver, connection, services.clock, services.log)
        turns = Turns(driver, self.current, connection, self._replies, services, self._posts)
        driver.performers = {"screen": stages.screen, "answer": answers.answer, "notify": answers.notify}
        driver.performers |= {"run": turns.run, "send": sender.send, "wake": sender.wake}
        driver.performers["forget"] = partial(self._forget, driver)
        restorer = Restorer(driver, epoch, services.store, services.log)
        try:
            with lease:
                await restorer.restore()
                intake.driver = driver
                driver.follow_policy()  # it may have changed meanwhile
                connection.attach(intake.emit)
                driver.start(self._take_posted_jobs(driver, restorer))
                self.changed.notify()
                await self.changed.until(lambda: self._epoch is None or self.is_leaving)
                restorer.note_clean_stop()
                await driver.drain(connection.is_up_once_started, leave_backlog=intake.is_shared)
        finally:
            lease.cancel()
            with anyio.CancelScope(shield=True):
                async with anyio.create_task_group() as closing:
                    closing.start_soon(driver.close)
                    await connection.detach(for_good=self.is_leaving)
            intake.driver = self._lease = None
            self.changed.notify()

    async def _forget(self, driver: Driver, erase: Erase) -> None:
        self._posts.forget(erase.order)
        await Forgetting(self._services, self.current.pipeline, self._live_or_new, driver).run(erase)

    def _live_or_new(self) -> Instance:
        return self.connection.live or self._make(self.connection.spec).skip_start()

    async def _take_posted_jobs(self, driver: Driver, restorer: Restorer) -> None:
        while True:
            # Also while the channel is full: an order to drop sends may be what makes room.
            await self.intake.posted.until(lambda: self.intake.has_posted_jobs and not driver.is_closing)
            self.intake.has_posted_jobs = False
            await restorer.take_posted_jobs()

    async def _release(self) -> None:
        try:
            offered = {"channel_id": store_name(self.id)}
            await self._services.store.instance.call("release", offered, RELEASE_TIMEOUT)
        except Exception as error:
            self._services.log.warning(
                "the lease of channel %r was not released: %s", self.id, describe(error)
            )
