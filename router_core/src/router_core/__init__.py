"""Channel Router as a library."""

from router_core.clock import Clock
from router_core.config.setup import ConfigError
from router_core.events import Decision, Outcome, SendEnded, Step, TurnEnded
from router_core.limits import DEFAULT_MAX_LENGTHS
from router_core.node import StartError
from router_core.options import Options, ReplyConfig
from router_core.router import Router
from router_core.status import ChannelStatus
from router_core.tags import strip_internal_tags
from router_core.triggers import TriggerConfig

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
