"""The channel's hooks."""

from contextlib import AsyncExitStack

from channel_router_mattermost._api import Api, checked_id
from channel_router_mattermost._config import Config
from channel_router_mattermost._cursor import Cursor
from channel_router_mattermost._inbound import Bot
from channel_router_mattermost._quotes import MAX_KNOWN_NAMES, Quotes
from channel_router_mattermost._receiver import MAX_KNOWN_CHANNELS, Receiver
from channel_sdk import (
    Attachment,
    BoundedDict,
    Emit,
    FatalError,
    Host,
    InboundAttachment,
    Json,
    PermanentError,
    Quote,
    hookimpl,
)


class Mattermost:
    _api: Api
    _bot: Bot
    _quotes: Quotes
    _newest_post_at: int

    def __init__(self, config: Config, host: Host) -> None:
        self._config = config
        self._opened = AsyncExitStack()
        self._host = host
        self._names: BoundedDict[str, str] = BoundedDict(MAX_KNOWN_NAMES)
        self._channels: BoundedDict[str, Json] = BoundedDict(MAX_KNOWN_CHANNELS)

    @hookimpl
    async def start(self) -> None:
        self._api = Api(self._config)
        self._opened.push_async_callback(self._api.close)
        self._quotes = Quotes(self._api, self._host, self._names)
        try:
            me = await self._api.call("GET", "/users/me")
            channels = await self._api.channels()
        except PermanentError as error:
            raise FatalError(
                f"{error}: check that `server_url` is the site's address, without a team's name"
            ) from None
        self._bot = Bot(me["id"], me["username"])
        self._newest_post_at = max((channel["last_post_at"] for channel in channels), default=0)
        if not channels:
            self._host.logger.warning(
                "@%s is in no channel yet: add it to a team and a channel", me["username"]
            )

    @hookimpl
    async def stop(self) -> None:
        await self._opened.aclose()

    @hookimpl
    async def run(self, emit: Emit) -> None:
        first_cursor = Cursor(history_end=self._newest_post_at)
        await Receiver(
            self._api, self._bot, self._quotes, self._host, emit, first_cursor, self._channels
        ).run()

    @hookimpl
    async def send_message(self, chat_id: str, text: str, thread_id: str | None, idempotency_key: str) -> str:
        return str((await self._post(chat_id, thread_id, idempotency_key, message=text))["id"])

    @hookimpl
    async def send_attachment(
        self, chat_id: str, attachment: Attachment, thread_id: str | None, idempotency_key: str
    ) -> str:
        files = {"files": (attachment.filename, attachment.data, attachment.media_type)}
        upload = await self._api.call("POST", "/files", data={"channel_id": checked_id(chat_id)}, files=files)
        file_ids = [upload["file_infos"][0]["id"]]
        post = await self._post(chat_id, thread_id, idempotency_key, message="", file_ids=file_ids)
        if not post.get("file_ids"):
            raise PermanentError("Mattermost made the post without its file: the server's log says why")
        return str(post["id"])

    @hookimpl
    async def edit_message(self, message_id: str, text: str) -> None:
        # With no `props` given, the post keeps `unsafe_links`.
        await self._api.call("PUT", f"/posts/{checked_id(message_id)}/patch", json={"message": text})

    @hookimpl
    async def send_typing(self, chat_id: str, thread_id: str | None) -> None:
        where = {"channel_id": checked_id(chat_id), "parent_id": thread_id or ""}
        await self._api.call("POST", f"/users/{self._bot.id}/typing", json=where)

    @hookimpl
    async def fetch_attachment(self, attachment: InboundAttachment, max_bytes: int) -> bytes:
        return await self._api.download(attachment.ref, max_bytes)

    @hookimpl
    async def forget(self, sender_id: str | None, chat_id: str | None) -> str | None:
        name = self._names.pop(sender_id, None) if sender_id else self._channels.pop(chat_id or "", None)
        if sender_id:  # A DM is named after its members.
            for channel_id in [key for key, known in self._channels.items() if known["type"] in ("D", "G")]:
                del self._channels[channel_id]
        return "erased the name" if name else None

    @hookimpl
    async def fetch_message(self, chat_id: str, message_id: str) -> Quote | None:
        return await self._quotes.fetch(chat_id, message_id)

    async def _post(self, chat_id: str, thread_id: str | None, idempotency_key: str, **content: Json) -> Json:
        post = {
            "channel_id": checked_id(chat_id),
            "root_id": checked_id(thread_id) if thread_id else "",
            "pending_post_id": idempotency_key,
            # Keeps the server from fetching links, and also clients from making them clickable.
            "props": {} if self._config.clickable_links else {"unsafe_links": "true"},
        }
        return await self._api.call("POST", "/posts", json=post | content)
