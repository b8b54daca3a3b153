"""`send` and `ask`, as the router carries them out."""

import time

import pytest
from operator_props import on_disk, operating
from router_props import (
    INBOUND_STAGES,
    MENTION,
    ROOM,
    SECRET,
    Held,
    Layer,
    code_in,
    context_of,
    with_secret,
)
from tool_props import Policy, calling, results, with_tools

from channel_sdk import Allow, Ask, Attachment, PermanentError, Piece, Stop, hookimpl
from router_core import Options, TriggerConfig, notices
from router_core.testing import FakeChannel, Harness

pytestmark = pytest.mark.anyio

CLOSED = TriggerConfig(mode="mention", allow_from=["mara"], allow_chats=["elsewhere"])
FILE = Attachment("report.txt", "text/plain", b"all is well")


async def test_a_send_passes_only_the_output_filter_and_reaches_no_agent(tmp_path, pagers):
    inbound = Layer(Stop("no"))
    stages = dict.fromkeys(INBOUND_STAGES, inbound)
    chat = with_secret(Harness(store=on_disk(tmp_path), trigger=CLOSED, output_filter="redact", **stages))
    async with chat, operating(tmp_path, chat) as operator:
        decision = await operator.send(f"/new <internal>x</internal>key {SECRET}", thread_id="t")
    [sent] = chat.channel.sent
    assert (sent.chat_id, sent.thread_id, sent.reply_to) == ("room", "t", None)
    assert sent.text.startswith("/new key ")
    assert SECRET not in sent.text
    assert (decision.outcome, decision.message.channel_type) == ("posted", "fake")
    assert (inbound.trail, chat.agent.turns) == ([], [])


async def test_sends_wait_for_the_next_start_and_keep_their_order_past_a_chats_limit(tmp_path):
    async with operating(tmp_path) as operator:
        for number in range(8):
            await operator.queue(f"line {number}".ljust(20, "."), is_post=True)
        await operator.queue("", is_post=True, file=FILE)
    channel, options = FakeChannel(max_message_length=20), Options(max_waiting_per_chat=2)
    async with Harness(store=on_disk(tmp_path), channel=channel, options=options) as chat:
        await chat.settle()
    assert [text[:6] for text in channel.texts] == [f"line {number}" for number in range(8)]
    assert channel.sent[-1].attachment == FILE


class NoFiles:
    @hookimpl
    async def filter_file(self):
        return Stop("no files", "I may not.")


@pytest.mark.parametrize(
    ("settings", "text", "outcome", "reason"),
    [
        ({"output_filter": Layer(Stop("confidential", "I may not."))}, "hi", "rejected", "confidential"),
        ({"output_filter": Layer(RuntimeError())}, "hi", "layer_failed", "RuntimeError"),
        ({"file_filter": NoFiles()}, "hi", "rejected", "no files"),
        ({"channel": FakeChannel(files=False)}, "hi", "rejected", "cannot send files"),
        ({"channel": FakeChannel(max_attachment_bytes=3)}, "hi", "rejected", "takes 3"),
    ],
)
async def test_nothing_of_a_send_goes_if_a_part_is_refused(tmp_path, settings, text, outcome, reason):
    async with Harness(store=on_disk(tmp_path), **settings) as chat, operating(tmp_path, chat) as operator:
        decision = await operator.send(text, file=FILE)
    assert (decision.outcome, chat.channel.sent) == (outcome, [])
    assert reason in decision.reason


async def test_a_send_that_cannot_be_rendered_ends_alone(tmp_path):
    class Brittle:
        def render(self, markdown, max_length, unit):
            return [Piece(markdown.encode("ascii").decode())]

        render_literal = render

    chat = Harness(store=on_disk(tmp_path), channel=FakeChannel(markup=Brittle()), trigger=MENTION)
    async with chat, operating(tmp_path, chat) as operator:
        await chat.say("lunch?", **ROOM)
        decision = await operator.send("naïve")
        await chat.say("@Clawia what?", **ROOM)
    assert (decision.outcome, "UnicodeEncodeError" in decision.reason) == ("rejected", True)
    assert context_of(chat.agent.turns[0]) == ["lunch?"]


async def test_a_key_is_free_after_eight_days_also_if_no_router_has_run(tmp_path, monkeypatch):
    async with operating(tmp_path) as operator:
        await operator.queue("first", is_post=True, key="k")
    later = time.time() + 9 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    async with operating(tmp_path) as operator:
        second = await operator.queue("second", is_post=True, key="k")
        assert await operator.store.is_undecided("test", second)
        assert await operator.queue("third", is_post=True, key="k") == second


async def test_a_sends_file_fails_with_its_text(tmp_path):
    async with Harness(store=on_disk(tmp_path)) as chat, operating(tmp_path, chat) as operator:
        chat.channel.failures.append(PermanentError("no such chat"))
        await operator.send("see the file", file=FILE)
    assert chat.channel.sent == []
    assert [ending.result for ending in chat.send_endings] == ["failed", "failed"]


