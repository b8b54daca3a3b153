"""The channel's hooks."""

import re
from collections.abc import Sequence
from contextlib import AsyncExitStack

import anyio

from channel_router_slack._api import Api
from channel_router_slack._clicks import question_blocks
from channel_router_slack._config import Config
from channel_router_slack._inbound import Bot, as_quote, ids_to_name, is_written
from channel_router_slack._names import MAX_NAMES, Names
from channel_router_slack._receiver import Receiver
from channel_router_slack._sockets import Sockets
from channel_sdk import (
    Attachment,
    AttachmentRefused,
    BoundedDict,
    Choice,
    Emit,
    FatalError,
    Host,
    InboundAttachment,
    Json,
    Pacer,
    PermanentError,
    Quote,
    hookimpl,
)

_HISTORY_SCOPES = frozenset(["channels:history", "groups:history", "im:history", "mpim:history"])
_NAME_SCOPES = frozenset(["channels:read", "groups:read", "mpim:read", "users:read"])
_SCOPES = _HISTORY_SCOPES | _NAME_SCOPES | {"chat:write", "files:read", "files:write"}


class Slack:
    _api: Api
    _bot: Bot
    _names: Names

    def __init__(self, config: Config, host: Host) -> None:
        self._config = config
        self._opened = AsyncExitStack()
        self._host = host
        self._known_names: BoundedDict[str, tuple[str | None, float]] = BoundedDict(MAX_NAMES)
        # Slack allows a post a second in each chat, with short bursts, and 50 edits a minute in all.
        self._post_pace = Pacer(5, 5)
        self._edit_pace = Pacer(50, 60)

    @hookimpl
    async def start(self) -> None:
        self._api = Api(self._config)
        self._opened.push_async_callback(self._api.close)
        self._names = Names(self._api, self._host, self._known_names)
        me = await self._api.web.auth_test()
        self._bot = Bot(me["user_id"], me["bot_id"], me["user"])
        if granted := me.headers.get("X-OAuth-Scopes"):
            self._check_scopes({scope.strip() for scope in granted.split(",")})
        # This proves the other token. Only a socket that is opened takes events.
        await self._api.socket_url()

    @hookimpl
    async def stop(self) -> None:
        await self._opened.aclose()

    @hookimpl
    async def run(self, emit: Emit) -> None:
        receiver = Receiver(self._api, self._bot, self._names, self._host, emit)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(receiver.run_catch_ups)
            await Sockets(self._api, self._host, receiver).run()

    @hookimpl
    async def send_message(
        self, chat_id: str, text: str, thread_id: str | None, choices: Sequence[Choice]
    ) -> str:
        thread_ts = _checked_thread(thread_id)
        await self._post_pace.wait(_checked_id(chat_id))
        posted = await self._api.web.chat_postMessage(
            channel=chat_id,
            text=text,
            blocks=question_blocks(text, choices) if choices else None,
            thread_ts=thread_ts,
            unfurl_links=False,
            unfurl_media=False,
        )
        return str(posted["ts"])

    @hookimpl
    async def send_attachment(self, chat_id: str, attachment: Attachment, thread_id: str | None) -> None:
        """Slack makes the message later, so there is no id to return."""
        web, name, thread_ts = self._api.web, attachment.filename, _checked_thread(thread_id)
        await self._post_pace.wait(_checked_id(chat_id))
        slot = await web.files_getUploadURLExternal(filename=name, length=len(attachment.data))
        await self._api.upload(slot["upload_url"], attachment.data)
        await web.files_completeUploadExternal(
            files=[{"id": slot["file_id"], "title": name}], channel_id=chat_id, thread_ts=thread_ts
        )

    @hookimpl
    async def edit_message(self, chat_id: str, message_id: str, text: str) -> None:
        await self._edit(chat_id, message_id, text)

    @hookimpl
    async def remove_choices(self, chat_id: str, message_id: str, text: str) -> None:
        # With no blocks at all, Slack would mark the question as edited.
        await self._edit(chat_id, message_id, text, question_blocks(text))

    @hookimpl
    async def fetch_attachment(self, attachment: InboundAttachment, max_bytes: int) -> bytes:
        # This also names a missing scope, where the download would give a page to log in on.
        file = (await self._api.web.files_info(file=attachment.ref))["file"]
        # A PDF's `url_private` redirects to a page on another host.
        if not (url := file.get("url_private_download") or file.get("url_private")):
            raise AttachmentRefused("Slack does not let the bot read the file")
        return await self._api.download(url, max_bytes)

    @hookimpl
    async def forget(self, sender_id: str | None, chat_id: str | None) -> str | None:
        name, _ = self._known_names.pop(sender_id or chat_id or "", (None, 0))
        if sender_id:  # A group DM is named after its members.
            for key, (known, _) in list(self._known_names.items()):
                if known and known.startswith("mpdm-"):
                    del self._known_names[key]
        return "erased the name" if name else None

    @hookimpl
    async def fetch_message(self, chat_id: str, message_id: str) -> Quote | None:
        try:
            thread = await self._api.web.conversations_replies(
                channel=_checked_id(chat_id), ts=message_id, limit=1
            )
        except PermanentError as error:
            if "(thread_not_found)" not in str(error):
                raise
            return None
        for found in thread["messages"]:
            if found["ts"] == message_id and is_written(found):
                return as_quote(found, await self._names.of(ids_to_name(found, self._host)), self._bot)
        return None

    async def _edit(self, chat_id: str, ts: str, text: str, blocks: list[Json] | None = None) -> None:
        await self._edit_pace.wait()
        # Unlike a post, an edit is by default read as if a person had typed it.
        await self._api.web.chat_update(
            channel=_checked_id(chat_id), ts=ts, text=text, blocks=blocks, parse="none"
        )

    def _check_scopes(self, granted: set[str]) -> None:
        missing = ", ".join(sorted(_SCOPES - granted))
        text = f"the app lacks the scopes {missing}: add them under OAuth & Permissions, and reinstall it"
        if "chat:write" not in granted or granted.isdisjoint(_HISTORY_SCOPES):
            raise FatalError(text)
        if missing:
            self._host.logger.warning("%s", text)


def _checked_id(chat_id: str) -> str:
    # Slack would also post to a channel's name, which can pass to another channel.
    if not re.fullmatch(r"[CDG][A-Z0-9]{1,64}", chat_id):
        raise PermanentError(f"{chat_id!r} is not the id of a Slack chat, which begins with C, D or G")
    return chat_id


def _checked_thread(thread_id: str | None) -> str | None:
    if thread_id and not re.fullmatch(r"[0-9]{1,20}\.[0-9]{1,20}", thread_id):
        raise PermanentError(f"{thread_id!r:.100} is not the id of a Slack thread, such as 1712345678.123456")
    return thread_id
