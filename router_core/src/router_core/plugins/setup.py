"""A router's whole configuration, checked. A file gives one, and each setter makes a changed copy."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias, cast

import attrs

from channel_sdk import ChannelManifest, ChannelPolicy, ChannelRouterError
from channel_sdk.hosting import Mistake
from router_core.model.options import (
    AgentOptions,
    LayerOptions,
    MonitoringListener,
    ObserverOptions,
    Options,
    ReplyConfig,
    TriggerConfig,
    WebhookListener,
)
from router_core.plugins.specs import PluginSpec

#: The names of the layers of each stage that is set.
Security: TypeAlias = Mapping[str, tuple[str, ...]]


class ConfigError(ChannelRouterError, ValueError):
    """Lists every error that was found, one to a line."""

    def __init__(self, mistakes: Iterable[Mistake], source: str = "") -> None:
        self.mistakes = tuple(dict.fromkeys(mistakes))
        super().__init__("\n".join(f"{source}: {m}" if source else str(m) for m in self.mistakes))


@attrs.frozen
class ChatRules:
    """A `[chats…]` table: only the keys that it sets, so that the rest follow its channel's."""

    agent: str | None = None
    trigger: Mapping[str, Any] = attrs.Factory(dict)
    security: Security = attrs.Factory(dict)
    reply: Mapping[str, Any] = attrs.Factory(dict)
    options: Mapping[str, Any] = attrs.Factory(dict)


@attrs.frozen
class ChannelRules:
    """The router's keys of a channel's table."""

    agent: str | None = None
    trigger: TriggerConfig = attrs.Factory(TriggerConfig)
    security: Security = attrs.Factory(dict)
    reply: ReplyConfig = attrs.Factory(ReplyConfig)
    #: None: those of the whole router.
    options: Options | None = None
    chats: Mapping[str, ChatRules] = attrs.Factory(dict)


@attrs.frozen
class Setup:
    store: PluginSpec
    #: The file's name, for errors.
    source: str = ""
    channels: Mapping[str, PluginSpec] = attrs.Factory(dict)
    rules: Mapping[str, ChannelRules] = attrs.Factory(dict)
    layers: Mapping[str, tuple[PluginSpec, LayerOptions]] = attrs.Factory(dict)
    agents: Mapping[str, tuple[PluginSpec, AgentOptions]] = attrs.Factory(dict)
    observers: Mapping[str, tuple[PluginSpec, ObserverOptions]] = attrs.Factory(dict)
    default_agent: str | None = None
    #: The layers that only a stage's setter has named. Each goes once no stage lists it.
    unnamed: frozenset[str] = frozenset()
    security: Security = attrs.Factory(dict)
    #: By plugin type, from `set_max_length`.
    max_lengths: Mapping[str, int] = attrs.Factory(dict)
    options: Options = attrs.Factory(Options)
    webhooks: WebhookListener = attrs.Factory(WebhookListener)
    monitoring: MonitoringListener | None = None
    #: Every channel counts as local, whatever its manifest says. For the harness.
    is_local: bool = False

    def rules_of(self, channel_id: str, chat_id: str | None = None) -> ChannelRules:
        rules = self.rules.get(channel_id) or ChannelRules()
        if chat_id is None or (own := rules.chats.get(chat_id)) is None:
            return rules
        try:
            trigger = attrs.evolve(rules.trigger, **own.trigger)
        except ValueError as error:  # a setter has changed the channel's part of it
            raise ConfigError([Mistake(f"{chat_key(channel_id, chat_id)}.trigger", str(error))]) from None
        return ChannelRules(
            own.agent or rules.agent,
            trigger,
            {**rules.security, **own.security},
            attrs.evolve(rules.reply, **own.reply),
            attrs.evolve(rules.options or self.options, **own.options),
        )

    def agents_in_use(self) -> set[str | None]:
        chats = [chat for rules in self.rules.values() for chat in rules.chats.values()]
        return {self.default_agent, *(r.agent for r in self.rules.values()), *(chat.agent for chat in chats)}

    def policy_of(self, channel_id: str, chat_id: str | None = None) -> ChannelPolicy:
        spec, trigger = self.channels[channel_id], self.rules_of(channel_id, chat_id).trigger
        manifest = cast(ChannelManifest, spec.manifest)
        return ChannelPolicy(
            channel_id,
            spec.type,
            trigger.allow_from,
            trigger.allow_chats,
            trigger.is_open,
            self.channels.keys(),
            is_local=self.is_local or manifest.is_local,
            answers_strangers=manifest.answers_strangers,
            chat_id=chat_id,
        )

    def with_rules(self, channel_id: str, **changes: Any) -> "Setup":
        rules = attrs.evolve(self.rules_of(channel_id), **changes)
        return attrs.evolve(self, rules={**self.rules, channel_id: rules})

    def specs(self) -> list[PluginSpec]:
        plugins = [
            spec for spec, _ in (*self.layers.values(), *self.agents.values(), *self.observers.values())
        ]
        return [self.store, *plugins, *self.channels.values()]

    def listings(self) -> Iterator[tuple[str, str, str]]:
        """Yield the key, the stage and the layer's name for each place where a layer is listed."""
        tables = {f"channels.{name}.security": rules.security for name, rules in self.rules.items()}
        for name, rules in self.rules.items():
            tables |= {f"{chat_key(name, chat)}.security": own.security for chat, own in rules.chats.items()}
        for key, security in {"security": self.security, **tables}.items():
            for stage, names in security.items():
                yield from ((f"{key}.{stage}", stage, name) for name in names)


def chat_key(channel_id: str, chat_id: str) -> str:
    """The name of a chat's table, as it is written."""
    return f"chats.{channel_id}.{json.dumps(chat_id, ensure_ascii=False)}"
