"""Random histories of a channel's chats, checked against a model after every step.

`EXAMPLES` sets how long the search goes on, and `SEED` where.
"""

import os
import random
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta

from chat_model import where
from chat_world import ADMIN, World
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from channel_sdk import ChannelMessage, ChannelPolicy
from router_core.chat import events
from router_core.model.jobs import Arrival, Withdrawal
from router_core.model.options import Options, ReplyConfig, TriggerConfig
from router_core.model.places import Places
from router_core.model.policy import BUILT_IN_COMMANDS, Policy

CONVERSATIONS = [("group", None), ("group", "t1"), ("group", "t2"), ("dm", None)]
SENDERS = ["ada", "bob", ADMIN, "bot"]
TEXTS = ["@bot hi"] * 6 + ["talk"] * 4 + ["/stop", "/stop", "/new", "attack"]
START = datetime(2030, 1, 1, tzinfo=UTC)

#: Hypothesis takes far longer over a draw than a chat over an event, so one draw seeds many small choices.
dice = st.integers(0, 2**32).map(random.Random)
limits = st.sampled_from([1, 2, 3])


def settings_of(most=1_000, ignore_bot=False, gate="gate"):
    return {
        "trigger": TriggerConfig(mode="mention", mention_name="bot", ignore_bot=ignore_bot),
        "options": Options(max_waiting_per_chat=most, max_bot_turns=2, send_retry_seconds=40),
        "gates": frozenset([gate]),
    }


def new_world(limit):
    fixed = {"reply": ReplyConfig(), "commands": BUILT_IN_COMMANDS, "places": Places(limit)}
    return World(Policy(ChannelPolicy("team", "test"), **fixed, **settings_of()), limit)


def say(world, conversation, sender, text):
    (chat, thread), key = conversation, next(world.ids)
    message = ChannelMessage(
        id=f"m{key}",
        chat_id=chat,
        thread_id=thread,
        sender_id=sender,
        content=text,
        is_group=chat != "dm",
        is_bot=sender == "bot",
        channel_id="team",
        channel_type="test",
        received_at=START + timedelta(milliseconds=int(key)),
    )
    world.emit(chat, Arrival(key, message))
    return message


def finish(world, *effects):
    """Store every plan, and let these effects, or all, succeed until none is left."""
    for _ in range(10_000):
        world.commit()
        tasks = [task for task in world.runnable() if task.effect in effects or not effects]
        if not (tasks or world.plans):
            return
        for task in tasks:
            world.step(task)
    raise AssertionError("the work never ends")


def check(world):
    check_store(world)
    check_memory(world)
    if not world.plans:
        check_nothing_waits_in_vain(world)


def check_store(world):
    """It holds what the model held when the last stored plan was made."""
    jobs, durable = world.jobs.values(), world.durable
    assert world.accepted - world.outcomes.keys() == {job.id for job in jobs if job.kind == "message"}
    turns = {job.id: job.body for job in jobs if job.kind == "turn"}
    triggered = {key for key, outcome in world.outcomes.items() if outcome == "triggered"}
    assert triggered - world.ended == turns.keys() == durable.turns.keys()
    for key, turn in durable.turns.items():
        assert [message["id"] for message in turns[key]["context"]] == [m.id for m in turn.context]
        assert ("drop_reason" in turns[key], turns[key]["has_side_effect"]) == turn[-2:]
    pieces = [(job.id, job.kind == "failed") for job in jobs if job.kind in ("send", "failed")]
    assert pieces == [(key, piece.has_failed) for key, piece in durable.pieces.items()]
    assert sorted(world.values.values()) == sorted(durable.sessions.values())


def check_memory(world):
    model = world.model
    for conversation in CONVERSATIONS:
        assert list(world.chats.conversation_of(*conversation)[0]) == model.buffers[conversation]
    assert world.chats.shared.questions == len(model.questions)
    busy = [
        *(("turn", where(turn.message)) for turn in world.under_way("run")),
        *(("send", send.address.chat_id) for send in world.under_way("send")),
        *(("send", timer.chat_id) for timer in world.under_way("wake")),
        *(("message", item.message.chat_id) for item in world.under_way("screen", "answer")),
    ]
    assert len(busy) == len(set(busy))
    assert all(turn in turn.places.holders for turn in world.at_agent)
    for places, most in zip(world.places, world.most_running, strict=True):
        assert sum(turn.places is places for turn in world.at_agent) <= most


def check_nothing_waits_in_vain(world):
    """With every plan stored, all work is under way or has a reason to wait."""
    model, turns, deciding = world.model, world.under_way("run"), world.under_way("screen", "answer")
    kinds = Counter(job.kind for job in world.jobs.values())
    messages = kinds["message"] + kinds["withdrawal"] + len(world.under_way("notify"))
    assert world.counts == (messages, kinds["turn"], kinds["send"], kinds["failed"])
    assert {turn for places in world.places for turn in places.holders} <= set(turns)
    assert {arrival.id for arrival in world.suspects.holders} <= {item.id for item in deciding}
    assert {turn for turn in world.at_agent if turn.id in model.stopped} <= world.cancelled
    is_full = len(world.places[world.agent].holders) >= world.limits[world.agent]
    sending = [send.address.chat_id for send in world.under_way("send")]
    sending += [timer.chat_id for timer in world.under_way("wake")]
    for conversation in CONVERSATIONS:
        unsent, waiting = model.unsent(conversation[0]), model.waiting(conversation[0])
        assert bool(unsent) == (conversation[0] in sending)
        if waiting and waiting[0] not in {item.id for item in deciding}:
            assert world.suspects.holders
            assert world.restarts[waiting[0]] >= 2
        if (queue := model.queue(conversation)) and queue[0] not in {turn.id for turn in turns}:
            assert not model.turns[queue[0]].is_dropped
            assert is_full or model.is_paused or len(unsent) >= world.policy.options.max_waiting_per_chat


