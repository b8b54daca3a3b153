"""What the router tells its subscribers, and its operator."""

from collections.abc import Sequence
from datetime import datetime
from enum import StrEnum
from typing import Literal, TypeAlias

import attrs

from channel_sdk import ChannelMessage, Role

TurnResult: TypeAlias = Literal[
    "replied", "silent", "withheld", "failed", "stopped", "interrupted", "set_aside"
]
StepResult: TypeAlias = Literal["allowed", "changed", "stopped", "failed"]
SendResult: TypeAlias = Literal["sent", "retrying", "failed", "dropped"]


class Outcome(StrEnum):
    """Every accepted message gets exactly one. Each member equals its text."""

    DUPLICATE = "duplicate"
    NOT_ALLOWED = "not_allowed"
    RATE_LIMITED = "rate_limited"
    REJECTED = "rejected"
    DEFLECTED = "deflected"
    BLOCKED = "blocked"
    CONSUMED = "consumed"
    LAYER_FAILED = "layer_failed"
    COMMAND = "command"
    BUFFERED = "buffered"
    IGNORED = "ignored"
    TRIGGERED = "triggered"
    OVERLOADED = "overloaded"
    LOOP_LIMITED = "loop_limited"
    SET_ASIDE = "set_aside"


@attrs.define(unsafe_hash=True)
class Step:
    """One layer's answer. With `enforced` false it was only recorded."""

    stage: str
    layer: str
    result: StepResult
    detail: str = ""
    enforced: bool = True
    seconds: float = 0.0

    def __str__(self) -> str:
        text = f"{self.layer} {self.result}{'' if self.enforced else ' (not enforced)'}"
        return f"{text}: {self.detail}" if self.detail else text


@attrs.frozen(slots=False)
class Decision:
    """What became of a message. `id` follows it through the logs, and is its turn's id."""

    id: str
    #: As the sanitizer left it.
    message: ChannelMessage
    outcome: Outcome
    reason: str
    #: The layer that stopped it.
    layer: str | None = None
    role: Role = Role.USER
    steps: Sequence[Step] = ()


@attrs.frozen(slots=False)
class TurnEnded:
    id: str
    channel_id: str
    result: TurnResult
    reason: str = ""
    seconds: float = 0.0
    #: The answers of the output filters.
    steps: Sequence[Step] = ()


@attrs.frozen(slots=False)
class SendEnded:
    """One try to send. `id` is that of the message being answered, if there is one."""

    id: str
    channel_id: str
    result: SendResult
    reason: str = ""
    seconds: float = 0.0


@attrs.frozen
class ChannelStatus:
    id: str
    type: str
    #: `starting`, `up`, `restarting`, `failed` or `stopped`.
    state: str
    since: datetime
    last_error: str | None
    restarts: int
    node: str
    #: False where another node holds the channel. Then the queues below are that node's, and zero here.
    is_held: bool = False
    store_error: str | None = None
    waiting_messages: int = 0
    waiting_turns: int = 0
    waiting_sends: int = 0
    failed_sends: int = 0
    #: The age of the oldest work that waits.
    oldest_seconds: float = 0.0
