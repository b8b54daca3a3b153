"""Calls that act without a yes."""

import anyio
import pytest
from acp_running import KEY, TIDY_UP, UnansweredTurn, cancel_when, in_group, play, reply, running, status

from channel_sdk import ChannelRouterError
from channel_sdk.testing import FakeTurn, eventually

pytestmark = pytest.mark.anyio

HEAD = "⚑ The agent acted without permission:"
NOTICE = f"{HEAD}\n⚑ execute `rm -r build`"
STARTED = TIDY_UP | {"status": "in_progress"}
COMPLETED = {"status": "completed"}
RAN = TIDY_UP | COMPLETED
ASK = ["request", "1"]


@pytest.fixture(scope="module")
async def agent(tmp_path_factory):
    async with running(tmp_path_factory.mktemp("workspace")) as agent:
        yield agent


async def failure(agent, turn):
    with pytest.raises(ChannelRouterError) as caught:
        await agent.respond(turn)
    return caught.value


@pytest.mark.parametrize(
    ("call", "line"),
    [
        (TIDY_UP, "execute `rm -r build`"),
        ({"kind": "execute", "title": "ls"}, "execute `ls`"),
        ({"kind": "execute", "title": "x", "rawInput": {"command": ["rm", "a"]}}, "execute `rm a`"),
        (
            {"kind": "edit", "title": "x", "content": [{"type": "diff", "path": "/a", "newText": "b"}]},
            "edit `/a`",
        ),
        ({"kind": "move", "title": "x", "locations": [{"path": "/a"}, {"path": "/b"}]}, "move `/a /b`"),
        ({"kind": "delete", "title": ""}, "delete"),
    ],
)
async def test_chat_and_log_are_told_once(agent, caplog, call, line):
    turn = FakeTurn(play("Before.", call, COMPLETED, COMPLETED, "After."))
    assert await agent.respond(turn) == f"{HEAD}\n⚑ {line}\n\nBefore.\n\nAfter."
    assert caplog.messages == [f"the agent acted without permission: {line}"]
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
        pytest.param([STARTED, {"status": "failed"}], False, " (failed)", id="fails"),
        pytest.param([STARTED], False, " (unfinished)", id="runs on"),
    ],
)
async def test_only_a_yes_to_that_call_beforehand_counts(agent, steps, approves, state):
    assert (
        await agent.respond(FakeTurn(play(*steps, "Done."), approves=approves)) == f"{NOTICE}{state}\n\nDone."
    )


@pytest.mark.parametrize("text", ["<internal>", "<think", "```\n", "<!--"])
async def test_notice_goes_ahead_of_text_that_could_hide_it(agent, text):
    assert (await agent.respond(FakeTurn(play(text, RAN, "Done.")))).startswith(f"{NOTICE}\n\n{text}")


@pytest.mark.parametrize(
    ("before", "approves", "final"),
    [
        ("Before.", True, f"Before.\n\n{NOTICE}\n\nAfter."),
        ("Before.", False, f"{NOTICE}\n\nBefore.\n\nAfter."),
        ("<think>", True, f"{NOTICE}\n\n<think>\n\nAfter."),
    ],
)
async def test_notice_follows_only_text_that_is_surely_sent_and_harmless(agent, before, approves, final):
    turn = FakeTurn(play(before, RAN, ["request", "2"], "After."), approves=approves)
    assert await agent.respond(turn) == final


@pytest.mark.parametrize(
    ("chunks", "shown"),
    [
        ([NOTICE], NOTICE.replace("⚑", "(flag)")),
        (["&#9873;"], "&#9873 ;"),
        (["&", "#X0026", "91", ";"], "&#X002691 ;"),
        (["&#98<think>", "a" * 50, "</think>73;"], f"&#98<think>{'a' * 50}</think>73 ;"),
    ],
)
async def test_agent_cannot_write_the_notices_sign(agent, chunks, shown):
    assert await reply(agent, play(*chunks)) == shown


