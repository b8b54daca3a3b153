"""The hooks of an agent."""

from collections.abc import Mapping, Set
from typing import Protocol

from channel_sdk._turn import Turn
from channel_sdk.hookspecs import hookspec
from channel_sdk.hookspecs.instance import InstanceHooks


class AgentHooks(InstanceHooks, Protocol):
    @hookspec
    async def respond(self, turn: Turn) -> str | None:
        """Required. Return the reply as Markdown, or None to stay silent.

        Called concurrently for different chats, and for the threads of one chat. It is cancelled by `/stop`,
        a time-out or shutdown. If it raises or times out, the chat gets one short notice. The turn's context
        is put back, except after `NoAnswer`.

        :param turn: The prompt, the messages behind it, and the ways to act in the chat.
        """

    @hookspec
    async def list_tools(self) -> Mapping[str, str]:
        """Return the kind of each tool that the model is offered, by its name, for `check --connect`."""

    @hookspec
    async def forget_session(self, session_id: str) -> None:
        """Erase what is kept of a session that `/new` has ended. Called again after a turn that was in it.

        :param session_id: The `turn.session_id` that it had.
        """

    @hookspec
    async def forget_senders(self, channel_id: str, sender_ids: Set[str]) -> None:
        """Erase what blocked senders said. The channel's next turn waits for this.

        It is called again for the same senders, after a turn that was running and after a restart.

        :param channel_id: The channel on which they are blocked.
        :param sender_ids: Their ids.
        """
