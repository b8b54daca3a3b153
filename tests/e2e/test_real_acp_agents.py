"""The vendors' own agents behind a real router, with the README's configurations and a fake model."""

import logging
import re

import attrs
import pytest
from real_acp_model import DONE, INPUT, OUTPUT
from real_acp_vendors import README, ROOT, VENDORS, chatting

from channel_sdk.testing import eventually

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(300)]

#: 4,800 bytes, which is too long for one message.
LINES = [f"line {number:03} ".ljust(59, "x") for number in range(80)]
TEXT = "".join(f"{line}\n" for line in LINES)


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module", params=VENDORS, ids=lambda vendor: vendor.name)
def vendor(request):
    return request.param


@pytest.fixture(scope="module")
def project(vendor, tmp_path_factory):
    folder = tmp_path_factory.mktemp(vendor.name).resolve()
    for name in ("docs", "secrets"):
        (folder / name).mkdir()
    return folder


@pytest.fixture(scope="module")
async def running(vendor, project, tmp_path_factory):
    async with chatting(vendor, project, tmp_path_factory.mktemp("home")) as running:
        yield running


@attrs.frozen
class Outcome:
    questions: list[str]
    #: The name and the result of each call.
    verdicts: list[tuple[str, str]]


@pytest.fixture
def play(running, request, caplog):
    """Have the model make some calls, in a chat of this test's own, and give one answer to every question."""
    (chat, model), here = running, {"chat_id": request.node.originalname}

    async def play(*calls, answer="no"):
        sent, decided, ended = len(chat.channel.sent), len(chat.tool_calls), len(chat.turn_endings)
        questions, answered = [], []

        def open_questions():
            return [s for s in chat.channel.sent[sent:] if s.choices and s not in answered]

        model.calls.extend(calls)
        await chat.say("Go on.", wait=False, **here)
        while len(chat.turn_endings) == ended:
            await eventually(lambda: open_questions() or chat.turn_endings[ended:], "the agent", 90)
            for question in open_questions():
                answered.append(question)
                is_long = "in the file" in question.text
                questions.append(chat.channel.attachments[-1].data.decode() if is_long else question.text)
                [choice] = [choice for choice in question.choices if choice.text.startswith(answer)]
                await chat.say(choice.text, wait=False, **here)
        await chat.settle()
        assert not model.calls, chat.turn_endings[-1]
        assert not [text for text in chat.channel.texts[sent:] if "The agent acted without" in text]
        errors = {record.getMessage() for record in caplog.records if record.levelno >= logging.ERROR}
        assert errors <= {"a turn failed: the agent was refused permission"}  # Some give up after a no.
        return Outcome(questions, [(call.name, call.result) for call in chat.tool_calls[decided:]])

    return play


async def test_command_runs_only_after_a_yes(vendor, project, play):
    call, name = vendor.run("echo a b | tee made"), vendor.names[0]
    declined = await play(call, answer="no")
    assert (declined.verdicts, (project / "made").exists()) == ([(name, "declined")], False)
    approved = await play(call, answer="yes")
    assert (approved.verdicts, (project / "made").read_text()) == ([(name, "approved")], "a b\n")
    [question] = approved.questions
    assert question.startswith(f"Allow {name} (execute)?")
    assert "echo a b | tee made" in question


async def test_rule_denies_without_a_question(vendor, project, play):
    outcome = await play(vendor.write(str(project / "secrets/key"), "text\n"), answer="yes")
    assert outcome == Outcome([], [(vendor.names[1], "denied")])
    assert not (project / "secrets/key").exists()


async def test_rule_allows_without_a_question_until_a_call_has_tainted_the_session(vendor, project, play):
    first, second, name = project / "docs/first", project / "docs/second", vendor.names[1]
    outcome = await play(vendor.write(str(first), "text\n"), vendor.write(str(second), "text\n"))
    assert outcome.verdicts == [(name, "allowed"), (name, "declined")]
    assert (first.read_text(), second.exists(), len(outcome.questions)) == ("text\n", False, 1)


async def test_written_text_is_shown_once(vendor, project, play):
    path = project / "long"
    for text in (TEXT, TEXT.replace("line 040", "line forty")):
        outcome = await play(vendor.write(str(path), text), answer="yes")
        [question] = outcome.questions
        assert (outcome.verdicts, path.read_text()) == ([(vendor.names[1], "approved")], text)
        assert question.count(text.splitlines()[40]) == 1
        assert max(map(question.count, LINES)) == 1
        assert str(path) in question


async def test_each_turn_reports_its_own_requests_tokens_once(vendor, project, running, play):
    await play(vendor.write(str(project / "docs/counted"), "text\n"))
    await play()
    spent = [(ending.input_tokens, ending.output_tokens) for ending in running[0].turn_endings[-2:]]
    requests = 1 if vendor.name == "opencode" else 2  # It tells only of a prompt's last.
    assert spent == [(requests * INPUT, requests * OUTPUT), (INPUT, OUTPUT)]


async def test_report_on_a_background_command_reaches_the_chat(vendor, project, running, play):
    if vendor.name != "claude":
        pytest.skip("only Claude is known to speak after its turn")
    chat, command = running[0], "until [ -e finish ]; do sleep 0.1; done"
    await play(("Bash", {"command": command, "run_in_background": True}), answer="yes")
    reply, count, turns = chat.channel.sent[-1], len(chat.channel.sent), len(chat.turn_endings)
    (project / "finish").touch()
    [report] = await eventually(lambda: chat.channel.sent[count:], "the report", 90)
    assert (report.text, report.chat_id, len(chat.turn_endings)) == (DONE, reply.chat_id, turns)


def test_ci_installs_the_versions_that_the_readme_names():
    [install] = re.findall(r"--prefix \.servers/agents .*\n.*", (ROOT / ".ci/run").read_text())
    pinned = re.findall(r"\S+@\d[\d.]+", install)
    assert len(pinned) == sum(vendor.is_in_ci for vendor in VENDORS)
    assert [package for package in pinned if f"`{package}`" not in README] == []
