"""Agents whose config classes give little away."""

import attrs

from channel_sdk import AgentManifest, hookimpl


class Plugin:
    def __init__(self, config_type):
        self._config_type = config_type

    @hookimpl
    def manifest(self):
        return AgentManifest(api_version=1, config_type=self._config_type)

    @hookimpl
    def create(self):
        return Agent()


class Agent:
    @hookimpl
    async def respond(self, turn):
        return turn.prompt


@attrs.frozen
class Untyped:
    size: "Missing" = 1  # noqa: F821


sourceless = Plugin(attrs.make_class("Made", {"size": attrs.field(default=1, type=int)}))
untyped = Plugin(Untyped)
