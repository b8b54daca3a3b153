"""Subscribing to chats, and acting on their events."""

from collections import deque
from collections.abc import Mapping
from datetime import datetime, timedelta

import anyio

from channel_router_twitch._config import Config
from channel_router_twitch._eventsub import Session
from channel_router_twitch._helix import Helix
from channel_router_twitch._inbound import read_chat_message, read_whisper
from channel_router_twitch._tokens import Tokens
from channel_sdk import (
    Emit,
    FatalError,
    Host,
    Json,
    Pacer,
    PermanentError,
    Reconnector,
    TemporaryError,
    skipping_unreadable,
)

MESSAGE = "channel.chat.message"
DELETION = "channel.chat.message_delete"
PURGE = "channel.chat.clear_user_messages"
WHISPER = "user.whisper.message"

#: Twitch demands a validation every hour. One that fails is tried again sooner.
VALIDATION_INTERVAL = timedelta(minutes=55)
VALIDATION_RETRY = timedelta(minutes=1)
#: Messages of shared chats that are remembered. Their copies follow at once.
MAX_SHARED_IDS = 1_000


class Receiver:
    def __init__(
        self,
        config: Config,
        host: Host,
        helix: Helix,
        tokens: Tokens,
        bot_id: str,
        chats: Mapping[str, str],
    ) -> None:
        self._config = config
        self._host = host
        self._helix = helix
        self._tokens = tokens
        self._bot_id = bot_id
        self._bots = {login.lower() for login in config.bots}
        self._session = Session(host)
        #: The login of each chat that is not known to be closed to the bot.
        self._chats = dict(chats)
        self._shared_ids: deque[str] = deque(maxlen=MAX_SHARED_IDS)
        self._validate_at = host.now() + VALIDATION_INTERVAL

    async def run(self, emit: Emit) -> None:
        """Raise when the connection fails. Twitch resumes nothing, so a fresh start loses no more."""
        await self._session.open(self._config.eventsub_url)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._subscribe_to_all)
                await self._session.listen(lambda frame: self._take(frame, emit))
        finally:
            await self._session.close()

    async def _subscribe_to_all(self) -> None:
        if self._config.whispers:
            try:
                await self._subscribe(WHISPER)
            except PermanentError as error:
                raise FatalError(f"cannot receive whispers: {error}; or set `whispers = false`") from None
        joins = Pacer(20, 11)
        for chat_id in list(self._chats):
            await joins.wait()
            try:
                for kind in (MESSAGE, DELETION, PURGE):
                    await self._subscribe(kind, broadcaster_user_id=chat_id)
            except PermanentError as error:
                self._give_up(chat_id, str(error))

    async def _subscribe(self, kind: str, **condition: str) -> None:
        subscription = {"type": kind, "version": "1", "condition": {"user_id": self._bot_id, **condition}}
        await Reconnector(self._host, "a subscription").run(lambda: self._request(subscription))

    async def _request(self, subscription: Json) -> None:
        body = subscription | {"transport": {"method": "websocket", "session_id": self._session.id}}
        try:
            await self._helix.call("POST", "eventsub/subscriptions", body=body)
        except PermanentError as error:
            # The socket has just closed or moved, which says nothing against the chat.
            if "session" in str(error):
                raise TemporaryError(str(error)) from None
            raise

    def _give_up(self, chat_id: str, reason: str) -> None:
        if login := self._chats.pop(chat_id, None):
            text = f"cannot read the chat of {login} ({reason}): lift the bot's ban there, or fix `rooms`"
            if not self._chats and not self._config.whispers:
                raise FatalError(text)
            self._host.logger.error("%s", text)

    async def _take(self, frame: Json, emit: Emit) -> None:
        with skipping_unreadable(self._host, "frame"):
            kind = frame["metadata"]["message_type"]
            if kind == "notification":
                await self._take_notification(frame["metadata"], frame["payload"]["event"], emit)
            elif kind == "revocation":
                self._take_revocation(frame["payload"]["subscription"])
            elif kind != "session_keepalive":
                self._host.logger.info("skipped a frame of type %.40r", kind)
        # A live connection has a frame every few seconds, so this needs no timer.
        await self._validate_if_due()

    async def _take_notification(self, metadata: Json, event: Json, emit: Emit) -> None:
        kind, sent_at = metadata["subscription_type"], datetime.fromisoformat(metadata["message_timestamp"])
        if kind == WHISPER:
            await emit(read_whisper(event, sent_at, self._bots))
        elif kind == MESSAGE:
            if event["chatter_user_id"] != self._bot_id and not self._is_copy(event):
                await emit(read_chat_message(event, sent_at, self._bots, self._bot_id))
        elif kind == DELETION:
            try:
                await self._host.forget_message(event["broadcaster_user_id"], event["message_id"])
            except TemporaryError as error:
                self._host.logger.warning("a deleted message stays in the context: %s", error)
        elif kind == PURGE:
            self._host.forget_sender(self._host.id, event["target_user_id"])
        else:
            self._host.logger.info("skipped an event of type %.40r", kind)

    def _is_copy(self, event: Json) -> bool:
        """In a shared chat, each message comes once for every channel of it that the bot is in."""
        source = event.get("source_broadcaster_user_id")
        if source in (None, event["broadcaster_user_id"]):
            return False
        if source in self._chats or event["source_message_id"] in self._shared_ids:
            return True
        self._shared_ids.append(event["source_message_id"])
        return False

    def _take_revocation(self, subscription: Json) -> None:
        status, chat_id = subscription["status"], subscription["condition"].get("broadcaster_user_id")
        if status == "version_removed":
            raise FatalError(f"Twitch has retired version 1 of {subscription['type']}: update this plugin")
        if status == "authorization_revoked" or not chat_id:
            raise FatalError(f"Twitch ended the bot's access ({status}): get a new `refresh_token`")
        self._give_up(chat_id, status)

    async def _validate_if_due(self) -> None:
        if self._host.now() < self._validate_at:
            return
        try:
            await self._tokens.validate()
        except TemporaryError as error:
            self._host.logger.warning("could not validate the token: %s", error)
            self._validate_at = self._host.now() + VALIDATION_RETRY
        else:
            self._validate_at = self._host.now() + VALIDATION_INTERVAL
