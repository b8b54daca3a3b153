"""Channel Router as a library."""

__version__ = "0.2.0"

from channel_sdk import Decision, Outcome, SendEnded, Step, TurnEnded
from channel_sdk.tags import strip_internal_tags
from router_core.clock import Clock
from router_core.engine.node import StartError
from router_core.model.options import Options, ReplyConfig, TriggerConfig
from router_core.model.status import ChannelStatus, ToolStatus
from router_core.plugins.setup import ConfigError
from router_core.router import Router
from router_core.rules.limits import DEFAULT_MAX_LENGTHS

__all__ = [
    "DEFAULT_MAX_LENGTHS",
    "ChannelStatus",
    "Clock",
    "ConfigError",
    "Decision",
    "Options",
    "Outcome",
    "ReplyConfig",
    "Router",
    "SendEnded",
    "StartError",
    "Step",
    "ToolStatus",
    "TriggerConfig",
    "TurnEnded",
    "strip_internal_tags",
]
