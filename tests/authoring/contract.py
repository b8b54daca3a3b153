"""The hooks of modules, channels, layers, agents and observers, as the SDK specifies them."""

import inspect

from channel_sdk.hookspecs.agent import AgentHooks
from channel_sdk.hookspecs.channel import ChannelHooks
from channel_sdk.hookspecs.layer import LayerHooks
from channel_sdk.hookspecs.module import ModuleHooks
from channel_sdk.hookspecs.observer import ObserverHooks

HOOKS = {
    name: getattr(specs, name)
    for specs in (ModuleHooks, ChannelHooks, LayerHooks, AgentHooks, ObserverHooks)
    for name in dir(specs)
    if not name.startswith("_")
}


def arguments_of(hook):
    return list(inspect.signature(HOOKS[hook]).parameters)[1:]
