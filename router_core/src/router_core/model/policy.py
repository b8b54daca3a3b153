"""A channel's rules, as one value. A setter or a reload replaces the whole of it."""

import sys
from collections.abc import Mapping
from types import MappingProxyType

import attrs

from channel_sdk import ChannelPolicy, ChatCommand, LengthUnit
from router_core.model.options import Options, ReplyConfig, TriggerConfig
from router_core.model.slots import Slots

BUILT_IN_COMMANDS = MappingProxyType(
    {
        "new": ChatCommand("new", "start a new conversation"),
        "stop": ChatCommand("stop", "stop the answer in progress"),
        "whoami": ChatCommand("whoami", "show your id and role"),
        "help": ChatCommand("help", "list the commands"),
    }
)
NEVER_CUT = range(sys.maxsize, sys.maxsize)


@attrs.frozen
class Policy:
    #: What plugins are shown of it.
    channel: ChannelPolicy
    trigger: TriggerConfig
    reply: ReplyConfig
    options: Options
    #: The router's chat commands, and those of the layers and the agent.
    commands: Mapping[str, ChatCommand]
    #: The agent's `max_concurrent` slots, which other channels may share.
    slots: Slots
    #: The gates that can ask a question. A chat only compares them.
    gates: frozenset[object] = frozenset()
    #: The names of its layers.
    layers: frozenset[str] = frozenset()
    #: Whether a sender's requests join their waiting turn.
    collects: bool = False
    #: The lengths of a message that may be a piece of a paste.
    cut_lengths: range = NEVER_CUT
    length_unit: LengthUnit = "codepoints"
    #: Whether `!` starts a command too, in a message that is addressed to the bot.
    has_second_prefix: bool = False
    #: The keys of `options` that one chat's table sets. Only that chat spends such a daily cap.
    own_options: frozenset[str] = frozenset()
    #: Of the chats that have rules of their own.
    chats: Mapping[str, "Policy"] = attrs.Factory(dict)

    def of(self, chat_id: str) -> "Policy":
        return self.chats.get(chat_id, self)
