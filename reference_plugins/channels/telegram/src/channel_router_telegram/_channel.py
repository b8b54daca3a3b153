"""The channel's hooks."""

import functools
import html
import re
from collections.abc import Sequence
from contextlib import AsyncExitStack

from channel_router_telegram._api import POLL_SECONDS, BotApi, ChatMigrated
from channel_router_telegram._clicks import Clicks
from channel_router_telegram._config import Config
from channel_router_telegram._inbound import CLICK, Bot
from channel_router_telegram._supergroups import Supergroups, locate
from channel_router_telegram._updates import Updates
from channel_sdk import (
    Attachment,
    AttachmentRefused,
    Backlog,
    ChannelMessage,
    Choice,
    Emit,
    FatalError,
    Host,
    InboundAttachment,
    Json,
    Pacer,
    PermanentError,
    Reconnector,
    hookimpl,
)

#: Polls that may fail in a row before the router is told. A lone 502 is routine, and should not stop sends.
MAX_FAILED_POLLS = 5


class Telegram:
    _api: BotApi
    _bot: Bot

    def __init__(self, config: Config, host: Host) -> None:
        self._config = config
        self._opened = AsyncExitStack()
        self._host = host
        self._supergroups = Supergroups(host)
        # Telegram's rates: about one message a second in a chat, 20 a minute in a group, 30 a second in all.
        self._chat_pace = Pacer(10, 10)
        self._group_pace = Pacer(20, 60)
        self._bot_pace = Pacer(30, 1)

    @hookimpl
    async def start(self) -> None:
        self._api = BotApi(self._config)
        self._opened.push_async_callback(self._api.close)
        try:
            me = await self._api.call("getMe")
        except PermanentError as error:
            raise FatalError(f"{error}: check `api_url` and `token`") from None
        self._bot = Bot(me["id"], me["username"])
        self._started_at = self._api.server_time or self._host.now()
        if (await self._api.call("getWebhookInfo"))["url"]:
            raise FatalError(
                "this bot has a webhook, so Telegram will not let it poll: "
                "remove that with the Bot API's deleteWebhook, or use another bot's `token`"
            )
        if not me.get("can_read_all_group_messages"):
            self._host.logger.warning(
                "privacy mode is on, so in groups @%s may get only commands and replies. For mentions, "
                "keywords and context, make it an admin, or disable /setprivacy at @BotFather and re-add it",
                self._bot.username,
            )

    @hookimpl
    async def stop(self) -> None:
        await self._opened.aclose()

    @hookimpl
    async def run(self, emit: Emit) -> None:
        # Telegram keeps the cursor. We only need to know what was already history at the first start.
        key = f"first_start:{self._bot.id}"
        if (first_start := await self._host.storage.get(key)) is None:
            first_start = int(self._started_at.timestamp())
            await self._host.storage.set(key, first_start)
        await self._supergroups.load()
        offset, reader = None, Updates(self._bot, self._host, first_start)
        clicks = Clicks(self._api, self._bot, self._host, first_start, self._supergroups)
        reconnector = Reconnector(self._host, "polling Telegram", tries=MAX_FAILED_POLLS)
        kinds = ["message", "edited_message", "callback_query"]
        poll = functools.partial(self._api.call, "getUpdates", timeout=POLL_SECONDS, allowed_updates=kinds)
        while True:
            updates = await reconnector.run(functools.partial(poll, offset=offset))
            await self._supergroups.learn(updates)
            async with clicks.answering(updates) as clicked, Backlog(emit, self._host) as backlog:
                for message in reader.read(updates, clicked):
                    await backlog.add(self._supergroups.for_router(message))
            # The next poll acknowledges these. No offset outlasts it: after a quiet week, ids start anew.
            offset = updates[-1]["update_id"] + 1 if updates else None

    @hookimpl
    async def send_message(
        self,
        chat_id: str,
        text: str,
        thread_id: str | None,
        reply_to: ChannelMessage | None,
        choices: Sequence[Choice],
    ) -> str:
        if choices:
            await self._supergroups.expect_answer(chat_id)
        row = [{"text": choice.label, "callback_data": choice.text} for choice in choices]
        keyboard = {"inline_keyboard": [row]} if row else None
        send = functools.partial(
            self._send, "sendMessage", chat_id, thread_id, reply_to, reply_markup=keyboard
        )
        try:
            return await send(**_as_html(text))
        except PermanentError as error:
            if not _is_about_markup(error):
                raise
            return await send(**_as_html(_unformatted(text)))

    @hookimpl
    async def send_attachment(
        self, chat_id: str, attachment: Attachment, thread_id: str | None, reply_to: ChannelMessage | None
    ) -> str:
        # Images too go as documents: sendPhoto would compress them.
        return await self._send("sendDocument", chat_id, thread_id, reply_to, document=attachment)

    @hookimpl
    async def edit_message(self, chat_id: str, message_id: str, text: str) -> None:
        try:
            await self._edit("editMessageText", chat_id, message_id, **_as_html(text))
        except PermanentError as error:
            if not _is_about_markup(error) or text == _unformatted(text):
                raise
            await self.edit_message(chat_id, message_id, _unformatted(text))

    @hookimpl
    async def remove_choices(self, chat_id: str, message_id: str) -> None:
        await self._edit("editMessageReplyMarkup", chat_id, message_id)

    @hookimpl
    async def send_typing(self, chat_id: str, thread_id: str | None) -> None:
        chat = _number(self._supergroups.current_id(chat_id))
        topic = _number(thread_id) if thread_id else None
        await self._api.call("sendChatAction", chat_id=chat, message_thread_id=topic, action="typing")

    @hookimpl
    async def fetch_attachment(self, attachment: InboundAttachment, max_bytes: int) -> bytes:
        try:
            return await self._api.download(attachment.ref, max_bytes)
        except PermanentError as error:
            raise AttachmentRefused(f"{error}; bots can fetch files of up to 20 MiB") from None

    @hookimpl
    async def forget(self, chat_id: str | None) -> str | None:
        other = await self._supergroups.other_id(chat_id)
        return other and f"this chat also has the id {other}, and each id is erased by itself"

    async def _send(
        self,
        method: str,
        chat_id: str,
        thread_id: str | None,
        reply_to: ChannelMessage | None,
        **content: Json,
    ) -> str:
        topic = _number(thread_id) if thread_id else None

        async def send_to(target: str) -> str:
            chat, quoted = _number(target), _quote(reply_to, target)
            await self._throttle(chat)
            sent = await self._api.call(
                method, chat_id=chat, message_thread_id=topic, reply_parameters=quoted, **content
            )
            return str(sent["message_id"]) if target == chat_id else f"{target}/{sent['message_id']}"

        try:
            return await send_to(self._supergroups.current_id(chat_id))
        except ChatMigrated as moved:
            # The notices were missed. An unlisted chat may long have had a conversation under its new id.
            if self._host.lists_chat(chat_id):
                await self._supergroups.add(chat_id, moved.new_id)
            return await send_to(moved.new_id)

    async def _edit(self, method: str, chat_id: str, message_id: str, **content: Json) -> None:
        chat, number = map(_number, locate(chat_id, message_id))
        await self._throttle(chat)
        try:
            await self._api.call(method, chat_id=chat, message_id=number, **content)
        except PermanentError as error:
            if "message is not modified" not in str(error):
                raise

    async def _throttle(self, chat: int) -> None:
        if chat < 0:
            await self._group_pace.wait(chat)
        await self._chat_pace.wait(chat)
        await self._bot_pace.wait()


def _number(identifier: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,19}", identifier):
        raise PermanentError(f"{identifier!r} is not a Telegram id, which is a number")
    return int(identifier)


def _quote(message: ChannelMessage | None, chat_id: str) -> Json:
    """A DM needs no quote, and a supergroup cannot quote what was said before its upgrade."""
    if not (message and message.is_group and message.id) or message.id.startswith(CLICK):
        return None
    holder, number = locate(message.chat_id, message.id)
    return {"message_id": _number(number), "allow_sending_without_reply": True} if holder == chat_id else None


def _as_html(text: str) -> dict[str, Json]:
    return {"text": text, "parse_mode": "HTML", "link_preview_options": {"is_disabled": True}}


def _is_about_markup(error: PermanentError) -> bool:
    return "can't parse entities" in str(error)


def _unformatted(text: str) -> str:
    """Return the words and addresses alone, as a block in which Telegram looks for no mentions."""
    text = re.sub(r'<a href="([^"<>]*)">([^<>]*)</a>', r"\2 (\1)", text)
    words = html.unescape(re.sub(r"<[^<>]*>", "", text))
    return f"<pre>{html.escape(words, quote=False)}</pre>"
