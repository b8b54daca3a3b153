"""Receiving posts: from the socket, resumed where the server allows, else by catching up over REST."""

import json

import anyio
import attrs
from websockets.exceptions import WebSocketException

from channel_router_mattermost._api import Api, checked_id
from channel_router_mattermost._cursor import Cursor
from channel_router_mattermost._history import History
from channel_router_mattermost._inbound import Bot, as_edit, is_webhook, read_post
from channel_router_mattermost._quotes import Quotes
from channel_sdk import (
    Backlog,
    BoundedDict,
    Emit,
    Host,
    InboundMessage,
    Json,
    PermanentError,
    Reconnector,
    TemporaryError,
    skipping_unreadable,
)

#: Quiet seconds after which the token is checked: a revoked one leaves the socket open, and silent.
IDLE_SECONDS = 120
#: Threads whose starter is remembered, and channels whose kind is. Others are asked for again.
MAX_KNOWN_THREADS = 10_000
MAX_KNOWN_CHANNELS = 1_000
#: Replies that are remembered, to be withdrawn if their thread is deleted.
MAX_KNOWN_REPLIES = 10_000
#: Milliseconds that can pass between an edit's time and that of saving it.
EDIT_SAVING_MS = 10_000
#: A catch-up looks for deletes in channels that had a post within these milliseconds before the gap.
DELETES_REACH_MS = 24 * 3600 * 1000


@attrs.frozen
class _Arrival:
    post: Json
    channel: Json
    is_edit: bool = False


