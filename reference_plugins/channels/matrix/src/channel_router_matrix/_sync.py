"""Receiving: the sync loop, its cursor and gaps, invitations, and keys that come late."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import attrs
import nio  # type: ignore[import-untyped]

from channel_router_matrix._client import Client
from channel_router_matrix._events import Room, edit_target, read_message, read_unchecked_edit
from channel_router_matrix._history import LookUps, is_message
from channel_sdk import (
    Backlog,
    Emit,
    Host,
    InboundMessage,
    PermanentError,
    Reconnector,
    TemporaryError,
    skipping_unreadable,
)

#: Milliseconds that the homeserver holds a sync open. nio gives up on a silent one 15 seconds later.
POLL_MILLISECONDS = 30_000
#: Events in one page of a room's timeline.
PAGE_SIZE = 50
#: Events of one room that are caught up on after an outage. They are held in memory, and the newest win.
MAX_GAP_EVENTS = 10_000
#: Seconds for which joining is tried again. Each try can hold up the loop.
INVITATION_SECONDS = 600
#: Messages that wait for one room key, and for how many seconds. Clients change the key after 100.
MAX_LOCKED_EVENTS = 100
LOCKED_SECONDS = 24 * 3600
#: Room keys past which only those of senders in `allow_from` are waited for, since anybody can make one up.
MAX_AWAITED_KEYS = 1_000


class Receiver:
    def __init__(self, client: Client, host: Host) -> None:
        self._client, self._host = client, host
        #: None until the first batch ever has been handled. The messages of that one are history.
        self._since: str | None = None
        #: Fetched and not yet handled.
        self._batch: nio.SyncResponse | None = None
        self._look_ups = LookUps(client)
        #: Apart, since these are made again, and one that always fails would keep the others paused.
        self._unlocking = LookUps(client)
        #: Whether a key may be here that messages wait for. One may have come just before a restart.
        self._has_new_keys = True

    @property
    def _cursor_key(self) -> str:
        return f"since:{self._client.user_id}"

    async def load(self) -> None:
        """Learn the rooms' state, which sending needs. The messages that come with it wait for `run`."""
        self._since = await self._host.storage.get(self._cursor_key)
        self._batch = await self._sync(0, full_state=True)

    async def run(self, emit: Emit) -> None:
        reconnector = Reconnector(self._host, "Syncing")
        while True:
            await reconnector.run(partial(self._receive_batch, emit))

    async def _receive_batch(self, emit: Emit) -> None:
        self._batch = self._batch or await self._sync(POLL_MILLISECONDS)
        async with Backlog(emit, self._host) as backlog:
            await self._handle(self._batch, backlog)
        self._since, self._batch = self._batch.next_batch, None
        await self._answer_invitations()

    async def forget_room(self, room_id: str) -> int:
        """Return how many messages were waiting for a key, and will now never be fetched."""
        waiting = await self._host.storage.items(_locked_key(room_id, ""))
        for key in waiting:
            await self._host.storage.delete(key)
        return sum(map(len, waiting.values()))

    async def _sync(self, milliseconds: int, full_state: bool | None = None) -> nio.SyncResponse:
        nothing = {"not_types": ["*"]}
        room = {"timeline": {"limit": PAGE_SIZE}, "ephemeral": nothing, "account_data": nothing}
        wanted = {"room": room, "presence": nothing, "account_data": nothing}
        return await self._client.sync(milliseconds, wanted, self._since, full_state)

    async def _handle(self, batch: nio.SyncResponse, backlog: Backlog) -> None:
        await self._client.maintain_keys(batch)
        self._has_new_keys |= any(isinstance(event, nio.RoomKeyEvent) for event in batch.to_device_events)
        if self._has_new_keys:
            self._has_new_keys = not await self._unlock(backlog)
        if self._since is not None:
            for room_id, update in batch.rooms.join.items():
                await self._deliver(room_id, await self._new_events(room_id, update.timeline), backlog)
        for room_id in batch.rooms.leave:
            self._client.rooms.pop(room_id, None)
        for room_id in batch.rooms.invite:
            if room := self._client.invited_rooms.get(room_id):
                await self._host.storage.set(f"invitation:{room_id}", room.inviter, ttl=INVITATION_SECONDS)
                del self._client.invited_rooms[room_id]
        if batch.next_batch != self._since:
            await backlog.add(None, {self._cursor_key: batch.next_batch})

    async def _new_events(self, room_id: str, timeline: nio.Timeline) -> list[nio.Event]:
        """Return all that happened since the cursor, or since the bot joined if that is later."""
        page, newest_first = timeline.events[::-1], list[nio.Event]()
        token = timeline.prev_batch if timeline.limited else None
        while True:
            for event in page:
                if self._is_own_join(event):
                    return newest_first[::-1]
                newest_first.append(event)
            if token is None:
                return newest_first[::-1]
            try:
                if len(newest_first) >= MAX_GAP_EVENTS:
                    raise PermanentError(f"there are more than {MAX_GAP_EVENTS:,}")
                earlier = await self._client.room_messages(room_id, token, self._since, limit=PAGE_SIZE)
            except PermanentError as error:
                self._host.logger.warning("Older missed events of %s are skipped: %s", room_id, error)
                return newest_first[::-1]
            page, token = earlier.chunk, (earlier.end if earlier.end != token else None)

    def _is_own_join(self, event: nio.Event) -> bool:
        return (
            isinstance(event, nio.RoomMemberEvent)
            and not event.decrypted  # The homeserver has not checked what is inside an encrypted event.
            and event.state_key == self._client.user_id
            and event.membership == "join" != event.prev_membership
        )

    async def _deliver(self, room_id: str, events: Sequence[nio.Event], backlog: Backlog) -> None:
        state = self._client.rooms.get(room_id)
        if state is None or not events:
            return
        if state.member_count <= 2 and not state.members_synced:
            with suppress(PermanentError):  # nio misses a member whose join was redacted.
                await self._client.joined_members(room_id)
        room = self._client.describe_room(room_id)
        for event in events:
            with skipping_unreadable(self._host):
                await self._take(event, room, backlog)

    async def _take(self, event: nio.Event, room: Room, backlog: Backlog) -> None:
        if isinstance(event, nio.RedactionEvent) and not event.decrypted:
            await backlog.flush()  # it may hold that message
            await self._host.forget_message(room.id, event.redacts)
        elif event.source.get("sender") == room.own_id:
            return
        elif is_message(event):
            await self._add_message(event, room, backlog)
        elif isinstance(event, nio.MegolmEvent):
            await self._wait_for_key(room.id, event)
        elif isinstance(event, nio.BadEvent | nio.UnknownBadEvent | nio.UnknownEncryptedEvent):
            self._host.logger.warning("Skipped a malformed event in %s", room.id)

    async def _add_message(self, event: nio.Event, room: Room, backlog: Backlog) -> None:
        message = await self._read(event, room)
        if message is None:
            return
        if not message.mentions_bot and message.quoted and message.quoted.id:
            try:
                parent = await self._look_ups.find(room.id, message.quoted.id)
            except TemporaryError as error:
                self._host.logger.warning("Cannot tell whether %s answers the bot: %s", event.event_id, error)
            else:
                if parent and parent.event.source.get("sender") == room.own_id:
                    message = attrs.evolve(message, mentions_bot=True)
        await backlog.add(message)

    async def _read(self, event: nio.Event, room: Room) -> InboundMessage | None:
        original_id = edit_target(event.source["content"])
        if original_id is None:
            return read_message(event.source, room)
        try:
            original = await self._look_ups.find(room.id, original_id)
        except TemporaryError as error:
            # The router checks the sender, but cannot know that plain text would replace encrypted text.
            is_safe = event.decrypted or not self._client.rooms[room.id].encrypted
            fate = "is read without its original" if is_safe else "is skipped"
            self._host.logger.warning("The edit %s %s: %s", event.event_id, fate, error)
            return read_unchecked_edit(event.source, room) if is_safe else None
        # Late keys open edits out of order, and the router gets no time for those of other homeservers.
        if original is None or original.is_superseded(event, room):
            return None
        return original.edited_by(event, room)

    async def _wait_for_key(self, room_id: str, event: nio.MegolmEvent) -> None:
        self._host.logger.warning("No key yet for %s from %s in %s", event.event_id, event.sender, room_id)
        key, storage = _locked_key(room_id, event.session_id), self._host.storage
        waiting = await storage.get(key) or []
        is_listed = self._host.allows(event.sender, room_id) and not self._host.allows_everyone(room_id)
        has_room = waiting or is_listed or len(await storage.items("locked:")) < MAX_AWAITED_KEYS
        if has_room and len(waiting) < MAX_LOCKED_EVENTS and event.event_id not in waiting:
            await storage.set(key, [*waiting, event.event_id], ttl=LOCKED_SECONDS)

    async def _unlock(self, backlog: Backlog) -> bool:
        """Deliver the messages whose key came after them. Return False if some must be fetched later."""
        locked, is_done = await self._host.storage.items("locked:"), True
        for session in list(self._client.olm.inbound_group_store) if locked else ():
            if waiting := locked.pop(key := _locked_key(session.room_id, session.id), None):
                try:
                    await self._fetch_again(session.room_id, waiting, backlog)
                    await self._host.storage.delete(key)
                except TemporaryError as error:
                    self._host.logger.info("Messages of %s will be fetched later: %s", session.room_id, error)
                    is_done = False
        return is_done

    async def _fetch_again(self, room_id: str, event_ids: Sequence[str], backlog: Backlog) -> None:
        for event_id in event_ids:
            if found := await self._unlocking.find(room_id, event_id):
                # Its edit was skipped, if that could be read first.
                edits = [found.edit] if found.edit and found.edit.event_id not in event_ids else []
                await self._deliver(room_id, [found.event, *edits], backlog)
        await backlog.flush()

    async def _answer_invitations(self) -> None:
        storage, logger = self._host.storage, self._host.logger
        for key, inviter in (await storage.items("invitation:")).items():
            room_id = key.partition(":")[2]
            try:
                if inviter and self._host.allows(inviter, room_id):
                    await self._client.join(room_id)
                    logger.info("Joined %s, invited by %s", room_id, inviter)
                else:
                    await self._client.room_leave(room_id)
                    logger.warning("Declined an invitation to %s: %s is not in allow_from", room_id, inviter)
            except (TemporaryError, PermanentError) as error:
                logger.warning("Could not answer the invitation to %s: %s", room_id, error)
                if isinstance(error, TemporaryError):
                    continue
            await storage.delete(key)


def _locked_key(room_id: str, session_id: str) -> str:
    return f"locked:{room_id:.255}:{session_id:.64}"  # The sender chooses the lengths.
