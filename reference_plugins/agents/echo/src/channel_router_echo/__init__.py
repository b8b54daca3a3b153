"""An agent that repeats the message, for trying out a channel or a policy without a model."""

__version__ = "0.2.0"

from channel_sdk import AgentManifest, Turn, hookimpl


@hookimpl
def manifest() -> AgentManifest:
    return AgentManifest(api_version=1)


@hookimpl
def create() -> "Echo":
    return Echo()


class Echo:
    @hookimpl
    async def respond(self, turn: Turn) -> str:
        return turn.message.content
