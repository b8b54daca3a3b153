"""Hooks of a security layer: one for each stage, and some that go with a stage.

A stage's hook returns `Allow` or `Stop`. If it raises, times out or returns anything else, the message
is stopped; after `TemporaryError` it is asked again. One object serves all chats concurrently.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol

from channel_sdk._messages import Attachment, ChannelMessage
from channel_sdk._operating import ChannelPolicy
from channel_sdk._questions import Post
from channel_sdk._tools import Approver, ToolCall, ToolVerdict
from channel_sdk._verdicts import Direction, Purpose, Role, Source, TextKind, Verdict
from channel_sdk.hookspecs import hookspec
from channel_sdk.hookspecs.instance import InstanceHooks


class LayerHooks(InstanceHooks, Protocol):
    @hookspec
    async def admit(self, message: ChannelMessage, channel: ChannelPolicy, will_trigger: bool) -> Verdict:
        """For a layer of `user_permissions`: keep a stranger out, beside the allow-lists.

        It is asked before the message is stored, and one that it lets in is put to it again before the
        stages. A `Stop` gives the outcome `not_allowed`, and erases nothing. When a turn that has waited
        starts, and at each tool call, it is asked again, with the sanitized message and `will_trigger` false.

        :param message: The message as it arrived. No layer has cleaned it, or limited its sender's rate.
        :param channel: Whom the operator has let into its channel.
        :param will_trigger: Whether the message would start a turn, and so whether a `Stop.reply` is sent.
        """

    @hookspec
    async def check_rate(
        self,
        message: ChannelMessage,
        role: Role,
        will_trigger: bool,
        purpose: Purpose,
        labels: Mapping[str, str],
    ) -> Verdict:
        """Stage `rate_limiter`. A `Stop` is always silent.

        :param message: The message as it arrived. Count time by `message.time`.
        :param role: The sender's role so far: `user` until `user_permissions` has spoken.
        :param will_trigger: Whether the message, as it now reads, would start a turn.
        :param purpose: What the message is for, so that each kind can have a budget of its own.
        :param labels: What earlier layers said of the message.
        """

    @hookspec
    async def sanitize(
        self,
        message: ChannelMessage,
        role: Role,
        will_trigger: bool,
        labels: Mapping[str, str],
        source: Source,
    ) -> Verdict:
        """Stage `sanitizer`. `Allow` may give new `content`, `sender_name`, `chat_name` and `filenames`.

        :param message: The message, as earlier layers left it.
        :param role: The sender's role so far.
        :param will_trigger: Whether the message, as it now reads, would start a turn.
        :param labels: What earlier layers said of the message.
        :param source: `quote`, `file` or `tool` if `content` is such a text, which is asked about on its own.
        """

    @hookspec
    async def review(
        self,
        message: ChannelMessage,
        context: Sequence[ChannelMessage],
        role: Role,
        will_trigger: bool,
        labels: Mapping[str, str],
        source: Source,
    ) -> Verdict:
        """Stage `prompt_guardian`. `Stop.reply` is the deflection. `Allow` may give `drop_context`.

        It may also give a `chat_name` to use instead.

        :param message: The sanitized message.
        :param context: The buffered messages of its chat or thread, oldest first.
        :param role: The sender's role so far.
        :param will_trigger: Whether the message would start a turn.
        :param labels: What earlier layers said of the message.
        :param source: `quote`, `file` or `tool` if `content` is such a text, which is asked about on its own.
        """

    @hookspec
    async def check_permission(
        self,
        message: ChannelMessage,
        role: Role,
        will_trigger: bool,
        labels: Mapping[str, str],
        source: Source,
    ) -> Verdict:
        """Stage `user_permissions`. `Allow` may give a `role`; of several, the lowest wins.

        It is asked again about the same message when a turn that has waited starts, and at each tool call.

        :param message: The sanitized message.
        :param role: The sender's role so far.
        :param will_trigger: Whether the message would start a turn, and so whether a `Stop.reply` is sent.
        :param labels: What earlier layers said of the message.
        :param source: `quote` if `sender_id` is a quote's author. Then change nothing: only a block counts.
        """

    @hookspec
    async def process_reply(
        self,
        message: ChannelMessage,
        role: Role,
        will_trigger: bool,
        labels: Mapping[str, str],
        sanitized: str,
    ) -> Verdict:
        """Stage `permission_gate`. `Stop` means that the gate took the message; its reply is always sent.

        :param message: The sanitized message, but with its text as it was typed, so that masking breaks no
            code. Any mention of the bot, and characters that cannot be seen, are removed.
        :param role: The sender's role.
        :param will_trigger: Whether the message would otherwise start a turn.
        :param labels: What earlier layers said of the message.
        :param sanitized: Its text as the sanitizer left it, for a gate that keeps or passes on text.
        """

    @hookspec
    async def is_answer(self, message: ChannelMessage) -> bool:
        """For a gate: whether the message would answer an open question. This must change nothing.

        Asked before the rate limiter, while a question is open on the channel. Anything but True means no.

        :param message: The message as it arrived, with its text as `process_reply` is given it.
        """

    @hookspec
    async def ask_confirmation(
        self, question: str, message: ChannelMessage, role: Role, post: Post, approver: Approver | None
    ) -> bool:
        """Put a turn's question to the chat, and wait for the answer that `process_reply` will see.

        The layer's `timeout` does not apply, so keep one of your own. Anything but True means no.

        :param question: What the agent asks, unchecked.
        :param message: The message that triggered the turn.
        :param role: Its sender's role.
        :param post: Queues plain text for that chat, or for another. It sends nothing and returns False if
            any part of the text would be hidden, changed or cut. The chat is told why after the gate's no.
        :param approver: Who must answer, if `tool_policy` says. A gate that does not take this is then not
            asked, and the answer is no.
        """

    @hookspec
    async def review_tool(
        self, call: ToolCall, message: ChannelMessage, role: Role, labels: Mapping[str, str], tainted: bool
    ) -> ToolVerdict:
        """Stage `tool_policy`. `Stop` beats `Ask`, which beats `Allow`, and the strictest approver wins.

        After a failure, the call is refused. `Stop.reply` goes to the chat.

        :param call: What the agent wants to run. The model may have chosen all of it.
        :param message: The message that triggered the turn.
        :param role: Its sender's role now, and no higher than when the turn started.
        :param labels: The turn's labels so far.
        :param tainted: Whether the session holds text that this sender did not type.
        """

    @hookspec
    async def describe_tool(self, name: str, kind: str) -> str:
        """For a layer of `tool_policy`: say in a line how it treats a tool's calls, for `check --connect`.

        :param name: The tool, as in `ToolCall`.
        :param kind: Its kind.
        """

    @hookspec
    async def filter_response(
        self,
        text: str,
        channel_id: str,
        chat_id: str,
        is_group: bool,
        reply_to: ChannelMessage | None,
        role: Role,
        labels: Mapping[str, str],
        kind: TextKind,
    ) -> Verdict:
        """Stage `output_filter`. `Allow` may give new `content`. After a `Stop`, the text is not sent.

        :param text: A whole reply, caption, file name or notice, without internal tags and not yet split.
        :param channel_id: The channel that it leaves by.
        :param chat_id: The chat that it is for.
        :param is_group: Whether that is a group. True if the router cannot tell.
        :param reply_to: The sanitized message that it answers, or None.
        :param role: The role of that message's sender, or `user` if there is none.
        :param labels: What the layers said of that message.
        :param kind: What the text is.
        """

    @hookspec
    async def filter_partial(
        self,
        text: str,
        channel_id: str,
        chat_id: str,
        is_group: bool,
        reply_to: ChannelMessage | None,
        role: Role,
        labels: Mapping[str, str],
        kind: TextKind,
    ) -> Verdict:
        """Judge a reply that is still growing. A channel streams only if all its output filters have this.

        Give as `content` what is safe to show however the text goes on. A `Stop` ends the streaming.

        :param text: The whole reply so far.
        :param channel_id: The channel that it leaves by.
        :param chat_id: The chat that it is for.
        :param is_group: Whether that is a group.
        :param reply_to: The sanitized message that it answers, or None.
        :param role: The role of that message's sender, or `user` if there is none.
        :param labels: What the layers said of that message.
        :param kind: Always `reply`.
        """

    @hookspec
    async def filter_file(
        self,
        attachment: Attachment,
        direction: Direction,
        channel_id: str,
        chat_id: str,
        is_group: bool,
        message: ChannelMessage | None,
        role: Role,
        labels: Mapping[str, str],
    ) -> Verdict:
        """Stage `file_filter`. `Allow` may give another `attachment`. After a `Stop`, the file is refused.

        `Stop.reply` goes to the chat, and the agent gets `AttachmentRefused` with the reason.

        :param attachment: The file, as earlier layers left it. Its name and type are only claims.
        :param direction: `in` when an agent reads it, and `out` when it is to be sent.
        :param channel_id: The channel that it came by or leaves by.
        :param chat_id: Its chat.
        :param is_group: Whether that is a group. True if the router cannot tell.
        :param message: The sanitized message that it came with, or that it answers. None if there is none.
        :param role: The role of the sender who triggered the turn, or `user` if there is no turn.
        :param labels: The turn's labels so far.
        """

    @hookspec
    async def describe_stored_channels(self) -> Mapping[str, str]:
        """Say in a few words what this layer has stored for each channel, by its id. Change nothing.

        The operator is shown those of channels that are not configured, as in "2 roles (1 blocked, 1 user)".
        """

    @hookspec
    async def forget_channel(self, channel_id: str) -> None:
        """Delete what this layer has stored for a channel, because the operator drops it.

        :param channel_id: A channel that is not configured. The layer may have nothing for it.
        """
