"""A block's erasure, when something else happens at the same time or fails."""

import pytest
from forget_props import JUN, MARA, WORD, BySession, harness
from operator_props import operating
from router_props import MENTION, Held, let_others_run, with_roles

from channel_sdk import TemporaryError, hookimpl
from router_core import notices
from router_core.stores.memory import MemoryStore
from router_core.testing import Harness

pytestmark = pytest.mark.anyio
BOSS = {"sender_id": "boss", "chat_id": "boss"}
BOSS_IN_ROOM = MARA | {"sender_id": "boss"}


def serving(agent, chat=None, **settings):
    (chat := chat or Harness(trigger=MENTION, **settings)).router.set_agent(agent)
    return with_roles(chat, admins=["boss"])


class HeldOnce(BySession):
    """Its next `forget_session` does the work of `erasing` first."""

    erasing = None

    @hookimpl
    async def forget_session(self, session_id):
        erasing, self.erasing = self.erasing, None
        if erasing:
            await erasing.work(None)
        await super().forget_session(session_id)


class SlowToList(MemoryStore):
    """An erasure waits for `listing` once it has read the current sessions."""

    def __init__(self):
        super().__init__()
        self.listing = Held()

    @hookimpl
    async def read_values(self, space, prefix, now):
        values = await super().read_values(space, prefix, now)
        if prefix == "session/":
            await self.listing.work(None)
        return values


async def test_a_turn_that_has_its_slot_but_has_not_reached_the_agent_runs_in_the_new_session():
    async with serving(agent := BySession(), store=(store := SlowToList())) as chat:
        await chat.say(f"@Clawia {WORD}", **MARA)
        await chat.emit("/block mara", **BOSS)
        await store.listing.begun.wait()
        await chat.say("@Clawia one", wait=False, **JUN)
        await let_others_run()
        store.listing.release()
        await chat.settle()
        await chat.say("@Clawia two", **JUN)
    first, second, third = (turn.session_id for turn in agent.turns)
    assert first != second == third
    assert agent.history == {second: agent.turns[1].prompt + agent.turns[2].prompt}
    assert [ended.result for ended in chat.turn_endings] == ["replied"] * 3


async def test_new_during_a_blocks_erasure_begins_the_session_that_a_restart_continues():
    agent, store = BySession(), SlowToList()
    async with serving(agent, store=store) as chat:
        await chat.say(f"@Clawia {WORD}", **MARA)
        await chat.emit("/block mara", **BOSS)
        await store.listing.begun.wait()
        await chat.emit("@Clawia /new", **BOSS_IN_ROOM)
        await let_others_run()
        store.listing.release()
        await chat.settle()
        assert notices.NEW_SESSION in chat.channel.texts
        await chat.say("@Clawia one", **JUN)
    async with serving(agent, store=store) as chat:
        await chat.say("@Clawia two", **JUN)
    assert agent.turns[1].session_id == agent.turns[2].session_id


async def test_a_new_that_fails_does_not_bring_back_a_session_that_a_block_has_ended():
    async with serving(agent := HeldOnce()) as chat:
        await chat.say(f"@Clawia {WORD}", **MARA)
        agent.erasing = erasing = Held(TemporaryError("the database is down"))
        await chat.emit("@Clawia /new", **BOSS_IN_ROOM)
        await erasing.begun.wait()
        await chat.say("/block mara", wait=False, **BOSS)
        erasing.release()
        await chat.settle()
        assert notices.COMMAND_FAILED in chat.channel.texts
        await chat.say("@Clawia one", **JUN)
    assert agent.turns[1].session_id != agent.turns[0].session_id
    assert agent.history == {agent.turns[1].session_id: agent.turns[1].prompt}


async def test_forget_finds_a_session_that_a_block_failed_to_erase(tmp_path):
    async with serving(agent := HeldOnce(), harness(tmp_path)) as chat, operating(tmp_path, chat) as operator:
        await chat.say(f"@Clawia {WORD}", **MARA)
        agent.erasing = Held(RuntimeError("a bug"))
        agent.erasing.release()
        await chat.say("/block mara", **BOSS)
        assert WORD in str(agent.history)
        assert (await operator.forget(sender="mara")).failures == []
    assert agent.history == {}


async def test_a_block_ends_a_session_whose_taint_the_memory_store_has_dropped(monkeypatch):
    monkeypatch.setattr("router_core.stores.memory.MAX_TAINTS", 1)
    async with serving(agent := BySession()) as chat:
        await chat.say(f"@Clawia {WORD}", **MARA)
        await chat.say("elsewhere")
        await chat.say("/block mara", **BOSS)
        await chat.say("@Clawia one", **JUN)
    assert WORD not in str(agent.history)
    assert agent.turns[2].session_id != agent.turns[0].session_id
