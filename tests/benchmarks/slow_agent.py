"""An agent that takes a second to echo, until a file tells it to catch up."""

from pathlib import Path

import anyio
import attrs

from channel_sdk import AgentManifest, hookimpl


@attrs.frozen
class Config:
    hurry: Path


@hookimpl
def manifest():
    return AgentManifest(api_version=1, config_type=Config)


@hookimpl
def create(config):
    return Slow(config.hurry)


@attrs.frozen
class Slow:
    hurry: Path

    @hookimpl
    async def respond(self, turn):
        if not self.hurry.exists():
            await anyio.sleep(1)
        return turn.message.content
