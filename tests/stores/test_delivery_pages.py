"""An adapter that emits a page of messages together with its cursor."""

from collections import Counter
from functools import partial

import anyio
import pytest
from delivery_rig import DAY

from channel_sdk import Allow, InboundMessage, Stop, hookimpl
from router_core import TriggerConfig
from router_core.stores.memory import MemoryStore
from router_core.testing import FakeChannel, Harness

pytestmark = pytest.mark.anyio


class Poller(FakeChannel):
    """It lets a test call `emit` as its `run` would."""

    def __init__(self):
        super().__init__()
        self._running = anyio.Event()

    @hookimpl
    async def run(self, emit):
        self._emit_page = emit
        self._running.set()
        await anyio.sleep_forever()

    async def page(self, *messages, **keywords):
        await self._running.wait()
        await self._emit_page(*messages, **keywords)


class WatchedStore(MemoryStore):
    """`pages` has the texts that each commit with a cursor accepted. Those commits wait for `go_on`."""

    def __init__(self):
        super().__init__()
        self.pages, self.begun, self.go_on = [], anyio.Event(), anyio.Event()

    @hookimpl
    async def commit(self, batch):
        if any(value.key == "cursor" for changes in batch for value in changes.values):
            self.pages.append([job.body["content"] for changes in batch for job in changes.add])
            self.begun.set()
            await self.go_on.wait()
        return await super().commit(batch)

    async def cursor(self, chat):
        return await self.read_value("channel/test", "cursor", chat.clock.now().timestamp())


def message(number, **fields):
    usual = {"id": str(number), "chat_id": "chat", "sender_id": "user", "content": f"m{number}"}
    return InboundMessage(**usual | fields)


def cursors(rig):
    return [value for _, key, value, *_ in rig.query("SELECT * FROM plugin_values") if key == "cursor"]


@pytest.fixture
async def store():
    (store := WatchedStore()).go_on.set()
    return store


@pytest.mark.parametrize("count", [0, 1, 3, 400])
async def test_a_page_and_its_cursor_are_one_commit(store, count):
    texts = [f"m{number}" for number in range(count)]
    async with Harness(channel=Poller(), store=store) as chat:
        await chat.channel.page(*map(message, range(count)), values={"cursor": 7})
        assert (store.pages, await store.cursor(chat)) == ([texts], "7")
    assert chat.channel.texts == texts


async def test_a_cursor_lasts_for_its_ttl(store):
    async with Harness(channel=Poller(), store=store) as chat:
        await chat.channel.page(message(1), values={"cursor": 1}, ttl=DAY)
        chat.clock.advance(DAY - 1)
        assert await store.cursor(chat) == "1"
        chat.clock.advance(2)
        assert await store.cursor(chat) is None


class Doorman:
    @hookimpl
    async def admit(self, message):
        return Stop("a stranger") if message.sender_id == "eve" else Allow()

    @hookimpl
    async def check_permission(self):
        return Allow()


async def test_duplicates_and_refused_messages_cost_neither_the_rest_of_a_page_nor_its_cursor(rig):
    async with rig.router(channel=Poller()) as chat:
        chat.router.set_trigger_config("test", TriggerConfig(allow_from=["user", "eve"]))
        chat.router.set_user_permissions(Doorman())
        await chat.channel.page(message(1), values={"cursor": 1})
        await chat.settle()
        strangers = message(3, sender_id="eve"), message(4, sender_id="bob")
        await chat.channel.page(
            message(1), message(2), *strangers, message(5), message(2), values={"cursor": 5}
        )
        assert cursors(rig) == ["5"]
        await chat.channel.page(message(5), values={"cursor": 6})
        assert cursors(rig) == ["6"]
        await chat.settle()
    assert chat.channel.texts == ["m1", "m2", "m5"]
    assert sorted((decision.message.id, decision.outcome) for decision in chat.decisions) == [
        *((number, outcome) for number in "12" for outcome in ("duplicate", "triggered")),
        ("3", "not_allowed"),
        ("4", "not_allowed"),
        ("5", "duplicate"),
        ("5", "triggered"),
    ]


@pytest.mark.parametrize(
    ("more", "keywords"),
    [
        (["not a message"], {}),
        ([message(2, chat_id="")], {}),
        ([message(2)] * 1_000, {}),
        ([], {"values": {"cursor": 1, "other": object()}}),
        ([], {"ttl": "a day"}),
    ],
)
async def test_a_call_with_anything_bad_in_it_stores_nothing(rig, more, keywords):
    async with rig.router(channel=Poller()) as chat:
        with pytest.raises(ValueError, match="channel 'test' emitted a bad message"):
            await chat.channel.page(message(1), *more, **{"values": {"cursor": 1}} | keywords)
        await chat.settle()
        assert (chat.decisions, rig.jobs, cursors(rig)) == ([], [], [])
        await chat.channel.page(message(1), values={"cursor": 1})
        await chat.settle()
    assert (chat.channel.texts, cursors(rig)) == (["m1"], ["1"])


async def test_a_page_that_is_cancelled_at_any_moment_is_stored_whole_or_not_at_all():
    results = set()
    for steps in range(15):
        (store := WatchedStore()).go_on.set()
        async with Harness(channel=Poller(), store=store, user_permissions=Doorman()) as chat:
            await chat.channel.page()
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(partial(chat.channel.page, *map(message, range(3)), values={"cursor": 3}))
                for _ in range(steps):
                    await anyio.lowlevel.checkpoint()
                tasks.cancel_scope.cancel()
        results.add((await store.cursor(chat), *chat.channel.texts))
    assert results == {(None,), ("3", "m0", "m1", "m2")}


async def test_a_page_that_is_cancelled_in_its_commit_is_answered_once():
    page = [message(1), message(2)]
    async with Harness(channel=Poller(), store=(store := WatchedStore())) as chat:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(partial(chat.channel.page, *page, values={"cursor": 2}))
            await store.begun.wait()
            tasks.cancel_scope.cancel()
        store.go_on.set()
        await chat.settle()
        assert (chat.channel.texts, await store.cursor(chat)) == (["m1", "m2"], "2")
        await chat.channel.page(*page, message(3), values={"cursor": 3})
    assert chat.channel.texts == ["m1", "m2", "m3"]


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("mode", ["all", "mention"])
async def test_a_long_backlog_for_one_chat_is_not_taken_for_a_flood(rig, on_disk, mode):
    async with rig.router(channel=Poller()) if on_disk else Harness(channel=Poller()) as chat:
        chat.router.set_trigger_config("test", TriggerConfig(mode=mode))
        for start in range(0, 3_000, 100):
            page = [message(number, is_group=True) for number in range(start, start + 100)]
            await chat.channel.page(*page, values={"cursor": start})
        await chat.settle()
    outcomes = Counter(decision.outcome for decision in chat.decisions)
    assert outcomes == {"triggered" if mode == "all" else "buffered": 3_000}
    assert [decision.message.id for decision in chat.decisions] == [str(number) for number in range(3_000)]


async def test_a_backlog_is_not_taken_for_a_flood_where_the_agent_is_slower_than_the_stages():
    async def unhurried(_):
        for _ in range(20):
            await anyio.lowlevel.checkpoint()

    async with Harness(channel=Poller()) as chat:
        chat.router.set_agent(unhurried)
        for start in range(0, 2_000, 100):
            await chat.channel.page(*map(message, range(start, start + 100)), values={"cursor": start})
        await chat.settle()
    assert Counter(decision.outcome for decision in chat.decisions) == {"triggered": 2_000}
