"""An agent that does what the words of a message say, and then answers in three pieces."""

import os
import signal

import attrs
from crash_channel import Config, call

from channel_sdk import AgentManifest, ToolCall, hookimpl


@hookimpl
def manifest():
    return AgentManifest(api_version=1, config_type=Config)


@hookimpl
def create(config):
    return Agent(config.socket)


@attrs.frozen
class Agent:
    socket: str

    @hookimpl
    async def respond(self, turn):
        words = turn.message.content.split()
        if "tool" in words:
            return "ran" if await turn.authorize(ToolCall("notes.write", {}, "edit")) else "refused"
        if "act" in words:
            await turn.mark_side_effect()
        if {"act", "wait", "die"} & set(words):
            run = {"message": turn.message.id, "turn": turn.id, "prompt": turn.prompt, "pid": os.getpid()}
            await call(self.socket, "report", wait="wait" in words, **run)
        if "die" in words:
            os.kill(os.getpid(), signal.SIGKILL)
        return "\n".join(f"{word} {'and so on ' * 9}end" for word in ("one", "two", "three"))
