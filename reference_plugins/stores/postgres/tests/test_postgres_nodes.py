"""Several nodes on one real database, and what happens when a node or the database fails."""

import asyncio
import logging
import traceback
from collections import Counter

import anyio
import psycopg
import pytest
from postgres_server import PASSWORD, cable_to

import channel_router_postgres as plugin
from channel_router_postgres import _client, _leases
from channel_sdk import Changes, FatalError, HoldLost, Job, Secret, TemporaryError
from channel_sdk.testing import FakeHost

pytestmark = pytest.mark.anyio

JOB = Job("1", "message", {"text": "hello"})
#: Saves a test from waiting out a lease.
EXPIRE = "UPDATE channel_router.nodes SET expires_at = now()"


async def held(node, channels="a"):
    return dict((await node.hold(list(channels))).held)


async def add(node, epoch, channel="a", **fields):
    [is_new] = await node.commit([Changes(channel, 0, epoch, add=[JOB], **fields)])
    return is_new


async def test_nodes_that_start_together_migrate_once(start_node, sql):
    await asyncio.gather(*(start_node() for _ in range(6)))
    assert sql("SELECT version FROM channel_router.store_format") == [(2,)]


async def test_a_newer_format_is_refused(start_node, sql):
    await start_node()
    sql("UPDATE channel_router.store_format SET version = 3")
    with pytest.raises(FatalError, match="format 3, from a newer"):
        await start_node()
    assert sql("SELECT version FROM channel_router.store_format") == [(3,)]


async def test_a_new_node_gets_its_share_only_once_it_is_released(start_node):
    old, new = await start_node(), await start_node()
    everything = await held(old, "abcd")
    assert await held(new, "abcd") == {}
    kept = await held(old, "abcd")
    leaving = everything.keys() - kept.keys()
    assert len(kept) == 2
    assert kept.items() <= everything.items()
    assert await held(new, "abcd") == {}
    for channel in leaving:
        assert await add(old, everything[channel], channel)
        await old.release(channel)
    assert await held(old, "abcd") == kept
    taken = await held(new, "abcd")
    assert taken.keys() == leaving
    assert [await new.take_jobs(channel, epoch, False) for channel, epoch in taken.items()] == [[JOB]] * 2


@pytest.mark.parametrize(
    ("configured", "loads"),
    [(["abcdefg"] * 3, [2, 2, 3]), (["abcd", "a", "e"], [1, 1, 3]), (["ab"] * 3, [0, 1, 1])],
)
async def test_shares_settle_evenly_among_those_that_have_the_channel(start_node, configured, loads):
    nodes = {await start_node(): channels for channels in configured}
    serving = {node: {} for node in nodes}
    history = []
    for _ in range(6):
        for node, channels in nodes.items():
            before, serving[node] = serving[node], await held(node, channels)
            assert serving[node].keys() <= set(channels)
            assert max(Counter(name for share in serving.values() for name in share).values()) == 1
            for channel in before.keys() - serving[node].keys():
                await node.release(channel)
        history.append(dict(serving))
    assert history[-1] == history[-2]
    assert sorted(map(len, serving.values())) == loads


async def test_a_release_that_is_cut_short_still_frees_the_channel(start_node):
    old, new = await start_node(), await start_node()
    await held(old)
    assert await held(new) == await held(old, "") == {}
    with anyio.CancelScope() as scope:
        scope.cancel()
        await old.release("a")
    await held(old, "")
    assert "a" in await held(new)


async def test_a_clean_stop_hands_over_at_once(start_node):
    old, new = await start_node(), await start_node()
    await held(old)
    assert await held(new) == {}
    await old.stop()
    assert "a" in await held(new)


async def test_a_silent_node_loses_its_channel_after_the_time_it_was_promised(start_node, monkeypatch):
    monkeypatch.setattr(_leases, "LEASE", 1.5)
    silent, other = await start_node(), await start_node()
    asked_at = anyio.current_time()
    holdings = await silent.hold(["a"])
    with anyio.fail_after(30):
        while not (taken := await held(other)):
            await anyio.sleep(0.05)
    assert anyio.current_time() >= asked_at + holdings.valid_for > asked_at
    with pytest.raises(HoldLost):
        await add(silent, holdings.held["a"], once=bytes(16))
    assert await other.take_jobs("a", taken["a"], False) == []
    assert await add(other, taken["a"], once=bytes(16))


