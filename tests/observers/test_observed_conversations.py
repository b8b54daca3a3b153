"""What the observers and the metrics show of a real router's bursts, edits and quotes."""

import json

import httpx
import pytest
from fake_otlp_receiver import FakeReceiver

from channel_sdk import Quote
from router_core import Options, TriggerConfig
from router_core.monitoring import monitoring_app
from router_core.testing import Harness

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("record_text", [False, True])
async def test_merged_and_edited_messages_are_told_with_no_turn_of_their_own(tmp_path, record_text):
    chat = Harness(trigger=TriggerConfig(mode="mention"), options=Options(record_text=record_text))
    app, path = monitoring_app(chat.router), tmp_path / "events.jsonl"
    async with FakeReceiver() as receiver:
        chat.router.add_observer("jsonl", "jsonl", {"path": path})
        chat.router.add_observer("otel", "otel", {"endpoint": receiver.url})
        async with chat:
            await chat.say("at 12", id="1", chat_id="group", is_group=True)
            await chat.say("at 13", id="2", chat_id="group", is_group=True, replaces="1")
            await chat.emit("look", id="3", batch_id="b", quoted=Quote("their words"))
            await chat.say("at this", id="4", batch_id="b")
    _, edit, first, merged = [span for span in receiver.spans if span.name == "message"]
    assert (edit.fields["outcome"], edit.fields["replaces"], edit.links) == ("edited", "1", [])
    assert (merged.fields["merged_into"], merged.links) == (first.fields["id"], [(first.trace, first.id)])
    assert {span.trace for span in receiver.spans if span.name in ("turn", "send")} == {first.trace}
    assert {span.error for span in receiver.spans} == {None}
    assert b"their words" not in receiver.bodies

    lines = [json.loads(line) for line in path.read_text().splitlines()]
    told = [line.get("outcome", line["event"]) for line in lines]
    assert told == ["buffered", "edited", "triggered", "merged", "turn", "send"]
    assert lines[3]["reason"].endswith(lines[4]["id"])
    assert ("their words" in path.read_text()) == record_text

    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://router") as client:
        metrics = (await client.get("/metrics")).text
    for outcome in ("merged", "edited"):
        assert f'messages_total{{channel="test",layer="",outcome="{outcome}"}} 1.0' in metrics
    assert 'turn_seconds_count{channel="test",result="replied"} 1.0' in metrics
