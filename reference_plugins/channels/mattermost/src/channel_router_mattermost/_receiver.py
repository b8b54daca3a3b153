"""Receiving posts: from the socket, resumed where the server allows, else by catching up over REST."""

import json

import anyio
import attrs
from websockets.exceptions import WebSocketException

from channel_router_mattermost._api import Api, checked_id
from channel_router_mattermost._cursor import Cursor
from channel_router_mattermost._inbound import Bot, ends_history, read_post
from channel_sdk import (
    Backlog,
    Backoff,
    BoundedDict,
    Emit,
    Host,
    InboundMessage,
    Json,
    PermanentError,
    TemporaryError,
    skipping_unreadable,
)

#: Connections in a row that may bring no event before the router is told.
MAX_FAILED_LINKS = 5
#: Quiet seconds after which the token is checked: a revoked one leaves the socket open, and silent.
IDLE_SECONDS = 120
#: Posts in one page, the most that the server gives, and pages that a catch-up reads of one channel.
PAGE_POSTS = 200
MAX_PAGES = 5
#: Threads whose starter is remembered. Others are asked for again.
MAX_KNOWN_THREADS = 10_000


@attrs.define
class Receiver:
    _api: Api
    _bot: Bot
    _host: Host
    _emit: Emit
    _cursor: Cursor
    #: The query that resumes the socket; empty if a new connection and a catch-up are needed.
    _resume: dict[str, Json] = attrs.field(factory=dict, init=False)
    _failures: int = attrs.field(default=0, init=False)
    _backoff: Backoff = attrs.field(factory=lambda: Backoff(first=0.5), init=False)
    _is_own_thread: BoundedDict[str, bool] = attrs.field(
        factory=lambda: BoundedDict(MAX_KNOWN_THREADS), init=False
    )

    @property
    def _key(self) -> str:
        return f"cursor:{self._bot.id}"

    async def run(self) -> None:
        if stored := await self._host.storage.get(self._key):
            self._cursor = Cursor(**stored)
        else:
            await self._host.storage.set(self._key, attrs.asdict(self._cursor))
        while True:
            try:
                await self._listen()
            except (OSError, WebSocketException, TemporaryError) as error:
                self._failures += 1
                if self._failures == MAX_FAILED_LINKS:
                    raise TemporaryError(f"Mattermost's WebSocket keeps failing: {error}") from None
                self._host.logger.info("connecting again: %s", error)
                await anyio.sleep(getattr(error, "retry_after", None) or self._backoff.next_delay())

    async def _listen(self) -> None:
        # The handshake succeeds with any token, so a bad one would look like a bad network.
        await self._api.call("GET", "/users/me")
        async with self._api.socket(self._resume, self._host.logger) as socket:
            while True:
                with anyio.move_on_after(IDLE_SECONDS) as idle:
                    frame = await socket.recv()
                if idle.cancelled_caught:
                    await self._api.call("GET", "/users/me")
                else:
                    await self._take_frame(frame)

    async def _take_frame(self, frame: str | bytes) -> None:
        event = None
        with skipping_unreadable(self._host):
            event = json.loads(frame)
        match event:
            case {"event": "hello", "seq": int(number), "data": {"connection_id": str(connection_id)}}:
                # A resumed connection has no greeting, so posts may have been missed.
                self._resume = {}
                await self._catch_up()
                self._resume = {"connection_id": connection_id, "sequence_number": number + 1}
            case {"event": kind, "seq": int(number)}:
                if number != self._resume.get("sequence_number"):
                    self._resume = {}
                    raise TemporaryError("Mattermost's events came out of sequence")
                with skipping_unreadable(self._host):
                    await self._take_event(kind, event.get("data"))
                self._resume["sequence_number"] = number + 1
            case _:
                return
        self._failures = 0
        self._backoff.reset()

    async def _take_event(self, kind: str, data: Json) -> None:
        if kind == "posted":
            channel = {
                "type": data["channel_type"],
                "display_name": data.get("channel_display_name"),
                "team_id": data.get("team_id"),
            }
            await self._deliver([(json.loads(data["post"]), channel, data.get("sender_name"))])
        elif kind == "post_deleted":
            post = json.loads(data["post"])
            await self._host.forget_message(post["channel_id"], post["id"])

    async def _catch_up(self) -> None:
        since = self._cursor.catch_up_from
        missed = []
        for channel in await self._api.channels():
            if channel["last_post_at"] > since:
                try:
                    missed += [(post, channel) for post in await self._posts_after(since, channel["id"])]
                except PermanentError as error:
                    self._host.logger.warning("cannot catch up on channel %s: %s", channel["id"], error)
        if not missed:
            return
        senders = await self._api.call(
            "POST", "/users/ids", json=list({post["user_id"] for post, _ in missed})
        )
        names = {user["id"]: user["username"] for user in senders}
        # One cursor serves all channels, so it must pass through them together.
        missed.sort(key=lambda pair: pair[0]["create_at"])
        await self._deliver([(post, channel, names.get(post["user_id"])) for post, channel in missed])

    async def _posts_after(self, since: int, channel_id: str) -> list[Json]:
        """Read pages from the newest back. The API's own `since` drops an arbitrary part of a long gap."""
        posts: list[Json] = []
        for number in range(MAX_PAGES):
            query = {"page": number, "per_page": PAGE_POSTS}
            page = await self._api.call("GET", f"/channels/{checked_id(channel_id)}/posts", params=query)
            for post_id in page["order"]:
                with skipping_unreadable(self._host, "post"):
                    post = page["posts"][post_id]
                    if post["create_at"] <= since or ends_history(post, self._bot):
                        return posts
                    posts.insert(0, post)
            if len(page["order"]) < PAGE_POSTS:
                return posts
        self._host.logger.warning("channel %s: caught up on the last %d posts only", channel_id, len(posts))
        return posts

    async def _deliver(self, posts: list[tuple[Json, Json, str | None]]) -> None:
        cursor = self._cursor
        async with Backlog(self._emit, self._host) as backlog:
            for post, channel, sender_name in posts:
                with skipping_unreadable(self._host, "post"):
                    message = await self._read(post, channel, sender_name)
                    if message and message.id not in cursor.recent_ids:
                        cursor = cursor.after(message, self._host.now())
                        await backlog.add(message, {self._key: attrs.asdict(cursor)})
        self._cursor = cursor  # only now, or a reconnection would pass over what was not stored

    async def _read(self, post: Json, channel: Json, sender_name: str | None) -> InboundMessage | None:
        message = read_post(post, channel, sender_name, self._bot)
        if message and message.thread_id and not message.mentions_bot:
            return attrs.evolve(message, mentions_bot=await self._started_by_bot(message.thread_id))
        return message

    async def _started_by_bot(self, root_id: str) -> bool:
        if root_id not in self._is_own_thread:
            try:
                root = await self._api.call("GET", f"/posts/{checked_id(root_id)}")
            except PermanentError:
                return False
            self._is_own_thread[root_id] = root["user_id"] == self._bot.id
        return self._is_own_thread[root_id]
