"""The hooks of an agent."""

from collections.abc import Mapping, Set
from typing import Protocol

from channel_sdk._turn import Turn
from channel_sdk.hookspecs import hookspec
from channel_sdk.hookspecs.instance import InstanceHooks


class AgentHooks(InstanceHooks, Protocol):
    @hookspec
    async def respond(self, turn: Turn) -> str | None:
        """Required. Return the reply as Markdown, or None for silence. Keep state by `turn.session_id`.

        Before a tool call, await `turn.authorize`, and pass the result through `turn.screen`. Raise
        `NoAnswer(reason, notice=None)` if the same prompt would fail again.

        Called for each turn, one at a time in a conversation, and again after a crash unless it had a side
        effect. On failure the chat gets a notice.

        Up to `max_concurrent` turns run at once, also in the threads of one chat. A turn is cancelled by
        `/stop`, by a delete, by its `timeout` and at shutdown. After a failure its context is put back into
        the buffer, except after `NoAnswer`.

        :param turn: The prompt, its messages, and ways to act.
        """

    @hookspec
    async def list_tools(self) -> Mapping[str, str]:
        """Return each tool's kind, as in `{"files.write": "edit"}`, within 60 s.

        Called by `check --connect`. On failure the agent is reported as failed.

        List the tools that the model is offered. It is called after `start`, also by
        `Router.try_connections`, which leaves the result in `Router.tools`.
        """

    @hookspec
    async def forget_session(self, session_id: str) -> None:
        """Erase a session, within 10 s.

        Called by `/new` and `forget`, also for other agents' sessions. On failure the error is logged.

        It is called again after each turn that was still in that session. After a `TemporaryError`, `/new`
        fails and can be given again.

        :param session_id: Its `turn.session_id`.
        """

    @hookspec
    async def forget_senders(self, channel_id: str, sender_ids: Set[str]) -> None:
        """Erase what these senders said. The channel's next turn waits.

        Called after a block or `forget --sender`, perhaps repeatedly. On failure the error is logged, and a
        `TemporaryError` is retried.

        It has the agent's `timeout`. It is called again after each turn that was running then, and at a
        blocked sender's first message after a restart. After a `TemporaryError` it is called before each
        turn, and turns fail until it succeeds.

        :param channel_id: Their channel.
        :param sender_ids: Their ids.
        """
