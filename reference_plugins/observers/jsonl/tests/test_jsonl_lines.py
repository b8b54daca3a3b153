"""The contract, and what a line holds."""

import re
import tempfile
from contextlib import asynccontextmanager

import attrs
import pytest
from jsonl_rig import NOON, parse, tell, writing

from channel_router_jsonl import Config, create
from channel_sdk import (
    Decision,
    InboundAttachment,
    Outcome,
    Quote,
    Role,
    SendEnded,
    Step,
    ToolDecided,
    TurnEnded,
)
from channel_sdk.testing import FakeHost, ObserverConformance, make_events, make_message

pytestmark = pytest.mark.anyio
TIME = "2030-01-02T12:00:00.000000+00:00"
MESSAGE = make_message(
    "the words",
    id="m1",
    thread_id="t1",
    is_group=True,
    sender_name="Mara",
    chat_name="Ops",
    attachments=(InboundAttachment("plan.txt", "text/plain", ref="a reference"),),
    metadata={"reply_token": "a token"},
)


class TestJsonl(ObserverConformance):
    plugin = "jsonl"

    @asynccontextmanager
    async def open_settings(self):
        with tempfile.TemporaryDirectory() as folder:
            yield {"path": f"{folder}/events.jsonl"}


@pytest.fixture
def bytes_of(tmp_path):
    async def write(*events, record_text=False):
        async with writing(
            path := tmp_path / "events.jsonl", secrets=["hunter2-key", "true", "20304050"]
        ) as observer:
            for event in events:
                await observer.on_event(event, NOON, record_text)
        return path.read_bytes()

    return write


async def test_each_kind_has_its_fields_and_no_text(bytes_of):
    steps = [Step("guardian", "acme", "stopped", "a rule", enforced=False, seconds=0.25)]
    step = {"stage": "guardian", "layer": "acme", "result": "stopped", "detail": "a rule"}
    step |= {"enforced": False, "seconds": 0.25}
    data = await bytes_of(
        Decision("1", MESSAGE, Outcome.BLOCKED, "why", "roles", Role.ADMIN, steps, {"pii": "email"}),
        object(),
        TurnEnded("1", "channel", "withheld", "a secret", 1.5, steps, 1200, 34),
        SendEnded("1", "channel", "retrying", "throttled", 0.5),
    )
    common = {"id": "1", "time": TIME, "channel": "channel"}
    place = {"chat": "chat", "thread": "t1", "sender": "sender", "message": "m1", "is_group": True}
    verdict = {"outcome": "blocked", "reason": "why", "layer": "roles", "role": "admin"}
    assert parse(data) == [
        {"event": "decision", **common, **place, **verdict, "labels": {"pii": "email"}, "steps": [step]},
        {
            "event": "turn",
            **common,
            "result": "withheld",
            "reason": "a secret",
            "seconds": 1.5,
            "input_tokens": 1200,
            "output_tokens": 34,
            "steps": [step],
        },
        {"event": "send", **common, "result": "retrying", "reason": "throttled", "seconds": 0.5},
    ]


async def test_record_text_adds_the_text_and_the_names_and_nothing_else(bytes_of):
    decision = Decision("1", MESSAGE, Outcome.TRIGGERED, "")
    await bytes_of(decision)
    without, recorded = parse(await bytes_of(decision, record_text=True))
    more = {"text": "the words", "sender_name": "Mara", "chat_name": "Ops", "files": ["plan.txt"]}
    assert recorded == without | more


async def test_an_edit_names_its_original_and_a_quote_needs_record_text(bytes_of):
    message = attrs.evolve(MESSAGE, replaces="m0", quoted=Quote("their words", "jun", is_forward=True))
    decision = Decision("1", message, Outcome.EDITED, "")
    assert b"their words" not in await bytes_of(decision)
    without, recorded = parse(await bytes_of(decision, record_text=True))
    assert (without["outcome"], without["replaces"]) == ("edited", "m0")
    assert recorded["quotes"] == [
        {"sender": "jun", "text": "their words", "is_forward": True, "omitted": None}
    ]


def everywhere(text):
    fields = dict.fromkeys(("id", "chat_id", "thread_id", "sender_id", "sender_name", "chat_name"), text)
    fields |= {"replaces": text, "quoted": Quote(text, text)}
    decision, turn, send = make_events(text, **fields, attachments=(InboundAttachment(text, "x/y"),))
    steps = [Step("guardian", "acme", "failed", text)]
    return (
        attrs.evolve(decision, reason=text, steps=steps, labels={text: text}),
        attrs.evolve(turn, reason=text, steps=steps),
        attrs.evolve(send, reason=text),
    )


