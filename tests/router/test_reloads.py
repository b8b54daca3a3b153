"""What becomes of work in hand, and of the old plugins, when settings change under a running router."""

import gc
import logging
import weakref

import anyio
import pytest
from router_props import STAGES, Held, Layer, code_in, hang, let_others_run

from channel_sdk import Allow, InboundMessage, hookimpl
from router_core import Router, notices
from router_core.testing import Harness, ScriptedAgent

pytestmark = pytest.mark.anyio


async def asking(turn):
    return "deleted" if await turn.confirm("Delete 3 files?") else "kept"


def config(**tables):
    channel = {"use": "pager", "trigger": {"allow_from": ["user"]}}
    usual = {"agents": {"main": {"use": "asker"}}, "channels": {"a": channel}}
    return (
        usual
        | tables
        | {"security": {"rate_limiter": [], "prompt_guardian": []} | tables.get("security", {})}
    )


async def say(pagers, content, chat_id="chat"):
    await pagers[0].receive(InboundMessage(chat_id=chat_id, sender_id="user", content=content))


@pytest.mark.parametrize(
    "change", [{"layers": {"confirm": {"expires_after": 77}}}, {"security": {"permission_gate": []}}], ids=str
)
async def test_a_reload_that_replaces_the_gate_ends_an_open_question_as_a_no(pagers, change):
    async with Router.from_config(config()) as router:
        await say(pagers, "clean up")
        await pagers[0].wait_for_sent(1)
        await router.reload(config(**change))
        await router.wait_idle()
    assert pagers[0].texts[1:] == [notices.QUESTION_ENDED, "kept"]


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"layers": {"confirm": {"timeout": 5}}},
        {"security": {"sanitizer": []}},
        {"agents": {"main": {"use": "asker", "timeout": 99}}},
        {"agents": {"other": {"use": "echo"}}},
    ],
    ids=str,
)
async def test_a_reload_that_keeps_the_gate_leaves_a_question_open(pagers, change):
    async with Router.from_config(config()) as router:
        await say(pagers, "clean up")
        [question] = await pagers[0].wait_for_sent(1)
        await router.reload(config(**change))
        await say(pagers, f"yes {code_in(question.text)}")
        await router.wait_idle()
    assert pagers[0].texts[1:] == ["deleted"]


async def test_a_setter_that_replaces_the_gate_ends_only_that_channels_questions():
    chat = Harness(asking, asking, permission_gate="confirm")
    other = chat.add_channel("other")
    async with chat:
        for channel_id, channel in (("test", chat.channel), ("other", other)):
            await chat.emit("clean up", channel_id=channel_id)
            await channel.wait_for_sent(1)
        chat.router.add_layer("new", "confirm")
        chat.router.set_permission_gate("new", channel_id="test")
        await chat.say(f"yes {code_in(other.texts[0])}", channel_id="other")
    assert (chat.channel.texts[1:], other.texts[1:]) == ([notices.QUESTION_ENDED, "kept"], ["deleted"])


@pytest.mark.parametrize(
    ("change", "running"),
    [({"timeout": 99}, 2), ({"greeting": "new"}, 2), ({"max_concurrent": 1}, 2), ({"max_concurrent": 3}, 3)],
    ids=str,
)
async def test_after_a_reload_running_turns_count_against_the_limit(pagers, change, running):
    agent = {"use": "asker", "max_concurrent": 2}
    async with Router.from_config(config(agents={"main": agent})) as router:
        await say(pagers, "hold", "1")
        await say(pagers, "hold", "2")
        await pagers[0].wait_for_sent(2)
        await say(pagers, "hold", "3")
        await router.reload(config(agents={"main": agent | change}))
        await say(pagers, "hold", "4")
        await pagers[0].wait_for_sent(running)
        for chat_id in "1234":
            await say(pagers, "/whoami", chat_id)
        await pagers[0].wait_for_sent(running + 4)
        await let_others_run()
        assert pagers[0].texts.count("holding") == running
        for chat_id in "4321":
            await say(pagers, "/stop", chat_id)


