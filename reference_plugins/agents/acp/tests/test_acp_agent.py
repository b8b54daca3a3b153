"""The plugin against a real ACP process."""

import json
import os
import signal
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import psutil
import pytest
from acp_running import (
    COMMAND,
    KEY,
    TIDY_UP,
    UnansweredTurn,
    cancel_when,
    play,
    reply,
    running,
    status,
    status_after_restart,
)

import channel_router_acp
from channel_router_acp._blocks import prompt_blocks
from channel_sdk import Attachment, ChannelPolicy, ChannelRouterError, FatalError, InboundAttachment, ToolCall
from channel_sdk.testing import AgentConformance, FakeHost, FakeTurn, eventually, make_message

pytestmark = pytest.mark.anyio


class TestConformance(AgentConformance):
    plugin = "acp"

    @asynccontextmanager
    async def open_settings(self):
        yield {"command": COMMAND, "cwd": str(Path(__file__).parent), "secret_env": {"KEY": KEY}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("workspace")


@pytest.fixture(scope="module")
async def agent(folder):
    async with running(folder, "image", "load") as agent:
        yield agent


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def test_agent_gets_only_the_named_environment(agent, folder):
    found = await status(agent)
    found["env"].pop("LC_CTYPE", None)  # Python sets this for itself
    assert found["env"].keys() == {"COLOUR", "KEY", "OPENCODE_PERMISSION", "INITIAL_AGENT_MODE"}
    assert (found["env"]["COLOUR"], found["env"]["KEY"], found["cwd"]) == ("blue", KEY, str(folder.resolve()))


async def test_opencode_is_set_to_ask_first(agent):
    assert json.loads((await status(agent))["env"]["OPENCODE_PERMISSION"]) == {"*": "ask"}


async def test_codex_is_set_to_ask_before_it_writes(agent):
    assert (await status(agent))["env"]["INITIAL_AGENT_MODE"] == "read-only"


async def test_env_overrides_each_default_alone(tmp_path):
    async with running(tmp_path, env={"INITIAL_AGENT_MODE": "agent"}) as agent:
        env = (await status(agent))["env"]
    assert (env["INITIAL_AGENT_MODE"], env["OPENCODE_PERMISSION"]) == ("agent", '{"*":"ask"}')


async def test_each_session_is_one_conversation(agent):
    first, second, again = [(await status(agent, name))["session"] for name in "aba"]
    assert first == again != second


async def test_reply_streams_in_order_without_thoughts_and_says_when_it_is_cut(agent):
    turn = FakeTurn("count 100")
    await reply(agent, turn, "The agent stopped at its limit of tokens.")
    assert turn.streamed == [f"{n} " for n in range(100)]


async def test_prompt_is_not_sent_unless_the_side_effect_is_marked(agent, folder):
    class Unmarkable(FakeTurn):
        async def mark_side_effect(self):
            raise OSError("the store is failing")

    (folder / "outcome").unlink(missing_ok=True)
    with pytest.raises(OSError, match="store"):
        await agent.respond(Unmarkable(f"ask {json.dumps(TIDY_UP)}"))
    await status(agent)
    assert not (folder / "outcome").exists()


@pytest.mark.parametrize(("approves", "outcome"), [(True, "allow_once"), (False, "reject_once")])
async def test_permission_is_asked_in_the_chat_and_holds_once(agent, approves, outcome):
    turn = FakeTurn(f"ask {json.dumps(TIDY_UP)}", approves=approves)
    assert await reply(agent, turn) == f"Let me see.\n\n{outcome}"
    assert turn.tool_calls == [ToolCall("execute", {"command": "rm -r build"}, "execute", "Tidy up")]
    assert not turn.questions


async def test_standing_permission_is_never_given(agent):
    turn = FakeTurn(f"ask {json.dumps(TIDY_UP | {'options': ['allow_always']})}", approves=True)
    assert (await reply(agent, turn)).endswith("cancelled")
    assert not turn.tool_calls


@pytest.mark.parametrize(
    "message",
    [
        {"method": "auth/status_update", "params": {"state": "authenticated"}},
        {"method": "_auth/status_update", "params": {}},
        {"method": "session/update", "params": {"update": {"sessionUpdate": "something_new"}}},
    ],
)
async def test_unknown_notification_is_ignored(agent, caplog, message):
    assert await reply(agent, play(["notify", message], "Done.")) == "Done."
    assert not caplog.messages


async def test_malformed_notification_is_logged(agent, caplog):
    message = {"method": "session/update", "params": {"update": {"sessionUpdate": "tool_call"}}}
    await reply(agent, play(["notify", message], "Done."))
    assert "session/update" in caplog.text


@pytest.mark.parametrize("text", ["/logout", "$init", " \n$init", "\ufeff/init", "\ufeff$init", "!ls"])
async def test_users_text_is_no_command_of_the_agent(agent, text):
    assert await reply(agent, text) == f"The user wrote: {text}"


async def test_a_picture_of_no_stated_format_goes_with_the_type_of_its_bytes_or_not_at_all(agent):
    message = make_message("", attachments=tuple(InboundAttachment(name, "image/*") for name in "ab"))
    assert await reply(agent, FakeTurn("", message, files={"a": b"GIF89a", "b": b"words"})) == (
        "[image/gif R0lGODlh]\nThe attached file 'b' could not be passed on."
    )


async def test_files_go_both_ways(agent):
    kinds = {"a.txt": "text/plain", "b.png": "image/png", "gone.txt": "text/plain"}
    message = make_message("", attachments=tuple(InboundAttachment(*item) for item in kinds.items()))
    assert await reply(agent, FakeTurn("", message, files={"a.txt": b"words", "b.png": b"\0\1\2"})) == (
        "The attached file 'a.txt':\nwords\n[image/png AAEC]\n"
        "The attached file 'gone.txt' could not be passed on."
    )
    await reply(agent, turn := FakeTurn("draw"))
    assert turn.sent_attachments == [Attachment("image.png", "image/png", b"\0\1\2")]
    turn = FakeTurn(play(["draw"], ["draw"]), carries_files=False)
    assert await reply(agent, turn, "A file from the agent could not be sent here.") == ""


async def test_cancelled_turn_cancels_the_prompt_and_keeps_the_process(agent, folder):
    before, turn = await status(agent), FakeTurn("wait")
    await cancel_when(agent, turn, lambda: turn.streamed)
    assert (folder / "outcome").read_text() == "told to cancel"
    assert await status(agent) == before


async def test_open_question_holds_up_no_other_chat_and_ends_with_its_turn(agent, folder):
    turn = UnansweredTurn(f"ask {json.dumps(TIDY_UP)}")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(agent.respond, turn)
        await eventually(lambda: turn.tool_calls, "the question")
        assert await reply(agent, FakeTurn("hello", session_id="other")) == "hello"
        tasks.cancel_scope.cancel()
    assert (folder / "outcome").read_text() == "cancelled"


async def test_agent_that_ignores_a_cancel_is_ended_with_its_children(tmp_path, monkeypatch):
    monkeypatch.setattr("channel_router_acp._process.CANCEL_SECONDS", 0.05)
    async with running(tmp_path) as agent:
        pid, turn = (await status(agent))["pid"], FakeTurn("hang")
        await cancel_when(agent, turn, lambda: turn.streamed)
        assert not is_running(pid)
        await eventually(lambda: not is_running(turn.streamed[0]), "its child to end")


@pytest.mark.parametrize(
    ("prompt", "recorded", "logged"),
    [
        ("fail", "the agent answered with error -32603", "has expired"),
        ("garble", "the agent answered with error ?", "has expired"),
        ("crash", "the agent ended with status 3", "status 3, after 'cannot use"),
    ],
)
async def test_agents_own_words_reach_the_log_and_not_the_record(agent, caplog, prompt, recorded, logged):
    with pytest.raises(ChannelRouterError) as caught:
        await reply(agent, prompt)
    assert str(caught.value) == recorded
    assert logged in caplog.text
    assert KEY not in caplog.text


async def test_conversation_outlives_a_crash(agent):
    before = await status(agent)
    with pytest.raises(ChannelRouterError, match="status 3"):
        await reply(agent, "crash")
    after = await status(agent)  # which would not parse with the replayed history in it
    assert after["pid"] != before["pid"]
    assert after["session"] == before["session"]


async def test_question_ends_when_the_agent_dies(tmp_path):
    class FatalTurn(UnansweredTurn):
        async def authorize(self, call):
            os.kill(pid, signal.SIGKILL)
            await super().authorize(call)

    async with running(tmp_path) as agent:
        pid = (await status(agent))["pid"]
        with pytest.raises(ChannelRouterError, match="status -9"):
            await agent.respond(FatalTurn(f"ask {json.dumps(TIDY_UP)}"))


async def test_idle_sessions_are_closed_past_the_limit_and_resumed(tmp_path):
    async with running(tmp_path, "close", "resume", max_sessions=2) as agent:
        first, second, third, again = [await status(agent, name) for name in "abca"]
        assert (third["open"], again["open"], again["session"]) == (2, 2, first["session"])
        (tmp_path / "forget").touch()
        assert (await status_after_restart(agent, "b"))["session"] != second["session"]
    assert not is_running(first["pid"])


async def test_agent_that_cannot_close_sessions_is_replaced(tmp_path):
    async with running(tmp_path, max_sessions=1) as agent:
        assert [(await status(agent, name))["open"] for name in "abc"] == [1, 2, 1]


async def test_chat_is_told_once_that_its_conversation_is_lost(tmp_path):
    host = FakeHost()
    await host.storage.set("session:a", "from before a restart")
    async with running(tmp_path, host=host) as agent:
        assert await status_after_restart(agent, "a") == await status(agent, "a")


async def test_agent_that_is_stuck_is_replaced(agent, folder, monkeypatch):
    before = await status(agent)
    with monkeypatch.context() as patch:
        patch.setattr("channel_router_acp._sessions.OPEN_SECONDS", 0.05)
        (folder / "stuck").touch()
        with pytest.raises(ChannelRouterError, match="did not open"):
            await status(agent, "new")
    (folder / "stuck").unlink()
    assert (await status(agent))["pid"] != before["pid"]


@pytest.mark.parametrize(
    ("command", "error", "cause"),
    [
        (["no-such-agent"], FatalError, "no-such-agent.*check `command`"),
        (
            ["sh", "-c", "echo unknown option >&2; exit 2"],
            ChannelRouterError,
            "status 2, after 'unknown option",
        ),
    ],
)
async def test_wrong_command_fails_at_start(tmp_path, command, error, cause):
    with pytest.raises(error, match=cause):
        async with running(tmp_path, command=command):
            pass


def test_audit_warns_of_an_open_channel():
    [warning] = channel_router_acp.audit_setup(ChannelPolicy("team", "irc", is_open=True)).warnings
    assert "allow_from" in warning
    assert channel_router_acp.audit_setup(ChannelPolicy("team", "irc", is_open=False)) is None


@pytest.mark.parametrize("media_type", ["application/pdf", "video/ogg"])
async def test_a_file_that_is_no_text_is_not_passed_on_as_text(media_type):
    message = make_message("", attachments=(InboundAttachment("a", media_type),))
    [block] = await prompt_blocks(FakeTurn("", message, files={"a": b"%PDF"}), takes_images=True)
    assert block.text == "The attached file 'a' could not be passed on."
