"""What the library's setters do to a setup."""

from collections.abc import Mapping, Sequence
from typing import cast

import attrs

from channel_sdk import LayerManifest
from channel_sdk.hosting import ROUTER_KEYS, Kind, Mistake, PluginError
from router_core.config.loading import Reader, Table
from router_core.model.options import AgentOptions, LayerOptions, ObserverOptions
from router_core.plugins.setup import ConfigError, Setup
from router_core.plugins.specs import PluginSpec


def store(given: object) -> PluginSpec:
    if not isinstance(given, str | Mapping):
        return _spec("store", "store", given, None)
    reader = Reader()
    return reader.checked(reader.store({"use": given} if isinstance(given, str) else given))


def add_channel(
    setup: Setup, channel_id: str, plugin: object, config: Table | None, type_name: str | None
) -> Setup:
    if channel_id in setup.channels:
        raise ConfigError([Mistake(f"channels.{channel_id}", "there is a channel with this id already")])
    spec = _spec("channel", channel_id, plugin, config, type_name)
    return attrs.evolve(setup, channels={**setup.channels, channel_id: spec})


def add_layer(
    setup: Setup,
    name: str,
    plugin: object,
    config: Table | None,
    *,
    enforce: bool = True,
    timeout: float | None = None,
) -> Setup:
    spec = _spec("layer", name, plugin, config)
    seconds = cast(LayerManifest, spec.manifest).timeout if timeout is None else timeout
    layer = spec, LayerOptions(enforce=enforce, timeout=seconds)
    return attrs.evolve(setup, layers={**setup.layers, name: layer}, unnamed=setup.unnamed - {name})


def add_observer(setup: Setup, name: str, plugin: object, config: Table | None, timeout: float) -> Setup:
    observer = _spec("observer", name, plugin, config), ObserverOptions(timeout=timeout)
    return attrs.evolve(setup, observers={**setup.observers, name: observer})


def set_agent(
    setup: Setup, agent: object, config: Table | None, channel_id: str | None, options: Table
) -> Setup:
    def using(name: str | None) -> Setup:
        if channel_id is None:
            return attrs.evolve(setup, default_agent=name)
        return setup.with_rules(channel_id, agent=name)

    in_use = using(None).agents_in_use()
    kept = {name: entry for name, entry in setup.agents.items() if name in in_use}
    # One object is one agent, started once and with one set of slots, however many channels have it.
    name = _name_of(agent, setup.agents) or _free_name(agent if isinstance(agent, str) else "agent", kept)
    entry = _spec("agent", name, agent, config), AgentOptions(**options)
    return attrs.evolve(using(name), agents={**kept, name: entry})


def set_stage(setup: Setup, stage: str, layers: Sequence[object], channel_id: str | None) -> Setup:
    def listing(setup: Setup, names: tuple[str, ...]) -> Setup:
        if channel_id is None:
            return attrs.evolve(setup, security={**setup.security, stage: names})
        return setup.with_rules(channel_id, security={**setup.rules_of(channel_id).security, stage: names})

    def known_name(layer: object) -> str | None:
        return layer if isinstance(layer, str) else _name_of(layer, setup.layers)

    gone = setup.unnamed - {name for _, _, name in listing(setup, ()).listings()} - {*map(known_name, layers)}
    kept = {name: layer for name, layer in setup.layers.items() if name not in gone}
    setup, names = attrs.evolve(setup, layers=kept, unnamed=setup.unnamed - gone), []
    for layer in layers:
        names.append(name := known_name(layer) or _free_name(type(layer).__name__, setup.layers))
        if name not in setup.layers:
            setup = attrs.evolve(add_layer(setup, name, layer, None), unnamed=setup.unnamed | {name})
    return listing(setup, tuple(names))


def set_max_length(setup: Setup, plugin_type: str, length: int) -> Setup:
    if isinstance(length, bool) or not isinstance(length, int) or length < 1:
        raise ConfigError([Mistake(plugin_type, f"a limit is a whole number above zero, not {length!r}")])
    return attrs.evolve(setup, max_lengths={**setup.max_lengths, plugin_type: length})


def check_reloadable(old: Setup, new: Setup) -> None:
    fixed = ("store", "webhooks", "monitoring")
    if changed := [name for name in fixed if getattr(old, name) != getattr(new, name)]:
        raise ConfigError([Mistake(name, "can change only with a restart") for name in changed], new.source)


def _spec(
    kind: Kind, name: str, plugin: object, config: Table | None, type_name: str | None = None
) -> PluginSpec:
    key = f"{kind}s.{name}"
    if taken := [setting for setting in config or () if setting in ROUTER_KEYS[kind]]:
        # Ignoring `trigger` silently would leave the channel open.
        raise ConfigError(
            Mistake(f"{key}.{setting}", "is the router's key: use its setter") for setting in taken
        )
    if isinstance(plugin, str):
        reader = Reader()
        return reader.checked(reader.spec(kind, name, {**(config or {}), "use": plugin}, use_key=key))
    if config:
        raise ConfigError([Mistake(key, "an object takes no settings: pass them to its class")])
    try:
        return PluginSpec.from_object(kind, name, plugin, type_name or type(plugin).__name__.lower())
    except PluginError as error:
        raise ConfigError([Mistake(key, str(error))]) from None


def _name_of(given: object, known: Mapping[str, tuple[PluginSpec, object]]) -> str | None:
    return next(
        (name for name, (spec, _) in known.items() if given is not None and spec.given is given), None
    )


def _free_name(base: str, taken: Mapping[str, object]) -> str:
    names = (base if n == 1 else f"{base}-{n}" for n in range(1, len(taken) + 2))
    return next(name for name in names if name not in taken)
