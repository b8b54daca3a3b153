import asyncio
import inspect
from contextlib import closing

import anyio
import pytest
from router_props import MENTION, ROOM, Held, Layer, code_in, hang, let_others_run, with_roles, with_secret

from channel_sdk import Allow, hookimpl
from router_core import Options, notices
from router_core.testing import FakeChannel, Harness

pytestmark = pytest.mark.anyio
NO_SUCH_CODE = "No open question here has that code, so that answer did nothing."


def asking(question="Delete 3 files?"):
    async def agent(turn):
        return "deleted" if await turn.confirm(question) else "kept"

    return agent


def gated(*script, gate=None, **settings):
    chat = Harness(*script or [asking()], **settings)
    chat.router.add_layer("confirm", "confirm", gate)
    chat.router.set_permission_gate("confirm")
    return chat


async def ask(chat, **fields):
    """Start a turn, and return the code of its question."""
    count = len(chat.channel.sent)
    await chat.say("@Clawia clean up", wait=False, **fields)
    return code_in((await chat.channel.wait_for_sent(count + 1))[count].text)


async def test_the_question_is_posted_with_both_answers_and_a_fresh_short_code():
    async with gated(asking(), asking()) as chat:
        codes = [await ask(chat), await ask(chat, chat_id="other")]
        assert chat.channel.texts[0].startswith("Delete 3 files?\n")
    assert codes[0] != codes[1]
    assert all(code.isalnum() and code.isascii() and len(code) <= 8 for code in codes)


@pytest.mark.parametrize(
    ("answer", "result"),
    [
        ("yes {}", "deleted"),
        ("no {}", "kept"),
        (" YES {} ", "deleted"),
        ("@Clawia yes {}", "deleted"),
        ("@clawia, no {}", "kept"),
        ("yes {} @Clawia", "deleted"),
        ("Yes {}.", "deleted"),
        ("yes, `{}`!", "deleted"),
        ("no {}。", "kept"),
        ("“yes {}”", "deleted"),
        ("*Yes.* (**{}**)", "deleted"),
        ("no{}", "kept"),
        ("yes {0[0]}{0[1]}{0[2]}-{0[3]}{0[4]}{0[5]}", "deleted"),
    ],
)
async def test_the_approvers_answer_is_consumed_and_decides(answer, result):
    async with gated(trigger=MENTION) as chat:
        code = await ask(chat, **ROOM)
        assert (await chat.say(answer.format(code.lower()), **ROOM)).outcome == "consumed"
    assert chat.channel.texts[1:] == [result]


async def test_the_platforms_own_mention_is_removed_too():
    async with gated(default_layers=True) as chat:
        await chat.say(f"ada_bot: yes {await ask(chat)}", mentions_bot=True, mention_text="ada_bot:")
    assert chat.channel.texts[1:] == ["deleted"]


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        ("yes", {}),
        ("yes to lunch", {}),
        ("{}", {}),
        ("yes please", {}),
        ("yes 5550123", {}),
        ("yes mp3", {}),
        ("yes {} but only one", {}),
        ("do not say yes {}", {}),
        ("yes {}", {"sender_id": "someone else", "sender_name": "user"}),
        ("yes {}", {"chat_id": "another room"}),
        ("yes {}", {"channel_id": "other"}),
        ("yes {}", {"is_from_me": True}),
    ],
)
async def test_anything_else_is_an_ordinary_message_and_the_question_stays_open(text, fields):
    chat = gated(trigger=MENTION)
    chat.add_channel("other")
    chat.router.set_trigger_config("other", MENTION)
    async with chat:
        code = await ask(chat, **ROOM)
        assert (await chat.say(text.format(code), wait=False, **{**ROOM, **fields})).outcome == "buffered"
        assert (await chat.say(f"no {code}", **ROOM)).outcome == "consumed"
    assert chat.channel.texts[1:] == ["kept"]


async def test_a_code_answers_once():
    async with gated(trigger=MENTION) as chat:
        code = await ask(chat, **ROOM)
        await chat.emit(f"no {code}", **ROOM)
        await chat.emit(f"yes {code}", **ROOM)
    assert [decision.outcome for decision in chat.decisions[1:]] == ["consumed", "consumed"]
    assert sorted(chat.channel.texts[1:]) == [NO_SUCH_CODE, "kept"]


@pytest.mark.parametrize("fields", [{}, ROOM], ids=["dm", "group"])
@pytest.mark.parametrize(
    "mistype",
    [
        lambda c: c + "0",
        lambda c: c[:-1],
        lambda c: c[1] + c[0] + c[2:],
        lambda c: c[:2] + "0" + c[3:],
        lambda _: "ZZZ999",
    ],
    ids=["longer", "shorter", "swapped", "misread", "another"],
)
async def test_a_mistyped_code_grants_nothing_is_told_so_and_never_reaches_the_agent(mistype, fields):
    async with gated(trigger=MENTION) as chat:
        code = await ask(chat, **fields)
        assert (await chat.say(f"yes {mistype(code)}", wait=False, **fields)).outcome == "consumed"
        await chat.say(f"no {code}", **fields)
        await chat.say("@Clawia hi", **fields)
    assert chat.channel.texts[1:] == [NO_SUCH_CODE, "kept", "@Clawia hi"]
    assert chat.agent.turns[-1].context == ()


