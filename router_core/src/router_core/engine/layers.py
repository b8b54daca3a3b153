"""Asking layers. Whatever one does, the result is a verdict to act on, and a note of its answer."""

from collections.abc import Mapping, Sequence
from time import perf_counter, time
from typing import Any

import anyio
import attrs

from channel_sdk import (
    Allow,
    Ask,
    Backoff,
    ChannelMessage,
    Outcome,
    Role,
    Step,
    StepResult,
    Stop,
    TemporaryError,
    ToolVerdict,
    Verdict,
)
from channel_sdk.hosting import asked_delay, verdict_fault
from router_core.chat.events import Halt, Screening
from router_core.clock import Clock
from router_core.model.jobs import Context
from router_core.model.labels import Labels
from router_core.plugins.errors import HookFailed, Log, describe
from router_core.plugins.registry import Layer, Pipeline
from router_core.rules.commands import as_gates_read, as_typed
from router_core.rules.files import clean_filename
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
class Layers:
    """A pipeline's layers, asked about one message, text or file."""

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
        """Pass a message to these layers, until one halts it."""
        policy, steps = self._pipeline.policy, screening.steps
        offered: dict[str, object] | None = None
        for layer in () if screening.halt else layers:
            offered = offered or {
                "message": screening.message,
                "context": context,
                "channel": policy.channel,
                "role": screening.role,
                "will_trigger": screening.will_trigger,
                "purpose": screening.purpose,
                "labels": screening.labels.all,
                "source": screening.source,
            }
            if layer.hook == "process_reply":
                offered["message"] = as_gates_read(policy, as_typed(screening.message, screening.typed))
                offered["sanitized"] = screening.message.content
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
                    enforce, seconds = layer.options.enforce, perf_counter() - began
                    steps.append(Step(layer.stage, layer.name, "allowed", "", enforce, seconds, time()))
                continue
            verdict, step = self._judge(layer, offered, answer, began)
            if layer.hook != "admit" or step.result != "allowed" or step.detail:
                steps.append(step)
            if layer.options.enforce and self._apply(verdict, layer, screening):
                return
            offered, dropped = None, screening.dropped_context
            context = tuple(earlier for earlier in context if earlier not in dropped) if dropped else context

    async def check_access(self, trace: str, message: ChannelMessage, labels: Labels) -> Screening:
        """Ask again whether a message's sender has access, and with which role."""
        screening, pipeline = Screening(trace, message, False, "", [], labels=labels), self._pipeline
        if not message.is_from_operator:
            await self.ask(pipeline.admitting + pipeline.stages["user_permissions"], screening)
        return screening

    async def answered_gate(self, message: ChannelMessage, remote: Sequence[Layer]) -> Layer | None:
        """Return the gate whose open question the message would answer."""
        offered = {"message": as_gates_read(self._pipeline.policy, message)}
        for gate in (*remote, *self._pipeline.stages["permission_gate"]):
            if gate.options.enforce and "is_answer" in gate.instance.hooks:
                try:
                    if await gate.instance.call("is_answer", offered, gate.options.timeout) is True:
                        return gate
                except Exception as error:
                    self._log.error("%s failed: %s", gate.instance, describe(error))
        return None

    async def tool_verdict(self, layer: Layer, offered: Mapping[str, object]) -> tuple[ToolVerdict, Step]:
        """`verdict_fault` lets `Ask` through only in this stage."""
        return await self.verdict(layer, layer.hook, offered)

    async def verdict(self, layer: Layer, hook: str, offered: Mapping[str, object]) -> tuple[Verdict, Step]:
        began = perf_counter()
        try:
            answer = await layer.instance.call(hook, offered, layer.options.timeout)
        except Exception as error:
            answer = await self._recover(layer, hook, offered, error)
        return self._judge(layer, offered, answer, began)

    def _judge(
        self, layer: Layer, offered: Mapping[str, Any], answer: Any, began: float
    ) -> tuple[Verdict, Step]:
        if not isinstance(answer, _Failure) and (
            fault := verdict_fault(layer.stage, answer) or _filenames_fault(answer, offered)
        ):
            answer = self._failure(layer, HookFailed(fault))
        result, detail = _sum_up(answer, offered)
        detail, seconds = detail and self._log.redactor.redact(detail), perf_counter() - began
        return answer, Step(layer.stage, layer.name, result, detail, layer.options.enforce, seconds, time())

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
        stop = self._change(verdict, layer, screening) if isinstance(verdict, Allow) else verdict
        if stop is None:
            return False
        outcome = Outcome.BLOCKED if stop.is_block else _OUTCOMES[layer.hook]
        outcome = Outcome.LAYER_FAILED if isinstance(stop, _Failure) else outcome
        # The bot does not answer a message that was not meant for it, nor a flood.
        is_for_us = screening.will_trigger or outcome is Outcome.CONSUMED
        may_speak = is_for_us and outcome is not Outcome.RATE_LIMITED
        reason = self._log.clean(stop.reason or "no reason given")
        screening.halt = Halt(outcome, reason, layer.name, stop.reply if may_speak else None, stop.is_block)
        return True

    def _change(self, allow: Allow, layer: Layer, screening: Screening) -> Stop | None:
        if allow.labels:
            is_lasting = layer.stage != "user_permissions"
            screening.labels = screening.labels.plus(allow.labels, is_lasting=is_lasting)
        screening.dropped_context += tuple(allow.drop_context)
        if allow.role is not None:
            role = allow.role if isinstance(allow.role, Role) else Role(allow.role)
            if not screening.has_role or role.rank < screening.role.rank:
                screening.role, screening.has_role = role, True
            if role is Role.BLOCKED:
                return Stop("the sender's role is blocked", is_block=True)
        if changes := _changes_asked(allow, screening.message):
            if "content" in changes and screening.typed is None:
                screening.typed = screening.message.content
            message = screening.message = attrs.evolve(screening.message, **changes)
            # Cleaning can uncover a mention, and a slow layer must not then skip this as background.
            if screening.trigger_reason:
                trigger = self._pipeline.policy.trigger
                screening.will_trigger, screening.trigger_reason = evaluate(trigger, message)
            if "content" in changes and not (
                message.content.strip() or message.attachments or message.quoted
            ):
                return Stop("nothing is left of the message")
        return None


