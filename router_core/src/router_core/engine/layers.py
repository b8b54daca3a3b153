"""Asking layers. Whatever one does, the result is a verdict to act on, and a note of its answer."""

from collections.abc import Mapping, Sequence
from time import perf_counter
from typing import Any

import anyio
import attrs

from channel_sdk import (
    Allow,
    Backoff,
    ChannelMessage,
    Outcome,
    Role,
    Step,
    StepResult,
    Stop,
    TemporaryError,
    Verdict,
)
from channel_sdk.hosting import verdict_fault
from channel_sdk.tags import strip_internal_tags
from router_core.chat.events import Halt, Screening
from router_core.clock import Clock
from router_core.model.jobs import Context
from router_core.plugins.errors import HookFailed, Log, asked_delay, describe
from router_core.plugins.registry import Layer, Pipeline
from router_core.rules.commands import as_gates_read
from router_core.rules.triggers import evaluate

#: The outcome of a message that each inbound hook stops.
_OUTCOMES = {
    "admit": Outcome.NOT_ALLOWED,
    "check_rate": Outcome.RATE_LIMITED,
    "sanitize": Outcome.REJECTED,
    "review": Outcome.DEFLECTED,
    "check_permission": Outcome.BLOCKED,
    "process_reply": Outcome.CONSUMED,
}
#: A layer that raises `TemporaryError` gets these tries even for a message that is past the age for retries.
LEAST_TRIES = 3
_NO_CHANGE, _A_USER = vars(Allow()), vars(Allow(role=Role.USER))


class _Failure(Stop):
    """A layer gave no verdict."""


@attrs.define
class Filtered:
    """`text` is None if it may not be sent. Then `refusal` says why, and `notice` goes in its place."""

    text: str | None
    steps: Sequence[Step] = ()
    refusal: str | None = None
    notice: str = ""


