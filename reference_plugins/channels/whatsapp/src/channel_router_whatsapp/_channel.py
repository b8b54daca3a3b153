"""The channel's hooks."""

from collections.abc import Sequence
from contextlib import AsyncExitStack

from channel_router_whatsapp._addresses import address_of, forget_number
from channel_router_whatsapp._api import CloudApi
from channel_router_whatsapp._buttons import with_buttons
from channel_router_whatsapp._config import Config
from channel_router_whatsapp._inbound import digits_of
from channel_router_whatsapp._receiver import Receiver
from channel_sdk import (
    Attachment,
    ChannelMessage,
    Choice,
    Emit,
    FatalError,
    Host,
    InboundAttachment,
    InboundMessage,
    Json,
    Pacer,
    PermanentError,
    Quote,
    RecentMessages,
    WebhookRequest,
    WebhookResponse,
    hookimpl,
)


class WhatsApp:
    _api: CloudApi
    _own_number: str

    def __init__(self, config: Config, host: Host) -> None:
        self._config = config
        self._host = host
        self._opened = AsyncExitStack()
        self._recent = RecentMessages()
        self._receiver = Receiver(config, host, self._recent)
        # Meta allows one message in 6 s to a recipient, with bursts, and 80 a second in and out together.
        self._chat_pace = Pacer(20, 120)
        self._number_pace = Pacer(40, 1)

    @hookimpl
    async def start(self) -> None:
        self._api = CloudApi(self._config)
        self._opened.push_async_callback(self._api.close)
        try:
            self._own_number = digits_of(await self._api.own_number())
        except PermanentError as error:
            raise FatalError(
                f"{error}: check `phone_number_id`, which is not the phone number, and `graph_version`"
            ) from None

    @hookimpl
    async def stop(self) -> None:
        await self._opened.aclose()

    @hookimpl
    async def handle_webhook(self, request: WebhookRequest, emit: Emit) -> WebhookResponse:
        return await self._receiver.handle(request, emit)

    @hookimpl
    async def send_message(
        self, chat_id: str, text: str, reply_to: ChannelMessage | None, choices: Sequence[Choice]
    ) -> str | None:
        fields = await self._begin_send(chat_id, reply_to)
        # The Groups API takes no interactive messages.
        if choices and fields["recipient_type"] != "group":
            fields |= {"type": "interactive", "interactive": with_buttons(text, choices)}
        else:
            fields |= {"type": "text", "text": {"body": text, "preview_url": False}}
        return await self._send(chat_id, fields, text)

    @hookimpl
    async def send_attachment(
        self, chat_id: str, attachment: Attachment, reply_to: ChannelMessage | None
    ) -> str | None:
        fields = await self._begin_send(chat_id, reply_to)
        kind, content = await self._api.upload(attachment)
        file = InboundAttachment(
            attachment.filename, attachment.media_type, len(attachment.data), content["id"]
        )
        return await self._send(chat_id, fields | {"type": kind, kind: content}, "", file)

    @hookimpl
    async def send_typing(self, reply_to: ChannelMessage) -> None:
        if reply_to.id and not reply_to.is_group:
            await self._api.show_typing(reply_to.id)

    @hookimpl
    async def fetch_attachment(self, attachment: InboundAttachment, max_bytes: int) -> bytes:
        return await self._api.download(attachment.ref, max_bytes)

    @hookimpl
    async def forget(self, sender_id: str | None, chat_id: str | None) -> str | None:
        await forget_number(self._host, sender_id or chat_id or "")  # A DM has the id of its person.
        count = self._recent.forget(sender_id, chat_id)
        return f"erased {count:,} of the recent messages" if count else None

    @hookimpl
    async def fetch_message(self, chat_id: str, message_id: str) -> Quote | None:
        return self._recent.get(chat_id, message_id)

    async def _begin_send(self, chat_id: str, reply_to: ChannelMessage | None) -> dict[str, Json]:
        """Wait for the chat's turn, and return the fields that every kind of message has."""
        fields: dict[str, Json] = await address_of(self._host, chat_id, reply_to)
        if reply_to and reply_to.id and reply_to.is_group:
            fields["context"] = {"message_id": reply_to.id}
        await self._chat_pace.wait(chat_id)
        await self._number_pace.wait()
        return fields

    async def _send(self, chat_id: str, fields: Json, text: str, *files: InboundAttachment) -> str | None:
        sent = await self._api.send(fields)
        self._recent.add(InboundMessage(chat_id, self._own_number, text, id=sent, attachments=files))
        return sent
