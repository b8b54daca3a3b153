"""Passing messages on: from events, and from history for the time when no socket was open."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from decimal import Decimal

import anyio
import attrs

from channel_router_slack._api import Api
from channel_router_slack._clicks import read_click
from channel_router_slack._history import MAX_MISSED_MESSAGES, History
from channel_router_slack._inbound import (
    Bot,
    edited_message,
    ids_to_name,
    is_own,
    is_written,
    read_message,
    time_of,
)
from channel_router_slack._names import Names
from channel_sdk import (
    Backlog,
    Backoff,
    BoundedDict,
    Emit,
    Host,
    InboundMessage,
    Json,
    Pacer,
    TemporaryError,
    skipping_unreadable,
)

#: So many of the latest chats are caught up on, and each is remembered for so many seconds.
MAX_KNOWN_CHATS = 200
CHAT_MEMORY_SECONDS = 30 * 86_400
#: Seconds that an event waits for its chat's history. Slack wants its acknowledgement within three.
HISTORY_SECONDS = 1.5


@attrs.frozen
class Cursor:
    """A chat's last message that was read, and what history leaves out of an event."""

    ts: str
    channel_type: str
    team_id: str


@attrs.define
class Receiver:
    _api: Api
    _bot: Bot
    _names: Names
    _host: Host
    _emit: Emit
    #: The chats that may have missed something, the latest first. Their stored cursors stand still.
    _behind: dict[str, Cursor] = attrs.field(factory=dict, init=False)
    _fell_behind: anyio.Event = attrs.field(factory=anyio.Event, init=False)
    #: Slack may also send these as events.
    _from_history: BoundedDict[tuple[str, str], bool] = attrs.field(
        factory=lambda: BoundedDict(MAX_KNOWN_CHATS * MAX_MISSED_MESSAGES), init=False
    )
    #: Senders whose last DM was admitted. Anyone else's cursor waits for the result of `emit`.
    _admitted: BoundedDict[str, None] = attrs.field(factory=lambda: BoundedDict(MAX_KNOWN_CHATS), init=False)
    #: The time of each chat's cursor, which an event that comes late or again must not take back.
    _positions: BoundedDict[str, Decimal] = attrs.field(
        factory=lambda: BoundedDict(MAX_KNOWN_CHATS), init=False
    )
    _emitting: anyio.Lock = attrs.field(factory=anyio.Lock, init=False)

    async def note_gap(self) -> None:
        """Call this once a socket is open after a time with none, and before its first event."""
        async with self._emitting:
            stored = await self._host.storage.items(prefix := self._key(""))
            latest = sorted(stored, key=lambda key: Decimal(stored[key]["ts"]), reverse=True)
            self._behind = {
                key.removeprefix(prefix): Cursor(**stored[key]) for key in latest[:MAX_KNOWN_CHATS]
            }
        self._fell_behind.set()

    async def run_catch_ups(self) -> None:
        """This runs beside the events, since 200 chats take minutes at Slack's 50 requests a minute."""
        pace, waits = Pacer(2, 3), Backoff()
        while True:
            await self._fell_behind.wait()
            self._fell_behind = anyio.Event()
            while chat_id := next(iter(self._behind), None):
                await pace.wait()
                try:
                    await self._catch_up(chat_id)
                    waits.reset()
                except TemporaryError as error:
                    self._host.logger.warning("catching up has to wait: %s", error)
                    if chat_id in self._behind:  # it goes last, so that it holds up no other chat
                        self._behind[chat_id] = self._behind.pop(chat_id)
                    await anyio.sleep(error.retry_after or waits.next_delay())

    async def take(self, payload: Json) -> None:
        with skipping_unreadable(self._host):
            if payload["type"] == "app_rate_limited":
                self._host.logger.warning("Slack is dropping events: the app gets over 30,000 an hour")
            elif is_written(event := payload["event"]):
                async with self._in_order(event["channel"]):
                    await self._deliver(payload)
            elif event.get("subtype") == "message_deleted":
                await self._forget(event["channel"], event["deleted_ts"])
            elif event.get("subtype") == "message_changed":
                await self._take_change(payload)

    async def take_click(self, payload: Json) -> None:
        """A click moves no cursor, and so does not wait for its chat's history."""
        with skipping_unreadable(self._host, "click"):
            if click := read_click(payload, self._bot):
                sender, chat = click.sender_id, click.chat_id
                names = await self._names.of([sender, chat] if click.is_group else [sender])
                await self._emit(
                    attrs.evolve(click, sender_name=names.get(sender), chat_name=names.get(chat))
                )

    @asynccontextmanager
    async def _in_order(self, chat_id: str) -> AsyncIterator[None]:
        # What the chat missed goes first if it can, and otherwise follows by `run_catch_ups`.
        with suppress(TemporaryError):
            await self._catch_up(chat_id, HISTORY_SECONDS)
        async with self._emitting:
            yield

    async def _forget(self, chat_id: str, ts: str) -> None:
        async with self._in_order(chat_id):
            await self._host.forget_message(chat_id, ts)

    async def _take_change(self, payload: Json) -> None:
        event = payload["event"]
        if event["message"].get("subtype") == "tombstone":  # what is left of a deleted message with replies
            await self._forget(event["channel"], event["message"]["ts"])
        elif edited := edited_message(event, self._bot):
            async with self._in_order(event["channel"]):
                if message := await self._read(payload | {"event": edited}):
                    edit = attrs.evolve(
                        message, id=event["ts"], replaces=message.id, timestamp=time_of(event)
                    )
                    await self._emit(edit)

    async def _read(self, payload: Json) -> InboundMessage | None:
        names = await self._names.of(ids_to_name(payload["event"], self._host))
        return read_message(payload, names, self._bot, self._host)

    async def _read_new(self, payload: Json) -> InboundMessage | None:
        event = payload["event"]
        if not is_written(event) or (event["channel"], event["ts"]) in self._from_history:
            return None
        return None if is_own(event, self._bot) else await self._read(payload)

    async def _deliver(self, payload: Json) -> None:
        event, values = payload["event"], None
        chat_id, position = event["channel"], Decimal(event["ts"])
        if chat_id not in self._behind and position >= self._positions.get(chat_id, 0):
            cursor = Cursor(event["ts"], event["channel_type"], payload["team_id"])
            values, self._positions[chat_id] = {self._key(chat_id): attrs.asdict(cursor)}, position
        # Strangers' DMs, and the bot's answers to them, must not push the other chats out.
        if values and is_own(event, self._bot) and event["channel_type"] != "im":
            await self._emit(values=values, ttl=CHAT_MEMORY_SECONDS)
        if not (message := await self._read_new(payload)):
            return
        sender = message.sender_id
        is_wanted = message.is_group or sender in self._admitted
        await self._emit(message, values=values if is_wanted else None, ttl=CHAT_MEMORY_SECONDS)
        if not self._host.has_admitted(sender):
            self._admitted.pop(sender, None)
        elif values and not is_wanted:
            await self._emit(values=values, ttl=CHAT_MEMORY_SECONDS)
            self._admitted[sender] = None

    async def _catch_up(self, chat_id: str, seconds: float | None = None) -> None:
        if not (cursor := self._behind.get(chat_id)):
            return
        missed: list[Json] = []
        with anyio.move_on_after(seconds) as reading, skipping_unreadable(self._host, "history"):
            missed = await History(self._api, self._host, chat_id, cursor.ts, may_wait=not seconds).missed()
        async with self._emitting:
            # Meanwhile the other task may have done this, or another gap may have begun.
            if reading.cancelled_caught or self._behind.get(chat_id) is not cursor:
                return
            place = {"channel": chat_id, "channel_type": cursor.channel_type}
            read = []
            async with Backlog(self._emit, self._host, CHAT_MEMORY_SECONDS) as backlog:
                for found in missed:
                    message, passed = None, attrs.evolve(cursor, ts=found["ts"])
                    with skipping_unreadable(self._host, "message"):
                        message = await self._read_new({"team_id": cursor.team_id, "event": found | place})
                    await backlog.add(message, {self._key(chat_id): attrs.asdict(passed)})
                    read += [(chat_id, found["ts"])] if message else []
            self._from_history.update(dict.fromkeys(read, True))
            self._positions[chat_id] = Decimal(missed[-1]["ts"] if missed else cursor.ts)
            del self._behind[chat_id]

    def _key(self, chat_id: str) -> str:
        return f"cursor:{self._bot.user_id}:{chat_id}"
