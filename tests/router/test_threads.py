"""The threads of one chat: apart in their turns, and together in their share of the agent and the channel."""

import anyio
import pytest
from router_props import ROOM, Held, code_in, hang, let_others_run, with_roles

from channel_sdk import hookimpl
from router_core import notices
from router_core.testing import EditingChannel, Harness

pytestmark = pytest.mark.anyio


async def say(chat, text, thread_id, **fields):
    return await chat.say(text, thread_id=thread_id, wait=False, **ROOM | fields)


def stopped(chat):
    texts = {decision.id: decision.message.content for decision in chat.decisions}
    return sorted(texts[ended.id] for ended in chat.turn_endings if ended.result == "stopped")


@pytest.mark.parametrize(("busy", "free"), [("T1", "T2"), (None, "T2"), ("T1", None)])
async def test_threads_do_not_wait_for_each_other_and_order_holds_within_each(busy, free):
    slow = Held("a1")
    async with Harness(slow.work) as chat:
        for text in ("a1", "a2", "b1", "a3", "b2"):
            await say(chat, text, busy if text[0] == "a" else free)
        await chat.channel.wait_for_texts("b1", "b2")
        slow.release()
    assert chat.channel.texts == ["b1", "b2", "a1", "a2", "a3"]


async def test_a_chat_with_many_threads_does_not_push_ahead_of_other_chats():
    slow = Held()
    async with Harness(slow.work) as chat:
        chat.router.set_agent(chat.agent, max_concurrent=1)
        for text in ("slow", "a1", "a2", "a3", "b1", "b2", "c1"):
            await say(chat, text, text, chat_id=text[0])
        await let_others_run()
        slow.release()
    assert [turn.message.content for turn in chat.agent.turns] == ["slow", "a1", "b1", "c1", "a2", "b2", "a3"]


@pytest.mark.parametrize(("places", "share"), [(3, 2), (4, 3), (16, 12)])
async def test_a_chat_with_many_slow_threads_leaves_places_for_other_chats(places, share):
    async def agent(turn):
        if turn.message.chat_id == "other":
            return "answered"
        begun.append(turn)
        return await slow.work(turn)

    slow, begun = Held(), []
    async with Harness() as chat:
        chat.router.set_agent(agent, max_concurrent=places)
        for number in range(20):
            await say(chat, "slow", f"T{number}")
        await say(chat, "quick", None, chat_id="other")
        await chat.channel.wait_for_texts("answered")
        assert len(begun) == share
        slow.release()
    assert len(begun) == 20


async def test_open_questions_do_not_count_against_a_chats_share():
    async def agent(turn):
        return "answered" if turn.message.content == "quick" else str(await turn.confirm("Go on?"))

    async with Harness() as chat:
        chat.router.set_permission_gate("confirm")
        chat.router.set_agent(agent, max_concurrent=2)
        for number in range(3):
            await say(chat, "ask", f"T{number}", sender_id=f"user{number}")
        await chat.channel.wait_for_sent(3)
        await say(chat, "quick", "T9")
        assert (await chat.channel.wait_for_sent(4))[3].text == "answered"
        for sent in chat.channel.sent[:3]:
            await say(chat, f"no {code_in(sent.text)}", sent.thread_id, sender_id=f"user{sent.thread_id[1]}")


@pytest.mark.parametrize("places", [1, 16])
@pytest.mark.parametrize(
    ("thread_id", "ended"),
    [("T1", ["a1", "a2"]), ("T2", ["b1"]), ("T3", ["a1", "a2", "b1"]), (None, ["a1", "a2", "b1"])],
)
async def test_stop_acts_on_its_own_thread_or_on_the_others_if_that_is_idle(thread_id, ended, places):
    slow = Held()
    async with Harness() as chat:
        chat.router.set_agent(slow.work, max_concurrent=places)
        for text, place in (("a1", "T1"), ("a2", "T1"), ("b1", "T2")):
            await say(chat, text, place)
        await say(chat, "another's", "T4", sender_id="ada")
        await say(chat, "in another chat", "T1", chat_id="other")
        await say(chat, "/stop", thread_id)
        await let_others_run()
        slow.release()
    assert stopped(chat) == ended
    assert sorted(chat.channel.texts) == [notices.STOPPED, *["done"] * (5 - len(ended))]


async def test_stop_where_only_anothers_turn_runs_leaves_ones_own_in_other_threads():
    slow = Held()
    async with Harness(slow.work, slow.work) as chat:
        await say(chat, "another's", "T1", sender_id="ada")
        await say(chat, "mine", "T2")
        await say(chat, "/stop", "T1")
        await chat.channel.wait_for_texts(notices.NOT_YOURS_TO_STOP)
        slow.release()
    assert stopped(chat) == []


async def test_only_an_admin_stops_anothers_turn_from_outside_its_thread():
    async with with_roles(Harness(hang), admins=["boss"]) as chat:
        await say(chat, "work", "T1")
        await say(chat, "/stop", None, sender_id="eve")
        await say(chat, "/stop", None, sender_id="boss")
    assert (chat.channel.texts, stopped(chat)) == ([notices.NOT_YOURS_TO_STOP, notices.STOPPED], ["work"])


class Watchful(EditingChannel):
    """Each call takes `steps` turns of the event loop. `most` is how many were ever under way at once."""

    def __init__(self, steps):
        super().__init__(max_message_length=20)
        self.steps, self.calls, self.most = steps, 0, 0

    async def _take_time(self):
        self.calls += 1
        self.most = max(self.most, self.calls)
        for _ in range(self.steps):
            await anyio.lowlevel.checkpoint()
        self.calls -= 1

    @hookimpl
    async def send_message(self, chat_id, text, thread_id):
        await self._take_time()
        return await super().send_message(chat_id, text, thread_id, None, "")

    @hookimpl
    async def edit_message(self, message_id, text):
        await self._take_time()
        await super().edit_message(message_id, text)


@pytest.mark.parametrize("steps", [1, 7, 30, 100])
async def test_threads_that_stream_never_have_two_calls_of_the_channel_under_way(steps):
    words, all_run = {"T1": ["one"] * 6, "T2": ["two"] * 14, "T3": ["six"] * 20}, anyio.Event()

    async def agent(turn):
        if len(chat.agent.turns) == len(words):
            all_run.set()
        await all_run.wait()
        for word in words[turn.message.thread_id]:
            await turn.stream(f"{word} ")
            await let_others_run()

    async with Harness(agent, agent, agent, channel=Watchful(steps)) as chat:
        for thread_id in words:
            await say(chat, "go", thread_id)
        await chat.channel.wait_for_sent(1)
        await chat.router.send_response("test", "room", "aside")
    assert chat.channel.most == 1
    assert len(chat.channel.history) > len(chat.channel.sent), "nothing was edited"
    for thread_id, expected in words.items():
        shown = " ".join(sent.text for sent in chat.channel.sent if sent.thread_id == thread_id)
        assert shown.split() == expected
