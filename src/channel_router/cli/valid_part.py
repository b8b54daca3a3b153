"""The valid part of a configuration with errors. It is never run, only searched for more of them."""

from collections.abc import Collection, Mapping

import attrs

from channel_sdk.hosting import Mistake
from router_core.admin import ChannelRules, Setup, chat_key


def without(setup: Setup, mistakes: Collection[Mistake]) -> Setup:
    """Leave out what is at fault or did not load."""
    keys = {mistake.key for mistake in mistakes}
    layers = {name: layer for name, layer in setup.layers.items() if f"layers.{name}" not in keys}
    agents = {name: agent for name, agent in setup.agents.items() if f"agents.{name}" not in keys}
    observers = {name: one for name, one in setup.observers.items() if f"observers.{name}" not in keys}
    misplaced = {(mistake.key, name) for mistake in mistakes for name in layers if repr(name) in mistake.text}

    def valid(security: Mapping[str, tuple[str, ...]], key: str) -> Mapping[str, tuple[str, ...]]:
        return {
            stage: tuple(n for n in names if n in layers and (f"{key}.{stage}", n) not in misplaced)
            for stage, names in security.items()
        }

    def valid_rules(name: str, own: ChannelRules) -> ChannelRules:
        chats = {
            chat_id: attrs.evolve(chat, security=valid(chat.security, f"{chat_key(name, chat_id)}.security"))
            for chat_id, chat in own.chats.items()
        }
        return attrs.evolve(own, security=valid(own.security, f"channels.{name}.security"), chats=chats)

    rules = {name: valid_rules(name, own) for name, own in setup.rules.items() if name in setup.channels}
    security = valid(setup.security, "security")
    return attrs.evolve(
        setup, layers=layers, agents=agents, observers=observers, rules=rules, security=security
    )