@attrs.define
class Layers:
    """A pipeline's layers, asked about one message or one text."""

    _pipeline: Pipeline
    _clock: Clock
    _log: Log
    #: When the time for asking again began, in Unix seconds. None: a layer is asked only once.
    _since: float | None
    _waiting: anyio.CancelScope | None = None

    def give_up(self) -> None:
        """Ask no failing layer again."""
        self._since = None
        if self._waiting:
            self._waiting.cancel()

    async def ask(self, layers: Sequence[Layer], screening: Screening, context: Context = ()) -> None:
        """Put a message to these layers, until one halts it."""
        policy, steps, offered = self._pipeline.policy, screening.steps, None
        for layer in () if screening.halt else layers:
            offered = offered or {
                "message": screening.message,
                "context": context,
                "channel": policy.channel,
                "role": screening.role,
                "will_trigger": screening.will_trigger,
                "purpose": screening.purpose,
            }
            if layer.hook == "process_reply":
                offered["message"] = as_gates_read(policy, screening.message)
            began = perf_counter()
            try:
                answer = await layer.instance.call(layer.hook, offered, layer.options.timeout)
            except Exception as error:
                answer = await self._recover(layer, layer.hook, offered, error)
            # Nearly every answer is one of these two, which need no judging.
            fields = answer.__dict__ if type(answer) is Allow else None
            if fields == _NO_CHANGE or (fields == _A_USER and layer.hook == "check_permission"):
                if answer.role and layer.options.enforce:
                    screening.role, screening.has_role, offered = Role.USER, True, None
                if layer.hook != "admit":  # for which the layer's own stage speaks
                    seconds = perf_counter() - began
                    steps.append(Step(layer.stage, layer.name, "allowed", "", layer.options.enforce, seconds))
                continue
            verdict, step = self._judge(layer, offered, answer, began)
            if layer.hook != "admit" or step.result != "allowed" or step.detail:
                steps.append(step)
            if layer.options.enforce and self._apply(verdict, layer, screening):
                return
            offered, dropped = None, screening.dropped_context
            context = tuple(earlier for earlier in context if earlier not in dropped) if dropped else context

    async def is_answer(self, message: ChannelMessage) -> bool:
        offered = {"message": as_gates_read(self._pipeline.policy, message)}
        for gate in self._pipeline.stages["permission_gate"]:
            if gate.options.enforce and "is_answer" in gate.instance.hooks:
                try:
                    if await gate.instance.call("is_answer", offered, gate.options.timeout) is True:
                        return True
                except Exception as error:
                    self._log.error("%s failed: %s", gate.instance, describe(error))
        return False

    async def filter(self, text: str, where: Mapping[str, object], *, partial: bool) -> Filtered:
        """The stage `output_filter`. A notice may quote the text, so later filters judge it too."""
        hook, steps, refusal = "filter_partial" if partial else "filter_response", list[Step](), None
        for layer in self._pipeline.stages["output_filter"]:
            if partial and not layer.options.enforce:
                continue
            offered, began = {"text": text, **where}, perf_counter()
            try:
                answer = await layer.instance.call(hook, offered, layer.options.timeout)
            except Exception as error:
                answer = await self._recover(layer, hook, offered, error)
            verdict, step = self._judge(layer, offered, answer, began)
            steps.append(step)
            if isinstance(verdict, Allow) or not layer.options.enforce:
                new_text = verdict.content if isinstance(verdict, Allow) and layer.options.enforce else None
            elif verdict.reply and not refusal and not partial:
                new_text, refusal = verdict.reply, self._log.clean(str(step))
            else:
                return Filtered(None, steps, refusal or self._log.clean(str(step)))
            if new_text is not None and new_text != text:  # a change can splice a tag together
                text = strip_internal_tags(new_text, self._pipeline.policy.options.internal_tags)
        return Filtered(None, steps, refusal, text) if refusal else Filtered(text, steps)

    def _judge(
        self, layer: Layer, offered: Mapping[str, Any], answer: Any, began: float
    ) -> tuple[Verdict, Step]:
        if not isinstance(answer, _Failure) and (fault := verdict_fault(layer.stage, answer)):
            answer = self._failure(layer, HookFailed(fault))
        result, detail = _sum_up(answer, offered)
        detail, seconds = detail and self._log.redactor.redact(detail), perf_counter() - began
        return answer, Step(layer.stage, layer.name, result, detail, layer.options.enforce, seconds)

    async def _recover(self, layer: Layer, hook: str, offered: Mapping[str, object], error: Exception) -> Any:
        """Ask again while the error is temporary and there is time. Return the answer, or a failure."""
        backoff, tries = Backoff(0.25, 15.0), 1
        retry_for = self._pipeline.policy.options.layer_retry_seconds
        try:
            while self._since is not None and layer.options.enforce and isinstance(error, TemporaryError):
                delay, left = backoff.next_delay(), self._since + retry_for - self._clock.now().timestamp()
                if left <= 0 and tries >= LEAST_TRIES:
                    break
                with anyio.CancelScope() as self._waiting:
                    await self._clock.sleep(min(asked_delay(error) or delay, max(left, delay)))
                if self._since is not None:
                    try:
                        return await layer.instance.call(hook, offered, layer.options.timeout)
                    except Exception as again:
                        error, tries = again, tries + 1
            return self._failure(layer, error)
        finally:
            del error  # its traceback would make a cycle that keeps a replaced layer alive

    def _failure(self, layer: Layer, error: Exception) -> _Failure:
        is_foreign = not isinstance(error, HookFailed | TemporaryError)
        self._log.error("%s failed: %s", layer.instance, describe(error), exc_info=is_foreign and error)
        return _Failure(describe(error, quoting=False))

    def _apply(self, verdict: Verdict, layer: Layer, screening: Screening) -> bool:
        """Make the changes that a verdict asks for, and return whether it halts the message."""
        stop = self._change(verdict, screening) if isinstance(verdict, Allow) else verdict
        if stop is None:
            return False
        outcome = Outcome.BLOCKED if stop.is_block else _OUTCOMES[layer.hook]
        outcome = Outcome.LAYER_FAILED if isinstance(stop, _Failure) else outcome
        # The bot does not answer talk that was not meant for it, nor a flood.
        is_for_us = screening.will_trigger or outcome is Outcome.CONSUMED
        may_speak = is_for_us and outcome is not Outcome.RATE_LIMITED
        reason = self._log.clean(stop.reason or "no reason given")
        screening.halt = Halt(outcome, reason, layer.name, stop.reply if may_speak else None, stop.is_block)
        return True

    def _change(self, allow: Allow, screening: Screening) -> Stop | None:
        screening.dropped_context += tuple(allow.drop_context)
        if allow.role is not None:
            role = allow.role if isinstance(allow.role, Role) else Role(allow.role)
            if not screening.has_role or role.rank < screening.role.rank:
                screening.role, screening.has_role = role, True
            if role is Role.BLOCKED:
                return Stop("the sender's role is blocked", is_block=True)
        if changes := _changes_asked(allow, screening.message):
            message = screening.message = attrs.evolve(screening.message, **changes)
            # Cleaning can uncover a mention, and a costly layer must not then take this for idle talk.
            if screening.trigger_reason:
                trigger = self._pipeline.policy.trigger
                screening.will_trigger, screening.trigger_reason = evaluate(trigger, message)
            if "content" in changes and not message.content.strip() and not message.attachments:
                return Stop("nothing is left of the message")
        return None


def _changes_asked(allow: Allow, message: ChannelMessage) -> dict[str, Any]:
    if allow.content is None and allow.sender_name is None and allow.chat_name is None:
        return {}
    wanted = {"content": allow.content, "sender_name": allow.sender_name, "chat_name": allow.chat_name}
    return {name: text for name, text in wanted.items() if text not in (None, getattr(message, name))}


def _sum_up(verdict: Verdict, offered: Mapping[str, Any]) -> tuple[StepResult, str]:
    if isinstance(verdict, Stop):
        return "failed" if isinstance(verdict, _Failure) else "stopped", verdict.reason
    if "text" in offered:
        is_changed = verdict.content not in (None, offered["text"])
    else:
        is_changed = bool(verdict.drop_context or _changes_asked(verdict, offered["message"]))
    role = [] if verdict.role in (None, Role.USER) else [f"role {verdict.role}"]
    return "changed" if is_changed else "allowed", "; ".join([*verdict.warnings, *role])
