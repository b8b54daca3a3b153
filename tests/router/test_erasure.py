"""When the router has an agent erase what it keeps."""

import pytest
from operator_props import on_disk
from router_props import MENTION, ROOM, Held, Layer, context_of, with_roles

from channel_sdk import Allow, Quote, Stop, TemporaryError, hookimpl
from router_core import notices
from router_core.stores.memory import MemoryStore
from router_core.testing import Harness, ScriptedAgent

pytestmark = pytest.mark.anyio
BOSS = {"sender_id": "boss", "chat_id": "boss"}


class Remembering(ScriptedAgent):
    """Keeps each message as its turn ends, as an agent's history does."""

    def __init__(self, *script, failures=()):
        super().__init__(*script)
        self.kept, self.known_at_start, self.erasures, self.failures = [], [], 0, list(failures)

    @property
    def texts(self):
        return [message.content for _, message in self.kept]

    @hookimpl
    async def respond(self, turn):
        self.known_at_start = self.texts
        reply = await super().respond(turn)
        self.kept += [(turn.session_id, message) for message in (*turn.context, turn.message)]
        return reply

    @hookimpl
    async def forget_session(self, session_id):
        self._erase(lambda session, _: session == session_id)

    @hookimpl
    async def forget_senders(self, sender_ids):
        self._erase(lambda _, message: message.sender_id in sender_ids)

    def _erase(self, is_meant):
        self.erasures += 1
        if self.failures:
            raise self.failures.pop()
        self.kept = [entry for entry in self.kept if not is_meant(*entry)]


def serving(agent, **settings):
    chat = Harness(trigger=MENTION, **settings)
    chat.router.set_agent(agent)
    return chat if "user_permissions" in settings else with_roles(chat, admins=["boss"])


async def test_new_erases_its_own_session_only():
    async with serving(agent := Remembering()) as chat:
        await chat.say("my locker is 4417")
        await chat.say("elsewhere", chat_id="other")
        await chat.say("/new")
        assert agent.texts == ["elsewhere"]


@pytest.mark.parametrize(("command", "fields"), [("/new", {}), ("/block user", BOSS)])
async def test_what_a_running_turn_stores_afterwards_is_erased_too(command, fields):
    slow = Held()
    async with serving(agent := Remembering(slow.work)) as chat:
        await chat.say("my locker is 4417", wait=False)
        await slow.begun.wait()
        await chat.say(command, wait=False, **fields)
        slow.release()
        await chat.settle()
        assert (agent.texts, chat.channel.texts[-1]) == ([], "done")


async def test_a_block_has_erased_the_senders_words_when_it_is_confirmed_and_does_so_once():
    async with serving(agent := Remembering()) as chat:
        await chat.say("my locker is 4417", **ROOM)
        await chat.say("@Clawia hi", sender_id="other", **ROOM)
        await chat.say("/block user", wait=False, **BOSS)
        assert agent.texts == ["@Clawia hi"]
        for _ in range(5):
            await chat.say("let me in")
    assert agent.erasures == 1


async def test_a_blocked_senders_waiting_turn_does_not_run_and_others_talk_is_kept():
    slow = Held()
    async with serving(agent := Remembering(slow.work)) as chat:
        await chat.say("@Clawia slow", sender_id="other", wait=False, **ROOM)
        await chat.say("lunch at noon", sender_id="other", wait=False, **ROOM)
        await chat.say("@Clawia my locker is 4417", wait=False, **ROOM)
        await chat.say("/block user", wait=False, **BOSS)
        slow.release()
        await chat.settle()
        await chat.say("@Clawia when?", sender_id="other", **ROOM)
    assert (len(agent.turns), context_of(agent.turns[1])) == (2, ["lunch at noon"])
    assert (chat.turn_endings[1].result, chat.turn_endings[1].reason) == ("stopped", "its sender was blocked")


@pytest.mark.parametrize(
    ("verdict", "kept"),
    [(Allow(role="blocked"), []), (Stop("banned", is_block=True), []), (Stop("after hours"), ["secret"])],
)
async def test_any_layers_block_erases_and_a_plain_stop_does_not(verdict, kept):
    async with serving(agent := Remembering(), user_permissions=Layer(Allow(), verdict, Allow())) as chat:
        await chat.say("secret")
        await chat.say("again")
        await chat.say("hello", sender_id="other")
    assert agent.known_at_start == kept


async def test_no_turn_runs_until_a_blocked_senders_words_are_erased():
    async with serving(agent := Remembering()) as chat:
        await chat.say("secret")
        agent.failures = [TemporaryError("the store is failing")] * 10
        await chat.say("/block user", **BOSS)
        await chat.say("hello", sender_id="other")
        agent.failures.clear()
        await chat.say("again", sender_id="other")
    assert chat.channel.texts[2:] == [notices.AGENT_FAILED, "again"]
    assert agent.known_at_start == []


class WithBoth(Remembering):
    asked = ()

    @hookimpl
    async def forget(self, channel_id, sender_id, chat_id):
        self.asked += ((channel_id, sender_id, chat_id),)
        self._erase(lambda _, message: message.sender_id == sender_id)


