"""Random histories of a channel's chats, checked against a model after every step.

`EXAMPLES` sets how long the search goes on, and `SEED` where.
"""

import os
import random
import sys
from datetime import UTC, datetime, timedelta

from chat_checks import CONVERSATIONS, check, check_all_ends, finish
from chat_model import where
from chat_world import ACTS, ADMIN, ASKS, FAILS, FAILS_FOR_NOW, GOES_ON, THROTTLED, World
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from channel_sdk import ChannelMessage, ChannelPolicy
from router_core.chat import events
from router_core.model.jobs import Arrival, Withdrawal
from router_core.model.options import Options, ReplyConfig, TriggerConfig
from router_core.model.policy import BUILT_IN_COMMANDS, Policy
from router_core.model.slots import Slots

SENDERS = ["ada", "bob", ADMIN, "bot"]
TEXTS = ["@bot hi"] * 6 + ["talk"] * 4 + ["/stop", "/stop", "/new", "attack"]
START = datetime(2030, 1, 1, tzinfo=UTC)

#: Hypothesis takes far longer over a draw than a chat over an event, so one draw seeds many small choices.
dice = st.integers(0, 2**32).map(random.Random)
limits = st.sampled_from([1, 2, 3])


def settings_of(most=1_000, ignore_bot=False, gate="gate", collects=False):
    return {
        "trigger": TriggerConfig(mode="mention", mention_name="bot", ignore_bot=ignore_bot),
        "options": Options(max_waiting_per_chat=most, max_bot_turns=2, send_retry_seconds=40),
        "gates": frozenset([gate]),
        "collects": collects,
    }


def new_world(limit, collects=False):
    fixed = {"reply": ReplyConfig(), "commands": BUILT_IN_COMMANDS, "slots": Slots(limit)}
    return World(Policy(ChannelPolicy("team", "test"), **fixed, **settings_of(collects=collects)), limit)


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


@seed(int(os.environ.get("SEED", "0")))
class ChatMachine(RuleBasedStateMachine):
    world = None

    @initialize(limit=limits, collects=st.booleans())
    def start(self, limit, collects):
        self.world, self.said = new_world(limit, collects), []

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

    def step_all(self, effect, choice):
        while self.world.plans:
            self.world.commit()
        for task in self.world.runnable():
            if task.effect == effect:
                self.world.step(task, choice)
                check(self.world)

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
    def converse_with_a_failing_agent(self, dice):
        """Context returns to the buffer only after a long run of events, which chance seldom makes."""
        world, conversation = self.world, dice.choice(CONVERSATIONS)
        for _ in range(3):
            for text in ["talk", "@bot hi", *dice.choice([[], [], ["/new"], ["/stop"]])]:
                say(world, conversation, ADMIN, text)
            for effect, choice in [("screen", 0), ("run", GOES_ON), ("answer", dice.randrange(4))] * 3:
                self.step_all(effect, choice)
            self.step_all("run", dice.choice([FAILS, FAILS, FAILS_FOR_NOW]))

    @rule(dice=dice)
    def ask_as_the_stop_is_stored(self, dice):
        for turn in self.world.under_way("run")[:1]:
            finish(self.world, "screen", "answer")
            say(self.world, where(turn.message), turn.message.sender_id, "/stop")
            self.step_all("screen", 0)
            for task in self.world.runnable():
                self.world.step(task, ASKS)
            self.go_on(dice)

    @rule(dice=dice)
    def crash_after_side_effects_and_retry_after(self, dice):
        for _ in range(3):
            self.step_all("run", ACTS)
        self.step_all("send", THROTTLED)
        self.world.commit()
        self.crash(dice, times=1)

    @rule(dice=dice)
    def ask_in_a_burst_and_delete_a_part(self, dice):
        world, conversation, sender = self.world, dice.choice(CONVERSATIONS), dice.choice(SENDERS)
        burst = [say(world, conversation, sender, "@bot hi") for _ in range(4)]
        finish(world, "screen", "answer")
        self.go_on(dice)
        for message in dice.sample(burst, 2):
            world.emit(message.chat_id, Withdrawal(next(world.ids), message.chat_id, message.id))
            self.go_on(dice)

    @rule(dice=dice)
    def withdraw(self, dice):
        for message in self.said[-dice.randint(1, 6) :][:1]:
            self.world.emit(message.chat_id, Withdrawal(next(self.world.ids), message.chat_id, message.id))
        self.go_on(dice)

    @rule(dice=dice, blocks=st.sampled_from([[True], [False], [False, True]]))
    def change_access(self, dice, blocks):
        self.world.model.blocked.clear()  # or soon nobody would be left to speak
        sender = dice.choice(SENDERS)
        for is_block in blocks:
            self.world.handle(None, events.SenderForgotten(sender, is_block))
        self.go_on(dice)

    @rule(dice=dice, agent=st.integers(0, 1), limit=limits)
    def reload(self, dice, agent, limit):
        changes = settings_of(
            dice.choice([3, 1_000, 1_000]), dice.random() < 0.2, dice.choice("ab"), dice.random() < 0.5
        )
        self.world.replace_policy(agent, limit, **changes)
        self.go_on(dice)

    @rule(event=st.sampled_from([events.Upkeep(), events.BuffersCleared()]))
    def tell_all(self, event):
        self.world.handle(None, event)

    @rule(dice=dice, times=st.sampled_from([1, 1, 1, 5]))
    def crash(self, dice, times):
        for _ in range(times):
            self.world.now += dice.choice([1, 100])
            self.world.crash()
            if dice.random() < 0.7:
                self.world.commit()
            self.go_on(dice, 20 if times == 1 else dice.choice([1, 4]))

    @rule(dice=dice, is_paused=st.booleans(), times=st.sampled_from([1, 1, 3]))
    def stop_and_start(self, dice, is_paused, times):
        for _ in range(times):
            self.world.handle(None, events.Draining(is_paused))
            self.go_on(dice, 20 if times == 1 else 2)
            if is_paused and times == 1:
                finish(self.world, "run")
                check(self.world)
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
    max_examples=int(os.environ.get("EXAMPLES", "120")),
    stateful_step_count=40,
    deadline=None,
    database=None,
    report_multiple_bugs=False,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)