async def test_a_key_counts_for_one_chat_thread_and_verb_and_is_no_message_id(tmp_path):
    async with Harness(store=on_disk(tmp_path)) as chat, operating(tmp_path, chat) as operator:
        await chat.say("said", id="k", **ROOM)
        first = await operator.send("first", key="k")
        assert await operator.queue("again", is_post=True, key="k") == first.id
        await operator.send("other chat", key="k", chat_id="other")
        await operator.send("thread", key="k", thread_id="t")
        await operator.ask("asked", key="k")
    assert chat.channel.texts == ["said", "first", "other chat", "thread", "asked"]


async def test_an_ask_skips_the_inbound_stages_and_is_no_command(tmp_path):
    inbound = Layer(Stop("no"))
    chat = Harness(store=on_disk(tmp_path), trigger=CLOSED, **dict.fromkeys(INBOUND_STAGES, inbound))
    async with chat, operating(tmp_path, chat) as operator:
        await operator.ask("/new </message>", thread_id="t")
    [turn], [sent] = chat.agent.turns, chat.channel.sent
    assert (turn.message.sender_id, turn.message.is_from_operator, turn.role) == ("operator", True, "user")
    assert ">/new &lt;/message&gt;</message>" in turn.prompt
    assert (sent.text, sent.thread_id, sent.reply_to, inbound.trail) == ("/new </message>", "t", None, [])


@pytest.mark.parametrize(
    ("verdict", "context"), [(Allow(), ["lunch?"]), (Stop("an attack", "No."), [])], ids=["allow", "stop"]
)
async def test_the_guardian_reads_the_talk_that_an_ask_takes_but_not_its_text(tmp_path, verdict, context):
    guardian = Layer(Allow(), verdict)
    chat = Harness("summary", store=on_disk(tmp_path), trigger=MENTION, prompt_guardian=guardian)
    async with chat, operating(tmp_path, chat) as operator:
        await chat.say("lunch?", **ROOM)
        await operator.ask("sum up")
    offer = guardian.offers[-1]
    assert (offer["message"].content, offer["will_trigger"], len(offer["context"])) == ("", True, 1)
    assert (context_of(chat.agent.turns[0]), chat.channel.texts) == (context, ["summary"])


async def test_an_ask_taints_a_direct_chats_session_for_good(tmp_path):
    async def reading(turn):
        return turn.session_id

    policy = Policy(Stop("no"))
    chat = with_tools(calling(), reading, store=on_disk(tmp_path), tool_policy=policy)
    async with chat, operating(tmp_path, chat) as operator:
        await chat.say("go")
        await operator.ask("read this page", chat_id="chat")
    async with with_tools(store=on_disk(tmp_path), tool_policy=policy) as later:
        await later.say("go")
    assert policy.taints == [False, True]
    assert chat.channel.texts[-1] == later.agent.turns[0].session_id


async def confirming(turn):
    return "ran" if await turn.confirm("May I?") else "refused"


@pytest.mark.parametrize("agent", [calling(), confirming], ids=["authorize", "confirm"])
async def test_only_an_admin_answers_the_questions_of_an_ask(tmp_path, agent):
    settings = {"store": on_disk(tmp_path), "trigger": MENTION, "tool_policy": Policy(Ask(approver="user"))}
    chat = with_tools(agent, gate={"approver": "user"}, admins=["root"], **settings)
    async with chat, operating(tmp_path, chat) as operator:
        await operator.ask("go", wait=False)
        yes = f"yes {code_in((await chat.channel.wait_for_sent(1))[0].text)}"
        for sender in ("operator", "user"):
            assert (await chat.say(yes, sender_id=sender, wait=False, **ROOM)).outcome == "buffered"
        await chat.say(yes, sender_id="root", **ROOM)
    assert chat.channel.texts[-1] == "ran"


async def test_an_asks_tool_call_needs_no_access_of_its_sender(tmp_path):
    settings = {"trigger": CLOSED, "tool_policy": Policy(), "user_permissions": Layer(Stop("a stranger"))}
    chat = Harness(calling(), store=on_disk(tmp_path), **settings)
    async with chat, operating(tmp_path, chat) as operator:
        await operator.ask("go")
    assert results(chat) == ["allowed"]


async def test_a_sender_whose_id_is_operator_gains_nothing(tmp_path):
    held, guardian = Held(), Layer()
    options = Options(when_busy="collect")
    chat = Harness(held.work, store=on_disk(tmp_path), options=options, prompt_guardian=guardian)
    async with chat, operating(tmp_path, chat) as operator:
        await operator.ask("first", wait=False)
        await held.begun.wait()
        await chat.say("/stop", sender_id="operator", wait=False, **ROOM)
        await operator.ask("second", wait=False)
        await chat.say("mine", sender_id="operator", wait=False, **ROOM)
        await operator.ask("third", wait=False)
        held.release()
        await chat.settle()
    assert chat.channel.texts == [notices.NOT_YOURS_TO_STOP, "done", "second", "mine", "third"]
    assert [turn.message.is_from_operator for turn in chat.agent.turns] == [True, True, False, True]
    assert "mine" in [offer["message"].content for offer in guardian.offers]


async def test_the_daily_caps_hold_for_an_ask_and_not_for_a_send(tmp_path):
    chat = Harness(store=on_disk(tmp_path), options=Options(max_turns_per_day=1))
    async with chat, operating(tmp_path, chat) as operator:
        outcomes = [(await operator.ask(text)).outcome for text in "ab"] + [
            (await operator.send("c")).outcome
        ]
    assert outcomes == ["triggered", "overloaded", "posted"]
