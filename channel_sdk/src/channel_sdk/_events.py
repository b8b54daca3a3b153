"""Events for observers.

Observers and subscribers get a `Decision` for each message, and an event for each turn, send and tool call.
The events of one message share its `id`. A `Step` is one layer's answer.
"""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Literal, TypeAlias

import attrs

from channel_sdk._messages import ChannelMessage, Json
from channel_sdk._verdicts import Role

#: How a turn ended.
TurnResult: TypeAlias = Literal[
    "replied", "silent", "withheld", "failed", "stopped", "interrupted", "set_aside"
]
#: What a layer did.
StepResult: TypeAlias = Literal["allowed", "changed", "asked", "stopped", "failed"]
#: What became of a send.
SendResult: TypeAlias = Literal["sent", "retrying", "failed", "dropped"]
#: The call may run: `allowed` by the layers, or `approved` by a person. It may not: `denied` by a layer or
#: the router, `declined` for lack of a yes, or a layer `failed`. `unasked` is from `turn.report_unasked`.
ToolResult: TypeAlias = Literal["allowed", "approved", "denied", "declined", "failed", "unasked"]


class Outcome(StrEnum):
    """What became of a message (docs/routing.md#the-path-of-a-message). Each member equals its text."""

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
    """One answer of a `layer` in a `stage`: its `result`, any `detail`, and the `seconds` that it took.

    With `enforced` false it was only recorded.
    """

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
    """A message's `outcome`, with the `reason`, its sender's `role`, the layers' `steps` and its `labels`.

    Each message gets one, and a second if its turn is set aside. All the events of one message share its
    `id`, which is also in the logs and is its turn's id.
    """

    id: str
    #: As the stages left it, so not masked if it was stopped before the sanitizer.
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
    """The end of the turn `id` on `channel_id`: its `result`, the `reason`, and the `seconds` it took."""

    id: str
    channel_id: str
    result: TurnResult
    reason: str = ""
    seconds: float = 0.0
    #: The output filters' answers, after up to 100 answers about files.
    steps: Sequence[Step] = ()
    #: The sum of what the agent gave `report_usage`.
    input_tokens: int = 0
    #: Likewise.
    output_tokens: int = 0


@attrs.frozen(slots=False)
class SendEnded:
    """A try to send on `channel_id`: its `result`, the `reason`, and the `seconds` it took.

    It comes when a send succeeds, fails or is dropped, and for each new reason to retry. `id` is that of the
    message being answered, or one of its own if there is none.
    """

    id: str
    channel_id: str
    result: SendResult
    reason: str = ""
    seconds: float = 0.0


@attrs.frozen(slots=False)
class ToolDecided:
    """The `result` for one tool call of the turn `id` on `channel_id`, with the `reason` and `steps`.

    `name` and `kind` are as in `ToolCall`.
    """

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


#: Later releases add kinds, so an observer skips any that it does not know.
Event: TypeAlias = Decision | TurnEnded | SendEnded | ToolDecided
