"""How events are written down: in the store's record, which `why` reads, and in the log."""

import logging
from typing import Any

import attrs

from channel_sdk.hosting import RedactingLogger, Redactor
from router_core.events import Decision, Outcome, SendEnded, TurnEnded

#: Characters of any one text in the record, which is bounded by its number of entries.
MAX_CHARACTERS = 500
_ROUTINE = frozenset(
    (Outcome.BUFFERED, Outcome.IGNORED, Outcome.DUPLICATE, Outcome.RATE_LIMITED, Outcome.NOT_ALLOWED)
)


@attrs.define
class Entry:
    """An event, and what else the record keeps about it."""

    event: Decision | TurnEnded | SendEnded
    details: dict[str, Any] = attrs.Factory(dict)

    def record(self, channel_id: str, now: float, redactor: Redactor) -> dict[str, Any]:
        event = self.event
        record = {"id": event.id, "at": now, "channel": channel_id, **self.details}
        record["reason"] = event.reason and clean(event.reason, redactor)
        if isinstance(event, SendEnded):
            record["event"], record["result"] = "send", event.result
            return record
        if isinstance(event, TurnEnded):
            record["event"], record["result"] = "turn", event.result
        else:
            message = event.message
            record["event"], record["outcome"], record["layer"] = "decision", str(event.outcome), event.layer
            record["chat"] = message.chat_id[:MAX_CHARACTERS]
            record["sender"] = message.sender_id[:MAX_CHARACTERS]
            record["message"] = message.id and message.id[:MAX_CHARACTERS]
        for step in event.steps:
            if step.detail or step.result != "allowed":
                is_the_reason = step.enforced and step.result in ("stopped", "failed")
                if not is_the_reason:
                    record.setdefault("notes", []).append(clean(str(step), redactor))
        return record

    def log(self, channel_id: str, log: RedactingLogger) -> None:
        event = self.event
        if isinstance(event, Decision):
            level = logging.DEBUG if event.outcome in _ROUTINE else logging.INFO
        else:
            level = logging.INFO if event.result in ("sent", "replied", "silent") else logging.WARNING
        if not log.logger.isEnabledFor(level):
            return
        kind = "turn" if isinstance(event, TurnEnded) else "send"
        what = event.outcome if isinstance(event, Decision) else f"{kind} {event.result}"
        reason = f" {event.reason!r}" if event.reason else ""
        log.log(level, "%s: %s%s", channel_id, what, reason, extra={"trace": event.id})


def clean(text: str, redactor: Redactor) -> str:
    return redactor.redact(text)[:MAX_CHARACTERS]
