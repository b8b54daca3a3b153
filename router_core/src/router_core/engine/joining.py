"""The stages' work on several messages that are read as one: a batch's parts, or a message and its turn."""

from channel_sdk import ChannelMessage
from router_core.chat.conversation import Conversation
from router_core.chat.events import Screening
from router_core.engine.layers import Layers
from router_core.model.messages import joined
from router_core.plugins.registry import Pipeline
from router_core.rules.triggers import evaluate


async def sanitize_parts(layers: Layers, pipeline: Pipeline, screening: Screening) -> None:
    """Each alone, so that it can still be edited or deleted."""
    parts: list[ChannelMessage] = []
    for part in screening.parts:
        own = Screening(screening.id, part, screening.will_trigger, "", [], labels=screening.labels)
        # A paste may end in a blank piece, which is no reason to reject it.
        is_blank = not (part.content.strip() or part.attachments or part.quoted)
        if not (screening.halt or is_blank):
            await layers.ask(pipeline.stages["sanitizer"], own)
            screening.halt, screening.labels = own.halt, screening.labels.joined(own.labels)
            screening.steps += [step for step in own.steps if not parts or step.result != "allowed"]
        parts.append(own.message)
    if tuple(parts) != screening.parts:
        screening.typed = screening.message.content
        screening.parts, screening.message = tuple(parts), (whole := joined(parts))
        screening.will_trigger, screening.trigger_reason = evaluate(pipeline.policy.trigger, whole)


async def review_with_turn(
    layers: Layers, pipeline: Pipeline, screening: Screening, here: Conversation
) -> None:
    """Have the guardian read a request with the turn that it will join. A stop costs only the request."""
    parts = screening.parts or (screening.message,)
    if (turn := here.turn_to_join(parts, will_trigger=True)) is None:
        return
    labels, screening.read_with = turn.labels.joined(screening.labels), turn.message
    whole = Screening(
        screening.id, joined(turn.messages + parts), True, "", [], role=screening.role, labels=labels
    )
    await layers.ask(pipeline.stages["prompt_guardian"], whole, turn.context + here.buffer.messages)
    screening.halt = whole.halt
    screening.steps += [step for step in whole.steps if step.result != "allowed" or step.detail]
    screening.dropped_context += whole.dropped_context
    screening.labels = screening.labels.plus(dict(whole.labels.all.items() - labels.all.items()))
