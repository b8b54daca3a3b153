"""Random histories of a router on SQLite, beside a model of what each chat should see.

A crash copies the store's files as they lie, and the next router opens the copy.
"""

import itertools
import shutil
import subprocess
import tempfile
from collections import deque
from pathlib import Path

import anyio
import attrs
import pytest
from anyio.from_thread import start_blocking_portal
from delivery_rig import Platform, Rig, status
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from channel_sdk import PermanentError, TemporaryError
from router_core import notices
from router_core.testing import FakeClock

# One test starts hundreds of routers, which a busy machine makes slow.
pytestmark = pytest.mark.timeout(600)

CHATS = ["a", "b"]
#: `slow` waits to be told to end; `acts` has a side effect first; `raises` fails.
KINDS = ["quick", "slow", "acts", "raises"]
#: Longer than any wait between two tries.
A_WHILE = 130
#: What the platform can do to a send, other than take it.
TROUBLES = {
    "throttle": TemporaryError("slow down", retry_after=30),
    "outage": OSError("reset"),
    "refusal": PermanentError("kicked"),
    "silence": anyio.sleep_forever,
}

chats = st.sampled_from(CHATS)


def pieces(message_id):
    return [f"{message_id} {word * 30}" for word in ("one", "two", "six")]


@attrs.define
class Turn:
    id: str
    kind: str
    tries: int = 0
    is_running: bool = False


@attrs.define
class Chat:
    """The model. A piece is (id of the message that it answers, text)."""

    turns: deque = attrs.Factory(deque)
    outbox: deque = attrs.Factory(deque)
    troubles: deque = attrs.Factory(deque)
    held_up_by: str | None = None
    failed: int = 0
    runs: list = attrs.Factory(list)
    tries: list = attrs.Factory(list)

    def work(self):
        while self.turns and not self.turns[0].is_running:
            self._begin(self.turns[0])
        while self.outbox and not self.held_up_by:
            self._try(*self.outbox[0])

    def end_turn(self, texts):
        turn = self.turns.popleft()
        self.outbox += [(turn.id, text) for text in texts]

    def crash(self):
        if self.held_up_by != "throttle":  # a `retry_after` is stored, and a plain backoff is not
            self.held_up_by = None
        for turn in self.turns:
            turn.is_running = False

    def _begin(self, turn):
        if turn.kind == "acts" and turn.tries:
            self.end_turn([notices.INTERRUPTED])
        elif turn.tries == 4:
            self.end_turn([notices.SET_ASIDE])
        else:
            turn.tries, turn.is_running = turn.tries + 1, True
            self.runs.append(turn.id)
            if turn.kind in ("quick", "raises"):
                self.end_turn(pieces(turn.id) if turn.kind == "quick" else [notices.AGENT_FAILED])

    def _try(self, message_id, text):
        self.tries.append((message_id, text))
        trouble = self.troubles.popleft() if self.troubles else None
        if trouble == "refusal":
            while self.outbox and self.outbox[0][0] == message_id:
                self.outbox.popleft()
                self.failed += 1
        elif trouble:
            self.held_up_by = trouble
        else:
            self.outbox.popleft()


def count_sleepers(clock):
    """Time may pass only once the router has begun each of its waits."""

    async def sleep(seconds):
        clock.sleepers += 1
        try:
            await FakeClock.sleep(clock, seconds)
        finally:
            clock.sleepers -= 1

    clock.sleepers, clock.sleep = 0, sleep
    return clock