async def test_a_code_from_before_a_restart_is_known_by_its_shape():
    async with gated("must not be asked") as chat:
        await chat.say("yes K7M2X4")
    assert chat.channel.texts == [NO_SUCH_CODE]


@pytest.mark.parametrize(
    ("text", "gate", "told"),
    [
        ("yes {} please", None, "with only yes or no"),
        ("yes {}?", None, "with only yes or no"),
        ("yes {} ❌", None, "with only yes or no"),
        ("yes {}0 please", None, "No open question"),
        ("yes {}", {"approver": "admin"}, "not yours"),
    ],
)
async def test_an_answer_that_does_not_count_starts_no_turn(text, gate, told):
    async with gated(gate=gate) as chat:
        await chat.say(text.format(await ask(chat)), wait=False)
    assert told in chat.channel.texts[1]
    assert chat.channel.texts[2:] == ["kept"]


async def test_wrong_codes_in_idle_talk_draw_only_a_few_notices():
    async with gated(trigger=MENTION) as chat:
        for _ in range(40):
            assert (await chat.say("yes K7M2X4", **ROOM)).outcome == "consumed"
    assert len(chat.channel.sent) == 10


async def test_a_confirmation_that_is_not_awaited_fails_the_turn_and_names_the_await(caplog):
    async def careless(turn):
        with closing(turn.confirm("Delete it?")) as answer:  # closed only to spare Python's own warning
            return "deleted" if answer else "kept"

    async with gated(careless) as chat:
        await chat.say("go")
    assert chat.channel.texts == [notices.AGENT_FAILED]
    assert "write `await turn.confirm(...)`" in caplog.text


async def if_it_is_a_coroutine(turn):
    if inspect.iscoroutine(result := turn.confirm("Sure?")):
        await result


async def in_anyio_task(turn):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(turn.confirm, "Sure?")


@pytest.mark.parametrize(
    "way",
    [
        if_it_is_a_coroutine,
        in_anyio_task,
        lambda turn: asyncio.create_task(turn.confirm("Sure?")),
        lambda turn: asyncio.wait_for(turn.confirm("Sure?"), 60),
        lambda turn: anyio.to_thread.run_sync(anyio.from_thread.run, turn.confirm, "Sure?"),
    ],
    ids=["iscoroutine", "start_soon", "create_task", "wait_for", "from_thread"],
)
async def test_a_confirmation_is_still_a_coroutine(way):
    async def agent(turn):
        await way(turn)
        return "asked"

    async with gated(agent) as chat:
        await chat.say(f"yes {await ask(chat)}")
    assert chat.channel.texts[1:] == ["asked"]


async def test_where_the_gate_is_set_to_a_role_only_that_role_approves():
    async with with_roles(gated(gate={"approver": "admin"}, trigger=MENTION), admins=["boss"]) as chat:
        code = await ask(chat, **ROOM)
        assert (await chat.say(f"yes {code}", wait=False, **ROOM)).outcome == "buffered"
        await chat.say(f"yes {code}", sender_id="boss", **ROOM)
    assert chat.channel.texts[1:] == ["deleted"]


async def test_an_approver_who_is_blocked_meanwhile_cannot_approve():
    async with with_roles(gated(), admins=["boss"]) as chat:
        code = await ask(chat)
        await chat.say("/block user", chat_id="boss", sender_id="boss", wait=False)
        assert (await chat.say(f"yes {code}", wait=False)).outcome == "blocked"
    assert chat.channel.texts[-1] == "kept"


async def test_several_questions_of_one_turn_are_answered_apart():
    answers = {}

    async def agent(turn):
        async def confirm(question):
            answers[question] = await turn.confirm(question)

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(confirm, "A?")
            tasks.start_soon(confirm, "B?")

    async with gated(agent) as chat:
        await chat.say("go", wait=False)
        codes = {sent.text[0]: code_in(sent.text) for sent in await chat.channel.wait_for_sent(2)}
        await chat.say(f"yes {codes['B']}", wait=False)
        await chat.say(f"no {codes['A']}")
    assert answers == {"A?": False, "B?": True}


async def test_a_time_out_means_no_and_the_agents_own_time_out_pauses_meanwhile():
    async with gated(gate={"expires_after": 0.6}) as chat:
        chat.router.set_agent(chat.agent, timeout=0.5)
        await chat.say("go")
    assert chat.channel.texts[1:] == ["kept"]


