"""A model's reasoning and `NO_REPLY` stay out of the chat, whatever the agent."""

import pytest
from router_props import ROOM, Layer, let_others_run

from channel_sdk import Allow, Attachment, Stop
from router_core import notices
from router_core.testing import EditingChannel, Harness

pytestmark = pytest.mark.anyio

MARKED = [
    "[THINK]§[/THINK]It is Lima.",
    "◁think▷§◁/think▷It is Lima.",
    "<|channel>thought\n§<channel|>It is Lima.",
    "<|START_THINKING|>§<|END_THINKING|><|START_RESPONSE|>It is Lima.<|END_RESPONSE|>",
    "<|begin_of_thought|>§<|end_of_thought|>\n<|begin_of_solution|>It is Lima.<|end_of_solution|>",
    "<|channel|>analysis<|message|>§<|end|><|start|>assistant<|channel|>final<|message|>"
    "It is Lima.<|return|>",
]
OPENED_BY_THE_TEMPLATE = [
    "They want a capital.</think>It is Lima.",
    "They want a capital.\n[/THINK]\nIt is Lima.",
    "They want a capital.<|end|><|start|>assistant<|channel|>final<|message|>It is Lima.",
    "They want a capital.\n[BEGIN FINAL RESPONSE]\nIt is Lima.\n[END FINAL RESPONSE]<|end|>",
]


def streaming(chunks):
    async def agent(turn):
        for chunk in chunks:
            await turn.stream(chunk)
            await let_others_run()

    return agent


async def chat_after(reply, **fields):
    async with Harness(reply, channel=EditingChannel()) as chat:
        await chat.say("hello", **fields)
    return chat


@pytest.mark.parametrize("reply", MARKED + OPENED_BY_THE_TEMPLATE)
async def test_only_the_answer_stays_in_the_chat(reply):
    assert (await chat_after(reply)).channel.texts == ["It is Lima."]
    assert (await chat_after(streaming(reply))).channel.texts == ["It is Lima."]


@pytest.mark.parametrize("reply", MARKED)
async def test_a_stream_never_shows_marked_reasoning_or_part_of_a_marker(reply):
    history = (await chat_after(streaming(reply))).channel.history
    assert len(history) > 5
    assert all("It is Lima.".startswith(text) for [text] in history)


async def test_streamed_reasoning_is_replaced_as_soon_as_its_closer_comes():
    async def agent(turn):
        await turn.stream("They want a capital.")
        await chat.channel.wait_for_texts("They want a", "capital.")
        await turn.stream("</think>")
        await chat.channel.wait_for_texts(notices.WITHDRAWN, notices.WITHDRAWN)
        await turn.stream("It is Lima.")

    async with Harness(agent, channel=EditingChannel(max_message_length=12)) as chat:
        await chat.say("hello")
    assert chat.channel.texts == ["It is Lima.", notices.WITHDRAWN]


async def test_an_answer_that_follows_a_file_and_a_closer_is_sent_whole_and_once():
    async def agent(turn):
        for text in ("Hm.", "</think>It is"):
            await turn.stream(text)
            await turn.send_attachment(Attachment("a.txt", "text/plain", b"a"))
        await turn.stream(" Lima.")

    assert (await chat_after(agent)).channel.texts[1:] == ["It is", "Lima."]


@pytest.mark.parametrize(
    ("before", "after"),
    [("Here:\n```xml\n<a>", "<b>keep me</b>\n</think>\n```\nEnd."), ("Here.", "Add\n</think>\nto it.")],
)
async def test_a_closer_hides_nothing_once_a_part_has_been_sent(before, after):
    async def agent(turn):
        await turn.stream(f"{before}\n")
        await turn.send_attachment(Attachment("a.txt", "text/plain", b"a"))
        await turn.stream(after)

    assert (await chat_after(agent)).channel.texts == [before, after]


@pytest.mark.parametrize("answer", ["Add\n</think>\nto it.", "a</think>b"])
async def test_the_rules_for_reasoning_apply_once_also_when_a_filter_changes_the_text(answer):
    reply = f"<think>hm</think>{answer}"
    for agent in (reply, streaming(reply)):
        assert (await chat_after(agent)).channel.texts == [answer]
    async with Harness(reply, output_filter=Layer(Allow(content=f"{answer}!"))) as chat:
        await chat.say("hello")
    assert chat.channel.texts == [f"{answer}!"]


@pytest.mark.parametrize("text", ["[THINK] Planning meeting at 3", "Bad token:\n</think>\nSee the log"])
async def test_a_programs_text_loses_only_the_blocks_of_tags(text):
    async with Harness() as chat:
        await chat.router.send_response("test", "chat", f"{text}<internal>x</internal>")
        await chat.settle()
    assert chat.channel.texts == [text]


@pytest.mark.parametrize(
    "reply",
    [
        "Cut at `</think>` there.",
        "Split at `a</think>b`, or at the </think> tag.",
        "Mistral has `[THINK]a[/THINK]`.",
        "```\n<think>a</think>\n◁/think▷\n```",
        "Use `<think>` and `</think>`.",
        "a</internal>b",
        "Second, add **</think>** to the template. Then restart.",
        "Line 12 has a stray </reasoning> — delete it.",
        "It has two tags. </think> is the second.",
        "Three steps:\n[STOP] Breathe.\n[THINK] What are the risks?\n[ACT] Do it.",
        "Say NO_REPLY",
        "NO_REPLY means silence.",
        "```\nNO_REPLY\n```",
    ],
)
async def test_what_is_only_talked_about_stays(reply):
    assert (await chat_after(reply, **ROOM)).channel.texts == [reply]
    history = (await chat_after(streaming(reply), **ROOM)).channel.history
    assert history[-1] == [reply]
    assert [notices.WITHDRAWN] not in history


async def test_literal_text_keeps_its_markers_also_after_a_filter_has_changed_it():
    notice = "a</think>b [THINK]c\nNO_REPLY"
    stages = {
        "prompt_guardian": Layer(Stop("no", notice)),
        "output_filter": Layer(Allow(content=f"{notice}!")),
    }
    async with Harness(**stages) as chat:
        await chat.say("hello")
    assert stages["output_filter"].offers[0]["text"] == notice
    assert chat.channel.texts == [f"{notice}!"]


@pytest.mark.parametrize("reply", ["NO_REPLY", " NO_REPLY\n", "<think>Not for me.</think>\nNO_REPLY"])
async def test_no_reply_is_silence(reply):
    for agent in (reply, streaming(reply)):
        chat = await chat_after(agent, **ROOM)
        assert (chat.channel.history, chat.turn_endings[0].result) == ([], "silent")


async def test_no_reply_as_the_last_line_is_never_shown():
    reply = "Done.\n\nNO_REPLY\n"
    assert (await chat_after(reply, **ROOM)).channel.texts == ["Done."]
    history = (await chat_after(streaming(reply), **ROOM)).channel.history
    assert history == [["D"], ["Do"], ["Don"], ["Done"], ["Done."]]


@pytest.mark.parametrize("reply", ["<think>Hm.</think>", "[THINK]Hm", "Hm.</think>\n"])
async def test_reasoning_alone_gets_one_notice_in_a_dm_and_is_silence_in_a_group(reply):
    for agent in (reply, streaming(reply)):
        chat = await chat_after(agent)
        assert chat.channel.texts == [notices.AGENT_FAILED]
        assert chat.turn_endings[0].reason == "the reply was only reasoning"
    assert (await chat_after(reply, **ROOM)).channel.texts == []
