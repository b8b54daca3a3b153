"""What the command needs beyond `Router`: the parts of a configuration, and access to a store."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self, cast

import attrs

from channel_sdk import AgentManifest, ChannelRouterError, Job, WhenBusy
from channel_sdk.hosting import KINDS, Kind, Plugin, PluginError, find_secrets
from router_core.chat.events import Erase
from router_core.clock import Clock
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
from router_core.engine.forgetting import Forgetting, Report, report_key
from router_core.engine.host import make_instance
from router_core.engine.leftovers import Leftover, drop_leftover, find_leftovers
from router_core.engine.liveness import STATUS_SPACE, Activity, watch_activity
from router_core.engine.node import start_instance
from router_core.engine.operator import Request, queue_request
from router_core.engine.replies import MAX_ATTACHMENT_BYTES, MAX_REPLY_CHARACTERS
from router_core.engine.restoring import read_spending
from router_core.engine.services import Services
from router_core.engine.waits import Waits
from router_core.engine.writer import Writer
from router_core.model.jobs import Forget, Order, Send, load_send
from router_core.model.messages import new_id
from router_core.model.options import MonitoringListener, WebhookListener
from router_core.model.plan import Plan, router_space, store_name
from router_core.plugins.errors import HookFailed, describe
from router_core.plugins.instances import Instance
from router_core.plugins.registry import Registry
from router_core.plugins.setup import ChannelRules, Setup, chat_key
from router_core.plugins.specs import PluginSpec
from router_core.plugins.storage import Space
from router_core.rules.limits import max_length
from router_core.stores.sqlite._format import has_newest_format

__all__ = [
    "DEFAULT_LAYERS",
    "MAX_ATTACHMENT_BYTES",
    "MAX_REPLY_CHARACTERS",
    "Activity",
    "ChannelRules",
    "Environment",
    "Forget",
    "Leftover",
    "MonitoringListener",
    "PartlyRead",
    "PluginConfig",
    "Reply",
    "Report",
    "Request",
    "Setup",
    "Source",
    "Store",
    "Table",
    "Waits",
    "WebhookListener",
    "chat_key",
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
    return _plain(reader.checked(reader.spec(kind, name, table)))


def plugins_of(setup: Setup) -> list[PluginConfig]:
    return [_plain(spec) for spec in setup.specs()]


def webhook_channels(setup: Setup) -> list[str]:
    """Create each channel to find out, since a plugin may choose its transport by a setting."""
    services, names = Services(Clock()), []
    for name, spec in setup.channels.items():
        with suppress(PluginError, HookFailed):
            if "handle_webhook" in make_instance(services, {}, lambda: setup, spec).hooks:
                names.append(name)
    return names


def with_stand_ins(setup: Setup, channels: Mapping[str, object], type_name: str | None = None) -> Setup:
    """Keep the policy, with these objects as the channels, the memory store, no agent, no observer."""
    specs = {
        name: PluginSpec.from_object("channel", name, channel, type_name or setup.channels[name].type)
        for name, channel in channels.items()
    }
    rules = {name: _without_agents(setup, name) for name in setup.rules}
    return attrs.evolve(
        setup, store=memory_store(), channels=specs, rules=rules, agents={}, default_agent=None, observers={}
    )


def _without_agents(setup: Setup, channel_id: str) -> ChannelRules:
    """What each agent's manifest asks for becomes a setting, so that it outlasts the agent."""

    def when_busy(chat_id: str | None) -> WhenBusy | None:
        rules = setup.rules_of(channel_id, chat_id)
        agent = setup.agents.get(rules.agent or setup.default_agent or "")
        preferred = cast(AgentManifest, agent[0].manifest).when_busy if agent else None
        return (rules.options or setup.options).when_busy or preferred

    own = setup.rules[channel_id]
    chats = {
        chat_id: attrs.evolve(chat, agent=None, options={**chat.options, "when_busy": when_busy(chat_id)})
        for chat_id, chat in own.chats.items()
    }
    options = attrs.evolve(own.options or setup.options, when_busy=when_busy(None))
    return attrs.evolve(own, agent=None, options=options, chats=chats)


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
        self._services = services = Services(Clock())
        self._setup, self._created = Setup(_spec(store) if store else memory_store()), list[Instance]()
        #: `redactor` knows the secrets of the store, and of each plugin that is run on it.
        self._store, self._log, self.redactor = services.store, services.log, services.log.redactor
        self._store.instance = self._create(self._setup.store)

    async def __aenter__(self) -> Self:
        await self._services.workers.__aenter__()
        async with AsyncExitStack() as undo:
            undo.push_async_exit(self)
            await start_instance(self._store.instance, self._log)
            undo.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        for instance in reversed(self._created):
            await instance.stop()
        await self._services.workers.__aexit__()

    async def records(self, before: int | None, limit: int) -> Sequence[tuple[int, Table]]:
        """A page of the decision log, newest first, as the store's `read_records` gives it."""
        return list(await self._store.call("read_records", {"before": before, "limit": limit}))

    async def activity(self) -> Activity:
        return await watch_activity(self._store)

    async def replies(self, channel_id: str) -> list[Reply]:
        grouped: dict[str, list[Send]] = {}
        for job in await self._jobs(channel_id):
            if job.kind in ("send", "failed"):
                grouped.setdefault(job.body["reply_id"], []).append(load_send(job))
        return [_reply(channel_id, sends) for sends in grouped.values()]

    async def retry(self, reply: Reply) -> None:
        (plan := Plan()).update = [send.revived().job() for send in reply._sends if send.has_failed]
        await self._order("retry", reply, plan)

    async def drop(self, reply: Reply) -> None:
        (plan := Plan()).remove = list(reply.send_ids)
        for send in reply._sends:
            plan.record_send(reply.channel_id, send, "dropped", "by the operator")
        await self._order("drop", reply, plan)

    async def _order(self, action: str, reply: Reply, plan: Plan) -> None:
        """The commit that changes the sends also tells the channel's router, which has them in memory."""
        plan.add.append(Order(new_id(), action, frozenset(reply.send_ids)).job())
        await Writer(self._services, reply.channel_id).commit(plan, may_wait=False)

    async def is_served(self) -> bool:
        return bool((await self._store.call("read_summary", {})).is_served)

    async def report(self, channel_id: str) -> Table | None:
        """The channel's `ChannelStatus`, if a router has stored one in the last seconds."""
        return cast(Table | None, await Space(self._store, STATUS_SPACE).get(channel_id))

    async def prune(self) -> None:
        await self._store.call("prune", {"now": self._store.now()})

    async def tokens_today(self, channel_id: str) -> tuple[int, int]:
        return (await read_spending(self._values(channel_id))).tokens_today(self._store.now())

    async def queue(self, request: Request) -> tuple[str, bool]:
        """Store a `send` or an `ask`. Return its id and True, or for a repeat the first one's and False."""
        return await queue_request(self._services, request)

    async def is_undecided(self, channel_id: str, message_id: str) -> bool:
        """Whether a message, or its turn, has yet to end."""
        return any(job.id == message_id for job in await self._jobs(channel_id))

    async def order_forget(self, channel_id: str, sender_id: str | None, chat_id: str | None) -> Forget:
        """Leave the order for the channel's router, which may be about to start."""
        (plan := Plan()).add.append((order := Forget(new_id(), sender_id, chat_id)).job())
        await Writer(self._services, channel_id).commit(plan, may_wait=False)
        return order

    async def take_result(self, channel_id: str, order: Forget) -> Report | None:
        """Return what the router has made of an order, once it is through."""
        if (report := await self._values(channel_id).get(report_key(order))) is None:
            return None
        await self._values(channel_id).delete(report_key(order))
        return Report(**report)

    async def forget(self, setup: Setup, channel_id: str, order: Forget) -> Report:
        """Carry out an order while no router runs. An agent or a layer is started only if it is asked."""
        self._setup, registry = setup, Registry(setup).changed_to(setup, self._create)
        self._services.plugins = registry.instances

        def channel() -> Instance:
            return self._create(setup.channels[channel_id]).skip_start()

        return await Forgetting(self._services, registry.pipelines[channel_id], channel, None).run(
            Erase(order)
        )

    async def leftovers(self, layers: Sequence[PluginConfig], configured: Collection[str]) -> list[Leftover]:
        """A layer is started only if it is asked. One that fails is logged, and skipped."""
        instances = []
        for layer in layers:
            try:
                instances.append(self._create(_spec(layer)))
            except ChannelRouterError as error:
                self._log.warning("layer %r cannot say what it has stored: %s", layer.id, error)
        return await find_leftovers(self._store, instances, configured, self._log)

    async def drop_leftover(self, layers: Sequence[PluginConfig], channel_id: str) -> None:
        with self._plain_errors():
            await drop_leftover(self._store, [self._create(_spec(layer)) for layer in layers], channel_id)

    async def run_verb(self, config: PluginConfig, verb: str, action: str, arguments: Table) -> Any:
        """Start the plugin on this store, and call its `run_verb`."""
        with self._plain_errors():
            instance = self._store.instance if config.plugin.kind == "store" else self._create(_spec(config))
            if "run_verb" not in instance.hooks:
                raise PluginError(f"{instance} describes subcommands, and has no hook run_verb")
            await start_instance(instance, self._log)
            return await instance.call("run_verb", {"verb": verb, "action": action, "arguments": arguments})

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise ChannelRouterError(self.redactor.redact(describe(error))) from None

    def _values(self, channel_id: str) -> Space:
        return Space(self._store, router_space(channel_id))

    async def _jobs(self, channel_id: str) -> Sequence[Job]:
        return list(await self._store.call("read_jobs", {"channel_id": store_name(channel_id)}))

    def _create(self, spec: PluginSpec, may_act: bool = True) -> Instance:
        for secret in find_secrets(spec.config):
            self.redactor.add(secret)
        self._created.append(make_instance(self._services, {}, lambda: self._setup, spec, may_act))
        return self._created[-1]


def _plain(spec: PluginSpec) -> PluginConfig:
    return PluginConfig(spec.id, Plugin(spec.kind, spec.type, spec.manifest, spec.module), spec.config)


def _spec(config: PluginConfig) -> PluginSpec:
    return PluginSpec.from_plugin(config.id, config.plugin, config.settings)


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
        can_be_sent=bool(first.pieces or first.file),
        sends=sends,
    )