async def test_hold_writes_only_when_a_renewal_is_due(start_node, sql, monkeypatch):
    monkeypatch.setattr(_leases, "LEASE", 100.0)
    monkeypatch.setattr(_leases, "RENEWAL_INTERVAL", 50.0)
    node = await start_node()
    first = await held(node)
    expiry = sql("SELECT expires_at FROM channel_router.nodes")
    await held(node)
    assert sql("SELECT expires_at FROM channel_router.nodes") == expiry
    sql(f"{EXPIRE} + interval '40s'")
    renewed = await node.hold(["a"])
    assert renewed.held == first
    assert renewed.valid_for > 50


async def test_a_node_frozen_in_mid_transaction_does_not_block_the_take_over(start_node, server, sql):
    frozen, other = await start_node(), await start_node()
    epoch = (await held(frozen))["a"]
    [(name,)] = sql("SELECT node FROM channel_router.leases")
    # What the server sees of such a node: a session that has passed the fence and says no more.
    with psycopg.connect(
        server.url(), application_name=name, options="-c search_path=channel_router"
    ) as stuck:
        assert stuck.execute("SELECT fence('a', %s)", [epoch]).fetchone() == (True,)
        sql(EXPIRE)
        assert (await held(other))["a"] != epoch
        with pytest.raises(psycopg.OperationalError):
            stuck.commit()
    with pytest.raises(HoldLost):
        await frozen.take_jobs("a", epoch, False)


async def test_a_lost_answer_ends_the_epoch_and_the_link_recovers(start_node, server, monkeypatch):
    monkeypatch.setattr(_leases, "LEASE", 100.0)
    async with cable_to(server) as cable:
        node = await start_node(server.url(port=cable.port))
        epoch = (await held(node))["a"]
        await node.commit([Changes("a", 0, epoch)])
        cable.answers.clear()
        # An established connection that waits, and a new one that does.
        failures = await asyncio.gather(
            add(node, epoch), held(node), node.read_value("s", "k", 0), return_exceptions=True
        )
        assert [isinstance(failure, TemporaryError) for failure in failures] == [True] * 3
        assert f"within {_client.TIMEOUT:.0f} s" in str(failures[0])
        cable.mend()
        with pytest.raises(HoldLost):
            await add(node, epoch)
        renewed = (await held(node))["a"]
        assert renewed != epoch
        assert await node.take_jobs("a", renewed, False) == [JOB]
        await node.stop()


async def test_a_link_that_goes_silent_is_given_up_in_time_to_keep_the_lease(start_node, server):
    async with cable_to(server) as cable:
        node = await start_node(server.url(port=cable.port))
        asked_at = anyio.current_time()
        first = await node.hold(["a"])
        cable.answers.clear()
        with pytest.raises(TemporaryError):
            await held(node)
        cable.mend()
        assert await held(node) == first.held
        assert anyio.current_time() < asked_at + first.valid_for
        await node.stop()


async def test_a_dead_nodes_locked_lease_does_not_hold_up_a_live_one(start_node, server, sql):
    dead, live = await start_node(), await start_node()
    epoch = (await held(dead))["a"]
    with psycopg.connect(server.url(), options="-c search_path=channel_router") as stranger:
        stranger.execute("SELECT fence('a', %s)", [epoch])
        sql(EXPIRE)
        holdings = await live.hold(["b"])
    assert "b" in holdings.held
    assert holdings.valid_for > _leases.LEASE - _leases.RENEWAL_TIMEOUT


async def test_nothing_is_acknowledged_while_the_database_is_away(start_node, server):
    node = await start_node()
    await node.take_jobs("a", (await held(node))["a"], False)
    await add(node, None)
    server.stop()
    try:
        for call in [lambda: add(node, None, once=bytes(16)), lambda: held(node)] * 2:
            with pytest.raises(TemporaryError, match="PostgreSQL"):
                await call()
    finally:
        server.start()
    assert await node.take_jobs("a", (await held(node))["a"], False) == [JOB]
    assert await add(node, None, once=bytes(16))


async def test_a_wrong_password_is_named_but_never_shown(start_node, server, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "psycopg")
    url, host = server.url().replace(PASSWORD, "wrong%40word"), FakeHost()
    with pytest.raises(TemporaryError, match="password authentication failed") as caught:
        await start_node(url)
    assert "wrong" not in str(caught.value) + caplog.text
    plugin.create(plugin.Config(Secret(url)), host)
    assert "wrong" not in host.redact("wrong@word")


@pytest.mark.parametrize(
    "form", ["", "{}", "postgresql://u:a@{}@db/x", "postgresql://u:{}/b@db/x", "x://u:{}@db"]
)
def test_a_bad_url_is_refused_without_being_quoted(form):
    url = Secret(form.format(PASSWORD))
    with pytest.raises(ValueError, match="must look like") as caught:
        plugin.Config(url)
    assert PASSWORD not in "".join(traceback.format_exception(caught.value))
