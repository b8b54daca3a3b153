"""One request to an agent."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from channel_sdk._messages import Attachment, ChannelMessage, InboundAttachment
from channel_sdk._tools import ToolCall
from channel_sdk._verdicts import Role


class Turn(Protocol):
    """What `respond` is given. Its methods work until `respond` returns."""

    @property
    def id(self) -> str:
        """The same when a turn runs again after a crash."""

    @property
    def prompt(self) -> str:
        """A DM's text, or as XML a group's messages or a DM with a quote."""

    @property
    def message(self) -> ChannelMessage:
        """The message that triggered the turn. Several of one sender are joined into one."""

    @property
    def context(self) -> Sequence[ChannelMessage]:
        """The buffered messages before it, oldest first."""

    @property
    def session_id(self) -> str:
        """One for each channel, chat and thread. It survives a restart, and `/new` changes it."""

    @property
    def role(self) -> Role:
        """The role of the sender of `message`, when the turn starts."""

    @property
    def labels(self) -> Mapping[str, str]:
        """What the layers said of `message`, and of the files read or sent so far. Never in the prompt."""

    @property
    def internal_tags(self) -> Sequence[str]:
        """The tags whose blocks the router removes from the reply, for `channel_sdk.tags`."""

    async def confirm(self, question: str) -> bool:
        """Ask in the chat, and wait with the agent's time-out paused. Anything but a proper yes is False.

        A yes marks the turn for a side effect before this returns. Without `await`, testing the result for
        truth raises `TypeError`.
        """

    async def authorize(self, call: ToolCall) -> bool:
        """Whether a tool may run, by the stage `tool_policy` and, if that says so, a person's yes.

        Run exactly `call.arguments`, once, and only after True. True taints the session, and marks a side
        effect unless the kind is `read`. Outside a running turn it is False. Without `await`, testing the
        result for truth raises `TypeError`.
        """

    async def screen(self, text: str) -> str | None:
        """Pass a tool's result through the `sanitizer` and `prompt_guardian` stages, and taint the session.

        Returns what the model may read, or None if a layer stopped it.
        """

    async def mark_tainted(self) -> None:
        """The session now holds text that the asker did not type, such as a page that the agent looked up."""

    async def report_unasked(self, call: ToolCall) -> None:
        """Record a call that ran without `authorize`. It taints and marks the turn as a True of that does."""

    async def mark_side_effect(self) -> None:
        """From here on, never run this turn again."""

    def report_usage(self, input_tokens: int, output_tokens: int) -> None:
        """Add what one request to a model has cost to the turn's and the day's counts. It is not awaited.

        Call it after each request, so that a turn which then fails is counted too. Anything but two whole
        numbers from 0 to 1,000,000,000 raises `ValueError`.
        """

    async def stream(self, text: str) -> None:
        """Add `text` to the reply so far, which a channel that can edit shows as it grows.

        What `respond` returns is the final text. If it returns None, all that was streamed is.
        """

    async def notify(self, text: str) -> bool:
        """Queue plain text as a message of its own, which stands however the turn ends.

        It passes the output filter and loses its hidden tags' blocks. The streamed reply stays in one piece.
        Returns False if the text is not sent: it is blank or withheld, the outbox cannot take it, or the turn
        has called this 20 times already.
        """

    async def send_attachment(self, attachment: Attachment) -> None:
        """Queue a file, after any text streamed so far and before the rest.

        It passes the stage `file_filter`. Raises `AttachmentsUnsupported` or `AttachmentRefused`.
        """

    async def read_attachment(self, attachment: InboundAttachment) -> Attachment:
        """Fetch a file of `message`, `context` or their quotes, and pass it through `file_filter`.

        Raises `AttachmentsUnsupported`, or `AttachmentRefused` if it is too large, stopped or cannot be had.
        """

    async def read_text(self, attachment: InboundAttachment) -> str:
        """Fetch a UTF-8 file and pass its text through the `sanitizer` and `prompt_guardian` stages.

        For audio, the text is the platform's transcript or a `file_filter` layer's. Raises as
        `read_attachment` does, and `AttachmentRefused` if a layer stops the text or audio has no transcript.
        """
