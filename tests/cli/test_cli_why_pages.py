"""`why` on a record of many pages, and with tool calls."""

import anyio
import pytest
from cli_rig import HOSTILE, assert_shown_as_text

from channel_router.cli.decision_log import PAGE_SIZE
from channel_router.cli.outline import Outline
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


def call(name, tool="files.write", result="denied", **more):
    fields = {"event": "tool", "chat": "dm", "name": tool, "kind": "edit", "result": result, "tainted": False}
    return COMMON | {"id": name} | fields | more


def test_calls_stand_under_their_message_before_the_turn_has_ended(cli, site, record, why):
    more = {"reason": "rule 1 denies it", "tainted": True, "notes": ["on trial"], "arguments": '{"a": 1}'}
    record(decision("a", "triggered"), decision("b"), call("a", result="allowed"), call("a", **more))
    first, second = why()
    plain = {"time": "2001-09-09T01:46:40+00:00", "name": "files.write", "kind": "edit", "reason": ""}
    plain |= {"tainted": False, "notes": []}
    assert first["tools"] == [plain | {"result": "allowed"}, plain | {"result": "denied"} | more]
    assert (first["turn"], first["sends"], second["tools"]) == (None, [], [])
    _, *lines = cli("why", site.config).out.splitlines()
    assert [line.split()[5] for line in lines] == ["triggered", "allowed", "denied", "buffered"]
    assert lines[0].endswith("turn not ended")
    assert lines[2].endswith(
        'tool files.write (edit); rule 1 denies it; tainted session; on trial; arguments: {"a": 1}'
    )


def test_many_calls_are_summed_up_by_result(cli, site, record, why):
    denied = [call("a", f"tool{number}") for number in range(30)]
    record(
        decision("a", "triggered"),
        *[call("a", "look", "allowed")] * 40,
        *denied,
        call("a", "wipe", "approved"),
    )
    _, _, allowed, refused, approved, total = cli("why", site.config).out.splitlines()
    assert allowed.endswith("tool look (edit) × 40")
    assert refused.endswith("tool9 (edit) × 1, and 20 more")
    assert approved.endswith("tool wipe (edit) × 1")
    assert total.endswith("71 tool calls; --id a shows each")
    assert cli("why", site.config, "--id", "a").out.count(" tool ") == len(why()[0]["tools"]) == 71


def test_a_tools_name_stays_a_name(cli, site, record):
    names = HOSTILE, "look (read); rule 1", "lo\u200bok", "x" * 500
    record(decision("a", "triggered"), *(call("a", name, kind=name, arguments=HOSTILE) for name in names))
    assert_shown_as_text(table := cli("why", site.config).out)
    for shown in ("tool 'look (read); rule 1' (", r"tool 'lo\u200bok' (", f"tool {'x' * 80}… ("):
        assert shown in table


@pytest.mark.parametrize("options", [["--id", "late"], ["--limit", "1"], ["--limit", "0"]])
def test_the_calls_of_a_joined_turn_are_listed_once(cli, site, record, why, options):
    late = decision("late", "merged") | {"merged_into": "first"}
    record(decision("first", "triggered"), *idle_talk(pages=1), late, call("first"))
    assert [one["name"] for one in why(*options)[-1]["tools"]] == ["files.write"]
    assert cli("why", site.config, *options).out.count("files.write") == 1


def test_a_message_that_is_set_aside_after_a_call_keeps_its_place(record, why):
    aside = call("old"), turn("old", "set_aside"), decision("old", "set_aside")
    record(decision("old", "triggered"), *idle_talk(pages=1), *aside, decision("new"))
    assert why("--limit", "3") == why("--limit", "0")[-3:]
