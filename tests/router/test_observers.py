import contextlib
import threading

import anyio
import pytest
from router_props import Held, Layer, hang

from channel_sdk import Allow, Decision, InboundAttachment, SendEnded, TurnEnded, hookimpl
from channel_sdk.testing import eventually
from router_core import Options, StartError, TriggerConfig
from router_core.engine import observing
from router_core.testing import Harness

pytestmark = pytest.mark.anyio

QUICK = Options(drain_seconds=0)


class Audit:
    """`work` is called with each event first. `trail` has the events, the gaps and the end, in order."""

    def __init__(self, work=None):
        self.work, self.trail, self.offers = work, [], []

    @hookimpl
    async def on_event(self, event, time, record_text):
        if self.work:
            await self.work(event)
        self.trail.append(event)
        self.offers.append((time, record_text))

    @hookimpl
    async def on_missed(self, count):
        self.trail.append(count)

    @hookimpl
    async def stop(self):
        self.trail.append("stop")


def observed(*observers, timeout=60, **settings):
    chat = Harness(**settings)
    for number, observer in enumerate(observers):
        chat.router.add_observer(str(number), observer, timeout=timeout)
    return chat


def texts(trail):
    return [one.message.content if isinstance(one, Decision) else one for one in trail]


def idle_talk(*observers, **settings):
    """A router in which each message is one event."""
    return observed(*observers, trigger=TriggerConfig(allow_from=["nobody"]), **settings)


@pytest.fixture(autouse=True)
def short_last_chance(monkeypatch):
    monkeypatch.setattr(observing, "LAST_CHANCE", 0.3)


async def test_an_observer_has_every_event_in_order_before_it_is_stopped():
    async with observed(audit := Audit(lambda _: anyio.sleep(0.01))) as chat:
        await chat.say("hello", id="1")
        await chat.say("hello", id="1")
    assert [type(one) for one in audit.trail] == [Decision, TurnEnded, SendEnded, Decision, str]
    assert [one.outcome for one in audit.trail[::3]] == ["triggered", "duplicate"]
    assert len({one.id for one in audit.trail[:3]}) == 1
    assert set(audit.offers) == {(chat.clock.now(), False)}


async def test_text_is_to_be_kept_only_where_the_record_keeps_it():
    settings = {"options": Options(record_text=True), "trigger": TriggerConfig(allow_from=["user"])}
    async with observed(audit := Audit(), **settings) as chat:
        await chat.say("hello")
        await chat.say("hello", sender_id="stranger")
    assert [record_text for _, record_text in audit.offers] == [True, False, False, False]


async def test_an_observer_that_hangs_holds_up_nothing_and_is_told_what_it_missed():
    async with observed(hung := Audit(hang), well := Audit(), options=QUICK) as chat:
        for number in range(5):
            await chat.say(str(number))
    assert chat.channel.texts == list("01234")
    assert (hung.trail, len(well.trail)) == ([15, "stop"], 16)
    assert chat.router.missed_events == {"0": 15, "1": 0}


async def test_the_router_stops_though_every_hook_of_an_observer_blocks():
    class Stuck:
        @hookimpl
        def on_event(self):
            go_on.wait()

        on_missed = stop = on_event

    go_on = threading.Event()
    try:
        async with observed(Stuck(), options=QUICK) as chat:
            await chat.say("hello")
        assert chat.router.missed_events == {"0": 3}
    finally:
        go_on.set()


@pytest.mark.parametrize("fault", [RuntimeError("down"), SystemExit(1), None])
async def test_an_event_on_which_it_fails_or_times_out_is_missed_and_the_next_comes(fault, caplog):
    async def work(event):
        if event.message.content == "bad":
            if fault:
                raise fault
            await anyio.sleep_forever()

    async with idle_talk(audit := Audit(work), timeout=0.1) as chat:
        for text in ("one", "bad", "bad", "two"):
            await chat.say(text)
    assert texts(audit.trail) == ["one", 1, 1, "two", "stop"]
    assert caplog.text.count("observer '0' failed in on_event") == 1
    assert "observer '0' has missed 2 events" in caplog.text


