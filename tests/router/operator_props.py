"""A harness on SQLite, and what the operator's subcommands do beside it."""

import time
from contextlib import asynccontextmanager

import anyio

from router_core.admin import Environment, Request, Store, read_store
from router_core.testing import PATIENCE


def on_disk(folder):
    return {"use": "sqlite", "path": str(folder / "router.db")}


def stored_bytes(folder):
    """Closing a store's file in this process drops its locks, so read them last."""
    return b"".join(path.read_bytes() for path in folder.glob("router.db*"))


async def until(condition):
    """The router finds posted work by polling, so there is no event to wait on."""
    with anyio.fail_after(PATIENCE):
        while not (result := await condition()):
            await anyio.sleep(0.01)
    return result


class Operator:
    def __init__(self, store, chat):
        self.store, self._chat = store, chat

    async def queue(self, text, *, is_post, chat_id="room", thread_id=None, **more):
        message_id, _ = await self.store.queue(Request("test", chat_id, thread_id, text, is_post, **more))
        return message_id

    async def _decided(self, message_id, wait):
        async def decision():
            return next((one for one in self._chat.decisions if one.id == message_id), None)

        found = await until(decision)
        if wait:
            await self._chat.settle()
        return found

    async def send(self, text, **more):
        return await self._decided(await self.queue(text, is_post=True, **more), True)

    async def ask(self, text, wait=True, **more):
        return await self._decided(await self.queue(text, is_post=False, **more), wait)

    async def order(self, sender=None, chat=None):
        return await self.store.order_forget("test", sender, chat)

    async def result(self, order):
        return await until(lambda: self.store.take_result("test", order))

    async def forget(self, sender=None, chat=None):
        return await self.result(await self.order(sender, chat))

    async def record(self):
        return [entry for _, entry in reversed(await self.store.records(None, 10_000))]


@asynccontextmanager
async def operating(folder, chat=None):
    if chat:  # or what the router stores for an hour would have expired
        chat.clock.advance(max(time.time() - chat.clock.now().timestamp(), 0))
    (config := folder / "router.toml").write_text("")
    async with Store(read_store(config, Environment())[0]) as store:
        yield Operator(store, chat)
