"""`forget`, as a running router carries it out."""

import random

import anyio
import pytest
from forget_props import JUN, MARA, SUBJECTS, WORD, BySession, harness
from operator_props import on_disk, operating, stored_bytes, until
from router_props import Held, Layer, context_of, with_roles

from channel_sdk import Allow, PermanentError, Quote, TemporaryError, hookimpl
from router_core import Options
from router_core.admin import load_setup
from router_core.testing import FakeChannel, Harness

pytestmark = pytest.mark.anyio


async def test_a_senders_talk_quotes_and_record_go_and_the_rest_stays(tmp_path):
    async with harness(tmp_path) as chat, operating(tmp_path, chat) as operator:
        await chat.say(f"@Clawia {WORD}", **MARA)
        await chat.say(WORD, **MARA)
        await chat.say(WORD, sender_id="mara", chat_id="elsewhere", is_group=True)
        await chat.say("what?", quoted=Quote(WORD, "mara"), **JUN)
        report = await operator.forget(sender="mara")
        assert [entry["sender"] for entry in await operator.record()] == ["jun"]
        await chat.say("@Clawia sum up", **JUN)
        assert WORD.encode() not in stored_bytes(tmp_path)
    assert report.erased == {"buffered message": 2, "session": 1, "record entry": 5}
    assert context_of(turn := chat.agent.turns[-1]) == ["what?"]
    assert WORD not in turn.prompt


@pytest.mark.parametrize("subject", SUBJECTS)
async def test_running_and_waiting_turns_and_unsent_replies_go(tmp_path, subject):
    held = Held()
    chat = harness(tmp_path, WORD, WORD, held.work)
    async with chat, operating(tmp_path, chat) as operator:
        chat.channel.failures.extend([PermanentError("no"), TemporaryError("later", retry_after=3_000)])
        for _ in range(4):
            await chat.say(f"@Clawia {WORD}", wait=False, **MARA)
        await held.begun.wait()
        await chat.clock.next_sleep()
        report = await operator.forget(**subject)
        await chat.settle()
        assert await operator.record() == []
        await chat.say("@Clawia again", **MARA)
        assert WORD.encode() not in stored_bytes(tmp_path)
    assert (report.erased["turn"], report.erased["unsent piece"]) == (2, 2)
    assert chat.channel.texts == ["@Clawia again"]


@pytest.mark.parametrize("subject", SUBJECTS)
async def test_messages_in_and_before_the_stages_go_with_an_outcome_each(tmp_path, subject):
    held = Held(Allow())
    chat = harness(tmp_path, prompt_guardian=Layer(held.work))
    async with chat, operating(tmp_path, chat) as operator:
        for fields in (MARA, MARA, MARA | {"batch_id": "album"}):
            await chat.emit(f"@Clawia {WORD}", **fields)
        await held.begun.wait()
        order = await operator.order(**subject)

        async def has_begun():
            return len(chat.decisions) == 2

        await until(has_begun)
        held.release()
        assert (await operator.result(order)).erased["waiting message"] == 3
        assert WORD.encode() not in stored_bytes(tmp_path)
    assert ([one.outcome for one in chat.decisions], chat.agent.turns) == (["ignored"] * 3, [])


async def test_anothers_turn_that_has_read_the_words_ends_first_and_is_answered(tmp_path):
    held = Held()
    (chat := harness(tmp_path)).router.set_agent(agent := BySession(held))
    async with chat, operating(tmp_path, chat) as operator:
        await chat.say(WORD, **MARA)
        await chat.say("@Clawia slowly", wait=False, **JUN)
        await held.begun.wait()
        await chat.say(f"@Clawia {WORD}", wait=False, **MARA)
        await chat.say("@Clawia next", quoted=Quote(WORD, "mara"), wait=False, **JUN)
        order = await operator.order(sender="mara")

        async def has_begun():
            return chat.turn_endings and await operator.store._values("test").items("session/")

        await until(has_begun)
        assert await operator.store.take_result("test", order) is None
        held.release()
        await operator.result(order)
        await chat.settle()
        assert WORD.encode() not in stored_bytes(tmp_path)
    assert chat.channel.texts == ["noted", "noted"]
    assert WORD not in str(agent.history)
    assert "next" in str(agent.history)


