"""The security stages: steps 1 to 6 for a message, and the output filter for a reply."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

import attrs

from channel_sdk import Allow, Backoff, ChannelMessage, Role, Stop, TemporaryError, Verdict
from channel_sdk.hosting import STAGE_HOOKS, verdict_fault
from router_core.events import Outcome, Step
from router_core.plugins.instances import HookFailed, describe
from router_core.routing.buffer import Context
from router_core.routing.policy import Layer, Policy
from router_core.routing.triggers import TriggerConfig, evaluate, exclusion, without_mention
from router_core.services import Services

#: The inbound stages in their order, each with the outcome of a message that it stops.
INBOUND_STAGES = (
    ("rate_limiter", Outcome.RATE_LIMITED),
    ("sanitizer", Outcome.REJECTED),
    ("prompt_guardian", Outcome.DEFLECTED),
    ("user_permissions", Outcome.BLOCKED),
    ("permission_gate", Outcome.CONSUMED),
)
_FILE_STAGES = INBOUND_STAGES[1:3]
#: A layer that raises `TemporaryError` gets these tries even for a message that is past the age for retries.
LEAST_TRIES = 3


@attrs.frozen
class Halt:
    """Why a message starts no turn, and what the chat is told."""

    outcome: Outcome
    reason: str
    layer: str | None = None
    notice: str | None = None


@attrs.define
class Passage:
    """A message on its way through the stages."""

    message: ChannelMessage
    will_trigger: bool
    trigger_reason: str
    granted: Role | None = None
    steps: list[Step] = attrs.Factory(list)
    dropped_context: list[ChannelMessage] = attrs.Factory(list)
    halt: Halt | None = None

    @property
    def role(self) -> Role:
        return self.granted or Role.USER


@attrs.frozen
class Filtered:
    """`text` is None if it may not be sent. The filter that stopped it may have left a `notice`."""

    text: str | None
    steps: Sequence[Step]
    notice: str | None = None


class _Failure(Stop):
    """A layer gave no verdict."""


@attrs.frozen
class Pipeline:
    _services: Services

    async def screen(
        self,
        policy: Policy,
        message: ChannelMessage,
        context: Context,
        stages: Sequence[tuple[str, Outcome]] = INBOUND_STAGES,
    ) -> Passage:
        passage = Passage(message, *evaluate(policy.trigger, message))
        if reason := exclusion(policy.trigger, message):
            passage.halt = Halt(Outcome.NOT_ALLOWED, reason)
            return passage
        for stage, outcome in stages:
            for layer in policy.stages[stage]:
                offered = _offer(stage, policy, passage, context)
                verdict = await self._ask(policy, layer, stage, offered, passage.steps, message.received_at)
                if isinstance(verdict, Allow):
                    verdict = _apply(verdict, policy, passage)
                if isinstance(verdict, Stop):
                    passage.halt = _halt(verdict, outcome, layer, passage.will_trigger)
                    return passage
        return passage

    async def screen_file(self, policy: Policy, text_as_message: ChannelMessage) -> Passage:
        """An agent is about to read this, so no layer may pass over it as idle talk."""
        always = attrs.evolve(policy, trigger=TriggerConfig(ignore_bot=False))
        return await self.screen(always, text_as_message, (), _FILE_STAGES)

    async def filter(
        self, policy: Policy, text: str, where: Mapping[str, object], *, partial: bool = False
    ) -> Filtered:
        steps: list[Step] = []
        for layer in policy.stages["output_filter"]:
            if partial and not layer.options.enforce:
                continue
            hook, since = ("filter_partial", None) if partial else (None, self._services.clock.now())
            verdict = await self._ask(
                policy, layer, "output_filter", {"text": text, **where}, steps, since, hook
            )
            if isinstance(verdict, Stop):
                return Filtered(None, steps, verdict.reply)
            text = text if verdict.content is None else verdict.content
        return Filtered(text, steps)

    async def _ask(
        self,
        policy: Policy,
        layer: Layer,
        stage: str,
        offered: Mapping[str, object],
        steps: list[Step],
        retry_since: datetime | None,
        hook: str | None = None,
    ) -> Verdict:
        """Return the verdict to act on, and note the one that was given."""
        began = time.perf_counter()
        enforce, timeout = layer.options.enforce, layer.options.timeout
        hook = hook or STAGE_HOOKS[stage]
        verdict: Verdict
        try:
            try:
                verdict = await layer.instance.call(hook, offered, timeout)
            except TemporaryError as error:
                if not enforce or retry_since is None:
                    raise
                give_up = retry_since.timestamp() + policy.options.layer_retry_seconds
                verdict = await self._retry(
                    lambda: layer.instance.call(hook, offered, timeout), error, give_up
                )
            if fault := verdict_fault(stage, verdict):
                raise HookFailed(fault)
        except Exception as error:
            is_foreign = not isinstance(error, HookFailed | TemporaryError)
            self._services.log.error("%s failed: %s", layer.instance, describe(error), exc_info=is_foreign)
            verdict = _Failure(describe(error, quoting=False))
        step = _step(stage, layer, verdict, offered, time.perf_counter() - began)
        if step.detail:
            step = attrs.evolve(step, detail=self._services.redactor.redact(step.detail))
        steps.append(step)
        return verdict if enforce else Allow()

    async def _retry(
        self, ask: Callable[[], Awaitable[Verdict]], error: TemporaryError, give_up: float
    ) -> Verdict:
        clock, backoff, tries = self._services.clock, Backoff(0.25, 15.0), 1
        while (left := give_up - clock.now().timestamp()) > 0 or tries < LEAST_TRIES:
            delay = backoff.next_delay()
            await clock.sleep(min(error.retry_after or delay, max(left, delay)))
            tries += 1
            try:
                return await ask()
            except TemporaryError as again:
                error = again
        raise error


def _offer(stage: str, policy: Policy, passage: Passage, context: Context) -> Mapping[str, object]:
    message = passage.message
    if stage == "permission_gate" and (bare := without_mention(policy.trigger, message)) != message.content:
        message = attrs.evolve(message, content=bare)
    if passage.dropped_context:
        context = tuple(earlier for earlier in context if earlier not in passage.dropped_context)
    return {
        "message": message,
        "context": context,
        "role": passage.role,
        "will_trigger": passage.will_trigger,
    }


def _apply(allow: Allow, policy: Policy, passage: Passage) -> Verdict:
    """Make the changes that `allow` asks for. They can stop the message after all."""
    passage.dropped_context += allow.drop_context
    if allow.role is not None:
        role = Role(allow.role)
        passage.granted = min(role, passage.granted or role, key=lambda role: role.rank)
        if role is Role.BLOCKED:
            return Stop("the sender's role is blocked")
    if changes := _changes(allow, passage.message):
        message = passage.message = attrs.evolve(passage.message, **changes)
        # Cleaning can uncover a mention, and a costly layer must not then take this for idle talk.
        passage.will_trigger, passage.trigger_reason = evaluate(policy.trigger, message)
        if "content" in changes and not message.content.strip() and not message.attachments:
            return Stop("nothing is left of the message")
    return allow


def _changes(allow: Allow, message: ChannelMessage) -> dict[str, Any]:
    if allow.content is None and allow.sender_name is None and allow.chat_name is None:
        return {}
    wanted = {"content": allow.content, "sender_name": allow.sender_name, "chat_name": allow.chat_name}
    return {name: text for name, text in wanted.items() if text not in (None, getattr(message, name))}


def _halt(stop: Stop, outcome: Outcome, layer: Layer, will_trigger: bool) -> Halt:
    if isinstance(stop, _Failure):
        return Halt(Outcome.LAYER_FAILED, stop.reason, layer.name)
    # The bot does not answer talk that was not meant for it, nor a flood.
    may_speak = outcome is Outcome.CONSUMED or (will_trigger and outcome is not Outcome.RATE_LIMITED)
    return Halt(outcome, stop.reason or "no reason given", layer.name, stop.reply if may_speak else None)


def _step(stage: str, layer: Layer, verdict: Verdict, offered: Mapping[str, Any], seconds: float) -> Step:
    enforced = layer.options.enforce
    if isinstance(verdict, Stop):
        is_failure = isinstance(verdict, _Failure)
        return Step(
            stage, layer.name, "failed" if is_failure else "stopped", verdict.reason, enforced, seconds
        )
    if "text" in offered:
        is_changed = verdict.content not in (None, offered["text"])
    else:
        is_changed = bool(verdict.drop_context or _changes(verdict, offered["message"]))
    notes = (
        verdict.warnings if verdict.role in (None, Role.USER) else [*verdict.warnings, f"role {verdict.role}"]
    )
    return Step(
        stage, layer.name, "changed" if is_changed else "allowed", "; ".join(notes), enforced, seconds
    )
