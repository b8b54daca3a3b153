"""One request to an agent."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from channel_sdk._messages import Attachment, ChannelMessage, InboundAttachment
from channel_sdk._tools import ToolCall
from channel_sdk._verdicts import Role


class Turn(Protocol):
    """What `respond` is given. Its methods work until `respond` returns.

    An agent with tools asks before each call, runs exactly `call.arguments`, once, and screens the result.
    The router cannot stop an agent that does not ask. It tells the chat nothing of a plain no, so tell the
    model:

        call = ToolCall("files.write", arguments, kind="edit")
        if not await turn.authorize(call):
            return "The call was refused."
        result = await turn.screen(await write_file(**call.arguments))
        return "The result was withheld." if result is None else result
    """

    @property
    def id(self) -> str:
        """Stays the same when the turn runs again after a crash."""

    @property
    def prompt(self) -> str:
        """A DM's text, or XML for a group or a quote."""

    @property
    def message(self) -> ChannelMessage:
        """The message that triggered, or several of one sender joined. Its `quotes` are screened."""

    @property
    def context(self) -> Sequence[ChannelMessage]:
        """The buffered messages before it. They come oldest first, and their `quotes` are screened."""

    @property
    def session_id(self) -> str:
        """One for each conversation, until `/new`. It survives a restart."""

    @property
    def role(self) -> Role:
        """The sender's role when the turn starts."""

    @property
    def labels(self) -> Mapping[str, str]:
        """The layers' labels so far. They are of `message`, and of the files read or sent."""

    @property
    def internal_tags(self) -> Sequence[str]:
        """The tags that are removed from the reply. Pass them to `channel_sdk.tags`."""

    async def confirm(self, question: str) -> bool:
        """Ask in the chat, and return True only for a valid yes.

        The agent's time-out is paused meanwhile. A yes marks a side effect before this returns. Without
        `await`, testing the result for truth raises `TypeError`.
        """

    async def authorize(self, call: ToolCall) -> bool:
        """Whether a `ToolCall` may run, by `tool_policy` and perhaps a person's yes.

        Run exactly `call.arguments`, once, and only after True. The agent's time-out is paused meanwhile.
        True taints the session, and marks a side effect unless the kind is `read`. It is False outside a
        running turn, and if `call.arguments` was changed meanwhile. Without `await`, testing the result for
        truth raises `TypeError`.
        """

    async def screen(self, text: str) -> str | None:
        """Return a tool's result as the layers leave it, or None if stopped.

        It passes the stages `sanitizer` and `prompt_guardian`, and taints the session.
        """

    async def mark_tainted(self) -> None:
        """Taint the session, for outside text that came by neither `authorize` nor `screen`.

        That is text which the asker did not type, such as a page that the agent looked up.
        """

    async def report_unasked(self, call: ToolCall) -> None:
        """Record a call that ran without `authorize`. It has the same effects as a True from that."""

    async def mark_side_effect(self) -> None:
        """Never run this turn again."""

    def report_usage(self, input_tokens: int, output_tokens: int) -> None:
        """Count one model request's tokens. They are added to the turn's and the day's counts.

        Call it after each request, so that a turn which then fails is counted too. It is not awaited, and may
        be called from a thread. Anything but whole numbers from 0 to 1,000,000,000 raises `ValueError`.
        """

    async def stream(self, text: str) -> None:
        """Add to the reply so far, which a channel that can edit shows as it grows.

        What `respond` returns is the final text. If it returns None, all that was streamed is.
        """

    async def notify(self, text: str) -> bool:
        """Send plain text as a separate message, up to 20 times. It stands however the turn ends.

        It passes the output filter and loses its internal tags' blocks. The streamed reply stays in one
        piece, and follows it unless it is already showing. Returns False if the text is not sent: it is blank
        or withheld, the outbox cannot take it, or the turn has used its 20 calls.
        """

    async def send_attachment(self, attachment: Attachment) -> None:
        """Send a file. It is queued after any text streamed so far, and before the rest.

        It passes the stage `file_filter`. Raises `AttachmentsUnsupported` or `AttachmentRefused`.
        """

    async def read_attachment(self, attachment: InboundAttachment) -> Attachment:
        """Fetch a received file. It is one of `message`, `context` or their quotes.

        It passes the stage `file_filter`. Raises `AttachmentsUnsupported`, or `AttachmentRefused` if it is
        too large, is stopped or cannot be fetched.
        """

    async def read_text(self, attachment: InboundAttachment) -> str:
        """Fetch a file's text, or a voice note's transcript, screened.

        The file is read as UTF-8, with U+FFFD for bad bytes. A transcript is the platform's or a
        `file_filter` layer's. The text passes the stages `sanitizer` and `prompt_guardian`. Raises as
        `read_attachment` does, and `AttachmentRefused` if a layer stops the text or audio has no transcript.
        """
