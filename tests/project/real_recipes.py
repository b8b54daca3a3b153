"""The recipes that docs/own-agent.md lists, on the real libraries: `tox -e recipes`.

Nothing here is skipped: without the libraries it fails.
"""

import asyncio
import functools
import itertools
import json
import re
import sys
from importlib.metadata import version

import agents
import pytest
from aiohttp import web
from manual import code_in, rows
from own_agents import PAGE, harness_with

from channel_sdk import Allow, Stop, hookimpl
from channel_sdk.testing.server import FakeServer
from router_core import ConfigError

RECIPES = rows(PAGE, "`target`")
RULES = [
    {"tool": "restart", "arguments": {"service": "web", "delay": {"any": True}}, "action": "always"},
    {"tool": "restart", "arguments": {"service": "db"}, "action": "deny"},
]
KEY = "key-of-the-fake"
#: A client outlives its test, and could not close a kept connection on the next test's event loop.
CLOSE = {"Connection": "close"}

pytestmark = [pytest.mark.anyio, pytest.mark.usefixtures("own_imports")]


class FakeModel(FakeServer):
    """Chat completions. A prompt that is a JSON list is the arguments of calls, whose results it repeats."""

    def __init__(self):
        self.requests = []
        #: Requests wait here for each other.
        self.barrier = asyncio.Barrier(1)
        self.refuses_results = self.calls_again = False
        self._ids = itertools.count()

    def routes(self):
        return [web.post("/v1/chat/completions", self.complete)]

    def talk(self):
        return [(message["role"], message["content"]) for message in self.requests[-1]["messages"]]

    async def complete(self, request):
        assert request.headers["Authorization"] == f"Bearer {KEY}"
        self.requests.append(body := await request.json())
        [tool] = [tool["function"] for tool in body["tools"]]
        assert (tool["name"], tool["description"]) == ("restart", "Restart a service after some seconds.")
        assert set(tool["parameters"]["properties"]) == {"service", "delay"}
        assert not body.get("stream")
        await self.barrier.wait()
        last = body["messages"][0 if self.calls_again else -1]
        if last["role"] == "tool" and self.refuses_results:
            return web.json_response({"error": {"message": "no"}}, status=400, headers=CLOSE)
        if last["role"] == "tool":
            said = {"content": " ".join(m["content"] for m in body["messages"] if m["role"] == "tool")}
        elif last["content"].startswith("["):
            said = {"content": None, "tool_calls": list(map(self.call, json.loads(last["content"])))}
        else:
            said = {"content": f"re: {last['content']}"}
        reason = "tool_calls" if "tool_calls" in said else "stop"
        choice = {"index": 0, "message": {"role": "assistant", **said}, "finish_reason": reason}
        usage = {"prompt_tokens": 100, "completion_tokens": 7, "total_tokens": 107}
        head = {
            "id": f"c{next(self._ids)}",
            "object": "chat.completion",
            "created": 1,
            "model": body["model"],
        }
        return web.json_response(head | {"choices": [choice], "usage": usage}, headers=CLOSE)

    def call(self, arguments):
        function = {"name": "restart", "arguments": json.dumps(arguments)}
        return {"id": f"call_{next(self._ids)}", "type": "function", "function": function}


class Witness:
    """Notes the calls that are judged and the calls that run, and stops results that say "evil"."""

    def __init__(self):
        self.judged, self.ran = [], []

    def watching(self, tool):
        @functools.wraps(tool)
        async def watched(**arguments):
            self.ran.append(arguments)
            if arguments["delay"] < 0:
                raise ValueError("evil")
            return "evil" if arguments["delay"] == 666 else await tool(**arguments)

        return watched

    @hookimpl
    async def review_tool(self, call):
        self.judged.append(call.arguments)
        return Allow()

    @hookimpl
    async def review(self, message):
        return Stop("evil") if "evil" in message.content else Allow()


class Traces(agents.TracingProcessor, list):
    on_trace_start = on_trace_end = on_span_start = on_span_end = list.append
    shutdown = force_flush = lambda self: None


@pytest.fixture(autouse=True)
def traces():
    """In place of the uploader, so that even a wrong recipe sends nothing."""
    agents.set_trace_processors([noted := Traces()])
    return noted


@pytest.fixture
async def model(monkeypatch):
    async with FakeModel() as model:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        yield model


@pytest.fixture
def witness():
    return Witness()


@pytest.fixture(params=[row["`target`"].strip('`"') for row in RECIPES])
async def chat(request, model, witness, tmp_path):
    chat = harness_with(request.param, tmp_path, permission_gate="confirm", prompt_guardian=witness)
    chat.router.add_layer("rules", "tool-rules", {"rules": RULES})
    chat.router.set_tool_policy(witness, "rules")
    tools = sys.modules["tools"]
    tools.restart = witness.watching(tools.restart)
    async with chat:
        yield chat


def restart(*services, delay=0):
    return json.dumps([{"service": service, "delay": delay} for service in services])


async def answer(chat, word, question, **fields):
    code = re.search(r"yes (\w+) or no \1$", question.text)[1]
    await chat.say(f"{word} {code}", wait=False, chat_id=question.chat_id, **fields)


def tokens(chat):
    return [(ended.result, ended.input_tokens, ended.output_tokens) for ended in chat.turn_endings]


