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

        Called by `/new`, `forget` and a block, perhaps repeatedly or for another agent's session. On failure
        the error is logged.

        A block or `forget --sender` calls it for each session that has read the sender, unless the agent has
        `forget_senders` or `forget`. It is called again after each turn that was still in that session.

        After a `TemporaryError`, `/new` fails and can be given again, and a block's call is repeated before
        each turn. Any failure makes `channel-router forget` exit 1.

        :param session_id: Its `turn.session_id`.
        """

    @hookspec
    async def forget_senders(self, channel_id: str, sender_ids: Set[str]) -> None:
        """Erase what these senders said. The channel's next turn waits.

        Called after a block or `forget --sender`, perhaps repeatedly. On failure the error is logged, and a
        `TemporaryError` after a block is retried.

        An agent without it has `forget` called for each sender instead. With neither, it loses each whole
        session that has read them, through `forget_session`.

        It is called again after each turn that was running then, and at a blocked sender's first message
        after a restart. After a block it has the agent's `timeout`, and a `TemporaryError` has it called
        before each turn, which fails until it succeeds. For `forget --sender` it has 300 s.

        :param channel_id: Their channel.
        :param sender_ids: Their ids.
        """
