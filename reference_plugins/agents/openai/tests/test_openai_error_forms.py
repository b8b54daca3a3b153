"""Errors that come in a list, or inside a 200."""

import traceback

import pytest
from aiohttp import web

from channel_sdk import FatalError, PermanentError, Secret
from channel_sdk.testing import FakeTurn

pytestmark = pytest.mark.anyio

BAD_KEY = [{"error": {"code": 400, "message": "API key not valid. Please pass a valid API key."}}]
FORMS = ["body", "list", "event", "mid-stream", "choice"]


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr("channel_router_openai._retrying.FIRST_WAIT", 0)


def inside_200(endpoint, form, code, message="provider down"):
    error = {"error": {"code": code, "message": message}}
    return {
        "body": web.json_response(error),
        "list": web.json_response([error]),
        "event": [error],
        "mid-stream": [endpoint.chunk(content="Half"), endpoint.chunk("error") | error],
        "choice": web.json_response(
            {"choices": [{"message": {"content": ""}, "finish_reason": "error"} | error]}
        ),
    }[form]


@pytest.mark.parametrize("status", [400, 200])
async def test_a_key_that_is_refused_in_a_list_stops_the_start(start, endpoint, status):
    endpoint.wrong_key = lambda: web.json_response(BAD_KEY, status=status)
    with pytest.raises(FatalError, match=f"refused the api_key .HTTP {status}"):
        await start(api_key=Secret("wrong"))


async def test_a_refused_key_stops_the_start_of_an_endpoint_with_no_list_of_models(start, endpoint):
    endpoint.models_status, endpoint.script = 404, [web.json_response(BAD_KEY, status=400)]
    with pytest.raises(FatalError, match="refused the api_key"):
        await start()


async def test_a_key_that_expires_is_blamed_at_once(start, endpoint):
    agent = await start()
    endpoint.key, endpoint.wrong_key = "another", lambda: web.json_response(BAD_KEY, status=400)
    with pytest.raises(FatalError, match="refused the api_key"):
        await agent.respond(FakeTurn())


@pytest.mark.parametrize("form", FORMS)
async def test_an_error_inside_a_200_is_treated_as_the_status_in_its_code(start, endpoint, caplog, form):
    agent = await start()
    for code in (502, 429, "503", "server_error"):
        endpoint.script = [inside_200(endpoint, form, code)]
        assert await agent.respond(FakeTurn("one", id="same")) == "Hello"
    assert (len(endpoint.requests), "meaning 502" in caplog.text) == (8, True)

    endpoint.script = [inside_200(endpoint, form, 400, "maximum context length is 4096")]
    assert (await agent.respond(FakeTurn("two")), endpoint.sent()) == ("Hello", ["two"])

    endpoint.script = [inside_200(endpoint, form, 402)]
    with pytest.raises(PermanentError, match="402: the account has no credit") as raised:
        await agent.respond(FakeTurn())
    assert "provider down" not in caplog.text + "".join(traceback.format_exception(raised.value))


async def test_an_unstreamed_reply_that_finished_with_an_error_is_asked_again(start, endpoint):
    broken = {"choices": [{"message": {"content": "Half"}, "finish_reason": "error"}]}
    endpoint.script = [web.json_response(broken)]
    assert await (await start()).respond(FakeTurn()) == "Hello"
