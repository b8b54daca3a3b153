"""An agent that echoes once the file `go` exists."""

from pathlib import Path

import anyio
import attrs

from channel_sdk import AgentManifest, hookimpl


@attrs.frozen
class Config:
    folder: Path


@hookimpl
def manifest():
    return AgentManifest(api_version=1, config_type=Config)


@hookimpl
def create(config):
    return Patient(config.folder)


@attrs.frozen
class Patient:
    folder: Path

    @hookimpl
    async def respond(self, turn):
        (self.folder / "thinking").touch()
        while not (self.folder / "go").exists():
            await anyio.sleep(0.01)
        return turn.message.content
