"""Receiving messages: from the Gateway, and from history for the time before its session began."""

from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

import anyio
import attrs
import discord

from channel_router_discord._client import Client
from channel_router_discord._errors import discord_errors
from channel_router_discord._inbound import Bot, Chat
from channel_router_discord._reader import Reader
from channel_sdk import (
    Backlog,
    BoundedDict,
    Emit,
    Host,
    Json,
    PermanentError,
    TemporaryError,
    skipping_unreadable,
)

#: Events that may wait for `emit`, since the Gateway cannot be paused. Past that the channel starts afresh.
MAX_WAITING_EVENTS = 10_000
#: Messages that a catch-up reads of one channel: one page of its history.
MAX_MISSED_MESSAGES = 100
#: Discord does not list a bot's DMs. So many of the latest are caught up on, a request each...
MAX_KNOWN_DMS = 200
#: ...and each is remembered for so many seconds after its last message.
DM_MEMORY_SECONDS = 30 * 86_400

_EVENTS = (
    "READY",
    "GUILD_CREATE",
    "MESSAGE_CREATE",
    "MESSAGE_UPDATE",
    "MESSAGE_DELETE",
    "MESSAGE_DELETE_BULK",
)


@attrs.define
class Receiver:
    """Keeps a cursor, the id of the last message read, for each server and each DM. Ids grow with time."""

    _client: Client
    _bot: Bot
    _host: Host
    _emit: Emit
    _reader: Reader
    _take_click: Callable[[Json], None]
    #: Senders whose last DM was admitted. Anyone else's cursor waits for the result of `emit`.
    _admitted: BoundedDict[str, None] = attrs.field(factory=lambda: BoundedDict(MAX_KNOWN_DMS), init=False)

    async def run(self) -> None:
        queue, events = anyio.create_memory_object_stream[tuple[str, Json]](MAX_WAITING_EVENTS)

        def enqueue(name: str, data: Json) -> None:
            try:
                if name == "INTERACTION_CREATE":
                    self._take_click(data)
                elif name in _EVENTS:
                    queue.send_nowait((name, data))
            except anyio.WouldBlock:
                raise TemporaryError(f"over {MAX_WAITING_EVENTS:,} of Discord's events are waiting") from None

        async with queue, events, anyio.create_task_group() as tasks:
            tasks.start_soon(self._client.listen, enqueue)
            async for name, data in events:
                with skipping_unreadable(self._host, name):
                    await self._take(name, data)

    async def _take(self, name: str, data: Json) -> None:
        if name == "READY":
            await self._catch_up_on_dms()
        elif name == "GUILD_CREATE":
            await self._catch_up_on_guild(data)
        elif name == "MESSAGE_UPDATE" and not self._reader.is_edit(data):
            return
        elif chat := await self._chat(data["channel_id"], data.get("guild_id")):
            if name == "MESSAGE_CREATE":
                await self._deliver(data, chat)
            elif name == "MESSAGE_UPDATE":
                if edit := self._reader.edit(data, chat):
                    await self._emit(edit)
            else:
                for message_id in data.get("ids") or [data["id"]]:
                    await self._host.forget_message(chat.id, message_id)

    async def _deliver(self, data: Json, chat: Chat) -> None:
        message = self._reader.message(data, chat)
        if chat.guild_id:
            cursor = {self._key("guild", chat.guild_id): data["id"]}
            await self._emit(*filter(None, [message]), values=cursor)
        elif message:
            cursor, is_known = {self._key("dm", chat.id): message.id}, message.sender_id in self._admitted
            await self._emit(message, values=cursor if is_known else None, ttl=DM_MEMORY_SECONDS)
            if not self._host.has_admitted(message.sender_id):
                self._admitted.pop(message.sender_id, None)
            elif not is_known:
                await self._emit(values=cursor, ttl=DM_MEMORY_SECONDS)
                self._admitted[message.sender_id] = None

    def _key(self, kind: str, identifier: str = "") -> str:
        return f"cursor:{self._bot.id}:{kind}:{identifier}"

    async def _catch_up_on_dms(self) -> None:
        cursors = await self._host.storage.items(prefix := self._key("dm"))
        for key in sorted(cursors, key=lambda key: int(cursors[key]))[-MAX_KNOWN_DMS:]:
            chat = Chat(key.removeprefix(prefix))
            async with Backlog(self._emit, self._host, DM_MEMORY_SECONDS) as backlog:
                for data in reversed(await self._history(chat.id, int(cursors[key]))):
                    with skipping_unreadable(self._host, "message"):
                        if message := self._reader.message(data, chat):
                            await backlog.add(message, {key: message.id})

    async def _catch_up_on_guild(self, data: Json) -> None:
        if data.get("unavailable") or not (guild := self._client.get_guild(int(data["id"]))):
            return
        # From the event, not the cache: what came after it is already in the queue.
        last_ids = {c["id"]: int(c.get("last_message_id") or 0) for c in data["channels"] + data["threads"]}
        if (cursor := await self._host.storage.get(key := self._key("guild", data["id"]))) is None:
            await self._host.storage.set(key, str(max(last_ids.values(), default=0)))
            return
        first_id_since_joining = discord.utils.time_snowflake(datetime.fromisoformat(data["joined_at"]))
        after = max(int(cursor), first_id_since_joining - 1)
        missed = []
        for channel_id, last_id in last_ids.items():
            if last_id > after and _is_readable(guild, int(channel_id)):
                missed += await self._history(channel_id, after, before=last_id + 1)
        members: dict[str, Json] = {}
        # One cursor serves all of a server's channels, so it must pass through them together.
        async with Backlog(self._emit, self._host) as backlog:
            for found in sorted(missed, key=lambda found: int(found["id"])):
                with skipping_unreadable(self._host, "message"):
                    if (author_id := found["author"]["id"]) not in members:
                        members[author_id] = await self._member(guild.id, author_id)
                    found["member"] = members[author_id]
                    if chat := await self._chat(found["channel_id"], data["id"]):
                        await backlog.add(self._reader.message(found, chat), {key: found["id"]})

    async def _history(self, channel_id: str, after: int, before: int | None = None) -> list[Json]:
        """Return the newest messages first."""
        try:
            with discord_errors():
                page = await self._client.http.logs_from(channel_id, MAX_MISSED_MESSAGES, before=before)
        except PermanentError as error:
            self._host.logger.warning("cannot catch up on channel %s: %s", channel_id, error)
            return []
        missed = [message for message in page if int(message["id"]) > after]
        if len(missed) == MAX_MISSED_MESSAGES:
            self._host.logger.warning("channel %s: caught up on the last %d only", channel_id, len(missed))
        return missed

    async def _member(self, guild_id: int, user_id: str) -> Json:
        """History leaves out the author's nickname and roles. A webhook, or someone who left, has none."""
        with suppress(PermanentError), discord_errors():
            return await self._client.http.get_member(guild_id, user_id)
        return None

    async def _chat(self, channel_id: str, guild_id: str | None) -> Chat | None:
        if guild_id is None:
            return Chat(channel_id)
        try:
            with discord_errors():
                number = int(channel_id)
                channel = self._client.get_channel(number) or await self._client.fetch_channel(number)
        except PermanentError as error:
            self._host.logger.warning("skipped an event of channel %s: %s", channel_id, error)
            return None
        parent_id = channel.parent_id if isinstance(channel, discord.Thread) else None
        return chat_in(
            self._client, guild_id, str(parent_id or channel_id), channel_id if parent_id else None
        )


def chat_in(client: Client, guild_id: str, chat_id: str, thread_id: str | None) -> Chat:
    """Describe a server's chat by what the Gateway has told of that server."""
    guild = client.get_guild(int(guild_id))

    def name_of(target: int) -> str | None:
        found = guild and (guild.get_role(target) or guild.get_channel_or_thread(target))
        return found.name if found else None

    bot_role_id = str(guild.self_role.id) if guild and guild.self_role else None
    return Chat(chat_id, name_of(int(chat_id)), thread_id, guild_id, bot_role_id, name_of)


def _is_readable(guild: discord.Guild, channel_id: int) -> bool:
    """A server lists its hidden channels too, and too many refused requests get an address banned."""
    channel = guild.get_channel_or_thread(channel_id)
    if not isinstance(channel, discord.abc.Messageable):
        return False
    holder = channel.parent if isinstance(channel, discord.Thread) else channel
    may = holder.permissions_for(guild.me) if holder else discord.Permissions.none()
    is_voice = isinstance(holder, discord.VoiceChannel | discord.StageChannel)
    return may.read_message_history and (may.connect or not is_voice)
