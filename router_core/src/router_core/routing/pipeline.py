"""Steps 1 to 6: a message's way through the allow-lists and the security stages."""

from collections.abc import Mapping, Sequence

import attrs

from channel_sdk import Allow, ChannelMessage, Purpose, Role, Stop, Verdict
from router_core.events import Outcome, Step
from router_core.routing.buffer import Context
from router_core.routing.layer_calls import UNCHANGED, Failure, LayerCaller, changes_asked
from router_core.routing.policy import Layer, Policy
from router_core.routing.purpose import as_gates_read, purpose_of
from router_core.routing.triggers import TriggerConfig, evaluate, exclusion
from router_core.services import Services
from router_core.time_limits import TimeLimit

#: The inbound stages in their order, each with the outcome of a message that it stops.
INBOUND_STAGES = (
    ("rate_limiter", Outcome.RATE_LIMITED),
    ("sanitizer", Outcome.REJECTED),
    ("prompt_guardian", Outcome.DEFLECTED),
    ("user_permissions", Outcome.BLOCKED),
    ("permission_gate", Outcome.CONSUMED),
)
_FILE_STAGES = INBOUND_STAGES[1:3]


@attrs.define
class Halt:
    """Why a message starts no turn, and what the chat is told."""

    outcome: Outcome
    reason: str
    layer: str | None = None
    notice: str | None = None
    #: Whether the sender has the role `blocked`.
    is_block: bool = False


@attrs.define
class Passage:
    """A message on its way through the stages."""

    message: ChannelMessage
    will_trigger: bool
    trigger_reason: str
    purpose: Purpose = "request"
    is_admitted: bool = False
    role: Role = Role.USER
    #: Whether a layer gave `role`.
    has_role: bool = False
    steps: list[Step] = attrs.Factory(list)
    dropped_context: list[ChannelMessage] = attrs.Factory(list)
    halt: Halt | None = None


async def screen(
    services: Services,
    policy: Policy,
    limit: TimeLimit,
    message: ChannelMessage,
    context: Context,
    *,
    is_answer: bool,
) -> Passage:
    passage = Passage(message, *evaluate(policy.trigger, message))
    caller = LayerCaller(services, policy, limit, passage.steps, message.received_at)
    await _admit(caller, policy, passage, policy.admitting)
    if passage.halt:
        return passage
    passage.is_admitted = True
    passage.purpose = "answer" if is_answer else purpose_of(policy, message, passage.will_trigger)
    await _run_stages(caller, policy, passage, context, INBOUND_STAGES[:2])
    if passage.purpose == "talk" and passage.message is not message:
        # Or one hidden character in a mention would buy a request at the price of idle talk.
        passage.purpose = purpose_of(policy, passage.message, passage.will_trigger)
        if passage.purpose != "talk":
            await _run_stages(caller, policy, passage, context, INBOUND_STAGES[:1])
    await _run_stages(caller, policy, passage, context, INBOUND_STAGES[2:])
    return passage


async def check_admission(
    services: Services, policy: Policy, passage: Passage, layers: Sequence[Layer]
) -> None:
    """Ask only about admission, outside a chat's queue. A layer that fails is not asked again."""
    with TimeLimit() as limit:
        await _admit(LayerCaller(services, policy, limit, passage.steps, None), policy, passage, layers)


async def _admit(caller: LayerCaller, policy: Policy, passage: Passage, layers: Sequence[Layer]) -> None:
    """Halt a message that the allow-lists, or the `admit` of one of these layers, keep out."""
    if reason := exclusion(policy.trigger, passage.message):
        passage.halt = Halt(Outcome.NOT_ALLOWED, reason)
        return
    for layer in layers:
        offered = {
            "message": passage.message,
            "channel": policy.channel,
            "will_trigger": passage.will_trigger,
        }
        verdict = await caller.ask(layer, "user_permissions", offered, "admit")
        if passage.steps[-1].result == "allowed" and not passage.steps[-1].detail:
            passage.steps.pop()  # the layer's own stage speaks for it
        if verdict is not UNCHANGED and isinstance(verdict, Allow):
            verdict = _apply(verdict, policy, passage)
        if isinstance(verdict, Stop):
            outcome = Outcome.BLOCKED if verdict.is_block else Outcome.NOT_ALLOWED
            passage.halt = _halt(verdict, outcome, layer, passage.will_trigger)
            return


async def screen_file(services: Services, policy: Policy, text_as_message: ChannelMessage) -> Passage:
    """An agent is about to read this, so no layer may pass over it as idle talk."""
    always = attrs.evolve(policy, trigger=TriggerConfig(ignore_bot=False))
    passage = Passage(text_as_message, True, "a file")
    with TimeLimit() as limit:
        caller = LayerCaller(services, always, limit, passage.steps, text_as_message.received_at)
        await _run_stages(caller, always, passage, (), _FILE_STAGES)
    return passage


async def _run_stages(
    caller: LayerCaller,
    policy: Policy,
    passage: Passage,
    context: Context,
    stages: Sequence[tuple[str, Outcome]],
) -> None:
    if passage.halt:
        return
    for stage, outcome in stages:
        for layer in policy.stages[stage]:
            verdict = await caller.ask(layer, stage, _offer(stage, policy, passage, context))
            if verdict is not UNCHANGED and isinstance(verdict, Allow):
                verdict = _apply(verdict, policy, passage)
            if isinstance(verdict, Stop):
                passage.halt = _halt(verdict, outcome, layer, passage.will_trigger)
                return


def _offer(stage: str, policy: Policy, passage: Passage, context: Context) -> Mapping[str, object]:
    message = as_gates_read(policy, passage.message) if stage == "permission_gate" else passage.message
    if passage.dropped_context:
        context = tuple(earlier for earlier in context if earlier not in passage.dropped_context)
    return {
        "message": message,
        "context": context,
        "role": passage.role,
        "will_trigger": passage.will_trigger,
        "purpose": passage.purpose,
    }


def _apply(allow: Allow, policy: Policy, passage: Passage) -> Verdict:
    """Make the changes that `allow` asks for. They can stop the message after all."""
    passage.dropped_context += allow.drop_context
    if allow.role is not None:
        role = allow.role if isinstance(allow.role, Role) else Role(allow.role)
        if not passage.has_role or role.rank < passage.role.rank:
            passage.role, passage.has_role = role, True
        if role is Role.BLOCKED:
            return Stop("the sender's role is blocked", is_block=True)
    if changes := changes_asked(allow, passage.message):
        message = passage.message = attrs.evolve(passage.message, **changes)
        # Cleaning can uncover a mention, and a costly layer must not then take this for idle talk.
        passage.will_trigger, passage.trigger_reason = evaluate(policy.trigger, message)
        if "content" in changes and not message.content.strip() and not message.attachments:
            return Stop("nothing is left of the message")
    return allow


def _halt(stop: Stop, outcome: Outcome, layer: Layer, will_trigger: bool) -> Halt:
    if isinstance(stop, Failure):
        return Halt(Outcome.LAYER_FAILED, stop.reason, layer.name)
    # The bot does not answer talk that was not meant for it, nor a flood.
    may_speak = outcome is Outcome.CONSUMED or (will_trigger and outcome is not Outcome.RATE_LIMITED)
    notice = stop.reply if may_speak else None
    return Halt(outcome, stop.reason or "no reason given", layer.name, notice, stop.is_block)
