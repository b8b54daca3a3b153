"""Token counts, and what they show of a prompt that the endpoint cut."""

import anyio
import pytest
from aiohttp import web

from channel_sdk import InboundAttachment, NoAnswer, PermanentError
from channel_sdk.testing import FakeTurn, make_message

pytestmark = pytest.mark.anyio

LONG = "It was the best of times, it was the worst of times. " * 400


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr("channel_router_openai._retrying.FIRST_WAIT", 0)


def usage(prompt, completion=1, **more):
    return {"prompt_tokens": prompt, "completion_tokens": completion, **more}


def spent(turn):
    return turn.input_tokens, turn.output_tokens


def asked(endpoint):
    return ["stream_options" in request for request in endpoint.requests]


async def test_usage_is_counted_once_wherever_a_stream_has_it(start, endpoint):
    agent, (text, end), total = await start(), endpoint.says("Hi"), usage(30, 4)
    endpoint.count = lambda _: None
    streams = {
        "empty choices": [text | {"usage": None}, end, {"choices": [], "usage": total}],
        "null choices": [text, end, {"choices": None, "usage": total}],
        "no choices": [text, end, {"usage": total}],
        "with the end": [text, end | {"usage": total}],
        "in the choice": [text, {"choices": [end["choices"][0] | {"usage": total}]}],
        "running total": [text | {"usage": usage(30, 2)}, end | {"usage": total}, {"usage": total}],
        "then zeros": [text, end | {"usage": total}, {"choices": [], "usage": usage(0, 0)}],
        "then a cut": [text, end | {"usage": total}, "close"],
    }
    for shape, events in streams.items():
        endpoint.script = [events]
        assert (await agent.respond(turn := FakeTurn()), spent(turn)) == ("Hi", (30, 4)), shape


async def test_malformed_usage_fails_no_turn(start, endpoint):
    agent = await start()
    for malformed in (
        "many",
        [1],
        usage("3", 2.5),
        usage(-1, 10**30),
        usage(True, float("nan")),
        usage({}, []),
    ):
        endpoint.count = lambda _, malformed=malformed: malformed
        assert (await agent.respond(turn := FakeTurn()), spent(turn)) == ("Hello", (0, 0))


async def test_each_round_is_counted_whether_or_not_it_is_streamed(start, site, endpoint):
    def unstreamed(**message):
        return web.json_response({"choices": [{"message": message}], "usage": usage(1_000, 100)})

    calls = [{"id": id, "function": {"name": "site__look", "arguments": "{}"}} for id in "ab"]
    endpoint.script = [
        endpoint.calls(("site__look", {})),
        unstreamed(tool_calls=calls),
        unstreamed(content="Hi"),
    ]
    assert await (await start(**site.settings())).respond(turn := FakeTurn(approves=True)) == "Hi"
    assert (spent(turn), len(site.calls)) == ((2_120, 207), 3)


async def test_each_try_is_counted(start, endpoint):
    failed = {"error": {"code": 502}}
    endpoint.script = [
        [endpoint.chunk(content="Hel") | {"usage": usage(1_000)}, "close"],
        [failed | {"usage": usage(10_000)}],
        web.json_response(failed | {"usage": usage(100_000)}, status=502),
    ]
    assert await (await start()).respond(turn := FakeTurn()) == "Hello"
    assert spent(turn) == (111_120, 10)


@pytest.mark.parametrize(("text", "reason"), [("", "stop"), ("<think>hm", "length"), ("a", "content_filter")])
async def test_a_request_that_gives_no_answer_is_counted(start, endpoint, text, reason):
    endpoint.script = [endpoint.says(text, reason)]
    with pytest.raises(NoAnswer):
        await (await start()).respond(turn := FakeTurn())
    assert spent(turn) == (120, 7)


async def test_a_turn_that_is_stopped_has_its_running_total_counted(start_streaming, endpoint):
    async def stop(_):
        scope.cancel()

    agent, turn = await start_streaming(), FakeTurn()
    turn.stream = stop
    endpoint.script = [[endpoint.chunk(content="Hel") | {"usage": usage(30)}, "hang"]]
    with anyio.CancelScope() as scope:
        await agent.respond(turn)
    assert spent(turn) == (30, 1)


