"""A channel's plugin, kept running: started, watched, and made afresh when it fails."""

from collections.abc import Callable, Container
from contextlib import suppress
from typing import Literal, TypeAlias, cast

import anyio

from channel_sdk import Backoff, ChannelManifest, ChannelRouterError, Emit, FatalError
from channel_sdk.hosting import PluginError, asked_delay
from router_core.clock import Clock
from router_core.plugins.errors import HookFailed, Log, describe
from router_core.plugins.instances import Instance
from router_core.plugins.loops import Signal
from router_core.plugins.specs import PluginSpec
from router_core.plugins.workers import Workers

State: TypeAlias = Literal["starting", "up", "restarting", "failed", "stopped"]

#: Seconds.
START_TIMEOUT = 60.0
SEND_TIMEOUT = 60.0
FILE_TIMEOUT = 300.0
#: Seconds that a channel must have been up for its next failure to begin the backoff anew.
STABLE_AFTER = 60.0


class Connection:
    """It runs while this node has the lease. One that takes webhooks, as any node does, starts before."""

    def __init__(
        self,
        spec: PluginSpec,
        make: Callable[[PluginSpec], Instance],
        workers: Workers,
        clock: Clock,
        log: Log,
    ) -> None:
        self.spec, self.manifest = spec, cast(ChannelManifest, spec.manifest)
        self._make, self._workers, self._clock, self._log = make, workers, clock, log
        self.state: State = "starting"
        self.since, self.restarts = clock.now(), 0
        self.last_error: str | None = None
        self._asked_wait = 0.0
        self.changed = Signal()
        #: The hooks of the latest instance, and that instance while it is up.
        self.hooks: Container[str] = ()
        self.live: Instance | None = None
        self._emit: Emit | None = None
        self._attempt: anyio.CancelScope | None = None
        self._unused: Instance | None = None
        self._is_closed = False
        with suppress(ChannelRouterError):  # the start meets the error again, and reports it
            self._unused = self._create()

    def _create(self) -> Instance:
        instance, self._unused = self._unused or self._make(self.spec), None
        self.hooks = instance.hooks
        return instance

    async def when_live(self) -> Instance:
        await self.changed.until(lambda: self.live)
        return cast(Instance, self.live)

    async def is_up_once_started(self) -> bool:
        await self.changed.until(lambda: self.state != "starting")
        return self.live is not None

    def attach(self, emit: Emit) -> None:
        """This node has the lease now. A start that is under way goes on."""
        self._emit = emit
        self._enter("starting" if self.state == "stopped" else self.state)

    async def detach(self, *, for_good: bool) -> None:
        """Return once the plugin has stopped, since another node may connect next."""
        self._emit, self._is_closed = None, for_good
        if attempt := self._attempt:
            attempt.cancel()
            await self.changed.until(lambda: self._attempt is not attempt)

    def restart(self, spec: PluginSpec) -> None:
        """Start again at once with these settings, after a fatal error too."""
        self.spec, self.manifest, self._unused = spec, cast(ChannelManifest, spec.manifest), None
        self._enter("starting")
        if self._attempt:
            self._attempt.cancel()

    def fail(self, instance: Instance, error: FatalError) -> None:
        """A send or a webhook met a fatal error. One from an instance that was replaced no longer counts."""
        if instance is self.live and self._attempt:
            self._report(error)
            self._attempt.cancel()

    async def supervise(self) -> None:
        """Keep the plugin up whenever it is wanted, until cancelled."""
        backoff = Backoff(1.0, 300.0)
        while True:
            await self.changed.until(self._settle)
            try:
                with anyio.CancelScope() as self._attempt:
                    began = self._clock.now()
                    await self._live_once()
                    if (self._clock.now() - began).total_seconds() > START_TIMEOUT + STABLE_AFTER:
                        backoff.reset()
                    if self.state == "restarting":
                        await self._clock.sleep(max(backoff.next_delay(), self._asked_wait))
                        self.restarts += 1
            finally:
                self._attempt = None
                self.changed.notify()
            await anyio.lowlevel.checkpoint_if_cancelled()

    def _settle(self) -> bool:
        """Enter the state that is due between two instances, and return whether one is wanted."""
        is_wanted = not self._is_closed and (self._emit is not None or "handle_webhook" in self.hooks)
        due: State = "starting" if is_wanted else "stopped"
        if self.state not in (due, "failed") and (self.state != "restarting" or not is_wanted):
            self._enter(due)
        return is_wanted and self.state != "failed"

    async def _live_once(self) -> None:
        instance = None
        try:
            instance = self._create()
            await self._workers.run(self._start_and_run(instance))
        except Exception as error:
            self._report(error)
        finally:
            self._enter("stopped" if self.state == "up" else self.state)
            if instance:
                await instance.stop()

    async def _start_and_run(self, instance: Instance) -> None:
        await instance.start(START_TIMEOUT)
        self._enter("up", instance)
        self._log.info("channel %r is up", self.spec.id)
        await self.changed.until(lambda: self._emit)
        try:
            if "run" in instance.hooks:
                await instance.call("run", {"emit": self._emit})
        except Exception as error:
            self._report(error)
        else:
            await anyio.sleep_forever()

    def _report(self, error: Exception) -> None:
        is_fatal = isinstance(error, FatalError | PluginError)
        self.last_error = self._log.redactor.redact(describe(error))
        self._asked_wait = asked_delay(error) or 0.0
        self._enter("failed" if is_fatal else "restarting")
        self._log.error(
            "channel %r %s: %s",
            self.spec.id,
            "has stopped until its settings are fixed" if is_fatal else "failed, and will restart",
            self.last_error,
            exc_info=isinstance(error, HookFailed) or not isinstance(error, ChannelRouterError),
        )

    def _enter(self, state: State, instance: Instance | None = None) -> None:
        if state != self.state:
            self.state, self.since, self.live = state, self._clock.now(), instance
        self.changed.notify()