def test_a_slot_that_is_free_for_a_moment_leaves_no_turn_stuck():
    world = new_world(limit=1)
    slots = world.policy.slots
    slots.take("another channel")
    say(world, ("group", "t1"), "ada", "@bot hi")
    say(world, ("group", "t2"), "bob", "@bot hi")
    world.commit()
    world.commit()
    world.step(*world.tasks)  # Ada's turn will get in line, once that plan is stored

    slots.leave("another channel")
    world.handle(None, events.Upkeep())
    slots.take("another channel")
    finish(world, "screen", "run")
    slots.leave("another channel")

    check_all_ends(world)


def test_a_paused_channel_passes_on_a_slot_that_it_is_given():
    world = new_world(limit=1)
    world.policy.slots.take("another channel")
    say(world, ("dm", None), "ada", "hi")
    finish(world)
    world.handle(None, events.Draining(is_paused=True))

    world.policy.slots.leave("another channel")
    finish(world)

    assert world.policy.slots.has_room()
    assert not world.asked


def test_a_crash_before_an_admins_stop_is_confirmed_does_not_stop_the_next_turn_too():
    world = new_world(limit=1)
    for sender, text in [("ada", "@bot hi"), ("bob", "@bot hi"), (ADMIN, "/stop")]:
        say(world, ("group", None), sender, text)
    finish(world, "screen")
    world.crash()
    finish(world, "screen")
    check_all_ends(world)
    assert list(world.asked) == ["1"]


def test_talk_from_before_new_stays_out_of_the_buffer_after_a_restart():
    world = new_world(limit=1)
    for text in ["talk", "@bot hi", "/new"]:
        say(world, ("group", None), "ada", text)
    finish(world, "screen", "answer")
    world.crash()
    world.commit()
    while world.tasks:
        world.step(world.tasks[0], FAILS_FOR_NOW)
    assert world.chats.conversation_of("group", None)[0] == ()
