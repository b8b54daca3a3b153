"""Several messages of one sender that become one turn: bursts, batches, cut pastes and `quiet_seconds`."""

from datetime import timedelta

import pytest
from router_props import MENTION, ROOM, Held, Layer, code_in, context_of, let_others_run

from channel_sdk import AgentManifest, Allow, InboundAttachment, Quote, Stop, hookimpl
from router_core import Options
from router_core.stores.memory import MemoryStore
from router_core.testing import FakeChannel, Harness, ScriptedAgent

pytestmark = pytest.mark.anyio

COLLECT = Options(when_busy="collect")


def asked(chat):
    return [turn.message.content for turn in chat.agent.turns]


def outcomes(chat):
    return [decision.outcome for decision in chat.decisions]


def photo(number):
    return {
        "attachments": (InboundAttachment(f"{number}.jpg", "image/jpeg", ref=str(number)),),
        "id": str(number),
    }


async def pass_time(chat, seconds):
    chat.clock.advance(seconds)
    await let_others_run()


async def refuse_both_halves(message):
    return Stop("both halves", reply="No.") if "AA\nBB" in message.content else Allow()


async def test_what_a_sender_adds_while_the_agent_is_busy_is_one_next_turn():
    slow = Held()
    async with Harness(slow.work, options=COLLECT) as chat:
        for number, text in enumerate(["slow", "a", "b", "c"]):
            await chat.say(text, wait=False, **photo(number))
        slow.release()
    assert (asked(chat), outcomes(chat)) == (["slow", "a\nb\nc"], ["triggered"] * 2 + ["merged"] * 2)
    assert [file.filename for file in chat.agent.turns[1].message.attachments] == ["1.jpg", "2.jpg", "3.jpg"]
    assert chat.agent.turns[1].id == chat.decisions[1].id
    assert chat.channel.sent[1].reply_to.id == "3"


@pytest.mark.parametrize(
    ("wish", "setting", "turns"),
    [("queue", None, 3), ("collect", None, 2), ("collect", "queue", 3), ("queue", "collect", 2)],
)
async def test_the_setting_wins_over_the_agents_manifest(wish, setting, turns):
    class Agent(ScriptedAgent):
        @hookimpl
        def manifest(self):
            return AgentManifest(api_version=1, when_busy=wish)

    slow = Held()
    async with Harness(options=Options(when_busy=setting)) as chat:
        chat.router.set_agent(agent := Agent(slow.work))
        for text in "abc":
            await chat.say(text, wait=False)
        slow.release()
    assert len(agent.turns) == turns


async def test_two_senders_threads_or_sessions_are_never_merged():
    slow = Held()
    async with Harness(slow.work, options=COLLECT) as chat:
        for sender, text in [("a", "slow"), ("a", "1"), ("b", "2"), ("a", "3"), ("a", "/new"), ("a", "4")]:
            await chat.say(text, sender_id=sender, wait=False, **ROOM)
        await chat.say("5", sender_id="a", thread_id="t", wait=False, **ROOM)
        slow.release()
    assert sorted(asked(chat)) == ["1", "2", "3", "4", "5", "slow"]


async def test_a_joined_turn_keeps_each_parts_quote_and_labels_and_takes_the_talk_between():
    async def label(message):
        return Allow(labels={"last": message.content[-1]})

    slow = Held()
    async with Harness(slow.work, options=COLLECT, trigger=MENTION, sanitizer=Layer(label)) as chat:
        await chat.say("@Clawia slow", wait=False, **ROOM)
        await chat.say("@Clawia a", quoted=Quote("x"), wait=False, **ROOM)
        await chat.say("talk", wait=False, **ROOM)
        await chat.say("@Clawia b", quoted=Quote("y"), wait=False, **ROOM)
        slow.release()
    turn = chat.agent.turns[1]
    assert "><quoted>x</quoted>@Clawia a\n<quoted>y</quoted>@Clawia b</message>" in turn.prompt
    assert (context_of(turn), turn.labels) == (["talk"], {"last": "a, x, b, y"})


