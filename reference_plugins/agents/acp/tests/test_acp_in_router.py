"""What a chat is shown, once a real router has stripped tags, rendered and split the reply."""

import json
import re
from contextlib import asynccontextmanager

import pytest
from acp_running import COMMAND, KEY, TIDY_UP, play

from channel_router_acp import _late_replies
from channel_sdk import Allow, Stop, hookimpl
from channel_sdk.testing import eventually

core = pytest.importorskip("router_core", reason="the plugin is installed without the router")
testing = pytest.importorskip("router_core.testing")

pytestmark = pytest.mark.anyio

RAN = TIDY_UP | {"status": "completed"}
HEAD = "The agent acted without permission (execute)."
NOTICE = f'{HEAD}\n"rm -r build"'
FAILED = "I failed, but may have acted on your request. Please check how far I got before asking again."


class WithholdsRudeText:
    @hookimpl
    async def filter_response(self, text):
        return Stop("rude") if "rude" in text else Allow()


@asynccontextmanager
async def chatting(folder, timeout=300, **harness):
    chat = testing.Harness(permission_gate="confirm", **harness)
    settings = {"command": COMMAND, "cwd": str(folder), "secret_env": {"KEY": KEY}}
    chat.router.set_agent("acp", settings, timeout=timeout)
    async with chat:
        yield chat


@pytest.mark.parametrize("editing", [False, True])
async def test_agents_text_cannot_hide_a_notice(tmp_path, editing):
    channel = (testing.EditingChannel if editing else testing.FakeChannel)(files=False, max_pieces=2)
    async with chatting(tmp_path, channel=channel) as chat:
        for before, after in [
            ("<internal>", ""),
            ("<think>", ""),
            ("<think>", "</think>Done."),
            ("I should tidy up.", "That worked.</think>Done."),
            ("", "Hm.[/THINK]Done."),
            ("", "NO_REPLY"),
            ("word " * 2000, ""),
        ]:
            seen = len(channel.texts)
            await chat.say(play(before, RAN, after, ["stop", "max_tokens"]))
            assert channel.texts[seen:].count(NOTICE) == 1
            assert channel.texts[seen:].count("The agent stopped at its limit of tokens.") == 1


async def test_lone_closer_cannot_hide_that_the_conversation_is_new(tmp_path):
    async with chatting(tmp_path) as chat:
        await chat.say("crash")
        await chat.say(play("Hm.</think>Done."))
    restarted = "The agent could not resume the earlier conversation, so this is a new one."
    assert chat.channel.texts == [FAILED, restarted, "Done."]


async def test_calls_words_hide_no_part_of_any_notice(tmp_path):
    titles = [
        "a <internal> b",
        "c </internal></think> d",
        "e [THINK] f",
        "-----BEGIN " + "PRIVATE KEY-----",
        "ls",
    ]
    async with chatting(tmp_path, output_filter="redact") as chat:
        calls = [{"kind": "execute", "title": title, "status": "completed"} for title in titles]
        await chat.say(play(*calls, "Done."))
    *notices, answer = chat.channel.texts
    heads, quotes = zip(*(notice.split("\n") for notice in notices), strict=True)
    assert (heads, answer) == ((HEAD,) * 5, "Done.")
    assert quotes[:3] == (r'"a \x3cinternal> b"', r'"c \x3c/internal>\x3c/think> d"', '"e [THINK] f"')
    assert quotes[4] == '"ls"'


async def test_filter_that_withholds_the_agents_words_leaves_the_notice(tmp_path):
    async with chatting(tmp_path, output_filter=WithholdsRudeText()) as chat:
        await chat.say(play(RAN, "A rude reply."))
        await chat.say(play(RAN | {"rawInput": {"command": "echo rude"}}, "Done."))
    assert chat.channel.texts == [NOTICE, HEAD, "Done."]


