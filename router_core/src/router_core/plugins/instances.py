"""Plugin instances: how one is made, and how it is called without its failures spreading."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import anyio
import attrs

from channel_sdk import ChannelRouterError, Host, TemporaryError, Turn, hookimpl
from channel_sdk.hosting import (
    Hooks,
    Kind,
    Manifest,
    Mistake,
    Plugin,
    PluginError,
    RedactingLogger,
    Redactor,
    bind_instance,
    find_secrets,
    read_manifest,
)
from router_core.concurrency import HookFailed, Signal
from router_core.time_limits import TimeLimit

#: Seconds.
STOP_TIMEOUT = 10.0
#: Seconds. A call is tried again after this long, whatever the platform asked for.
MAX_RETRY_AFTER = 24 * 3600


@attrs.frozen
class Recipe:
    """How to make one configured instance. Two that are equal make the same one."""

    kind: Kind
    id: str
    type: str
    config: Any = attrs.field(repr=False)
    manifest: Manifest = attrs.field(eq=False)
    #: The hooks of the plugin's module. An object that was handed over has none, and stands in for it.
    module: Hooks = attrs.field(eq=False)
    given: object = attrs.field(default=None, eq=lambda given: id(given))

    @classmethod
    def from_plugin(cls, instance_id: str, plugin: Plugin, config: object) -> "Recipe":
        return cls(plugin.kind, instance_id, plugin.name, config, plugin.manifest, plugin.hooks)

    @classmethod
    def from_object(cls, kind: Kind, instance_id: str, given: object, type_name: str) -> "Recipe":
        if inspect.isclass(given):
            raise PluginError(f"{given.__name__} is a class: pass an object, such as {given.__name__}()")
        hooks = bind_instance(kind, _as_agent(given) if kind == "agent" else given)
        return cls(kind, instance_id, type_name, None, read_manifest(kind, hooks), hooks, given)

    def ask(self, hook: str, offered: Mapping[str, object], mistakes: list[Mistake]) -> Any:
        """Call an optional hook of the module. If it raises, that is a mistake in the configuration."""
        try:
            return self.module.call(hook, offered) if hook in self.module else None
        except (Exception, SystemExit) as error:
            mistakes.append(Mistake(f"{self.kind}s.{self.id}", self._blame(hook, error)))
            return None

    def create(self, host: Host | None, log: RedactingLogger) -> "Instance":
        """Raises `PluginError` for a breach of the contract, and `HookFailed` if `create` raises."""
        if self.given is not None:
            return Instance(self, self.module, log)
        try:
            created = self.module.call("create", {"config": self.config, "host": host})
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            raise HookFailed(self._blame("create", error)) from error
        return Instance(self, bind_instance(self.kind, created), log)

    def _blame(self, hook: str, error: BaseException) -> str:
        """The error may quote the plugin's settings, and its text ends up in a `ConfigError`."""
        redactor = Redactor()
        for secret in find_secrets(self.config):
            redactor.add(secret)
        return redactor.redact(f"{hook} raised {type(error).__name__}: {error}")


def _as_agent(given: Any) -> object:
    """Let an async function, or an object that marks no hook and has a `respond`, be an agent."""
    mark = f"{hookimpl.project_name}_impl"
    if any(hasattr(member, mark) for _, member in inspect.getmembers_static(given, inspect.isroutine)):
        return given
    function = getattr(given, "respond", given)
    if not inspect.iscoroutinefunction(function) and not inspect.iscoroutinefunction(type(function).__call__):
        raise PluginError("an agent is an async function of the turn, or an object with an async `respond`")

    class FunctionAgent:
        @hookimpl
        async def respond(self, turn: Turn) -> Any:
            return await function(turn)

    return FunctionAgent()


class Instance:
    """A created plugin. Whatever its hooks do, callers see a result or an ordinary `Exception`."""

    def __init__(self, recipe: Recipe, hooks: Hooks, log: RedactingLogger) -> None:
        self.recipe, self.hooks, self._log = recipe, hooks, log
        self.calls = 0
        self.call_ended = Signal()
        self._is_started = "start" not in hooks
        self._needs_stop = self._is_started
        self._starting = anyio.Lock(fast_acquire=True)

    def __str__(self) -> str:
        recipe = self.recipe
        return f"{recipe.kind} {recipe.type if recipe.kind == 'store' else recipe.id!r}"

    async def start(self, timeout: float | None = None) -> None:
        """A layer or agent gets no `timeout` at start-up, since it may have a model to download."""
        async with self._starting:
            self._needs_stop = True
            if not self._is_started:
                await self.call("start", {}, timeout)
                self._is_started = True

    async def stop(self) -> None:
        needs_stop, self._needs_stop = self._needs_stop, False
        self._is_started = "start" not in self.hooks
        if needs_stop and "stop" in self.hooks:
            with anyio.CancelScope(shield=True):
                try:
                    await self.call("stop", {}, STOP_TIMEOUT)
                except Exception:
                    self._log.exception("%s failed to stop", self)

    async def call(self, hook: str, offered: Mapping[str, object], timeout: float | None = None) -> Any:
        """Call a hook, from a task of the router's own: a stray cancellation counts as the hook's failure."""
        if timeout is not None:
            with TimeLimit() as limit:
                return await limit.run(self.call(hook, offered), timeout)
        # A setter added it to a running router, and its start is under way or has failed.
        if not self._is_started and hook not in ("start", "stop"):
            await self.start()
        self.calls += 1
        try:
            return await self.hooks.call(hook, offered)
        except BaseException as error:
            if (contained := _contain(error)) is error:
                raise
            raise contained from error
        finally:
            self.calls -= 1
            self.call_ended.notify()


def _contain(error: BaseException) -> BaseException:
    cancelled = anyio.get_cancelled_exc_class()
    if isinstance(error, BaseExceptionGroup):
        # A plugin's own task group must not disguise a FatalError or a TemporaryError.
        causes = [_contain(cause) for cause in error.exceptions]
        return next((cause for cause in causes if isinstance(cause, ChannelRouterError)), causes[0])
    if isinstance(error, Exception | KeyboardInterrupt | GeneratorExit):
        return error
    if isinstance(error, cancelled) and anyio.current_effective_deadline() == -math.inf:
        return error
    return HookFailed(f"raised {type(error).__name__}")


def describe(error: Exception, *, quoting: bool = True) -> str:
    """One line for the operator. A foreign error may quote a message, so some records leave its text out."""
    if isinstance(error, ChannelRouterError):
        return str(error) or type(error).__name__
    return f"{type(error).__name__}: {error}" if quoting and str(error) else f"raised {type(error).__name__}"


def asked_delay(error: Exception) -> float | None:
    """The seconds that the error asks to wait. The figure comes from a platform, and may be anything."""
    asked = error.retry_after if isinstance(error, TemporaryError) else None
    return min(asked, MAX_RETRY_AFTER) if isinstance(asked, int | float) and asked > 0 else None
