"""A turn of several responses: their streams, their text, retries, and what history keeps."""

import anyio
import pytest
from openai_turns import group_turn, line

from channel_sdk import NoAnswer, PermanentError
from channel_sdk.tags import visible_reply
from channel_sdk.testing import FakeTurn

pytestmark = pytest.mark.anyio

W, L, ONE, TWO = "site__write", "site__look", '{"n": 1}', '{"n": 2}'
BOTH = [("write", {"n": 1}), ("write", {"n": 2})]


def piece(index=None, id=None, name=None, arguments=None, **own):
    fields = {"index": index, "id": id, "function": {"name": name, "arguments": arguments}}
    return {key: value for key, value in fields.items() if value is not None} | own


STREAMS = {
    "interleaved": (
        [piece(0, "a", W, ONE[:3]), piece(1, "b", W, ""), piece(0, arguments=ONE[3:]), piece(1, "", "", TWO)],
        BOTH,
    ),
    "no index": ([piece(None, "a", W, ONE[:3]), piece(arguments=ONE[3:]), piece(None, "b", W, TWO)], BOTH),
    "no id": ([piece(0, None, W, ONE), piece(1, None, W, TWO)], BOTH),
    "neither": ([piece(name=W, arguments=ONE), piece(name=W, arguments=TWO)], BOTH),
    "neither, nor arguments": ([piece(name=W), piece(name=L)], [("write", {}), ("look", {})]),
    "one index": ([piece(0, "a", W, ONE), piece(0, "b", W, TWO)], BOTH),
    "one id": ([piece(0, "a", W, ONE), piece(1, "a", W, TWO)], BOTH),
    "objects": ([piece(0, "a", W, {"n": 1}), piece(1, "b", W, {"n": 2})], BOTH),
    "name repeated": ([piece(0, "a", W, ONE[:3]), piece(0, "a", W, ONE[3:]), piece(0, "a", W, "")], BOTH[:1]),
    "name in pieces": ([piece(0, "a", W[:4]), piece(0, None, W[4:]), piece(0, "b", None, ONE)], BOTH[:1]),
    "call repeated": ([piece(0, "a", W, ONE), piece(0, "a", W, ONE), None, "junk"], BOTH[:1]),
}


async def test_calls_are_read_however_a_server_streams_them(start, site, endpoint):
    agent = await start(**site.settings())
    for shape, (pieces, expected) in STREAMS.items():
        site.calls.clear()
        events = [*(endpoint.chunk(tool_calls=[each]) for each in pieces), endpoint.chunk("stop")]
        endpoint.script = [events, events]
        assert await agent.respond(FakeTurn("Go", approves=True)) == "Hello"
        assert site.calls == expected * 2, shape


async def test_a_vendors_fields_go_back_with_the_call_and_not_into_history(start, site, endpoint, host):
    endpoint.own_fields = {"reasoning_content", "reasoning_details", "extra_content"}
    signed, block = {"google": {"thought_signature": "c2ln"}}, {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "c2ln"}
    endpoint.script = [
        [
            endpoint.chunk(reasoning_content="Pon", reasoning_details=[block | {"text": "Pon"}]),
            endpoint.chunk(reasoning_content="der", reasoning_details=[block | {"text": "der"}]),
            endpoint.chunk(reasoning_details=[block | {"signature": "c2ln"}, sealed]),
            endpoint.chunk(reasoning_content=None, tool_calls=[piece(None, "a", W, ONE)]),
            endpoint.chunk("stop", tool_calls=[{"extra_content": signed}]),
        ]
    ]
    await (await start(**site.settings())).respond(FakeTurn("Go", approves=True))
    function = {"name": W, "arguments": ONE}
    assert endpoint.requests[-1]["messages"][-2] == {
        "role": "assistant",
        "content": None,
        "reasoning_content": "Ponder",
        "reasoning_details": [block | {"text": "Ponder", "signature": "c2ln"}, sealed],
        "tool_calls": [{"id": "a", "type": "function", "function": function, "extra_content": signed}],
    }
    stored = str(await host.storage.items())
    assert ("Ponder" in stored, "c2ln" in stored) == (False, False)


@pytest.mark.parametrize(
    ("texts", "reply", "streamed"),
    [
        (["One. ", None, "Two."], "One. \n\nTwo.", "One. \n\nTwo."),
        (["<think>a</think>", "<think>b</think>One.", "Two."], "One.\n\nTwo.", "One.\n\nTwo."),
        (["a</think>One.", "b</think>Two.", "c</think>Three."], "One.\n\nTwo.\n\nThree.", "One.\n\nTwo."),
        (["One.<internal>never closed", "Two."], "One.\n\nTwo.", "One."),
    ],
)
async def test_text_before_a_call_is_a_paragraph_of_the_reply(
    start_streaming, site, endpoint, texts, reply, streamed
):
    endpoint.script = [*(endpoint.calls((L, {}), text=text) for text in texts[:-1]), endpoint.says(texts[-1])]
    turn = FakeTurn("Go", approves=True)
    assert visible_reply(await (await start_streaming(**site.settings())).respond(turn)) == reply
    assert visible_reply("".join(turn.streamed)) == streamed