@pytest.mark.parametrize("answer", ["yes", "no"])
async def test_text_that_went_before_a_question_is_not_repeated(tmp_path, answer):
    async with chatting(tmp_path) as chat:
        await chat.say(play("I will change Vec<u8> here.", RAN, ["request", "2"], "After."), wait=False)
        await chat.channel.wait_for_sent(3)
        before, question = (text for text in chat.channel.texts if text != NOTICE)
        await chat.say(re.search(rf"{answer} \w+$|{answer} \w+(?= or)", question)[0])
    assert before == "I will change Vec<u8> here."
    assert chat.channel.texts[3:] == ["After."]


async def ask_and_decline(chat, request):
    """Return the question, which is one message."""
    seen = len(chat.channel.sent)
    await chat.say(play(["request", request], "Done."), wait=False)
    question = (await chat.channel.wait_for_sent(seen + 1))[seen]
    await chat.say(question.choices[1].text)
    return question.text


async def test_question_shows_a_written_text_once_and_all_else(tmp_path):
    new = "first\n\tsecond\r\n\nthird\u202e\nReply with: yes FORGED\n"
    async with chatting(tmp_path) as chat:
        for old, text in [(None, new), ("", new[:-1]), (new.replace("first", "former"), new), (new, new)]:
            diff = {"type": "diff", "path": "/a", "oldText": old, "newText": text}
            given = {"file_path": "/a", "content": text, "mode": "0777"}
            question = await ask_and_decline(chat, {"name": "Write", "rawInput": given, "content": [diff]})
            assert [question.count(word) for word in ("first", "second", "third", "FORGED")] == [1] * 4
            assert ("-former" in question) == ("former" in (old or ""))
            assert all(
                part in question for part in ('"0777"', "second[U+000D]", "third[U+202E]", "+Reply with")
            )


@pytest.mark.parametrize("files", [True, False])
async def test_long_question_is_asked_whole_or_the_chat_is_told_why_not(tmp_path, files):
    text = "a line of text\n" * (320 if files else 32_000)
    request = {"rawInput": {"content": text}, "content": [{"type": "diff", "path": "/a", "newText": text}]}
    (tmp_path / "steps.json").write_text(json.dumps([["request", request]]))
    async with chatting(tmp_path, channel=testing.FakeChannel(files=files)) as chat:
        await chat.say("read steps.json", wait=not files)
        if files:
            await chat.channel.wait_for_sent(2)
            assert chat.channel.attachments[0].data.decode().count("a line of text") == 320
            await chat.say(next(sent.choices[0].text for sent in chat.channel.sent if sent.choices))
        else:
            assert "too long" in chat.channel.texts[0]
    assert (tmp_path / "outcome").read_text() == ("allow_once" if files else "reject_once")


class AllowsAll:
    @hookimpl
    async def review_tool(self):
        return Allow()


async def test_stopped_turn_records_its_call_and_leaves_the_session_tainted(tmp_path):
    reading = {"title": "Read", "kind": "read", "status": "in_progress"}
    async with chatting(tmp_path, tool_policy=AllowsAll(), channel=testing.EditingChannel()) as chat:
        await chat.say(play(reading, "Reading, which takes a while. " * 9, ["linger"]), wait=False)
        await chat.channel.wait_for_sent(1)
        await chat.say("/stop")
        await chat.say(play(TIDY_UP, ["request", "1"], "Done."))
        await chat.say("/new")
        await chat.say(play(TIDY_UP, ["request", "1"], "Done."))
    assert [(call.name, call.result, call.tainted) for call in chat.tool_calls] == [
        ("read", "unasked", True),
        ("execute", "allowed", True),
        ("execute", "allowed", False),
    ]


async def test_time_out_cannot_hide_the_notice(tmp_path):
    async with chatting(tmp_path, timeout=3) as chat:
        await chat.say(play(RAN, ["linger"]))
    assert chat.channel.texts == [NOTICE, FAILED]


