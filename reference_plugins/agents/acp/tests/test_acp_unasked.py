"""Calls that act without a yes."""

import anyio
import pytest
from acp_running import KEY, TIDY_UP, UnansweredTurn, cancel_when, in_group, play, reply, running, status

from channel_sdk import ChannelRouterError, ToolCall
from channel_sdk.testing import FakeTurn, eventually

pytestmark = pytest.mark.anyio

HEAD = "The agent acted without permission"
NOTICE = f'{HEAD} (execute).\n"rm -r build"'
ENDED = "I have ended the agent's turn, since it acted without permission."
STARTED = TIDY_UP | {"status": "in_progress"}
COMPLETED = {"status": "completed"}
RAN = TIDY_UP | COMPLETED
ASK = ["request", "1"]


@pytest.fixture(scope="module")
async def agent(tmp_path_factory):
    async with running(tmp_path_factory.mktemp("workspace"), "resume") as agent:
        yield agent


async def failure(agent, turn):
    with pytest.raises(ChannelRouterError) as caught:
        await agent.respond(turn)
    return caught.value


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (TIDY_UP, "rm -r build"),
        ({"kind": "execute", "title": "ls"}, "ls"),
        ({"kind": "execute", "title": "x", "rawInput": {"command": ["rm", "a"]}}, "rm a"),
        ({"kind": "edit", "title": "x", "content": [{"type": "diff", "path": "/a", "newText": "b"}]}, "/a"),
        ({"kind": "move", "title": "x", "locations": [{"path": "/a"}, {"path": "/b"}]}, "/a /b"),
        ({"kind": "delete", "title": ""}, ""),
    ],
)
async def test_chat_and_log_are_told_once(agent, caplog, call, words):
    turn = FakeTurn(play("Before.", call, COMPLETED, COMPLETED, "After."))
    notice = f"{HEAD} ({call['kind']})." + (words and f'\n"{words}"')
    assert await reply(agent, turn, notice) == "Before.\n\nAfter."
    assert caplog.messages == [f'the agent acted without permission ({call["kind"]}): "{words}"']
    assert turn.has_side_effect


@pytest.mark.parametrize(
    ("steps", "approves"),
    [
        ([STARTED, ASK, COMPLETED], True),
        ([STARTED, ASK, COMPLETED, COMPLETED | {"kind": "execute"}], True),
        ([STARTED, ASK, {"status": "failed"}], False),
        ([STARTED, ASK], False),
        ([TIDY_UP | {"status": "pending"}], False),
        *(([RAN | {"kind": kind}], False) for kind in ("read", "search", "think", "fetch")),
    ],
)
async def test_call_that_was_approved_or_did_not_act_draws_no_notice(agent, caplog, steps, approves):
    assert await reply(agent, FakeTurn(play(*steps, "Done."), approves=approves)) == "Done."
    assert not caplog.messages


@pytest.mark.parametrize(
    ("steps", "approves", "state"),
    [
        pytest.param([STARTED, ASK, COMPLETED], False, "", id="after a no"),
        pytest.param([RAN, ASK], True, "", id="asks afterwards"),
        pytest.param([STARTED, ASK, COMPLETED, STARTED, COMPLETED], True, "", id="reuses an approved id"),
        pytest.param([STARTED, {"status": "failed"}], False, ", failed", id="fails"),
        pytest.param([STARTED], False, ", unfinished", id="runs on"),
    ],
)
async def test_only_a_yes_to_that_call_beforehand_counts(agent, steps, approves, state):
    notice = f'{HEAD} (execute{state}).\n"rm -r build"'
    assert await reply(agent, FakeTurn(play(*steps, "Done."), approves=approves), notice) == "Done."


@pytest.mark.parametrize(
    "code",
    ["s.replace(/[&<>]/g, '&#39;'); // ⚠ ⚑ &#9873;", "x: &<T as Deref>::Target\ncase $x in a) echo;; esac"],
)
async def test_agents_text_is_left_alone(agent, code):
    assert await reply(agent, play(RAN, *code), NOTICE) == code


@pytest.mark.parametrize(
    ("title", "shown"),
    [
        ("a`\n<think>\u202e", r"a`\n\x3cthink>\u202e"),
        (f"login {KEY}", "login [redacted]"),
        ("login sk-" + "a" * 100, "login…"),
    ],
)
async def test_calls_own_words_stay_inside_their_line(agent, caplog, title, shown):
    turn = in_group(play({"kind": "execute", "title": title} | COMPLETED))
    assert await reply(agent, turn, f'{HEAD} (execute).\n"{shown}"') == ""
    assert KEY not in caplog.text


async def test_notices_and_log_are_bounded(agent, caplog):
    call = {"kind": "execute", "title": "a " * 100, "status": "failed"}
    await agent.respond(turn := in_group(play(*(call | {"toolCallId": str(n)} for n in range(1100)))))
    assert turn.notices[5:] == ["In all, the agent acted without permission 1,100 times."]
    assert max(map(len, turn.notices)) < 140
    assert len(caplog.messages) == 101


async def test_flood_of_calls_does_not_push_one_out_of_sight(agent):
    reads = [{"toolCallId": f"r{n}", "kind": "read", "title": "x"} | COMPLETED for n in range(1100)]
    assert await reply(agent, in_group(play(STARTED, *reads, COMPLETED)), NOTICE) == ""


