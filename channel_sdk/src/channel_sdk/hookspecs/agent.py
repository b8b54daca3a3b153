"""The hook of an agent."""

from typing import Protocol

from channel_sdk._turn import Turn
from channel_sdk.hookspecs import hookspec
from channel_sdk.hookspecs.instance import InstanceHooks


class AgentHooks(InstanceHooks, Protocol):
    @hookspec
    async def respond(self, turn: Turn) -> str | None:
        """Required. Return the reply as Markdown, or None to stay silent.

        Called concurrently for different chats, and cancelled by `/stop`, a time-out or shutdown. If it
        raises or times out, the chat gets one short notice, and the turn's context is put back.

        :param turn: The prompt, the messages behind it, and the ways to act in the chat.
        """
