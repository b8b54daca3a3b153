"""The tokens that a turn reports. The real agents' own figures are in tests/e2e."""

import pytest
from acp_running import cancel_when, play, reply, running

from channel_sdk.testing import FakeTurn

pytestmark = pytest.mark.anyio


def usage(input_tokens, output_tokens, total, **more):
    return {"inputTokens": input_tokens, "outputTokens": output_tokens, "totalTokens": total, **more}


@pytest.fixture(scope="module")
async def agent(tmp_path_factory):
    async with running(tmp_path_factory.mktemp("usage")) as agent:
        yield agent


@pytest.mark.parametrize(
    ("given", "counted"),
    [
        (usage(100, 10, 110), (100, 10)),
        (usage(100, 10, 110, cachedReadTokens=60, thoughtTokens=4), (100, 10)),
        (usage(40, 10, 110, cachedReadTokens=50, cachedWriteTokens=10, thoughtTokens=4), (100, 10)),
        (usage(40, 6, 110, cachedReadTokens=60, thoughtTokens=4), (100, 10)),
        (usage(100, 6, 110, cachedReadTokens=3, thoughtTokens=4), (100, 10)),
        (usage(40, 4, 44, cachedReadTokens=60, thoughtTokens=6), (100, 10)),
        (usage(100, 10, 110, cachedReadTokens="many", thoughtTokens=-1), (100, 10)),
        (usage(-1, 10, 9), (0, 0)),
        (usage(10**30, 10, 10**30), (0, 0)),
        (usage("many", 1.5, None), (0, 0)),
        ({}, (0, 0)),
        ("plenty", (0, 0)),
        (None, (0, 0)),
    ],
)
async def test_each_token_counts_once_and_malformed_usage_fails_no_turn(agent, given, counted):
    turn = FakeTurn(play(["spend", given], "Done."))
    assert await reply(agent, turn) == "Done."
    assert (turn.input_tokens, turn.output_tokens) == counted


async def test_size_of_the_context_is_no_cost(agent):
    update = {"sessionUpdate": "usage_update", "used": 5000, "size": 200_000}
    turn = FakeTurn(play(["notify", {"method": "session/update", "params": {"update": update}}], "Done."))
    assert await reply(agent, turn) == "Done."
    assert (turn.input_tokens, turn.output_tokens) == (0, 0)


async def test_stopped_turn_is_counted(agent):
    turn = FakeTurn(play(["spend", usage(100, 10, 110)], ["wait"]))
    await cancel_when(agent, turn, lambda: turn.streamed)
    assert (turn.input_tokens, turn.output_tokens) == (100, 10)
