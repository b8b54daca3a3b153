"""The suite for agents."""

import re
import warnings
from collections.abc import Mapping

import pytest

from channel_sdk import ChannelMessage, NoAnswer
from channel_sdk.testing._fakes import FakeTurn
from channel_sdk.testing._message_base import MessageChecks, context_of
from channel_sdk.testing._suite import Instance, check
from channel_sdk.testing._waiting import expect, within


class AgentConformance(MessageChecks):
    """Subclass this, and set `plugin` to the entry point's name.

    Set `settings` if the agent needs any, or override `open_settings`. `samples` are more prompts to try.
    """

    kind = "agent"

    async def _ask(self, instance: Instance, message: ChannelMessage) -> Mapping[str, object]:
        turn = FakeTurn(message.content, message, context_of(message), session_id=message.chat_id)
        try:
            reply = await instance.call("respond", turn=turn)
        except NoAnswer as ending:
            reply = f"{ending} {ending.notice or ''}"
        return {"respond": reply, "stream": "".join(turn.streamed)}

    @check
    async def test_every_input_gets_text_or_silence(self) -> None:
        """Every turn ends in text or None: empty, huge, in any script, or with a file that cannot be fetched.

        Return a `str`, or None to stay silent, and catch `AttachmentRefused` where you read files.
        """
        async with self.running() as instance:
            for message in self._every_input():
                reply = (await self._answers(instance, message))["respond"]
                expect(isinstance(reply, str | None), f"{message.content!r:.60} got {reply!r:.60}")

    @check
    async def test_calls_of_the_turn_are_awaited(self) -> None:
        """Every call of the turn is awaited. Without that, it does nothing.

        Put `await` before the call.
        """
        async with self.running() as instance:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", RuntimeWarning)
                for message in self._ordinary():
                    await self._answers(instance, message)
        for warning in caught:
            if call := re.match(r"coroutine 'FakeTurn\.(\w+)' was never awaited", str(warning.message)):
                raise AssertionError(f"`turn.{call[1]}` was not awaited")

    @check
    async def test_tools_are_listed_with_their_kinds(self) -> None:
        """`list_tools` maps the name of each tool to its kind, both as text.

        Return a `dict` such as `{"files.read": "read"}`, or an empty one if there are no tools.
        """
        async with self.running() as instance:
            if "list_tools" not in instance.hooks:
                pytest.skip("the plugin has no `list_tools`")
            with within(self.patience, "`list_tools` to return"):
                tools = await instance.call("list_tools")
            fits = isinstance(tools, Mapping) and all(isinstance(t, str) for t in (*tools, *tools.values()))
            expect(fits, f"it gave {tools!r:.200}")
