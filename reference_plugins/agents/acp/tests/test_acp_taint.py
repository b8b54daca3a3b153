"""Every call that the agent reports taints its session, except for its own request."""

import anyio
import attrs
import pytest
from acp_running import TIDY_UP, cancel_when, play, reply, running

from channel_sdk import ChannelRouterError, TemporaryError
from channel_sdk.testing import FakeHost, FakeTurn, eventually

pytestmark = pytest.mark.anyio

ASK = ["request", "1"]
READ = {"toolCallId": "r", "title": "Read", "kind": "read", "status": "pending"}


@attrs.define
class WatchedTurn(FakeTurn):
    session_id: str = attrs.Factory(lambda self: self.id, takes_self=True)
    #: Whether it was tainted at each `authorize`.
    taints: list[bool] = attrs.Factory(list)

    async def authorize(self, call):
        self.taints.append(self.is_tainted)
        return False

    async def report_unasked(self, call):
        await anyio.sleep(0.01)  # A request must not depend on this being quick.
        await super().report_unasked(call)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("workspace")


@pytest.fixture(scope="module")
def host():
    return FakeHost()


@pytest.fixture(scope="module")
async def agent(folder, host):
    async with running(folder, "resume", host=host) as agent:
        yield agent


async def taints_at_first_request(agent, session_id):
    await reply(agent, turn := WatchedTurn(play(TIDY_UP, ASK, "Done."), session_id=session_id))
    return turn.taints == [True]


@pytest.mark.parametrize(
    ("steps", "taints"),
    [
        pytest.param([ASK], [False], id="unannounced"),
        pytest.param([TIDY_UP, {"status": "in_progress"}, ASK], [False], id="its own announcement"),
        pytest.param([READ, TIDY_UP, ASK], [True], id="another that is only announced"),
        pytest.param([TIDY_UP, READ | {"status": "completed"}, ASK], [True], id="another in between"),
        pytest.param([["request", "2"], ASK], [False, True], id="another that was declined"),
        pytest.param([READ | {"toolCallId": "1", "status": "completed"}, ASK], [True], id="its own result"),
        pytest.param(
            [READ | {"toolCallId": "1", "status": "failed"}, TIDY_UP, ASK], [True], id="a reused id"
        ),
    ],
)
async def test_taint_at_each_request(agent, steps, taints):
    await reply(agent, turn := WatchedTurn(play(*steps, "Done.")))
    assert (turn.taints, turn.is_tainted) == (taints, True)


async def test_talk_alone_leaves_a_session_clean(agent):
    await reply(agent, turn := WatchedTurn("hello"))
    assert not turn.is_tainted
    assert not await taints_at_first_request(agent, turn.session_id)


async def test_cancelled_turn_is_tainted(agent):
    turn = WatchedTurn(play("Working.", ["linger"], READ))
    await cancel_when(agent, turn, lambda: turn.streamed)
    assert turn.is_tainted


@pytest.mark.parametrize("ending", ["fail", "crash"])
async def test_failed_turn_is_tainted(agent, ending):
    with pytest.raises(ChannelRouterError):
        await agent.respond(turn := WatchedTurn(play(READ, [ending])))
    assert turn.is_tainted


async def test_nothing_is_asked_if_the_taint_cannot_be_stored(agent, folder):
    class Unmarkable(WatchedTurn):
        async def mark_tainted(self):
            raise TemporaryError("the store is failing")

    with pytest.raises(TemporaryError):
        await agent.respond(turn := Unmarkable(play(READ, ASK)))
    assert (turn.taints, (folder / "outcome").read_text()) == ([], "cancelled")
    assert await taints_at_first_request(agent, turn.session_id)


async def call_after_a_turn(agent, folder):
    """Return the session in which the agent has done so. The refusal of its request shows that we heard."""
    turn = WatchedTurn("")
    later = [["await_file", turn.id], READ, ["request", "r"], ["touch", f"{turn.id}.heard"]]
    turn.prompt = play(["meanwhile", later], "Done.")
    await reply(agent, turn)
    (folder / turn.id).touch()
    await eventually((folder / f"{turn.id}.heard").exists, "the call")
    assert (turn.is_tainted, (folder / "outcome").read_text()) == (False, "cancelled")
    return turn.session_id


async def test_call_outside_a_turn_taints_the_next_of_that_session_alone(agent, folder):
    session_id = await call_after_a_turn(agent, folder)
    assert not await taints_at_first_request(agent, "another")
    assert await taints_at_first_request(agent, session_id)


async def test_call_outside_a_turn_is_remembered_over_a_restart_until_the_session_ends(tmp_path):
    host = FakeHost()
    async with running(tmp_path, "resume", host=host) as agent:
        session_id = await call_after_a_turn(agent, tmp_path)
    async with running(tmp_path, "resume", host=host) as agent:
        assert await taints_at_first_request(agent, session_id)
        await agent.forget_session(session_id)
    assert await host.storage.items() == {}