async def test_after_the_answer_the_agents_time_out_runs_again():
    async def agent(turn):
        await turn.confirm("Sure?")
        await hang(turn)

    async with Harness(agent) as chat:
        chat.router.set_agent(chat.agent, timeout=0.01)
        await chat.say("go")
    assert chat.turn_endings[0].reason == "timed out after 0.01 s"


async def test_a_turn_that_awaits_a_confirmation_frees_its_place_and_needs_one_again():
    other = Held()
    async with gated(asking(), other.work) as chat:
        chat.router.set_agent(chat.agent, max_concurrent=1)
        code = await ask(chat)
        await chat.say("hello", chat_id="other", wait=False)
        await other.begun.wait()
        await chat.say(f"yes {code}", wait=False)
        await let_others_run()
        assert len(chat.channel.sent) == 1
        other.release()
    assert chat.channel.texts[1:] == ["done", "deleted"]


async def test_a_shutdown_means_no():
    async with gated() as chat:
        await ask(chat)
    assert chat.channel.texts[1:] == ["kept"]


async def test_stopping_the_turn_closes_its_question():
    async with gated() as chat:
        code = await ask(chat)
        await chat.say("/stop")
        assert (await chat.say(f"yes {code}")).outcome == "consumed"
    assert chat.channel.texts[1:] == [notices.STOPPED, NO_SUCH_CODE]


class Gate(Layer):
    def __init__(self, answer):
        super().__init__()
        self.answer = answer

    @hookimpl
    async def ask_confirmation(self):
        if isinstance(self.answer, BaseException):
            raise self.answer
        return self.answer


@pytest.mark.parametrize(
    ("gates", "result"),
    [
        ([], "kept"),
        ([Layer()], "kept"),
        ([Gate("yes")], "kept"),
        ([Gate(RuntimeError())], "kept"),
        ([Gate(SystemExit())], "kept"),
        ([Gate(True), Gate(False)], "kept"),
        ([Gate(True), Layer(), Gate(True)], "deleted"),
    ],
)
async def test_only_a_true_from_every_gate_that_can_ask_means_yes(gates, result):
    async with Harness(asking(), permission_gate=gates) as chat:
        await chat.say("go")
    assert chat.channel.texts == [result]


async def test_a_gate_that_is_not_enforced_cannot_approve():
    async with Harness(asking()) as chat:
        chat.router.add_layer("trial", Gate(True), enforce=False)
        chat.router.set_permission_gate("trial")
        await chat.say("go")
    assert chat.channel.texts == ["kept"]


@pytest.mark.parametrize(
    "question",
    ["Run ls<internal>; rm -r data</internal>?", "Run <think>rm?", "Mail hunter22?", "word " * 200],
)
async def test_a_question_that_would_be_hidden_redacted_or_cut_is_not_asked_and_means_no(pagers, question):
    channel = FakeChannel(files=False, max_message_length=200, max_pieces=2)
    async with with_secret(
        gated(asking(question), channel=channel, output_filter="redact"), "hunter22"
    ) as chat:
        await chat.say("go")
    why = notices.QUESTION_TOO_LONG if len(question) > 200 else notices.QUESTION_HIDDEN
    assert chat.channel.texts == [f"{notices.NOT_ASKED}{why}.", "kept"]


async def test_a_question_that_a_filter_rewrites_means_no():
    async with gated(output_filter=Layer(Allow(content="Fine?"), Allow())) as chat:
        await chat.say("go")
    assert chat.channel.texts == [f"{notices.NOT_ASKED}{notices.QUESTION_HIDDEN}.", "kept"]


@pytest.mark.parametrize(
    ("answer", "notice"), [("yes", notices.FAILED_AFTER_ACTING), ("no", notices.AGENT_FAILED)]
)
async def test_a_turn_that_fails_after_a_yes_says_that_it_may_have_acted(answer, notice):
    async def agent(turn):
        await turn.confirm("Delete 3 files?")
        raise RuntimeError

    async with gated(agent) as chat:
        await chat.say(f"{answer} {await ask(chat)}")
    assert chat.channel.texts[1:] == [notice]


async def test_an_open_question_holds_up_only_its_own_thread():
    async with gated() as chat:
        code = await ask(chat, thread_id="T1")
        await chat.say("behind it", thread_id="T1", wait=False)
        await chat.say("beside it", thread_id="T2", wait=False)
        await chat.channel.wait_for_sent(2)
        await chat.say(f"yes {code}", thread_id="T1")
    assert chat.channel.texts[1:] == ["beside it", "deleted", "behind it"]


async def test_a_yes_marks_the_turn_so_that_it_never_runs_again():
    acting = Held()

    async def agent(turn):
        if await turn.confirm("Delete?"):
            await acting.work(turn)

    async with gated(agent, options=Options(drain_seconds=0)) as chat:
        await chat.say(f"yes {await ask(chat)}", wait=False)
        await acting.begun.wait()
    async with chat:
        await chat.settle()
    assert (len(chat.agent.turns), chat.channel.texts[1:]) == (1, [notices.INTERRUPTED])
