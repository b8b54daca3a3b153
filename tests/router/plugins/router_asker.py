"""An installed agent that asks before it acts. For `hold` it says so, and works until it is stopped."""

import anyio
import attrs

from channel_sdk import AgentManifest, hookimpl


@attrs.frozen
class Config:
    #: Changing it makes a reload replace the agent.
    greeting: str = ""


@hookimpl
def manifest():
    return AgentManifest(api_version=1, config_type=Config)


@hookimpl
def create():
    return Asker()


class Asker:
    @hookimpl
    async def respond(self, turn):
        if turn.message.content == "hold":
            await turn.notify("holding")
            await anyio.sleep_forever()
        return "deleted" if await turn.confirm("Delete 3 files?") else "kept"
