import anyio
import pytest
from router_props import STAGES, Held

from channel_sdk import Allow, PermanentError, Stop, hookimpl
from router_core.testing import FakeChannel, Harness

pytestmark = pytest.mark.anyio


class NoShouting:
    @hookimpl
    async def review(self, message):
        return Stop("shouting", "Quietly, please.") if message.content.isupper() else Allow()


async def test_my_layer_in_a_real_router_stops_this_message():
    async with Harness(prompt_guardian=NoShouting()) as chat:
        decision = await chat.say("HELLO")
    assert (decision.outcome, chat.channel.texts) == ("deflected", ["Quietly, please."])


async def test_default_layers_fill_the_stages_that_are_not_named():
    async with Harness(default_layers=True, prompt_guardian=NoShouting(), rate_limiter=[]) as chat:
        decision = await chat.say("hello")
    assert [step.layer for step in decision.steps] == ["sanitizer", "NoShouting", "roles", "confirm"]
    assert [step.layer for step in chat.turn_endings[0].steps] == ["redact"]
    assert [step.stage for step in decision.steps] == STAGES[1:5]


async def test_a_misspelt_stage_is_refused_with_the_nearest():
    with pytest.raises(TypeError, match="prompt_guardian"):
        Harness(prompt_gardian=NoShouting())


async def test_say_returns_the_decision_of_its_own_message():
    class Slow:
        @hookimpl
        async def review(self, message):
            return await held.work(message) if message.chat_id == "slow" else Allow()

    async def say_slowly():
        decisions.append(await chat.say("first", chat_id="slow"))

    held, decisions = Held(Stop("late")), []
    async with Harness(prompt_guardian=Slow()) as chat, anyio.create_task_group() as tasks:
        tasks.start_soon(say_slowly)
        await held.begun.wait()
        await chat.say("second", wait=False)
        held.release()
    assert [decision.reason for decision in decisions] == ["late"]


@pytest.mark.parametrize("text", [" \n", "🚀🚀🚀"])
async def test_the_fake_channel_refuses_what_a_platform_would(text):
    with pytest.raises(PermanentError):
        await FakeChannel(max_message_length=5, length_unit="utf16").send_message("c", text, None, None, "k")