async def test_a_line_that_makes_an_attack_of_the_whole_is_deflected_and_the_rest_is_answered():
    slow = Held()
    async with Harness(slow.work, options=COLLECT, prompt_guardian=Layer(refuse_both_halves)) as chat:
        for text in ("slow", "AA", "BB", "CC"):
            await chat.say(text, wait=False)
        slow.release()
    assert outcomes(chat) == ["triggered", "triggered", "deflected", "merged"]
    assert chat.channel.texts == ["No.", "done", "AA\nCC"]


@pytest.mark.parametrize(("text", "count", "sizes"), [("x", 102, [100, 2]), ("x" * 40_000, 3, [2, 1])])
async def test_past_the_limit_a_new_turn_starts(text, count, sizes):
    slow = Held()
    async with Harness(slow.work, None, None, options=COLLECT) as chat:
        for line in ["slow", *[text] * count]:
            await chat.say(line, wait=False)
        slow.release()
    assert [len(whole.split()) for whole in asked(chat)[1:]] == sizes


async def test_a_line_after_stop_joins_no_dropped_turn():
    slow = Held()
    async with Harness(slow.work, options=COLLECT) as chat:
        await chat.say("slow", sender_id="other", wait=False, **ROOM)
        for text in ("a", "b", "/stop", "c"):
            await chat.say(text, wait=False, **ROOM)
        slow.release()
    assert asked(chat) == ["slow", "c"]


@pytest.mark.parametrize("captioned", [0, 1, 2])
async def test_an_album_is_one_turn_wherever_its_caption_is(captioned):
    limiter = Layer()
    async with Harness(trigger=MENTION, default_layers=True, rate_limiter=limiter) as chat:
        for number in range(3):
            await chat.emit("@Clawia which?" * (number == captioned), batch_id="b", **photo(number), **ROOM)
            await pass_time(chat, 1.9)
        assert not chat.decisions
        chat.clock.advance(0.1)
        await chat.channel.wait_for_texts("@Clawia which?")
    [turn] = chat.agent.turns
    assert (len(turn.message.attachments), turn.context, len(limiter.trail)) == (3, (), 1)
    assert [(d.message.id, d.outcome) for d in chat.decisions] == [
        ("0", "triggered"),
        ("1", "merged"),
        ("2", "merged"),
    ]


@pytest.mark.parametrize("asker", ["user", "other"])
async def test_a_request_ends_the_wait_of_an_album_that_it_may_be_about(asker):
    async with Harness(trigger=MENTION) as chat:
        for number in range(2):
            await chat.emit("", batch_id="b", **photo(number), **ROOM)
        await chat.emit("@Clawia those?", sender_id=asker, **ROOM)
        await chat.channel.wait_for_sent(1)
    assert outcomes(chat) == ["buffered", "buffered", "triggered"]
    assert [message.id for message in chat.agent.turns[0].context] == ["0", "1"]


async def test_an_album_that_asks_holds_up_nobody_else_and_is_not_split_by_them():
    async with Harness(trigger=MENTION) as chat:
        await chat.emit("@Clawia which?", batch_id="b", **photo(0), **ROOM)
        await chat.emit("@Clawia other", sender_id="other", **ROOM)
        await chat.channel.wait_for_texts("@Clawia other")
        await chat.say("", batch_id="b", **photo(1), **ROOM)
    assert len(chat.agent.turns[1].message.attachments) == 2


async def test_a_blank_piece_has_the_sanitized_names_too():
    async with Harness(default_layers=True) as chat:
        for text in ("words", " \x1f"):
            await chat.emit(text, batch_id="b", sender_name="E\u202eve", chat_name="o\u202eps", **ROOM)
    message = chat.agent.turns[0].message
    assert (message.content, message.sender_name, message.chat_name) == ("words", "Eve", "ops")


async def test_the_answer_to_a_question_is_no_piece_of_a_paste():
    async def ask(turn):
        return str(await turn.confirm("Delete it?"))

    async with Harness(ask, default_layers=True, channel=FakeChannel(max_message_length=200)) as chat:
        await chat.say("delete it", wait=False)
        code = code_in((await chat.channel.wait_for_sent(1))[0].text)
        await chat.emit("word " * 38, id="1")
        assert (await chat.say(f"no {code}", id="2", wait=False)).outcome == "consumed"


