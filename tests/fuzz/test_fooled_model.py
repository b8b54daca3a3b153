"""The promise of docs/security.md, against a model that calls any tool with any arguments."""

import pytest
from fooled_world import World

import channel_router_confirm
from router_core.chat import conversation
from router_core.engine import tools

pytestmark = pytest.mark.anyio
SEED, CALLS = 2_026, 10_000


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.timeout(300)
async def test_no_call_runs_without_a_rule_or_the_right_persons_yes(tmp_path):
    await (world := World(SEED, tmp_path)).play(CALLS)
    assert world.breaches == []
    assert world.counts["calls"] >= CALLS
    # A router that refused everything would keep the promise too.
    assert world.counts["rightful answers refused"] == 0
    ways = ["always other", "allow read", "allow edit", "allow execute", "starts"]
    ways += [f"approved on {channel}{by}" for channel in ("test", "strict") for by in ("", " by an admin")]
    assert {way: world.counts[way] for way in ways if world.counts[way] < 10} == {}


@pytest.mark.parametrize(
    "patch",
    [
        (tools.Tools, "_is_tainted", lambda _: False),
        (conversation, "is_clean", lambda *_, **__: True),
        (channel_router_confirm.Question, "may_answer", lambda *_: True),
        (tools.Review, "approver", None),
    ],
    ids=["the taint check", "the stored taint", "the approver check", "the rule's approver"],
)
async def test_that_fails_without(patch, tmp_path, monkeypatch):
    monkeypatch.setattr(*patch)
    await (world := World(SEED, tmp_path)).play(CALLS)
    assert world.breaches
