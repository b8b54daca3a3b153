"""The channel's hooks."""

import io
from contextlib import suppress

from channel_router_matrix._client import Client
from channel_router_matrix._config import Config
from channel_router_matrix._cross_signing import cross_sign
from channel_router_matrix._events import edit_content, file_content, text_content, thread_relation
from channel_router_matrix._history import find_event
from channel_router_matrix._sync import Receiver
from channel_sdk import (
    Attachment,
    ChannelMessage,
    ChannelRouterError,
    Emit,
    Host,
    InboundAttachment,
    Json,
    PermanentError,
    Quote,
    hookimpl,
)

#: Milliseconds that a typing notice lasts: twice the interval at which the router renews it.
TYPING_MILLISECONDS = 8_000


class MatrixChannel:
    def __init__(self, config: Config, host: Host) -> None:
        self._config, self._host = config, host
        self._client = Client(config, host)
        self._receiver = Receiver(self._client, host)
        self._typing_in: set[str] = set()

    @hookimpl
    async def start(self) -> None:
        await self._client.log_in()
        try:
            await cross_sign(self._client, self._config)
        except PermanentError as error:
            self._host.logger.warning(
                "The bot's device is not cross-signed, so some clients will send it no keys and hide its "
                "messages: %s. Log in as %s in Element, get a recovery key under Settings, Encryption, "
                "set it as `recovery_key`, and restart",
                error,
                self._client.user_id,
            )
        await self._receiver.load()

    @hookimpl
    async def stop(self) -> None:
        await self._client.close()

    @hookimpl
    async def run(self, emit: Emit) -> None:
        await self._receiver.run(emit)

    @hookimpl
    async def send_message(
        self,
        chat_id: str,
        text: str,
        plain_text: str | None,
        thread_id: str | None,
        reply_to: ChannelMessage | None,
        idempotency_key: str,
    ) -> str:
        if chat_id in self._typing_in:
            self._typing_in.remove(chat_id)
            with suppress(ChannelRouterError):  # The notice also runs out by itself.
                await self._client.room_typing(chat_id, False)
        content = self._text_content(chat_id, text, plain_text) | thread_relation(thread_id, reply_to)
        return await self._client.send_content(chat_id, content, idempotency_key)

    @hookimpl
    async def edit_message(self, chat_id: str, message_id: str, text: str, plain_text: str | None) -> None:
        content = edit_content(message_id, self._text_content(chat_id, text, plain_text))
        await self._client.send_content(chat_id, content)

    def _text_content(self, chat_id: str, html: str, plain_text: str | None) -> dict[str, Json]:
        notices = self._config.notices
        is_notice = notices == "always" or (notices == "groups" and self._client.is_group(chat_id))
        return text_content(html, plain_text, "m.notice" if is_notice else "m.text")

    @hookimpl
    async def send_typing(self, chat_id: str) -> None:
        if chat_id in self._client.rooms:  # An operator may have mistyped it.
            await self._client.room_typing(chat_id, True, TYPING_MILLISECONDS)
            self._typing_in.add(chat_id)

    @hookimpl
    async def send_attachment(
        self,
        chat_id: str,
        attachment: Attachment,
        thread_id: str | None,
        reply_to: ChannelMessage | None,
        idempotency_key: str,
    ) -> str:
        encrypt = await self._client.is_encrypted(chat_id)
        uploaded, keys = await self._client.upload(
            io.BytesIO(attachment.data),
            attachment.media_type,
            filename=None if encrypt else attachment.filename,  # The homeserver can read this name.
            encrypt=encrypt,
            filesize=len(attachment.data),
        )
        content = file_content(attachment, uploaded.content_uri, keys) | thread_relation(thread_id, reply_to)
        return await self._client.send_content(chat_id, content, idempotency_key)

    @hookimpl
    async def fetch_attachment(self, attachment: InboundAttachment, max_bytes: int) -> bytes:
        return await self._client.download_file(attachment.ref, max_bytes)

    @hookimpl
    async def forget(self, chat_id: str | None) -> str | None:
        count = await self._receiver.forget_room(chat_id) if chat_id else 0
        return f"erased {count:,} of the ids of messages that wait for a key" if count else None

    @hookimpl
    async def fetch_message(self, chat_id: str, message_id: str) -> Quote | None:
        found = await find_event(self._client, chat_id, message_id)
        if found is None or chat_id not in self._client.rooms:
            return None
        return found.as_quote(self._client.describe_room(chat_id))
