"""The real command on SQLite, killed without warning."""

import os
import random
import signal
import sqlite3
from collections import Counter
from contextlib import closing

import anyio
import pytest
from crash_platform import REPLY, until

from router_core import notices

pytestmark = pytest.mark.anyio

KILLS = int(os.environ.get("KILLS", "20"))


def jobs_left(tmp_path):
    with closing(sqlite3.connect(tmp_path / "node0/router.db")) as store:
        assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return store.execute("SELECT kind, body FROM jobs").fetchall()


@pytest.mark.timeout(120 + 20 * KILLS)
async def test_sigkill_under_load_loses_nothing_and_keeps_order(fleet, platform, tmp_path):
    chance = random.Random(4)
    node = fleet.add(channels := ["plain", "keyed", "hook"])
    platform.latency = 0.002
    platform.keep_talking(channels, chats=5)
    fleet.deliver_webhooks()
    start_up = 0
    for kill in range(KILLS):
        began, sends = anyio.current_time(), platform.sends
        node.launch()
        if kill % 5 == 4:  # about when it opens the store and reads its work back
            await anyio.sleep(start_up * chance.uniform(0.7, 1))
        else:
            await until(lambda: platform.sends > sends, "a first send")  # noqa: B023
            start_up = anyio.current_time() - began
            # Counted and not timed, or on a slow machine some turn would rightly be set aside.
            sends += chance.randrange(20, 400)
            await until(lambda: platform.sends > sends, "more sends")  # noqa: B023
            await anyio.sleep(chance.uniform(0, 0.01))
        await node.kill()
    await node.start()
    await platform.all_answered()
    await node.stop()

    repeated = platform.audit()
    for (channel, chat), repeats in repeated.items():
        by_restart = Counter(piece.process for piece in repeats)
        assert max(by_restart.values(), default=0) <= (0 if channel == "keyed" else 1), (channel, chat)
    assert jobs_left(tmp_path) == []
    repeats = sum(map(len, repeated.values()))
    print(f"{KILLS} kills, {platform.acknowledged:,} messages, none lost, {repeats} repeated pieces")
    assert repeats, "no kill met a send"
    assert platform.sends_of_a_known_key, "no kill met a send with a key"


async def test_a_turn_runs_again_under_its_id_with_its_context(fleet, platform):
    node = fleet.add(["plain"])
    platform.say("plain", "room", "the disk is full", is_group=True)
    asked = platform.say("plain", "room", "@Clawia wait", is_group=True)
    behind = platform.say("plain", "room", "@Clawia and then?", is_group=True)
    chat = platform.chats["plain", "room"]
    await node.start()
    await until(lambda: platform.runs and not chat.unacknowledged, "the turn")
    await node.kill()
    platform.go_on.set()
    await node.start()
    await until(lambda: behind["id"] in chat.answered, "both answers")
    await node.stop()

    first, second = platform.runs
    assert (second.turn, second.prompt) == (first.turn, first.prompt)
    assert "the disk is full" in second.prompt
    assert [(p.answers, p.gist) for p in chat.shown] == [(m["id"], g) for m in (asked, behind) for g in REPLY]


async def test_a_turn_never_runs_again_after_a_side_effect(fleet, platform):
    node = fleet.add(["plain"])
    platform.say("plain", "dm", "act and wait")
    platform.say("plain", "dm")
    await node.start()
    await until(lambda: platform.runs, "the side effect")
    await node.kill()
    platform.go_on.set()
    await node.start()
    await platform.all_answered()
    await node.stop()

    assert len(platform.runs) == 1
    assert platform.chats["plain", "dm"].gists == [notices.INTERRUPTED, *REPLY]


async def test_a_turn_that_kills_the_process_is_set_aside_after_four_tries(fleet, platform, tmp_path):
    node = fleet.add(["plain"])
    platform.say("plain", "dm", "die")
    platform.say("plain", "dm")  # it waits through every crash, which costs it no try
    for _ in range(4):
        node.launch()
        assert await node.ended() == -signal.SIGKILL
    await node.start()
    await platform.all_answered()
    await node.stop()

    assert [run.turn for run in platform.runs] == [platform.runs[0].turn] * 4
    assert platform.chats["plain", "dm"].gists == [notices.SET_ASIDE, *REPLY]
    assert jobs_left(tmp_path) == []


async def test_a_webhook_that_got_its_200_is_answered_once_after_the_restart(fleet, platform):
    node = fleet.add(["hook"])
    message = platform.say("hook", "dm", "wait")
    await node.start()
    assert await node.post("hook", message) == 200
    await node.kill()
    platform.go_on.set()
    await node.start()
    await platform.all_answered()
    assert await node.post("hook", message) == 200  # a platform may deliver it again all the same
    await node.stop()

    assert platform.chats["hook", "dm"].gists == REPLY
