"""`forget`, and what agents keep: by session, or line by line."""

import shutil
from pathlib import Path

import pytest
from forget_props import JUN, MARA, WORD, BySession, harness
from operator_props import on_disk, operating, until
from router_props import MENTION, Held, let_others_run
from tool_props import Policy, calling

from channel_sdk import Quote, Stop, TemporaryError, hookimpl
from router_core.testing import Harness

pytestmark = pytest.mark.anyio


async def test_a_chats_sessions_go_with_its_threads_also_those_from_before_a_restart(tmp_path):
    agent = BySession()
    for is_first in (True, False):
        (chat := harness(tmp_path)).router.set_agent(agent)
        async with chat, operating(tmp_path, chat) as operator:
            if is_first:
                await chat.say("/new", thread_id="b", **MARA)
                for thread in (None, "a", "b"):
                    await chat.say(f"@Clawia {WORD}", thread_id=thread, **MARA)
                await chat.say("kept", sender_id="mara")
                continue
            assert (await operator.forget(chat="room")).erased["session"] == 3
            assert list(agent.history.values()) == ["kept"]
            assert (await operator.forget(chat="room")).erased == {}


async def test_an_agent_that_erases_only_sessions_loses_those_that_read_the_sender(tmp_path):
    (chat := harness(tmp_path)).router.set_agent(agent := BySession())
    async with chat, operating(tmp_path, chat) as operator:
        await chat.say(WORD, **MARA)
        await chat.say("@Clawia what was that?", **JUN)
        await chat.say(WORD, sender_id="mara", chat_id="dm-mara")
        await chat.say("kept", sender_id="jun", chat_id="dm-jun")
        report = await operator.forget(sender="mara")
    assert list(agent.history.values()) == ["kept"]
    assert "only whole sessions" in report.notes[0]


async def test_sessions_are_found_without_the_record_and_other_threads_keep_theirs(tmp_path):
    chat = Harness(store=on_disk(tmp_path), trigger=MENTION)
    chat.router.set_agent(agent := BySession())
    async with chat, operating(tmp_path, chat) as operator:
        await chat.say(WORD, thread_id="a", **MARA)
        await chat.say("@Clawia what was that?", thread_id="a", **JUN)
        await chat.say("@Clawia kept", thread_id="b", **JUN)
        await chat.say("true?", quoted=Quote(WORD, "mara", is_forward=True), sender_id="jun", chat_id="dm")
        await operator.store._store.call(
            "delete_records", {"channel_id": "test", "sender_id": None, "chat_id": None}
        )
        assert (await operator.forget(sender="mara")).erased == {"session": 2}
        assert [(WORD in text, "kept" in text) for text in agent.history.values()] == [(False, True)]
        await operator.forget(chat="room")
        assert list((await operator.store._values("test").items("heard/")).values()) == ["dm"]


async def test_an_agent_with_no_hook_gets_a_new_session_and_the_operator_is_told(tmp_path):
    policy = Policy(Stop("no"))
    for is_first in (True, False):
        chat = harness(tmp_path, "hi", calling(), tool_policy=policy)
        async with chat, operating(tmp_path, chat) as operator:
            if is_first:
                await chat.say(WORD, quoted=Quote("a page", is_forward=True))
                report = await operator.forget(sender="user")
                await chat.say("go")
                sessions = [turn.session_id for turn in chat.agent.turns]
            else:
                await chat.say("after a restart")
    assert sessions[0] != sessions[1] == chat.agent.turns[0].session_id
    assert policy.taints == [False]
    assert "out of use, but not erased" in report.notes[0]


class ByLine:
    """An agent that reads a chat's history when a turn begins, and writes it whole when that ends."""

    def __init__(self):
        self.history, self.read, self.turn, self.erasing = {}, [], Held(), Held()

    @hookimpl
    async def respond(self, turn):
        message = turn.message
        self.read.append(earlier := self.history.get(message.chat_id, []))
        if "slowly" in message.content:
            await self.turn.work(turn)
        self.history[message.chat_id] = [*earlier, (message.sender_id, message.content)]
        return "noted"

    async def _erase(self, sender_ids):
        await self.erasing.work(None)
        for chat_id, lines in self.history.items():
            self.history[chat_id] = [line for line in lines if line[0] not in sender_ids]


class WithForget(ByLine):
    @hookimpl
    async def forget(self, sender_id):
        await self._erase({sender_id})


