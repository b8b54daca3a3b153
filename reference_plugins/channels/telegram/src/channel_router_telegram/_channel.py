"""The channel's hooks."""

import functools
import html
import re
from collections.abc import Sequence
from contextlib import AsyncExitStack

import anyio

from channel_router_telegram._api import POLL_SECONDS, BotApi, ChatMigrated
from channel_router_telegram._clicks import Clicks
from channel_router_telegram._config import Config
from channel_router_telegram._inbound import CLICK, Bot
from channel_router_telegram._updates import Updates
from channel_sdk import (
    Attachment,
    AttachmentRefused,
    Backlog,
    Backoff,
    ChannelMessage,
    Choice,
    Emit,
    FatalError,
    Host,
    InboundAttachment,
    Json,
    Pacer,
    PermanentError,
    TemporaryError,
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
        offset, reader = None, Updates(self._bot, self._host, first_start)
        clicks = Clicks(self._api, self._bot, self._host, first_start)
        while True:
            updates = await self._poll(offset)
            async with clicks.answering(updates) as clicked, Backlog(emit, self._host) as backlog:
                for message in reader.read(updates, clicked):
                    await backlog.add(message)
            # The next poll acknowledges these. No offset outlasts it: after a quiet week, ids start anew.
            offset = updates[-1]["update_id"] + 1 if updates else None

    async def _poll(self, offset: int | None) -> Json:
        backoff, failures = Backoff(first=0.5), 0
        while True:
            try:
                return await self._api.call(
                    "getUpdates",
                    offset=offset,
                    timeout=POLL_SECONDS,
                    allowed_updates=["message", "edited_message", "callback_query"],
                )
            except TemporaryError as error:
                if (failures := failures + 1) == MAX_FAILED_POLLS:
                    raise
                self._host.logger.info("polling again: %s", error)
                await anyio.sleep(error.retry_after or backoff.next_delay())

    @hookimpl
    async def send_message(
        self,
        chat_id: str,
        text: str,
        thread_id: str | None,
        reply_to: ChannelMessage | None,
        choices: Sequence[Choice],
    ) -> str:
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
        topic = _number(thread_id) if thread_id else None
        await self._api.call(
            "sendChatAction", chat_id=_number(chat_id), message_thread_id=topic, action="typing"
        )

    @hookimpl
    async def fetch_attachment(self, attachment: InboundAttachment, max_bytes: int) -> bytes:
        try:
            return await self._api.download(attachment.ref, max_bytes)
        except PermanentError as error:
            raise AttachmentRefused(f"{error}; bots can fetch files of up to 20 MiB") from None

    async def _send(
        self,
        method: str,
        chat_id: str,
        thread_id: str | None,
        reply_to: ChannelMessage | None,
        **content: Json,
    ) -> str:
        chat = _number(chat_id)
        topic = _number(thread_id) if thread_id else None
        quoted = None
        if reply_to and reply_to.is_group and reply_to.id and not reply_to.id.startswith(CLICK):
            quoted = {"message_id": _number(reply_to.id), "allow_sending_without_reply": True}
        await self._keep_pace(chat)
        try:
            sent = await self._api.call(
                method, chat_id=chat, message_thread_id=topic, reply_parameters=quoted, **content
            )
        except ChatMigrated as moved:
            # The supergroup numbers its messages afresh: quote none, and tell an edit where to look.
            await self._keep_pace(moved.new_id)
            sent = await self._api.call(method, chat_id=moved.new_id, **content)
            return f"{moved.new_id}/{sent['message_id']}"
        return str(sent["message_id"])

    async def _edit(self, method: str, chat_id: str, message_id: str, **content: Json) -> None:
        new_chat_id, _, number = message_id.rpartition("/")
        chat = _number(new_chat_id or chat_id)
        await self._keep_pace(chat)
        try:
            await self._api.call(method, chat_id=chat, message_id=_number(number), **content)
        except PermanentError as error:
            if "message is not modified" not in str(error):
                raise

    async def _keep_pace(self, chat: int) -> None:
        if chat < 0:
            await self._group_pace.wait(chat)
        await self._chat_pace.wait(chat)
        await self._bot_pace.wait()


def _number(identifier: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,19}", identifier):
        raise PermanentError(f"{identifier!r} is not a Telegram id, which is a number")
    return int(identifier)


def _as_html(text: str) -> dict[str, Json]:
    return {"text": text, "parse_mode": "HTML", "link_preview_options": {"is_disabled": True}}


def _is_about_markup(error: PermanentError) -> bool:
    return "can't parse entities" in str(error)


def _unformatted(text: str) -> str:
    """Return the words alone, as a block in which Telegram looks for no mentions."""
    words = html.unescape(re.sub(r"<[^<>]*>", "", text))
    return f"<pre>{html.escape(words, quote=False)}</pre>"
