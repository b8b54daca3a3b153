"""A channel's chats: which of them an event is for, and which are remembered."""

from collections.abc import Iterable, Iterator

from channel_sdk import BoundedDict, ChannelMessage
from router_core.chat import events, revisions
from router_core.chat.chat import Chat
from router_core.chat.conversation import Conversation, Held
from router_core.chat.shared import Shared
from router_core.model.jobs import Arrival, Context, Forget, Order, PendingTurn
from router_core.model.plan import Plan

#: For each channel. The one that was used longest ago goes first.
MAX_BUFFERS = 10_000
MAX_CHARACTERS = 20_000_000
#: Conversations with no buffer and no work that are kept, for their sessions and their chats' counts.
MAX_RECENT = 10_000
#: Failed sends are kept for the operator up to this number and this age in seconds.
MAX_FAILED = 10_000
KEEP_FAILED_FOR = 14 * 24 * 3600


class Chats:
    def __init__(self, shared: Shared) -> None:
        self.shared = shared
        self._chats: dict[str, Chat] = {}

    def handle(self, chat_id: str | None, event: object, now: float) -> Plan:
        """Tell one chat what has happened, or with no `chat_id` all of them."""
        plan, shared = Plan(), self.shared
        if chat_id is None:
            self._handle_for_all(event, now, plan)
        else:
            if (chat := self._chats.get(chat_id)) is None:
                chat = self._chats[chat_id] = Chat(chat_id, shared)
            chat.handle(event, now, plan)
            if not chat.conversations:
                self._tidy(chat)
        while len(shared.buffers) > MAX_BUFFERS or shared.characters > MAX_CHARACTERS:
            oldest, thread_id = next(iter(shared.buffers))
            self._chats[oldest].conversations[thread_id].buffer.keep(())
            self._tidy(self._chats[oldest], thread_id)
        while len(shared.recent) > MAX_RECENT:
            (oldest, thread_id), _ = shared.recent.popitem(last=False)
            self._tidy(self._chats[oldest], thread_id)
        plan.counts = shared.messages, shared.turns, shared.sends, shared.failed
        return plan

    def conversation_of(self, chat_id: str, thread_id: str | None) -> tuple[Context, str | None]:
        """Return the buffer, and the session if that is known."""
        found = (chat := self._chats.get(chat_id)) and chat.conversations.get(thread_id)
        return (found.buffer.messages, found.session_id) if found else ((), None)

    def find(
        self, chat_id: str, message_id: str, *thread_ids: str | None
    ) -> tuple[Held, ChannelMessage] | None:
        """Look through the buffers and turns of these conversations, or with none through all the chat's."""
        everywhere = chat.conversations if (chat := self._chats.get(chat_id)) else {}
        where = filter(None, map(everywhere.get, thread_ids or everywhere))
        return next((found for one in where for found in one.held() if found[1].id == message_id), None)

    def match_edit(self, screening: events.Screening) -> None:
        """Give an edit its original's thread and quotes, or halt it if it cannot count."""
        edit = screening.message
        revisions.match_edit(screening, self.find(edit.chat_id, edit.replaces or ""), self.shared)

    def conversation(self, message: ChannelMessage) -> Conversation | None:
        chat = self._chats.get(message.chat_id)
        return chat.conversations.get(message.thread_id) if chat else None

    def check_tokens(self, chat_id: str, now: float) -> events.Halt | None:
        return self._chats[chat_id].budget.check_tokens(self.shared.policy.of(chat_id), now)

    def count_unanswered(self, chat_id: str) -> int:
        return chat.unanswered if (chat := self._chats.get(chat_id)) else 0

    def count_sends(self, chat_id: str) -> int:
        return len(chat.outbox.pending) if (chat := self._chats.get(chat_id)) else 0

    def turns(self) -> Iterator[PendingTurn]:
        return (
            turn for chat in self._chats.values() for c in chat.conversations.values() for turn in c.turns
        )

    def waiting_since(self) -> Iterator[float]:
        """When the first work of each queue came."""
        for chat in self._chats.values():
            yield from (send.queued_at for send in chat.outbox.pending[:1])
            for item in (
                *chat.inbox.queue[:1],
                *(c.turns[0] for c in chat.conversations.values() if c.turns),
            ):
                if isinstance(item, Arrival | PendingTurn):
                    yield item.message.received_at.timestamp()

    def _handle_for_all(self, event: object, now: float, plan: Plan) -> None:
        shared = self.shared
        chats: Iterable[Chat] = self._chats.values()
        match event:
            case events.SenderForgotten():
                chats = self._forget_sender(event)
            case events.PolicyReplaced(policy):
                shared.policy = policy
                for turn in self.turns():
                    turn.decided_at = 0.0  # so that the new layers are asked about its sender
            case events.Draining(is_paused):
                shared.is_draining, shared.is_paused = True, is_paused
            case events.Upkeep():
                self._prune(now, plan)
            case Order():
                plan.remove.append(event.id)
            case Forget():
                plan.effects.append(("forget", event := events.Erase(event)))
            case events.SessionsEnded(following):
                shared.next_sessions = shared.next_sessions or BoundedDict(MAX_RECENT)
                shared.next_sessions.update(following)
        for chat in list(chats):
            chat.handle(event, now, plan)
            self._tidy(chat, *chat.conversations)

    def _forget_sender(self, event: events.SenderForgotten) -> Iterable[Chat]:
        """Return the chats that have to be told."""
        shared = self.shared
        if event.is_block:
            shared.note_block(event.sender_id)
        if event.sender_id not in shared.senders:
            return ()
        if event.layer is not None and shared.policy.chats:
            return [chat for chat in self._chats.values() if event.layer in shared.policy.of(chat.id).layers]
        shared.senders.discard(event.sender_id)
        return self._chats.values()

    def _prune(self, now: float, plan: Plan) -> None:
        chats = self._chats.values()
        self.shared.senders = set()
        for conversation in [conversation for chat in chats for conversation in chat.conversations.values()]:
            self.shared.note_senders(conversation.buffer.messages)
        for turn in self.turns():
            self.shared.note_senders((turn.message, *turn.context))
        failed = sorted((send for chat in chats for send in chat.outbox.failed), key=lambda s: -s.queued_at)
        for rank, send in enumerate(failed):
            if rank >= MAX_FAILED or send.queued_at < now - KEEP_FAILED_FOR:
                plan.record_send(
                    self.shared.policy.channel.id, send, "dropped", "failed, and nobody retried it"
                )
                plan.remove.append(send.id)
        expired = set(plan.remove)
        for chat in chats:
            chat.outbox.drop(expired)

    def _tidy(self, chat: Chat, *thread_ids: str | None) -> None:
        """Forget these conversations, and their chat, if nothing is left in them."""
        for thread_id in thread_ids:
            conversation = chat.conversations[thread_id]
            if not (
                conversation.turns or conversation.buffer.messages or conversation.key in self.shared.recent
            ):
                del chat.conversations[thread_id]
        if not (chat.conversations or chat.inbox.count) and chat.outbox.is_empty:
            del self._chats[chat.id]
