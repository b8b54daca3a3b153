"""The channel's hooks."""

import functools
import json
import re
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress

import attrs

from channel_router_line._api import MessagingApi, ReplyTokenSpent
from channel_router_line._buttons import forget_offered, is_tap, note_offered, quick_reply
from channel_router_line._config import Config
from channel_router_line._inbound import chat_of, is_signed, read_message
from channel_router_line._names import Names
from channel_sdk import (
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
    TemporaryError,
    WebhookRequest,
    WebhookResponse,
    hookimpl,
    skipping_unreadable,
)

#: Seconds for which a quote of a message of ours is recognised. LINE does not say who wrote the quoted one.
QUOTABLE_SECONDS = 30 * 24 * 3600


class Line:
    _api: MessagingApi
    _bot: Json

    def __init__(self, config: Config, host: Host) -> None:
        self._config = config
        self._host = host
        self._opened = AsyncExitStack()
        self._recent = RecentMessages()
        self._names = Names(lambda path: self._api.get(path), host)  # `start` makes the client
        # Since anybody can send a webhook.
        self._warn_once = functools.cache(host.logger.warning)
        # LINE's rates for one channel.
        self._send_pace = Pacer(2000, 1)
        self._typing_pace = Pacer(100, 1)

    @hookimpl
    async def start(self) -> None:
        self._api = MessagingApi(self._config, self._host)
        self._opened.push_async_callback(self._api.close)
        self._opened.push_async_callback(self._names.close)
        try:
            self._bot = await self._api.get("/v2/bot/info")
        except PermanentError as error:
            raise FatalError(
                f"{error}: check `api_url`, and that `access_token` is a Messaging API channel's"
            ) from None

    @hookimpl
    async def stop(self) -> None:
        await self._opened.aclose()

    @hookimpl
    async def handle_webhook(self, request: WebhookRequest, emit: Emit) -> WebhookResponse:
        if not is_signed(request, self._config.channel_secret):
            self._warn_once(
                "refused a webhook with a bad signature: if it was LINE's, check `channel_secret`"
            )
            return WebhookResponse(401, b"bad signature")
        with skipping_unreadable(self._host, "webhook"):
            for event in json.loads(request.body)["events"]:
                with skipping_unreadable(self._host):
                    await self._take(event, emit)
            return WebhookResponse()
        return WebhookResponse(400, b"no events")

    async def _take(self, event: Json, emit: Emit) -> None:
        if event["type"] == "unsend":
            chat_id, message_id = chat_of(event), event["unsend"]["messageId"]
            self._recent.remove(chat_id, message_id)
            await self._host.forget_message(chat_id, message_id)
        # On standby another program has the chat.
        elif (
            event["type"] in ("message", "messageEdited")
            and event["mode"] == "active"
            and (message := read_message(event))
        ):
            await self._take_message(message, event, emit)
        else:
            self._host.logger.debug("skipped an event of type %r", event["type"])

    async def _take_message(self, message: InboundMessage, event: Json, emit: Emit) -> None:
        if self._host.allows(message.sender_id, message.chat_id):
            message = await self._complete(message, event)
        self._recent.add(message)  # first, since an edit's original may come while `emit` waits
        await emit(self._recent.as_edited(message))

    async def _complete(self, message: InboundMessage, event: Json) -> InboundMessage:
        """Add what an event does not say."""
        if not message.mentions_bot and await is_tap(self._host.storage, message):
            message = attrs.evolve(message, mentions_bot=True)
        if not message.is_group:
            return message
        return attrs.evolve(
            message,
            sender_name=self._names.of_sender(event["source"]),
            chat_name=self._names.of_chat(event["source"]),
            mentions_bot=message.mentions_bot
            or bool(message.quoted and await self._host.storage.get(f"sent:{message.quoted.id}")),
        )

    @hookimpl
    async def forget(self, sender_id: str | None, chat_id: str | None) -> str | None:
        identifier = sender_id or chat_id or ""  # A DM has the id of its user.
        await forget_offered(self._host.storage, identifier)
        count, names = self._recent.forget(sender_id, chat_id), self._names.forget(identifier)
        return (
            f"erased {count:,} of the recent messages and {names:,} of the names" if count or names else None
        )

    @hookimpl
    async def fetch_message(self, chat_id: str, message_id: str) -> Quote | None:
        return self._recent.get(chat_id, message_id)

    @hookimpl
    async def send_message(
        self,
        chat_id: str,
        text: str,
        reply_to: ChannelMessage | None,
        idempotency_key: str,
        choices: Sequence[Choice],
    ) -> str | None:
        ids = await self.send_messages(chat_id, [text], reply_to, idempotency_key, choices)
        return ids[0] if ids else None

    @hookimpl
    async def send_messages(
        self,
        chat_id: str,
        texts: Sequence[str],
        reply_to: ChannelMessage | None,
        idempotency_key: str,
        choices: Sequence[Choice],
    ) -> list[str] | None:
        if not re.fullmatch(r"[UCR][0-9A-Za-z]{1,64}", chat_id):
            raise PermanentError(
                f"{chat_id!r:.100} is not the id of a LINE chat, which begins with U, C or R"
            )
        # Unlike "textV2", this type has no placeholders and no mentions.
        messages = [{"type": "text", "text": text} for text in texts]
        metadata = reply_to.metadata if reply_to else {}
        if not _is_dm(chat_id) and (quote_token := metadata.get("quote_token")):
            messages[0]["quoteToken"] = quote_token
        if choices:
            messages[-1]["quickReply"] = quick_reply(choices)
            # First, since a tap may come before LINE's answer does.
            await note_offered(self._host.storage, chat_id, choices)
        await self._send_pace.wait()
        answer = await self._reply_or_push(chat_id, messages, metadata.get("reply_token"), idempotency_key)
        # From here on, to raise would have the router send the reply again.
        ids = [str(sent["id"]) for sent in answer.get("sentMessages", ())]
        bot_id, name = self._bot.get("userId", ""), self._bot.get("displayName")
        for message_id, text in zip(ids, texts, strict=False):
            self._recent.add(InboundMessage(chat_id, bot_id, text, id=message_id, sender_name=name))
        if not _is_dm(chat_id):
            try:
                for message_id in ids:
                    await self._host.storage.set(f"sent:{message_id}", True, ttl=QUOTABLE_SECONDS)
            except TemporaryError as error:
                self._host.logger.warning("a quote of this reply will not count as a mention: %s", error)
        return ids or None

    async def _reply_or_push(self, chat_id: str, messages: Json, reply_token: str | None, key: str) -> Json:
        # Even an old token is tried: that is free, and a redelivery may have renewed it.
        if reply_token:
            with suppress(ReplyTokenSpent):
                return await self._api.post(
                    "/v2/bot/message/reply", {"replyToken": reply_token, "messages": messages}
                )
        if not self._config.push:
            raise PermanentError(
                "LINE takes one reply to a message, within a minute: "
                "set `push = true` to send others from the quota"
            )
        return await self._api.push(chat_id, messages, key)

    @hookimpl
    async def send_typing(self, chat_id: str) -> None:
        if _is_dm(chat_id):
            await self._typing_pace.wait()
            await self._api.post("/v2/bot/chat/loading/start", {"chatId": chat_id, "loadingSeconds": 20})

    @hookimpl
    async def fetch_attachment(self, attachment: InboundAttachment, max_bytes: int) -> bytes:
        return await self._api.download(attachment.ref["id"], attachment.ref["is_transcoded"], max_bytes)


def _is_dm(chat_id: str) -> bool:
    return chat_id.startswith("U")
