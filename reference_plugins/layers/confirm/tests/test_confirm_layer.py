import asyncio
import re

import pytest

from channel_router_confirm import (
    MAX_PENDING_IN_CHAT,
    MAX_QUESTION_LENGTH,
    NO_SUCH_CODE,
    TOO_LONG,
    Config,
    create,
)
from channel_sdk import Allow, Role, Stop
from channel_sdk.testing import FakeHost, LayerConformance, make_message

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


class TestConformance(LayerConformance):
    plugin = "confirm"


@pytest.fixture
async def gate():
    gate = create(Config(), FakeHost())
    yield gate
    await gate.stop()


def code_in(text):
    return re.search(r"yes (\w+) or no \1\Z", text)[1]


async def ask(gate, question="Delete 3 files?", **fields):
    """Return the waiting task, and what it posted."""
    posted = asyncio.Future()

    async def post(text, **_):
        posted.set_result(text)
        return True

    task = asyncio.create_task(gate.ask_confirmation(question, make_message(**fields), post))
    return task, await posted


async def say(gate, content, role=Role.USER, **fields):
    return await gate.process_reply(make_message(content, **fields), role)


async def never_post(text, **_):
    pytest.fail(f"posted {text!r}")


@pytest.mark.parametrize(("answer", "approved"), [("yes {}", True), (" YES  {}\n", True), ("No {}", False)])
async def test_the_sender_answers_once(gate, answer, approved):
    task, posted = await ask(gate)
    code = code_in(posted)
    assert posted == f"Delete 3 files?\nReply with: yes {code} or no {code}"
    assert isinstance(await say(gate, answer.format(code.lower())), Stop)
    assert (await say(gate, f"yes {code}")).reply == NO_SUCH_CODE
    assert await task is approved


@pytest.mark.parametrize(
    ("content", "fields"),
    [
        ("yes", {}),
        ("{}", {}),
        ("yes {} but keep one", {}),
        ("do not say yes {}", {}),
        ("yeſ {}", {}),
        ("yes {}", {"sender_id": "other"}),
        ("yes {}", {"sender_id": "other", "role": Role.ADMIN}),
        ("yes {}", {"chat_id": "other"}),
        ("yes {}", {"channel_id": "other"}),
        ("yes {}", {"is_bot": True}),
        ("yes {}", {"is_from_me": True}),
    ],
)
async def test_anything_else_leaves_it_pending(gate, content, fields):
    task, posted = await ask(gate)
    assert isinstance(await say(gate, content.format(code_in(posted)), **fields), Allow)
    assert isinstance(await say(gate, f"no {code_in(posted)}"), Stop)
    assert await task is False


@pytest.mark.parametrize(
    ("approver", "too_low", "enough"), [("admin", Role.USER, Role.ADMIN), ("user", Role.BLOCKED, Role.USER)]
)
async def test_a_role_can_be_the_approver(approver, too_low, enough):
    gate = create(Config(approver=approver), FakeHost())
    task, posted = await ask(gate)
    assert isinstance(await say(gate, f"yes {code_in(posted)}", too_low), Allow)
    await say(gate, f"yes {code_in(posted)}", enough, sender_id="other")
    assert await task is True


async def test_several_wait_at_once_up_to_a_limit(gate):
    asked = [await ask(gate) for _ in range(MAX_PENDING_IN_CHAT)]
    assert await gate.ask_confirmation("One more?", make_message(), never_post) is False
    elsewhere, _ = await ask(gate, chat_id="other")
    await say(gate, f"yes {code_in(asked[3][1])}")
    await gate.stop()
    assert [n for n, (task, _) in enumerate(asked) if await task] == [3]
    assert await elsewhere is False


async def test_a_time_out_means_no():
    gate = create(Config(expires_after=0.01), FakeHost())
    task, posted = await ask(gate)
    assert await task is False
    assert (await say(gate, f"yes {code_in(posted)}")).reply == NO_SUCH_CODE


async def test_a_cancelled_question_cannot_be_answered(gate):
    task, posted = await ask(gate)
    task.cancel()
    await asyncio.wait([task])
    assert (await say(gate, f"yes {code_in(posted)}")).reply == NO_SUCH_CODE


@pytest.mark.parametrize("shown", [True, False])
async def test_an_early_answer_counts_only_if_the_question_was_shown_whole(gate, shown):
    async def post(text, **_):
        await say(gate, f"yes {code_in(text)}")
        return shown

    assert await gate.ask_confirmation("Go?", make_message(), post) is shown


@pytest.mark.parametrize(
    "hidden", "\r\x1b\0\t\u200b\u202e\u2028\u3164\u2800\xa0\ufe0f\U000e0041\ud800", ids=ord
)
async def test_unseen_characters_are_spelled_out(gate, hidden):
    _, posted = await ask(gate, f"rm a{hidden}b")
    assert posted.startswith(f"rm a[U+{ord(hidden):04X}]b\n")


async def test_ordinary_text_is_asked_as_it_stands(gate):
    question = "⚠️ 파일 삭제?\n  rm -- 'é *'"
    _, posted = await ask(gate, question)
    assert posted.startswith(f"{question}\n")


@pytest.mark.parametrize(
    ("question", "fields"),
    [(" ", {}), ("Go?", {"is_bot": True})],
    ids=["empty", "for a bot"],
)
async def test_what_cannot_be_answered_is_not_asked(gate, question, fields):
    assert await gate.ask_confirmation(question, make_message(**fields), never_post) is False


async def test_the_chat_is_told_of_a_question_that_is_too_long(gate):
    posted = []

    async def post(text, **_):
        posted.append(text)
        return True

    assert await gate.ask_confirmation("x" * (MAX_QUESTION_LENGTH + 1), make_message(), post) is False
    assert posted == [TOO_LONG]


async def test_tabs_that_indent_code_stay(gate):
    question = "Go?\n\tone\n+\t\ttwo\n| \tthree"
    _, posted = await ask(gate, question)
    assert posted.startswith(f"{question}\n")
