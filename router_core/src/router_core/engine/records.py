"""Where events go: into the decision log, which `why` reads, into the log, to subscribers and observers."""

import inspect
import json
import logging
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, get_args

import anyio

from channel_sdk import (
    Decision,
    Event,
    Outcome,
    SendEnded,
    SendResult,
    Step,
    ToolDecided,
    ToolResult,
    TurnEnded,
    TurnResult,
)
from router_core.engine.observing import EventQueue
from router_core.model.plan import Entry
from router_core.plugins.errors import MAX_CHARACTERS, Log

_KEPT = slice(MAX_CHARACTERS)
_answer_of, _PLAIN_ALLOW = attrgetter("result", "detail"), {("allowed", "")}
_KINDS = {Decision: "decision", TurnEnded: "turn", SendEnded: "send", ToolDecided: "tool"}
_LEVELS = {
    **dict.fromkeys((*get_args(TurnResult), *get_args(SendResult), *get_args(ToolResult)), logging.WARNING),
    **dict.fromkeys((*Outcome, "sent", "replied", "silent", "allowed", "approved", "declined"), logging.INFO),
    **dict.fromkeys(("buffered", "ignored", "duplicate", "rate_limited", "not_allowed"), logging.DEBUG),
}


class Records:
    def __init__(self, log: Log) -> None:
        self._log, self._is_logged = log, log.logger.isEnabledFor
        self._subscribers: dict[type, dict[object, Callable[[Any], object]]] = {kind: {} for kind in _KINDS}
        self.queues: list[EventQueue] = []

    def subscribe(self, kind: type, callback: Callable[[Any], object]) -> Callable[[], None]:
        if not callable(callback) or inspect.iscoroutinefunction(callback):
            raise TypeError("a subscriber is a plain function, so that it cannot hold up a chat")
        if kind not in self._subscribers:
            raise TypeError(f"the kinds of event are {', '.join(k.__name__ for k in _KINDS)}, not {kind!r}")
        # Replaced, not changed, since a subscriber may do this while it is called.
        self._subscribers[kind] = self._subscribers[kind] | {(key := object()): callback}

        def unsubscribe() -> None:
            self._subscribers[kind] = {k: v for k, v in self._subscribers[kind].items() if k is not key}

        return unsubscribe

    def entries(self, events: Sequence[Entry], channel_id: str, now: float) -> list[dict[str, Any]]:
        """Return the events as they are stored. Their reasons were cleaned where they were made."""
        entries, clean = [], self._log.clean
        for event, details in events:
            entry = {"id": event.id, "at": now, "channel": channel_id, "reason": event.reason} | details
            entries.append(entry)
            if isinstance(event, Decision):
                message = event.message
                entry["event"], entry["outcome"], entry["layer"] = "decision", str(event.outcome), event.layer
                entry["chat"], entry["sender"] = message.chat_id[_KEPT], message.sender_id[_KEPT]
                entry["message"] = message.id and message.id[_KEPT]
                if event.labels:
                    entry["labels"] = {clean(name): clean(value) for name, value in event.labels.items()}
                if event.merged_into:
                    entry["merged_into"] = event.merged_into
                if message.replaces:
                    entry["replaces"] = message.replaces[_KEPT]
                if "text" in details:
                    entry["text"] = clean(details["text"])
            else:
                entry["event"], entry["result"] = _KINDS[type(event)], event.result
                entry["chat"] = details["chat"][_KEPT]
                if isinstance(event, ToolDecided):
                    entry |= _about_tool(event, clean)
                elif isinstance(event, TurnEnded) and (event.input_tokens or event.output_tokens):
                    entry["input_tokens"], entry["output_tokens"] = event.input_tokens, event.output_tokens
            if (steps := getattr(event, "steps", ())) and not _PLAIN_ALLOW.issuperset(map(_answer_of, steps)):
                steps = [step for step in steps if not _is_the_reason(step, event)]
                if notes := [clean(str(step)) for step in steps if _answer_of(step) not in _PLAIN_ALLOW]:
                    entry["notes"] = notes
        return entries

    def publish(self, events: Sequence[Entry], channel_id: str, now: float) -> None:
        for event, details in events:
            for queue in self.queues:
                queue.add(event, now, "text" in details)
            what: str = event.outcome if isinstance(event, Decision) else event.result
            if self._is_logged(level := _LEVELS[what]):
                what = what if isinstance(event, Decision) else f"{_KINDS[type(event)]} {what}"
                what += f" {event.name!r}" if isinstance(event, ToolDecided) else ""
                reason = f" {event.reason!r}" if event.reason else ""
                self._log.log(level, "%s: %s%s", channel_id, what, reason, extra={"trace": event.id})
            for callback in self._subscribers[type(event)].values():
                try:
                    callback(event)
                except (Exception, anyio.get_cancelled_exc_class()):  # a real cancellation needs an `await`
                    self._log.exception("a subscriber failed")


def _about_tool(event: ToolDecided, clean: Callable[[str], str]) -> dict[str, Any]:
    about = {"name": event.name, "kind": event.kind, "tainted": event.tainted}
    if event.arguments is not None:
        about["arguments"] = clean(json.dumps(event.arguments, ensure_ascii=False))
    return about


def _is_the_reason(step: Step, event: Event) -> bool:
    """A layer that stops one of a turn's files does not end the turn."""
    if isinstance(event, ToolDecided):
        return step.enforced
    can_end_it = isinstance(event, Decision) or step.stage == "output_filter"
    return can_end_it and step.enforced and step.result in ("stopped", "failed")
