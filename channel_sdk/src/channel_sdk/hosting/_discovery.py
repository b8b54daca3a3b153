"""Finding plugins through their entry points. Only the one asked for is imported."""

from collections.abc import Mapping, Sequence
from importlib.metadata import EntryPoint, entry_points
from typing import Literal, TypeAlias

import attrs

from channel_sdk._manifests import (
    AgentManifest,
    ChannelManifest,
    LayerManifest,
    Manifest,
    ObserverManifest,
    StoreManifest,
)
from channel_sdk.hosting._binding import OUTDATED_STORE, Hooks, PluginError, bind_module
from channel_sdk.hosting._converter import field_names, nearest_name
from channel_sdk.hosting._rules import ROUTER_KEYS

Kind: TypeAlias = Literal["channel", "layer", "agent", "observer", "store"]
KINDS: tuple[Kind, ...] = ("channel", "layer", "agent", "observer", "store")
API_VERSIONS: Mapping[Kind, int] = {"channel": 1, "layer": 1, "agent": 1, "observer": 1, "store": 2}

_MANIFESTS: dict[Kind, type[Manifest]] = {
    "channel": ChannelManifest,
    "layer": LayerManifest,
    "agent": AgentManifest,
    "observer": ObserverManifest,
    "store": StoreManifest,
}


@attrs.frozen
class Plugin:
    """A plugin's module, checked against the contract."""

    kind: Kind
    name: str
    manifest: Manifest
    hooks: Hooks


def installed_plugins() -> Mapping[Kind, Sequence[EntryPoint]]:
    """Return the entry points of each kind, by name. Each call reads every installed package's metadata."""
    found = entry_points()
    return {kind: sorted(found.select(group=f"channel_sdk.{kind}s"), key=lambda e: e.name) for kind in KINDS}


def load_plugin(kind: Kind, name: str, installed: Sequence[EntryPoint] | None = None) -> Plugin:
    """Import an installed plugin and check it, or raise `PluginError`."""
    installed = installed_plugins()[kind] if installed is None else installed
    entries = [entry for entry in installed if entry.name == name]
    if not entries:
        hint = nearest_name(name, [entry.name for entry in installed])
        raise PluginError(f"no {kind} named {name!r} is installed{hint}")
    if len(entries) > 1:
        owners = " and ".join(sorted(entry.dist.name if entry.dist else entry.value for entry in entries))
        raise PluginError(f"{owners} both provide the {kind} {name!r}: uninstall one")
    try:
        module = entries[0].load()
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise PluginError(
            f"the {kind} {name!r} cannot be imported: {type(error).__name__}: {error}"
        ) from error
    return inspect_plugin(kind, name, module)


def inspect_plugin(kind: Kind, name: str, module: object) -> Plugin:
    """Check a module, or any object with a module's hooks, or raise `PluginError`."""
    try:
        hooks = bind_module(module)
        return Plugin(kind, name, read_manifest(kind, hooks), hooks)
    except PluginError as error:
        raise PluginError(f"the {kind} {name!r} breaks the contract: {error}") from error.__cause__


def read_manifest(kind: Kind, hooks: Hooks) -> Manifest:
    """Call and check the `manifest` hook. An object without one gets the plainest manifest of its kind."""
    expected, version = _MANIFESTS[kind], API_VERSIONS[kind]
    try:
        manifest = hooks.call("manifest", {}) if "manifest" in hooks else expected(version)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        raise PluginError(f"manifest raised {type(error).__name__}: {error}") from error
    if not isinstance(manifest, expected):
        raise PluginError(f"manifest must return a {expected.__name__}, not {type(manifest).__name__}")
    if kind == "store" and manifest.api_version == 1:
        raise PluginError(OUTDATED_STORE)
    if manifest.api_version != version:
        raise PluginError(
            f"manifest has api_version {manifest.api_version!r}, and this channel-sdk has only "
            f"{version} for {kind}s: upgrade channel-sdk, or change the manifest"
        )
    if manifest.config_type is not None:
        if (fields := field_names(manifest.config_type)) is None:
            raise PluginError("the manifest's config_type must be an attrs class or a dataclass")
        if taken := [field for field in fields if field in ROUTER_KEYS[kind]]:
            raise PluginError(
                f"rename {' and '.join(taken)} in {manifest.config_type.__qualname__}: "
                f"{', '.join(ROUTER_KEYS[kind])} are the router's keys"
            )
    return manifest
