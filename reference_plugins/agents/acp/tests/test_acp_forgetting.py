"""What is left of a conversation after `/new`, a block or a restart."""

import json
from unittest.mock import ANY

import anyio
import pytest
from acp_running import reply, running, status

from channel_sdk.testing import FakeHost, FakeTurn, eventually, make_message

pytestmark = pytest.mark.anyio


async def test_forgotten_session_is_erased_closed_and_deleted(tmp_path):
    host = FakeHost()
    async with running(tmp_path, "close", "resume", "delete", host=host) as agent:
        ended, other = await status(agent, "ended"), await status(agent, "other")
        await agent.forget_session("ended")
        await agent.forget_session("ended")
        assert await host.storage.items() == {"session:other": other["session"], "senders:other": ANY}
        assert [file.name for file in tmp_path.iterdir()] == [f"deleted-{ended['session']}"]
        assert await status(agent, "other") == other | {"open": 1}


async def test_stored_id_is_taken_up_or_forgotten_after_a_restart(tmp_path):
    host = FakeHost()
    await host.storage.set("session:a", "first")
    await host.storage.set("session:b", "second")
    async with running(tmp_path, "resume", "delete", host=host) as agent:
        assert (await status(agent, "a"))["session"] == "first"
        await agent.forget_session("b")
    assert await host.storage.items() == {"session:a": "first", "senders:a": ANY}
    assert (tmp_path / "deleted-second").exists()


async def test_session_is_deleted_only_after_its_running_turn(tmp_path):
    host, turn = FakeHost(), FakeTurn("wait")
    async with running(tmp_path, "close", "delete", host=host) as agent:
        deleted = tmp_path / f"deleted-{(await status(agent))['session']}"
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(agent.respond, turn)
            await eventually(lambda: turn.streamed, "the turn to run")
            await agent.forget_session("session")
            assert (await host.storage.items(), deleted.exists()) == ({"senders:session": ANY}, False)
            tasks.cancel_scope.cancel()
        await agent.forget_session("session")
        assert (await host.storage.items(), deleted.exists()) == ({}, True)


async def test_agent_that_does_not_answer_holds_up_no_erasing(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("channel_router_acp._sessions.FORGET_SECONDS", 0.05)
    host = FakeHost()
    async with running(tmp_path, "delete", host=host) as agent:
        await status(agent)
        (tmp_path / "stuck").touch()
        await agent.forget_session("session")
    assert await host.storage.items() == {}
    assert "may have kept" in caplog.text


async def hear(agent, session_id, *sender_ids, channel_id="team"):
    """Run a turn of the last sender's, with the others' talk as context. Return the agent's id for it."""
    *context, message = [make_message("status", channel_id=channel_id, sender_id=name) for name in sender_ids]
    return json.loads(await reply(agent, FakeTurn("status", message, context, session_id=session_id)))[
        "session"
    ]


async def test_block_ends_each_conversation_that_heard_the_sender(tmp_path):
    host = FakeHost()
    async with running(tmp_path, "resume", "delete", host=host) as agent:
        asked, overheard = await hear(agent, "a", "eve"), await hear(agent, "b", "eve", "bob")
        await hear(agent, "b", "bob")
        without, elsewhere = await hear(agent, "c", "bob"), await hear(agent, "d", "eve", channel_id="other")
    async with running(tmp_path, "resume", "delete", host=host) as agent:
        await agent.forget_senders("team", {"eve"})
        assert {file.name for file in tmp_path.iterdir()} == {f"deleted-{asked}", f"deleted-{overheard}"}
        assert (fresh := await hear(agent, "b", "bob")) != overheard
        await agent.forget_senders("team", {"eve"})
        assert await hear(agent, "b", "bob") == fresh
        assert await hear(agent, "c", "bob") == without
        assert await hear(agent, "d", "eve", channel_id="other") == elsewhere


async def test_block_during_a_turn_ends_the_conversation_after_it(tmp_path):
    turn = FakeTurn("wait", make_message("wait", channel_id="team", sender_id="bob"))
    async with running(tmp_path) as agent:
        before = await hear(agent, "session", "eve")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(agent.respond, turn)
            await eventually(lambda: turn.streamed, "the turn to run")
            await agent.forget_senders("team", {"eve"})
            tasks.cancel_scope.cancel()
        await agent.forget_senders("team", {"eve"})
        assert await hear(agent, "session", "bob") != before


async def test_sender_is_not_lost_in_a_crowd(tmp_path):
    host = FakeHost()
    async with running(tmp_path, host=host) as agent:
        before = await hear(agent, "a", "eve", *map(str, range(10_000)))
        assert len(json.dumps(await host.storage.items())) < 1000
        await agent.forget_senders("team", {"eve"})
        assert await hear(agent, "a", "bob") != before


class Overtaken:
    """A fake storage in which `other` runs just before the first write of `key`."""

    def __init__(self, storage, key, other):
        self._storage, self._key, self._other = storage, key, other

    def __getattr__(self, name):
        async def call(key, *arguments, **options):
            if name in ("set", "update", "delete") and key == self._key and (other := self._other):
                self._other = None
                await other()
            return await getattr(self._storage, name)(key, *arguments, **options)

        return call


async def test_sender_whom_another_node_heard_is_not_lost(tmp_path):
    host = FakeHost()
    async with running(tmp_path, "resume", host=host) as one, running(tmp_path, "resume", host=host) as other:
        host.storage = Overtaken(host.storage, "senders:a", lambda: hear(other, "a", "eve"))
        before = await hear(one, "a", "bob")
        await one.forget_senders("team", {"eve"})
        assert await hear(one, "a", "bob") != before


async def test_conversation_that_another_node_has_just_stored_is_deleted(tmp_path):
    host = FakeHost()
    storage = host.storage
    host.storage = Overtaken(storage, "session:a", lambda: storage.set("session:a", "late"))
    async with running(tmp_path, "delete", host=host) as agent:
        await agent.forget_session("a")
    assert (await storage.items(), (tmp_path / "deleted-late").exists()) == ({}, True)
