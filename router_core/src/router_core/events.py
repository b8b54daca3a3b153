"""What the router tells its subscribers."""

import inspect
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Any, Literal, TypeAlias, TypeVar

import anyio
import attrs

from channel_sdk import ChannelMessage, Role
from channel_sdk.hosting import RedactingLogger

E = TypeVar("E")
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


@attrs.frozen(slots=False)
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


class Events:
    def __init__(self, log: RedactingLogger) -> None:
        self._log = log
        self._subscribers: dict[type, dict[object, Callable[[Any], object]]] = {
            kind: {} for kind in (Decision, TurnEnded, SendEnded)
        }

    def subscribe(self, kind: type[E], callback: Callable[[E], object]) -> Callable[[], None]:
        if not callable(callback) or inspect.iscoroutinefunction(callback):
            raise TypeError("a subscriber is a plain function, so that it cannot hold up a chat")
        if kind not in self._subscribers:
            raise TypeError(f"the kinds of event are Decision, TurnEnded and SendEnded, not {kind!r}")
        self._subscribers[kind][key := object()] = callback

        def unsubscribe() -> None:
            self._subscribers[kind].pop(key, None)

        return unsubscribe

    def publish(self, event: Decision | TurnEnded | SendEnded) -> None:
        for callback in tuple(self._subscribers[type(event)].values()):
            try:
                callback(event)
            except (Exception, anyio.get_cancelled_exc_class()):  # a real cancellation needs an `await`
                self._log.exception("a subscriber failed")
