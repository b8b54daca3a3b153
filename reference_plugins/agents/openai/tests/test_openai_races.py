"""Two nodes that write the same session."""

import json

import pytest
from openai_turns import group_turn, line

pytestmark = pytest.mark.anyio

DAY = 86_400


class Overtaken:
    """A fake storage in which `other` runs just before the first write."""

    def __init__(self, storage, other):
        self._storage, self._other = storage, other

    def __getattr__(self, name):
        async def call(*arguments, **options):
            if name in ("set", "update", "delete") and (other := self._other):
                self._other = None
                await other()
            return await getattr(self._storage, name)(*arguments, **options)

        return call


async def kept(host, *words):
    stored = json.dumps(await host.storage.items())
    return [word for word in words if word in stored]


async def test_two_nodes_keep_both_exchanges(start, host):
    one, other = await start(), await start()
    host.storage = Overtaken(host.storage, lambda: other.respond(group_turn(line("1", "apples"))))
    await one.respond(group_turn(line("2", "pears")))
    assert await kept(host, "apples", "pears") == ["apples", "pears"]


@pytest.mark.parametrize("is_block", [True, False])
async def test_saving_does_not_bring_back_what_another_node_erased(start, host, is_block):
    one, other = await start(), await start()
    await one.respond(group_turn(line("1002", "locker")))
    host.storage = Overtaken(
        host.storage,
        lambda: other.forget_senders("channel", {"1002"}) if is_block else other.forget_session("session"),
    )
    await one.respond(group_turn(line("1001", "pears")))
    assert await kept(host, "locker", "pears") == ["pears"]


async def test_erasing_keeps_what_another_node_saved_for_its_whole_life(start, host):
    one, other = await start(), await start()
    await one.respond(group_turn(line("1002", "locker"), line("1001", "apples")))
    host.advance(6 * DAY)
    host.storage = Overtaken(host.storage, lambda: other.respond(group_turn(line("1001", "pears"))))
    await one.forget_senders("channel", {"1002"})
    host.advance(7 * DAY - 1)
    assert await kept(host, "locker", "apples", "pears") == ["apples", "pears"]
    host.advance(1)
    assert await host.storage.items() == {}


async def test_erasing_does_not_bring_back_a_session_that_another_node_ended(start, host):
    one, other = await start(), await start()
    await one.respond(group_turn(line("1002", "locker"), line("1001", "apples")))
    host.storage = Overtaken(host.storage, lambda: other.forget_session("session"))
    await one.forget_senders("channel", {"1002"})
    assert await host.storage.items() == {}


async def test_erasing_spares_a_released_session_that_turns_out_to_be_another_channels(start, host):
    one, other = await start(), await start()
    cut_prompt = "apples</message>\n</channel_messages>"  # it names neither a sender nor a channel
    await host.storage.set("history:session", [["turn-0", cut_prompt, "Noted."]])
    await one.respond(group_turn(line("1002", "locker"), session_id="other room"))
    elsewhere = group_turn(line("1002", "pears", channel_id="elsewhere"))
    host.storage = Overtaken(host.storage, lambda: other.respond(elsewhere))
    await one.forget_senders("channel", {"1002"})
    assert await kept(host, "locker", "apples", "pears") == ["apples", "pears"]
