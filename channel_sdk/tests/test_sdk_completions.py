import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from channel_sdk import TemporaryError
from channel_sdk.completions import Usage, least_tokens, read_failure, read_usage
from channel_sdk.hosting import check_usage
from channel_sdk.http import status_error


def error(code, message="no"):
    return {"error": {"code": code, "message": message}}


@pytest.mark.parametrize(
    ("body", "status", "meant"),
    [
        (error(502), 200, 502),
        (error("429"), 200, 429),
        ([error(503)], 200, 503),
        ({"choices": [error(502) | {"finish_reason": "error"}]}, 200, 502),
        ({"object": "error", "message": "no", "code": 400}, 200, 400),
        (error("server_error"), 200, None),
        (error(1301), 200, None),
        (error(200), 200, None),
        ({"error": "no"}, 200, None),
        (error(400), 503, 503),
        (None, 404, 404),
        (None, 302, 302),
        ([error(400, "API key not valid. Please pass a valid API key.")], 400, 401),
        ([error(400, "API key expired. Please renew the API key.")], 400, 401),
        ([error(400, "Missing or invalid Authorization header.")], 400, 401),
        ({"code": "invalid-argument", "error": "Incorrect API key provided."}, 400, 401),
        ([error(400, "cannot take the input 'API key not valid'")], 400, 400),
    ],
)
def test_a_failure_has_the_status_that_it_stands_for(body, status, meant):
    assert read_failure(body, status).status == meant


@pytest.mark.parametrize(
    "body", [None, [], "error", {"error": None}, {"error": {}}, {"choices": [{"error": None}]}]
)
def test_an_empty_error_is_no_failure(body):
    assert read_failure(body) is None


def test_a_failure_does_not_show_its_text():
    assert "locker" not in repr(read_failure(error(400, "my locker is 4417")))


def test_an_error_names_both_statuses_and_keeps_the_wait():
    raised = status_error(httpx2.Response(200, headers={"Retry-After": "7"}), "no", 429)
    assert (type(raised), str(raised), raised.retry_after) == (
        TemporaryError,
        "no (HTTP 200, meaning 429)",
        7,
    )


@pytest.mark.parametrize(
    ("usage", "read"),
    [
        ({"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 0}, Usage(20, 5)),
        ({"prompt_tokens": 20, "completion_tokens": 151, "total_tokens": 553}, Usage(20, 533)),
        ({"prompt_tokens": 900, "prompt_tokens_details": {"cached_tokens": 800}}, Usage(900, 0, 800)),
        ({"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 800}}, Usage(809, 0, 800)),
        (
            {"prompt_tokens": 9, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 1},
            Usage(80, 0, 71),
        ),
        ({"prompt_tokens": None, "completion_tokens": 5, "total_tokens": 99}, Usage(0, 5)),
        ({"prompt_tokens": True, "completion_tokens": -1, "prompt_tokens_details": 3}, Usage()),
        ({"prompt_tokens": 10**12, "completion_tokens": "5"}, Usage()),
    ],
)
def test_usage_is_read_in_each_vendors_form(usage, read):
    assert read_usage({"usage": usage}) == read_usage({"usage": None, "choices": [{"usage": usage}]}) == read


KEYS = "error code message choices usage prompt_tokens completion_tokens total_tokens cache_read_input_tokens"
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3) | st.just(10**9)
JSON = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS.split()), inner),
    max_leaves=6,
)


@given(JSON)
def test_any_body_gives_a_status_and_counts_that_can_be_reported(value):
    for body in (value, {"usage": value, "error": value}):
        usage = read_usage(body)
        check_usage(usage.input_tokens, usage.output_tokens)
        assert (failure := read_failure(body)) is None or failure.status in (None, *range(400, 600))


@pytest.mark.parametrize(
    ("text", "least", "most"),
    [
        ("It was the best of times. " * 100, 500, 600),
        ("今天的天气非常好我们去公园" * 100, 300, 450),
        ("ありがとうございます" * 800, 0, 10),
        ("नमस्ते " * 100, 80, 100),
        *[(run * 8_000, 0, 1) for run in " \n-a0─哈"],
    ],
    ids=range(11),
)
def test_the_estimate_is_about_one_token_a_word_and_none_for_a_run(text, least, most):
    assert least <= least_tokens(text) <= most
