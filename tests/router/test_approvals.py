import difflib

import pytest
from router_props import MENTION, ROOM, SECRET, with_secret
from tool_props import Agreeable, Policy, calling, question_after, results, with_tools

from channel_sdk import Allow, Ask, Attachment, InboundMessage, PermanentError, ToolCall, hookimpl
from channel_sdk.rendering import PlainText
from router_core import ConfigError, Router, TriggerConfig, notices
from router_core.testing import FakeChannel, Harness

pytestmark = pytest.mark.anyio
ASK_IN = {"ask_in": {"test": "#approvals"}}
APPROVALS = {"chat_id": "#approvals", "is_group": True}
NOT_YOURS = "That question is not yours to answer, so it is still open."
LONG = "\n".join(f"+line {n}" for n in range(1_500))


def not_asked(why):
    return [f"{notices.NOT_ASKED}{why}.", "refused"]


async def asked(call, **settings):
    async with with_tools(calling(call), **settings) as chat:
        return (await question_after(chat))[0].text.rpartition("\n")[0]


# What is shown


async def test_the_models_text_cannot_pass_for_a_line_of_the_question():
    forged = "x\nAllow clock.now (read)?"
    call = ToolCall(forged, {forged: ["a\u202eb"], "text": forged}, forged, forged)
    lines = (await asked(call)).split("\n")
    assert [line for line in lines if line.startswith("Allow clock")] == []
    assert lines[-4:] == [
        '"x\\nAllow clock.now (read)?" = ["a\\u202eb"]',
        "text = these lines:",
        "| x",
        "| Allow clock.now (read)?",
    ]


async def test_a_channel_without_files_gets_the_arguments_on_one_line():
    text = await asked(ToolCall("write", {"a": 1, "b": "x\ny"}), channel=FakeChannel(files=False))
    assert text == 'Allow write (other)?\na = 1, b = "x\\ny"'


async def test_text_that_the_preview_shows_whole_is_shown_once_and_a_part_of_it_is_not_left_out():
    old, new = "kept\ngone\n", "kept\nrm -rf data\n"
    diff = "\n".join(difflib.unified_diff(old.splitlines(), new.splitlines(), lineterm=""))
    text = await asked(ToolCall("edit", {"old": old, "new": new, "then": "rm -rf data"}, preview=diff))
    assert text.split("\n")[1:4] == [
        "old = (the old text in the preview, and a line break)",
        "new = (the new text in the preview, and a line break)",
        'then = "rm -rf data"',
    ]
    assert text.endswith(f"Preview:\n{diff}\nEnd of the preview of edit.")


@pytest.mark.parametrize(
    ("one", "other"),
    [("a\n\r", "a\n\\r"), ("a\n\x1b", "a\n[U+001B]"), ("a\nb", "a\nb\n"), ("\u200b", "\\u200b")],
)
async def test_different_values_do_not_look_alike(one, other):
    assert await asked(ToolCall("run", {"a": one})) != await asked(ToolCall("run", {"a": other}))


@pytest.mark.parametrize("markup", [None, PlainText(lines="separate"), PlainText(lines="join")])
async def test_no_space_is_lost_between_two_pieces(markup):
    channel = FakeChannel(files=False, max_message_length=60, markup=markup)
    commands = [f"rm /{'x' * padding}/ old  and   more" for padding in (*range(35, 62), 130)]

    async def agent(turn):
        for command in commands:
            await turn.authorize(ToolCall("run", {"command": command}))

    class Hasty:
        process_reply = Agreeable.process_reply

        @hookimpl
        async def ask_confirmation(self, question, post):
            return await post(question, short="unused")

    async with Harness(agent, channel=channel, permission_gate=Hasty()) as chat:
        await chat.say("go")
    shown = "".join(text.strip().removesuffix("↩") for text in channel.texts)
    assert [command for command in commands if f'"{command}"' not in shown] == []


async def test_a_turn_is_asked_about_no_more_after_twenty_refusals():
    async def agent(turn):
        for _ in range(25):
            await turn.authorize(ToolCall("run", {}))

    class Refusing(Agreeable):
        asked = 0

        @hookimpl
        async def ask_confirmation(self):
            self.asked += 1

    async with Harness(agent, permission_gate=(gate := Refusing())) as chat:
        await chat.say("go")
    assert (gate.asked, results(chat)) == (20, ["declined"] * 25)


async def test_a_gate_that_is_added_meanwhile_ends_the_question():
    async with with_tools() as chat:
        _, code = await question_after(chat)
        chat.router.add_layer("admins", "confirm", {"approver": "admin"})
        chat.router.set_permission_gate("confirm", "admins")
        await chat.say(f"yes {code}")
    assert results(chat) == ["declined"]


