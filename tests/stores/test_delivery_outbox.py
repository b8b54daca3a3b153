"""The outbox, through a real router on SQLite."""

import math

import anyio
import pytest
from delivery_rig import DAY, LONG, PIECES, Platform, status, until

from channel_sdk import Attachment, FatalError, PermanentError, TemporaryError, hookimpl

pytestmark = pytest.mark.anyio

FILE = Attachment("a.bin", "application/octet-stream", bytes(range(256)))


def tried(chat):
    return [text for _, text, _ in chat.channel.tries]


async def test_a_retry_waits_as_told_and_resumes_at_its_piece(rig):
    async with rig.router() as chat:
        chat.channel.troubles["chat"] += [None, TemporaryError("slow down", retry_after=30)]
        await chat.emit(LONG)
        await chat.emit("later")
        assert await chat.clock.next_sleep() == 30
        await chat.emit("meanwhile", chat_id="other")
        await chat.channel.wait_for_texts(PIECES[0], "meanwhile")
        chat.clock.advance(30)
        await chat.settle()
    assert tried(chat) == [*PIECES[:2], "meanwhile", *PIECES[1:], "later"]
    keys = [key for *_, key in chat.channel.tries]
    assert keys[1] == keys[3]
    assert len(set(keys)) == 5


@pytest.mark.parametrize(
    ("asked", "least", "most"),
    [(0, 0.5, 1), (-5, 0.5, 1), (math.nan, 0.5, 1), ("30", 0.5, 1), (math.inf, DAY, DAY), (1e30, DAY, DAY)],
)
async def test_a_senseless_retry_after_neither_skips_a_piece_nor_stops_the_chat(rig, asked, least, most):
    async with rig.router() as chat:
        chat.channel.troubles["chat"].append(TemporaryError("slow down", retry_after=asked))
        await chat.emit(LONG)
        with anyio.fail_after(10):
            assert least <= await chat.clock.next_sleep() <= most
        chat.clock.advance(most)
        await chat.settle()
    assert chat.channel.texts == PIECES


@pytest.mark.parametrize("error", [TemporaryError("down"), OSError("reset")])
async def test_retries_back_off_with_jitter_for_an_hour(rig, error):
    delays = []
    async with rig.router() as chat:
        chat.channel.troubles["chat"] += [error] * 1_000
        await chat.emit(LONG)
        while sum(delays) < 3_600:
            delays.append(await chat.clock.next_sleep())
            assert not status(chat).failed_sends
            chat.clock.advance(delays[-1])
        await chat.settle()
    for number, delay in enumerate(delays):
        assert 0.5 <= delay / min(2**number, 120) <= 1
    assert len(set(delays[7:])) > 10
    assert rig.jobs == ["failed"] * 3
    assert [ending.result for ending in chat.send_endings] == ["retrying", "failed", "failed", "failed"]


async def test_a_restart_does_not_begin_the_hour_anew(rig):
    for after in (0, 4_000):
        chat = rig.router(after=after)
        chat.channel.troubles["chat"] += [TemporaryError("down", retry_after=2_000)] * 2
        async with chat:
            if not after:
                await chat.emit("hello")
            chat.clock.advance(await chat.clock.next_sleep())
            await (chat.settle() if after else chat.clock.next_sleep())
        assert tried(chat) == ["hello"] * 2
    assert rig.jobs == ["failed"]


async def test_the_time_that_the_router_was_down_is_no_part_of_the_hour(rig):
    for after in (0, DAY):
        chat = rig.router(after=after)
        chat.channel.troubles["chat"].append(TemporaryError("down"))
        async with chat:
            if not after:
                await chat.emit("hello")
            delay = await chat.clock.next_sleep()
            if after:
                chat.clock.advance(delay)
                await chat.settle()
    assert (chat.channel.texts, rig.jobs) == (["hello"], [])


@pytest.mark.parametrize("restarts", [[1], [1, 5, 14]])
async def test_a_retry_after_is_kept_to_across_restarts(rig, restarts):
    async with rig.router() as chat:
        chat.channel.troubles["chat"].append(TemporaryError("slow down", retry_after=15))
        await chat.emit(LONG)
        await chat.clock.next_sleep()
    for after in restarts:
        async with rig.router(after=after) as chat:
            assert (await chat.clock.next_sleep(), tried(chat)) == (15 - after, [])
            if after == restarts[-1]:
                chat.clock.advance(15 - after)
                await chat.settle()
    assert chat.channel.texts == PIECES


