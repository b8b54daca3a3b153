"""The stages' work on several messages that are read as one: a batch's parts, or a message and its turn."""

import attrs

from channel_sdk import ChannelMessage
from router_core.chat.conversation import Conversation
from router_core.chat.events import Screening
from router_core.engine.layers import Layers
from router_core.model.messages import joined, with_quotes
from router_core.plugins.registry import Pipeline
from router_core.rules.triggers import evaluate

#: A larger turn is read as a whole only once, when it starts, or the work would grow with its square.
MAX_REREAD_PARTS, MAX_REREAD_CHARACTERS = 5, 8_000


async def sanitize_parts(layers: Layers, pipeline: Pipeline, screening: Screening) -> None:
    """Each alone, so that it can still be edited or deleted."""
    # A paste may end in a blank piece, which is no reason to reject it.
    filled = [part for part in screening.parts if part.content.strip() or part.attachments or part.quoted]
    clean: dict[int, ChannelMessage] = {}
    for part in filled or screening.parts:
        own = Screening(
            screening.id, part, screening.will_trigger, "", [], halt=screening.halt, labels=screening.labels
        )
        await layers.ask(pipeline.stages["sanitizer"], own)
        screening.halt, screening.labels = own.halt, screening.labels.joined(own.labels)
        screening.steps += [step for step in own.steps if not clean or step.result != "allowed"]
        clean[id(part)] = own.message
    names = own.message.sender_name, own.message.chat_name
    parts = [
        clean.get(id(part)) or attrs.evolve(part, content="", sender_name=names[0], chat_name=names[1])
        for part in screening.parts
    ]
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
    parts = turn.messages + parts
    if len(parts) > MAX_REREAD_PARTS or sum(len(part.content) for part in parts) > MAX_REREAD_CHARACTERS:
        return
    labels, screening.read_with = turn.labels.joined(screening.labels), turn.message
    whole = Screening(screening.id, joined(parts), True, "", [], role=screening.role, labels=labels)
    await layers.ask(pipeline.stages["prompt_guardian"], whole, turn.context + here.buffer.messages)
    screening.halt = whole.halt
    screening.steps += [step for step in whole.steps if step.result != "allowed" or step.detail]
    screening.dropped_context += whole.dropped_context
    screening.labels = screening.labels.plus(dict(whole.labels.all.items() - labels.all.items()))


async def review_together(layers: Layers, pipeline: Pipeline, message: ChannelMessage) -> Screening | None:
    """Have the guardian read a message's quotes as one text, if it has several."""
    texts = list(dict.fromkeys(quote.content for quote in message.quotes if quote.content))
    if len(texts) < 2:
        return None
    whole = attrs.evolve(with_quotes(message, ()), id=None, content="\n".join(texts), attachments=())
    await layers.ask(
        pipeline.stages["prompt_guardian"], screening := Screening("", whole, True, "", [], source="quote")
    )
    return screening
