"""Reading a configuration file. All its errors are found in one pass."""

import os
import tomllib
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from importlib.metadata import EntryPoint
from pathlib import Path
from types import MappingProxyType
from typing import Any, TypeAlias, TypeVar

import attrs

from channel_sdk import LayerManifest
from channel_sdk.hosting import (
    KINDS,
    ROUTER_KEYS,
    STAGE_HOOKS,
    Kind,
    Mistake,
    Plugin,
    PluginError,
    expand_variables,
    id_fault,
    installed_plugins,
    load_plugin,
    nearest_name,
    structure_config,
)
from router_core.config import hints
from router_core.config.hints import CHAT_KEYS
from router_core.model.options import (
    CHANNEL_WIDE,
    AgentOptions,
    LayerOptions,
    MonitoringListener,
    ObserverOptions,
    Options,
    ReplyConfig,
    TriggerConfig,
    WebhookListener,
)
from router_core.plugins.setup import ChannelRules, ChatRules, ConfigError, Security, Setup, chat_key
from router_core.plugins.specs import PluginSpec

T = TypeVar("T")
Table: TypeAlias = Mapping[str, Any]
Source: TypeAlias = str | os.PathLike[str] | Table

DEFAULT_LAYERS = MappingProxyType(
    {
        "rate_limiter": ("rate-limit",),
        "sanitizer": ("sanitizer",),
        "prompt_guardian": ("guardian",),
        "user_permissions": ("roles",),
        "permission_gate": ("confirm",),
        "output_filter": ("redact",),
        "file_filter": ("redact",),
        "tool_policy": ("tool-rules",),
    }
)
SECTIONS = (
    "store",
    "agents",
    "channels",
    "chats",
    "security",
    "layers",
    "observers",
    "router",
    "webhooks",
    "monitoring",
)
MAX_FILE_BYTES = 10_000_000


class PartlyRead(ConfigError):
    """`rest` is what could be read. It is never run, only checked for more errors."""

    def __init__(self, mistakes: Iterable[Mistake], rest: Setup) -> None:
        super().__init__(mistakes, rest.source)
        self.rest = rest


@attrs.frozen
class Environment:
    """Where `${NAME}` is looked up."""

    variables: Mapping[str, str] = attrs.field(factory=lambda: os.environ, repr=False)
    #: The end of the sentence about a variable that is not set.
    hint: str = ""


def load_setup(
    source: Source, needs: Collection[Kind] = KINDS, environment: Environment | None = None
) -> Setup:
    """Check a file or a mapping, or raise `ConfigError`.

    Plugins of a kind that is not in `needs` will not be created, so their variables need not be set.
    """
    if isinstance(source, Mapping):
        return Reader(needs=needs, environment=environment).setup(source, default_store="memory")
    path = Path(source)
    reader = Reader(str(path), path.absolute().parent, needs, environment)
    return reader.setup(read_toml(path), default_store="sqlite")


def memory_store() -> PluginSpec:
    reader = Reader()
    return reader.checked(reader.store({"use": "memory"}))


def read_toml(path: Path) -> Table:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        mistake = Mistake("", f"is not valid TOML: {error}{hints.for_syntax(text, str(error))}")
    raise ConfigError([mistake], str(path))


