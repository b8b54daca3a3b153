"""An endpoint that is down, breaks off, or refuses."""

import json
import logging
import socket
import traceback
from xml.etree import ElementTree

import anyio
import pytest
from aiohttp import web
from openai_turns import group_turn, line

import channel_sdk
from channel_sdk import ChannelRouterError, InboundAttachment, PermanentError, TemporaryError
from channel_sdk.testing import FakeTurn, make_message

pytestmark = pytest.mark.anyio

HALF = "To free the disk, delete everything in"


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds of each wait between tries, which then takes no time."""
    seconds, sleep = [], anyio.sleep

    async def note(delay):
        seconds.append(delay)
        await sleep(0 if delay < 1000 else delay)

    monkeypatch.setattr(anyio, "sleep", note)
    return seconds


def size_of(body):
    return len(json.dumps(body["messages"]))


@pytest.mark.parametrize(
    "answer",
    [
        (503, "Loading model"),
        (500, "oops"),
        (429, "slow down"),
        ["drop"],
        ["close"],
        (502, "Bad Gateway"),
        (500, "Context size has been exceeded."),
    ],
)
async def test_a_question_is_answered_soon_after_an_outage(start, endpoint, waits, caplog, answer):
    agent = await start()
    await agent.respond(FakeTurn("one"))
    endpoint.rule = lambda _: sum(waits) < 30 and answer
    with anyio.fail_after(300), caplog.at_level(logging.INFO, "channel_sdk"):
        assert await agent.respond(FakeTurn("two")) == "Hello"
    assert endpoint.sent() == ["one", "Hello", "two"]
    assert (waits[0] <= 0.5, waits[-1] >= 2.5, max(waits) <= 5) == (True, True, True)
    assert [r.levelname for r in caplog.records if r.name.startswith("channel_sdk")] == ["WARNING", "INFO"]


async def test_an_endpoint_that_refuses_connections_is_asked_until_it_is_back(start, endpoint, monkeypatch):
    async def come_back_after_ten(delay):
        tries.append(delay)
        if len(tries) == 10:
            await site.start()

    tries = []
    monkeypatch.setattr(anyio, "sleep", come_back_after_ten)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        site = web.SockSite(endpoint._runner, closed)
        agent = await start(base_url=f"http://127.0.0.1:{closed.getsockname()[1]}/v1")
        assert await agent.respond(FakeTurn()) == "Hello"
        await site.stop()


async def test_a_model_that_is_loading_is_sent_nothing_but_the_whole_prompt(start, endpoint):
    agent = await start()
    await agent.respond(FakeTurn("one"))
    endpoint.script = [(503, "Loading model")] * 6
    assert await agent.respond(FakeTurn("two")) == "Hello"
    assert endpoint.requests[1:] == [endpoint.requests[-1]] * 7
    assert endpoint.sent() == ["one", "Hello", "two"]


async def test_retry_after_is_kept_to_unless_the_turn_has_no_time_for_it(start, endpoint, waits):
    agent = await start()
    endpoint.script = [(429, "wait", None, {"Retry-After": str(seconds)}) for seconds in (20, 400)]
    with anyio.fail_after(300), pytest.raises(TemporaryError, match=r"HTTP 429.*timeout"):
        await agent.respond(FakeTurn())
    assert waits == [20]


@pytest.mark.parametrize(
    "answer",
    [
        (404, "no"),
        (403, "no"),
        (429, "pay", {"code": "insufficient_quota"}),
        (400, "no", {"param": "temperature"}),
        web.Response(text="<html>Welcome</html>", content_type="text/html"),
    ],
)
async def test_what_neither_waiting_nor_a_smaller_prompt_cures_fails_at_once(start, endpoint, answer):
    agent = await start(parameters={"temperature": 9})
    await agent.respond(FakeTurn())
    endpoint.script = [answer]
    with pytest.raises(PermanentError):
        await agent.respond(FakeTurn())
    assert len(endpoint.requests) == 2


@pytest.mark.parametrize(
    "fault", ["close", "drop", "{not json", {"error": {"message": "out of memory"}}, "error"]
)
async def test_a_cut_stream_is_asked_again_and_only_the_whole_answer_counts(start_streaming, endpoint, fault):
    agent = await start_streaming()
    endpoint.script = [[endpoint.chunk(content=HALF), endpoint.chunk("error") if fault == "error" else fault]]
    assert await agent.respond(turn := FakeTurn("one")) == "Hello"
    assert "".join(turn.streamed) in (f"{HALF}\n\n(The answer broke off.)", "Hello")  # a reset may lose text
    await agent.respond(FakeTurn("two"))
    assert endpoint.sent() == ["one", "Hello", "two"]


async def test_a_cut_stream_that_is_never_finished_says_so_and_is_not_remembered(start_streaming, endpoint):
    agent = await start_streaming()
    endpoint.script = [[endpoint.chunk(content=HALF), "close"], (404, "gone")]
    with pytest.raises(PermanentError):
        await agent.respond(turn := FakeTurn("one"))
    assert turn.streamed == [HALF, "\n\n(The answer broke off.)"]
    await agent.respond(FakeTurn("two"))
    assert endpoint.sent() == ["two"]


async def test_silence_after_a_cut_stream_does_not_leave_the_draft_as_the_reply(start_streaming, endpoint):
    endpoint.script = [[endpoint.chunk(content=HALF), "close"], [endpoint.chunk("stop")]]
    assert await (await start_streaming()).respond(group_turn(line("ann", "hi"))) == ""


async def test_a_stream_with_nothing_but_its_end_is_asked_again(start, endpoint):
    endpoint.script = [["[DONE]"]]
    assert await (await start()).respond(FakeTurn()) == "Hello"


async def test_either_sign_of_the_end_makes_a_stream_whole(start, endpoint):
    agent = await start()
    endpoint.script = [[endpoint.chunk(content="a")], [*endpoint.says("b"), "close"]]
    assert [await agent.respond(FakeTurn()) for _ in range(2)] == ["a", "b"]


def raw_stream(text):
    return web.Response(text=text, content_type="text/event-stream")


@pytest.mark.parametrize("newline", ["", "\n", "\r\n"])
async def test_the_last_event_counts_without_its_blank_line(start, endpoint, newline):
    agent, (text, end) = await start(), map(json.dumps, endpoint.says("a"))
    endpoint.script = [raw_stream(f"data: {text}\n\ndata: {last}{newline}") for last in ("[DONE]", end)]
    assert [await agent.respond(FakeTurn()) for _ in range(2)] == ["a", "a"]


async def test_half_of_the_last_event_does_not_end_a_stream(start, endpoint):
    text, end = map(json.dumps, endpoint.says(HALF))
    endpoint.script = [raw_stream(f"data: {text}\n\ndata: {end[:-3]}")]
    assert await (await start()).respond(FakeTurn()) == "Hello"


OVERFLOWS = [
    (400, "Input exceeds the max input token limit"),
    (400, "输入过长"),
    (413, "<html>"),
    (422, "`inputs` must have less than 4096"),
    (429, "Request too large for small on tokens per min"),
    (500, "the request exceeds the available context size"),
    (500, "Internal Server Error"),
    (502, "Bad Gateway"),
    (504, "Gateway Timeout"),
    ["drop"],
    ["close"],
    [{"error": {"message": "index out of range in self"}}],
]


@pytest.mark.parametrize("overflow", OVERFLOWS)
async def test_history_gives_way_however_the_overflow_is_worded_and_stays_stored(start, endpoint, overflow):
    agent = await start()
    for letter in "abcd":
        await agent.respond(FakeTurn(letter * 2_000))
    endpoint.rule = lambda body: size_of(body) > 6_000 and overflow
    assert await agent.respond(FakeTurn("e")) == "Hello"
    assert [text[0] for text in endpoint.sent()[::2]] == list("cde")
    endpoint.rule = lambda _: None
    await agent.respond(FakeTurn("f"))
    assert [text[0] for text in endpoint.sent()[::2]] == list("abcdef")


@pytest.mark.parametrize("lines", [1, 40])
async def test_a_paste_that_overflows_is_cut_and_costs_no_history(start, endpoint, lines):
    agent = await start()
    endpoint.rule = lambda body: size_of(body) > 14_000 and (400, "maximum context length is 4096 tokens")
    await agent.respond(group_turn(line("ann", "I am Ann")))
    paste = [line("bob", "a<b & " * (6_000 // lines)) for _ in range(lines)]
    assert await agent.respond(group_turn(*paste, line("cy", "lunch?"), line("ann", "why?"))) == "Hello"
    earlier, _, prompt = endpoint.sent()
    assert "I am Ann" in earlier
    *pasted, idle, question = [message.text for message in ElementTree.fromstring(prompt)]
    assert ("a<b" in pasted[-1], idle, question) == (True, "lunch?", "why?")
    asked = len(endpoint.requests)
    assert await agent.respond(group_turn(line("cy", "and now?"))) == "Hello"
    assert len(endpoint.requests) == asked + 1


async def test_a_file_that_overflows_is_cut_and_the_model_is_told(start, endpoint):
    endpoint.rule = lambda body: size_of(body) > 14_000 and (400, "prompt is too long")
    message = make_message("Look", attachments=(InboundAttachment("a.txt", "text/plain"),))
    assert await (await start()).respond(FakeTurn("Look", message, files={"a.txt": b"x" * 90_000})) == "Hello"
    assert 'note="cut short: too long">xxx' in endpoint.sent()[0]


async def test_a_question_that_cannot_fit_gets_a_notice_and_breaks_nothing(start, endpoint):
    agent = await start()
    endpoint.rule = lambda body: size_of(body) > 14_000 and (400, "Input exceeds the max input token limit")
    await agent.respond(FakeTurn("one"))
    with pytest.raises(channel_sdk.NoAnswer, match="HTTP 400: the prompt is too long") as raised:
        await agent.respond(FakeTurn("x" * 36_000))
    assert "too long" in raised.value.notice
    await agent.respond(FakeTurn("two"))
    assert endpoint.sent() == ["one", "Hello", "two"]


async def test_a_line_of_context_that_is_refused_does_not_stop_the_answer(start, endpoint):
    endpoint.rule = lambda body: "rude" in str(body) and (400, "filtered", {"code": "content_filter"})
    assert await (await start()).respond(group_turn(line("bob", "rude"), line("ann", "hi"))) == "Hello"


@pytest.mark.parametrize("status", [400, 403, 404, 500, None])
async def test_a_refusal_costs_no_history_and_its_text_goes_nowhere(start, endpoint, caplog, status):
    agent, said = await start(), "cannot take the input 'my locker is 4417'"
    await agent.respond(FakeTurn("one"))
    refusal = (status, said) if status else [{"error": {"message": said}}]
    endpoint.rule = lambda body: "locker" in str(body) and refusal
    with anyio.fail_after(4), caplog.at_level(logging.INFO), pytest.raises(ChannelRouterError) as raised:
        await agent.respond(FakeTurn("my locker is 4417"))
    assert (f"HTTP {status}" if status else "failed while answering") in str(raised.value)
    assert "cannot take" not in caplog.text + "".join(traceback.format_exception(raised.value))
    await agent.respond(FakeTurn("two"))
    assert endpoint.sent() == ["one", "Hello", "two"]


@pytest.mark.parametrize("overflow", [(502, "Bad Gateway"), ["drop"], ["close"]])
async def test_a_paste_that_a_gateway_chokes_on_costs_few_waits(start, endpoint, waits, overflow):
    endpoint.rule = lambda body: len(waits) < 20 and size_of(body) > 14_000 and overflow
    turn = group_turn(line("bob", "a log line. " * 15_000), line("ann", "why?"))
    assert await (await start()).respond(turn) == "Hello"
    assert (size_of(endpoint.requests[-1]) <= 14_000, len(waits)) == (True, 3)


@pytest.mark.parametrize(
    "answer",
    [
        (500, "error loading model llama3.2-vision"),
        (500, "failed to pull image"),
        (500, "image input is not supported"),
        (500, "Context size has been exceeded."),
        (500, "the content filter is down"),
        [{"error": {"code": 500, "message": "Context size has been exceeded."}}],
    ],
)
async def test_with_nothing_to_leave_out_a_servers_fault_is_an_outage_whatever_it_says(
    start, endpoint, answer
):
    endpoint.script = [answer] * 5
    assert await (await start()).respond(FakeTurn("hi")) == "Hello"


async def test_a_flaky_endpoint_that_answers_every_ping_loses_no_question(start, endpoint, waits):
    agent = await start()
    for question in ("without history", "with history"):
        waits.clear()
        endpoint.rule = lambda body: len(waits) < 8 and len(body["messages"]) > 1 and (500, "oops")
        assert await agent.respond(FakeTurn(question)) == "Hello"


async def test_a_passing_fault_that_names_a_vision_model_costs_no_image(start, endpoint):
    endpoint.script = [(500, "error loading model llama3.2-vision")]
    message = make_message("Look", attachments=(InboundAttachment("a.png", "image/png"),))
    assert await (await start()).respond(FakeTurn("Look", message, files={"a.png": b"PNG"})) == "Hello"
    assert endpoint.sent()[0][1]["type"] == "image_url"


@pytest.mark.parametrize(
    ("question", "answer", "reason"),
    [
        ("hi", (400, "vision is not supported"), "it refused the request"),
        ("hi", (400, "above the context_window", {"param": "max_tokens"}), "this value of max_tokens"),
        ("hi " * 300, (400, "above the context_window", {"param": "max_tokens"}), "this value of max_tokens"),
        ("hi", (400, "max_tokens exceeds the context length"), "names max_tokens"),
    ],
)
async def test_a_refusal_is_not_blamed_on_the_sender_without_cause(start, endpoint, question, answer, reason):
    agent = await start(parameters={"max_tokens": 99_999})
    endpoint.rule = lambda _: answer
    with pytest.raises(PermanentError, match=reason):
        await agent.respond(FakeTurn(question))


async def test_history_gives_way_where_it_leaves_no_room_for_max_tokens(start, endpoint):
    agent = await start(parameters={"max_tokens": 4_000})
    await agent.respond(FakeTurn("one"))
    endpoint.script = [(400, "too large: the maximum context length is 4096", {"param": "max_tokens"})]
    assert await agent.respond(FakeTurn("two")) == "Hello"
    assert endpoint.sent() == ["two"]


def unfinished(endpoint, how):
    return {
        "length": endpoint.says("<think>hm", "length"),
        "filter": endpoint.says("First, take", "content_filter"),
        "cut": [endpoint.chunk(content=HALF), "close"],
        "cut in reasoning": [endpoint.chunk(reasoning_content="hm"), "close"],
    }[how]


@pytest.mark.parametrize("how", ["length", "filter", "cut"])
@pytest.mark.parametrize(("at_fault", "kept"), [("aaa", "cd"), ("ddd", "")])
async def test_history_that_stops_every_answer_gives_way(start, endpoint, how, at_fault, kept):
    agent = await start()
    for letter in "abcd":
        await agent.respond(FakeTurn(letter * 100))
    endpoint.rule = lambda body: at_fault in str(body["messages"]) and unfinished(endpoint, how)
    with anyio.fail_after(30):
        assert await agent.respond(FakeTurn("e")) == "Hello"
        assert [text[0] for text in endpoint.sent()[::2]] == [*kept, "e"]
        assert [await agent.respond(FakeTurn(question)) for question in "fg"] == ["Hello", "Hello"]


async def test_context_that_trips_the_filter_costs_no_answer_and_is_not_remembered(start, endpoint):
    agent = await start()
    endpoint.rule = lambda body: "rude" in str(body) and unfinished(endpoint, "filter")
    assert await agent.respond(group_turn(line("bob", "rude"), line("ann", "hi"))) == "Hello"
    assert await agent.respond(group_turn(line("ann", "and now?"))) == "Hello"
    assert len(endpoint.requests) == 3


@pytest.mark.parametrize(
    ("how", "tries", "words"),
    [
        ("length", 3, "length limit"),
        ("filter", 3, "content filter"),
        ("cut", 5, "broke off"),
        ("cut in reasoning", 5, "broke off"),
    ],
)
async def test_a_model_that_never_finishes_is_asked_only_a_few_times(start, endpoint, how, tries, words):
    agent = await start()
    for letter in "abcdefgh":
        await agent.respond(FakeTurn(letter))
    endpoint.requests.clear()
    endpoint.rule = lambda _: unfinished(endpoint, how)
    with anyio.fail_after(30), pytest.raises(channel_sdk.NoAnswer) as raised:
        await agent.respond(FakeTurn())
    assert (len(endpoint.requests), words in raised.value.notice) == (tries, True)
