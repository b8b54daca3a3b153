"""Judging a whole set-up: what is risky, and what cannot work together."""

from collections.abc import Iterable

import attrs

from channel_sdk import Audit
from channel_sdk.hosting import Mistake, nearest_name
from router_core.plugins.instances import Instance
from router_core.plugins.registry import Pipeline, Registry
from router_core.plugins.setup import ConfigError, chat_key
from router_core.plugins.specs import PluginSpec


def audit(registry: Registry, mistakes: list[Mistake]) -> list[str]:
    """Return the warnings, or raise `ConfigError` with `mistakes` and any more that are found."""
    setup, warnings = registry.setup, []
    mistakes += [
        Mistake(f"channels.{name}", f"has settings, but was never added{nearest_name(name, setup.channels)}")
        for name in setup.rules
        if name not in setup.channels
    ]
    for name in setup.channels:
        pipeline = registry.pipelines[name]
        found = _audit_channel(registry, pipeline, f"channels.{name}", mistakes)
        warnings += [f"channel {name!r}: {text}" for text in found]
        for chat_id, own in pipeline.chats.items():
            more = [
                text
                for text in _audit_channel(registry, own, chat_key(name, chat_id), mistakes)
                if text not in found
            ]
            listed = own.policy.trigger.allow_chats
            if listed and not {"*", chat_id} & set(listed):
                more.append("it is not in allow_chats, so if it is a group, its messages are not allowed")
            warnings += [f"channel {name!r}, chat {chat_id!r}: {text}" for text in more]
    for name, (spec, options) in setup.layers.items():
        if name not in registry.layers and spec.given is None:
            warnings.append(f"layer {name!r} is configured, but no stage lists it")
        elif not options.enforce:
            warnings.append(f"layer {name!r} is in shadow mode (enforce = false), and stops nothing")
    if mistakes:
        raise ConfigError(mistakes, setup.source)
    return warnings


def annotation_warnings(instances: Iterable[Instance]) -> list[str]:
    # An object that was handed over stands in for its module, and would be named twice.
    return [
        f"{instance}: {text}"
        for instance in instances
        for text in dict.fromkeys((*instance.spec.module.warnings, *instance.warnings))
    ]


def _audit_channel(registry: Registry, pipeline: Pipeline, key: str, mistakes: list[Mistake]) -> list[str]:
    channel, warnings = pipeline.policy.channel, list[str]()
    spec = registry.setup.channels[channel.id]

    def consult(plugin: PluginSpec) -> Audit:
        found = plugin.ask("audit_setup", {"config": plugin.config, "channel": channel}, mistakes) or Audit()
        new = [error for error in found.errors if Mistake(f"channels.{channel.id}", error) not in mistakes]
        mistakes.extend(Mistake(key, error) for error in new)
        warnings.extend(found.warnings)
        return found

    layers = {
        layer.name: layer for stage in pipeline.stages.values() for layer in stage if layer.options.enforce
    }
    audits = [consult(layer.instance.spec) for layer in layers.values()]
    # Only the operator can write to a local channel.
    if channel.is_local or any(found.keeps_strangers_out for found in audits):
        channel = attrs.evolve(channel, is_open=False)
    consult(spec)
    if pipeline.agent:
        consult(pipeline.agent.instance.spec)
    else:
        warnings.append("it has no agent, so every turn will fail")
    if channel.is_open:
        warnings.append("it is open to everyone; trigger.allow_from names who may talk to the agent")
    # Without a tool policy every call is asked about, which is no risk.
    if skipped := [stage for stage, own in pipeline.stages.items() if not own and stage != "tool_policy"]:
        warnings.append(f"these stages have no layer, and are skipped: {', '.join(skipped)}")
    return warnings
