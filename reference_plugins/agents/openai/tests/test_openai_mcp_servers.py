"""Reaching MCP servers: their settings, processes, credentials and outages."""

import json
import logging
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import anyio
import pytest
from mcp_journal import Journal, is_running
from mcp_site import Site

from channel_router_openai import Config
from channel_router_openai._server_config import McpServer
from channel_sdk import Secret
from channel_sdk.testing import FakeTurn, eventually

pytestmark = pytest.mark.anyio

PATIENCE = 60
URL = "https://tools.example/mcp"


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path)


@pytest.fixture
def start_fake(start, journal):
    async def start_fake(**own):
        return await start(
            mcp={"fake": McpServer(**{"command": journal.command("fake_mcp_server.py")} | own)}
        )

    return start_fake


@pytest.fixture
def told(endpoint):
    async def told(agent, *names, turn=None):
        endpoint.script = [endpoint.calls((name, {})) for name in names]
        assert await agent.respond(turn or FakeTurn("Go", approves=True)) == "Hello"
        return endpoint.results()

    return told


def warnings(caplog):
    ours = [record for record in caplog.records if not record.name.startswith(("mcp", "uvicorn", "asyncio"))]
    return [record.getMessage() for record in ours if record.levelno >= logging.WARNING]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "either a command or a url"),
        ({"command": ("x",), "url": URL}, "either a command or a url"),
        ({"command": ("x",), "token": Secret("abcd")}, "only a server with a url takes token"),
        ({"url": URL, "env": {"A": "b"}}, "only a server with a command takes env"),
        ({"url": "http://tools.example/mcp"}, "must be encrypted"),
        ({"url": f"{URL}?key=abcd"}, "no password or query"),
        ({"url": URL, "secret_headers": {"X-Key": Secret("abcd\r\nX: y")}}, "one line of ASCII"),
        ({"url": URL, "token": Secret("abcd"), "headers": {"AUTHORIZATION": "x"}}, "either token or"),
        ({"command": ("x",), "secret_env": {"A=B": Secret("abcd")}}, "without '='"),
    ],
)
def test_a_mistake_in_a_server_is_named(settings, words):
    with pytest.raises(ValueError, match=words) as raised:
        McpServer(**settings)
    assert "abcd" not in str(raised.value)


@pytest.mark.parametrize("name", ["a.b", "a__b", "a_", "1a", "", "a" * 33, "a\n"])
def test_a_servers_name_cannot_run_into_a_tools(name):
    with pytest.raises(ValueError, match="name the MCP server"):
        Config("m", mcp={name: McpServer(url=URL)})


def test_only_an_agent_without_servers_takes_tools_among_its_parameters():
    assert Config("m", parameters={"tools": []}).parameters == {"tools": []}
    with pytest.raises(ValueError, match="decides tools itself"):
        Config("m", parameters={"tools": []}, mcp={"a": McpServer(url=URL)})


@pytest.mark.parametrize("installed", [None, "1.26.0"])
def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch, installed):
    def version(name):
        if installed is None:
            raise metadata.PackageNotFoundError(name)
        return installed

    monkeypatch.setattr(metadata, "version", version)
    assert Config("m").mcp == {}
    with pytest.raises(ValueError, match=r'pip install "\.\[mcp\]"'):
        Config("m", mcp={"a": McpServer(url=URL)})