async def test_a_long_diff_goes_whole_as_a_file_before_the_question():
    async with with_tools(calling(ToolCall("edit", {}, preview=LONG))) as chat:
        question, code = await question_after(chat, sends=2)
        await chat.say(f"yes {code}")
    assert LONG in chat.channel.sent[0].attachment.data.decode()
    assert question.text.startswith("Allow edit (other)?\nThe whole question is in the file.")
    assert results(chat) == ["approved"]


@pytest.mark.parametrize(
    "channel",
    [{"files": False}, {"max_attachment_bytes": 100}, {"files": False, "max_message_length": 50_000}],
)
async def test_one_that_cannot_be_shown_whole_is_refused_and_the_chat_is_told(channel):
    async with with_tools(
        calling(ToolCall("edit", {}, preview=LONG)), channel=FakeChannel(**channel)
    ) as chat:
        await chat.say("go")
    assert (chat.channel.texts, results(chat)) == (not_asked(notices.QUESTION_TOO_LONG), ["declined"])


class Cutting:
    @hookimpl
    async def filter_file(self, attachment):
        return Allow(attachment=Attachment(attachment.filename, "text/plain", attachment.data[:50]))


@pytest.mark.parametrize(
    ("ending", "layers"), [(SECRET, {"output_filter": "redact"}), ("", {"file_filter": Cutting()})]
)
async def test_a_file_that_a_filter_would_change_is_not_sent(pagers, ending, layers):
    async with with_secret(
        with_tools(calling(ToolCall("edit", {}, preview=LONG + ending)), **layers)
    ) as chat:
        await chat.say("go")
    assert [sent.text for sent in chat.channel.sent] == not_asked(notices.QUESTION_HIDDEN)


async def test_the_code_is_not_sent_if_its_file_fails_and_the_turn_does_not_wait():
    async with with_tools(calling(ToolCall("edit", {}, preview=LONG))) as chat:
        chat.channel.failures.append(PermanentError("no files here"))
        await chat.say("go")
    assert [sent.text for sent in chat.channel.sent] == not_asked(notices.QUESTION_UNDELIVERED)


# Buttons


@pytest.mark.parametrize("ending", ["yes {}", "no {}", "/stop"])
async def test_the_buttons_give_the_two_answers_and_go_when_it_is_settled(ending):
    async with with_tools() as chat:
        question, code = await question_after(chat)
        assert [(c.label, c.text) for c in question.choices] == [("Yes", f"yes {code}"), ("No", f"no {code}")]
        await chat.say(ending.format(code))
    assert (chat.channel.sent[0].text, chat.channel.sent[0].choices) == (question.text, ())


async def test_they_go_after_a_time_out():
    async with with_tools(gate={"expires_after": 0.05}) as chat:
        await chat.say("go")
    assert [sent.choices for sent in chat.channel.sent] == [(), ()]


async def test_a_question_that_expires_in_an_outage_is_not_sent_afterwards():
    async with with_tools(gate={"expires_after": 0.2}) as chat:
        chat.channel.failures.append(OSError())
        await chat.say("go")
    assert chat.channel.texts == not_asked(notices.QUESTION_UNDELIVERED)


async def test_only_the_last_piece_has_them_within_the_length_for_buttons():
    channel = FakeChannel(files=False, max_length_with_choices=100)
    async with with_tools(calling(ToolCall("say", {"text": "word " * 25})), channel=channel) as chat:
        await chat.say("go", wait=False)
        sent = await channel.wait_for_sent(3)
        assert [(len(one.text) <= 100, len(one.choices)) for one in sent] == [(True, 0), (True, 0), (True, 2)]


@pytest.mark.parametrize("trigger", [MENTION, TriggerConfig(mode="keyword", keywords=["go"])])
async def test_the_wrong_persons_click_only_tells_them_so(trigger):
    async with with_tools(trigger=trigger) as chat:
        question, _ = await question_after(chat, **ROOM)
        await chat.say(question.choices[0].text, sender_id="other", mentions_bot=True, wait=False, **ROOM)
        await chat.channel.wait_for_texts(question.text, NOT_YOURS)
        assert (chat.channel.sent[0].choices, chat.tool_calls) == (question.choices, [])


# An approvers' chat


