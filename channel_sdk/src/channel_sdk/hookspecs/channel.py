"""Hooks of a channel. A capability is the presence of its hook.

A hook that sends raises `TemporaryError` to be called again, `PermanentError` if that is useless, and
`FatalError` to stop the channel. Any other exception counts as temporary. Sends and edits run beside `run`,
one at a time for each chat, over all its threads, and concurrently for different chats.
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
    @hookspec
    async def run(self, emit: Emit) -> None:
        """Receive messages until cancelled. A channel needs this hook or `handle_webhook`.

        If it raises, the channel is stopped, created afresh and started again, with backoff. If it returns,
        the channel has no more to say, and goes on sending.

        :param emit: Returns once the messages are stored, and waits while the store fails or the channel is
            full. Acknowledge a message only afterwards, and pass a cursor as `values`.
        """

    @hookspec
    async def handle_webhook(self, request: WebhookRequest, emit: Emit) -> WebhookResponse:
        """Check the request's signature, then parse it and emit its messages. If this raises, it gets a 503.

        :param request: The raw request.
        :param emit: As in `run`, but it raises `TemporaryError` where that one waits. Let the error pass.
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
        """Required. Send one piece, and return the platform's id for it, if there is one.

        :param chat_id: The chat. One that does not exist is a `PermanentError`.
        :param text: The piece: rendered in the manifest's markup, and within its limit.
        :param plain_text: The same piece without markup, if the dialect supplies that.
        :param thread_id: The thread to send into.
        :param reply_to: The message being answered, with its `metadata` and without its text, files or
            quotes. For an edit, it has the original's id.
        :param idempotency_key: A UUID, the same each time that this piece is tried.
        :param choices: Buttons to put under it, and mostly none. Emit a click as a message with the choice's
            `text` and `mentions_bot`, from whoever clicked.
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
        """Send all the pieces of one reply in one request, in place of `send_message`. Return their ids.

        :param chat_id: The chat.
        :param texts: The pieces, no more than the manifest's `max_pieces`.
        :param thread_id: The thread to send into.
        :param reply_to: As in `send_message`.
        :param idempotency_key: A UUID, the same each time that these pieces are tried.
        :param choices: As in `send_message`, for the last piece.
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
        """Send a file, and return the platform's id for the message, if there is one.

        :param chat_id: The chat.
        :param attachment: Within `max_attachment_bytes`, under a clean name. It has no caption: the router
            sends that as text.
        :param thread_id: The thread to send into.
        :param reply_to: As in `send_message`.
        :param idempotency_key: A UUID, the same each time that this file is tried.
        """

    @hookspec
    async def edit_message(
        self, chat_id: str, message_id: str, text: str, plain_text: str | None, thread_id: str | None
    ) -> None:
        """Replace the text of a sent message, which lets replies stream. The same text again is no error.

        :param chat_id: The chat.
        :param message_id: What `send_message` returned.
        :param text: The new piece.
        :param plain_text: As in `send_message`.
        :param thread_id: The thread that the message is in.
        """

    @hookspec
    async def remove_choices(
        self, chat_id: str, message_id: str, text: str, plain_text: str | None, thread_id: str | None
    ) -> None:
        """Take the buttons off a question that is settled. It runs beside sends; a failure is only logged.

        :param chat_id: The chat.
        :param message_id: What `send_message` returned.
        :param text: The piece as it was sent, which is to stay.
        :param plain_text: As in `send_message`.
        :param thread_id: The thread that the message is in.
        """

    @hookspec
    async def send_typing(self, chat_id: str, thread_id: str | None, reply_to: ChannelMessage) -> None:
        """Show that the agent is working. Repeated every `typing_interval`; a failure is only logged.

        :param chat_id: The chat.
        :param thread_id: The thread.
        :param reply_to: The message that the agent is working on.
        """

    @hookspec
    async def reply_limits(self, chat_id: str, reply_to: ChannelMessage | None) -> ReplyLimits | None:
        """Give limits that only the running channel knows, before a reply is split or a file is queued.

        If this fails, or the channel is down, the manifest's limits hold.

        :param chat_id: The chat that the reply is for.
        :param reply_to: The message being answered.
        """

    @hookspec
    async def fetch_attachment(
        self, attachment: InboundAttachment, message: ChannelMessage, max_bytes: int
    ) -> bytes:
        """Download a file for the agent, perhaps after a restart. If this raises, the agent is refused it.

        :param attachment: A file of the message, or of one of its quotes.
        :param message: The message that it came with.
        :param max_bytes: Stop reading past this, and raise `AttachmentRefused`.
        """

    @hookspec
    async def fetch_message(self, chat_id: str, message_id: str, message: ChannelMessage) -> Quote | None:
        """Look up a quoted message, or a thread's opening one, as it now reads. None: there is no such one.

        Asked only for a request that has passed the stages. If this raises or takes 5 s, the quote is lost.

        :param chat_id: The chat. Never return a message of another, which the sender may not be able to read.
        :param message_id: The quote's `id`, or the `thread_id`. The sender may have chosen it.
        :param message: The request.
        """
