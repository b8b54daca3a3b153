"""The inbox and its bounds, through a real router on SQLite."""

from datetime import UTC, datetime

import anyio
import attrs
import pytest
from delivery_rig import DAY, SlowLayer, hang, post, status, until

from channel_sdk import InboundAttachment, TemporaryError
from router_core import TriggerConfig, notices

pytestmark = pytest.mark.anyio


def outcomes(chat):
    return [decision.outcome for decision in chat.decisions]


async def test_emit_returns_only_after_the_commit(rig):
    async with rig.router(layer=SlowLayer()) as chat:
        for count in range(1, 21):
            await chat.emit("hello")
            assert rig.jobs == ["message"] * count


async def test_waiting_messages_are_decided_in_order_after_a_restart(rig):
    async with rig.router(layer=SlowLayer()) as chat:
        for word in ("one", "two", "three"):
            await chat.emit(word)
    async with rig.router() as chat:
        await chat.settle()
    assert chat.channel.texts == ["one", "two", "three"]
    assert rig.jobs == []


@pytest.mark.parametrize("waits_as", ["message", "turn"])
async def test_every_field_survives_a_restart(rig, waits_as):
    odd = "nul \x00, lone \ud800, 한글"
    texts = dict.fromkeys(["id", "sender_id", "sender_name", "chat_name", "thread_id", "mention_text"], odd)
    flags = {"is_group": True, "mentions_bot": True}
    extras = {
        "timestamp": datetime(2025, 5, 4, tzinfo=UTC),
        "metadata": {odd: [odd, 1.5, None]},
        "attachments": (InboundAttachment("a.txt", "text/plain", 3, {"url": odd}),),
    }
    async with rig.router(hang, layer=SlowLayer() if waits_as == "message" else None) as chat:
        emitted = await chat.emit(odd, **texts, **flags, **extras)
        await until(lambda: rig.jobs == [waits_as])
    async with rig.router("done") as chat:
        await chat.settle()
    expected, got = (attrs.asdict(message) for message in (emitted, chat.agent.turns[0].message))
    assert {name: got[name] for name in expected} == expected
    assert (chat.channel.sent[0].thread_id, chat.channel.sent[0].reply_to.id) == (odd, odd)


async def test_nul_and_lone_surrogates_do_not_poison_a_chat(rig):
    odd = "\x00\udfff"
    async with rig.router() as chat:
        for text in (f"a{odd}b", "next"):
            await chat.say(text, id=text, chat_id=odd, sender_id=odd)
        assert (await chat.say("again", id=f"a{odd}b", chat_id=odd)).outcome == "duplicate"
    assert chat.channel.texts == ["a\x00\ufffdb", "next"]
    assert rig.records[0]["chat"] == odd


async def test_a_message_is_a_duplicate_for_eight_days_across_restarts(rig):
    async with rig.router() as chat:
        await chat.say("hello", id="1")
    async with rig.router(after=8 * DAY) as chat:  # a router prunes as it starts
        assert (await chat.say("hello", id="1")).outcome == "duplicate"
        assert (await chat.say("hello", id="1", chat_id="other")).outcome == "triggered"
        for _ in range(2):
            assert (await chat.say("no id")).outcome == "triggered"
    async with rig.router(after=9 * DAY) as chat:
        await until(lambda: rig.query("SELECT count(*) FROM seen") == [(1,)])
        assert (await chat.say("hello", id="1")).outcome == "triggered"


async def test_deliveries_of_one_message_at_once_make_one_turn(rig):
    async with rig.router() as chat:
        async with anyio.create_task_group() as tasks:
            for _ in range(5):
                tasks.start_soon(lambda: chat.emit("hello", id="1"))
        await chat.settle()
    assert sorted(outcomes(chat)) == ["duplicate"] * 4 + ["triggered"]
    assert chat.channel.texts == ["hello"]


async def test_a_message_whose_emit_was_cancelled_in_its_commit_keeps_its_place(rig):
    async with rig.router() as chat:
        await chat.say("zero")
        with rig.locked(), anyio.move_on_after(0.1) as cut:
            await chat.emit("one", id="1")
        assert cut.cancelled_caught
        await chat.emit("two", id="2")
        await chat.emit("one", id="1")  # the platform had no acknowledgement
        await chat.settle()
    assert chat.channel.texts == ["zero", "one", "two"]