def check_all_ends(world):
    finish(world)
    check(world)
    assert not world.tasks
    assert {job.kind for job in world.jobs.values()} <= {"failed"}
    assert not any(places.holders or places.line for places in (*world.places, world.suspects))


@seed(int(os.environ.get("SEED", "0")))
class ChatMachine(RuleBasedStateMachine):
    world = None

    @initialize(limit=limits)
    def start(self, limit):
        self.world, self.said = new_world(limit), []

    def go_on(self, dice, most=20):
        """Take a few steps, in which the store may be quick or slow, and so may the agent."""
        world, store_speed, is_agent_slow = self.world, dice.choice([0.1, 0.5, 0.9]), dice.random() < 0.4
        for _ in range(dice.randrange(most)):
            held_up = list(world.at_agent) if is_agent_slow else []
            tasks = [task for task in world.runnable() if task.subject not in held_up]
            if world.plans and (not tasks or dice.random() < store_speed):
                world.commit(dice.choice([1, len(world.plans)]))
            elif tasks:
                world.step(dice.choice(tasks), dice.randrange(16))
            else:
                return
            check(world)

    @rule(dice=dice)
    def work(self, dice):
        self.go_on(dice, 60)

    @rule(dice=dice, count=st.integers(1, 8))
    def chatter(self, dice, count):
        for _ in range(count):
            self.said.append(say(self.world, *map(dice.choice, (CONVERSATIONS, SENDERS, TEXTS))))
            self.go_on(dice, 10)

    @rule(dice=dice)
    def ask_in_every_conversation(self, dice):
        for conversation in dice.sample(CONVERSATIONS, len(CONVERSATIONS)):
            self.said.append(say(self.world, conversation, dice.choice(SENDERS), "talk"))
            say(self.world, conversation, dice.choice(SENDERS), "@bot hi")
        self.go_on(dice, 60)

    @rule(dice=dice, text=st.sampled_from(["/stop", "/new"]))
    def command(self, dice, text):
        say(self.world, dice.choice(CONVERSATIONS), dice.choice(SENDERS), text)
        self.go_on(dice)

    @rule(dice=dice)
    def talk_on(self, dice):
        for _ in range(dice.choice([1, 2, 3, 3, 3, 52])):
            self.said.append(say(self.world, CONVERSATIONS[0], dice.choice(SENDERS), "talk"))
        finish(self.world, "screen", "answer")

    @rule(dice=dice)
    def withdraw(self, dice):
        for message in self.said[-dice.randint(1, 6) :][:1]:
            self.world.emit(message.chat_id, Withdrawal(next(self.world.ids), message.chat_id, message.id))
        self.go_on(dice)

    @rule(dice=dice, sender=st.sampled_from(SENDERS), is_block=st.booleans())
    def change_standing(self, dice, sender, is_block):
        self.world.model.blocked.clear()  # or soon nobody would be left to speak
        self.world.handle(None, events.SenderForgotten(sender, is_block))
        self.go_on(dice)

    @rule(dice=dice, agent=st.integers(0, 1), limit=limits)
    def reload(self, dice, agent, limit):
        changes = settings_of(dice.choice([3, 1_000, 1_000]), dice.random() < 0.2, dice.choice("ab"))
        self.world.replace_policy(agent, limit, **changes)
        self.go_on(dice)

    @rule(event=st.sampled_from([events.Upkeep(), events.BuffersCleared()]))
    def tell_all(self, event):
        self.world.handle(None, event)

    @rule(dice=dice, times=st.sampled_from([1, 1, 1, 5]))
    def crash(self, dice, times):
        for _ in range(times):
            self.world.now += dice.choice([1, 100])
            self.world.restart()
            if dice.random() < 0.7:
                self.world.commit()
            self.go_on(dice, 20 // times)

    @rule(dice=dice, is_paused=st.booleans())
    def stop_and_start(self, dice, is_paused):
        self.world.handle(None, events.Draining(is_paused))
        self.go_on(dice)
        self.world.handle(None, events.Drained())
        self.world.commit()
        self.world.restart()

    @rule()
    def let_all_end(self):
        check_all_ends(self.world)

    @invariant()
    def rules_hold(self):
        check(self.world)

    def teardown(self):
        # After a failure the world is in no state to go on, and a second error would hide the first.
        if self.world and not sys.exception():
            check_all_ends(self.world)


TestChats = ChatMachine.TestCase
TestChats.settings = settings(
    max_examples=int(os.environ.get("EXAMPLES", "100")),
    stateful_step_count=40,
    deadline=None,
    database=None,
    report_multiple_bugs=False,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


def test_a_place_that_is_free_for_a_moment_leaves_no_turn_stuck():
    world = new_world(limit=1)
    places = world.policy.places
    places.take("another channel")
    say(world, ("group", "t1"), "ada", "@bot hi")
    say(world, ("group", "t2"), "bob", "@bot hi")
    world.commit()
    world.commit()
    world.step(*world.tasks)  # Ada's turn will get in line, once that plan is stored

    places.leave("another channel")
    world.handle(None, events.Upkeep())
    places.take("another channel")
    finish(world, "screen", "run")
    places.leave("another channel")

    check_all_ends(world)