@pytest.mark.parametrize(("retry_after", "after"), [(15, 15), (None, 0)])
async def test_a_retry_after_that_has_passed_or_a_plain_backoff_delays_no_restart(rig, retry_after, after):
    async with rig.router() as chat:
        chat.channel.troubles["chat"].append(TemporaryError("down", retry_after=retry_after))
        await chat.emit("hello")
        await chat.clock.next_sleep()
    async with rig.router(after=after) as chat:
        await chat.channel.wait_for_texts("hello")


async def test_a_restart_resumes_at_the_piece_in_hand_under_its_key(rig):
    async with rig.router() as before:
        before.channel.troubles["chat"] += [None, anyio.sleep_forever]
        await before.router.send_response("test", "chat", LONG, thread_id="t")
        await before.router.send_attachment("test", "chat", FILE)
        await until(lambda: len(before.channel.tries) == 2)
    async with rig.router() as chat:
        await chat.settle()
    assert [(sent.text, sent.thread_id) for sent in chat.channel.sent[:2]] == [(p, "t") for p in PIECES[1:]]
    assert chat.channel.tries[0] == before.channel.tries[1]
    assert chat.channel.sent[2].attachment == FILE


async def test_the_rest_of_a_failed_reply_is_held_until_the_operator_retries(rig):
    async with rig.router() as before:
        before.channel.troubles["chat"] += [None, PermanentError("kicked")]
        await before.say(LONG)
        await before.say("later")
    assert before.channel.texts == [PIECES[0], "later"]
    async with rig.router() as chat:
        await chat.say("still held")
        [reply] = await rig.outbox("retry", "--all")
        assert (reply["reason"], reply["texts"]) == ("kicked", PIECES[1:])
        await chat.channel.wait_for_texts("still held", *PIECES[1:])
        await chat.settle()
    assert chat.channel.tries[1] == before.channel.tries[1]
    assert rig.jobs == []


async def test_a_reply_that_is_retried_while_no_router_runs_is_sent_once(rig):
    async with rig.router() as chat:
        chat.channel.troubles["chat"].append(PermanentError("kicked"))
        await chat.say(LONG)
    await rig.outbox("retry", "--all")
    async with rig.router() as chat:
        await chat.settle()
    assert (chat.channel.texts, rig.jobs) == (PIECES, [])


async def test_a_channel_that_is_down_keeps_its_sends_and_delays_no_other(rig):
    class Down(Platform):
        @hookimpl
        async def start(self):
            raise TemporaryError("no route")

    async with rig.router(channel=Down()) as chat:
        other = chat.add_channel("other")
        await chat.router.send_attachment("test", "chat", FILE)
        chat.clock.advance(DAY)
        await chat.emit("hello", channel_id="other")
        await other.wait_for_texts("hello")
    assert not [ending for ending in chat.send_endings if ending.channel_id == "test"]
    async with rig.router(after=DAY) as chat:
        await chat.settle()
    assert chat.channel.attachments == [FILE]


async def test_a_fatal_error_stops_the_channel_and_keeps_the_reply(rig):
    async with rig.router() as chat:
        chat.channel.troubles["chat"].append(FatalError("the token is revoked"))
        await chat.emit(LONG)
        await until(lambda: chat.send_endings)
        assert (status(chat).state, tried(chat)) == ("failed", PIECES[:1])
    async with rig.router() as chat:
        await chat.settle()
    assert chat.channel.texts == PIECES


async def test_a_full_outbox_refuses_a_program_and_makes_a_turn_wait(rig):
    async with rig.router(max_waiting_per_chat=3) as chat:
        chat.channel.troubles["chat"].append(TemporaryError("slow down", retry_after=30))
        await chat.router.send_response("test", "chat", LONG)
        with pytest.raises(TemporaryError, match="is full"):
            await chat.router.send_response("test", "chat", "more")
        await chat.say("hello", wait=False)
        await chat.emit("elsewhere", chat_id="other")
        await chat.channel.wait_for_texts("elsewhere")
        assert len(chat.agent.turns) == 1
        chat.clock.advance(await chat.clock.next_sleep())
        await chat.settle()
    assert chat.channel.texts == ["elsewhere", *PIECES, "hello"]


async def test_failed_sends_are_pruned_after_two_weeks(rig):
    for day in (0, 2):
        async with rig.router(after=day * DAY) as chat:
            chat.channel.troubles["chat"].append(PermanentError("kicked"))
            await chat.say(f"day {day}")
    async with rig.router(after=15 * DAY) as chat:
        await until(lambda: chat.send_endings)
        assert (chat.send_endings[0].result, status(chat).failed_sends) == ("dropped", 1)
    assert b"day 0" not in rig.content
    assert b"day 2" in rig.content
