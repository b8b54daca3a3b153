"""The channel's hooks."""

from contextlib import AsyncExitStack

import httpx2

from channel_router_qqbot._api import CALL_SECONDS, Api
from channel_router_qqbot._budget import REPLIES, Budget
from channel_router_qqbot._chats import Chat
from channel_router_qqbot._config import Config
from channel_router_qqbot._gateway import Gateway
from channel_router_qqbot._media import Media
from channel_router_qqbot._quotes import Quotes
from channel_router_qqbot._receiver import Receiver
from channel_router_qqbot._sender import Send, Sender
from channel_router_qqbot._text import unescape
from channel_router_qqbot._webhook import Webhook
from channel_sdk import (
    Attachment,
    ChannelMessage,
    Emit,
    FatalError,
    Host,
    InboundAttachment,
    Json,
    PermanentError,
    Quote,
    RecentMessages,
    ReplyLimits,
    WebhookRequest,
    WebhookResponse,
    hookimpl,
)


class QqBot:
    """All but receiving, which is the same for both transports."""

    _api: Api
    _media: Media
    _quotes: Quotes
    _sender: Sender
    _me: Json

    def __init__(self, config: Config, host: Host) -> None:
        self._config = config
        self._host = host
        self._opened = AsyncExitStack()
        self._recent = RecentMessages()

    @hookimpl
    async def start(self) -> None:
        client = await self._opened.enter_async_context(httpx2.AsyncClient(timeout=CALL_SECONDS))
        self._api = Api(self._config, self._host, client)
        self._media = Media(self._config, self._host, self._api, client)
        try:
            self._me = await self._api.call("GET", "/users/@me")
        except PermanentError as error:
            raise FatalError(f"{error}: check `api_url`") from None
        if "id" not in self._me:
            raise FatalError("the answer does not name the bot: check `api_url`")
        self._quotes = Quotes(self._api, self._me, self._recent)
        self._sender = Sender(self._api, self._host, self._quotes, self._config.active_messages)

    @hookimpl
    async def stop(self) -> None:
        await self._opened.aclose()

    @hookimpl
    async def reply_limits(self, chat_id: str, reply_to: ChannelMessage | None) -> ReplyLimits:
        chat = Chat.parse(chat_id)
        pieces = REPLIES[chat.kind]
        if reply_to and reply_to.id:
            # With no reply left, one active message may still carry it all, as a file.
            pieces = max(1, await Budget(self._host.storage, chat, reply_to.id).left())
        return ReplyLimits(max_pieces=pieces, media_types=("image/*",) if chat.is_in_guild else None)

    @hookimpl
    async def send_message(
        self, chat_id: str, text: str, reply_to: ChannelMessage | None, idempotency_key: str
    ) -> str | None:
        return await self._sender.text(_send(chat_id, reply_to, idempotency_key), unescape(text))

    @hookimpl
    async def send_attachment(
        self, chat_id: str, attachment: Attachment, reply_to: ChannelMessage | None, idempotency_key: str
    ) -> str | None:
        send = _send(chat_id, reply_to, idempotency_key)
        if not send.chat.is_in_guild:
            return await self._sender.uploaded(send, await self._media.upload(send.chat, attachment))
        if not attachment.media_type.startswith("image/"):
            raise PermanentError(f"a QQ guild takes only images, and this file is {attachment.media_type}")
        return await self._sender.guild_image(send, attachment)

    @hookimpl
    async def send_typing(self, chat_id: str, reply_to: ChannelMessage) -> None:
        chat = Chat.parse(chat_id)
        if self._config.typing and chat.kind == "dm" and reply_to.id:
            await self._sender.typing(chat, reply_to.id)

    @hookimpl
    async def fetch_attachment(self, attachment: InboundAttachment, max_bytes: int) -> bytes:
        return await self._media.download(attachment.ref, max_bytes)

    @hookimpl
    async def forget(self, sender_id: str | None, chat_id: str | None) -> str | None:
        count = self._recent.forget(sender_id, chat_id)
        return f"erased {count:,} of the recent messages" if count else None

    @hookimpl
    async def fetch_message(self, chat_id: str, message_id: str) -> Quote | None:
        return await self._quotes.fetch(Chat.parse(chat_id), message_id)

    def _receiver(self, emit: Emit) -> Receiver:
        return Receiver(self._host, self._me, self._quotes, emit)


class GatewayBot(QqBot):
    @hookimpl
    async def run(self, emit: Emit) -> None:
        await Gateway(self._config, self._host, self._api, self._receiver(emit)).run()


class WebhookBot(QqBot):
    def __init__(self, config: Config, host: Host) -> None:
        super().__init__(config, host)
        self._webhook = Webhook(config.app_secret, host)

    @hookimpl
    async def handle_webhook(self, request: WebhookRequest, emit: Emit) -> WebhookResponse:
        return await self._webhook.answer(request, self._receiver(emit))


def _send(chat_id: str, reply_to: ChannelMessage | None, key: str) -> Send:
    return Send(Chat.parse(chat_id), reply_to.id if reply_to else None, key)
