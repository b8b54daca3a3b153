"""How a router follows a store that shares channels out. The store is a fake, so that races can be staged."""

import anyio
import attrs
import pytest
from delivery_rig import LONG, PIECES, Platform, post, status, until

from channel_sdk import TemporaryError, hookimpl
from router_core import Options
from router_core.stores.memory import MemoryStore
from router_core.testing import Harness

pytestmark = pytest.mark.anyio


class SharedStore(MemoryStore):
    def __init__(self):
        super().__init__()
        self.lease = 1_000
        self.is_away = self.is_slow_to_release = False
        self.granted, self.elsewhere = set(), set()

    @hookimpl
    async def hold(self, channel_ids):
        if self.is_away:
            raise TemporaryError("away")
        holdings = await super().hold([name for name in channel_ids if name not in self.elsewhere])
        self.granted |= holdings.held.keys()
        return attrs.evolve(holdings, valid_for=self.lease)

    @hookimpl
    async def release(self, channel_id):
        await super().release(channel_id)
        self.granted.discard(channel_id)
        if self.is_slow_to_release:
            self.is_slow_to_release = False
            await until(lambda: channel_id in self.granted)


def router(store, *script):
    return Harness(*script, channel=Platform(), store=store, options=Options(drain_seconds=1_000))


async def test_a_node_stops_sending_when_its_lease_ends_and_goes_on_with_the_next():
    (store := SharedStore()).lease = 2
    async with router(store) as chat:
        chat.channel.troubles["chat"] += [None, TemporaryError("slow down", retry_after=30)]
        await chat.emit(LONG)
        await chat.clock.next_sleep()
        store.is_away = True
        await until(lambda: not status(chat).is_held)
        chat.clock.advance(30)
        await anyio.wait_all_tasks_blocked()
        assert (chat.channel.texts, chat.router.is_ready) == (PIECES[:1], False)
        store.is_away = False
        await chat.channel.wait_for_texts(*PIECES)


async def test_a_hand_over_finishes_the_send_in_hand_and_waits_for_no_retry():
    store, go_on = SharedStore(), anyio.Event()
    async with router(store) as chat:
        chat.channel.troubles["chat"].append(go_on.wait)
        chat.channel.troubles["throttled"].append(TemporaryError("slow down", retry_after=30))
        for chat_id in ("chat", "throttled"):
            await chat.router.send_response("test", chat_id, LONG)
        await chat.clock.next_sleep()
        store.elsewhere.add("test")
        await anyio.sleep(0.6)  # two of the router's looks at the store, in which it must not let go
        assert store.granted == {"test"}
        go_on.set()
        await until(lambda: not store.granted)
    assert len(await store.read_jobs("test")) == 6 - len(chat.channel.sent)
    assert chat.channel.texts[0] == PIECES[0]


async def test_a_channel_that_is_granted_again_as_it_leaves_is_released_again():
    store, go_on = SharedStore(), anyio.Event()

    async def slow(_turn):
        await go_on.wait()

    async def watch():
        await until(lambda: not store.is_slow_to_release)
        await until(lambda: len(chat.router.status()) == 1 and store.granted == {"test"})
        go_on.set()

    async with anyio.create_task_group() as tasks:
        (chat := router(store, slow)).add_channel("idle")
        async with chat:
            await chat.emit("keeps this node draining")
            await until(lambda: chat.agent.turns)
            store.is_slow_to_release = True
            tasks.start_soon(watch)
    assert store.granted == set()


@pytest.mark.parametrize("is_login_slow", [False, True])
async def test_a_channel_that_both_runs_and_takes_webhooks_starts_once(rig, is_login_slow):
    life, may_log_in = [], anyio.Event()

    class Both(Platform):
        @hookimpl
        async def start(self):
            life.append("start")
            if is_login_slow:
                await may_log_in.wait()

        @hookimpl
        async def run(self, emit):
            life.append("run")
            await super().run(emit)

        @hookimpl
        async def stop(self):
            life.append("stop")

    async with rig.router(channel=Both()) as chat:
        await until(lambda: life and status(chat).is_held)
        may_log_in.set()
        await chat.say("by run")
        assert await post(chat, "by webhook") == 200
        await chat.settle()
    assert (life, chat.channel.texts) == (["start", "run", "stop"], ["by run", "by webhook"])