def _filenames_fault(verdict: Verdict, offered: Mapping[str, Any]) -> str | None:
    names = verdict.filenames if isinstance(verdict, Allow) else None
    is_sound = names is None or len(names) == len(offered["message"].attachments)
    return None if is_sound else "gave filenames that are not one for each attachment"


def _changes_asked(allow: Allow, message: ChannelMessage) -> dict[str, Any]:
    wanted: dict[str, Any] = {name: getattr(allow, name) for name in ("content", "sender_name", "chat_name")}
    if allow.filenames:
        pairs = zip(message.attachments, map(clean_filename, allow.filenames), strict=True)
        wanted["attachments"] = tuple(attrs.evolve(file, filename=name) for file, name in pairs)
    return {name: value for name, value in wanted.items() if value not in (None, getattr(message, name))}


def _sum_up(verdict: ToolVerdict, offered: Mapping[str, Any]) -> tuple[StepResult, str]:
    if isinstance(verdict, Ask):
        approver = verdict.approver and f"approver {verdict.approver}"
        return "asked", "; ".join(filter(None, (verdict.reason, approver)))
    if isinstance(verdict, Stop):
        return "failed" if isinstance(verdict, _Failure) else "stopped", verdict.reason
    if "text" in offered:
        is_changed = verdict.content not in (None, offered["text"])
    elif "attachment" in offered:
        is_changed = verdict.attachment not in (None, offered["attachment"])
    else:
        is_changed = bool(verdict.drop_context or _changes_asked(verdict, offered["message"]))
    role = [] if verdict.role in (None, Role.USER) else [f"role {verdict.role}"]
    labels = [f"label {name}={value}" for name, value in verdict.labels.items()]
    return "changed" if is_changed else "allowed", "; ".join([*verdict.warnings, *role, *labels])
