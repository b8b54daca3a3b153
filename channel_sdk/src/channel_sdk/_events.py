"""What the router tells its observers and subscribers."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Literal, TypeAlias

import attrs

from channel_sdk._messages import ChannelMessage, Json
from channel_sdk._verdicts import Role

TurnResult: TypeAlias = Literal[
    "replied", "silent", "withheld", "failed", "stopped", "interrupted", "set_aside"
]
StepResult: TypeAlias = Literal["allowed", "changed", "asked", "stopped", "failed"]
SendResult: TypeAlias = Literal["sent", "retrying", "failed", "dropped"]
#: It may run: `allowed` by the layers, or `approved` by a person. It may not: `denied` by a layer or the
#: router, `declined` for want of a yes, or a layer `failed`. `unasked`: the agent ran it without asking.
ToolResult: TypeAlias = Literal["allowed", "approved", "denied", "declined", "failed", "unasked"]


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
    MERGED = "merged"
    EDITED = "edited"
    OVERLOADED = "overloaded"
    LOOP_LIMITED = "loop_limited"
    SET_ASIDE = "set_aside"
    POSTED = "posted"


@attrs.frozen(slots=False)
class Step:
    """One layer's answer. With `enforced` false it was only recorded."""

    stage: str
    layer: str
    result: StepResult
    detail: str = ""
    enforced: bool = True
    seconds: float = 0.0
    #: When the layer answered, in Unix seconds of real time.
    ended_at: float = attrs.field(default=0.0, eq=False, repr=False)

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
    labels: Mapping[str, str] = attrs.field(factory=dict, hash=False)
    #: With the outcome `merged`: the id of the turn that it joined.
    merged_into: str | None = None


@attrs.frozen(slots=False)
class TurnEnded:
    id: str
    channel_id: str
    result: TurnResult
    reason: str = ""
    seconds: float = 0.0
    #: The answers of the layers that judged its files and its reply.
    steps: Sequence[Step] = ()
    #: The sums of what the agent gave `report_usage`.
    input_tokens: int = 0
    output_tokens: int = 0


@attrs.frozen(slots=False)
class SendEnded:
    """One try to send. `id` is that of the message being answered, or one of its own if there is none."""

    id: str
    channel_id: str
    result: SendResult
    reason: str = ""
    seconds: float = 0.0


@attrs.frozen(slots=False)
class ToolDecided:
    """The verdict on one tool call. `id` is its turn's."""

    id: str
    channel_id: str
    name: str
    kind: str
    result: ToolResult
    reason: str = ""
    #: Whether the session held text that the asker did not type.
    tainted: bool = False
    #: From the request to the verdict, with any wait for a person.
    seconds: float = 0.0
    steps: Sequence[Step] = ()
    #: None unless `record_text` is on.
    arguments: Mapping[str, Json] | None = attrs.field(default=None, repr=False, hash=False)


#: Later releases add kinds, so an observer passes over any that it does not know.
Event: TypeAlias = Decision | TurnEnded | SendEnded | ToolDecided
