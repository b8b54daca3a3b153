"""Random histories of batches, bursts, edits, deletes and restarts, through a whole router."""

import itertools
import random

import anyio
import pytest
from router_props import MENTION, ROOM, let_others_run

from router_core import Options
from router_core.stores.memory import MemoryStore
from router_core.testing import Harness

pytestmark = pytest.mark.anyio


class History:
    """A text is `@Clawia SENDER-MESSAGE-VERSION`."""

    def __init__(self, seed):
        self.dice, self.numbers = random.Random(seed), itertools.count()
        self.senders, self.versions, self.deleted = {}, {}, set()
        self.answered, self.decided, self.emitted, self.faults = [], [], 0, []
        #: For each deleted message: whether its answer had been sent by then.
        self.answered_before = {}
        self.go_on = anyio.Event()

    async def respond(self, turn):
        parts = [line.split()[1].split("-") for line in turn.message.content.splitlines()]
        self.faults += [part for part in parts if part[0] != turn.message.sender_id]
        await self.go_on.wait()
        return " ".join(f"{key}-{version}" for _, key, version in parts)

    async def emit(self, chat, key, **fields):
        text = f"@Clawia {self.senders[key]}-{key}-{self.versions[key]}"
        await chat.emit(text, sender_id=self.senders[key], **ROOM | fields)
        self.emitted += 1

    async def step(self, chat):
        dice, recent = self.dice, [key for key in self.senders if key not in self.deleted][-4:]
        match dice.choice(["say"] * 4 + ["edit", "delete", "wait", "answer", "breathe"]):
            case "say":
                key = str(next(self.numbers))
                self.senders[key], self.versions[key] = dice.choice("aab"), 0
                await self.emit(chat, key, id=key, batch_id=dice.choice([None, None, "x", "y"]))
            case "edit" if recent:
                self.versions[key := dice.choice(recent)] += 1
                await self.emit(chat, key, replaces=key)
            case "delete" if recent:
                key = dice.choice(recent)
                await let_others_run()
                await chat.delete(key, chat_id="room")
                await let_others_run()
                self.deleted.add(key)
                self.answered_before[key] = any(
                    key in keys_in(text) for text in self.answered + chat.channel.texts
                )
            case "wait":
                chat.clock.advance(dice.choice([1, 2, 5]))
            case "answer":
                self.go_on.set()
                self.go_on = anyio.Event()
            case _:
                await let_others_run()


def keys_in(reply):
    return [word.partition("-")[0] for word in reply.split()]


@pytest.mark.parametrize("seed", range(40))
async def test_each_request_is_answered_once_and_in_order_unless_it_is_deleted(seed):
    history, store = History(seed), MemoryStore()
    for is_last in (False, False, True):
        settings = {
            "when_busy": history.dice.choice(["collect", "queue"]),
            "quiet_seconds": history.dice.choice([0, 3]),
        }
        options = Options(drain_seconds=10 * is_last, **settings)
        async with Harness(*[history.respond] * 100, trigger=MENTION, store=store, options=options) as chat:
            for _ in range(30):
                await history.step(chat)
            await let_others_run()
            if is_last:
                history.go_on.set()
        history.answered += chat.channel.texts
        history.decided += [decision.id for decision in chat.decisions]

    answered = [key for text in history.answered for key in keys_in(text)]
    wanted = [key for key in history.senders if history.answered_before.get(key, True)]
    assert not history.faults
    assert len(history.decided) == len(set(history.decided)) == history.emitted
    for sender in "ab":
        assert [k for k in answered if history.senders[k] == sender] == [
            k for k in wanted if history.senders[k] == sender
        ]
