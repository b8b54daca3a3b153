import pytest
from router_props import MENTION, ROOM, STAGES, Held, Layer, context_of

from channel_sdk import Allow, Stop, hookimpl
from router_core import ConfigError, TriggerConfig
from router_core.testing import Harness

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("stage", STAGES)
async def test_a_stage_is_set_and_emptied_while_running(stage):
    async with Harness() as chat:
        setter = getattr(chat.router, f"set_{stage}")
        await chat.say("one")
        setter(Layer(), Layer(Stop("no")))
        await chat.say("two")
        setter()
        await chat.say("three")
    assert chat.channel.texts == ["one", "three"]


@pytest.mark.parametrize("stage", STAGES)
async def test_a_channels_own_stage_overrides_the_routers_whichever_was_set_last(stage):
    chat = Harness()
    other, setter = chat.add_channel("other"), getattr(chat.router, f"set_{stage}")
    async with chat:
        setter(Layer(), channel_id="other")
        setter(Layer(Stop("no")))
        await chat.say("hello")
        await chat.say("hello", channel_id="other")
    assert (chat.channel.texts, other.texts) == ([], ["hello"])


async def test_a_setter_takes_installed_names_beside_objects():
    async with Harness() as chat:
        chat.router.set_sanitizer("sanitizer", layer := Layer())
        await chat.say("a\x00b")
    assert layer.offers[0]["message"].content == "ab"


async def test_a_layer_keeps_its_state_when_something_else_is_set():
    async with Harness() as chat:
        chat.router.add_layer("strict", "rate-limit", {"burst": 1})
        chat.router.set_rate_limiter("strict")
        await chat.say("one")
        chat.router.set_rate_limiter(Layer(), "strict")
        assert (await chat.say("two")).outcome == "rate_limited"


class Unmarked:
    async def review(self, message):
        return Allow()


class Yielding:
    @hookimpl
    def review(self, message):
        yield Allow()


@pytest.mark.parametrize(
    ("layer", "channel_id", "cause"),
    [
        ("gaurdian", None, "guardian"),
        ("redact", None, "no hook review"),
        (Unmarked(), None, "add @hookimpl"),
        (Yielding(), None, "async def review"),
        (Layer, None, "Layer()"),
        (None, None, "add the hook"),
        (Layer(), "tets", "'test'"),
    ],
)
async def test_a_setter_that_is_refused_names_the_cause_and_changes_nothing(layer, channel_id, cause):
    async with Harness(prompt_guardian=Layer(Stop("the old guard"))) as chat:
        with pytest.raises(ConfigError) as refusal:
            chat.router.set_prompt_guardian(Layer(), layer, channel_id=channel_id)
        assert (await chat.say("hello")).reason == "the old guard"
    assert cause in str(refusal.value)


async def test_a_message_in_hand_finishes_under_the_stages_that_it_began_with():
    slow = Held(Allow())
    async with Harness(sanitizer=Layer(slow.work), prompt_guardian=Layer(Stop("old"))) as chat:
        await chat.emit("one")
        await slow.begun.wait()
        chat.router.set_prompt_guardian(Layer(Stop("new")))
        await chat.emit("two")
        slow.release()
    assert [decision.reason for decision in chat.decisions] == ["old", "new"]


async def test_trigger_rules_are_set_and_removed_while_running_and_the_buffer_stays():
    async with Harness() as chat:
        chat.router.set_trigger_config("test", MENTION)
        await chat.say("one", **ROOM)
        chat.router.remove_trigger_config("test")
        await chat.say("two", **ROOM)
    assert [(context_of(turn), turn.message.content) for turn in chat.agent.turns] == [(["one"], "two")]


async def test_a_narrower_allow_list_also_holds_for_messages_that_wait():
    slow = Held(Allow())
    async with Harness(sanitizer=Layer(slow.work)) as chat:
        await chat.emit("one")
        await chat.emit("two", sender_id="eve")
        chat.router.set_trigger_config("test", TriggerConfig(allow_from=["user"]))
        slow.release()
    assert [decision.outcome for decision in chat.decisions] == ["triggered", "not_allowed"]


async def test_trigger_rules_for_a_misspelt_channel_stop_start_up():
    chat = Harness()
    chat.router.set_trigger_config("tets", TriggerConfig(allow_from=["ada"]))
    with pytest.raises(ConfigError, match=r"tets.*'test'"):
        await chat.__aenter__()


async def test_the_limit_is_set_while_running():
    async with Harness() as chat:
        await chat.say("one two")
        chat.router.set_max_length("fake", 3)
        await chat.say("one two")
    assert chat.channel.texts == ["one two", "one", "two"]


async def test_the_agent_is_replaced_while_running_and_the_turn_in_hand_finishes():
    slow = Held("old")
    async with Harness(slow.work, "old again") as chat:
        await chat.say("one", wait=False)
        await slow.begun.wait()
        chat.router.set_agent("echo")
        slow.release()
        await chat.say("two")
    assert chat.channel.texts == ["old", "two"]


async def test_a_channel_is_added_while_running_with_an_agent_of_its_own():
    async with Harness("from the default agent") as chat:
        other = chat.add_channel("other")
        chat.router.set_agent("echo", channel_id="other")
        await chat.say("hello", channel_id="other")
        await chat.say("hello")
    assert (other.texts, chat.channel.texts) == (["hello"], ["from the default agent"])


async def test_a_channels_id_is_taken_once():
    with pytest.raises(ConfigError, match="already"):
        Harness().add_channel("test")
