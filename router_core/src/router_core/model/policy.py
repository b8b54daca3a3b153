"""A channel's rules, as one value. A setter or a reload replaces the whole of it."""

from collections.abc import Mapping
from types import MappingProxyType

import attrs

from channel_sdk import ChannelPolicy, ChatCommand
from router_core.model.options import Options, ReplyConfig, TriggerConfig
from router_core.model.places import Places

BUILT_IN_COMMANDS = MappingProxyType(
    {
        "new": ChatCommand("new", "start a new conversation"),
        "stop": ChatCommand("stop", "stop the answer in progress"),
        "whoami": ChatCommand("whoami", "show your id and role"),
        "help": ChatCommand("help", "list the commands"),
    }
)


@attrs.frozen
class Policy:
    #: What plugins are shown of it.
    channel: ChannelPolicy
    trigger: TriggerConfig
    reply: ReplyConfig
    options: Options
    #: The router's chat commands, and those of the layers and the agent.
    commands: Mapping[str, ChatCommand]
    #: The agent's `max_concurrent` places, which other channels may share.
    places: Places
    #: The gates that can ask a question. A chat only compares them.
    gates: frozenset[object] = frozenset()