async def test_a_quote_that_was_filled_in_from_the_buffer_goes_too(tmp_path):
    held = Held(Allow())

    async def guard(message):
        return await held.work(None) if (message.sender_id, message.content) == ("jun", WORD) else Allow()

    chat = harness(tmp_path, prompt_guardian=Layer(guard))
    async with chat, operating(tmp_path, chat) as operator:
        await chat.say(WORD, id="m1", **MARA)
        await chat.emit("@Clawia what?", quoted=Quote("", id="m1"), **JUN)
        await held.begun.wait()
        await operator.forget(sender="mara")
        held.release()
        await chat.settle()
    assert WORD not in chat.agent.turns[0].prompt


async def test_anothers_album_stays_whole(tmp_path):
    async with harness(tmp_path) as chat, operating(tmp_path, chat) as operator:
        await chat.emit("@Clawia one", batch_id="album", **JUN)
        await operator.forget(sender="mara")
        await chat.emit("two", batch_id="album", **JUN)
        await chat.clock.next_sleep()
        chat.clock.advance(3)
        await chat.settle()
    assert [turn.message.content.split() for turn in chat.agent.turns] == [["@Clawia", "one", "two"]]


@pytest.mark.parametrize("subject", SUBJECTS)
async def test_a_question_that_failed_in_the_approvers_chat_goes_also_after_a_restart(tmp_path, subject):
    class Gate(Layer):
        @hookimpl
        async def ask_confirmation(self, question, post):
            await post(question, chat_id="approvers")
            return False

    async def asking(turn):
        chat.channel.failures.append(PermanentError("not a member"))
        await turn.confirm(f"Look up {WORD}?")

    async with harness(tmp_path, asking, permission_gate=Gate()) as chat:
        await chat.say(f"@Clawia {WORD}", **MARA)
    async with harness(tmp_path) as chat, operating(tmp_path, chat) as operator:
        assert (await operator.forget(**subject)).erased.get("unsent piece") == 1
        assert WORD.encode() not in stored_bytes(tmp_path)


async def test_the_operators_own_failed_send_goes_with_the_sender_operator(tmp_path):
    async with harness(tmp_path) as chat, operating(tmp_path, chat) as operator:
        chat.channel.failures.append(PermanentError("no such chat"))
        await operator.send(WORD)
        assert "unsent piece" not in (await operator.forget(sender="mara")).erased
        await operator.forget(sender="operator")
        assert WORD.encode() not in stored_bytes(tmp_path)


async def test_after_two_orders_at_once_the_session_is_the_stored_one(tmp_path):
    agent = BySession()
    for is_first in (True, False):
        (chat := harness(tmp_path)).router.set_agent(agent)
        async with chat, operating(tmp_path, chat) as operator:
            if is_first:
                await chat.say(WORD)
                for order in [await operator.order(chat="chat") for _ in range(2)]:
                    await operator.result(order)
            await chat.say("later")
    assert list(agent.history.values()) == ["laterlater"]


async def test_with_no_router_anothers_waiting_turn_moves_to_the_new_session(tmp_path):
    held = Held()
    async with Harness(held.work, store=on_disk(tmp_path), options=Options(drain_seconds=0)) as chat:
        await chat.say(WORD, wait=False, **MARA)
        await held.begun.wait()
        await chat.say("next", wait=False, **JUN)
    old = chat.agent.turns[0].session_id
    setup = load_setup({"agents": {"main": {"use": "echo"}}, "channels": {"test": {"use": "console"}}})
    async with operating(tmp_path) as operator:
        await operator.store.forget(setup, "test", await operator.order(sender="mara"))
    async with Harness(store=on_disk(tmp_path)) as chat:
        await chat.settle()
    assert [turn.session_id != old for turn in chat.agent.turns] == [True]


