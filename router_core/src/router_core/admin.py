"""What the command needs beyond `Router`: the parts of a configuration, and access to a store."""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Self

import attrs

from channel_sdk import ChannelRouterError
from channel_sdk.hosting import KINDS, Kind, Plugin, PluginError, find_secrets
from router_core.clock import Clock
from router_core.concurrency import HookFailed
from router_core.config.loading import (
    DEFAULT_LAYERS,
    SECTIONS,
    Environment,
    PartlyRead,
    Reader,
    Source,
    Table,
    load_setup,
    memory_store,
    read_text,
    read_toml,
)
from router_core.config.options import MonitoringListener, WebhookListener
from router_core.config.setup import Setup
from router_core.delivery.jobs import Order, Send, new_id
from router_core.delivery.journal import Journal
from router_core.delivery.outbox import send_entry
from router_core.leftovers import Leftover, drop_leftover, find_leftovers
from router_core.liveness import Activity, watch_activity
from router_core.plugins.host import RouterHost
from router_core.plugins.instances import Instance, Recipe, describe
from router_core.replying.limits import max_length
from router_core.running.node import start_instance
from router_core.services import Services
from router_core.stores.sqlite._format import has_newest_format

__all__ = [
    "DEFAULT_LAYERS",
    "Activity",
    "Environment",
    "Leftover",
    "MonitoringListener",
    "PartlyRead",
    "PluginConfig",
    "Reply",
    "Setup",
    "Source",
    "Store",
    "Table",
    "WebhookListener",
    "has_newest_format",
    "load_setup",
    "max_length",
    "plugins_of",
    "read_plugin",
    "read_store",
    "read_text",
    "webhook_channels",
    "with_stand_ins",
]


@attrs.frozen
class PluginConfig:
    """One table of a configuration: its name, the plugin that it uses, and that plugin's checked settings."""

    id: str
    plugin: Plugin
    settings: Any = attrs.field(repr=False)


def read_store(
    path: Path, environment: Environment, needs: Collection[Kind] = KINDS
) -> tuple[PluginConfig, Table]:
    """Return a file's store, and the whole document. No other plugin is loaded. Raises `ConfigError`."""
    reader, document = Reader(str(path), path.absolute().parent, needs, environment), read_toml(path)
    reader.refuse_unknown(document, SECTIONS, "")  # a misspelt [store] would mean another store
    store = reader.store({"use": "sqlite", **reader.table(document, "store")})
    reader.tables(document, "channels")
    return _plain(reader.checked(store)), document


def read_plugin(path: Path, environment: Environment, kind: Kind, name: str, table: Table) -> PluginConfig:
    """Check one table of the file at `path`. Raises `ConfigError`."""
    reader = Reader(str(path), path.absolute().parent, environment=environment)
    return _plain(reader.checked(reader.recipe(kind, name, table)))


def plugins_of(setup: Setup) -> list[PluginConfig]:
    return [_plain(recipe) for recipe in setup.recipes()]


def webhook_channels(setup: Setup) -> list[str]:
    """Create each channel to find out, since a plugin may choose its transport by a setting."""
    services, names = Services.around(memory_store(), Clock()), []
    for name, recipe in setup.channels.items():
        with suppress(PluginError, HookFailed):
            host = RouterHost(recipe, services, {}, may_act=False)
            if "handle_webhook" in recipe.create(host, services.log).hooks:
                names.append(name)
    return names


def with_stand_ins(setup: Setup, channels: Mapping[str, object], type_name: str | None = None) -> Setup:
    """Keep the policy, with these objects in place of the channels, the memory store and no agent."""
    recipes = {
        name: Recipe.from_object("channel", name, channel, type_name or setup.channels[name].type)
        for name, channel in channels.items()
    }
    rules = {name: attrs.evolve(rules, agent=None) for name, rules in setup.rules.items()}
    return attrs.evolve(
        setup, store=memory_store(), channels=recipes, rules=rules, agents={}, default_agent=None
    )


@attrs.frozen
class Reply:
    """The sends of one reply that are still in the outbox."""

    id: str
    channel_id: str
    chat_id: str
    #: The id of the message that caused it.
    answers: str
    queued_at: float
    send_ids: tuple[str, ...]
    texts: tuple[str, ...]
    filenames: tuple[str, ...]
    has_failed: bool
    error: str | None
    #: False if the platform reported the failure after the text was deleted.
    can_be_sent: bool
    _sends: Sequence[Send] = attrs.field(repr=False)