async def test_secrets_are_redacted_in_every_field(bytes_of):
    data = await bytes_of(*everywhere("é hunter2-key"), *everywhere("hunter2-key"), record_text=True)
    assert b"hunter2" not in data
    assert parse(data)[0]["text"] == "é [redacted]"
    assert parse(data)[0]["steps"][0]["enforced"] is True  # a secret that reads like JSON breaks no line


async def test_hostile_text_stays_text(bytes_of):
    text = '\x1b[2J\x7f\x9b\r\n{"event":"gap"}\u2028\u202e한👩'
    data = await bytes_of(*everywhere(f"{text}\ud800"), record_text=True)
    assert re.fullmatch(rb"([ -~]+\n){3}", data)
    assert rb"\ud800" not in data
    assert parse(data)[0]["text"] == f"{text}\ufffd"


async def test_a_tool_call_has_arguments_only_where_its_event_has(bytes_of):
    steps = [Step("tool_policy", "tool-rules", "asked")]
    call = ToolDecided("1", "channel", "files.write", "edit", "declined", "no yes", True, 2.5, steps)
    arguments = {"path": "/a", "more": [1, 2.5, True, None, {"": ""}]}
    given = (attrs.evolve(call, arguments=own) for own in (arguments, {}))
    without, full, empty = parse(await bytes_of(call, *given))
    assert (full, empty) == (without | {"arguments": arguments}, without | {"arguments": {}})
    assert [step["result"] for step in without.pop("steps")] == ["asked"]
    common = {"event": "tool", "id": "1", "time": TIME, "channel": "channel", "seconds": 2.5}
    verdict = {"result": "declined", "reason": "no yes", "tainted": True}
    assert without == common | {"name": "files.write", "kind": "edit"} | verdict


async def test_all_that_the_model_chose_is_redacted_and_can_be_parsed(bytes_of):
    text, deep = "\x1b\n\ud800 hunter2-key", []
    for _ in range(900):
        deep = [deep]
    arguments = {text: [{text: text}], "pin": 20304050, "deep": deep}
    data = await bytes_of(ToolDecided("1", "channel", text, text, "denied", text, arguments=arguments))
    assert re.fullmatch(rb"[ -~]+\n", data)
    assert b"hunter2" not in data
    assert b"[" * 19 + b'"[too deep]"' in data
    clean, written = "\x1b\n\ufffd [redacted]", parse(data)[0]["arguments"]
    assert (written[clean], written["pin"]) == ([{clean: clean}], "[redacted]")


async def test_a_gap_has_a_line_in_its_place(tmp_path):
    async with writing(path := tmp_path / "events.jsonl") as observer:
        await tell(observer, 1)
        await observer.on_missed(7)
        await tell(observer, 2)
        await observer.on_missed(1)
    lines = parse(path.read_bytes())
    assert [line.get("id") or line["missed"] for line in lines] == ["1", 7, "2", 1]
    assert lines[1] == {"event": "gap", "time": TIME, "missed": 7}


async def test_without_a_path_lines_go_to_standard_output(capfdbinary):
    async with writing(None) as observer:
        await tell(observer, 1, 2)
    assert [line["id"] for line in parse(capfdbinary.readouterr().out)] == ["1", "2"]


async def test_operators_send_is_a_decision_and_its_sends(bytes_of):
    message = make_message(id=None, sender_id="operator", is_from_operator=True)
    decision, send = parse(
        await bytes_of(Decision("1", message, Outcome.POSTED, ""), SendEnded("1", "c", "sent"))
    )
    assert (decision["outcome"], decision["message"], decision["is_from_operator"]) == ("posted", None, True)
    assert (send["event"], send["id"]) == ("send", "1")


async def test_forget_rewrites_nothing_and_names_the_file(bytes_of, tmp_path):
    written, path = await bytes_of(*make_events()), tmp_path / "events.jsonl"
    words = await create(Config(path), FakeHost()).forget()
    assert words.startswith("erased nothing")
    assert words.endswith(f"stay in {path}")
    assert path.read_bytes() == written
    assert "standard output" in await create(Config(), FakeHost()).forget()
