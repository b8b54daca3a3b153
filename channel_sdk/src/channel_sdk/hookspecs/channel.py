"""Hooks of a channel.

A channel needs `send_message`, and `run` or `handle_webhook`. Sends run one at a time in each chat, with 60 s
each, or 300 s for a file. The rules for sends:

- `TemporaryError(message, retry_after=None)`, a time-out or an unknown error is retried, after `retry_after`
  seconds or with backoff.
- `PermanentError`, as for a chat that does not exist, marks the rest of the reply as failed.
- `FatalError` stops the channel until its settings are fixed.

Notes:

Sends and edits run beside `run`, and concurrently for different chats. A chat's threads and streamed replies
all count as that one chat.

Retries go on for up to `router.send_retry_seconds`, and the chat's later sends wait. `channel-router outbox`
lists the failed pieces. After a `FatalError` the send stays pending.
"""

from collections.abc import Sequence
from typing import Protocol

from channel_sdk._manifests import ReplyLimits
from channel_sdk._messages import Attachment, ChannelMessage, Emit, InboundAttachment, Quote
from channel_sdk._questions import Choice
from channel_sdk._webhooks import WebhookRequest, WebhookResponse
from channel_sdk.hookspecs import hookspec
from channel_sdk.hookspecs.instance import InstanceHooks


