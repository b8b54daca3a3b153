"""A try is on record before the agent is asked, and costs no commit where the turn can begin at once."""

import pytest
from router_props import Held, SlowStore, let_others_run

from router_core.testing import Harness

pytestmark = pytest.mark.anyio


class CountingStore(SlowStore):
    """The first commit of a turn is slow. `tries` has each count that was stored, by the message's text."""

    def __init__(self):
        super().__init__(self._note)
        self.tries = {}

    def _note(self, changes):
        for job in changes.update:
            self.tries.setdefault(job.body["message"]["content"], []).append(job.body["tries"])
        return bool(changes.update)


async def test_a_turn_that_can_begin_is_stored_once_and_one_in_line_is_counted_when_its_time_comes():
    store, held = CountingStore(), Held()
    store.slow.release()
    async with Harness(held.work, store=store) as chat:
        await chat.say("first", wait=False)
        await held.begun.wait()
        await chat.say("second", wait=False)
        assert store.tries == {"first": [1], "second": [0]}
        held.release()
    assert store.tries == {"first": [1], "second": [0, 1]}


async def test_the_count_is_taken_back_if_the_place_has_gone_during_the_commit():
    store, held = CountingStore(), Held()
    chat = Harness(held.work, store=store)
    chat.add_channel("other")  # its commits do not wait for those of `test`
    async with chat:
        chat.router.set_agent(chat.agent, max_concurrent=1)
        await chat.emit("overtaken")
        await store.slow.begun.wait()
        await chat.emit("quicker", channel_id="other")
        await held.begun.wait()
        store.slow.release()
        await let_others_run()
        assert store.tries["overtaken"] == [1, 0]
        held.release()
    assert store.tries["overtaken"] == [1, 0, 1]