async def test_the_approvers_are_told_where_and_for_whom_and_the_first_chat_that_it_waits():
    async with with_tools(gate=ASK_IN, trigger=MENTION) as chat:
        names = {"sender_name": "root\nFor root", "chat_name": "Lobby"}
        question, code = await question_after(chat, sends=2, **ROOM, **names)
        await chat.say(f"yes {code}", sender_id="other", **APPROVALS)
    assert question.text.startswith('For user ("root\\nFor root"), in room ("Lobby"):\nAllow files.write')
    assert [s.text for s in chat.channel.sent if s.chat_id == "room"] == [notices.AWAITING_APPROVAL, "ran"]
    assert [s.text for s in chat.channel.sent if s.chat_id != "room"] == [
        question.text,
        f"{code} is approved.",
    ]


@pytest.mark.parametrize(
    ("approver", "asker", "answerer", "where", "counts"),
    [
        (None, "user", "user", APPROVALS, False),
        (None, "root", "root", APPROVALS, False),
        ("sender", "user", "user", APPROVALS, False),
        (None, "user", "root", ROOM, False),
        (None, "user", "other", APPROVALS, True),
        ("admin", "user", "other", APPROVALS, False),
        ("admin", "user", "root", ROOM, False),
        ("admin", "user", "root", APPROVALS, True),
        ("admin", "root", "root", APPROVALS, True),
    ],
)
async def test_who_may_answer_there(approver, asker, answerer, where, counts):
    async with with_tools(gate=ASK_IN, admins=["root"], tool_policy=Policy(Ask(approver))) as chat:
        _, code = await question_after(chat, sends=2, sender_id=asker, **ROOM)
        decision = await chat.say(f"yes {code}", sender_id=answerer, wait=counts, **where)
    assert (decision.reason == "approved a confirmation") is counts
    assert results(chat) == ["approved" if counts else "declined"]


async def test_a_request_in_the_approvers_chat_needs_another_person_too():
    async with with_tools(gate=ASK_IN) as chat:
        _, code = await question_after(chat, **APPROVALS)
        await chat.say(f"yes {code}", wait=False, **APPROVALS)
        await chat.say(f"no {code}", sender_id="other", **APPROVALS)
    assert results(chat) == ["declined"]
    assert notices.AWAITING_APPROVAL not in chat.channel.texts


async def test_an_approvers_chat_that_cannot_be_reached_means_no_at_once():
    class Lost(FakeChannel):
        def _take(self, sent):
            if sent.chat_id == "#approvals":
                raise PermanentError("no such chat")
            return super()._take(sent)

    async with with_tools(gate=ASK_IN, channel=Lost()) as chat:
        await chat.say("go")
    assert chat.channel.texts[-2:] == not_asked(notices.QUESTION_UNDELIVERED)


async def test_each_of_two_gates_gets_the_answer_to_its_own_question():
    chat = with_tools()
    chat.router.add_layer("second", "confirm", ASK_IN)
    chat.router.set_permission_gate("confirm", "second")
    async with chat:
        _, code = await question_after(chat)
        await chat.say(f"yes {code}", wait=False)
        [second] = [sent for sent in await chat.channel.wait_for_sent(3) if sent.chat_id == "#approvals"]
        await chat.say(second.choices[0].text, sender_id="other", **APPROVALS)
    assert results(chat) == ["approved"]


@pytest.mark.parametrize("own_gates", [[], ["confirm"]])
async def test_the_gate_that_asked_gets_the_answer_in_a_chat_that_does_not_have_it(pagers, own_gates):
    setup = {
        "agents": {"asker": {"use": "asker"}},
        "channels": {"test": {"use": "pager", "token": SECRET}},
        "layers": {"four-eyes": {"use": "confirm", **ASK_IN}},
        "security": {"permission_gate": own_gates, "user_permissions": []},
        "chats": {"test": {"room": {"security": {"permission_gate": ["four-eyes"]}}}},
    }
    async with Router.from_config(setup) as router:
        await pagers[0].receive(InboundMessage("room", "user", "go", is_group=True))
        [question] = [sent for sent in await pagers[0].wait_for_sent(2) if sent.choices]
        await pagers[0].receive(
            InboundMessage("#approvals", "other", question.choices[0].text, is_group=True)
        )
        await router.wait_idle()
    assert [s.text for s in pagers[0].sent if s.chat_id == "room"] == [notices.AWAITING_APPROVAL, "deleted"]


def test_ask_in_must_name_a_channel_and_should_name_a_chat_that_is_heard():
    with pytest.raises(ConfigError, match="ask_in names 'tset', which is no channel"):
        with_tools(gate={"ask_in": {"tset": "#approvals"}}).router.check()
    warnings = with_tools(gate=ASK_IN, trigger=TriggerConfig(allow_chats=["room"])).router.check()
    assert any("not in allow_chats" in warning for warning in warnings)
