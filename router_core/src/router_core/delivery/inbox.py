"""Step 0: accepting a message, and keeping it until it is decided."""

import copy
import hashlib
from collections.abc import Awaitable, Callable
from datetime import datetime

import anyio
import attrs

from channel_sdk import ChannelMessage, InboundMessage
from channel_sdk.hosting import message_fault
from router_core.concurrency import Lanes
from router_core.delivery.jobs import Arrival, Withdrawal
from router_core.delivery.journal import Entry, Journal
from router_core.delivery.workplace import Workplace
from router_core.events import Decision, Outcome
from router_core.files import clean_filename, clean_media_type
from router_core.routing.triggers import exclusion

#: What the router will store of one message. The sanitizer's own limit is lower.
MAX_MESSAGE_CHARACTERS = 1_000_000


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


async def admit(journal: Journal, arrival: Arrival, refusal: Entry | None, *, wait: bool) -> bool:
    """Store the message, or only its refusal. Returns False if it is a duplicate."""
    message, once = arrival.message, None
    if message.id:
        identity = ascii((message.channel_id, message.chat_id, message.id))
        once = hashlib.blake2b(identity.encode(), digest_size=16).digest()
    if refusal:
        is_new = await journal.commit(refusal, once=once, wait=wait)
    else:
        is_new = await journal.commit(add=[arrival.job()], once=once, wait=wait)
    if not is_new:
        duplicate = Decision(arrival.id, message, Outcome.DUPLICATE, "its id has been seen in this chat")
        await journal.commit(Entry(duplicate), wait=wait)
    return is_new


class Inbox:
    def __init__(
        self,
        place: Workplace,
        decide: Callable[[Arrival | Withdrawal], Awaitable[None]],
        on_overload: Callable[[Arrival], None],
    ) -> None:
        self._place, self._on_overload = place, on_overload
        self.lanes = Lanes(decide, place.tasks, place.shrunk, place.services.log)

    async def accept(self, arrival: Arrival, *, wait: bool) -> None:
        refusal = self._refuse_at_once(arrival)
        try:
            is_new = await admit(self._place.journal, arrival, Entry(refusal) if refusal else None, wait=wait)
        except anyio.get_cancelled_exc_class():
            if not refusal and not self._place.has_ended:
                self._place.tasks.start_soon(self._queue_if_stored, arrival)
            raise
        if is_new and not refusal:
            self.lanes.put(arrival.message.chat_id, arrival)
        elif is_new and refusal and refusal.outcome is Outcome.OVERLOADED:
            self._on_overload(arrival)

    def _refuse_at_once(self, arrival: Arrival) -> Decision | None:
        """Strangers cost nothing: their text is never stored, and cannot fill a chat's queue."""
        message, policy = arrival.message, self._place.policy()
        if reason := exclusion(policy.trigger, message):
            return Decision(arrival.id, message, Outcome.NOT_ALLOWED, reason)
        if len(message.content) > MAX_MESSAGE_CHARACTERS:
            reason = f"longer than {MAX_MESSAGE_CHARACTERS:,} characters"
            return Decision(arrival.id, message, Outcome.REJECTED, reason)
        if len(self.lanes.of(message.chat_id)) >= (most := policy.options.max_waiting_per_chat):
            return Decision(arrival.id, message, Outcome.OVERLOADED, f"{most:,} messages wait in this chat")
        return None

    async def _queue_if_stored(self, arrival: Arrival) -> None:
        """`emit` was cancelled during its commit. If that went through, a redelivery will be a duplicate."""
        await self._place.journal.commit()  # commits take effect in order
        if any(job.id == arrival.id for job in await self._place.journal.read_jobs()):
            self.lanes.put(arrival.message.chat_id, arrival)
