"""What a model's output becomes, and what start-up says of the model's name."""

import logging

import pytest
from openai_turns import group_turn, line

import channel_sdk
from channel_sdk.testing import FakeTurn

pytestmark = pytest.mark.anyio

NOTHING = ["", " \n", "<think>hm</think>", "hm</think>", "[THINK]hm[/THINK]", "NO_REPLY"]


def dm_and_group():
    return FakeTurn(), group_turn(line("ann", "hi"))


@pytest.mark.parametrize("text", NOTHING)
async def test_a_reply_with_no_answer_gets_a_notice_in_a_dm_only(start, endpoint, text):
    agent, (dm, group) = await start(), dm_and_group()
    endpoint.script = [endpoint.says(text)] * 2
    with pytest.raises(channel_sdk.ChannelRouterError, match="empty") as raised:
        await agent.respond(dm)
    assert "no answer" in raised.value.notice
    assert await agent.respond(group) == (text or None)
    assert await agent.respond(FakeTurn()) == "Hello"
    assert endpoint.sent()[1::2] == ["<internal></internal>"]


async def test_chosen_silence_stays_silence_in_a_dm(start, endpoint):
    endpoint.script = [endpoint.says(text := "<think>hm</think><internal>only thanks</internal>")]
    assert await (await start()).respond(FakeTurn()) == text


@pytest.mark.parametrize(
    ("text", "finish_reason", "words"),
    [
        ("<think>let me ponder", "length", "length limit"),
        ("", "length", "length limit"),
        ("", "content_filter", "content filter"),
        ("First, take", "content_filter", "content filter"),
    ],
)
async def test_a_reply_that_was_stopped_gets_a_notice_with_the_cause(
    start, endpoint, text, finish_reason, words
):
    agent = await start()
    for turn in dm_and_group():
        endpoint.script = [endpoint.says(text, finish_reason)]
        with pytest.raises(channel_sdk.ChannelRouterError, match=words) as raised:
            await agent.respond(turn)
        assert isinstance(raised.value, channel_sdk.NoAnswer)
        assert words in raised.value.notice


async def test_the_note_of_a_cut_stands_outside_an_open_block(start, endpoint):
    endpoint.script = [endpoint.says("Lima. <think>or is", "length")]
    assert (
        await (await start()).respond(FakeTurn()) == "Lima.\n\n(The reply was cut short at the length limit.)"
    )


async def test_of_a_list_of_parts_the_text_parts_are_the_reply(start_streaming, endpoint):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}
    parts = [[thinking], [thinking, {"type": "text", "text": "It is"}], [], " Lima."]
    endpoint.script = [[*(endpoint.chunk(content=content) for content in parts), endpoint.chunk("stop")]]
    assert await (await start_streaming()).respond(turn := FakeTurn()) == "It is Lima."
    assert turn.streamed == ["It is", " Lima."]


def warnings_in(caplog):
    return [record.getMessage() for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize("listed", ["llama3.2", "llama3.2:latest", "models/llama3.2"])
async def test_a_model_that_the_endpoint_lacks_is_named_at_start(start, endpoint, caplog, listed):
    endpoint.model, endpoint.listed, endpoint.script = "lama3.2", [listed], [(404, "not found")]
    await start(model="lama3.2")
    [warning] = warnings_in(caplog)
    assert "'lama3.2' (did you mean 'llama3.2'?)" in warning


@pytest.mark.parametrize(
    ("listed", "requests"),
    [([], 0), (["big", "small"], 0), (["small:latest"], 0), (["models/small"], 0), (["a.gguf"], 1)],
)
async def test_a_model_that_is_listed_or_answers_draws_no_warning(start, endpoint, caplog, listed, requests):
    endpoint.listed = listed
    await start()
    assert (warnings_in(caplog), len(endpoint.requests)) == ([], requests)


@pytest.mark.parametrize("has_wrong_path", [False, True])
async def test_an_endpoint_without_a_list_of_models_is_tried_with_a_prompt(
    start, endpoint, caplog, has_wrong_path
):
    endpoint.models_status, endpoint.script = 404, [(404, "no such page")] * has_wrong_path
    await start()
    assert ["check model and base_url" in warning for warning in warnings_in(caplog)] == [
        True
    ] * has_wrong_path


async def streamed(agent, endpoint, text, finish_reason="stop"):
    endpoint.script = [endpoint.says(text, finish_reason)]
    await agent.respond(turn := FakeTurn())
    return "".join(turn.streamed)


@pytest.mark.parametrize(
    "text", ["Lima.", "<think>hm</think>Lima.", "[THINK]hm[/THINK]Lima.", "Use `</think>`."]
)
async def test_replies_are_streamed_after_one_without_unopened_reasoning(start, endpoint, text):
    agent = await start()
    assert [await streamed(agent, endpoint, text) for _ in range(2)] == ["", text]


@pytest.mark.parametrize("text", ["hm</think>Lima.", "hm\n[/THINK]\nLima.", "</think>Lima."])
async def test_a_model_whose_template_opens_its_reasoning_is_never_streamed(start, endpoint, text):
    agent = await start()
    assert [await streamed(agent, endpoint, each) for each in (text, "Lima.", text)] == [""] * 3


async def test_unopened_reasoning_ends_streaming(start_streaming, endpoint):
    agent = await start_streaming()
    await streamed(agent, endpoint, "hm</think>Lima.")
    assert await streamed(agent, endpoint, "hm</think>Lima.") == ""


async def test_a_reply_that_was_cut_before_its_closer_does_not_start_streaming(start, endpoint):
    agent = await start()
    await streamed(agent, endpoint, "They want a", "length")
    assert await streamed(agent, endpoint, "hm</think>Lima.") == ""


async def test_text_before_a_tool_call_does_not_start_streaming(start, endpoint):
    agent = await start()
    endpoint.script = [endpoint.calls(("clock__now", {}), text="They want the time")]
    await agent.respond(FakeTurn())
    assert await streamed(agent, endpoint, "hm</think>Lima.") == ""


async def test_unopened_reasoning_that_is_cut_is_not_sent_as_the_answer(start, endpoint):
    agent = await start(history_turns=0)
    await streamed(agent, endpoint, "hm</think>Lima.")
    with pytest.raises(channel_sdk.NoAnswer, match="length limit"):
        await streamed(agent, endpoint, "They want a", "length")
    endpoint.script = [endpoint.says("hm</think>It is", "length")]
    assert "It is\n\n(The reply was cut" in await agent.respond(FakeTurn())


@pytest.mark.parametrize("texts", [("Lima.", "hm</think>Lima."), ("hm</think>Lima.", "Lima.")])
async def test_one_stray_closer_does_not_hide_later_cut_answers(start, endpoint, texts):
    agent = await start()
    for text in texts:
        await streamed(agent, endpoint, text)
    endpoint.script = [endpoint.says("It is", "length")]
    assert (await agent.respond(FakeTurn())).startswith("It is\n\n(The reply was cut")


async def test_the_model_is_not_taught_a_tag_that_the_router_would_send(start, endpoint):
    agent = await start()
    endpoint.script = [endpoint.says("NO_REPLY")]
    for _ in range(2):
        await agent.respond(group_turn(line("ann", "hi"), internal_tags=("think",)))
    assert "<internal>" not in str(endpoint.requests)
    assert "NO_REPLY" in endpoint.requests[-1]["messages"][0]["content"]
    assert endpoint.sent()[-2] == "NO_REPLY"