class Store:
    """Open inside `async with`, beside whichever router serves it. None stands for an empty store."""

    def __init__(self, store: PluginConfig | None) -> None:
        self._services = Services.around(_recipe(store) if store else memory_store(), Clock())
        #: Knows the secrets of the store, and of each plugin that is run on it.
        self.redactor = self._services.redactor
        self._learn_secrets(store)

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as undo:
            undo.push_async_callback(self._services.store.stop)
            await start_instance(self._services.store, self._services)
            undo.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._services.store.stop()

    async def records(self, before: int | None, limit: int) -> Sequence[tuple[int, Table]]:
        """A page of the record, newest first, as the store's `read_records` gives it."""
        offered = {"before": before, "limit": limit}
        page: Sequence[tuple[int, Table]] = await self._services.store.call("read_records", offered)
        return page

    async def activity(self) -> Activity:
        return await watch_activity(self._services.store, self._services.now)

    async def replies(self, channel_id: str) -> list[Reply]:
        grouped: dict[str, list[Send]] = {}
        for job in await Journal(self._services, channel_id).read_jobs(wait=False):
            if job.kind in ("send", "failed"):
                send = Send.load(job)
                grouped.setdefault(send.reply_id, []).append(send)
        return [_reply(channel_id, sends) for sends in grouped.values()]

    async def retry(self, reply: Reply) -> None:
        """The same commit tells the channel's router, which has the sends in memory. So does `drop`'s."""
        revived = [send.revived().job() for send in reply._sends if send.has_failed]
        order = Order(new_id(), "retry", reply.send_ids).job()
        await Journal(self._services, reply.channel_id).commit(update=revived, add=[order], wait=False)

    async def drop(self, reply: Reply) -> None:
        entries = [send_entry(reply.channel_id, send, "dropped", "by the operator") for send in reply._sends]
        order = Order(new_id(), "drop", reply.send_ids).job()
        journal = Journal(self._services, reply.channel_id)
        await journal.commit(*entries, remove=reply.send_ids, add=[order], wait=False)

    async def leftovers(self, layers: Sequence[PluginConfig], configured: Collection[str]) -> list[Leftover]:
        """A layer is started only if it is asked. One that fails is logged, and passed over."""
        services, instances = self._services, []

        def log_failure(layer: object, error: Exception) -> None:
            services.log.warning("%s cannot say what it has stored: %s", layer, describe(error))

        async with AsyncExitStack() as stack:
            for layer in layers:
                try:
                    instances.append(self._create(layer, stack))
                except ChannelRouterError as error:
                    log_failure(f"layer {layer.id!r}", error)
            return await find_leftovers(services.store, instances, configured, services.now, log_failure)

    async def drop_leftover(self, layers: Sequence[PluginConfig], channel_id: str) -> None:
        async with self._running_plugins() as stack:
            instances = [self._create(layer, stack) for layer in layers]
            await drop_leftover(self._services.store, instances, channel_id, self._services.now())

    async def run_verb(self, config: PluginConfig, verb: str, action: str, arguments: Table) -> Any:
        """Start the plugin on this store, call its `run_verb`, and stop it."""
        async with self._running_plugins() as stack:
            instance = self._create(config, stack)
            if "run_verb" not in instance.hooks:
                raise PluginError(f"{instance} describes verbs, and has no hook run_verb")
            await start_instance(instance, self._services)
            return await instance.call("run_verb", {"verb": verb, "action": action, "arguments": arguments})

    @asynccontextmanager
    async def _running_plugins(self) -> AsyncIterator[AsyncExitStack]:
        try:
            async with AsyncExitStack() as stack:
                yield stack
        except Exception as error:
            raise ChannelRouterError(self.redactor.redact(describe(error))) from None

    def _create(self, config: PluginConfig, stack: AsyncExitStack) -> Instance:
        if config.plugin.kind == "store":
            return self._services.store
        self._learn_secrets(config)
        recipe = _recipe(config)
        instance = recipe.create(RouterHost(recipe, self._services, {}), self._services.log)
        stack.push_async_callback(instance.stop)
        return instance

    def _learn_secrets(self, config: PluginConfig | None) -> None:
        for secret in find_secrets(config and config.settings):
            self.redactor.add(secret)


def _plain(recipe: Recipe) -> PluginConfig:
    return PluginConfig(
        recipe.id, Plugin(recipe.kind, recipe.type, recipe.manifest, recipe.module), recipe.config
    )


def _recipe(config: PluginConfig) -> Recipe:
    return Recipe.from_plugin(config.id, config.plugin, config.settings)


def _reply(channel_id: str, sends: Sequence[Send]) -> Reply:
    first = sends[0]
    return Reply(
        id=first.reply_id,
        channel_id=channel_id,
        chat_id=first.address.chat_id,
        answers=first.address.trace,
        queued_at=first.queued_at,
        send_ids=tuple(send.id for send in sends),
        texts=tuple(piece.text for send in sends for piece in send.pieces),
        filenames=tuple(send.file.filename for send in sends if send.file),
        has_failed=any(send.has_failed for send in sends),
        error=next((send.error for send in sends if send.error), None),
        can_be_sent=first.can_be_sent,
        sends=sends,
    )