@seed(4)
class Delivery(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp())
        self.numbers = itertools.count()
        self.model = {name: Chat() for name in CHATS}
        self.accepted, self.runs, self.endings = [], [], {}
        self.platform, self.elapsed = Platform(max_message_length=120), 0
        self.rig = Rig(self.folder / "router.db")
        self.loop = start_blocking_portal()
        self.portal = self.loop.__enter__()
        self.restart()

    def teardown(self):
        try:
            if self.running:
                self.running.__exit__(None, None, None)
        finally:
            self.loop.__exit__(None, None, None)
            shutil.rmtree(self.folder)

    async def respond(self, turn):
        message = turn.message
        if message.content == "acts":
            await turn.mark_side_effect()
        self.runs.append((message.chat_id, message.id, turn.id))
        if message.content == "raises":
            raise RuntimeError("no model")
        if message.content != "quick":
            self.endings[message.id] = anyio.Event()
            await self.endings[message.id].wait()
        return "\n".join(pieces(message.id))

    def emit(self, chat_id, message_id, kind):
        self.portal.call(lambda: self.chat.emit(kind, chat_id=chat_id, id=message_id))

    @precondition(lambda self: self.running)
    @rule(chat_id=chats, kind=st.sampled_from(KINDS))
    def accept(self, chat_id, kind):
        self.accepted.append((chat_id, message_id := f"m{next(self.numbers)}", kind))
        self.model[chat_id].turns.append(Turn(message_id, kind))
        self.emit(chat_id, message_id, kind)

    @precondition(lambda self: self.running and self.accepted)
    @rule(data=st.data())
    def deliver_again(self, data):
        self.emit(*data.draw(st.sampled_from(self.accepted)))

    @precondition(lambda self: self.running and any(chat.turns for chat in self.model.values()))
    @rule(data=st.data())
    def end_turn(self, data):
        chat = self.model[data.draw(st.sampled_from([name for name in CHATS if self.model[name].turns]))]
        self.portal.call(self.endings[message_id := chat.turns[0].id].set)
        chat.end_turn(pieces(message_id))

    @rule(chat_id=chats, after=st.integers(0, 2), trouble=st.sampled_from(["outage", "refusal", "silence"]))
    def fail(self, chat_id, after, trouble):
        self.model[chat_id].troubles += [None] * after + [trouble]
        self.platform.troubles[chat_id] += [None] * after + [TROUBLES[trouble]]

    @rule(chat_id=chats, after=st.integers(0, 2))
    def throttle(self, chat_id, after):
        self.fail(chat_id, after, "throttle")

    @precondition(lambda self: self.running and self.clock.sleepers)
    @rule()
    def let_time_pass(self):
        for chat in self.model.values():
            if chat.held_up_by != "silence":
                chat.held_up_by = None
        self.elapsed += A_WHILE
        self.portal.call(self.clock.advance, A_WHILE)

    @precondition(lambda self: self.running)
    @rule()
    def crash(self):
        remains = self.folder / f"{next(self.numbers)}.db"
        with self.rig.locked():  # so that no upkeep writes between the two copies
            for suffix in ("", "-wal"):
                subprocess.run(["cp", f"{self.rig.path}{suffix}", f"{remains}{suffix}"], check=True)
        self.running.__exit__(None, None, None)
        self.rig, self.running = Rig(remains), None
        for chat in self.model.values():
            chat.crash()

    @precondition(lambda self: not self.running)
    @rule()
    def restart(self):
        async def build():
            chat = self.rig.router(channel=self.platform, after=self.elapsed, send_retry_seconds=1e6)
            chat.router.set_agent(self.respond)
            return chat

        self.chat = self.portal.call(build)
        self.clock = count_sleepers(self.chat.clock)
        self.running = self.portal.wrap_async_context_manager(self.chat)
        self.running.__enter__()

    @precondition(lambda self: self.running and any(chat.turns for chat in self.model.values()))
    @rule(times=st.integers(2, 4))
    def crash_again_and_again(self, times):
        for _ in range(times):
            self.agrees_with_the_model()
            self.crash()
            self.restart()

    @precondition(lambda self: self.running)
    @invariant()
    def agrees_with_the_model(self):
        for chat in self.model.values():
            chat.work()
        self.portal.call(self.catch_up, self.expected())
        self.a_turn_keeps_its_id_and_a_piece_its_key()

    def a_turn_keeps_its_id_and_a_piece_its_key(self):
        ids = {(message_id, turn_id) for _, message_id, turn_id in self.runs}
        assert len(ids) == len(dict(ids)) == len({turn_id for _, turn_id in ids})
        for name, chat in self.model.items():
            keys = [key for chat_id, _, key in self.platform.tries if chat_id == name]
            assert len(set(zip(chat.tries, keys, strict=True))) == len(set(chat.tries)) == len(set(keys))

    def expected(self):
        model = self.model.values()
        return {
            "runs": [chat.runs for chat in model],
            "tries": [[text for _, text in chat.tries] for chat in model],
            "messages": 0,
            "turns": sum(len(chat.turns) for chat in model),
            "sends": sum(len(chat.outbox) for chat in model),
            "failed": sum(chat.failed for chat in model),
            "sleepers": sum(chat.held_up_by in ("throttle", "outage") for chat in model),
        }

    def observed(self):
        report = status(self.chat)
        return {
            "runs": [[run[1] for run in self.runs if run[0] == name] for name in CHATS],
            "tries": [
                [text for chat_id, text, _ in self.platform.tries if chat_id == name] for name in CHATS
            ],
            "messages": report.waiting_messages,
            "turns": report.waiting_turns,
            "sends": report.waiting_sends,
            "failed": report.failed_sends,
            "sleepers": self.clock.sleepers,
        }

    async def catch_up(self, expected):
        with anyio.move_on_after(20):
            while self.observed() != expected:
                await anyio.sleep(0.001)
        assert self.observed() == expected
        stored = [self.rig.jobs.count(kind) for kind in ("message", "turn", "send", "failed")]
        assert stored == [expected[queue] for queue in ("messages", "turns", "sends", "failed")]


TestDelivery = Delivery.TestCase
# Each failing history waits out its time limit, so shrinking one would take minutes.
TestDelivery.settings = settings(
    max_examples=40,
    stateful_step_count=40,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
