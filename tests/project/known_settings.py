"""The settings that the code has."""

import typing
from pathlib import Path

import attrs

from channel_sdk import Secret
from router_core import Options, ReplyConfig, TriggerConfig
from router_core.model.options import (
    AgentOptions,
    LayerOptions,
    MonitoringListener,
    ObserverOptions,
    WebhookListener,
)

REQUIRED = attrs.NOTHING
ROUTER_CLASSES = {
    "agents.NAME": AgentOptions,
    "channels.NAME.trigger": TriggerConfig,
    "channels.NAME.reply": ReplyConfig,
    "layers.NAME": LayerOptions,
    "observers.NAME": ObserverOptions,
    "router": Options,
    "webhooks": WebhookListener,
    "monitoring": MonitoringListener,
}
#: The tables that have a plugin, and its kind.
PLUGIN_TABLES = {
    "store": "store",
    "agents.NAME": "agent",
    "channels.NAME": "channel",
    "layers.NAME": "layer",
    "observers.NAME": "observer",
}


def defaults(config_type, prefix=""):
    """Each key's default, as TOML would give it. The keys of an inner table are dotted."""
    found = {}
    for field in attrs.fields(config_type) if config_type else ():
        if field.init:
            default = field.default.factory() if isinstance(field.default, attrs.Factory) else field.default
            found[prefix + field.name] = _plain(default)
            for inner in _tables_in(typing.get_type_hints(config_type)[field.name]):
                found |= defaults(inner, f"{prefix}{field.name}.")
    return found


def _plain(value):
    if isinstance(value, tuple):
        return list(value)
    return str(value) if isinstance(value, Path) else value


def _tables_in(hint):
    if arguments := typing.get_args(hint):
        return [table for argument in arguments for table in _tables_in(argument)]
    return [hint] if isinstance(hint, type) and attrs.has(hint) and hint is not Secret else []