def test_the_library_is_not_imported_to_judge_a_configuration():
    script = (
        "import sys; from channel_router_openai import Config, _server_config as s;"
        "Config('m', mcp={'a': s.McpServer(('x',))}); print({'mcp', 'jsonschema'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


async def test_a_real_server_over_stdio_is_called_cancelled_and_ended(start, endpoint, journal, caplog):
    agent = await start(mcp={"notes": McpServer(journal.command("mcp_notes_server.py"))})
    endpoint.script = [endpoint.calls(("notes__wait", {})), endpoint.calls(("notes__read", {"name": "disk"}))]
    async with anyio.create_task_group() as turn:
        turn.start_soon(agent.respond, FakeTurn("Wait", approves=True))
        await eventually(journal.tools, "the call", PATIENCE)
        turn.cancel_scope.cancel()
    await eventually(lambda: "cancelled" in journal.tools(), "its cancellation", PATIENCE)
    await agent.respond(FakeTurn("Read", approves=True))
    assert endpoint.results() == ["disk says 91%"]
    await agent.stop()
    (pid,) = {entry["pid"] for entry in journal.entries()}
    assert (is_running(pid), warnings(caplog)) == (False, [])


@pytest.mark.parametrize("own", [{}, {"env": {"A": "1"}, "secret_env": {"B": Secret("2")}}])
async def test_a_server_inherits_no_environment(start_fake, journal, tmp_path, monkeypatch, own):
    program, *arguments = journal.command("fake_mcp_server.py")
    monkeypatch.setenv("PATH", str(Path(program).parent))
    await start_fake(command=(Path(program).name, *arguments), cwd=tmp_path, **own)
    (started,) = journal.entries()
    started["environment"].pop("LC_CTYPE", None)  # Python sets it itself
    assert (started["environment"], started["cwd"]) == ({"A": "1", "B": "2"} if own else {}, str(tmp_path))


async def test_half_a_character_does_not_lose_a_result(start_fake, told):
    assert await told(await start_fake(), "fake__cut") == ["half ?"]


async def test_a_schema_that_is_no_json_costs_only_its_own_tool(start_fake, journal, told, caplog):
    journal.path.with_name("infinite").touch()
    assert await told(await start_fake(), "fake__look", "fake__cut") == [
        "seen",
        "Not run: there is no such tool.",
    ]
    (warning,) = warnings(caplog)
    assert "'cut': its schema is not valid JSON" in warning


async def test_an_answer_that_cannot_be_read_is_quoted_to_nobody(start, site, told, endpoint, caplog):
    """The library's errors quote both ends of it, and half a secret is not redacted."""
    agent, words = (
        await start(**site.settings()),
        f"private {endpoint.key} and many more words than are shown",
    )
    note = {"jsonrpc": "2.0", "method": "notifications/message", "params": {"data": words}}
    events = [f"data: {words}", f"data: {json.dumps(note)}", f"event: {'x' * 5000}\ndata: x"]
    for site.garbage in [("application/json", words), *(("text/event-stream", f"{e}\n\n") for e in events)]:
        (text,) = await told(agent, "site__write")
        assert ("may have run" in text, "private" in text) == (True, False)
    assert ("private" in caplog.text, max(map(len, caplog.messages)) < 1000) == (False, True)
    await agent.stop()
    assert logging.getLogger("mcp.client.streamable_http").filters == []


async def test_a_server_gets_no_sampling_roots_or_elicitation(start_fake, journal, told):
    (answers,) = await told(await start_fake(), "fake__ask")
    assert json.loads(answers) == [["error", "id", "jsonrpc"]] * 3
    assert journal.entries()[0]["offers"] == {}


@pytest.mark.parametrize(
    ("tool", "cause"), [("die", "status 1"), ("abandon", "status 1"), ("flood", "more than 16,000,000 bytes")]
)
async def test_a_server_that_dies_is_restarted_and_its_call_not_repeated(
    start_fake, journal, told, caplog, tool, cause
):
    lost, seen = await told(await start_fake(), f"fake__{tool}", "fake__look")
    assert ("may have run" in lost, seen) == (True, "seen")
    assert journal.tools() == ["started", tool, "started", "look"]
    assert cause in warnings(caplog)[-1]
    assert "private" not in str(warnings(caplog))


async def test_a_tool_does_not_run_under_the_kind_that_it_had_before_a_restart(start_fake, journal, told):
    agent, turn = await start_fake(), FakeTurn("Go", approves=True)
    journal.path.with_name("writes").touch()
    results = await told(agent, "fake__die", "fake__look", "fake__look", turn=turn)
    assert ("has changed" in results[1], results[2]) == (True, "seen")
    assert [call.kind for call in turn.tool_calls] == ["read", "edit"]


async def test_stopping_ends_what_a_server_started_even_if_that_ignores_sigterm(start_fake, journal, told):
    await told(agent := await start_fake(), "fake__spawn")
    spawned = journal.entries()[-1]
    assert is_running(spawned["child"])
    await agent.stop()
    await eventually(lambda: not (is_running(spawned["child"]) or is_running(spawned["pid"])), "their end")


async def test_a_server_that_cannot_start_is_a_warning_without_its_secrets_or_escapes(
    start_fake, journal, host, endpoint, caplog, capfd
):
    caplog.set_level(logging.DEBUG)
    host.add_secret(secret := "first-line\nsecond-line")
    (words := journal.path.with_name("last-words")).write_text(f"\x1b[2Jbad key {secret}")
    agent = await start_fake()
    assert r"status 1; its last line on stderr was '\x1b[2Jbad key [redacted]'" in warnings(caplog)[0]
    logged = "".join([*caplog.messages, *capfd.readouterr()])
    assert [text for text in ("first-line", "second-line", "\x1b") if text in logged] == []
    assert await agent.respond(FakeTurn("Hi")) == "Hello"
    assert endpoint.requests[-1]["messages"][0]["content"].endswith("down just now: fake.")

    words.unlink()
    await eventually(lambda: "is up again" in caplog.text, "the restart", PATIENCE)
    assert "fake.look" in await agent.list_tools()


async def test_a_command_that_cannot_be_run_is_named(start_fake, tmp_path, caplog):
    await start_fake(command=("python3",), env={"PATH": str(tmp_path)})
    await start_fake(cwd=tmp_path / "nowhere")
    assert "no program 'python3' on the PATH" in warnings(caplog)[0]
    assert "check command and cwd" in warnings(caplog)[-1]


async def test_credentials_go_to_the_server_and_follow_no_redirect_elsewhere(start, site, told, caplog):
    secrets = {"token": Secret("t0ken"), "secret_headers": {"X-Key": Secret("k3y")}}
    agent = await start(**site.settings(headers={"X-Team": "ops"}, **secrets))
    assert await told(agent, "site__look") == ["seen"]
    sent = {(each["authorization"], each["x-key"], each["x-team"]) for each in site.headers}
    assert sent == {("Bearer t0ken", "k3y", "ops")}
    async with Site() as elsewhere:
        site.refusal = 307, {"Location": elsewhere.url}
        assert await told(agent, "site__look") == ["Not run: the tool's server is down."]
        assert elsewhere.headers == []
    assert "HTTP 307, a redirect" in warnings(caplog)[0]


async def test_a_refused_token_is_named(start, site, caplog):
    site.refusal = (401,)
    assert await (await start(**site.settings())).list_tools() == {}
    assert warnings(caplog)[0].endswith("answered HTTP 401; check token")


async def test_a_site_that_is_gone_is_told_to_the_model_and_bothers_nobody(start, told, caplog):
    async with Site() as site:
        agent, turn = await start(**site.settings()), FakeTurn("Go", approves=True)
    assert await told(agent, "site__write", turn=turn) == ["Not run: the tool's server is down."]
    assert turn.tool_calls == []
    assert "ConnectError" in warnings(caplog)[0]


async def test_a_call_whose_link_breaks_or_overflows_is_not_repeated(start, site, told):
    async def drop():
        site.drop_links()
        return "lost"

    site.add("drop", drop)
    site.add("flood", "x" * 17_000_000)
    *lost, seen = await told(await start(**site.settings()), "site__drop", "site__flood", "site__look")
    assert (["may have run" in text for text in lost], seen) == ([True, True], "seen")
    assert [name for name, _ in site.calls] == ["drop", "flood", "look"]
