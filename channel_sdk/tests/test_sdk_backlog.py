"""`Backlog` makes few commits, and its cursor never passes a message that is not stored."""

import anyio
import pytest

from channel_sdk import Backlog, InboundMessage, TemporaryError
from channel_sdk.hosting import emit_fault
from channel_sdk.testing import FakeHost

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


class FakeEmit:
    def __init__(self):
        self.commits, self.failures = [], 0

    async def __call__(self, *messages, values=None, ttl=None):
        if fault := emit_fault(messages, values, ttl):
            raise ValueError(fault)
        if self.failures:
            self.failures -= 1
            raise TemporaryError("the store is failing")
        self.commits.append(([int(message.id) for message in messages], values.get("cursor"), ttl))


async def add(backlog, *numbers, sender="ada"):
    for number in numbers:
        await backlog.add(InboundMessage("chat", sender, "hello", id=str(number)), {"cursor": number})


async def test_each_page_goes_with_its_own_cursor():
    async with Backlog(emit := FakeEmit(), FakeHost(), 60) as backlog:
        await add(backlog, *range(200))
        await backlog.add(None, {"cursor": 205})
    assert emit.commits == [([*range(100)], 99, 60), ([*range(100, 200)], 205, 60)]


async def test_nothing_makes_no_commit():
    async with Backlog(emit := FakeEmit(), FakeHost()) as backlog:
        await backlog.add(None)
    assert emit.commits == []


async def test_a_refused_message_costs_no_other(caplog):
    async with Backlog(emit := FakeEmit(), FakeHost()) as backlog:
        await add(backlog, 1)
        await add(backlog, 2, sender=7)
        await add(backlog, 3)
    assert emit.commits == [([1], 1, None), ([3], 3, None)]
    assert caplog.text.count("skipped an unreadable message") == 1


async def test_a_page_that_failed_is_not_passed_over():
    async with Backlog(emit := FakeEmit(), FakeHost()) as backlog:
        await add(backlog, 1, 2)
        emit.failures = 1
        with pytest.raises(TemporaryError):
            await backlog.flush()
        await add(backlog, 3)
    assert emit.commits == [([1, 2, 3], 3, None)]


async def test_what_was_read_before_an_error_is_emitted():
    async def catch_up():
        async with Backlog(emit, FakeHost()) as backlog:
            await add(backlog, 1, 2)
            raise ConnectionError

    emit = FakeEmit()
    with pytest.raises(ConnectionError):
        await catch_up()
    assert emit.commits == [([1, 2], 2, None)]


async def test_cancelling_waits_for_no_commit():
    with anyio.CancelScope() as scope:
        async with Backlog(emit := FakeEmit(), FakeHost()) as backlog:
            await add(backlog, 1)
            scope.cancel()
            await anyio.sleep_forever()
    assert emit.commits == []
