"""Sending: as a reply while QQ takes one, else as an active message."""

import random
from contextlib import suppress

import anyio
import attrs

from channel_router_qqbot._api import Api
from channel_router_qqbot._budget import Budget
from channel_router_qqbot._chats import Chat
from channel_router_qqbot._errors import AlreadyTaken, LimitExceeded, LinkRefused, RepliesSpent, TooLong
from channel_router_qqbot._quotes import Quotes
from channel_router_qqbot._text import escape, unescape, without_links
from channel_sdk import (
    Attachment,
    Host,
    Json,
    Pacer,
    PermanentError,
    TemporaryError,
    split_message,
    text_length,
)

TEXT, TYPING, MEDIA = 0, 6, 7
#: UTF-16 units. A text shorter than this is not halved, whatever QQ says of its length.
SHORTEST_HALVED = 200
#: Seconds before a reply's second try, in case its 22009 was only about the pace.
LIMIT_PAUSE = 2.0
#: Seconds for which a quote of a message of ours is recognised.
QUOTABLE_SECONDS = 30 * 24 * 3600


@attrs.frozen
class Send:
    chat: Chat
    #: The id of the message that it answers.
    answers: str | None
    key: str

    def variant(self, name: object) -> "Send":
        return attrs.evolve(self, key=f"{self.key}/{name}")


class Sender:
    def __init__(self, api: Api, host: Host, quotes: Quotes, may_be_active: bool) -> None:
        self._api = api
        self._host = host
        self._quotes = quotes
        self._may_be_active = may_be_active
        # QQ's rates for one chat.
        self._pace = Pacer(5, 1)
        self._active_pace = Pacer(20, 60)

    async def text(self, send: Send, text: str) -> str | None:
        body = {"content": escape(text)} if send.chat.is_in_guild else {"msg_type": TEXT, "content": text}
        try:
            return await self._send(send, body)
        except LinkRefused as error:
            if (bare := without_links(text)) == text:
                raise
            self._host.logger.warning("sending a message without its links: %s", error)
            return await self.text(send.variant("bare"), bare)
        except TooLong:
            if (length := text_length(text, "utf16")) < SHORTEST_HALVED:
                raise
            self._host.logger.warning("QQ refused %d characters: lower `reply.max_message_length`", length)
            # Somewhat over half, so that a break at a space seldom leaves a third part.
            parts = split_message(text, length * 3 // 5, "utf16")
            ids = [await self.text(send.variant(number), part) for number, part in enumerate(parts)]
            return ids[0]

    async def uploaded(self, send: Send, file_info: str) -> str | None:
        # QQ wants some content even here.
        return await self._send(send, {"msg_type": MEDIA, "content": " ", "media": {"file_info": file_info}})

    async def guild_image(self, send: Send, image: Attachment) -> str | None:
        return await self._send(send, {}, image)

    async def typing(self, chat: Chat, message_id: str) -> None:
        # Clear of the numbers of replies, whose count must not be written from beside a send.
        reply = {"msg_id": message_id, "msg_seq": random.randrange(10_000, 65_536)}
        sign = {"msg_type": TYPING, "input_notify": {"input_type": 1, "input_second": 60}}
        await self._post(chat, reply | sign, None)

    async def _send(self, send: Send, body: dict[str, Json], image: Attachment | None = None) -> str | None:
        # Even a late reply is tried: reports of QQ's windows and budgets differ.
        if send.answers:
            with suppress(RepliesSpent):
                with suppress(LimitExceeded):
                    return await self._reply(send, body | {"msg_id": send.answers}, image)
                await anyio.sleep(LIMIT_PAUSE)
                return await self._reply(send, body | {"msg_id": send.answers}, image)
        if not self._may_be_active:
            raise PermanentError(
                "QQ takes only a few replies to a message, for a few minutes: "
                "set `active_messages = true` to try others as active messages"
            )
        await self._active_pace.wait(send.chat)
        return await self._post(send.chat, body, image)

    async def _reply(self, send: Send, body: dict[str, Json], image: Attachment | None) -> str | None:
        if send.chat.is_in_guild:
            return await self._post(send.chat, body, image)
        async with Budget(self._host.storage, send.chat, body["msg_id"]).spend(send.key) as number:
            return await self._post(send.chat, body | {"msg_seq": number}, image)

    async def _post(self, chat: Chat, body: dict[str, Json], image: Attachment | None) -> str | None:
        options: Json = {"json": body}
        if image:
            options = {"data": body, "files": {"file_image": (image.filename, image.data, image.media_type)}}
        await self._pace.wait(chat)
        try:
            answer = await self._api.call("POST", f"{chat.path}/messages", **options)
        except AlreadyTaken:
            return None
        index = (answer.get("ext_info") or {}).get("ref_idx")
        text = body.get("content", "").strip()
        if chat.is_in_guild:
            self._quotes.note_sent(chat, answer.get("id"), unescape(text))
        else:
            self._quotes.note_sent(chat, index, text)
        if chat.kind == "group" and index:
            try:
                await self._host.storage.set(f"sent:{index}", True, ttl=QUOTABLE_SECONDS)
            except TemporaryError as error:
                # To raise would have the router send an active message again.
                self._host.logger.warning("a quote of this message will not count as a mention: %s", error)
        return answer.get("id")
