"""Hooks of a security layer: one for each stage, and some that go with a stage.

A layer needs at least one stage's hook, and acts only in the stages that list it. All chats call one instance
concurrently. The rules for stages:

- The hook returns `Allow()` or `Stop(reason, reply=None)`, and the first `Stop` wins. `reply` is plain text
  for the chat.
- `TemporaryError` is retried for up to `router.layer_retry_seconds`.
- Any other error, a time-out (10 s) or an invalid verdict stops the message silently, as `layer_failed`.
- With `enforce = false` (shadow mode), verdicts and failures are only recorded. No layer sees what an
  earlier one stopped.

Labels, as in `Allow(labels={"pii": "email"})`, reach later layers, `turn.labels` and `why`, but never the
prompt. Labels, warnings and reasons are recorded, so they must not quote the message.

Notes:

One `[layers.NAME]` table is one instance. Retries end when the message is `layer_retry_seconds` old, and the
chat's later messages wait meanwhile. A verdict is invalid if it sets a field that its stage may not. A layer
that fails stays in force.

Labels:

- Any stage but `output_filter` and `tool_policy` may give up to 32, each with a name and a value of up to 200
  characters. Of two with one name, the later counts.
- They are stored with the turn. It has those of its messages and their quotes, with different values of one
  name joined by ", ". Buffered messages pass none on.
- Those given to a file, to its text in `read_text`, or to a tool's result in `screen`, join the turn's.
- When `user_permissions` is asked again, its new labels replace all its earlier ones.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol

from channel_sdk._audit import ChannelPolicy
from channel_sdk._messages import Attachment, ChannelMessage
from channel_sdk._questions import Post
from channel_sdk._tools import Approver, ToolCall, ToolVerdict
from channel_sdk._verdicts import Direction, Purpose, Role, Source, TextKind, Verdict
from channel_sdk.hookspecs import hookspec
from channel_sdk.hookspecs.instance import InstanceHooks


class LayerHooks(InstanceHooks, Protocol):
    """A layer's hooks.

    `role` is `user` until `user_permissions` has answered, and where no sender is known. With `will_trigger`
    false, a costly layer can skip the message. `labels` is read-only. In a tool, file or output hook it has
    the labels of the turn so far, or of the message being answered.

    :param message: The message, as earlier layers left it, or the one that triggered the turn.
    :param role: Its sender's role so far.
    :param will_trigger: Whether it would start a turn. If not, a `Stop`'s reply is not sent.
    :param labels: The labels so far.
    :param source: `message`, or the `quote`, `file` or `tool` text that `message` stands for.
    :param channel_id: The channel.
    :param chat_id: The chat.
    :param is_group: True for a group, or if unknown.
    :param text: The whole outgoing text, before splitting.
    :param kind: `reply`, `notice`, `question`, `caption` or `filename`.
    :param reply_to: The message that it answers.
    """

    @hookspec
    async def admit(self, message: ChannelMessage, channel: ChannelPolicy, will_trigger: bool) -> Verdict:
        """For `user_permissions`: stop a stranger before the stages run.

        A `Stop` gives the outcome `not_allowed`. No rate limiter has run, so limit your own replies, and
        cache what you look up.

        Called after the allow-lists, with the raw message, and again with `check_permission`'s rechecks. On
        failure the rules for stages apply.

        A stranger who is stopped here spends no rate limit. A `Stop` erases nothing, unless it has
        `is_block`, which gives the outcome `blocked`.

        Until this has let a sender into a chat, it is also called before each of their messages is stored.
        The adapter waits up to 1 s for that answer, and after a failure the message is stored. A recheck has
        the sanitized message, and `will_trigger` is false.

        :param channel: The channel's allow-lists.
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
        """Stage `rate_limiter`. A `Stop` gives `rate_limited`, and is silent. Count time by `message.time`.

        Called first, with the raw message. On failure the rules for stages apply.

        This sees each new message that the allow-lists and `admit` let in. It is called again if the
        sanitizer turns a background message into something else. `Purpose` defines each purpose.

        :param purpose: `request`, `talk`, `command`, `stop` or `answer`. Give each its own budget.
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
        """Stage `sanitizer`. `Allow` may set `content`, `sender_name`, `chat_name` and `filenames`.

        A `Stop`, or blank content with no file or quote, gives `rejected`. Leave `message.quoted` alone, and
        let a forward with no words of its own pass.

        Called second, and separately for each quote, file text and tool result. On failure the rules for
        stages apply.

        It is called for each part of a batch, each quote, a file's text in `turn.read_text`, and a tool's
        result in `turn.screen`. A quote has its author as the sender, and a tool's result has the turn's
        sender.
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
        """Stage `prompt_guardian`. A `Stop` gives `deflected`, and its reply is the deflection.

        `Allow` may set `chat_name`, and `drop_context`, the messages of `context` to leave out.

        Called third, and separately for each quote, file text and tool result. On failure the rules for
        stages apply.

        The sources are as in `sanitize`, but a quote has the `sender_id` of whoever quotes it, so that nobody
        can get its author blamed. This is also called for the whole of a joined or changed turn
        (docs/conversations.md#bursts).

        :param context: The buffered messages, oldest first.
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
        """Stage `user_permissions`. `Allow` may set `role`, and the lowest wins.

        A `Stop` gives `blocked`. With `is_block`, or the role `blocked`, what the sender said is erased too.
        If `source` is `quote`, change nothing.

        Called fourth, for each quote's author, and to recheck a waiting turn or a tool call. On failure the
        rules for stages apply.

        Any `Stop` takes the sender's messages out of the buffers. A block erases the rest
        (docs/routing.md#erasing).

        If `source` is `quote`, the sender is a quote's author. Only a block or a failure counts then, and
        removes the quote. A recheck has the same message, and comes when a turn that has waited starts, and
        at each tool call.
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
        """Stage `permission_gate`. A `Stop` takes the message as an answer, and gives `consumed`.

        Its reply is always sent. `message` has the text as typed, less any mention of the bot.

        Called fifth, even while turns run. On failure the rules for stages apply.

        The text is as typed so that masking breaks no code. Invisible characters are removed.

        This comes before chat commands, and the gate whose `is_answer` says yes comes first. A gate with a
        question open in another chat is given that chat's answers too, or all its messages if it has no
        `is_answer`.

        :param sanitized: The sanitized text. Store or pass on only this.
        """

    @hookspec
    async def is_answer(self, message: ChannelMessage) -> bool:
        """For a gate: say whether the raw message answers an open question, and change nothing.

        Then a used-up rate limit does not drop it.

        Called before the stages, while a question is open. On failure it counts as False.

        The text is as in `process_reply`. Anything but True means no, and an error is logged. After a no,
        this is called again if the sanitizer changes the text.
        """

    @hookspec
    async def ask_confirmation(
        self, question: str, message: ChannelMessage, role: Role, post: Post, approver: Approver | None
    ) -> bool:
        """For a gate: ask the chat, and wait for `process_reply` to see the answer.

        The layer's `timeout` does not apply, so keep your own. A yes needs True from every gate with this
        hook.

        Called by `turn.confirm`, and after an `Ask`. On failure the answer is no.

        It is called for each enforced layer of `permission_gate`, and with none the answer is no. It is also
        no for anything but True, and when the hook is cancelled: by `/stop`, at shutdown, or because a reload
        or a setter replaces the gate.

        `question` is the agent's, or the router's wording of a tool call. If `post` returns False, the router
        tells the chat why. If a gate cannot take the approver, nobody is asked.

        :param question: Unchecked, and perhaps long.
        :param post: `await post(text, choices=(), chat_id=None, short=None)` sends the question. It returns
            False if any of it would be hidden, changed or cut. Then return False.
        :param approver: Who must answer, if `tool_policy` says: `user`, `sender` or `admin`. A gate that does
            not take this then counts as a no.
        """

    @hookspec
    async def review_tool(
        self, call: ToolCall, message: ChannelMessage, role: Role, labels: Mapping[str, str], tainted: bool
    ) -> ToolVerdict:
        """Stage `tool_policy`. `Allow` runs the call, `Ask` asks a person, and `Stop` refuses it.

        The strictest verdict and approver win. With no enforced layer, a person is asked about every call.

        Called by `turn.authorize`. On failure the call is refused.

        `Stop` beats `Ask`, which beats `Allow`. A `Stop`'s reply goes to the chat. A `TemporaryError` is
        first retried.

        `call` is the layer's own copy. Expect any argument to be missing or of any type. `role` is the
        sender's role now, and no higher than when the turn started. This is called again for the same call if
        another taints the session meanwhile, or if the stage's layers are replaced before the call runs.

        :param call: The model may have chosen all of it. Never trust its `title`.
        :param tainted: Whether the session is tainted. Let it only make a verdict stricter.
        """

    @hookspec
    async def describe_tool(self, name: str, kind: str) -> str:
        """For `tool_policy`: say in one line how it treats a tool.

        Called by `check --connect`, for each of `list_tools`. On failure the error is shown.

        `Router.try_connections` calls it too. A layer with `enforce = false` is not asked. Without this hook,
        the layer "decides call by call".

        :param name: The tool.
        :param kind: As in `ToolCall`.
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
        """Stage `output_filter`. `Allow` may set `content`. A `Stop`'s reply replaces the text.

        A question that you change is not asked, and counts as a no.

        Called for each outgoing text. On failure the text is not sent.

        A `TemporaryError` is first retried. A `Stop`'s reply must pass the later filters.

        `text` has lost its internal tags. `reply_to` is as the stages left it, or None for a program's own
        text. `role` is its sender's, but in a group others read the text too.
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
        """Check a growing reply, and set `content` to what is safe however it goes on.

        A channel streams only if every enforced output filter has this hook.

        Called before each streaming update. On failure, or a `Stop`, streaming ends.

        `text` is the whole reply so far, and `kind` is always `reply`. The final text still goes to
        `filter_response`.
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
        """Stage `file_filter`. `Allow` may set `attachment`, the file to use instead.

        Called for each file that is read or sent. On failure, or a `Stop`, the file is refused.

        The new file keeps the caption unless it has its own. After a `Stop`, the agent gets
        `AttachmentRefused` with the reason, and the chat gets the reply. A `TemporaryError` is first retried.

        The callers are `turn.read_attachment`, `turn.read_text` and `send_attachment`. A long reply that
        would go as a file is checked too, and after a `Stop` is cut instead.

        `message` is the sanitized message that the file came with or answers, or None for a program's own
        file. `role` is that of the sender who triggered the turn.

        :param attachment: Its name and media type are only claims.
        :param direction: `in` to the agent, or `out`.
        """

    @hookspec
    async def describe_stored_channels(self) -> Mapping[str, str]:
        """Summarize the layer's stored data by channel id. Change nothing.

        Called at start-up, and by `status`, `check` and `leftovers`. On failure a warning is logged.

        An example is `{"team": "1 role (1 blocked)"}`. The operator is shown those of channels that are not
        configured. The subcommands start the layer for this. After a failure, or 10 s, the layer is skipped.
        """

    @hookspec
    async def forget_channel(self, channel_id: str) -> None:
        """Delete the layer's data for a channel that is no longer configured.

        Called by `leftovers CONFIG drop`. On failure the command exits 2.

        It runs in the command's process, and can be run again. The layer may have nothing for the channel.
        """
