import pytest
from router_props import MENTION, ROOM, Layer, context_of, with_roles

from channel_sdk import Allow
from router_core.testing import Harness

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(
    ("answers", "role"),
    [
        ([], "user"),
        ([None], "user"),
        (["admin"], "admin"),
        (["admin", None], "admin"),
        (["admin", "user"], "user"),
        (["user", "admin"], "user"),
    ],
)
async def test_of_several_roles_the_lowest_wins_and_the_gate_and_agent_see_it(answers, role):
    layers, gate = [Layer(Allow(role=answer)) for answer in answers], Layer()
    async with Harness(user_permissions=layers, permission_gate=gate) as chat:
        decision = await chat.say("hello")
    assert decision.role == gate.offers[0]["role"] == chat.agent.turns[0].role == role


@pytest.mark.parametrize("answers", [["blocked", "admin"], ["admin", "blocked"]])
async def test_the_role_blocked_stops_a_message_without_a_stop(answers):
    async with Harness(user_permissions=[Layer(Allow(role=answer)) for answer in answers]) as chat:
        assert (await chat.say("hello")).outcome == "blocked"
    assert chat.channel.sent == []


async def test_a_blocked_sender_is_told_so_once_an_hour_at_most():
    async with with_roles(Harness(), blocked=["user"]) as chat:
        for seconds, notices in ((0, 1), (3_599, 1), (2, 2)):
            chat.clock.advance(seconds)
            assert (await chat.say("hello")).outcome == "blocked"
            assert chat.channel.texts == ["You have been blocked"] * notices


async def test_a_blocked_senders_idle_talk_is_neither_answered_nor_buffered():
    async with with_roles(Harness("ok", trigger=MENTION), blocked=["eve"]) as chat:
        await chat.say("spam", sender_id="eve", **ROOM)
        await chat.say("@Clawia hi", **ROOM)
    assert (context_of(chat.agent.turns[0]), chat.channel.texts) == ([], ["ok"])


async def test_a_role_belongs_to_a_sender_on_one_channel():
    chat = with_roles(Harness(), admins=["ada"], blocked=["eve"])
    chat.add_channel("other")
    async with chat:
        for sender_id in ("ada", "eve"):
            await chat.say("hello", sender_id=sender_id, channel_id="other")
        await chat.say("hello", sender_id="ada", **ROOM)
    assert [turn.role for turn in chat.agent.turns] == ["user", "user", "admin"]


async def test_only_an_admin_may_use_the_commands_for_roles():
    async with with_roles(Harness(), admins=["boss"]) as chat:
        await chat.say("/block eve")
        assert chat.channel.texts == ["That command is for admins."]
        assert (await chat.say("hello", sender_id="eve")).outcome == "triggered"
        await chat.say("/block eve", sender_id="boss")
        assert (await chat.say("hello", sender_id="eve")).outcome == "blocked"