async def test_a_plugins_values_survive_a_restart(rig):
    async with rig.router() as chat:
        await chat.say("hello")
        await chat.say("/new")
        await chat.say("hello")
    first, renewed = (turn.session_id for turn in chat.agent.turns)
    async with rig.router() as chat:
        await chat.say("hello")
    assert chat.agent.turns[0].session_id == renewed != first


async def test_a_chat_holds_a_thousand_messages_and_hears_once_of_the_rest(rig):
    async with rig.router(layer=SlowLayer()) as chat:
        async with anyio.create_task_group() as tasks:  # at once, so that none has been stored yet
            for number in range(1_005):
                tasks.start_soon(chat.emit, str(number))
        assert outcomes(chat) == ["overloaded"] * 5
        await chat.emit("hello", chat_id="quiet")
        await until(lambda: chat.channel.heard("quiet") and chat.channel.heard() == notices.OVERLOADED)
        await until(lambda: rig.jobs == ["message"] * 1_000)
        assert chat.channel.heard() == notices.OVERLOADED


async def test_turns_that_wait_for_the_agent_are_bounded_too(rig):
    async with rig.router(hang, max_waiting_per_chat=10) as chat:
        for _ in range(13):
            await chat.say("hello", wait=False)
        await until(lambda: not status(chat).waiting_sends)
    assert outcomes(chat) == ["triggered"] * 10 + ["overloaded"] * 3
    assert chat.channel.heard() == notices.OVERLOADED


async def test_only_a_full_channel_pushes_back(rig):
    async with rig.router(layer=(layer := SlowLayer()), max_waiting_per_channel=3) as chat:
        chat.add_channel("other")
        for word in ("one", "two", "three"):
            await chat.emit(word)
        assert await post(chat, "refused") == 503
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(chat.emit, "four")
            await chat.say("hello", channel_id="other", chat_id="quiet", wait=False)
            assert rig.query("SELECT count(*) FROM jobs WHERE channel = 'test'") == [(3,)]
            with pytest.raises(TemporaryError, match="is full"):
                await chat.router.send_response("test", "quiet", "refused")
            layer.go_on.set()
        await chat.settle()
    assert chat.channel.texts == ["one", "two", "three", "four"]


async def test_the_operator_can_make_room_in_a_full_channel(rig):
    async with rig.router(max_waiting_per_channel=1) as chat:
        chat.channel.troubles["stuck"].append(TemporaryError("slow down", retry_after=600))
        await chat.router.send_response("test", "stuck", "hello")
        [reply] = await rig.outbox()
        await rig.outbox("drop", reply["id"])
        await until(lambda: not status(chat).waiting_sends)
        await chat.say("room again")
    assert chat.channel.texts == ["room again"]


async def test_text_leaves_the_store_once_it_is_dealt_with(rig):
    async with rig.router("secret-reply", "a reply") as chat:
        chat.router.set_trigger_config("test", TriggerConfig(mode="mention"))
        await chat.say("secret-idle-talk", is_group=True)
        await chat.say("@Clawia secret-question", is_group=True)
        chat.channel.troubles["chat"].append(TemporaryError("down"))
        await chat.say("secret-with-a-pending-reply", wait=False)
        await chat.clock.next_sleep()
        assert b"secret-" in rig.content
    assert b"a reply" in rig.content
    assert b"secret-" not in rig.content


async def test_a_strangers_or_an_oversized_text_is_never_stored(rig):
    async with rig.router() as chat:
        chat.router.set_trigger_config("test", TriggerConfig(allow_from=["user"]))
        await chat.say("secret-", sender_id="stranger")
        await chat.say("secret-" * 150_000)
        assert b"secret-" not in rig.content
    assert outcomes(chat) == ["not_allowed", "rejected"]


async def test_the_record_keeps_no_overlong_id(rig):
    async with rig.router() as chat:
        chat.router.set_trigger_config("test", TriggerConfig(allow_from=["user"]))
        await chat.say("hello", **dict.fromkeys(["id", "chat_id", "sender_id"], "x" * 50_000))
    assert rig.query("SELECT max(length(entry)) FROM records")[0][0] < 2_500