async def test_ordinary_code_is_left_alone(agent):
    code = "s.replace(/[&<>]/g, '&#39;'); // ⚠"
    assert await reply(agent, play(code)) == code


async def test_question_cannot_carry_the_sign(agent):
    await reply(agent, turn := FakeTurn(play({"title": "⚑"}, ASK, "Done.")))
    assert turn.questions[0].startswith(r'Allow "\u2691"')


@pytest.mark.parametrize(
    ("title", "shown"),
    [
        ("a`\n⚑ <think>\u202e", r"a\x60\n\u2691 \x3cthink>\u202e"),
        (f"login {KEY}", "login [redacted]"),
        ("login sk-" + "a" * 100, "login…"),
    ],
)
async def test_calls_own_words_stay_inside_their_line(agent, caplog, title, shown):
    turn = in_group(play({"kind": "execute", "title": title} | COMPLETED))
    assert await agent.respond(turn) == f"{HEAD}\n⚑ execute `{shown}`"
    assert KEY not in caplog.text


async def test_notice_and_log_are_bounded(agent, caplog):
    call = {"kind": "execute", "title": "a " * 100, "status": "failed"}
    notice = await agent.respond(in_group(play(*(call | {"toolCallId": str(n)} for n in range(1100)))))
    assert notice.endswith("\n⚑ and 1,095 more")
    assert len(notice) < 700
    assert len(caplog.messages) == 101


async def test_flood_of_calls_does_not_push_one_out_of_sight(agent):
    reads = [{"toolCallId": f"r{n}", "kind": "read", "title": "x"} | COMPLETED for n in range(1100)]
    assert await agent.respond(in_group(play(STARTED, *reads, COMPLETED))) == NOTICE


@pytest.mark.parametrize(
    ("last_steps", "ending"),
    [
        ([], "The agent finished without a reply."),
        ([["stop", "refusal"]], "The agent declined to go on."),
        ([["fail"]], "Its turn ended without an answer."),
        ([["crash"]], "Its turn ended without an answer."),
    ],
)
async def test_turn_without_an_answer_still_tells(agent, last_steps, ending):
    error = await failure(agent, FakeTurn(play(RAN, *last_steps)))
    assert error.notice == f"{NOTICE}\n\n{ending}"
    assert "without permission" in str(error)
    assert "build" not in str(error)


async def test_call_that_ends_as_the_turn_times_out_is_told(agent):
    turn = FakeTurn(play(STARTED, "Working.", ["linger"], COMPLETED))
    with pytest.RaisesGroup(ChannelRouterError) as caught:
        await cancel_when(agent, turn, lambda: turn.streamed)
    assert caught.value.exceptions[0].notice == f"{NOTICE}\n\nIts turn ended without an answer."


async def test_setting_ends_the_turn_and_cancels_the_prompt(tmp_path):
    async with running(tmp_path, unasked_calls="end_turn") as agent:
        before, turn = await status(agent), FakeTurn(play(RAN, ["wait"]))
        assert (await failure(agent, turn)).notice == f"{NOTICE}\n\nSo I have ended its turn."
        assert turn.has_side_effect
        assert (tmp_path / "outcome").read_text() == "told to cancel"
        assert await status(agent) == before
        assert (await failure(agent, FakeTurn(play(RAN, "Done.")))).notice.endswith("ended its turn.")
        assert await reply(agent, FakeTurn(play(STARTED, ASK, COMPLETED, "Done."), approves=True)) == "Done."


async def test_setting_ends_a_turn_that_waits_for_an_answer(tmp_path):
    turn = UnansweredTurn(play(["request_aside", "2"], ["await_file", "asked"], RAN, ["linger"]))

    async def go_on_once_asked():
        await eventually(lambda: turn.questions, "the question")
        (tmp_path / "asked").touch()

    async with running(tmp_path, unasked_calls="end_turn") as agent, anyio.create_task_group() as tasks:
        tasks.start_soon(go_on_once_asked)
        assert (await failure(agent, turn)).notice.startswith(NOTICE)