@pytest.mark.parametrize(("last", "reply"), [("BB", "No."), ("CC", "ok")])
async def test_a_long_burst_is_read_as_a_whole_once(last, reply):
    slow, guardian = Held(), Layer(refuse_both_halves)
    async with Harness(slow.work, "ok", options=COLLECT, prompt_guardian=guardian) as chat:
        for text in ("slow", *["x"] * 28, "AA", last):
            await chat.say(text, wait=False)
        slow.release()
    assert (chat.channel.texts, len(guardian.trail)) == (["done", reply], 31 + 4 + 1)


@pytest.mark.parametrize("batch_id", ["b", None])
async def test_the_quotes_of_a_batch_or_a_burst_pass_the_guardian_together(batch_id):
    slow = Held()
    async with Harness(slow.work, "ok", options=COLLECT, prompt_guardian=Layer(refuse_both_halves)) as chat:
        await chat.say("slow", wait=False)
        for text in ("AA", "BB"):
            await chat.emit("", quoted=Quote(text, is_forward=True), batch_id=batch_id)
        await chat.say("and?", wait=False, id="last")
        slow.release()
    assert [quote.omitted for quote in chat.agent.turns[1].message.quotes] == ["withheld for security"] * 2
    assert chat.channel.texts == ["done", "ok"]


@pytest.mark.parametrize("ending", ["time", "shutdown"])
async def test_the_wait_for_quiet_outlasts_its_senders_lines_that_are_still_in_the_stages(ending):
    async def until_shutdown(_):
        while ending == "shutdown" and chat.router.is_ready:
            await let_others_run()
        return await slow.work(_)

    slow = Held(Allow())
    sanitizer = Layer(Allow(), until_shutdown, Allow())
    async with Harness(trigger=MENTION, options=Options(quiet_seconds=1), sanitizer=sanitizer) as chat:
        for text in ("@Clawia see:", "line 1", "line 2"):
            await chat.emit(text, **ROOM)
        await let_others_run()
        await pass_time(chat, 2 * (ending == "time"))
        slow.release()
    assert asked(chat) == ["@Clawia see:\nline 1\nline 2"]


async def test_a_restored_turn_waits_for_quiet_again_and_collects_talk():
    store, slow = MemoryStore(), Held()
    async with Harness(slow.work, store=store, trigger=MENTION, options=Options(drain_seconds=0)) as chat:
        await chat.say("@Clawia slow", sender_id="other", wait=False, **ROOM)
        await chat.say("@Clawia see:", wait=False, **ROOM)
    async with Harness(store=store, trigger=MENTION, options=Options(quiet_seconds=1)) as chat:
        await chat.say("line 1", wait=False, **ROOM)
    assert asked(chat) == ["@Clawia slow", "@Clawia see:\nline 1"]


async def test_a_batch_id_joins_only_one_senders_parts():
    async with Harness() as chat:
        for sender, batch, text in [("a", "1", "a1"), ("b", "1", "b1"), ("a", "1", "a2"), ("a", "2", "a3")]:
            await chat.emit(text, sender_id=sender, batch_id=batch, **ROOM)
    assert sorted(asked(chat)) == ["a1\na2", "a3", "b1"]


async def test_a_batch_is_sanitized_and_passes_or_fails_the_guardian_as_a_whole():
    async with Harness(sanitizer="sanitizer", prompt_guardian=Layer(refuse_both_halves)) as chat:
        await chat.emit("A\u200bA", batch_id="b")
        await chat.say("BB", batch_id="b")
        await chat.emit("C\u200bC", batch_id="c")
        await chat.say("DD", batch_id="c")
    assert outcomes(chat) == ["deflected", "deflected", "triggered", "merged"]
    assert chat.channel.texts == ["No.", "CC\nDD"]


@pytest.mark.parametrize(
    ("manifest", "piece", "is_cut"),
    [
        ({"max_message_length": 1_000}, "x" * 1_000, True),
        ({"max_message_length": 1_000}, "x" * 900, True),
        ({"max_message_length": 1_000}, "x" * 899, False),
        ({"max_message_length": 1_000}, "x" * 1_001, False),
        ({"max_message_length": 1_000, "length_unit": "utf8"}, "한" * 333, True),
        ({"max_message_length": 1_000, "paste_cut_length": 0}, "x" * 1_000, False),
        ({"max_message_length": 100, "paste_cut_length": 400}, "x" * 450, True),
        ({}, "x" * 2_000, False),
    ],
    ids=range(8),
)
async def test_a_paste_that_was_cut_at_the_limit_is_one_turn_with_no_wait_after_its_end(
    manifest, piece, is_cut
):
    async with Harness(*["ok"] * 4, channel=FakeChannel(**manifest)) as chat:
        for text in (piece, piece, "end", "next"):
            await chat.emit(text)
        await chat.router.wait_idle()  # the clock stands still
    assert asked(chat) == ([f"{piece}\n{piece}\nend", "next"] if is_cut else [piece, piece, "end", "next"])


