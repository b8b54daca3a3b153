"""The channel's hooks."""

import re
from contextlib import AsyncExitStack

import httpx2

from channel_router_twitch._config import Config
from channel_router_twitch._helix import Helix
from channel_router_twitch._inbound import THREAD_ROOT, WHISPER_PREFIX
from channel_router_twitch._receiver import Receiver
from channel_router_twitch._sender import (
    MAX_ANSWERING_WHISPER_LENGTH,
    MAX_LENGTH,
    REPLY_PREFIX_LENGTH,
    Sender,
)
from channel_router_twitch._tokens import Tokens
from channel_sdk import ChannelMessage, Emit, FatalError, Host, PermanentError, ReplyLimits, hookimpl

CALL_SECONDS = 10


class Twitch:
    _chats: dict[str, str]
    _sender: Sender
    _receiver: Receiver

    def __init__(self, config: Config, host: Host) -> None:
        self._config = config
        self._host = host
        self._opened = AsyncExitStack()

    @hookimpl
    async def start(self) -> None:
        config, host = self._config, self._host
        client = await self._opened.enter_async_context(httpx2.AsyncClient(timeout=CALL_SECONDS))
        tokens = Tokens(config, client, host)
        self._opened.push_async_callback(tokens.access.save)
        helix = Helix(config, client, tokens.access)
        bot_id = await tokens.validate()
        self._chats = await self._find_chats(helix)
        self._sender = Sender(helix, bot_id, host)
        self._receiver = Receiver(config, host, helix, tokens, bot_id, self._chats)

    async def _find_chats(self, helix: Helix) -> dict[str, str]:
        logins = {login.lower() for login in self._config.rooms}
        try:
            chats = await helix.find_chats(sorted(logins))
        except PermanentError as error:
            raise FatalError(f"{error}: check `rooms` and `api_url`") from None
        if unknown := logins - set(chats.values()):
            text = f"Twitch has no channel named {', '.join(sorted(unknown))}: fix `rooms`"
            # One streamer's new name must not silence the bot in the other chats.
            if not chats:
                raise FatalError(text)
            self._host.logger.error("%s", text)
        return chats

    @hookimpl
    async def stop(self) -> None:
        await self._opened.aclose()

    @hookimpl
    async def run(self, emit: Emit) -> None:
        await self._receiver.run(emit)

    @hookimpl
    async def reply_limits(self, chat_id: str, reply_to: ChannelMessage | None) -> ReplyLimits | None:
        if chat_id.startswith(WHISPER_PREFIX):
            return ReplyLimits(MAX_ANSWERING_WHISPER_LENGTH) if reply_to else None
        return ReplyLimits(MAX_LENGTH - REPLY_PREFIX_LENGTH)

    @hookimpl
    async def send_message(
        self, chat_id: str, text: str, thread_id: str | None, reply_to: ChannelMessage | None
    ) -> str | None:
        if chat_id.startswith(WHISPER_PREFIX):
            if not self._config.whispers:
                raise PermanentError("whispers are off: set `whispers = true`")
            if not re.fullmatch(r"[0-9]{1,20}", user_id := chat_id.removeprefix(WHISPER_PREFIX)):
                raise PermanentError(f"{user_id!r:.100} is not the id of a Twitch user, which is a number")
            await self._sender.whisper(user_id, text)
            return None
        # A person's id, given for a DM, would otherwise reach their public chat.
        if chat_id not in self._chats:
            raise PermanentError(
                f"{chat_id!r} is not the id of one of `rooms`; for a whisper, use '{WHISPER_PREFIX}ID'"
            )
        if thread_id and not re.fullmatch(r"[0-9A-Za-z-]{1,64}", thread_id):
            raise PermanentError(f"{thread_id!r:.100} is not the id of a Twitch message")
        try:
            return await self._sender.chat(chat_id, text, reply_to.id if reply_to else thread_id)
        except PermanentError as error:
            # Once a thread's first message is deleted, none of the others takes a reply.
            if reply_to and THREAD_ROOT in reply_to.metadata and "cannot be replied to" in str(error):
                return await self._sender.chat(chat_id, text, None)
            raise
