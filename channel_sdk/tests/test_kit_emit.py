"""The kit's `emit` stores all or nothing, and refuses what the router's does."""

from contextlib import asynccontextmanager

import anyio
import pytest
from kit_plugins import SocketPager, SocketSuite

from channel_sdk import InboundMessage, hookimpl
from channel_sdk.hosting import MAX_EMITTED
from channel_sdk.testing import eventually

pytestmark = pytest.mark.anyio
GOOD = InboundMessage("chat", "ada", "hello")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@asynccontextmanager
async def emitting():
    offered = []

    class Lender(SocketPager):
        @hookimpl
        async def run(self, emit):
            offered.append(emit)

    suite = type("Suite", (SocketSuite,), {"plugin": Lender.module()})()
    async with suite.bench() as bench, bench.serving(wait=False):
        yield bench, (await eventually(lambda: offered, "`run` to be called"))[0]


@pytest.mark.parametrize("count", [0, 1, MAX_EMITTED])
async def test_messages_and_values_are_one_commit(count):
    async with emitting() as (bench, emit):
        await emit(*[GOOD] * count, values={"a": (1,), "b": 2}, ttl=10)
        assert len(bench.emitted) == count
        assert [(len(commit.messages), commit.ttl) for commit in bench.commits] == [(count, 10)]
        assert await bench.host.storage.items() == {"a": [1], "b": 2}
        bench.host.advance(10)
        assert await bench.host.storage.items() == {}


@pytest.mark.parametrize(
    ("messages", "options", "fault"),
    [
        ([GOOD] * MAX_EMITTED, {}, "at most 1,000 messages"),
        ([InboundMessage("chat", 7, "hello")], {}, "sender_id must be text"),
        ([[GOOD]], {}, "expected an InboundMessage"),
        ([], {"values": [("a", 1)]}, "must be a mapping"),
        ([], {"values": {"a": 1, 2: 1}}, "must be text"),
        ([], {"values": {"a": 1, "k" * 1_001: 1}}, "1,000 characters"),
        ([], {"values": {"a": 1, "b": {1}}}, "JSON values"),
        ([], {"values": {"a": 1, "b": "x" * 1_000_000}}, "1,000,000 bytes"),
        ([], {"ttl": "10"}, "number of seconds"),
    ],
)
async def test_a_bad_call_stores_nothing(messages, options, fault):
    async with emitting() as (bench, emit):
        with pytest.raises(ValueError, match=fault):
            await emit(GOOD, *messages, **{"values": {"a": 1}} | options)
        assert (bench.emitted, bench.commits, await bench.host.storage.items()) == ([], [], {})


async def test_values_wait_for_the_store():
    async with emitting() as (bench, emit), anyio.create_task_group() as tasks:
        bench.store = anyio.sleep_forever
        tasks.start_soon(lambda: emit(GOOD, values={"a": 1}))
        await bench.arrival("hello")
        assert await bench.host.storage.items() == {}
        tasks.cancel_scope.cancel()
