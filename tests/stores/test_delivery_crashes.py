"""A message that ends the process whenever a layer reads it, in real processes on SQLite."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from crashing_router import CRASHED

from router_core import notices

PROGRAM = Path(__file__).with_name("crashing_router.py")


class Starts:
    def __init__(self, rig):
        self._path, self._events = rig.path, []

    def __call__(self, manner, *said):
        """Run one process to its end, and return its exit status."""
        command = [sys.executable, PROGRAM, self._path, manner, *said]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert "Traceback" not in ended.stderr
        self._events += map(json.loads, ended.stdout.splitlines())
        return ended.returncode

    def seen(self, kind):
        return [tuple(rest) for first, *rest in self._events if first == kind]


@pytest.fixture
def start(rig):
    return Starts(rig)


@pytest.mark.parametrize(
    "said",
    [
        ["a:poison", "a:behind it", "b:slow verdict", "b:elsewhere"],
        ["b:slow verdict", "b:elsewhere", "a:poison", "a:behind it"],
    ],
    ids=["poison first", "poison last"],
)
def test_it_is_set_aside_at_the_fourth_start_and_no_other_message_is_blamed(rig, start, said):
    assert [start("at once", *said), *(start("at once") for _ in range(3))] == [CRASHED] * 3 + [0]
    innocent = ["behind it", "elsewhere", "slow verdict"]
    outcomes = [("poison", "set_aside"), *((text, "triggered") for text in innocent)]
    # A subscriber misses a decision that is stored just as the process dies. The record has them all.
    assert Counter(start.seen("decided")) <= Counter(outcomes)
    recorded = Counter((record["chat"], record["outcome"]) for record in rig.records if "outcome" in record)
    assert recorded == {("a", "set_aside"): 1, ("a", "triggered"): 1, ("b", "triggered"): 2}
    assert {text for (text,) in start.seen("asked")} == set(innocent)
    assert [text for chat, text in start.seen("sent") if chat == "a"] == [notices.SET_ASIDE, "behind it"]
    assert {text for chat, text in start.seen("sent") if chat == "b"} == {"slow verdict", "elsewhere"}
    [record] = [record for record in rig.records if record.get("outcome") == "set_aside"]
    assert (record["reason"], rig.jobs) == ("deciding it was cut short 3 times", [])


@pytest.mark.parametrize("chat", ["a", "b"])
def test_a_turn_that_its_crashes_cut_short_is_still_answered(rig, start, chat):
    first = start("amid a turn", f"{chat}:slow turn", "a:poison")
    assert [first, *(start("amid a turn") for _ in range(3))] == [CRASHED] * 3 + [0]
    assert start.seen("asked") == [("slow turn",)] * 3  # not while the poison is a suspect
    assert (sorted(start.seen("sent")), rig.jobs) == ([("a", notices.SET_ASIDE), (chat, "slow turn")], [])


def crashes_until_it_runs(start, manner, *said, is_redelivered=False):
    for crashes in range(9):
        if start(manner, *said if is_redelivered or not crashes else ()) == 0:
            return crashes
    raise AssertionError("every start dies")


def outcomes(rig):
    return {record["message"]: record["outcome"] for record in rig.records if "outcome" in record}


def test_a_turn_that_ends_the_process_costs_no_message_that_is_being_decided(rig, start):
    assert crashes_until_it_runs(start, "respond", "a:poison", "b:slow verdict") == 4
    assert outcomes(rig) == {"poison": "set_aside", "slow verdict": "triggered"}
    assert ("b", "slow verdict") in start.seen("sent")


def test_a_filter_that_ends_the_process_on_the_notice_too_does_not_stop_every_start(rig, start):
    assert crashes_until_it_runs(start, "filter_response", "a:poison") == 6
    assert (outcomes(rig), rig.jobs) == ({"poison": "set_aside"}, [])


def test_a_message_that_ends_the_process_before_it_is_stored_is_set_aside_too(rig, start):
    assert crashes_until_it_runs(start, "admit", "a:poison", "b:hello", is_redelivered=True) == 6
    assert ("b", "hello") in start.seen("sent")
    assert ("poison", "set_aside") in start.seen("decided")
    assert ("poison",) not in start.seen("asked")


def test_clean_restarts_do_not_count_against_a_message(start):
    assert [start("leaves", "a:hello", "b:hello"), *(start("leaves") for _ in range(3))] == [0] * 4
    assert start.seen("decided") == []
    assert start("at once") == 0
    assert sorted(start.seen("sent")) == [("a", "hello"), ("b", "hello")]