@pytest.mark.parametrize(
    "refusal",
    [
        (400, "Validation error at #/stream_options: Extra inputs are not permitted"),
        (422, [{"type": "extra_forbidden", "loc": ["body", "stream_options", "include_usage"]}]),
        (500, "create() got an unexpected keyword argument 'stream_options'"),
        [{"error": {"message": "unknown field stream_options"}}],
        (400, "Bad Request"),
        (500, "Internal Server Error"),
    ],
)
async def test_an_endpoint_that_refuses_the_option_gets_whole_prompts_without_it(
    start, endpoint, caplog, refusal
):
    agent = await start()
    endpoint.rule = lambda body: "stream_options" in body and refusal
    for question in "abcde":
        assert await agent.respond(FakeTurn(question)) == "Hello"
    assert endpoint.sent()[::2] == list("abcde")
    assert asked(endpoint)[-8:] == [True, False] * 3 + [False] * 2
    assert caplog.text.count("refuses stream_options") == 1


async def test_an_endpoint_that_begins_to_refuse_the_option_keeps_working(start, endpoint):
    agent = await start()
    await agent.respond(FakeTurn())
    endpoint.rule = lambda body: "stream_options" in body and (400, "unknown field stream_options")
    assert await agent.respond(FakeTurn()) == "Hello"


async def test_neither_a_passing_refusal_nor_a_senders_words_end_the_counting(start, endpoint):
    agent = await start(history_turns=0)
    endpoint.script = [(400, "Bad Request")]
    await agent.respond(FakeTurn())
    endpoint.rule = lambda body: "evil" in str(body) and (400, "cannot take 'evil stream_options'")
    for _ in range(4):
        with pytest.raises(PermanentError, match="HTTP 400"):
            await agent.respond(FakeTurn("evil stream_options"))
    await agent.respond(turn := FakeTurn())
    assert spent(turn) == (120, 7)


async def test_stream_options_among_the_parameters_go_as_they_stand(start, endpoint):
    await (await start(parameters={"stream_options": {"include_usage": False}})).respond(FakeTurn())
    assert [request["stream_options"] for request in endpoint.requests] == [{"include_usage": False}]


@pytest.mark.parametrize("prompt", [LONG, "今天的天气非常好我们去公园" * 700], ids=["English", "Chinese"])
async def test_a_cut_prompt_is_answered_with_one_warning_an_hour(start, endpoint, host, caplog, prompt):
    agent = await start(history_turns=0)
    endpoint.count = lambda _: usage(2_050)
    for seconds, warnings in ((0, 1), (3_599, 1), (1, 2)):
        host.advance(seconds)
        assert await agent.respond(FakeTurn(prompt)) == "Hello"
        assert caplog.text.count("OLLAMA_CONTEXT_LENGTH") == warnings
    assert "read 2050 tokens" in caplog.text
    assert prompt[:10] not in caplog.text


async def test_a_whole_prompt_gets_no_warning(start, endpoint, caplog):
    agent = await start(history_turns=0)
    for prompt, count in [
        (LONG, usage(5_800)),
        (LONG, None),
        (LONG, usage(0)),
        (LONG, usage(25)),  # only what was not cached
        (LONG, usage(3_000, prompt_tokens_details={"cached_tokens": 2_800})),
        (LONG, usage(600, cache_read_input_tokens=5_200)),
        ("今天的天气非常好我们去公园" * 700, usage(5_000)),
        (f"a{' ' * 30_000}{'-' * 30_000}{'a' * 3_000}", usage(1_200)),
    ]:
        endpoint.count = lambda _, count=count: count
        await agent.respond(FakeTurn(prompt))
        assert caplog.messages == [], count


async def test_images_tools_and_reasoning_are_not_taken_for_text(start, site, endpoint, caplog):
    agent = await start(**site.settings())
    endpoint.count = lambda _: usage(600)
    endpoint.script = [endpoint.calls(("site__look", {"text": LONG}), text=f"<think>{LONG}</think>")]
    message = make_message("Look", attachments=(InboundAttachment("a.png", "image/png"),))
    await agent.respond(FakeTurn("Look", message, files={"a.png": bytes(range(256)) * 400}, approves=True))
    assert (len(endpoint.requests), caplog.messages) == (2, [])
