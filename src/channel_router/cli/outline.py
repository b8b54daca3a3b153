"""A configuration, read only as far as the subcommands that work on the store need it.

No other plugin is imported or checked, so they start quickly, need no other secret, and still work after an
edit that a reload has refused.
"""

from collections.abc import Collection, Mapping
from itertools import chain
from pathlib import Path

import attrs

from channel_router.cli.extras import naming_extras
from channel_sdk import UsageError
from channel_sdk.hosting import KINDS, STAGE_HOOKS, Kind, expand_variables, nearest_name
from router_core import ConfigError
from router_core.admin import DEFAULT_LAYERS, Environment, PluginConfig, Table, read_plugin, read_store


@attrs.frozen
class Outline:
    store: PluginConfig
    path: Path
    _document: Table
    _environment: Environment

    @classmethod
    def load(cls, path: Path, environment: Environment, needs: Collection[Kind] = KINDS) -> "Outline":
        with naming_extras(str(path)):
            store, document = read_store(path, environment, needs)
        return cls(store, path, document, environment)

    @property
    def channel_ids(self) -> tuple[str, ...]:
        return tuple(self.tables("channel"))

    def chosen_channels(self, channel_id: str | None) -> tuple[str, ...]:
        """Return the one that the user named, or else all."""
        if channel_id is not None and channel_id not in self.channel_ids:
            hint = nearest_name(channel_id, self.channel_ids)
            raise UsageError(f"{self.path} has no channel named {channel_id!r}{hint}")
        return self.channel_ids if channel_id is None else (channel_id,)

    def tables(self, kind: Kind) -> Mapping[str, Table]:
        """The table of each instance of a kind, the layers that are only listed included."""
        section = _table(self._document, f"{kind}s")
        tables = {name: table for name, table in section.items() if isinstance(table, Mapping)}
        if kind == "observer":
            return {name: {"use": name, **table} for name, table in tables.items()}
        if kind != "layer":
            return tables
        security = {**DEFAULT_LAYERS, **self._security(self._document)}
        channels = [security | self._security(table) for table in self.tables("channel").values()]
        listed = [name for stages in channels or [security] for names in stages.values() for name in names]
        for channel_id in self.channel_ids:
            chats = _table(_table(self._document, "chats"), channel_id)
            for chat_id in chats:
                listed += chain(*self._security(_table(chats, chat_id)).values())
        return {name: {"use": name, **tables.get(name, {})} for name in (*listed, *tables)}

    def plugin(self, kind: Kind, name: str) -> PluginConfig:
        with naming_extras(str(self.path)):
            return read_plugin(self.path, self._environment, kind, name, self.tables(kind)[name])

    def layers(self) -> tuple[list[PluginConfig], dict[str, ConfigError]]:
        """Return the layers that can be set up, and the error of each other one, such as a missing secret."""
        layers, errors = [], {}
        for name in self.tables("layer"):
            try:
                layers.append(self.plugin("layer", name))
            except ConfigError as error:
                errors[name] = error
        return layers, errors

    def _security(self, parent: Table) -> dict[str, tuple[str, ...]]:
        """Whatever is not a list of names counts as an empty one. `check` reports it."""
        stages = {}
        for stage, listed in _table(parent, "security").items():
            if stage in STAGE_HOOKS:
                names = expand_variables(listed, self._environment.variables, stage, [])
                stages[stage] = (
                    tuple(n for n in names if isinstance(n, str)) if isinstance(names, list) else ()
                )
        return stages


def _table(parent: Table, name: str) -> Table:
    return value if isinstance(value := parent.get(name), Mapping) else {}
