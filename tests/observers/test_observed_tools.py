"""What the observers show of a real router's tool calls."""

import json

import pytest
from fake_otlp_receiver import FakeReceiver

from channel_sdk import ToolCall
from router_core import Options
from router_core.testing import Harness

pytestmark = pytest.mark.anyio
RULES = [{"tool": "look", "action": "allow"}, {"tool": "wipe", "action": "deny"}]


@pytest.mark.parametrize("record_text", [False, True])
async def test_each_call_is_told_and_its_arguments_need_record_text(tmp_path, record_text):
    async def agent(turn):
        for name in ("look", "wipe"):
            await turn.authorize(ToolCall(name, {"path": "the plan"}, "read"))
        return "done"

    chat, path = Harness(agent, options=Options(record_text=record_text)), tmp_path / "events.jsonl"
    chat.router.add_layer("rules", "tool-rules", {"rules": RULES})
    chat.router.set_tool_policy("rules")
    async with FakeReceiver() as receiver:
        chat.router.add_observer("jsonl", "jsonl", {"path": path})
        chat.router.add_observer("otel", "otel", {"endpoint": receiver.url})
        async with chat:
            await chat.say("go")
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    assert [line["event"] for line in lines] == ["decision", "tool", "tool", "turn", "send"]
    assert len({line["id"] for line in lines}) == len({span.trace for span in receiver.spans}) == 1
    for calls in (lines[1:3], [span.fields for span in receiver.spans if span.name == "tool"]):
        told = [(call["name"], call["result"], call["tainted"]) for call in calls]
        assert told == [("look", "allowed", False), ("wipe", "denied", True)]
        assert "rule 2 denies it" in calls[1]["reason"]
    assert ("the plan" in path.read_text(), b"the plan" in receiver.bodies) == (record_text, record_text)
