"""The router as a library."""

from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from functools import partial
from typing import Any, Self, TypeVar, overload

import anyio

from channel_sdk import Attachment, Decision, WebhookRequest, WebhookResponse
from channel_sdk.hosting import Kind, Mistake, PluginError, Redactor, find_secrets, nearest_name
from router_core.chat.events import BuffersCleared
from router_core.clock import Clock
from router_core.config import changes
from router_core.config.loading import Source, load_setup
from router_core.engine.channel import Channel
from router_core.engine.connection_check import try_connections
from router_core.engine.host import make_instance
from router_core.engine.node import Node
from router_core.engine.services import Services
from router_core.model.jobs import Address
from router_core.model.messages import new_id
from router_core.model.options import Options, ReplyConfig, TriggerConfig
from router_core.model.status import ChannelStatus, ToolStatus
from router_core.plugins.audit import annotation_warnings, audit
from router_core.plugins.errors import HookFailed
from router_core.plugins.registry import Registry
from router_core.plugins.setup import ConfigError, Setup

E = TypeVar("E")
Settings = Mapping[str, Any] | None


class Router:
    """Connects channels to an agent through the security stages. It runs inside `async with`.

    `store` is an installed name, a table such as `{"use": "sqlite", "path": "router.db"}`, or an object.
    `options` has the settings of `[router]`, and `clock` is for tests.
    Every setter works while the router runs, and raises `ConfigError` without changing anything.
    """

    def __init__(
        self, store: object = "memory", *, options: Options | None = None, clock: Clock | None = None
    ) -> None:
        self._begin(Setup(changes.store(store), options=options or Options()), clock)

    @classmethod
    def from_config(cls, path_or_mapping: Source | Setup, *, clock: Clock | None = None) -> Self:
        """Make a router from a TOML file or a mapping. A stage that it leaves out has its default layer."""
        setup = path_or_mapping if isinstance(path_or_mapping, Setup) else load_setup(path_or_mapping)
        router = cls.__new__(cls)
        router._begin(setup, clock)
        return router

    def _begin(self, setup: Setup, clock: Clock | None) -> None:
        self._services = Services(clock or Clock())
        self._workers, self._log = self._services.workers, self._services.log
        self._channels: dict[str, Channel] = {}
        self._setup: Setup = setup
        self._make = partial(make_instance, self._services, self._channels, lambda: self._setup)
        self._node: Node | None = None
        self._tools: list[ToolStatus] = []
        self._exit = AsyncExitStack()
        self._reloading = anyio.Lock()
        self._registry = Registry(setup)
        self._services.store.instance = self._make(setup.store)
        self._registry = self._build(setup)

    # Configuring

    def add_channel(
        self,
        channel_id: str,
        plugin: object,
        config: Settings = None,
        *,
        plugin_type: str | None = None,
        reply: ReplyConfig | None = None,
    ) -> None:
        """Add an installed type with its settings, or an object.

        An object's type is `plugin_type`, by default its class's name in lower case.
        """
        setup = changes.add_channel(self._setup, channel_id, plugin, config, plugin_type)
        self._change(setup.with_rules(channel_id, reply=reply) if reply else setup, may_defer=True)

    def add_layer(
        self,
        name: str,
        plugin: object,
        config: Settings = None,
        *,
        enforce: bool = True,
        timeout: float | None = None,
    ) -> None:
        """What a `[layers.NAME]` table does. The layer acts once a stage's setter names it."""
        self._change(changes.add_layer(self._setup, name, plugin, config, enforce=enforce, timeout=timeout))

    def add_observer(
        self, name: str, plugin: object, config: Settings = None, *, timeout: float = 10.0
    ) -> None:
        """What an `[observers.NAME]` table does. It replaces an observer of the same name.

        It has had its events once `async with` is left. `wait_idle` does not wait for it.
        """
        self._change(changes.add_observer(self._setup, name, plugin, config, timeout))

    def set_agent(
        self,
        agent: object,
        config: Settings = None,
        *,
        channel_id: str | None = None,
        timeout: float = 300.0,
        max_concurrent: int = 16,
    ) -> None:
        """Take an object with `respond`, an async function of the turn, or an installed name."""
        options = {"timeout": timeout, "max_concurrent": max_concurrent}
        self._change(changes.set_agent(self._setup, agent, config, channel_id, options))

    def set_rate_limiter(self, *layers: object, channel_id: str | None = None) -> None:
        """Replace a stage's layers, for one channel or for all that have none of their own.

        Each layer is an object with `@hookimpl` methods, or a name. With no layer, the stage is skipped.
        """
        self._change(changes.set_stage(self._setup, "rate_limiter", layers, channel_id))

    def set_sanitizer(self, *layers: object, channel_id: str | None = None) -> None:
        """Replace this stage's layers, as `set_rate_limiter` does."""
        self._change(changes.set_stage(self._setup, "sanitizer", layers, channel_id))

    def set_prompt_guardian(self, *layers: object, channel_id: str | None = None) -> None:
        """Replace this stage's layers, as `set_rate_limiter` does."""
        self._change(changes.set_stage(self._setup, "prompt_guardian", layers, channel_id))

    def set_user_permissions(self, *layers: object, channel_id: str | None = None) -> None:
        """Replace this stage's layers, as `set_rate_limiter` does."""
        self._change(changes.set_stage(self._setup, "user_permissions", layers, channel_id))

    def set_permission_gate(self, *layers: object, channel_id: str | None = None) -> None:
        """Replace this stage's layers, as `set_rate_limiter` does."""
        self._change(changes.set_stage(self._setup, "permission_gate", layers, channel_id))

    def set_output_filter(self, *layers: object, channel_id: str | None = None) -> None:
        """Replace this stage's layers, as `set_rate_limiter` does."""
        self._change(changes.set_stage(self._setup, "output_filter", layers, channel_id))

    def set_file_filter(self, *layers: object, channel_id: str | None = None) -> None:
        """Replace this stage's layers, as `set_rate_limiter` does."""
        self._change(changes.set_stage(self._setup, "file_filter", layers, channel_id))

    def set_tool_policy(self, *layers: object, channel_id: str | None = None) -> None:
        """Replace this stage's layers. With no layer, a person is asked about every call."""
        self._change(changes.set_stage(self._setup, "tool_policy", layers, channel_id))

    def set_trigger_config(self, channel_id: str, config: TriggerConfig) -> None:
        """Set a channel's trigger rules. `TriggerConfig` has the keys of its `trigger` table."""
        if not isinstance(config, TriggerConfig):
            raise TypeError(f"expected a TriggerConfig, not {type(config).__name__}")
        self._change(self._setup.with_rules(channel_id, trigger=config), may_defer=True)

    def remove_trigger_config(self, channel_id: str) -> None:
        """Go back to the defaults, which allow everyone unless a layer such as `roles` refuses them."""
        if channel_id in self._setup.rules:
            self.set_trigger_config(channel_id, TriggerConfig())

    def set_max_length(self, plugin_type: str, n: int) -> None:
        """Lower the limit of every channel of a type, or set it where the plugin declares none.

        A channel's own `reply.max_message_length` takes precedence.
        """
        self._change(changes.set_max_length(self._setup, plugin_type, n))

    async def reload(self, path_or_mapping: Source | Setup) -> None:
        """Put a whole new configuration in force, or raise and leave the old one as it is.

        Plugins whose settings are the same keep running, with their state. What setters did is replaced.
        """
        async with self._reloading:
            given = path_or_mapping
            setup = given if isinstance(given, Setup) else await anyio.to_thread.run_sync(load_setup, given)
            changes.check_reloadable(self._setup, setup)
            registry, node = self._build(setup), self._running()
            warnings = self._check(registry)
            await node.start_instances(registry.instances)
            self._setup, self._registry = setup, registry
            node.adopt(registry, revive=True)
            self._warn(warnings)

    def check(self) -> list[str]:
        """Return warnings about the set-up, or raise `ConfigError`. Start-up does the same."""
        self._registry = self._build(self._setup)
        return self._check(self._registry)

    async def try_connections(self) -> dict[tuple[Kind, str], str | None]:
        """Start and stop every plugin, and take no message. Call it before `async with`.

        Return each one's error by its kind and id, or None for one that started.
        """
        if self._node:
            raise RuntimeError("this router is running already")
        self.check()
        async with self._workers:
            store = self._services.store.instance
            errors, self._tools = await try_connections(self._registry, store, self._make, self._log)
        return errors

    # Running

    async def __aenter__(self) -> Self:
        if self._node:
            raise RuntimeError("this router is running already")
        self._warn(self.check())
        self._node = node = Node(
            self._services, self._channels, self._make, tasks := anyio.create_task_group()
        )
        # The stack is closed without the body's exception, which a task group would wrap in a group.
        self._exit.callback(setattr, self, "_node", None)
        await self._exit.enter_async_context(self._workers)
        self._exit.push_async_callback(node.stop)
        await self._exit.enter_async_context(tasks)
        self._exit.callback(tasks.cancel_scope.cancel)
        try:
            await node.start(self._registry)
        except BaseException:
            await self._exit.aclose()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        """Finish waiting work for up to `drain_seconds`, and stop every plugin."""
        try:
            await self._running().drain()
        finally:
            await self._exit.aclose()

    async def send_response(
        self, channel_id: str, chat_id: str, text: str, thread_id: str | None = None
    ) -> None:
        """Send Markdown as if an agent had written it. Returns once its pieces are queued.

        Raises `TemporaryError` if the queue is full or the store fails.
        """
        channel, address = self._channel(channel_id), Address(new_id(), chat_id, thread_id)
        await self._workers.run(channel.intake.send_text(text, address), to_the_end=True)

    async def send_attachment(
        self, channel_id: str, chat_id: str, attachment: Attachment, thread_id: str | None = None
    ) -> None:
        """Queue a file, or raise `AttachmentsUnsupported`, `AttachmentRefused` or `TemporaryError`."""
        channel, address = self._channel(channel_id), Address(new_id(), chat_id, thread_id)
        await self._workers.run(channel.intake.send_file(attachment, address), to_the_end=True)

    async def handle_webhook(self, channel_id: str, request: WebhookRequest) -> WebhookResponse:
        """Hand a request to a channel. `router_core.webhooks` has an ASGI app that calls this."""
        if (node := self._node) is None:
            return WebhookResponse(503, b"the router is not running")
        if (channel := self._channels.get(channel_id)) and "handle_webhook" in channel.connection.hooks:
            return await self._workers.run(channel.intake.handle_webhook(request), to_the_end=True)
        return WebhookResponse(*(503, b"stopping") if node.is_stopping else (404, b"no such webhook"))

    def clear_buffers(self) -> None:
        """Drop all buffered background messages."""
        for channel in self._channels.values():
            if channel.driver:
                channel.driver.handle(None, BuffersCleared())

    # Watching

    @overload
    def subscribe(self, callback: Callable[[Decision], object]) -> Callable[[], None]: ...
    @overload
    def subscribe(self, callback: Callable[[E], object], kind: type[E]) -> Callable[[], None]: ...
    def subscribe(self, callback: Callable[[Any], object], kind: type = Decision) -> Callable[[], None]:
        """Call a plain, quick function with each of the SDK's events of that kind.

        Returns a function that unsubscribes. `router_core` exports `Decision`, `TurnEnded` and `SendEnded`.
        """
        return self._services.records.subscribe(kind, callback)

    async def wait_idle(self) -> None:
        """Return once every accepted message is decided, answered and sent, on this node's channels."""
        while busy := [c.driver for c in self._channels.values() if c.driver and not c.driver.is_idle]:
            await busy[0].changed.until(lambda: busy[0].is_idle)

    def status(self) -> list[ChannelStatus]:
        """Each channel's state, last error, queues and tokens of the day. Empty unless it is running."""
        return [channel.status(self._node.name) for channel in self._channels.values()] if self._node else []

    @property
    def missed_events(self) -> dict[str, int]:
        """For each observer, by its name: the events that it has missed since it started."""
        return {queue.observer.instance.spec.id: queue.missed for queue in self._services.records.queues}

    @property
    def tools(self) -> list[ToolStatus]:
        """The agents' tools, as `try_connections` last found them."""
        return list(self._tools)

    @property
    def is_ready(self) -> bool:
        """Whether it is running, not stopping, and able to use its store."""
        return self._node is not None and self._node.is_ready

    @property
    def has_failed(self) -> bool:
        """Whether every channel has stopped until its settings are fixed."""
        return {channel.connection.state for channel in self._channels.values()} == {"failed"}

    @property
    def takes_webhooks(self) -> bool:
        """Whether it is running a channel that needs `handle_webhook` to be served."""
        return any("handle_webhook" in channel.connection.hooks for channel in self._channels.values())

    @property
    def redactor(self) -> Redactor:
        """Knows the configured secrets, and those that plugins have obtained since."""
        return self._log.redactor

    def _change(self, setup: Setup, *, may_defer: bool = False) -> None:
        """With `may_defer`, the change needs no check before start-up, which keeps many channels cheap."""
        if self._node:
            registry = self._build(setup)
            self._check(registry)
            self._registry = registry
            self._node.adopt(registry)
        elif not may_defer:
            self._registry = self._build(setup)
        self._setup = setup

    def _build(self, setup: Setup) -> Registry:
        for spec in setup.specs():
            for secret in find_secrets(spec.config):
                self._log.redactor.add(secret)
        return self._registry.changed_to(setup, self._make)

    def _check(self, registry: Registry) -> list[str]:
        """Channels are created here only to be checked. One whose `create` fails is left to its restarts."""
        mistakes, warnings = [], annotation_warnings([self._services.store.instance, *registry.instances])
        for name, spec in registry.setup.channels.items():
            if name not in self._channels or self._channels[name].connection.spec != spec:
                try:
                    warnings += annotation_warnings([self._make(spec, False)])
                except PluginError as error:
                    mistakes.append(Mistake(f"channels.{name}", str(error)))
                except HookFailed as error:
                    warnings.append(f"channel {name!r}: it cannot start, since {error}")
        return [self._log.redactor.redact(text) for text in (*warnings, *audit(registry, mistakes))]

    def _warn(self, warnings: list[str]) -> None:
        for warning in warnings:
            self._log.warning("%s", warning)

    def _running(self) -> Node:
        if self._node is None:
            raise RuntimeError("the router is not running: use it inside `async with router:`")
        return self._node

    def _channel(self, channel_id: str) -> Channel:
        self._running()
        if channel_id not in self._channels:
            raise ConfigError(
                [Mistake("", f"no channel is named {channel_id!r}{nearest_name(channel_id, self._channels)}")]
            )
        return self._channels[channel_id]