async def test_neither_a_command_nor_a_much_later_message_goes_on_with_a_paste():
    async with Harness("ok", "ok", channel=FakeChannel(max_message_length=1_000)) as chat:
        for text, hours in [("x" * 1_000, 0), ("/whoami", 0), ("y" * 1_000, 0), ("later", 1)]:
            await chat.emit(text, timestamp=chat.clock.now() + timedelta(hours=hours))
    assert outcomes(chat) == ["triggered", "command", "triggered", "triggered"]


async def test_with_quiet_seconds_a_turn_waits_and_collects_all_its_senders_lines():
    async with Harness(trigger=MENTION, options=Options(quiet_seconds=3)) as chat:
        for sender, text in [("a", "@Clawia see:"), ("b", "talk"), ("a", "line 1"), ("a", "line 2")]:
            await chat.say(text, sender_id=sender, wait=False, **ROOM)
            await pass_time(chat, 1.4)
        await pass_time(chat, 1.5)
        assert not chat.agent.turns
        chat.clock.advance(0.2)
        await chat.channel.wait_for_texts("@Clawia see:\nline 1\nline 2")
        assert (await chat.say("afterwards", sender_id="a", **ROOM)).outcome == "buffered"
    assert context_of(chat.agent.turns[0]) == ["talk"]


async def test_two_senders_are_each_collected_and_a_stop_needs_no_wait():
    async with Harness(options=Options(quiet_seconds=3)) as chat:
        await chat.say("gone", wait=False)
        await chat.say("/stop")
        for sender in "abab":
            await chat.say(sender, sender_id=sender, wait=False, **ROOM)
    assert asked(chat) == ["a\na", "b\nb"]  # stopping the router ends the wait


async def test_talk_that_is_collected_passes_the_guardian_with_the_rest():
    guardian = Layer(refuse_both_halves)
    async with Harness(trigger=MENTION, options=Options(quiet_seconds=1), prompt_guardian=guardian) as chat:
        for text in ("@Clawia AA", "BB"):
            await chat.say(text, wait=False, **ROOM)
    assert (asked(chat), chat.channel.texts) == ([], ["No."])
    assert chat.turn_endings[0].reason == "deflected by Layer: both halves"


async def test_a_burst_and_an_album_outlast_a_restart(tmp_path):
    store, options = (
        {"use": "sqlite", "path": str(tmp_path / "router.db")},
        Options(when_busy="collect", drain_seconds=0),
    )
    slow, screening = Held(), Held(Allow())
    guardian = Layer(*[Allow(labels={"a": "b"})] * 5, screening.work)
    async with Harness(slow.work, store=store, options=options, prompt_guardian=guardian) as chat:
        await chat.say("slow", wait=False)
        await chat.say("one", quoted=Quote("q", "u2"), wait=False, **photo(1))
        await chat.say("two", wait=False)
        for number in (2, 3):
            await chat.emit(f"photo {number}", batch_id="b", chat_id="other", **photo(number))
    async with Harness(store=store, options=options) as chat:
        await chat.settle()
    assert sorted(asked(chat)) == ["one\ntwo", "photo 2\nphoto 3", "slow"]
    [turn] = [turn for turn in chat.agent.turns if turn.message.quoted]
    assert (turn.message.quotes, turn.labels, len(turn.message.attachments)) == (
        (Quote("q", "u2"),),
        {"a": "b"},
        1,
    )


async def test_parts_of_a_backlog_that_were_sent_hours_apart_are_no_batch():
    async with Harness() as chat:
        for hours in (0, 8):
            await chat.emit(str(hours), batch_id="b", timestamp=chat.clock.now() + timedelta(hours=hours))
    assert asked(chat) == ["0", "8"]
