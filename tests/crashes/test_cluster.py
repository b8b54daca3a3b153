"""Three real processes on a real PostgreSQL, under load, with the default leases."""

import signal
from collections import Counter
from contextlib import AsyncExitStack

import anyio
import attrs
import psycopg
import pytest
from crash_platform import until
from postgres_server import cable_to

from router_core import notices

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(300)]

CHANNELS = ["plain1", "plain2", "plain3", "keyed1", "hook1", "hook2"]
#: Seconds from an owner's fault to the next owner's first send.
TAKE_OVER = 5
REFUSED = {"id": "refused", "chat_id": "outage", "sender_id": "mara", "content": "hello"}


@attrs.frozen
class Cluster:
    nodes: list
    cables: list
    platform: object
    url: str

    def held_by(self, node):
        return [channel for channel, pid in self.platform.senders.items() if pid == node.pid]

    def owner(self, channel):
        return next(node for node in self.nodes if channel in self.held_by(node))

    def query(self, statement):
        with psycopg.connect(self.url, options="-c search_path=channel_router") as connection:
            return connection.execute(statement).fetchall()

    async def shares_evenly(self):
        """Wait until every running node is sending in its share of the channels."""
        running = [node.pid for node in self.nodes if node.is_alive]
        even = dict.fromkeys(running, len(CHANNELS) // len(running))
        self.platform.senders.clear()
        await until(lambda: Counter(self.platform.senders.values()) == even, "even shares")
        sends = self.platform.sends
        await until(lambda: self.platform.sends > sends + 100, "more sends")

    async def takes_over(self, victim, fault):
        channels, began = self.held_by(victim), anyio.current_time()
        assert channels
        fault()
        await until(lambda: not self.held_by(victim), "the take-over")
        print(f"{channels} were taken over in {(seconds := anyio.current_time() - began):.1f} s")
        assert seconds < TAKE_OVER
        return channels

    async def finish(self, *, may_repeat):
        """Nothing is lost or out of order, and each chat of `may_repeat` has one repeat at most."""
        await self.platform.all_answered()
        for node in self.nodes:
            if node.is_alive:
                await node.stop()
        for (channel, chat), repeats in self.platform.audit().items():
            assert len(repeats) <= (channel in may_repeat and "keyed" not in channel), (channel, chat)
        assert self.query("SELECT kind FROM jobs") == []


@pytest.fixture
async def cluster(database, server, fleet, platform):
    async with AsyncExitStack() as stack:
        cables = [await stack.enter_async_context(cable_to(server)) for _ in range(3)]
        for cable in cables:
            url = database.replace(f":{server.port}/", f":{cable.port}/")
            fleet.add(CHANNELS, store={"use": "postgres", "url": url})
        async with anyio.create_task_group() as tasks:  # together, so that they race to make the tables
            for node in fleet.nodes:
                tasks.start_soon(node.start)
        platform.latency = 0.02
        platform.keep_talking(CHANNELS, chats=3)
        fleet.deliver_webhooks()
        await (cluster := Cluster(fleet.nodes, cables, platform, database)).shares_evenly()
        yield cluster


async def test_an_owner_is_killed(cluster):
    victim = cluster.owner("hook1")
    channels = await cluster.takes_over(victim, victim.process.kill)
    await cluster.shares_evenly()
    await cluster.finish(may_repeat=channels)


async def test_an_owner_is_frozen_past_its_lease_and_goes_on(cluster):
    victim = cluster.owner("plain1")
    channels = await cluster.takes_over(victim, lambda: victim.process.send_signal(signal.SIGSTOP))
    victim.process.send_signal(signal.SIGCONT)
    await cluster.shares_evenly()
    await cluster.finish(may_repeat=channels)


async def test_an_owner_is_cut_off_from_the_database(cluster, platform):
    victim = cluster.owner("hook2")
    cable = cluster.cables[cluster.nodes.index(victim)]
    shown = {where: len(chat.shown) for where, chat in platform.chats.items()}
    channels = await cluster.takes_over(victim, cable.cut)
    await victim.readiness_becomes(503)
    assert await victim.post("hook2", REFUSED) == 503
    for where, chat in platform.chats.items():
        assert sum(piece.pid == victim.pid for piece in chat.shown[shown[where] :]) <= 1, "it went on sending"
    cable.mend()
    await victim.readiness_becomes(200)
    await cluster.shares_evenly()
    await cluster.finish(may_repeat=channels)


@pytest.mark.parametrize(("mode", "outlasts_leases"), [("fast", False), ("immediate", True)])
async def test_the_database_restarts(cluster, server, platform, mode, outlasts_leases):
    await anyio.to_thread.run_sync(server.stop, mode)
    for node in cluster.nodes:
        await node.readiness_becomes(503)
    platform.say("plain1", "late")
    for node in cluster.nodes:
        assert await node.post("hook1", REFUSED) == 503
    for channel in CHANNELS if outlasts_leases else ():
        await cluster.owner(channel).lets_go_of(channel)
    assert not platform.chats["plain1", "late"].acknowledged
    await anyio.to_thread.run_sync(server.start)
    for node in cluster.nodes:
        await node.readiness_becomes(200)
    await cluster.shares_evenly()
    await cluster.finish(may_repeat=CHANNELS)


async def test_a_rolling_restart_repeats_and_interrupts_nothing(cluster, platform):
    for node in cluster.nodes:
        await node.stop()
        assert cluster.query("SELECT count(*) FROM nodes") == [(2,)], "its leases were left to run out"
        await cluster.shares_evenly()
        await node.start()
        await cluster.shares_evenly()
    await cluster.finish(may_repeat=[])
    assert not any(notices.INTERRUPTED in chat.gists for chat in platform.chats.values())
