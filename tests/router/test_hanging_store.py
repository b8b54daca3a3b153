"""A store whose calls neither return nor raise."""

import logging

import anyio
import pytest

from channel_sdk import TemporaryError, hookimpl
from router_core.plugins import storage
from router_core.stores.memory import MemoryStore
from router_core.testing import Harness

pytestmark = pytest.mark.anyio


class HangingStore(MemoryStore):
    """The hooks in `hanging` wait until `go_on` is set."""

    def __init__(self):
        super().__init__()
        self.hanging, self.go_on = (), anyio.Event()

    async def _enter(self, hook):
        if hook in self.hanging:
            await self.go_on.wait()

    @hookimpl
    async def commit(self, batch):
        await self._enter("commit")
        return await super().commit(batch)

    @hookimpl
    async def hold(self, channel_ids):
        await self._enter("hold")
        return await super().hold(channel_ids)

    @hookimpl
    async def read_value(self, space, key, now):
        await self._enter("read_value")
        return await super().read_value(space, key, now)

    @hookimpl
    async def write_value(self, space, key, value, expires_at):
        await self._enter("write_value")
        await super().write_value(space, key, value, expires_at)


@pytest.fixture
async def complaint(monkeypatch):
    """An event that is set when the log says that a call is overdue."""
    monkeypatch.setattr(storage, "OVERDUE_AFTER", 0.05)
    logged, handler = anyio.Event(), logging.Handler(logging.ERROR)
    handler.emit = lambda record: "has had no answer" in record.getMessage() and logged.set()
    logging.root.addHandler(handler)
    yield logged
    logging.root.removeHandler(handler)


@pytest.mark.parametrize("hook", ["commit", "hold", "read_value", "write_value"])
async def test_an_overdue_call_shows_as_a_failing_store_until_it_returns(hook, complaint, caplog):
    cause = f"a call of `{hook}` has had no answer for 0.05 s"
    async with Harness(store=(store := HangingStore())) as chat, anyio.create_task_group() as tasks:
        assert chat.router.is_ready
        store.hanging = [hook]
        tasks.start_soon(chat.say, "hello")
        try:
            with anyio.fail_after(10):
                await complaint.wait()
            assert (chat.router.is_ready, chat.router.status()[0].store_error) == (False, cause)
        finally:
            store.go_on.set()
        await chat.say("again", chat_id="other")
        assert (chat.router.is_ready, chat.router.status()[0].store_error) == (True, None)
    assert caplog.text.count(f"the store is failing: {cause}") == 1
    assert sorted(chat.channel.texts) == ["again", "hello"]


async def test_a_programs_send_is_refused_while_a_call_is_overdue(complaint):
    async with Harness(store=(store := HangingStore())) as chat:
        store.hanging = ["commit", "hold"]
        try:
            with anyio.fail_after(10):
                await complaint.wait()
                with pytest.raises(TemporaryError, match="has had no answer"):
                    await chat.router.send_response("test", "chat", "hello")
        finally:
            store.go_on.set()
    assert chat.channel.sent == []


async def test_shutdown_does_not_wait_for_a_channel_that_cannot_read_its_jobs():
    class Unreadable(MemoryStore):
        @hookimpl
        async def take_jobs(self, channel_id, epoch, posted_only):
            if channel_id == "added":
                asked.set()
                raise TemporaryError("the disk is failing")
            return await super().take_jobs(channel_id, epoch, posted_only)

    asked = anyio.Event()
    with anyio.fail_after(20):
        async with Harness(store=Unreadable()) as chat:
            chat.add_channel("added")
            await asked.wait()
    assert chat.router.status() == []
