"""The channel's hooks."""

import functools
import io
import re
from collections import deque
from collections.abc import Sequence
from contextlib import AsyncExitStack

import anyio
import discord
import httpx2

from channel_router_discord._clicks import Clicks, buttons
from channel_router_discord._client import Client, private_logs
from channel_router_discord._config import Config
from channel_router_discord._errors import MISSING_INTENT, discord_errors
from channel_router_discord._inbound import CLICK, Bot, Chat, all_files, as_quote
from channel_router_discord._reader import Reader
from channel_router_discord._receiver import Receiver, chat_in
from channel_sdk import (
    Attachment,
    AttachmentRefused,
    ChannelMessage,
    Choice,
    Emit,
    FatalError,
    Host,
    InboundAttachment,
    Json,
    PermanentError,
    Quote,
    hookimpl,
)
from channel_sdk.http import download, trusted_url

#: Seconds that Discord gets to answer the closing of the Gateway.
CLOSE_SECONDS = 2
#: Answered messages that are remembered, so that only an answer's first piece quotes its question.
MAX_ANSWERED = 1_000
#: Characters in the key by which Discord knows a repeated send.
NONCE_LENGTH = 25

_FILE_ORIGINS = ("https://cdn.discordapp.com", "https://media.discordapp.net")
_MAY_NOT_QUOTE = 160_002
_UNKNOWN_MESSAGE = 10_008


class Discord:
    _client: Client
    _bot: Bot

    def __init__(self, config: Config, host: Host) -> None:
        self._config = config
        self._host = host
        self._opened = AsyncExitStack()
        self._answered: deque[str] = deque(maxlen=MAX_ANSWERED)

    @hookimpl
    async def start(self) -> None:
        self._opened.enter_context(private_logs())
        self._client = Client(self._config.api_url, self._host)
        self._opened.push_async_callback(self._close_client)
        try:
            with discord_errors():
                await self._client.login(self._config.token.reveal())
        except PermanentError as error:
            raise FatalError(f"{error}: check `api_url`") from None
        flags = self._client.application_flags
        if not (flags.gateway_message_content or flags.gateway_message_content_limited):
            raise FatalError(MISSING_INTENT)
        assert self._client.user
        self._bot = Bot(str(self._client.user.id), self._client.user.name)

    @hookimpl
    async def stop(self) -> None:
        await self._opened.aclose()

    @hookimpl
    async def run(self, emit: Emit) -> None:
        client, bot, host = self._client, self._bot, self._host
        async with anyio.create_task_group() as tasks:
            take_click = await tasks.start(Clicks(client, bot, host, emit).run)
            await Receiver(client, bot, host, emit, Reader(bot, host), take_click).run()

    @hookimpl
    async def send_message(
        self,
        chat_id: str,
        text: str,
        thread_id: str | None,
        reply_to: ChannelMessage | None,
        idempotency_key: str,
        choices: Sequence[Choice],
    ) -> str:
        channel = self._channel(chat_id, thread_id)
        send = functools.partial(channel.send, text, nonce=_nonce(idempotency_key), suppress_embeds=True)
        if choices:
            send = functools.partial(send, view=buttons(choices))
        quoted_id = reply_to.id if reply_to and reply_to.is_group else None
        with discord_errors():
            if not quoted_id or quoted_id.startswith(CLICK) or quoted_id in self._answered:
                return str((await send()).id)
            question = channel.get_partial_message(_checked_id(quoted_id))
            try:
                sent = await send(reference=question.to_reference(fail_if_not_exists=False))
            except discord.HTTPException as error:
                if error.code != _MAY_NOT_QUOTE:
                    raise
                sent = await send()
        self._answered.append(quoted_id)
        return str(sent.id)

    @hookimpl
    async def send_attachment(
        self, chat_id: str, attachment: Attachment, thread_id: str | None, idempotency_key: str
    ) -> str:
        file = discord.File(io.BytesIO(attachment.data), attachment.filename)
        with discord_errors():
            sent = await self._channel(chat_id, thread_id).send(file=file, nonce=_nonce(idempotency_key))
        return str(sent.id)

    @hookimpl
    async def edit_message(self, chat_id: str, message_id: str, text: str, thread_id: str | None) -> None:
        message = self._channel(chat_id, thread_id).get_partial_message(_checked_id(message_id))
        with discord_errors():
            await message.edit(content=text)

    @hookimpl
    async def remove_choices(self, chat_id: str, message_id: str, thread_id: str | None) -> None:
        message = self._channel(chat_id, thread_id).get_partial_message(_checked_id(message_id))
        with discord_errors():
            # The library adds the client's `allowed_mentions` only to an edit of the text.
            await message.edit(view=None, allowed_mentions=discord.AllowedMentions.none())

    @hookimpl
    async def send_typing(self, chat_id: str, thread_id: str | None) -> None:
        with discord_errors():
            await self._channel(chat_id, thread_id).typing()

    @hookimpl
    async def fetch_attachment(
        self, attachment: InboundAttachment, message: ChannelMessage, max_bytes: int
    ) -> bytes:
        ref = attachment.ref
        if isinstance(ref, str):  # a job that 0.2.0 stored has the file's id alone
            ref = [message.thread_id or message.chat_id, message.id or "", ref]
        channel_id, message_id, file_id = ref
        # A file's address expires, so the message is asked for a new one.
        fresh = await self._get_message(channel_id, message_id)
        addresses = {file["id"]: file["url"] for file in all_files(fresh)} if fresh else {}
        if file_id not in addresses:
            raise AttachmentRefused("the file, or its message, was deleted")
        url = trusted_url(addresses[file_id], (*_FILE_ORIGINS, self._config.api_url), "Discord's own hosts")
        async with httpx2.AsyncClient(timeout=30) as client:
            return await download(client, url, max_bytes)

    @hookimpl
    async def fetch_message(self, chat_id: str, message_id: str, message: ChannelMessage) -> Quote | None:
        # A forum post is its own thread's first message.
        if message_id == (message.replaces or message.id):
            return None
        channel_id = message.thread_id or chat_id
        # A thread has the id of its first message, which only a forum keeps inside the thread.
        holder = self._client.get_channel(_checked_id(chat_id))
        if message_id == message.thread_id and not isinstance(holder, discord.ForumChannel):
            channel_id = chat_id
        if not (found := await self._get_message(channel_id, message_id)):
            return None
        guild_id = message.metadata.get("workspace_id")
        chat = chat_in(self._client, guild_id, chat_id, message.thread_id) if guild_id else Chat(chat_id)
        return as_quote(found, chat, self._bot)

    async def _get_message(self, channel_id: str, message_id: str) -> Json:
        """Return None if there is no such message."""
        with discord_errors():
            try:
                return await self._client.http.get_message(_checked_id(channel_id), _checked_id(message_id))
            except discord.NotFound as error:
                if error.code != _UNKNOWN_MESSAGE:
                    raise
                return None

    def _channel(self, chat_id: str, thread_id: str | None) -> discord.PartialMessageable:
        # To Discord, a thread is a channel of its own.
        return self._client.get_partial_messageable(_checked_id(thread_id or chat_id))

    async def _close_client(self) -> None:
        with anyio.move_on_after(CLOSE_SECONDS):
            await self._client.close()
        await self._client.http.close()


def _checked_id(identifier: str) -> int:
    if not re.fullmatch(r"[0-9]{1,20}", identifier):
        raise PermanentError(f"{identifier!r} is not a Discord id, which has only digits")
    return int(identifier)


def _nonce(idempotency_key: str) -> str:
    return idempotency_key.replace("-", "")[:NONCE_LENGTH]
