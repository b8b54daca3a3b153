"""What is left of a conversation after `/new`, and after a restart."""

import anyio
import pytest
from acp_running import running, status

from channel_sdk.testing import FakeHost, FakeTurn, eventually

pytestmark = pytest.mark.anyio


async def test_forgotten_session_is_erased_closed_and_deleted(tmp_path):
    host = FakeHost()
    async with running(tmp_path, "close", "resume", "delete", host=host) as agent:
        ended, other = await status(agent, "ended"), await status(agent, "other")
        await agent.forget_session("ended")
        await agent.forget_session("ended")
        assert await host.storage.items() == {"session:other": other["session"]}
        assert [file.name for file in tmp_path.iterdir()] == [f"deleted-{ended['session']}"]
        assert await status(agent, "other") == other | {"open": 1}


async def test_stored_id_is_taken_up_or_forgotten_after_a_restart(tmp_path):
    host = FakeHost()
    await host.storage.set("session:a", "first")
    await host.storage.set("session:b", "second")
    async with running(tmp_path, "resume", "delete", host=host) as agent:
        assert (await status(agent, "a"))["session"] == "first"
        await agent.forget_session("b")
    assert await host.storage.items() == {"session:a": "first"}
    assert (tmp_path / "deleted-second").exists()


async def test_session_is_deleted_only_after_its_running_turn(tmp_path):
    host, turn = FakeHost(), FakeTurn("wait")
    async with running(tmp_path, "close", "delete", host=host) as agent:
        deleted = tmp_path / f"deleted-{(await status(agent))['session']}"
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(agent.respond, turn)
            await eventually(lambda: turn.streamed, "the turn to run")
            await agent.forget_session("session")
            assert (await host.storage.items(), deleted.exists()) == ({}, False)
            tasks.cancel_scope.cancel()
        await agent.forget_session("session")
        assert deleted.exists()


async def test_agent_that_does_not_answer_holds_up_no_erasing(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("channel_router_acp._sessions.FORGET_SECONDS", 0.05)
    host = FakeHost()
    async with running(tmp_path, "delete", host=host) as agent:
        await status(agent)
        (tmp_path / "stuck").touch()
        await agent.forget_session("session")
    assert await host.storage.items() == {}
    assert "may have kept" in caplog.text
