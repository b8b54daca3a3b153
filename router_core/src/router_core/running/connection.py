"""A channel's plugin, kept running: started, watched, and made afresh when it fails."""

from contextlib import suppress
from typing import Literal, TypeAlias, cast

import anyio

from channel_sdk import Backoff, ChannelManifest, ChannelRouterError, Emit, FatalError, Host
from channel_sdk.hosting import PluginError
from router_core.concurrency import HookFailed, Signal
from router_core.plugins.instances import Instance, Recipe, describe
from router_core.services import Services

State: TypeAlias = Literal["starting", "up", "restarting", "failed", "stopped"]

START_TIMEOUT = 60.0
#: Seconds that a channel must have been up for its next failure to begin the backoff anew.
STABLE_AFTER = 60.0


class Connection:
    def __init__(self, recipe: Recipe, host: Host, services: Services) -> None:
        self.recipe, self._host, self._services = recipe, host, services
        self.state: State = "starting"
        self.since = services.clock.now()
        self.last_error: str | None = None
        self.restarts = 0
        self.changed = Signal()
        self._latest: Instance | None = None
        self._is_unused = False
        self._attempt: anyio.CancelScope | None = None

    @property
    def manifest(self) -> ChannelManifest:
        return cast(ChannelManifest, self.recipe.manifest)

    @property
    def live(self) -> Instance | None:
        return self._latest if self.state == "up" else None

    def can(self, hook: str) -> bool:
        return self._latest is not None and hook in self._latest.hooks

    def prepare(self) -> None:
        """Make the instance that the first start will use, so that its hooks are known before then."""
        with suppress(ChannelRouterError):  # the start meets the error again, and reports it
            self._create()

    def _create(self) -> Instance:
        if self._latest is None or not self._is_unused:
            self._latest = self.recipe.create(self._host, self._services.log)
            self._is_unused = True
        return self._latest

    async def when_live(self) -> Instance:
        await self.changed.until(lambda: self.live)
        return cast(Instance, self.live)

    def wake(self) -> None:
        """`supervise` is about to begin, so whoever needs the channel should wait for it."""
        if self.state != "failed":
            self._enter("starting")

    def rest(self) -> None:
        if self.state != "failed":
            self._enter("stopped")

    def restart(self, recipe: Recipe) -> None:
        """Start again at once with these settings, after a fatal error too."""
        self.recipe, self._is_unused = recipe, False
        self._enter("stopped" if self._attempt is None else "starting")
        if self._attempt is not None:
            self._attempt.cancel()

    def fail(self, instance: Instance, error: FatalError) -> None:
        """A send or a webhook met a fatal error. One from an instance that was replaced no longer counts."""
        if instance is self.live and self._attempt is not None:
            self._report(error)
            self._attempt.cancel()

    async def supervise(self, emit: Emit | None) -> None:
        """Keep the plugin up until cancelled. Without `emit` it is started, but does not run."""
        backoff = Backoff(1.0, 300.0)
        try:
            while True:
                with anyio.CancelScope() as self._attempt:
                    if self.state == "failed":
                        await anyio.sleep_forever()
                    began = self._services.now()
                    await self._live_once(emit)
                    if self._services.now() - began > START_TIMEOUT + STABLE_AFTER:
                        backoff.reset()
                    if self.state == "restarting":
                        await self._services.clock.sleep(backoff.next_delay())
                        self.restarts += 1
                await anyio.lowlevel.checkpoint()
        finally:
            self._attempt = None
            self.rest()

    async def _live_once(self, emit: Emit | None) -> None:
        instance = None
        try:
            if self.state != "restarting":
                self.wake()
            instance = self._create()
            self._is_unused = False
            await instance.start(START_TIMEOUT)
            self._enter("up")
            self._services.log.info("channel %r is up", self.recipe.id)
            if emit is not None and "run" in instance.hooks:
                await instance.call("run", {"emit": emit})
            await anyio.sleep_forever()
        except Exception as error:
            self._report(error)
        finally:
            if self.state == "up":
                self._enter("stopped")
            if instance is not None:
                await instance.stop()

    def _report(self, error: Exception) -> None:
        is_fatal = isinstance(error, FatalError | PluginError)
        self.last_error = self._services.redactor.redact(describe(error))
        self._enter("failed" if is_fatal else "restarting")
        self._services.log.error(
            "channel %r %s: %s",
            self.recipe.id,
            "has stopped until its settings are mended" if is_fatal else "failed, and will restart",
            self.last_error,
            exc_info=isinstance(error, HookFailed) or not isinstance(error, ChannelRouterError),
        )

    def _enter(self, state: State) -> None:
        if state != self.state:
            self.state, self.since = state, self._services.clock.now()
            self.changed.notify()