class WithForgetSenders(ByLine):
    @hookimpl
    async def forget_senders(self, sender_ids):
        await self._erase(sender_ids)


@pytest.mark.parametrize("kind", [WithForget, WithForgetSenders])
async def test_a_turn_that_has_read_the_words_in_its_history_cannot_write_them_back(tmp_path, kind):
    (chat := harness(tmp_path)).router.set_agent(agent := kind())
    async with chat, operating(tmp_path, chat) as operator:
        await chat.say(f"@Clawia {WORD}", **MARA)
        await chat.say("@Clawia slowly", wait=False, **JUN)
        await agent.turn.begun.wait()
        await chat.say("@Clawia next", wait=False, **JUN)
        order = await operator.order(sender="mara")
        await agent.erasing.begun.wait()
        agent.erasing.release()
        for _ in range(3):  # time for the rest of its work
            await chat.say("talk", wait=False, **JUN)
        assert "mara" in [entry.get("sender") for entry in await operator.record()]
        agent.turn.release()
        await operator.result(order)
        await chat.settle()
    assert WORD not in str([agent.history, agent.read[-1]])
    assert chat.channel.texts == ["noted"] * 3


@pytest.mark.parametrize("kind", [WithForget, WithForgetSenders])
async def test_no_turn_begins_while_the_agent_erases(tmp_path, kind):
    (chat := harness(tmp_path)).router.set_agent(agent := kind())
    async with chat, operating(tmp_path, chat) as operator:
        await chat.say(f"@Clawia {WORD}", **MARA)
        order = await operator.order(sender="mara")
        await agent.erasing.begun.wait()
        await chat.say("@Clawia next", wait=False, **JUN)
        await let_others_run()
        agent.erasing.release()
        await operator.result(order)
        await chat.settle()
    assert agent.read == [[], []]


async def test_a_turn_in_a_chat_that_never_read_the_sender_holds_nothing_up(tmp_path):
    (chat := harness(tmp_path)).router.set_agent(agent := WithForget())
    agent.erasing.release()
    async with chat, operating(tmp_path, chat) as operator:
        await chat.say(f"@Clawia {WORD}", **MARA)
        await chat.say("slowly", wait=False)
        await agent.turn.begun.wait()
        assert (await operator.forget(sender="mara")).failures == []
        agent.turn.release()
        await chat.settle()
    assert chat.channel.texts == ["noted"] * 2


class Flaky(BySession):
    is_down = True

    @hookimpl
    async def forget_session(self, session_id):
        if self.is_down:
            raise TemporaryError("the database is down")
        await super().forget_session(session_id)


async def test_a_session_that_format_1_did_not_list_is_found_again(tmp_path):
    async with Harness() as unlisted:
        await unlisted.say("hello", chat_id="idle")
    shutil.copy(Path(__file__).parents[1] / "stores/format_1_unfinished.sqlite", tmp_path / "router.db")
    (chat := harness(tmp_path)).router.set_agent(agent := Flaky())
    agent.history[unlisted.agent.turns[0].session_id] = WORD
    async with chat, operating(tmp_path, chat) as operator:
        assert (await operator.forget(chat="idle")).failures
        agent.is_down = False
        assert (await operator.forget(chat="idle")).failures == []
    assert WORD not in str(agent.history)


async def test_a_session_that_could_not_be_erased_is_found_again(tmp_path):
    (chat := harness(tmp_path)).router.set_agent(agent := Flaky())
    async with chat, operating(tmp_path, chat) as operator:
        agent.is_down = False
        await chat.say("/new")
        await chat.say(WORD)
        agent.is_down = True
        assert "the database is down" in (await operator.forget(sender="user")).failures[0]
        agent.is_down = False
        assert (await operator.forget(sender="user")).failures == []
    assert agent.history == {}


async def test_the_agent_that_a_reload_brings_meanwhile_is_asked(tmp_path):
    held = Held()
    async with harness(tmp_path, held.work) as chat, operating(tmp_path, chat) as operator:
        await chat.say(WORD, **MARA)
        await chat.say("@Clawia slowly", wait=False, **JUN)
        await held.begun.wait()
        order = await operator.order(sender="mara")
        await until(lambda: operator.store._values("test").items("session/"))
        chat.router.set_agent(agent := WithForget())
        agent.history = {"room": [("mara", WORD)]}
        agent.erasing.release()
        held.release()
        await operator.result(order)
    assert agent.history == {"room": []}