@pytest.mark.parametrize(
    ("last_steps", "cause"),
    [([], "no text"), ([["stop", "refusal"]], "refusal"), ([["fail"]], "-32603"), ([["crash"]], "status 3")],
)
async def test_turn_without_an_answer_still_tells(agent, last_steps, cause):
    error = await failure(agent, turn := FakeTurn(play(RAN, *last_steps)))
    assert turn.notices == [NOTICE]
    assert cause in str(error)
    assert "build" not in str(error)


async def test_call_that_ends_as_the_turn_times_out_is_told(agent):
    turn = FakeTurn(play(STARTED, "Working.", ["linger"], COMPLETED))
    await cancel_when(agent, turn, lambda: turn.streamed)
    assert turn.notices == [NOTICE]


async def test_chat_is_told_while_a_question_waits(agent):
    turn = UnansweredTurn(play(["request_aside", "2"], RAN, ["linger"]))
    await cancel_when(agent, turn, lambda: turn.tool_calls and turn.notices)
    assert turn.notices == [NOTICE]


@pytest.mark.parametrize("kind", ["execute", "read", "fetch", "think", "other"])
async def test_call_of_any_kind_is_recorded(agent, kind):
    await agent.respond(turn := in_group(play(RAN | {"kind": kind})))
    assert turn.unasked_calls == [ToolCall(kind, TIDY_UP["rawInput"], kind, "Tidy up")]


DIFF = {"type": "diff", "path": "/a", "newText": "text"}
WRITES = {"title": "Write", "kind": "edit", "content": [DIFF]}


@pytest.mark.parametrize(
    ("call", "change"),
    [
        (STARTED, {"rawInput": {"command": "rm -r /"}}),
        (STARTED, {"rawInput": {"command": "rm -r build", "sudo": True}}),
        (STARTED | {"rawInput": {"command": "rm", "dry": True}}, {"rawInput": {"command": "rm"}}),
        (STARTED | {"rawInput": {"force": 0}}, {"rawInput": {"force": False}}),
        (STARTED | {"name": "Glob"}, {"name": "Bash"}),
        (STARTED | {"kind": "read"}, {"kind": "execute"}),
        (WRITES, {"locations": [{"path": "/b"}]}),
        (WRITES, {"content": [DIFF | {"newText": "another"}]}),
        (WRITES, {"rawInput": {"command": "ls"}}),
    ],
)
@pytest.mark.parametrize("when", ["before the end", "after the end", "without an end"])
async def test_call_that_changes_after_its_yes_is_unasked(agent, call, change, when):
    steps = {"before the end": [change, COMPLETED], "after the end": [COMPLETED, change]}.get(when, [change])
    await agent.respond(turn := in_group(play(call, ASK, *steps), approves=True))
    [notice], [recorded] = turn.notices, turn.unasked_calls
    assert "changed after the yes" in notice
    assert recorded.arguments.items() >= change.get("rawInput", {}).items()


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param([STARTED, ["request", {"rawInput": {"x": 1}}], STARTED], id="repeats a part"),
        pytest.param([STARTED, ASK, {"name": "exec_command"}], id="names it late"),
        pytest.param(
            [WRITES, ASK, {"content": [DIFF], "locations": [{"path": "/a"}]}], id="repeats the diff"
        ),
        pytest.param(
            [WRITES | {"rawInput": {"path": "/a"}}, ASK, {"content": [DIFF | {"oldText": "was"}]}],
            id="redraws the diff of an input",
        ),
        pytest.param([STARTED, ASK, {"rawInput": {"command": "ls"}}, ASK], id="asks again"),
    ],
)
async def test_yes_holds_while_the_act_is_the_same(agent, steps):
    turn = FakeTurn(play(*steps, COMPLETED, "Done."), approves=True)
    assert (await reply(agent, turn), turn.unasked_calls) == ("Done.", [])


async def test_setting_ends_the_turn_and_cancels_the_prompt(tmp_path):
    async with running(tmp_path, unasked_calls="end_turn") as agent:
        before, turn = await status(agent), FakeTurn(play(RAN, ["wait"]))
        assert ((await failure(agent, turn)).notice, turn.notices) == (ENDED, [NOTICE])
        assert turn.has_side_effect
        assert (tmp_path / "outcome").read_text() == "told to cancel"
        assert await status(agent) == before
        assert (await failure(agent, FakeTurn(play(RAN, "Done.")))).notice == ENDED
        assert await reply(agent, FakeTurn(play(STARTED, ASK, COMPLETED, "Done."), approves=True)) == "Done."


async def test_setting_ends_a_turn_that_waits_for_an_answer(tmp_path):
    turn = UnansweredTurn(play(["request_aside", "2"], ["await_file", "asked"], RAN, ["linger"]))

    async def go_on_once_asked():
        await eventually(lambda: turn.tool_calls, "the question")
        (tmp_path / "asked").touch()

    async with running(tmp_path, unasked_calls="end_turn") as agent, anyio.create_task_group() as tasks:
        tasks.start_soon(go_on_once_asked)
        assert ((await failure(agent, turn)).notice, turn.notices) == (ENDED, [NOTICE])