@pytest.mark.parametrize(("limit", "value"), [("MAX_EVENTS", 2), ("MAX_CHARACTERS", 6)])
async def test_a_full_queue_leaves_a_gap_that_is_told_in_its_place(monkeypatch, limit, value):
    monkeypatch.setattr(observing, limit, value)
    async with idle_talk(audit := Audit((held := Held()).work)) as chat:
        for text in ("one", "two", "lost", "lost", "lost"):
            await chat.say(text)
        assert chat.router.missed_events == {"0": 3}
        held.release()
        await eventually(lambda: 3 in audit.trail, "the gap")
        await chat.say("three")
    assert texts(audit.trail) == ["one", "two", 3, "three", "stop"]


async def test_a_gap_that_it_could_not_take_is_told_again():
    class Away(Audit):
        is_away = True

        @hookimpl
        async def on_event(self, event):
            self.is_away = event.message.content == "lost"
            assert not self.is_away

        @hookimpl
        async def on_missed(self, count):
            assert not self.is_away
            self.trail.append(count)

    async with idle_talk(audit := Away()) as chat:
        for text in ("lost", "lost", "back"):
            await chat.say(text)
    assert audit.trail == [2, "stop"]


async def test_an_observer_can_change_nothing():
    async def vandal(event):
        if isinstance(event, Decision):
            for change in (
                lambda: event.message.metadata["route"].clear(),
                lambda: event.message.metadata.update(more=1),
                lambda: event.message.attachments[0].ref.clear(),
                lambda: event.labels.clear(),
                lambda: event.steps.clear(),
                lambda: setattr(event.steps[0], "result", "stopped"),
            ):
                with contextlib.suppress(Exception):
                    change()

    async def agent(turn):
        await eventually(lambda: first.trail and second.trail, "the observers")
        return f"{turn.message.metadata} {turn.message.attachments[0].ref} {dict(turn.labels)}"

    first, second = Audit(vandal), Audit()
    async with observed(first, second, sanitizer=Layer(Allow(labels={"a": "b"}))) as chat:
        chat.agent.script.append(agent)
        await chat.say(
            "hello", metadata={"route": [1]}, attachments=(InboundAttachment("a", "a/b", ref=[2]),)
        )
    assert chat.channel.texts == ["{'route': [1]} [2] {'a': 'b'}"]
    for decision in (second.trail[0], chat.decisions[0]):
        assert (decision.labels, [step.result for step in decision.steps]) == ({"a": "b"}, ["allowed"])


async def test_an_observer_that_computes_gives_way_to_messages():
    async def compute(_):
        threading.Event().wait(0.05)

    async with observed(audit := Audit(compute), options=QUICK) as chat:
        for number in range(20):
            await chat.say(str(number))
        assert len(audit.trail) < 30


async def test_a_replaced_observer_has_its_events_and_is_stopped_while_the_router_runs():
    async with idle_talk(old := Audit((held := Held()).work)) as chat:
        await chat.say("one")
        chat.router.add_observer("0", new := Audit())
        await chat.say("two")
        held.release()
        await eventually(lambda: "stop" in old.trail, "the old observer's end")
    assert (texts(old.trail), texts(new.trail)) == (["one", "stop"], ["two", "stop"])


async def test_an_observer_keeps_its_queue_when_something_else_is_set():
    async with idle_talk(audit := Audit((held := Held()).work)) as chat:
        await chat.say("one")
        chat.router.set_sanitizer(Layer())
        await chat.say("two")
        held.release()
    assert texts(audit.trail) == ["one", "two", "stop"]


async def test_an_observer_that_cannot_start_stops_start_up():
    class Broken(Audit):
        @hookimpl
        async def start(self):
            raise OSError("no such folder")

    with pytest.raises(StartError, match="observer '0' cannot start: OSError: no such folder"):
        async with observed(Broken()):
            pass


@pytest.mark.parametrize("anyio_backend", ["asyncio", "trio"])
async def test_a_router_that_is_cancelled_still_gives_its_observers_a_last_chance(anyio_backend):
    hung, slow = Audit(hang), Audit(lambda _: anyio.sleep(0.01))
    with anyio.CancelScope() as scope:
        async with idle_talk(hung, slow, options=Options(drain_seconds=1000)) as chat:
            for text in ("one", "two"):
                await chat.say(text)
            scope.cancel()
    assert (hung.trail, texts(slow.trail)) == ([2, "stop"], ["one", "two", "stop"])