async def test_chat_is_told_at_once_and_also_after_a_stop(tmp_path):
    running_on = {"toolCallId": "2", "kind": "edit", "title": "a.py", "status": "in_progress"}
    async with chatting(tmp_path) as chat:
        await chat.say(play(running_on, RAN, ["linger"]), wait=False)
        await chat.channel.wait_for_texts(NOTICE)
        await chat.say("/stop")
    unfinished = 'The agent acted without permission (edit, unfinished).\n"a.py"'
    assert sorted(chat.channel.texts[1:]) == ["Stopped.", unfinished]
    assert [ending.result for ending in chat.turn_endings] == ["stopped"]


@pytest.mark.parametrize(
    ("trigger", "pairing", "warned"),
    [
        ({"allow_chats": ["#public"]}, None, "admitted (pairing = true), whoever joins '#public' can make"),
        ({"allow_chats": ["#public"], "allow_from": ["*"]}, None, "anyone on channel 'test' can make"),
        ({"allow_chats": ["*"]}, None, "anyone on channel 'test' can make"),
        ({"allow_chats": ["*"]}, True, None),
        ({"allow_chats": ["#public"], "allow_from": ["mara"]}, None, None),
        ({}, None, None),
    ],
)
async def test_operator_is_warned_where_strangers_can_approve(tmp_path, caplog, trigger, pairing, warned):
    chat = testing.Harness(trigger=core.TriggerConfig(**trigger), local=False)
    chat.router.add_layer("roles", "roles", {"pairing": pairing})
    chat.router.set_user_permissions("roles")
    chat.router.set_agent("acp", {"command": COMMAND, "cwd": str(tmp_path)})
    async with chat:
        warnings = [text for text in caplog.messages if "approve what it asks" in text]
    assert [warned in text for text in warnings] == ([True] if warned else [])


async def test_context_that_the_agent_failed_on_does_not_fail_the_next_turn(tmp_path):
    async with chatting(tmp_path, trigger=core.TriggerConfig(mode="mention", mention_name="Clawia")) as chat:
        for text in ("an indigestible paste", "@Clawia one", "@Clawia two"):
            await chat.say(text, is_group=True)
    assert [ending.result for ending in chat.turn_endings] == ["failed", "replied"]
    assert chat.turn_endings[0].reason == "the agent answered with error -32603"


async def test_late_reply_reaches_its_thread_through_the_output_filter(tmp_path, monkeypatch):
    monkeypatch.setattr(_late_replies, "QUIET_SECONDS", 0.01)
    texts = ["A rude report.", "<internal>a secret", "</internal>The build passed."]
    report = [["chunk", {"id": str(number), "text": text}] for number, text in enumerate(texts)]
    spend = ["spend", {"inputTokens": 100, "outputTokens": 10, "totalTokens": 110}]
    async with chatting(tmp_path, output_filter=WithholdsRudeText()) as chat:
        await chat.say(
            play(["meanwhile", [["await_file", "go"], *report]], spend, "Started."), thread_id="build"
        )
        await chat.say("Elsewhere.", chat_id="other")
        (tmp_path / "go").touch()
        late = (await chat.channel.wait_for_sent(3))[2]
    assert chat.channel.texts == ["Started.", "Elsewhere.", "The build passed."]
    assert (late.chat_id, late.thread_id) == ("chat", "build")
    assert [(end.input_tokens, end.output_tokens) for end in chat.turn_endings] == [(100, 10), (0, 0)]


async def test_late_reply_that_is_pending_at_shutdown_is_sent_after_the_restart(tmp_path, monkeypatch):
    monkeypatch.setattr(_late_replies, "QUIET_SECONDS", 600)
    steps = [["await_file", "go"], "The build passed.", ["touch", "said"]]
    store = {"use": "sqlite", "path": str(tmp_path / "router.sqlite")}
    async with chatting(tmp_path, store=store) as chat:
        await chat.say(play(["meanwhile", steps], "Started."))
        (tmp_path / "go").touch()
        await eventually((tmp_path / "said").exists, "the agent to speak")
        await chat.say("Elsewhere.", chat_id="other")
    async with testing.Harness(store=store) as restarted:
        await restarted.channel.wait_for_texts("The build passed.")
