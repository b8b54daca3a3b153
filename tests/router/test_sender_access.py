"""A turn that has waited is judged by what holds for its sender when it starts."""

from contextlib import asynccontextmanager

import pytest
from router_props import ROOM, Held, Layer, with_roles

from channel_sdk import Allow, Stop, TemporaryError, hookimpl
from router_core import Options, TriggerConfig, notices
from router_core.stores.memory import MemoryStore
from router_core.testing import Harness

pytestmark = pytest.mark.anyio
HELLO = {"sender_id": "bob", "wait": False, **ROOM}


class Doorman:
    """Gives Bob the answers that `for_bob` has, by hook, and lets in everyone else."""

    def __init__(self):
        self.for_bob = {}

    def _answer(self, hook, message):
        answer = self.for_bob.get(hook, Allow()) if message.sender_id == "bob" else Allow()
        if isinstance(answer, Exception):
            raise answer
        return answer

    @hookimpl
    async def admit(self, message):
        return self._answer("admit", message)

    @hookimpl
    async def check_permission(self, message):
        return self._answer("check_permission", message)


@pytest.fixture(params=["behind a turn", "for a place", "for a restart", "to run again"])
def bob_waits(request):
    """Bob's turn waits until the block ends. The block is given the router that will start it."""

    @asynccontextmanager
    async def in_one_router(**stages):
        slow = Held(None)
        async with Harness(slow.work, **stages) as chat:
            chat.router.set_agent(chat.agent, max_concurrent=1)
            await chat.emit("slow", **(ROOM if request.param == "behind a turn" else {}))
            await slow.begun.wait()
            assert (await chat.say("from bob", **HELLO)).outcome == "triggered"
            yield chat
            slow.release()

    @asynccontextmanager
    async def across_a_restart(**stages):
        slow, store = Held(), MemoryStore()
        async with Harness(slow.work, store=store, options=Options(drain_seconds=0), **stages) as before:
            if is_behind := request.param == "for a restart":
                await before.say("slow", wait=False, **ROOM)
            assert (await before.say("from bob", **HELLO)).outcome == "triggered"
            await slow.begun.wait()
        chat = Harness(*[None] * is_behind, store=store, **stages)
        yield chat
        async with chat:
            await chat.settle()

    return in_one_router if request.param in ("behind a turn", "for a place") else across_a_restart


def bobs_turns(chat):
    return [turn for turn in chat.agent.turns if turn.message.sender_id == "bob"]


@pytest.mark.parametrize("hook", ["admit", "check_permission"])
@pytest.mark.parametrize("reply", [None, "Not you."])
async def test_a_turn_whose_sender_is_now_stopped_does_not_run(bob_waits, hook, reply):
    async with bob_waits(user_permissions=(doorman := Doorman())) as chat:
        doorman.for_bob[hook] = Stop("he has left", reply=reply)
    assert bobs_turns(chat) == []
    assert (chat.turn_endings[-1].result, chat.turn_endings[-1].reason) == ("stopped", "he has left")
    # As for background, `admit` is not told that the message triggers, and its reply is not sent.
    assert chat.channel.texts == ([reply] if reply and hook == "check_permission" else [])


@pytest.mark.parametrize("hook", ["admit", "check_permission"])
@pytest.mark.parametrize("answer", [RuntimeError(), "no verdict"], ids=repr)
async def test_a_turn_whose_sender_cannot_be_checked_fails_with_a_notice(bob_waits, hook, answer):
    async with bob_waits(user_permissions=(doorman := Doorman())) as chat:
        doorman.for_bob[hook] = answer
    assert (bobs_turns(chat), chat.channel.texts) == ([], [notices.AGENT_FAILED])
    assert chat.turn_endings[-1].result == "failed"
    assert "could not check its sender" in chat.turn_endings[-1].reason


@pytest.mark.parametrize("rules", [{"allow_from": ["user"]}, {"allow_chats": ["chat"]}], ids=str)
async def test_a_turn_that_an_allow_list_now_leaves_out_does_not_run(bob_waits, rules):
    async with bob_waits() as chat:
        chat.router.set_trigger_config("test", TriggerConfig(**rules))
    assert (bobs_turns(chat), chat.channel.texts, chat.turn_endings[-1].result) == ([], [], "stopped")
    assert next(iter(rules)) in chat.turn_endings[-1].reason


async def test_a_layer_that_was_set_meanwhile_is_asked(bob_waits):
    async with bob_waits() as chat:
        chat.router.set_user_permissions(doorman := Doorman())
        doorman.for_bob["check_permission"] = Allow(role="blocked")
    assert (bobs_turns(chat), chat.turn_endings[-1].reason) == ([], "its sender was blocked")


@pytest.mark.parametrize(("was", "now"), [("admin", "user"), ("admin", None), ("user", "admin")])
async def test_a_turn_has_the_role_that_holds_when_it_starts(bob_waits, was, now):
    doorman = Doorman()
    doorman.for_bob["check_permission"] = Allow(role=was)
    async with bob_waits(user_permissions=doorman) as chat:
        doorman.for_bob["check_permission"] = Allow(role=now)
    assert [turn.role for turn in bobs_turns(chat)] == [now or "user"]


