"""How to make a configured plugin."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import attrs

from channel_sdk import ChannelRouterError, Host, Turn, hookimpl
from channel_sdk.hosting import (
    Hooks,
    Kind,
    Manifest,
    Mistake,
    Plugin,
    PluginError,
    Redactor,
    bind_instance,
    find_secrets,
    read_manifest,
)
from router_core.plugins.errors import HookFailed


@attrs.frozen
class PluginSpec:
    """Two that are equal make the same instance."""

    kind: Kind
    id: str
    type: str
    config: Any = attrs.field(repr=False)
    manifest: Manifest = attrs.field(eq=False)
    #: The hooks of the plugin's module. An object that was handed over has none, and stands in for it.
    module: Hooks = attrs.field(eq=False)
    given: object = attrs.field(default=None, eq=lambda given: id(given))

    @classmethod
    def from_plugin(cls, instance_id: str, plugin: Plugin, config: object) -> "PluginSpec":
        return cls(plugin.kind, instance_id, plugin.name, config, plugin.manifest, plugin.hooks)

    @classmethod
    def from_object(cls, kind: Kind, instance_id: str, given: object, type_name: str) -> "PluginSpec":
        if inspect.isclass(given):
            raise PluginError(f"{given.__name__} is a class: pass an object, such as {given.__name__}()")
        hooks = bind_instance(kind, _as_agent(given) if kind == "agent" else given)
        return cls(kind, instance_id, type_name, None, read_manifest(kind, hooks), hooks, given)

    def ask(self, hook: str, offered: Mapping[str, object], mistakes: list[Mistake]) -> Any:
        """Call an optional hook of the module. If it raises, that is an error in the configuration."""
        try:
            return self.module.call(hook, offered) if hook in self.module else None
        except (Exception, SystemExit) as error:
            mistakes.append(Mistake(f"{self.kind}s.{self.id}", self._blame(hook, error)))
            return None

    def create(self, host: Host) -> Hooks:
        """Raises `PluginError` for a breach of the contract, and `HookFailed` if `create` raises."""
        if self.given is not None:
            return self.module
        try:
            created = self.module.call("create", {"config": self.config, "host": host})
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            raise HookFailed(self._blame("create", error)) from error
        return bind_instance(self.kind, created)

    def _blame(self, hook: str, error: BaseException) -> str:
        """The error may quote the plugin's settings, and its text ends up in a `ConfigError`."""
        redactor = Redactor()
        for secret in find_secrets(self.config):
            redactor.add(secret)
        is_for_operator = isinstance(error, ChannelRouterError) and str(error)
        return redactor.redact(is_for_operator or f"{hook} raised {type(error).__name__}: {error}")


def _as_agent(given: Any) -> object:
    """Let an async function, or an object that marks no hook and has a `respond`, be an agent."""
    mark = f"{hookimpl.project_name}_impl"
    if any(hasattr(member, mark) for _, member in inspect.getmembers_static(given, inspect.isroutine)):
        return given
    function = getattr(given, "respond", given)
    if not inspect.iscoroutinefunction(function) and not inspect.iscoroutinefunction(type(function).__call__):
        raise PluginError("an agent is an async function of the turn, or an object with an async `respond`")
    return _FunctionAgent(function)


@attrs.frozen
class _FunctionAgent:
    _function: Callable[[Turn], Awaitable[Any]]

    @hookimpl
    async def respond(self, turn: Turn) -> Any:
        return await self._function(turn)
