"""Everything that decides a channel's messages, as one value.

A setter or a reload replaces the whole value, so no message meets a stage that is half replaced.
"""

from collections.abc import Mapping
from types import MappingProxyType

import anyio
import attrs

from channel_sdk import ChannelPolicy, ChatCommand
from router_core.config.options import AgentOptions, LayerOptions, Options, ReplyConfig
from router_core.plugins.instances import Instance
from router_core.routing.triggers import TriggerConfig

BUILT_IN_COMMANDS = MappingProxyType(
    {
        "new": ChatCommand("new", "start a new conversation"),
        "stop": ChatCommand("stop", "stop the answer in progress"),
        "whoami": ChatCommand("whoami", "show your id and role"),
        "help": ChatCommand("help", "list the commands"),
    }
)


@attrs.frozen
class Layer:
    instance: Instance
    options: LayerOptions
    name: str = attrs.Factory(lambda layer: layer.instance.recipe.id, takes_self=True)


@attrs.frozen
class Agent:
    instance: Instance
    options: AgentOptions
    #: First come, first served, and a chat has one turn in line at most: so chats take turns.
    places: anyio.Semaphore = attrs.field(init=False)

    @places.default
    def _open_places(self) -> anyio.Semaphore:
        return anyio.Semaphore(self.options.max_concurrent, fast_acquire=True)


@attrs.frozen
class Policy:
    trigger: TriggerConfig
    stages: Mapping[str, tuple[Layer, ...]]
    agent: Agent | None
    reply: ReplyConfig
    options: Options
    #: The chat commands of its layers and its agent.
    commands: Mapping[str, tuple[ChatCommand, Instance]]
    #: What plugins are shown of it.
    channel: ChannelPolicy
    #: The layers that are asked beside the allow-lists.
    admitting: tuple[Layer, ...] = attrs.field(init=False)

    @admitting.default
    def _find_admitting(self) -> tuple[Layer, ...]:
        return tuple(layer for layer in self.stages["user_permissions"] if "admit" in layer.instance.hooks)
