"""Asking one layer: whatever it does, the result is a verdict to act on, and a note of its answer."""

import time
from collections.abc import Mapping
from datetime import datetime
from typing import Any

import attrs

from channel_sdk import Allow, Backoff, ChannelMessage, Role, Stop, TemporaryError, Verdict
from channel_sdk.hosting import STAGE_HOOKS, verdict_fault
from router_core.concurrency import HookFailed
from router_core.events import Step, StepResult
from router_core.plugins.instances import asked_delay, describe
from router_core.routing.policy import Layer, Policy
from router_core.services import Services
from router_core.time_limits import TimeLimit

#: A layer that raises `TemporaryError` gets these tries even for a message that is past the age for retries.
LEAST_TRIES = 3
#: Nearly every verdict equals this one, which needs no checking and changes nothing.
UNCHANGED = Allow()
_NOTHING_TO_NOTE: tuple[StepResult, str] = "allowed", ""


class Failure(Stop):
    """A layer gave no verdict."""


@attrs.define
class LayerCaller:
    """Asks the layers about one text, and adds each answer to `steps`."""

    _services: Services
    _policy: Policy
    _limit: TimeLimit
    _steps: list[Step]
    #: When the time for asking again began. None: a layer is asked only once.
    _since: datetime | None

    async def ask(
        self, layer: Layer, stage: str, offered: Mapping[str, object], hook: str | None = None
    ) -> Verdict:
        began, hook, options = time.perf_counter(), hook or STAGE_HOOKS[stage], layer.options
        verdict: Verdict
        try:
            try:
                verdict = await self._limit.run(layer.instance.call(hook, offered), options.timeout)
            except TemporaryError as error:
                verdict = await self._ask_again(layer, hook, offered, error)
            if type(verdict) is Allow and verdict == UNCHANGED:
                verdict = UNCHANGED
            elif fault := verdict_fault(stage, verdict):
                raise HookFailed(fault)
        except Exception as error:
            is_foreign = not isinstance(error, HookFailed | TemporaryError)
            self._services.log.error("%s failed: %s", layer.instance, describe(error), exc_info=is_foreign)
            verdict = Failure(describe(error, quoting=False))
        result, detail = _NOTHING_TO_NOTE if verdict is UNCHANGED else _sum_up(verdict, offered)
        detail = detail and self._services.redactor.redact(detail)
        self._steps.append(
            Step(stage, layer.name, result, detail, options.enforce, time.perf_counter() - began)
        )
        return verdict if options.enforce else UNCHANGED

    async def _ask_again(
        self, layer: Layer, hook: str, offered: Mapping[str, object], error: TemporaryError
    ) -> Any:
        if not layer.options.enforce or self._since is None:
            raise error
        give_up = self._since.timestamp() + self._policy.options.layer_retry_seconds
        clock, backoff, tries = self._services.clock, Backoff(0.25, 15.0), 1
        while (left := give_up - clock.now().timestamp()) > 0 or tries < LEAST_TRIES:
            delay = backoff.next_delay()
            await clock.sleep(min(asked_delay(error) or delay, max(left, delay)))
            tries += 1
            try:
                return await layer.instance.call(hook, offered, layer.options.timeout)
            except TemporaryError as again:
                error = again
        raise error


def changes_asked(allow: Allow, message: ChannelMessage) -> dict[str, Any]:
    if allow.content is None and allow.sender_name is None and allow.chat_name is None:
        return {}
    wanted = {"content": allow.content, "sender_name": allow.sender_name, "chat_name": allow.chat_name}
    return {name: text for name, text in wanted.items() if text not in (None, getattr(message, name))}


def _sum_up(verdict: Verdict, offered: Mapping[str, Any]) -> tuple[StepResult, str]:
    if isinstance(verdict, Stop):
        return "failed" if isinstance(verdict, Failure) else "stopped", verdict.reason
    if "text" in offered:
        is_changed = verdict.content not in (None, offered["text"])
    else:
        is_changed = bool(verdict.drop_context or changes_asked(verdict, offered["message"]))
    role = [] if verdict.role in (None, Role.USER) else [f"role {verdict.role}"]
    return "changed" if is_changed else "allowed", "; ".join([*verdict.warnings, *role])
