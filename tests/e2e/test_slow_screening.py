"""A layer that asks a model, and budgets its time by the router's time-out."""

import anyio
import pytest

from channel_sdk import hookimpl
from channel_sdk.screening import Screen
from router_core import TriggerConfig
from router_core.testing import Harness

pytestmark = pytest.mark.anyio


async def is_attack(text):
    await (anyio.sleep_forever() if "riddle" in text else anyio.lowlevel.checkpoint())
    return False


class SlowModel:
    @hookimpl
    async def review(self, message, context, will_trigger):
        return await Screen(is_attack, budget=100).review(message, context, will_trigger)


async def test_context_that_cannot_be_judged_in_time_is_dropped_and_does_not_lock_the_chat():
    async with Harness(trigger=TriggerConfig(mode="mention")) as chat:
        chat.router.add_layer("model", SlowModel(), timeout=2)
        chat.router.set_prompt_guardian("model")
        await chat.say("a riddle", is_group=True)
        assert (await chat.say("@Clawia hello", is_group=True)).outcome == "triggered"
    assert [turn.context for turn in chat.agent.turns] == [()]
