"""The login and the mode with which a conversation is opened."""

import pytest
from acp_running import play, reply, running, status

from channel_sdk import ChannelRouterError, FatalError
from channel_sdk.testing import FakeHost, FakeTurn

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("lock", ["locked", "late-locked"])
async def test_agent_that_wants_a_login_gets_it_and_keeps_its_conversation(tmp_path, lock):
    host = FakeHost()
    await host.storage.set("session:session", "earlier")
    async with running(tmp_path, lock, "resume", auth_method="api-key", host=host) as agent:
        found = await status(agent)
        assert (found["session"], found["env"]["NO_BROWSER"]) == ("earlier", "1")
        with pytest.raises(ChannelRouterError, match="-32000"):  # A prompt that has begun is not repeated.
            await agent.respond(turn := FakeTurn(play("Begun.", ["want_login"])))
    assert (turn.streamed, (tmp_path / "logins").read_text()) == (["Begun."], "api-key")


async def test_login_that_does_not_help_is_tried_once(tmp_path):
    async with running(tmp_path, "locked", auth_method="expired-key") as agent:
        with pytest.raises(ChannelRouterError, match="`secret_env` has the key for the `auth_method`"):
            await reply(agent, "hello")
    assert (tmp_path / "logins").read_text() == "expired-key"


async def test_missing_login_says_what_to_set(tmp_path):
    async with running(tmp_path, "locked") as agent:
        with pytest.raises(ChannelRouterError, match=r"secret_env.*\(it offers 'api-key', 'expired-key'\)"):
            await reply(agent, "hello")
    assert not (tmp_path / "logins").exists()


async def test_login_that_needs_a_person_is_refused_at_the_start(tmp_path):
    with pytest.raises(FatalError, match=r"oauth-personal.*offers 'api-key', 'expired-key'$"):
        async with running(tmp_path, auth_method="oauth-personal"):
            pass


@pytest.mark.parametrize(
    ("starts_in", "setting", "mode"),
    [("auto", None, "default"), ("plan", None, "plan"), ("auto", "auto", "auto")],
)
async def test_new_and_resumed_conversations_are_put_in_the_mode(tmp_path, starts_in, setting, mode):
    settings = {"env": {"MODE": starts_in}, "mode": setting, "max_sessions": 1}
    async with running(tmp_path, "modes", "resume", "close", **settings) as agent:
        assert [await reply(agent, FakeTurn("mode", session_id=name)) for name in "aba"] == [mode] * 3


async def test_no_prompt_is_sent_in_another_mode_than_the_one_set(tmp_path):
    async with running(tmp_path, "modes", mode="careful") as agent:
        for _ in range(2):
            with pytest.raises(ChannelRouterError, match="no `mode` 'careful'; it offers 'default', 'plan'"):
                await reply(agent, "hello")