class WithForget(WithBoth):
    forget_senders = None


@pytest.mark.parametrize(("kind", "asked"), [(WithForget, (("test", "user", None),)), (WithBoth, ())])
async def test_a_block_calls_forget_only_if_the_agent_has_no_forget_senders(kind, asked):
    async with serving(agent := kind()) as chat:
        await chat.say("my locker is 4417", **ROOM)
        await chat.say("@Clawia hi", sender_id="other", **ROOM)
        await chat.say("/block user", **BOSS)
    assert (agent.texts, agent.asked) == (["@Clawia hi"], asked)


class BySession(Remembering):
    forget_senders = None


@pytest.mark.parametrize("is_on_disk", [False, True])
async def test_a_block_ends_the_sessions_that_read_the_sender_if_the_agent_erases_no_less(
    tmp_path, is_on_disk
):
    settings = {"store": on_disk(tmp_path)} if is_on_disk else {}
    async with serving(agent := BySession(), **settings) as chat:
        await chat.say("my locker is 4417", **ROOM)
        await chat.say("@Clawia hi", sender_id="other", **ROOM)
        await chat.say(
            "true?", quoted=Quote("4417", "user", is_forward=True), sender_id="other", chat_id="dm"
        )
        await chat.say("@Clawia kept", sender_id="other", thread_id="b", **ROOM)
        await chat.say("/block user", **BOSS)
        assert agent.texts == ["@Clawia kept"]
        await chat.say("@Clawia since", sender_id="other", **ROOM)
        await chat.say("/block user", **BOSS)
    assert agent.texts == ["@Clawia kept", "@Clawia since"]
    assert agent.turns[-1].session_id != agent.turns[0].session_id


async def test_after_such_a_block_a_waiting_turn_is_in_the_new_session_and_a_running_one_leaves_nothing():
    slow = Held()
    async with serving(agent := BySession("noted", slow.work)) as chat:
        await chat.say("@Clawia my locker is 4417", **ROOM)
        await chat.say("@Clawia slow", sender_id="other", wait=False, **ROOM)
        await slow.begun.wait()
        await chat.say("@Clawia next", sender_id="other", wait=False, **ROOM)
        await chat.say("/block user", wait=False, **BOSS)
        slow.release()
        await chat.settle()
    assert (agent.known_at_start, agent.texts) == ([], ["@Clawia next"])


async def test_a_session_that_a_block_could_not_erase_is_out_of_use_and_is_erased_later():
    async with serving(agent := BySession()) as chat:
        await chat.say("@Clawia my locker is 4417", **ROOM)
        agent.failures = [TemporaryError("the store is failing")] * 10
        await chat.say("/block user", **BOSS)
        await chat.say("@Clawia one", sender_id="other", **ROOM)
        assert agent.turns[1].session_id != agent.turns[0].session_id
        agent.failures.clear()
        await chat.say("@Clawia two", sender_id="other", **ROOM)
    assert agent.texts == ["@Clawia one", "@Clawia two"]


async def test_the_memory_store_keeps_a_bounded_list_of_the_senders_that_sessions_have_read(monkeypatch):
    monkeypatch.setattr("router_core.stores.memory.MAX_READERS", 3)
    async with serving(BySession(), store=(store := MemoryStore())) as chat:
        for number in range(5):
            await chat.say("@Clawia hi", sender_id=f"sender-{number}", **ROOM)
    assert len(await store.read_values("router/test", "heard/", 0)) == 3


async def test_new_is_not_confirmed_unless_it_has_erased():
    async with serving(agent := Remembering(failures=[TemporaryError("the store is failing")])) as chat:
        for text in ("secret", "/new", "/new"):
            await chat.say(text)
    assert (chat.channel.texts[1:], agent.texts) == ([notices.COMMAND_FAILED, notices.NEW_SESSION], [])


async def test_a_block_from_another_process_holds_for_turns_that_already_wait():
    slow, store = Held(), MemoryStore()
    async with serving(agent := Remembering("noted", slow.work), store=store) as chat:
        await chat.say("@Clawia my locker is 4417", **ROOM)
        for sender in ("other", "user", "other"):
            await chat.say(f"@Clawia from {sender}", sender_id=sender, wait=False, **ROOM)
        await slow.begun.wait()
        await store.write_value("layer/roles", "role:new", '["test", "user", "blocked"]', None)
        await store.write_value("layer/roles", "version", '"new"', None)
        chat.clock.advance(1)
        slow.release()
    assert [turn.message.sender_id for turn in agent.turns] == ["user", "other", "other"]
    assert agent.known_at_start == ["@Clawia from other"]


async def test_a_broken_hook_is_logged_and_breaks_no_chat(caplog):
    async with serving(Remembering(failures=[RuntimeError("bug")])) as chat:
        await chat.say("/new")
        await chat.say("hello")
    assert chat.channel.texts == [notices.NEW_SESSION, "hello"]
    assert "failed in forget_session: RuntimeError: bug" in caplog.text
