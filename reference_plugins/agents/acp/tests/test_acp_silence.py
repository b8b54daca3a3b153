"""Someone who addresses the bot gets an answer or a notice."""

import pytest
from acp_running import TIDY_UP, in_group, play, reply, running

from channel_sdk import ChannelRouterError
from channel_sdk.testing import FakeTurn

pytestmark = pytest.mark.anyio


@pytest.fixture(scope="module")
async def agent(tmp_path_factory):
    async with running(tmp_path_factory.mktemp("workspace")) as agent:
        yield agent


@pytest.mark.parametrize("steps", [[], [" \n"]])
async def test_dm_never_gets_silence(agent, steps):
    with pytest.raises(ChannelRouterError, match="no text") as caught:
        await agent.respond(FakeTurn(play(*steps)))
    assert caught.value.notice == "The agent finished without a reply."


async def test_agent_may_stay_silent_in_a_group(agent):
    assert await reply(agent, in_group(play())) == ""


@pytest.mark.parametrize("make_turn", [FakeTurn, in_group])
@pytest.mark.parametrize(
    ("reason", "notice"),
    [
        ("refusal", "The agent declined to go on."),
        ("max_tokens", "The agent stopped at its limit of tokens."),
        ("max_turn_requests", "The agent stopped at its limit of steps."),
        ("cancelled", "The agent stopped early."),
    ],
)
async def test_stop_without_text_is_a_notice_with_a_recorded_cause(agent, make_turn, reason, notice):
    with pytest.raises(ChannelRouterError, match=reason) as caught:
        await agent.respond(make_turn(play(["stop", reason])))
    assert caught.value.notice == notice


@pytest.mark.parametrize("make_turn", [FakeTurn, in_group])
async def test_agent_that_gives_up_after_a_no_says_so(agent, make_turn):
    with pytest.raises(ChannelRouterError, match="refused permission") as caught:
        await agent.respond(make_turn(play(TIDY_UP, ["request", "1"])))
    assert caught.value.notice == "The agent stopped for lack of permission."