@attrs.define
class Receiver:
    _api: Api
    _bot: Bot
    _quotes: Quotes
    _host: Host
    _emit: Emit
    _cursor: Cursor
    _channels: BoundedDict[str, Json]
    #: The query that resumes the socket; empty if a new connection and a catch-up are needed.
    _resume: dict[str, Json] = attrs.field(factory=dict, init=False)
    _reconnector: Reconnector = attrs.field(init=False)
    _is_own_thread: BoundedDict[str, bool] = attrs.field(
        factory=lambda: BoundedDict(MAX_KNOWN_THREADS), init=False
    )
    #: The thread of each recent reply.
    _roots: BoundedDict[str, str] = attrs.field(factory=lambda: BoundedDict(MAX_KNOWN_REPLIES), init=False)

    @property
    def _key(self) -> str:
        return f"cursor:{self._bot.id}"

    async def run(self) -> None:
        if stored := await self._host.storage.get(self._key):
            self._cursor = Cursor(**stored)
        else:
            await self._host.storage.set(self._key, attrs.asdict(self._cursor))
        self._reconnector = Reconnector(self._host, "Mattermost's WebSocket", errors=(WebSocketException,))
        await self._reconnector.run(self._listen)

    async def _listen(self) -> None:
        # The handshake succeeds with any token, so a bad one would look like a bad network.
        await self._api.call("GET", "/users/me")
        async with await self._api.open_socket(self._resume, self._host.logger) as socket:
            while True:
                with anyio.move_on_after(IDLE_SECONDS) as idle:
                    frame = await socket.recv()
                if idle.cancelled_caught:
                    await self._api.call("GET", "/users/me")
                else:
                    await self._take_frame(frame)
                self._reconnector.reset()  # also when it is quiet, since a resumed socket gets no greeting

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

    async def _take_event(self, kind: str, data: Json) -> None:
        if kind == "posted":
            post, name = json.loads(data["post"]), data.get("sender_name")
            channel = self._channels[post["channel_id"]] = {
                "type": data["channel_type"],
                "display_name": data.get("channel_display_name"),
                "team_id": data.get("team_id"),
            }
            # A notice's sender is called "System", and a webhook's is whatever it likes.
            if isinstance(name, str) and name.startswith("@") and not is_webhook(post):
                self._quotes.names[post["user_id"]] = name.removeprefix("@")
            await self._deliver([_Arrival(post, channel)])
        elif kind == "post_edited":
            await self._take_edit(json.loads(data["post"]))
        elif kind == "post_deleted":
            await self._forget(json.loads(data["post"]))

    async def _take_edit(self, post: Json) -> None:
        # A pin is announced in the same way, and leaves `edit_at` as it was.
        if post["update_at"] - post["edit_at"] > EDIT_SAVING_MS or post["user_id"] == self._bot.id:
            return
        channel_id = post["channel_id"]
        try:
            if (channel := self._channels.get(channel_id)) is None:
                channel = await self._api.call("GET", f"/channels/{checked_id(channel_id)}")
                self._channels[channel_id] = channel
            await self._quotes.learn_names(post["user_id"])
        except PermanentError as error:
            self._host.logger.warning("skipped an edit in channel %s: %s", channel_id, error)
            return
        await self._deliver([_Arrival(post, channel, is_edit=True)])

    async def _forget(self, post: Json) -> None:
        # A thread is deleted with its first post, and no event says so.
        replies = [reply_id for reply_id, root_id in self._roots.items() if root_id == post["id"]]
        for post_id in (post["id"], *replies):
            await self._host.forget_message(post["channel_id"], post_id)
            self._roots.pop(post_id, None)

    async def _catch_up(self) -> None:
        since = self._cursor.catch_up_from
        missed: list[_Arrival] = []
        deleted: list[Json] = []
        for channel in await self._api.channels():
            # An edit moves `last_post_at`, but a delete does not.
            if channel["last_post_at"] <= max(0, since - DELETES_REACH_MS):
                continue
            history = History(self._api, self._bot, self._host, channel["id"], since)
            try:
                new = await history.new_posts() if channel["last_post_at"] > since else []
                missed += [_Arrival(post, channel) for post in new]
                edited, gone = await history.changed_posts()
            except PermanentError as error:
                self._host.logger.warning("cannot catch up on channel %s: %s", channel["id"], error)
                continue
            # A post that is received only now already reads as edited.
            unheard = {post["id"] for post in new}.difference(self._cursor.recent_ids)
            missed += [_Arrival(post, channel, is_edit=True) for post in edited if post["id"] not in unheard]
            deleted += gone
        # These come first, since the cursor then moves past them. No new post is among them.
        for post in deleted:
            await self._forget(post)
        await self._quotes.learn_names(*(each.post["user_id"] for each in missed))
        # One cursor serves all channels, so it must pass through them together.
        missed.sort(key=lambda each: each.post["edit_at" if each.is_edit else "create_at"])
        await self._deliver(missed)

    async def _deliver(self, arrivals: list[_Arrival]) -> None:
        cursor = self._cursor
        async with Backlog(self._emit, self._host) as backlog:
            for arrival in arrivals:
                with skipping_unreadable(self._host, "post"):
                    message = await self._read(arrival)
                    if message and message.id not in cursor.recent_ids:
                        cursor = cursor.after(message, self._host.now())
                        await backlog.add(
                            None if message.is_from_me else message, {self._key: attrs.asdict(cursor)}
                        )
        self._cursor = cursor  # only now, or a reconnection would skip what was not stored

    async def _read(self, arrival: _Arrival) -> InboundMessage | None:
        post = arrival.post
        message = read_post(post, arrival.channel, self._quotes.names, self._bot)
        if message is None or message.is_from_me:
            return message
        if message.thread_id:
            self._roots[post["id"]] = message.thread_id
            if not message.mentions_bot:
                message = attrs.evolve(message, mentions_bot=await self._started_by_bot(message.thread_id))
        message = await self._quotes.with_forward(message, post)
        return as_edit(message, post) if arrival.is_edit else message

    async def _started_by_bot(self, root_id: str) -> bool:
        if root_id not in self._is_own_thread:
            try:
                root = await self._api.call("GET", f"/posts/{checked_id(root_id)}")
            except PermanentError:
                return False
            self._is_own_thread[root_id] = root["user_id"] == self._bot.id
        return self._is_own_thread[root_id]