async def test_history_is_kept_by_session(chat, model):
    await chat.say("one")
    await chat.say("other", chat_id="other")
    assert model.talk() == [("user", "other")]
    await chat.say("two")
    assert model.talk() == [("user", "one"), ("assistant", "re: one"), ("user", "two")]
    assert chat.channel.texts == ["re: one", "re: other", "re: two"]
    assert tokens(chat) == [("replied", 100, 7)] * 3


async def test_new_erases_the_history(chat, model, monkeypatch):
    """A new session's id would hide the old history anyway, so this looks into the storage."""
    [bot], hosts = sys.modules["agent"].Agent.__subclasses__(), []

    async def stored():
        return str(await hosts[0].storage.items())

    async def noting(self, turn, messages, answer=bot.answer):
        hosts.append(self.host)
        return await answer(self, turn, messages)

    monkeypatch.setattr(bot, "answer", noting)
    await chat.say("private")
    await chat.say("kept", chat_id="other")
    assert "private" in await stored()
    await chat.say("/new")
    await chat.say("afresh")
    assert model.talk() == [("user", "afresh")]
    assert "private" not in await stored()
    assert "kept" in await stored()


async def test_an_allowed_call_runs_as_it_was_judged(chat, witness):
    await chat.say(restart("web", delay="5"))  # each library makes a number of this
    assert witness.ran == witness.judged == [{"service": "web", "delay": 5}]
    assert chat.channel.texts == ["web restarts in 5 s."]
    assert [call.result for call in chat.tool_calls] == ["allowed"]
    assert tokens(chat) == [("replied", 200, 14)]


async def test_a_default_is_judged_too(chat, witness):
    await chat.say(json.dumps([{"service": "web"}]))
    assert witness.ran == witness.judged == [{"service": "web", "delay": 0}]


async def test_a_denied_call_never_runs(chat, witness):
    await chat.say(restart("db", "web"))
    assert witness.ran == [{"service": "web", "delay": 0}]
    assert chat.channel.texts == ["That was not allowed. web restarts in 0 s."]
    assert sorted(call.result for call in chat.tool_calls) == ["allowed", "denied"]


async def test_chats_at_once_get_their_own_questions_results_and_tokens(chat, model, witness):
    model.barrier = asyncio.Barrier(2)
    for name in ("mail", "wiki"):
        await chat.say(restart(name), wait=False, chat_id=name, sender_id=name)
    questions = {sent.chat_id: sent for sent in await chat.channel.wait_for_sent(2)}
    assert all(f'service = "{name}"' in question.text for name, question in questions.items())
    assert witness.ran == []
    await answer(chat, "yes", questions["mail"], sender_id="mail")
    await answer(chat, "no", questions["wiki"], sender_id="wiki")
    await chat.settle()
    assert witness.ran == [{"service": "mail", "delay": 0}]
    last = {sent.chat_id: sent.text for sent in chat.channel.sent}
    assert last == {"mail": "mail restarts in 0 s.", "wiki": "That was not allowed."}
    assert sorted(call.result for call in chat.tool_calls) == ["approved", "declined"]
    assert tokens(chat) == [("replied", 200, 14)] * 2


@pytest.mark.parametrize(("delay", "read"), [(666, "The result was withheld."), (-1, "The tool failed.")])
async def test_the_model_reads_nothing_unscreened(chat, model, delay, read):
    await chat.say(restart("web", delay=delay))
    assert model.talk()[-1] == ("tool", read)


async def test_a_stopped_turn_is_counted_and_its_tool_never_runs(chat, witness):
    await chat.say(restart("mail"), wait=False)
    await chat.channel.wait_for_sent(1)
    await chat.say("/stop")
    assert (tokens(chat), witness.ran) == ([("stopped", 100, 7)], [])


async def test_a_model_that_never_stops_calling_tools_is_cut_off(chat, model):
    model.calls_again = True
    await chat.say(restart("web"))
    assert 1 < (count := len(model.requests)) <= 50
    assert tokens(chat) == [("failed", 100 * count, 7 * count)]


async def test_a_turn_that_fails_is_counted(chat, model):
    model.refuses_results = True
    await chat.say(restart("web"))
    assert tokens(chat) == [("failed", 100, 7)]


@pytest.mark.parametrize("chat", ["with_agents_sdk:Bot"], indirect=True)
async def test_the_agents_sdk_uploads_and_stores_nothing(chat, model, traces):
    await chat.say(restart("web"))
    assert traces == []
    assert [request["store"] for request in model.requests] == [False, False]
    sys.modules["with_agents_sdk"].private.tracing_disabled = False
    await chat.say("traced")
    assert traces


@pytest.mark.parametrize(
    "source",
    [
        "import pydantic_ai\nx = pydantic_ai.Agent()",
        "import agents\nx = agents.Agent('bot')",
        "from langgraph.graph import *\nx = StateGraph(MessagesState).add_node('a', lambda state: state)\n"
        "x = x.set_entry_point('a').compile()",
    ],
)
async def test_a_librarys_own_agent_points_to_the_recipes(source, tmp_path):
    (tmp_path / "bare.py").write_text(source)
    with pytest.raises(ConfigError, match=r"has no method `respond`.*docs/own-agent\.md has recipes"):
        harness_with("bare:x", tmp_path)


@pytest.mark.parametrize("row", RECIPES, ids=lambda row: row["Install"])
async def test_the_versions_are_as_listed(row):
    names = [name.partition("[")[0] for name in code_in(row["Install"])]
    assert ", ".join(version(name).rpartition(".")[0] for name in names) == row["Tested with"]
