"""Channel Router as a library."""

__version__ = "0.2.0"

from channel_sdk.tags import strip_internal_tags
from router_core.clock import Clock
from router_core.config.options import Options, ReplyConfig
from router_core.config.setup import ConfigError
from router_core.events import Decision, Outcome, SendEnded, Step, TurnEnded
from router_core.replying.limits import DEFAULT_MAX_LENGTHS
from router_core.router import Router
from router_core.routing.triggers import TriggerConfig
from router_core.running.node import StartError
from router_core.running.status import ChannelStatus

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
    "TriggerConfig",
    "TurnEnded",
    "strip_internal_tags",
]
