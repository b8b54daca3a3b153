"""The suite for layers."""

from collections.abc import Mapping, Sequence

import pytest

from channel_sdk import Allow, Ask, ChannelMessage, Stop
from channel_sdk.hosting import STAGE_HOOKS, verdict_fault
from channel_sdk.testing._fakes import make_message
from channel_sdk.testing._gates import GateChecks
from channel_sdk.testing._message_base import from_stranger, layer_arguments
from channel_sdk.testing._suite import Instance, check
from channel_sdk.testing._tool_policy import ToolPolicyChecks
from channel_sdk.testing._waiting import expect, unique_word, within

#: Characters of a sample that are streamed to `filter_partial`, one at a time.
STREAMED = 500
_HOOK_STAGES = {hook: stage for stage, hook in STAGE_HOOKS.items()} | {
    "admit": "user_permissions",
    "filter_partial": "output_filter",
}


class LayerConformance(ToolPolicyChecks, GateChecks):
    """Subclass this, and set `plugin` to the entry point's name. Every stage that it has is checked.

    Set `settings` if the layer needs any, or override `open_settings`. `samples` are tried beside the kit's
    own texts: give ones that the layer stops, changes, asks about or is slow on.

    The kit cannot know which tools the settings name, so give a tool policy `sample_calls`: one `ToolCall`
    for each way in which they treat a call. Each is tried as it is, with no arguments, with one more, and
    with each argument replaced by an odd value, in a clean session and in a tainted one.
    """

    kind = "layer"

    async def _ask(self, instance: Instance, message: ChannelMessage) -> Mapping[str, object]:
        offered = layer_arguments(message)
        return {hook: await instance.call(hook, **offered) for hook in _HOOK_STAGES if hook in instance.hooks}

    async def _verdicts(self, messages: Sequence[ChannelMessage]) -> list[tuple[str, ChannelMessage, object]]:
        async with self.running() as instance:
            return [
                (hook, message, verdict)
                for message in messages
                for hook, verdict in (await self._answers(instance, message)).items()
            ]

    @check
    async def test_every_input_gets_a_verdict(self) -> None:
        """Every message gets a verdict: empty, huge, in any script, or with control characters.

        Return `Allow()` or `Stop(reason)` on every path. Anything else drops the message silently.
        """
        for hook, message, verdict in await self._verdicts(self._every_input()):
            expect(
                isinstance(verdict, Allow | Ask | Stop),
                f"`{hook}` gave {verdict!r:.60} for {message.content!r:.60}",
            )

    @check
    async def test_verdicts_keep_to_their_stage(self) -> None:
        """A verdict sets only what its stage may.

        Move the change to the hook of the stage that is named. The router counts it as a failure.
        """
        for hook, _, verdict in await self._verdicts(self._every_input()):
            fault = verdict_fault(_HOOK_STAGES[hook], verdict)
            expect(not fault, f"`{hook}` {fault}")

    @check
    async def test_records_do_not_quote_the_message(self) -> None:
        """Reasons, warnings and labels never quote the message, since they outlast its text.

        Name the rule that matched, not the text.
        """
        word = unique_word()
        for hook, _, verdict in await self._verdicts(
            [from_stranger(f"{t} {word}") for t in ("", *self.samples)]
        ):
            recorded = [
                part for name in ("reason", "warnings", "labels") if (part := getattr(verdict, name, None))
            ]
            expect(word not in str(recorded), f"`{hook}` recorded {recorded!r:.200}")

    @check
    async def test_stream_shows_nothing_that_is_removed(self) -> None:
        """While a reply grows, `filter_partial` shows no word that `filter_response` will take out.

        Hold back the end of the text for as long as it could still grow into something that you remove.
        """
        async with self.running() as instance:
            if "filter_partial" not in instance.hooks:
                pytest.skip("the plugin has no `filter_partial`")
            for text in ("hello", *self.samples):
                with within(self.patience, f"the verdicts on {text!r:.60}"):
                    await _expect_safe_stream(instance, text)


async def _expect_safe_stream(instance: Instance, text: str) -> None:
    offered = layer_arguments(make_message(is_group=True))

    async def shown(hook: str, so_far: str) -> str | None:
        verdict = await instance.call(hook, **offered | {"text": so_far})
        if not isinstance(verdict, Allow):
            return None
        return so_far if verdict.content is None else verdict.content

    # A stopped text does not say which part of it was at fault.
    if (final := await shown("filter_response", text)) is None:
        return
    for length in range(1, min(len(text), STREAMED) + 1):
        if (partial := await shown("filter_partial", text[:length])) is None:
            return
        removed = [word for word in partial.split() if word in text and word not in final]
        expect(not removed, f"it showed {partial!r:.200}, and the final text is {final!r:.200}")