def read_text(path: Path) -> str:
    """Read a file of settings, or raise `ConfigError`."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if data.startswith(b"SQLite format"):  # the advice to save it as UTF-8 would destroy it
            mistake = Mistake("", "is a database: name the configuration, such as router.toml")
        elif len(data) > MAX_FILE_BYTES:
            mistake = Mistake("", f"is larger than {MAX_FILE_BYTES:,} bytes")
        else:
            return data.decode("utf-8-sig")
    except OSError as error:
        mistake = Mistake("", f"cannot be read: {error.strerror}")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        mistake = Mistake(f"line {line}", "is not UTF-8: save the file as that")
    raise ConfigError([mistake], str(path))


def _placed(mistake: Mistake, kind: Kind, table_key: str) -> Mistake:
    """`allow_from` is often written beside `trigger`, where it looks like a setting of the plugin."""
    name = mistake.key.removeprefix(f"{table_key}.")
    home = hints.home_of(name) if mistake.text.startswith("unknown key") else None
    if home and kind == "channel":
        return Mistake(mistake.key, hints.belongs_in(home, name))
    if home == "router":
        return Mistake(mistake.key, "belongs in the table [router]")
    return mistake


class Reader:
    """Goes on after an error, with a default in place of what was wrong."""

    def __init__(
        self,
        source: str = "",
        folder: Path = Path(),
        needs: Collection[Kind] = KINDS,
        environment: Environment | None = None,
    ) -> None:
        self._environment = environment or Environment()
        self._source, self._folder, self._needs = source, folder, needs
        self._mistakes: list[Mistake] = []
        self._plugins: dict[tuple[Kind, str], Plugin] = {}

    @cached_property
    def _installed(self) -> Mapping[Kind, Sequence[EntryPoint]]:
        return installed_plugins()

    def checked(self, value: T | None) -> T:
        if self._mistakes or value is None:
            raise ConfigError(self._mistakes, self._source)
        return value

    def setup(self, document: Table, default_store: str) -> Setup:
        self.refuse_unknown(document, SECTIONS, "")
        store = self.store({"use": default_store, **self.table(document, "store")})
        agent_tables, channel_tables = self.tables(document, "agents"), self.tables(document, "channels")
        agents = {
            name: self._with_options("agent", name, table, AgentOptions)
            for name, table in agent_tables.items()
        }
        observers = {
            name: self._with_options("observer", name, {"use": name, **table}, ObserverOptions)
            for name, table in self.tables(document, "observers").items()
        }
        if not channel_tables and not self._mistakes:
            self._mistakes.append(Mistake("channels", "none is configured: add a [channels.NAME] table"))
        options = self._own(Options, self.table(document, "router"), "router") or Options()
        channels = {name: self.spec("channel", name, table) for name, table in channel_tables.items()}
        rules = {
            name: self._rules(table, f"channels.{name}", options, list(agents))
            for name, table in channel_tables.items()
        }
        chat_tables = self.tables(document, "chats")
        self.refuse_unknown(chat_tables, rules, "chats")
        for name in [name for name in chat_tables if name in rules]:
            chats = self._chats(chat_tables[name], name, rules[name], options, list(agents))
            rules[name] = attrs.evolve(rules[name], chats=chats)
        security = self.security(document)
        # A default that every channel overrides need not be installed.
        unset = [stage for stage in STAGE_HOOKS if any(stage not in r.security for r in rules.values())]
        listeners = self.table(document, "webhooks"), self.table(document, "monitoring")
        setup = Setup(
            store or memory_store(),
            self._source,
            channels={name: spec for name, spec in channels.items() if spec},
            rules=rules,
            agents={name: agent for name, agent in agents.items() if agent},
            observers={name: observer for name, observer in observers.items() if observer},
            default_agent=next(iter(agents)) if len(agents) == 1 else None,
            security={**{stage: DEFAULT_LAYERS[stage] for stage in unset}, **security},
            options=options,
            webhooks=self._own(WebhookListener, listeners[0], "webhooks") or WebhookListener(),
            monitoring=self._own(MonitoringListener, listeners[1], "monitoring")
            if "monitoring" in document
            else None,
        )
        setup = self._with_layers(setup, self.tables(document, "layers"))
        if self._mistakes:
            raise PartlyRead(self._mistakes, setup)
        return setup

    def store(self, table: Table) -> PluginSpec | None:
        if table.get("use") == "sqlite":
            table = {"path": "router.db", **table}  # written out, so that it lies beside the file
        return self.spec("store", "store", table, key="store")

    def _with_options(
        self, kind: Kind, name: str, table: Table, options_type: type[T], use_key: str | None = None
    ) -> tuple[PluginSpec, T] | None:
        spec = self.spec(kind, name, table, use_key=use_key)
        own = {key: table[key] for key in ROUTER_KEYS[kind] if key in table and key not in ("use", "router")}
        if spec and isinstance(spec.manifest, LayerManifest):
            own.setdefault("timeout", spec.manifest.timeout)
        options = self._own(options_type, own, f"{kind}s.{name}")
        return (spec, options) if spec and options else None

    def spec(
        self, kind: Kind, name: str, table: Table, key: str | None = None, use_key: str | None = None
    ) -> PluginSpec | None:
        """Load the plugin that `table` uses, and structure the keys that are the plugin's."""
        key = key or f"{kind}s.{name}"
        if kind != "channel":
            self.refuse_unknown(self.table(table, "router", key), (), f"{key}.router")
        if (plugin := self._plugin(kind, table, use_key or f"{key}.use")) is None:
            return None
        theirs = {name: value for name, value in table.items() if name not in ROUTER_KEYS[kind]}
        settings = self._expand(theirs, key, self._mistakes if kind in self._needs else [])
        found: list[Mistake] = []
        config: Any = structure_config(
            plugin.manifest.config_type, settings, found, key, self._folder, ROUTER_KEYS[kind]
        )
        found = [_placed(mistake, kind, key) for mistake in found]
        self._mistakes += [
            mistake for mistake in found if kind in self._needs or not mistake.is_missing_secret
        ]
        is_usable = config is not None or plugin.manifest.config_type is None or kind not in self._needs
        return PluginSpec.from_plugin(name, plugin, config) if is_usable else None

    def _plugin(self, kind: Kind, table: Table, key: str) -> Plugin | None:
        installed = self._installed[kind]
        if "use" not in table:
            hint = nearest_name("", [entry.name for entry in installed])
            self._mistakes.append(Mistake(key, f"is required{hint}"))
        elif name := self._own(str, table["use"], key):
            try:
                if (kind, name) not in self._plugins:
                    self._plugins[kind, name] = load_plugin(kind, name, installed)
                return self._plugins[kind, name]
            except PluginError as error:
                self._mistakes.append(Mistake(key, str(error)))
        elif name == "":
            self._mistakes.append(Mistake(key, "is empty"))
        return None

    def _agent(self, table: Table, key: str, agents: Sequence[str]) -> str | None:
        agent = self._own(str, table["agent"], f"{key}.agent") if "agent" in table else None
        if agent is not None and agent not in agents:
            self._mistakes.append(
                Mistake(f"{key}.agent", f"no agent is named {agent!r}{nearest_name(agent, agents)}")
            )
        return agent

    def _rules(self, table: Table, key: str, options: Options, agents: Sequence[str]) -> ChannelRules:
        agent = self._agent(table, key, agents)
        if "agent" not in table and len(agents) > 1:
            self._mistakes.append(Mistake(f"{key}.agent", f"is required{nearest_name('', agents)}"))
        elif not agents and agent is None and "agent" in self._needs:
            self._mistakes.append(Mistake("agents", "none is configured: add an [agents.NAME] table"))
        overrides = self.table(table, "router", key)
        return ChannelRules(
            agent,
            self._own(TriggerConfig, table.get("trigger", {}), f"{key}.trigger") or TriggerConfig(),
            self.security(table, key),
            self._own(ReplyConfig, table.get("reply", {}), f"{key}.reply") or ReplyConfig(),
            self._own(Options, {**attrs.asdict(options), **overrides}, f"{key}.router")
            if overrides
            else None,
        )

    def _chats(
        self, tables: Table, channel_id: str, rules: ChannelRules, options: Options, agents: Sequence[str]
    ) -> dict[str, ChatRules]:
        chats = {}
        for name, table in tables.items():
            key = chat_key(channel_id, name)
            if name in CHAT_KEYS or not isinstance(table, Mapping):
                advice = f'belongs in one chat\'s table, such as [chats.{channel_id}."CHAT_ID"]'
                self._mistakes.append(Mistake(f"chats.{channel_id}.{name}", advice))
                continue
            if (chat_id := self._own(str, name, key)) is not None and (fault := id_fault(chat_id)):
                self._mistakes.append(Mistake(f"chats.{channel_id}", f"has {fault}"))
            self._mistakes += [
                hints.for_chat_key(key, found, table[found]) for found in table if found not in CHAT_KEYS
            ]
            own = self._overrides(rules.options or options, table, "router", key)
            self._mistakes += [
                Mistake(f"{key}.router.{found}", "holds for a whole channel: set it in the channel's table")
                for found in own
                if found in CHANNEL_WIDE
            ]
            chats[chat_id or name] = ChatRules(
                self._agent(table, key, agents),
                self._overrides(rules.trigger, table, "trigger", key),
                self.security(table, key),
                self._overrides(rules.reply, table, "reply", key),
                own,
            )
        return chats

    def _overrides(self, base: Any, parent: Table, name: str, key: str) -> Table:
        """Check a table's keys together with the rest of `base`, and return only them."""
        table = self.table(parent, name, key)
        expanded = self._expand(table, f"{key}.{name}", self._mistakes)
        assert isinstance(expanded, Mapping)
        whole = structure_config(
            type(base), {**attrs.asdict(base), **expanded}, self._mistakes, f"{key}.{name}"
        )
        return {found: getattr(whole, found) for found in table} if whole else {}

    def security(self, parent: Table, key: str = "") -> Security:
        table, key = self.table(parent, "security", key), f"{key}.security" if key else "security"
        self.refuse_unknown(table, STAGE_HOOKS, key)
        stages = [stage for stage in STAGE_HOOKS if stage in table]
        return {stage: self._own(tuple[str, ...], table[stage], f"{key}.{stage}") or () for stage in stages}

    def _with_layers(self, setup: Setup, tables: Mapping[str, Table]) -> Setup:
        layers = {
            name: self._with_options("layer", name, {"use": name, **table}, LayerOptions)
            for name, table in tables.items()
        }
        for key, _, name in setup.listings():
            if name not in layers:
                layers[name] = self._with_options("layer", name, {"use": name}, LayerOptions, key)
        return attrs.evolve(setup, layers={name: layer for name, layer in layers.items() if layer})

    def _expand(self, value: object, key: str, mistakes: list[Mistake]) -> object:
        return expand_variables(value, self._environment.variables, key, mistakes, self._environment.hint)

    def _own(self, config_type: type[T], value: object, key: str) -> T | None:
        value = self._expand(value, key, self._mistakes)
        return structure_config(config_type, value, self._mistakes, key, self._folder)

    def table(self, parent: Table, name: str, key: str = "") -> Table:
        if isinstance(value := parent.get(name, {}), Mapping):
            return value
        key = f"{key}.{name}" if key else name
        heading = f"{key}.NAME" if key in ("agents", "channels", "chats", "layers", "observers") else key
        self._mistakes.append(Mistake(key, f"expected a table, such as [{heading}]"))
        return {}

    def tables(self, document: Table, section: str) -> Mapping[str, Table]:
        entries = self.table(document, section)
        for name, value in entries.items():
            if not isinstance(value, Mapping):
                self._mistakes.append(
                    Mistake(f"{section}.{name}", f"belongs in a table such as [{section}.NAME]")
                )
        return {name: value for name, value in entries.items() if isinstance(value, Mapping)}

    def refuse_unknown(self, table: Table, known: Collection[str], key: str) -> None:
        for name in table:
            if name not in known:
                place = f"{key}.{name}" if key else name
                self._mistakes.append(Mistake(place, f"unknown key{nearest_name(name, known)}"))
