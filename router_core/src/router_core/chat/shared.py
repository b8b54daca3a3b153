"""What the chats of one channel share: its policy, and the totals on which it has limits."""

from collections import OrderedDict
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

import attrs

from channel_sdk import BoundedDict, ChannelMessage
from router_core.model.places import Places
from router_core.model.plan import Plan, stored_value
from router_core.model.policy import Policy

#: For each channel: the latest deletes that are remembered, and as many edits.
MAX_REVISIONS = 10_000


@attrs.define
class Shared:
    policy: Policy
    #: One place in the whole router, for messages that may have ended the process.
    suspects: Places
    #: Turns, by the stored key of their day.
    daily_turns: dict[str, int] = attrs.Factory(dict)
    messages: int = 0
    turns: int = 0
    sends: int = 0
    failed: int = 0
    file_bytes: int = 0
    questions: int = 0
    #: By chat: the gate of each question that is open there for a turn of another chat.
    visiting_gates: dict[str, list[Any]] = attrs.Factory(dict)
    #: The characters in each buffer, by chat and thread. The one that was added to longest ago is first.
    buffers: OrderedDict[tuple[str, str | None], int] = attrs.Factory(OrderedDict)
    characters: int = 0
    #: The conversations that last had a message, likewise.
    recent: OrderedDict[tuple[str, str | None], None] = attrs.Factory(OrderedDict)
    #: At least all whose words are held. Spares a search of every chat for each message of a blocked sender.
    speakers: set[str] = attrs.Factory(set)
    #: By chat and id. Events can come out of order, so that a delete is here before its message.
    deleted: OrderedDict[tuple[str, str | None], None] = attrs.Factory(OrderedDict)
    #: The time of each message's latest edit, by chat, sender and id.
    edited_at: BoundedDict[tuple[str, str, str], datetime] = attrs.Factory(lambda: BoundedDict(MAX_REVISIONS))
    #: Whether the store began in a format that kept no taint.
    is_migrated: bool = False
    is_draining: bool = False
    is_paused: bool = False

    def note_delete(self, chat_id: str, message_id: str) -> None:
        self.deleted[chat_id, message_id] = None
        if len(self.deleted) > MAX_REVISIONS:
            self.deleted.popitem(last=False)

    def note_speakers(self, messages: Iterable[ChannelMessage]) -> None:
        for message in messages:
            self.speakers.add(message.sender_id)
            if message.quoted:
                self.speakers.update(quote.sender_id for quote in message.quotes if quote.sender_id)

    def spend_daily_turn(self, message: ChannelMessage, cap: int, now: float, plan: Plan) -> bool:
        """The count is stored, so that a restart does not refill it."""
        day, chat_id = message.received_at.date(), message.chat_id
        key = f"turns/{day}/{chat_id}" if self.policy.of(chat_id).has_own_cap else f"turns/{day}"
        if (count := self.daily_turns.get(key, 0) + 1) > cap:
            return False
        oldest = f"turns/{day - timedelta(days=1)}"
        self.daily_turns = {other: n for other, n in self.daily_turns.items() if other >= oldest} | {
            key: count
        }
        plan.values.append(stored_value(f"router/{self.policy.channel.id}", key, count, now, ttl=2 * 86_400))
        return True
