"""What the chats of one channel share: its policy, and the totals on which it has limits."""

from collections import OrderedDict
from collections.abc import Iterable
from datetime import datetime
from typing import Any

import attrs

from channel_sdk import BoundedDict, ChannelMessage
from router_core.chat.spending import Spending
from router_core.model.policy import Policy
from router_core.model.slots import Slots

#: For each channel: the latest deletes that are remembered, and as many edits.
MAX_REVISIONS = 10_000
#: For each channel: the blocked senders whose next message need not start another erasure.
MAX_BLOCKED = 10_000


@attrs.define
class Shared:
    policy: Policy
    #: One slot in the whole router, for messages that may have crashed the process.
    suspects: Slots
    spending: Spending = attrs.Factory(Spending)
    messages: int = 0
    turns: int = 0
    sends: int = 0
    failed: int = 0
    file_bytes: int = 0
    questions: int = 0
    #: By chat: the gate of each question that is open there for a turn of another chat.
    remote_gates: dict[str, list[Any]] = attrs.Factory(dict)
    #: The characters in each buffer, by chat and thread. The one that was added to longest ago is first.
    buffers: OrderedDict[tuple[str, str | None], int] = attrs.Factory(OrderedDict)
    characters: int = 0
    #: The conversations that last had a message, likewise.
    recent: OrderedDict[tuple[str, str | None], None] = attrs.Factory(OrderedDict)
    #: At least all whose words are held. Spares a search of every chat for each message of a blocked sender.
    senders: set[str] = attrs.Factory(set)
    #: Senders who have been blocked, and not allowed since.
    blocked: set[str] = attrs.Factory(set)
    #: Counts the blocks, so that a message in the stages can tell that one has overtaken it.
    blocks: int = 0
    #: By chat and id. Events can come out of order, so that a delete is here before its message.
    deleted: OrderedDict[tuple[str, str | None], None] = attrs.Factory(OrderedDict)
    #: The time of each message's latest edit, by chat, sender and id.
    edited_at: BoundedDict[tuple[str, str, str], datetime] = attrs.Factory(lambda: BoundedDict(MAX_REVISIONS))
    #: For each session that an erasure has ended: the next, since a message may have read the old id already.
    next_sessions: BoundedDict[str, str] | None = None
    #: Whether the store began in a format that kept no taint.
    is_migrated: bool = False
    is_draining: bool = False
    is_paused: bool = False

    def live_session(self, session_id: str) -> str:
        """Return that session, or the one that has replaced it after an erasure."""
        while self.next_sessions and session_id in self.next_sessions:
            session_id = self.next_sessions[session_id]
        return session_id

    def note_delete(self, chat_id: str, message_id: str) -> None:
        self.deleted[chat_id, message_id] = None
        if len(self.deleted) > MAX_REVISIONS:
            self.deleted.popitem(last=False)

    def note_block(self, sender_id: str) -> None:
        if len(self.blocked) >= MAX_BLOCKED:
            self.blocked.pop()
        self.blocked.add(sender_id)
        self.blocks += 1

    def note_senders(self, messages: Iterable[ChannelMessage]) -> None:
        for message in messages:
            self.senders.add(message.sender_id)
            if message.quoted:
                self.senders.update(quote.sender_id for quote in message.quotes if quote.sender_id)