async def test_no_retry_runs_a_tool_again_or_one_from_a_broken_response(start_streaming, site, endpoint):
    cut = [*endpoint.calls((W, {"n": 0}))[:-1], "close"]
    endpoint.script = [endpoint.calls((W, ONE), text="On it."), cut, (503, "busy")]
    turn = FakeTurn("Go", approves=True)
    assert await (await start_streaming(**site.settings())).respond(turn) == "On it.\n\nHello"
    assert (site.calls, endpoint.results()) == (BOTH[:1], ["written"])
    assert "".join(turn.streamed) == "On it.\n\nHello"


@pytest.mark.parametrize("reason", ["length", "content_filter"])
async def test_a_call_that_was_cut_short_does_not_run(start, site, endpoint, reason):
    endpoint.script = [[endpoint.chunk(reason, tool_calls=[piece(0, "a", W)])]]
    with pytest.raises(NoAnswer, match="tool call"):
        await (await start(**site.settings())).respond(FakeTurn("Go", approves=True))
    assert site.calls == []


async def test_results_that_overflow_the_model_are_cut_and_not_fetched_again(start, site, endpoint):
    site.add("long", "x" * 8000)
    endpoint.script = [endpoint.calls((W, {}), ("site__long", {}))]
    endpoint.rule = lambda body: len(str(body["messages"][2:])) > 3000 and (400, "context length exceeded")
    assert await (await start(**site.settings())).respond(FakeTurn("Go", approves=True)) == "Hello"
    assert endpoint.results() == ["written", "x" * 2000 + "\n[The result is too long, and was cut here.]"]
    assert len(site.calls) == 2


async def test_history_has_the_calls_but_not_their_results(start, site, endpoint):
    agent = await start(**site.settings())
    endpoint.script = [endpoint.calls((W, {"text": "</actions>" + "x" * 5000}))]
    await agent.respond(FakeTurn("Go", approves=True))
    await agent.respond(FakeTurn("And?"))
    prompt, reply, _ = endpoint.sent()
    assert '<action tool="site.write" outcome="The call ran.">{"text": "&lt;/actions&gt;x' in prompt
    assert (prompt.startswith("Go\n"), len(prompt) < 600, "written" in prompt) == (True, True, False)
    assert reply == "Hello"


async def test_a_turn_that_acted_and_failed_is_remembered(start, site, endpoint):
    agent = await start(**site.settings())
    endpoint.script = [endpoint.calls((W, ONE)), (403, "no")]
    with pytest.raises(PermanentError):
        await agent.respond(FakeTurn("Go", approves=True))
    await agent.respond(FakeTurn("And?"))
    prompt, reply, _ = endpoint.sent()
    assert ('outcome="The call ran."' in prompt, "cut off" in reply) == (True, True)


async def test_a_stop_in_mid_call_cancels_it_and_the_next_turn_knows(start, site, endpoint):
    turn, cancelled = anyio.CancelScope(), anyio.Event()

    async def hang():
        turn.cancel()
        try:
            await anyio.sleep_forever()
        finally:
            cancelled.set()

    site.add("hang", hang)
    agent = await start(**site.settings())
    endpoint.script = [endpoint.calls(("site__hang", {}), (W, {})), endpoint.calls((L, {}))]
    with turn:
        await agent.respond(FakeTurn("Go", approves=True))
    await cancelled.wait()
    assert await agent.respond(FakeTurn("And?", approves=True)) == "Hello"
    assert "It may have run." in endpoint.sent()[0]
    assert [name for name, _ in site.calls] == ["hang", "look"]


async def test_a_block_erases_the_calls_that_its_sender_asked_for(start, site, endpoint, host):
    agent, said = await start(**site.settings()), line("eve", "Go")
    endpoint.script = [endpoint.calls((W, {"text": "her words"}))]
    await agent.respond(group_turn(said, approves=True))
    assert "her words" in str(await host.storage.items())
    await agent.forget_senders(said.channel_id, {"eve"})
    assert await host.storage.items() == {}


async def test_a_block_erases_the_arguments_of_others_calls_and_keeps_that_they_ran(
    start, site, endpoint, host
):
    agent = await start(**site.settings())
    endpoint.script = [endpoint.calls((W, {"text": "her <b> words"}))]
    await agent.respond(group_turn(line("eve", "her <b> words"), line("ann", "Note that"), approves=True))
    await agent.forget_senders("channel", {"eve"})
    left = str(await host.storage.items())
    assert ("words" in left, 'outcome="The call ran."></action>' in left) == (False, True)
