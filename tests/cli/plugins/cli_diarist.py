"""An agent that keeps each session's prompts in its storage, and reports tokens."""

import os

import anyio

from channel_sdk import AgentManifest, FatalError, hookimpl


@hookimpl
def manifest():
    return AgentManifest(api_version=1)


@hookimpl
def create(host):
    return Diarist(host.storage)


class Diarist:
    def __init__(self, storage):
        self.storage = storage

    @hookimpl
    async def start(self):
        if "DIARIST_HAS_NO_KEY" in os.environ:
            raise FatalError("the key is refused")

    @hookimpl
    async def respond(self, turn):
        turn.report_usage(1_200, 30)
        entries = await self.storage.update(turn.session_id, lambda old: [*(old or []), turn.prompt])
        if "FAIL" in turn.prompt:
            raise RuntimeError
        if "HANG" in turn.prompt:
            await anyio.sleep_forever()
        return f"entry {len(entries)}"

    @hookimpl
    async def forget_session(self, session_id):
        await self.storage.delete(session_id)