async def test_an_order_that_a_router_finds_at_its_start_comes_before_the_work(tmp_path):
    held = Held()
    async with Harness(held.work, store=on_disk(tmp_path), options=Options(drain_seconds=0)) as chat:
        await chat.say(WORD, wait=False)
        await held.begun.wait()
    async with operating(tmp_path) as operator:
        order = await operator.order(sender="user")
    async with harness(tmp_path) as chat, operating(tmp_path, chat) as operator:
        assert (await operator.result(order)).erased["turn"] == 1
    assert (chat.agent.turns, chat.channel.sent) == ([], [])


class Keeper(FakeChannel):
    """As a channel or a layer."""

    def __init__(self, answer):
        super().__init__()
        self.asked, self._answer = [], answer

    @hookimpl
    async def forget(self, channel_id, sender_id, chat_id):
        self.asked.append((channel_id, sender_id, chat_id))
        return self._answer


class Failing(Layer):
    @hookimpl
    async def forget(self):
        raise RuntimeError(WORD)


async def test_plugins_say_what_they_erased_and_one_that_fails_stops_no_other(tmp_path):
    chat = harness(tmp_path, channel=(own := Keeper("erased 2 routes")), sanitizer=Failing())
    other = chat.add_channel("other", Keeper("never asked"))
    async with chat, operating(tmp_path, chat) as operator:
        await chat.say("hello", **MARA)
        report = await operator.forget(sender="mara")
        assert await operator.record() == []
    assert (own.asked, other.asked) == ([("test", "mara", None)], [])
    assert report.notes == ["channel 'test': erased 2 routes"]
    [failure] = report.failures
    assert failure.endswith("raised RuntimeError")


async def test_a_value_that_has_expired_leaves_no_text_either(tmp_path, pagers):
    (chat := harness(tmp_path)).router.add_channel("pager", "pager")
    async with chat, operating(tmp_path, chat) as operator:
        await chat.say("hello")
        await chat.router.send_response("pager", "dm", "is it up?")
        await chat.settle()
        await pagers[0].host.storage.set("history", WORD, ttl=1)
        chat.clock.advance(2)
        await operator.forget(sender="user")
        assert WORD.encode() not in stored_bytes(tmp_path)


async def test_a_block_stays(tmp_path):
    chat = with_roles(harness(tmp_path), admins=["root"])
    async with chat, operating(tmp_path, chat) as operator:
        await chat.say("/block mara", sender_id="root")
        await operator.forget(sender="mara")
        assert (await chat.say("@Clawia hi", **MARA)).outcome in ("blocked", "not_allowed")


@pytest.mark.parametrize("seed", range(4))
async def test_amid_traffic_no_file_keeps_the_words_and_nobody_else_loses_a_reply(tmp_path, seed):
    chance, others = random.Random(seed), []

    async def dawdle(_):
        for _ in range(chance.randrange(30)):
            await anyio.lowlevel.checkpoint()
        return Allow()

    async def answer(turn):
        await dawdle(turn)
        return turn.message.content

    async def talk(count, senders):
        for _ in range(count):
            sender, is_request = chance.choice(senders), chance.random() < 0.3
            word = WORD if sender == "mara" else f"n{len(others)}"
            text = f"{'@Clawia ' * is_request}{word} {'x' * chance.randrange(400)}".strip()
            others.append(text if is_request and sender != "mara" else None)
            place = {"chat_id": f"room{chance.randrange(4)}", "thread_id": chance.choice([None, "t"])}
            await chat.emit(text, sender_id=sender, is_group=True, **place)

    chat = harness(tmp_path, prompt_guardian=Layer(dawdle))
    chat.router.set_agent(answer)
    async with chat, operating(tmp_path, chat) as operator:
        await talk(300, ["mara", "jun", "ida"])
        order = await operator.order(sender="mara")
        while not (report := await operator.store.take_result("test", order)):
            await talk(5, ["jun", "ida"])
        await chat.settle()
        assert (report.failures, WORD.encode() in stored_bytes(tmp_path)) == ([], False)
    assert sorted(text for text in chat.channel.texts if WORD not in text) == sorted(filter(None, others))