class ChannelHooks(InstanceHooks, Protocol):
    """A channel's hooks. A capability is the presence of its hook.

    :param emit: `await emit(*messages, values=None, ttl=None)` stores up to 1,000 `InboundMessage`s in one
        commit with `values`, which are `host.storage` entries such as a cursor. Acknowledge messages only
        after it returns.
    :param chat_id: The chat.
    :param thread_id: Its thread.
    :param text: The piece, rendered and within the limit.
    :param plain_text: The same without markup, if the dialect supplies it.
    :param reply_to: The message being answered, for its ids and `metadata`.
    :param idempotency_key: A UUID that is the same in each retry.
    :param choices: Up to 3 buttons under a question's last piece.
    :param message_id: What `send_message` returned.
    """

    @hookspec
    async def run(self, emit: Emit) -> None:
        """Receive messages until cancelled.

        Called after `start`, on the node with the lease. On failure the channel is created afresh with
        backoff, except after `FatalError`.

        The backoff is up to 5 minutes, or a longer `retry_after`. Other channels go on. If this returns, the
        channel receives no more, and goes on sending. `emit` waits while the store fails or the channel is
        full.
        """

    @hookspec
    async def handle_webhook(self, request: WebhookRequest, emit: Emit) -> WebhookResponse:
        """Verify the signature, then emit the messages, within 15 s. Let a `TemporaryError` from `emit` pass.

        Called for each GET or POST to `/webhooks/CHANNEL_ID`, on any node. On failure the caller gets a 503.

        `emit` raises that error where in `run` it would wait. A `FatalError` also stops the channel. The
        listener needs the router's extra `webhooks`.

        :param request: The raw, unauthenticated request.
        """

    @hookspec
    async def send_message(
        self,
        chat_id: str,
        text: str,
        plain_text: str | None,
        thread_id: str | None,
        reply_to: ChannelMessage | None,
        idempotency_key: str,
        choices: Sequence[Choice],
    ) -> str | None:
        """Required. Send one piece, and return the platform's id for it, if any.

        A channel has buttons if it takes `choices`. Emit a click as a message from whoever clicked, in the
        question's chat and thread, with the choice's `text` as `content`, an `id` of its own, and
        `mentions_bot`.

        Called for each piece, in order. On failure the rules for sends apply.

        `reply_to` comes without its text, files or quotes. If the message was an edit, it has the original's
        `id`.

        A question's text also says what to type, so where a chat cannot show buttons, send the text alone. If
        less text fits with buttons than without, declare `max_length_with_choices`.

        The gate decides who may answer. In a click's message:

        - `content` is exactly the choice's `text`. Put that into the button's payload, so that any node can
          read it after a restart.
        - `sender_id` is whoever clicked, as the platform vouches for it.
        - `chat_id`, `thread_id` and `is_group` are the question's.
        - `id` is the click's own, since a second click with the question's id would be dropped as a
          duplicate.
        - `mentions_bot` is True, so that a person who may not answer is told, and `quoted` is None.
        """

    @hookspec
    async def send_messages(
        self,
        chat_id: str,
        texts: Sequence[str],
        thread_id: str | None,
        reply_to: ChannelMessage | None,
        idempotency_key: str,
        choices: Sequence[Choice],
    ) -> Sequence[str] | None:
        """Send a whole reply in one request, and return the ids.

        Called instead of `send_message`, except while streaming. On failure the rules for sends apply.

        This is for platforms that limit the number of sends. A failure counts for all the pieces. `choices`
        go with the last piece, and a channel with this hook has buttons only if this hook takes them.

        :param texts: Up to `max_pieces` pieces.
        """

    @hookspec
    async def send_attachment(
        self,
        chat_id: str,
        attachment: Attachment,
        thread_id: str | None,
        reply_to: ChannelMessage | None,
        idempotency_key: str,
    ) -> str | None:
        """Send a file, and return the message's id.

        Called for files, long questions, and replies over `max_pieces`. On failure the rules for sends apply.

        Without this hook, whoever sends a file gets `AttachmentsUnsupported`. The file has a clean name and
        no caption, since the router has sent that as text.

        :param attachment: A file within `max_attachment_bytes`.
        """

    @hookspec
    async def edit_message(
        self, chat_id: str, message_id: str, text: str, plain_text: str | None, thread_id: str | None
    ) -> None:
        """Replace a sent message's text, so that replies stream. Unchanged text must be no error.

        Called at most every `edit_interval`, and with the final text. On failure streaming ends, or pauses
        for `retry_after`.

        The final edit follows the rules for sends, except that after a `PermanentError` the text goes as a
        new message.
        """

    @hookspec
    async def remove_choices(
        self, chat_id: str, message_id: str, text: str, plain_text: str | None, thread_id: str | None
    ) -> None:
        """Remove a question's buttons, and keep its text.

        Called once it is answered, expired or withdrawn. On failure a warning is logged.

        `text` is the piece as it was sent, for a platform whose edit replaces the whole message. This runs
        beside the chat's sends. It is not retried, and not called after a crash or while the channel is down.
        Buttons that remain approve nothing.
        """

    @hookspec
    async def send_typing(self, chat_id: str, thread_id: str | None, reply_to: ChannelMessage) -> None:
        """Show that the agent is working.

        Called every `typing_interval` during a turn. On failure the error is logged at `DEBUG`.

        It runs beside the chat's sends, and pauses while the turn awaits a confirmation. `reply_to` is the
        message that the agent is working on.
        """

    @hookspec
    async def reply_limits(self, chat_id: str, reply_to: ChannelMessage | None) -> ReplyLimits | None:
        """Return limits that only the running channel knows, within 5 s.

        Called before each reply or file. On failure the manifest's limits apply.

        They also apply while the channel is down.
        """

    @hookspec
    async def fetch_attachment(
        self, attachment: InboundAttachment, message: ChannelMessage, max_bytes: int
    ) -> bytes:
        """Download a received file, perhaps after a restart.

        Called when an agent reads it. On failure the agent gets `AttachmentRefused`.

        :param attachment: The file.
        :param message: The message that has or quotes it.
        :param max_bytes: Past this, stop and raise `AttachmentRefused`.
        """

    @hookspec
    async def fetch_message(self, chat_id: str, message_id: str, message: ChannelMessage) -> Quote | None:
        """Return a message as it now reads, or None, within 5 s.

        Never return one from another chat, which the sender may not be allowed to read.

        Called for a quote that has only an id, or a thread's root. On failure the quote is left out.

        Where the platform cannot be asked, keep a `RecentMessages`.

        It is called only for a request that has passed the stages, and for a root only at the first request
        in the thread. It is not called if the router has the message in a buffer. After a failure the request
        is still answered.

        :param message_id: The sender may have chosen it, so escape it.
        :param message: The request that refers to it.
        """
