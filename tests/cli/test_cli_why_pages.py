"""`why` on a record of many pages."""

import anyio
import pytest

from channel_router.cli.outline import Outline
from channel_router.cli.record import PAGE_SIZE
from channel_sdk import Changes
from channel_sdk.hosting import bind_instance
from router_core.admin import Environment, Store

COMMON = {"at": 1e9, "channel": "team", "reason": ""}


def decision(name, outcome="buffered", sender="mara"):
    fields = {"outcome": outcome, "layer": None, "chat": "dm", "sender": sender, "message": None}
    return COMMON | {"id": str(name), "event": "decision"} | fields


def turn(name, result):
    return COMMON | {"id": name, "event": "turn", "result": result, "sends": 1}


def send(name):
    return COMMON | {"id": name, "event": "send", "result": "sent", "send": "s1"}


def idle_talk(pages):
    return [decision(number) for number in range(pages * PAGE_SIZE)]


@pytest.fixture
def record(site):
    async def write(entries):
        config = Outline.load(site.config, Environment()).store
        store = bind_instance("store", config.plugin.hooks.call("create", {"config": config.settings}))
        await store.call("start", {})
        await store.call("commit", {"batch": [Changes("team", 1e9, None, records=entries)]})
        await store.call("stop", {})

    return lambda *entries: anyio.run(write, entries)


@pytest.fixture
def why(cli, site):
    return lambda *options: cli("why", site.config, "--json", *options).json


def test_the_newest_messages_take_one_page(cli, site, record, why, monkeypatch):
    record(*idle_talk(pages=4))
    pages, read = [], Store.records
    monkeypatch.setattr(Store, "records", lambda *arguments: pages.append(arguments) or read(*arguments))
    last = 4 * PAGE_SIZE
    assert [message["id"] for message in why()] == [str(number) for number in range(last - 50, last)]
    assert len(pages) == 1
    assert "These are the last 50. --limit shows more." in cli("why", site.config).out
    assert len(why("--limit", "0")) == last
    assert "--limit" not in cli("why", site.config, "--limit", last).out
    assert f"among {last:,} recorded messages" in cli("why", site.config, "--sender", "nobody").out


def test_a_message_is_whole_though_its_entries_are_pages_apart(record, why):
    record(decision("slow", "triggered", "jun"), *idle_talk(pages=2), turn("slow", "replied"), send("slow"))
    [message] = why("--sender", "jun")
    assert message["turn"]["result"] == "replied"
    assert message["sends"] == [{"result": "sent", "reason": ""}]


def test_a_message_that_is_set_aside_later_keeps_its_place(record, why):
    aside = turn("old", "set_aside"), decision("old", "set_aside")
    record(decision("old", "triggered"), *idle_talk(pages=1), *aside, decision("new", "set_aside"))
    assert why("--limit", "3") == why("--limit", "0")[-3:]
    assert [message["id"] for message in why("--outcome", "set_aside")] == ["old", "new"]
    assert why("--outcome", "triggered") == []


@pytest.mark.parametrize("first", [[decision("first", "triggered")], []], ids=["kept", "expired"])
@pytest.mark.parametrize("options", [["--id", "late"], ["--outcome", "merged"], ["--limit", "1"], []])
def test_a_merged_message_has_its_turn_wherever_the_first_part_is(record, why, first, options):
    late = decision("late", "merged") | {"merged_into": "first"}
    report = COMMON | {"id": "r", "event": "send", "result": "failed", "reported_for": "p1"}
    ending = turn("first", "replied"), send("first") | {"message_ids": ["p1"]}, report
    record(*first, *idle_talk(pages=2), late, *ending)
    *others, message = why(*options)
    assert (message["id"], message["turn"]["result"]) == ("late", "replied")
    assert message["sends"] == [{"result": "failed", "reason": ""}]
    assert len(others) == (0 if options else 49)


def test_a_turn_that_is_set_aside_shows_on_its_merged_message(record, why):
    late = decision("late", "merged") | {"merged_into": "first"}
    aside = turn("first", "set_aside"), decision("first", "set_aside")
    record(decision("first", "triggered"), *idle_talk(pages=1), late, *aside)
    for options in (["--limit", "1"], ["--id", "late"]):
        [message] = why(*options)
        assert (message["outcome"], message["turn"]["result"]) == ("merged", "set_aside")
