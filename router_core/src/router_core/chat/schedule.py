"""When a chat's turns begin: each conversation's in order, as the agent has slots for them."""

from router_core.chat import events
from router_core.chat.conversation import Conversation
from router_core.chat.inbox import Inbox
from router_core.chat.outbox import Outbox
from router_core.chat.shared import Shared
from router_core.model.jobs import PendingTurn
from router_core.model.plan import Plan
from router_core.model.policy import Policy

#: A turn that was under way in this many crashes may be their cause.
MAX_TURN_TRIES = 4
#: Further tries, only to end a turn with a notice.
NOTICE_TRIES = 2
#: Shared, since most chats have no running turn, and an empty set takes 216 bytes.
_NO_TURNS = frozenset[PendingTurn]()


class Schedule:
    __slots__ = ("_conversations", "_inbox", "_outbox", "_running", "_shared", "count", "due", "ready")

    def __init__(
        self, conversations: dict[str | None, Conversation], inbox: Inbox, outbox: Outbox, shared: Shared
    ) -> None:
        self._conversations, self._inbox, self._outbox, self._shared = conversations, inbox, outbox, shared
        #: Turns that are first in their conversations, and have not begun. Only one is in line for a slot,
        #: so that a chat with many threads does not push ahead of other chats.
        self.ready: list[PendingTurn] = []
        self._running = _NO_TURNS
        #: The turns that have not ended.
        self.count = 0
        #: The waits for quiet that have run out, while lines of their senders are still to be decided.
        self.due: tuple[events.Timer, ...] = ()

    def add(
        self, conversation: Conversation, turn: PendingTurn, policy: Policy, now: float, plan: Plan
    ) -> None:
        self._shared.note_senders((turn.message, *turn.context))
        conversation.turns.append(turn)
        self.count += 1
        self._shared.turns += 1
        if policy.options.quiet_seconds and not (turn.tries or turn.message.is_from_operator):
            self.wait_for_quiet(turn, policy, now, plan)
        if len(conversation.turns) == 1:
            self._make_ready(turn, plan)

    def wait_for_quiet(self, turn: PendingTurn, policy: Policy, now: float, plan: Plan) -> None:
        seconds = policy.options.quiet_seconds
        # One that is in line for a slot would leave that idle.
        if seconds and not turn.slots:
            timer = turn.timer = events.Timer(turn.message.chat_id, seconds, now + seconds, turn)
            if self._shared.is_draining:
                self.due += (timer,)
            else:
                plan.effects.append(("wake", timer))

    def end_waits(self) -> None:
        timers = [turn.timer for conversation in self._conversations.values() for turn in conversation.turns]
        self.due = tuple(timer for timer in timers if isinstance(timer, events.Timer))

    def release_quiet(self) -> None:
        due, self.due = self.due, ()
        for timer in due:
            if not isinstance(turn := timer.subject, PendingTurn) or turn.timer is not timer:
                continue
            if self._inbox.has_more_from(turn.message.sender_id):
                self.due += (timer,)
                continue
            turn.timer = None
            if turn in self.ready:  # behind the one that may be in line for a slot
                self.ready.remove(turn)
                self.ready.append(turn)

    def take_back(self, turn: PendingTurn, plan: Plan) -> None:
        """The try does not count, and the turn begins again."""
        turn.tries, turn.is_running, turn.decided_at = turn.tries - 1, False, 0.0
        turn.is_stopped &= bool(turn.drop_reason)
        if (session_id := self._shared.live_session(turn.session_id)) != turn.session_id:
            turn.move_to(session_id)
        self._running = self._running - {turn} or _NO_TURNS
        plan.update.append(turn.job())
        self._make_ready(turn, plan)

    def end(self, conversation: Conversation, done: events.TurnDone, plan: Plan) -> None:
        conversation.end_turn(done, plan)
        self._running = self._running - {done.turn} or _NO_TURNS
        self.count -= 1
        self._shared.turns -= 1
        if conversation.turns:
            self._make_ready(conversation.turns[0], plan)

    def discard(self, conversation: Conversation, turn: PendingTurn, plan: Plan) -> None:
        """End a dropped turn that is not first in its conversation, without waiting for its time."""
        conversation.end_turn(
            events.TurnDone(turn, "stopped", turn.drop_reason or "", context="unused"), plan
        )
        self.count -= 1
        self._shared.turns -= 1

    def end_dropped(self, plan: Plan) -> None:
        ready, self.ready = self.ready, []
        for turn in ready:
            self._make_ready(turn, plan)

    def begin(self, policy: Policy, plan: Plan) -> None:
        """A try is stored before the agent is asked, or a crash would not count. Waiting is no try."""
        for turn in () if self._shared.is_paused else self.ready[:]:
            if turn.timer:
                continue
            if self._inbox.edited and self._inbox.has_edit_of(turn):
                return  # the agent would read words that are known to be out of date
            is_backed_up = len(self._outbox.pending) >= policy.options.max_waiting_per_chat
            if not turn.slots and (is_backed_up or (self._running and self._has_its_share(policy))):
                return
            # A first try claims its slot once stored, or slots would stand idle while the disk writes.
            # Not if it has asked to wait: it could then be in line, and be given a slot out of turn.
            is_new, turn.slots = not (turn.tries or turn.slots), policy.slots
            if not ((is_new and turn.slots.has_room()) or turn.slots.take(turn)):
                plan.effects.append(("wait", turn))
                return
            self.ready.remove(turn)
            turn.tries, turn.is_running = turn.tries + 1, True
            self._running |= {turn}
            self._conversations[turn.message.thread_id].note_reading(turn, plan)
            plan.update.append(turn.job())
            plan.effects.append(("run", turn))

    def _make_ready(self, turn: PendingTurn, plan: Plan) -> None:
        if turn.drop_reason or turn.has_side_effect or turn.tries >= MAX_TURN_TRIES:
            if not turn.drop_reason:  # its notice passes the output filters, which may be what crashes
                turn.tries = max(turn.tries, MAX_TURN_TRIES) + 1
                plan.update.append(turn.job())
            plan.effects.append(("run", turn))  # only to end it, for which it needs no slot
        else:
            self.ready.append(turn)

    def _has_its_share(self, policy: Policy) -> bool:
        """A turn that waits for an answer holds no slot."""
        at_agent = sum(not self._conversations[turn.message.thread_id].questions for turn in self._running)
        return at_agent >= policy.slots.most_for_one_chat