async def test_no_other_stage_is_asked_twice(bob_waits):
    layer = Layer()
    stages = ["rate_limiter", "sanitizer", "prompt_guardian", "permission_gate"]
    async with bob_waits(**dict.fromkeys(stages, layer)) as chat:
        layer.trail.clear()
    assert (layer.trail, chat.channel.texts) == ([], ["from bob"])


async def test_a_block_by_an_admin_ends_all_that_senders_waiting_turns_and_no_others():
    slow = Held()
    async with with_roles(Harness(slow.work), admins=["boss"]) as chat:
        chat.router.set_agent(chat.agent, max_concurrent=1)
        await chat.say("slow", wait=False, **ROOM)
        own = [
            await chat.say("from bob", **HELLO | place)
            for place in ({}, {"thread_id": "t"}, {"chat_id": "b"})
        ]
        await chat.say("from ada", sender_id="ada", wait=False, **ROOM)
        await chat.say("/block bob", sender_id="boss", wait=False)
        slow.release()
    assert [turn.message.content for turn in chat.agent.turns] == ["slow", "from ada"]
    stopped = {ended.id: ended.reason for ended in chat.turn_endings if ended.result == "stopped"}
    assert stopped == {decision.id: "its sender was blocked" for decision in own}


@pytest.mark.parametrize("change", ["allow_from", "role"])
async def test_a_turn_whose_sender_loses_access_during_a_slow_check_does_not_run(change):
    async def check(message):
        is_second_check = message.sender_id == "bob" and slow.begun.is_set() and chat.turn_endings
        return await checking.work(message) if is_second_check else Allow()

    slow, checking = Held(), Held(Allow())
    async with with_roles(Harness(slow.work), admins=["boss"]) as chat:
        chat.router.set_user_permissions("roles", Layer(check))
        await chat.say("slow", wait=False, **ROOM)
        await chat.say("from bob", **HELLO)
        slow.release()
        await checking.begun.wait()
        if change == "role":
            await chat.say("/block bob", sender_id="boss", wait=False)
        else:
            chat.router.set_trigger_config("test", TriggerConfig(allow_from=["user"]))
        checking.release()
    assert (bobs_turns(chat), chat.turn_endings[-1].result) == ([], "stopped")


async def test_stop_ends_a_turn_whose_check_waits_for_a_failing_layer():
    async def check(message):
        if message.content == "from bob" and chat.turn_endings:
            raise TemporaryError("the directory is down")
        return Allow()

    slow = Held()
    async with Harness(slow.work, user_permissions=Layer(check)) as chat:
        await chat.say("slow", wait=False, **ROOM)
        await chat.say("from bob", **HELLO)
        slow.release()
        await chat.clock.next_sleep()
        await chat.say("/stop", sender_id="bob", **ROOM)
    assert (bobs_turns(chat), chat.turn_endings[-1].result) == ([], "stopped")


async def test_a_sender_who_is_refused_at_the_start_of_a_turn_loses_their_buffered_talk():
    slow, doorman = Held(), Doorman()
    async with Harness(slow.work, trigger=TriggerConfig(mode="mention"), user_permissions=doorman) as chat:
        await chat.say("@Clawia slow", wait=False, **ROOM)
        await chat.say("@Clawia from bob", **HELLO)
        await chat.say("more from bob", **HELLO)
        doorman.for_bob["check_permission"] = Stop("left the team")
        slow.release()
        await chat.settle()
        await chat.say("@Clawia next", **ROOM)
    assert (chat.agent.turns[-1].message.content, chat.agent.turns[-1].context) == ("@Clawia next", ())


@pytest.mark.parametrize("text", ["@Clawia from bob", "talk from bob"])
async def test_a_block_reaches_a_message_that_has_just_passed_user_permissions(text):
    async def gate(message):
        return await slow.work(message) if message.sender_id == "bob" else Allow()

    slow = Held(Allow())
    chat = Harness(trigger=TriggerConfig(mode="mention"), permission_gate=Layer(gate))
    async with with_roles(chat, admins=["boss"]):
        await chat.emit(text, sender_id="bob", **ROOM)
        await slow.begun.wait()
        await chat.say("/block bob", sender_id="boss", wait=False)
        slow.release()
        await chat.say("@Clawia next", **ROOM)
    assert [(turn.message.content, turn.context) for turn in chat.agent.turns] == [("@Clawia next", ())]


@pytest.mark.parametrize("text", ["@Clawia from bob", "talk from bob"])
@pytest.mark.parametrize("role", ["blocked", "user"])
async def test_a_setter_reaches_a_message_that_is_in_the_stages(text, role):
    async def review(message):
        return await slow.work(message) if message.sender_id == "bob" else Allow()

    slow = Held(Allow())
    chat = Harness(trigger=TriggerConfig(mode="mention"), prompt_guardian=Layer(review))
    async with with_roles(chat, admins=["bob"]):
        await chat.emit(text, sender_id="bob", **ROOM)
        await slow.begun.wait()
        chat.router.set_user_permissions(Layer(Allow(role=role)))
        slow.release()
    [decision] = chat.decisions
    assert (decision.outcome == "blocked", decision.role) == (role == "blocked", role)
