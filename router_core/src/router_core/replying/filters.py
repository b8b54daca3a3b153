"""The stage `output_filter`, which every text passes before it leaves."""

from collections.abc import Mapping, Sequence

import attrs

from channel_sdk import Allow
from channel_sdk.tags import strip_internal_tags
from router_core.events import Step
from router_core.routing.layer_calls import LayerCaller
from router_core.routing.policy import Policy
from router_core.services import Services
from router_core.time_limits import TimeLimit


@attrs.define
class Filtered:
    """`text` is None if it may not be sent. Then `refusal` says why, and `notice` goes in its place."""

    text: str | None
    steps: Sequence[Step] = ()
    refusal: str | None = None
    notice: str = ""


async def filter_text(
    services: Services,
    policy: Policy,
    text: str,
    where: Mapping[str, object],
    *,
    partial: bool = False,
) -> Filtered:
    """A filter's notice may quote the text, so the filters after it judge the notice instead."""
    if not (layers := policy.stages["output_filter"]):
        return Filtered(text)
    hook, since = ("filter_partial", None) if partial else (None, services.clock.now())
    steps: list[Step] = []
    refusal = None
    with TimeLimit() as limit:
        caller = LayerCaller(services, policy, limit, steps, since)
        for layer in layers:
            if partial and not layer.options.enforce:
                continue
            verdict = await caller.ask(layer, "output_filter", {"text": text, **where}, hook)
            if isinstance(verdict, Allow):
                new_text = verdict.content
            elif verdict.reply and not refusal and not partial:
                new_text, refusal = verdict.reply, str(steps[-1])
            else:
                return Filtered(None, steps, refusal or str(steps[-1]))
            if new_text is not None and new_text != text:  # a change can splice a tag together
                text = strip_internal_tags(new_text, policy.options.internal_tags)
    return Filtered(None, steps, refusal, text) if refusal else Filtered(text, steps)
