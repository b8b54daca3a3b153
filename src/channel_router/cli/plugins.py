"""`plugins`: what is installed. The one subcommand that imports every plugin."""

from collections.abc import Sequence
from importlib.metadata import EntryPoint
from typing import Any

from channel_router.cli.display import plain, print_json, print_table
from channel_router.cli.plugin_subcommands import verbs_of
from channel_sdk import ChannelManifest
from channel_sdk.hosting import Kind, PluginError, installed_plugins, load_plugin
from router_core.admin import max_length

_UNITS = {"codepoints": "characters", "utf16": "UTF-16 units", "utf8": "bytes"}


def plugins(*, json: bool = False) -> None:
    """List the installed plugins. It imports each, and lists one that cannot be loaded with its error.

    Parameters
    ----------
    json
        Print a list of objects: `kind`, `name`, `distribution`, `version`, `verbs` (its subcommands) and
        `error`, and for a channel `max_message_length` and `length_unit`.
    """
    installed = installed_plugins()
    found = [_describe(kind, entry, entries) for kind, entries in installed.items() for entry in entries]
    if json:
        print_json(found)
    else:
        columns = ("kind", "name", "distribution", "version")
        print_table((*columns, "notes"), ([*(one[key] for key in columns), _notes(one)] for one in found))


def _describe(kind: Kind, entry: EntryPoint, installed: Sequence[EntryPoint]) -> dict[str, Any]:
    found: dict[str, Any] = {"kind": kind, "name": entry.name}
    found |= {"distribution": entry.dist and entry.dist.name, "version": entry.dist and entry.dist.version}
    found |= {"max_message_length": None, "length_unit": None} if kind == "channel" else {}
    try:
        plugin = load_plugin(kind, entry.name, installed)
        verbs = [verb.name for verb in verbs_of(plugin)]
    except PluginError as error:
        return found | {"verbs": [], "error": str(error)}
    if isinstance(manifest := plugin.manifest, ChannelManifest):
        limit = max_length(entry.name, manifest.max_message_length, None)
        found |= {"max_message_length": limit, "length_unit": manifest.length_unit}
    return found | {"verbs": verbs, "error": None}


def _notes(found: dict[str, Any]) -> object:
    if found["error"]:
        return plain(found["error"], "red")
    notes = [f"adds the subcommand {verb}" for verb in found["verbs"]]
    if found["kind"] == "channel":
        notes.insert(0, f"up to {found['max_message_length']:,} {_UNITS[found['length_unit']]}")
    return "; ".join(notes)