@pytest.mark.parametrize("is_same_object", [True, False])
async def test_after_a_setter_running_turns_count_against_the_limit(is_same_object):
    slow = Held()
    async with Harness(*[slow.work] * 4) as chat:
        chat.router.set_agent(chat.agent, max_concurrent=2)
        for chat_id in "123":
            await chat.say("hello", chat_id=chat_id, wait=False)
        await let_others_run()
        new = chat.agent if is_same_object else ScriptedAgent(slow.work, slow.work)
        chat.router.set_agent(new, max_concurrent=2, timeout=99)
        await chat.say("hello", chat_id="4", wait=False)
        await let_others_run()
        assert len({turn.id for turn in (*chat.agent.turns, *new.turns)}) == 2
        slow.release()
    assert chat.channel.texts == ["done"] * 4


@pytest.fixture
def no_collector():
    """A large model must not wait for a full collection, which a quiet router seldom has."""
    gc.disable()
    yield
    gc.enable()


class Plain:
    """A layer or an agent that keeps nothing of its calls."""

    def __init__(self, work=None):
        self._work = work

    async def _answer(self, usual):
        return await self._work(None) if self._work else usual


class PlainLayer(Plain):
    @hookimpl
    async def review(self):
        return await self._answer(Allow())


class PlainAgent(Plain):
    @hookimpl
    async def respond(self):
        return await self._answer("done")


def put(chat, plugin, timeout=10):
    """Put it in force, and return an event that is set when it is freed."""
    if isinstance(plugin, PlainAgent):
        chat.router.set_agent(plugin, timeout=timeout)
    else:
        chat.router.add_layer("plain", plugin, timeout=timeout)
        chat.router.set_prompt_guardian("plain")
    return when_freed(plugin)


def when_freed(plugin):
    weakref.finalize(plugin, (freed := anyio.Event()).set)
    return freed


async def wait_for(*events):
    with anyio.move_on_after(5):
        for event in events:
            await event.wait()
    assert all(event.is_set() for event in events), "a replaced object is still alive"


@pytest.mark.usefixtures("no_collector")
@pytest.mark.parametrize("setter", [*STAGES, "agent"])
async def test_objects_that_a_setter_has_replaced_are_freed(setter):
    freed = []
    async with Harness() as chat:
        for _ in range(10):
            freed.append(when_freed(plugin := PlainAgent() if setter == "agent" else Layer()))
            getattr(chat.router, f"set_{setter}")(plugin)
            await chat.say("hello")
        await wait_for(*freed[:-1])


async def fail(_):
    raise RuntimeError


async def wait_and_fail(_):
    await anyio.lowlevel.checkpoint()
    raise RuntimeError


@pytest.mark.usefixtures("no_collector")
@pytest.mark.parametrize("kind", [PlainLayer, PlainAgent])
@pytest.mark.parametrize("work", [fail, wait_and_fail, hang])
async def test_a_replaced_object_that_has_failed_is_freed(kind, work, monkeypatch):
    # Pytest would keep each log record, and so its traceback.
    monkeypatch.setattr(logging.root, "handlers", [logging.NullHandler()])
    async with Harness() as chat:
        freed = put(chat, kind(work), timeout=0.01)
        await chat.say("hello")
        put(chat, kind())
        await wait_for(freed)


@pytest.mark.usefixtures("no_collector")
@pytest.mark.parametrize(("kind", "result"), [(PlainLayer, Allow()), (PlainAgent, "done")])
async def test_a_replaced_object_is_freed_once_its_work_in_hand_ends(kind, result):
    slow = Held(result)
    async with Harness() as chat:
        freed = put(chat, kind(slow.work))
        await chat.emit("hello")
        await slow.begun.wait()
        put(chat, kind())
        slow.release()
        await wait_for(freed)
    assert chat.turn_endings[0].result == "replied"


async def test_a_reload_that_renames_a_channel_names_the_roles_that_it_leaves_behind(pagers, caplog):
    class Warned(logging.Handler):
        def emit(self, record):
            if "is not configured" in record.getMessage():
                warned.set()

    before, warned = config(layers={"roles": {"admins": {"a": ["user"]}}}), anyio.Event()
    logging.getLogger("router_core").addHandler(handler := Warned())
    try:
        async with Router.from_config(before) as router:
            await say(pagers, "/block eve")
            await router.wait_idle()
            await router.reload(config(channels={"b": before["channels"]["a"]}))
            await warned.wait()
    finally:
        logging.getLogger("router_core").removeHandler(handler)
    assert "channel 'a' is not configured, but the store has 1 " in caplog.text
