"""What a chat can be told. A stored job is an event too, whether it is new or restored."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import attrs

from channel_sdk import ChannelMessage, ChatCommand, Outcome, Purpose, Role, Source, Step, TurnResult
from router_core.model.jobs import Arrival, Context, Forget, PendingTurn, Send
from router_core.model.labels import NO_LABELS, Labels
from router_core.model.policy import Policy


@attrs.define
class Halt:
    """Why a message starts no turn, and what the chat is told."""

    outcome: Outcome
    reason: str
    layer: str | None = None
    notice: str | None = None
    #: Whether the sender has the role `blocked`.
    is_block: bool = False
    #: The id of the turn that it has joined.
    turn_id: str | None = None


@attrs.define
class Screening:
    """What the stages made of a chat's first waiting message."""

    id: str
    message: ChannelMessage
    will_trigger: bool
    trigger_reason: str
    steps: list[Step]
    purpose: Purpose = "request"
    role: Role = Role.USER
    #: Whether a layer gave `role`.
    has_role: bool = False
    dropped_context: tuple[ChannelMessage, ...] = ()
    halt: Halt | None = None
    #: The chat command that it is, with its arguments.
    command: tuple[ChatCommand, str] | None = None
    #: Its conversation's session, where a turn or a command needs that.
    session_id: str | None = None
    labels: Labels = NO_LABELS
    #: The text before any sanitizer changed it, if one has. It must never reach an agent or the decision log.
    typed: str | None = attrs.field(default=None, repr=False)
    #: False if it was halted before the sanitizer was through, and so may hold what that would mask.
    is_sanitized: bool = False
    source: Source = "message"
    #: What is to be held, if not `message`: a batch's parts, or an edit under its original's id.
    parts: Context = ()
    #: For an edit that counts: what its original is.
    edits: Literal["talk", "request"] | None = None
    #: The message of the waiting turn with which the guardian has read it.
    read_with: ChannelMessage | None = None
    #: The gate whose open question it answers.
    gate: Any = None

    def forget_permissions(self) -> None:
        """Take back what `user_permissions` has said, which is about to be asked again."""
        self.role, self.has_role, self.labels = Role.USER, False, self.labels.without_permissions()


@attrs.define
class Answered:
    """The command, if there was one, has run, and the notice is composed."""

    screening: Screening
    sends: Sequence[Send]
    has_failed: bool = False


@attrs.define
class Notice:
    """A text for the chat that is part of no stored work."""

    trace: str
    message: ChannelMessage
    text: str


@attrs.define
class NoticeComposed:
    sends: Sequence[Send]


@attrs.define
class SlotGranted:
    to: Arrival | PendingTurn


@attrs.define
class TurnPutBack:
    """Before the turn reached the agent, its slot was taken, or an erasure ended its session."""

    turn: PendingTurn


@attrs.define
class TurnDone:
    turn: PendingTurn
    result: TurnResult
    reason: str = ""
    sends: Sequence[Send] = ()
    steps: Sequence[Step] = ()
    #: `suspect` context may be why the turn failed, so it returns to the buffer for the last time.
    context: Literal["used", "unused", "suspect"] = "used"
    seconds: float = 0.0


@attrs.define
class TurnReviewed:
    """The guardian has read a changed turn again, and lets it run without these parts."""

    turn: PendingTurn
    dropped_context: Context
    drops_quotes: bool


@attrs.define
class SideEffect:
    turn: PendingTurn


@attrs.define
class TokensSpent:
    turn: PendingTurn
    input_tokens: int
    output_tokens: int


@attrs.define
class Tainted:
    """The turn's session is about to hold text that its sender did not type."""

    turn: PendingTurn


@attrs.define
class TaintRead:
    """What the store has on the taint of the turn's session."""

    turn: PendingTurn
    stored: bool | str | None


@attrs.define(eq=False)
class Question:
    """A turn asks these gates for a confirmation. A yes counts only while it is open."""

    turn: PendingTurn
    gates: frozenset[object]
    is_open: bool = False
    #: The other chats in which it is asked, each with the gate that asks there.
    posted_in: tuple[tuple[str, object], ...] = ()


@attrs.define
class QuestionPosted:
    """A gate asks it in another chat, whose messages may now answer it."""

    question: Question
    chat_id: str
    gate: object


@attrs.define
class QuestionEnded:
    question: Question


@attrs.define
class SendsWithdrawn:
    """These sends are of a question that is over."""

    send_ids: frozenset[str]


@attrs.define
class SendDone:
    """One try. After `stalled`, the channel is down, and the send waits for it with no limit of age."""

    send: Send
    result: Literal["sent", "temporary", "permanent", "stalled"]
    seconds: float = 0.0
    message_ids: Sequence[str] = ()
    reason: str = ""
    #: Seconds until the next try, and whether the platform asked for that.
    delay: float = 0.0
    is_asked: bool = False


@attrs.define(eq=False)
class Timer:
    """Asked for by a chat, and handed back to it when due."""

    chat_id: str
    seconds: float
    #: In Unix seconds. Storing the plan, and starting the effect, take some of the time.
    due: float = math.inf
    #: The turn that waits, or the sender whose batch does. None: the next send.
    subject: PendingTurn | str | None = None


# The rest are told to all of a channel's chats.


@attrs.define
class SenderForgotten:
    """Their buffered messages go, and after a block their waiting turns too."""

    sender_id: str
    is_block: bool
    #: The layer that says so, whose verdict does not count in a chat that does not have it.
    layer: str | None = None


@attrs.define
class SessionsEnded:
    """A block or the operator's `forget` has ended these sessions. Each maps to the next, which is stored."""

    following: Mapping[str, str]


@attrs.define
class Erase:
    """Carry out the operator's `forget` on what the chats hold. They fill in the rest."""

    order: Forget
    erased: Counter[str] = attrs.Factory(Counter)
    #: The sessions that end, each with the next.
    next_sessions: Mapping[str, str] = attrs.Factory(dict)
    #: One for each piece of work under way that may still store something: whether it has ended.
    ends: list[Callable[[], bool]] = attrs.Factory(list)


@attrs.define
class PolicyReplaced:
    policy: Policy


@attrs.define
class Draining:
    """Questions are refused from now on. With `is_paused`, no other turn begins."""

    is_paused: bool


class Drained:
    """The work that is left was cut short by no fault of its own."""


class BuffersCleared:
    """What the chats have said so far reaches no later turn."""


class BatchesEnded:
    """No further part is waited for."""


class Upkeep:
    """Time to drop old failed sends."""
