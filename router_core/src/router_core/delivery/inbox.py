"""Step 0: accepting a message, and keeping it until it is decided."""

import copy
import hashlib
from collections import Counter
from collections.abc import Awaitable, Callable
from datetime import datetime

import anyio
import attrs

from channel_sdk import ChannelMessage, InboundMessage
from channel_sdk.hosting import message_fault
from router_core.delivery.admission import Refusal
from router_core.delivery.jobs import Arrival, Withdrawal
from router_core.delivery.journal import Journal
from router_core.delivery.records import Entry
from router_core.delivery.workplace import Workplace
from router_core.events import Decision, Outcome
from router_core.files import clean_filename, clean_media_type
from router_core.lanes import Lanes
from router_core.time_limits import TimeLimit


def stamp(message: InboundMessage, channel_id: str, channel_type: str, now: datetime) -> ChannelMessage:
    if fault := message_fault(message):
        raise ValueError(f"channel {channel_id!r} emitted a bad message: {fault}")
    files = [
        attrs.evolve(
            file, filename=clean_filename(file.filename), media_type=clean_media_type(file.media_type)
        )
        for file in message.attachments
    ]
    return ChannelMessage(
        chat_id=message.chat_id,
        sender_id=message.sender_id,
        content=message.content,
        id=message.id,
        sender_name=message.sender_name,
        chat_name=message.chat_name,
        thread_id=message.thread_id,
        timestamp=message.timestamp,
        is_group=message.is_group,
        is_from_me=message.is_from_me,
        is_bot=message.is_bot,
        mentions_bot=message.mentions_bot,
        mention_text=message.mention_text,
        attachments=tuple(files),
        metadata=copy.deepcopy(dict(message.metadata)) if message.metadata else {},
        channel_id=channel_id,
        channel_type=channel_type,
        received_at=now,
    )


async def store_once(journal: Journal, arrival: Arrival, refusal: Decision | None, *, wait: bool) -> bool:
    """Store the message, or only its refusal. Returns False if it is a duplicate."""
    message, once = arrival.message, None
    if message.id:
        identity = ascii((message.channel_id, message.chat_id, message.id))
        once = hashlib.blake2b(identity.encode(), digest_size=16).digest()
    if refusal:
        is_new = await journal.commit(Entry(refusal), once=once, wait=wait)
    else:
        is_new = await journal.commit(add=[arrival.job()], once=once, wait=wait)
    if not is_new:
        duplicate = Decision(arrival.id, message, Outcome.DUPLICATE, "its id has been seen in this chat")
        await journal.commit(Entry(duplicate), wait=wait)
    return is_new


@attrs.frozen
class _Doubtful:
    """Its `emit` was cancelled during the commit. If that went through, a redelivery will be a duplicate."""

    arrival: Arrival


class Inbox:
    def __init__(
        self,
        place: Workplace,
        decide: Callable[[Arrival | Withdrawal | Refusal, TimeLimit], Awaitable[None]],
        on_overload: Callable[[Arrival], None],
    ) -> None:
        self._place, self._decide, self._on_overload = place, decide, on_overload
        self.lanes = Lanes(self._handle, place.crew, place.shrunk, place.services.log)
        #: For each chat, the messages that are being stored. They count towards its limit.
        self._entering: Counter[str] = Counter()

    async def accept(self, arrival: Arrival, *, wait: bool) -> None:
        journal, chat_id = self._place.journal, arrival.message.chat_id
        if refusal := self._overload(arrival):
            if await store_once(journal, arrival, refusal, wait=wait):
                self._on_overload(arrival)
            return
        self._entering[chat_id] += 1
        try:
            if await store_once(journal, arrival, None, wait=wait):
                self.lanes.put(chat_id, arrival)
        except anyio.get_cancelled_exc_class():
            self.lanes.put(chat_id, _Doubtful(arrival))
            raise
        finally:
            self._entering[chat_id] -= 1
            if not self._entering[chat_id]:
                del self._entering[chat_id]

    def adopt_posted(self, arrival: Arrival) -> None:
        """Whoever stored this message could not see its chat's queue."""
        if refusal := self._overload(arrival):
            self._place.tasks.start_soon(self._turn_away, arrival, refusal)
        else:
            self.lanes.put(arrival.message.chat_id, arrival)

    def _overload(self, arrival: Arrival) -> Decision | None:
        chat_id, most = arrival.message.chat_id, self._place.policy().options.max_waiting_per_chat
        if len(self.lanes.of(chat_id)) + self._entering[chat_id] < most:
            return None
        reason = f"{most:,} messages wait in this chat"
        return Decision(arrival.id, arrival.message, Outcome.OVERLOADED, reason)

    async def _turn_away(self, arrival: Arrival, refusal: Decision) -> None:
        await self._place.journal.commit(Entry(refusal), remove=[arrival.id])
        self._on_overload(arrival)

    def _handle(self, item: Arrival | Withdrawal | Refusal | _Doubtful, limit: TimeLimit) -> Awaitable[None]:
        if isinstance(item, _Doubtful):
            return self._decide_if_stored(item.arrival, limit)
        return self._decide(item, limit)

    async def _decide_if_stored(self, arrival: Arrival, limit: TimeLimit) -> None:
        await self._place.journal.commit()  # commits take effect in order
        if any(job.id == arrival.id for job in await self._place.journal.read_jobs()):
            await self._decide(arrival, limit)
