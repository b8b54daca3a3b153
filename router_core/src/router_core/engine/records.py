"""Where events go: into the store's record, which `why` reads, into the log, and to subscribers."""

import inspect
import logging
from collections.abc import Callable
from typing import Any, TypeAlias

import anyio

from router_core.model.events import Decision, Outcome, SendEnded, TurnEnded
from router_core.plugins.errors import MAX_CHARACTERS, Log

Event: TypeAlias = Decision | TurnEnded | SendEnded

_ROUTINE = frozenset(
    (Outcome.BUFFERED, Outcome.IGNORED, Outcome.DUPLICATE, Outcome.RATE_LIMITED, Outcome.NOT_ALLOWED)
)


class Records:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._subscribers: dict[type, dict[object, Callable[[Any], object]]] = {
            kind: {} for kind in (Decision, TurnEnded, SendEnded)
        }

    def subscribe(self, kind: type, callback: Callable[[Any], object]) -> Callable[[], None]:
        if not callable(callback) or inspect.iscoroutinefunction(callback):
            raise TypeError("a subscriber is a plain function, so that it cannot hold up a chat")
        if kind not in self._subscribers:
            raise TypeError(f"the kinds of event are Decision, TurnEnded and SendEnded, not {kind!r}")
        self._subscribers[kind][key := object()] = callback

        def unsubscribe() -> None:
            self._subscribers[kind].pop(key, None)

        return unsubscribe

    def entry(self, event: Event, details: dict[str, Any], channel_id: str, now: float) -> dict[str, Any]:
        """Return the event as it is stored. Its reason was cleaned where it was made."""
        entry = {"id": event.id, "at": now, "channel": channel_id, "reason": event.reason, **details}
        if isinstance(event, Decision):
            message = event.message
            entry["event"], entry["outcome"], entry["layer"] = "decision", str(event.outcome), event.layer
            entry["chat"], entry["sender"] = message.chat_id, message.sender_id[:MAX_CHARACTERS]
            entry["message"] = message.id and message.id[:MAX_CHARACTERS]
        else:
            entry["event"], entry["result"] = "turn" if isinstance(event, TurnEnded) else "send", event.result
        entry["chat"] = entry["chat"][:MAX_CHARACTERS]
        if "text" in entry:
            entry["text"] = self._log.clean(entry["text"])
        for step in () if isinstance(event, SendEnded) else event.steps:
            is_the_reason = step.enforced and step.result in ("stopped", "failed")
            if (step.detail or step.result != "allowed") and not is_the_reason:
                entry.setdefault("notes", []).append(self._log.clean(str(step)))
        return entry

    def publish(self, event: Event, channel_id: str) -> None:
        if isinstance(event, Decision):
            level = logging.DEBUG if event.outcome in _ROUTINE else logging.INFO
        else:
            level = logging.INFO if event.result in ("sent", "replied", "silent") else logging.WARNING
        if self._log.logger.isEnabledFor(level):
            kind = "turn" if isinstance(event, TurnEnded) else "send"
            what = event.outcome if isinstance(event, Decision) else f"{kind} {event.result}"
            reason = f" {event.reason!r}" if event.reason else ""
            self._log.log(level, "%s: %s%s", channel_id, what, reason, extra={"trace": event.id})
        for callback in tuple(self._subscribers[type(event)].values()):
            try:
                callback(event)
            except (Exception, anyio.get_cancelled_exc_class()):  # a real cancellation needs an `await`
                self._log.exception("a subscriber failed")
