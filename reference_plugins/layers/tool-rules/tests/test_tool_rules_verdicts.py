"""The contract, and which rule decides."""

import tomllib

import pytest
from tool_rules_rig import MISSING, fit, review

from channel_router_tool_rules import Config, create
from channel_sdk import Allow, Ask, Role, Stop, ToolCall
from channel_sdk.testing import LayerConformance

pytestmark = pytest.mark.anyio
TAINT = "this conversation holds text that the asker did not type"
RULES = tomllib.loads("""
[[rules]]
tool = "files.delete"
action = "deny"
[[rules]]
tool = "files.write"
arguments = { path = { under = "/srv/docs" }, content = { any = true } }
action = "allow"
[[rules]]
tool = "deploy.*"
roles = ["admin"]
arguments = { target = ["staging", "test"] }
action = "allow"
[[rules]]
tool = "deploy.*"
action = "ask"
approver = "admin"
[[rules]]
tool = "clock.now"
action = "always"
""")["rules"]
WRITE = {"path": "/srv/docs/a", "content": "text"}


@pytest.fixture
def anyio_backend():
    return "asyncio"


class TestConformance(LayerConformance):
    plugin = "tool-rules"
    settings = {"rules": [*RULES, {"tool": "*", "arguments": {"text": {"matches": "a+"}}, "action": "deny"}]}  # noqa: RUF012
    sample_calls = (ToolCall("files.write", WRITE, "edit"), ToolCall("files.delete", {}, "delete"))


def runs(number):
    return Allow(warnings=[f"rule {number}"])


@pytest.mark.parametrize(
    ("name", "arguments", "role", "clean", "tainted"),
    [
        ("files.delete", {}, "admin", Stop("rule 1 denies it"), Stop("rule 1 denies it")),
        ("files.write", WRITE, "user", runs(2), Ask(None, TAINT)),
        ("files.write", WRITE | {"mode": 777}, "user", Ask(), Ask()),
        ("files.write", {"path": "/srv/docs/a"}, "user", Ask(), Ask()),
        ("deploy.web", {"target": "test"}, "admin", runs(3), Ask("admin", TAINT)),
        ("deploy.web", {"target": "test"}, "user", Ask("admin"), Ask("admin")),
        ("deploy.web", {"target": "live"}, "admin", Ask("admin"), Ask("admin")),
        ("clock.now", {"zone": "UTC"}, "user", runs(5), runs(5)),
        ("unknown", {}, "admin", Ask(), Ask()),
    ],
)
def test_the_first_rule_that_fits_decides(name, arguments, role, clean, tainted):
    assert review(RULES, name, arguments, role=Role(role)) == clean
    assert review(RULES, name, arguments, role=Role(role), tainted=True) == tainted


def test_with_no_rules_even_a_read_is_asked_about():
    assert review([], kind="read") == Ask()


def test_taint_spares_only_a_read():
    rules = [{"tool": "*", "action": "allow"}]
    assert review(rules, kind="read", tainted=True) == runs(1)
    for kind in ("search", "fetch", "think", "other", "READ", ""):
        assert review(rules, kind=kind, tainted=True) == Ask(None, TAINT)


def test_a_title_is_never_matched():
    call = ToolCall("shell", {}, title="clock.now")
    assert create(Config(RULES)).review_tool(call, Role.USER, False) == Ask()


@pytest.mark.parametrize(
    ("pattern", "named", "others"),
    [
        ("a.b", ["a.b"], ["A.b", "axb", "a.b\n", "a.bc"]),
        ("a.*", ["a.", "a.b.c", "a.\n"], ["a", "ba.b"]),
        ("a*a", ["aa", "aba"], ["a"]),
        ("*a*ab*b", ["aabb", "xaxabxb"], ["aab", "abb"]),
        ("[ab]?", ["[ab]?"], ["ax"]),
        ("*a*a*a*a*a*b", [], ["a" * 100_000]),
    ],
)
def test_only_a_star_is_special_in_a_name(pattern, named, others):
    rules = [{"tool": pattern, "action": "always"}]
    assert [name for name in named + others if review(rules, name) == runs(1)] == named


@pytest.mark.parametrize(
    ("approvers", "strictest"),
    [
        (["user"], "user"),
        (["user", None], None),
        ([None, "sender", "user"], "sender"),
        (["sender", "admin", "user"], "admin"),
    ],
)
def test_a_call_that_no_rule_settles_goes_to_its_tools_strictest_approver(approvers, strictest):
    rules = [
        {"tool": "other", "action": "ask", "approver": "admin"},
        {"tool": "tool", "arguments": {"x": 1}, "action": "allow"},
        *(
            {"tool": "t*", "roles": ["admin"], "action": "ask"} | ({"approver": a} if a else {})
            for a in approvers
        ),
    ]
    assert review(rules) == Ask(strictest)
    assert review(rules, arguments={"x": 1}, tainted=True) == Ask(strictest, TAINT)
    assert review(rules, role=Role.ADMIN) == Ask(approvers[0])


def test_an_allow_rule_can_name_who_is_asked_under_taint():
    rules = [{"tool": "tool", "action": "allow", "approver": "admin"}]
    assert review(rules, tainted=True) == Ask("admin", TAINT)


@pytest.mark.parametrize(
    ("action", "without", "with_one"),
    [("always", runs(1), Ask()), ("deny", Stop("rule 1 denies it"), Stop("rule 1 denies it"))],
)
def test_an_empty_table_of_arguments(action, without, with_one):
    rules = [{"tool": "tool", "arguments": {}, "action": action}]
    assert (review(rules), review(rules, arguments={"x": None})) == (without, with_one)


def test_a_rule_that_asks_takes_doubt_and_further_arguments_but_no_clear_miss():
    ask = {"tool": "tool", "arguments": {"x": 1, "y": 2}, "action": "ask", "approver": "admin"}
    rules = [ask, {"tool": "tool", "action": "always"}]
    for arguments in ({}, {"x": "1"}, {"x": 1, "y": 2, "z": 3}):
        assert review(rules, arguments=arguments) == Ask("admin")
    assert review(rules, arguments={"y": 3}) == runs(2)


@pytest.mark.parametrize(
    ("condition", "yes", "doubt", "no"),
    [
        (1, [1, 1.0], [True, "1", [1], None], [2, 1.5]),
        (True, [True], [1, "true"], [False]),
        (0, [0], [False, ""], [1]),
        ("prod", ["prod"], ["prod\n", " prod", "prod\0x", ["prod"], {"prod": 1}, "PROD"], ["production", ""]),
        (["a", 1], ["a", 1], [True, ["a", 1]], ["b", 2]),
        ({"any": True}, [None, "", [], {}, "\0"], [], []),
        ({"matches": r"[0-9]+"}, ["12"], [12, ["12"], "12\n", " 12", "a\n12", "1\0"], ["12a", "a12", ""]),
        ({"matches": r"^a$|b"}, ["a", "b"], ["a\n", "b\r\n"], ["ab"]),
        ({"matches": r"rm .*"}, ["rm -r"], ["rm -r\n", "rm \\\n-r", "ls\n  rm -r"], ["ls\nls -l"]),
        ({"matches": r"a.*z"}, ["az"], ["a\nz"], ["z\na"]),
        ({"matches": r"drop .*"}, ["drop t"], ["DROP t", " Drop t", "x\nDROP t", "DROP a\nb"], ["dropt"]),
        ({"matches": r".*[^a-z\n].*"}, ["aB"], ["a\nB\nc"], ["ab"]),
        ({"matches": r"(?-i:[A-Z]+)"}, ["AB"], [], ["ab"]),
        ({"matches": r"(?s).*"}, ["a\nb\n"], ["\0"], []),
    ],
)
def test_what_a_condition_makes_of_a_value(condition, yes, doubt, no):
    expected = ["yes"] * len(yes) + ["doubt"] * len(doubt) + ["no"] * len(no)
    assert [fit(condition, value) for value in yes + doubt + no] == expected
    assert fit(condition, MISSING) == "doubt"


def test_a_pattern_that_backtracks_is_cut_short_and_counts_against_the_call(monkeypatch):
    condition = {"matches": "(a|aa)+"}
    assert fit(condition, "aaa!") == "no"
    monkeypatch.setattr("channel_router_tool_rules._conditions.PATTERN_SECONDS", 0.02)
    assert fit(condition, "a" * 200 + "!") == "doubt"


@pytest.mark.parametrize(
    ("name", "kind", "line"),
    [
        ("files.delete", "delete", "rule 1: refused"),
        ("files.write", "read", "rule 2 if the arguments fit: runs; otherwise: asks"),
        (
            "deploy.web",
            "execute",
            "rule 3 for the role admin if the arguments fit: runs, but asks an admin in a tainted session; "
            "rule 4: asks an admin",
        ),
        ("clock.now", "other", "rule 5: runs"),
        ("clock.set", "other", "rule 6 with no arguments: runs; otherwise: asks"),
        ("unknown", "read", "no rule: asks"),
    ],
)
async def test_a_tool_is_described_by_the_rules_that_would_apply(name, kind, line):
    layer = create(Config([*RULES, {"tool": "clock.*", "arguments": {}, "action": "always"}]))
    assert await layer.describe_tool(name, kind) == line


@pytest.mark.parametrize("doubtful", [{"target": ["live"]}, {"target": "staging "}, {}])
@pytest.mark.parametrize(
    ("below", "verdict"),
    [
        ({"action": "deny"}, Stop("rule 2 denies it")),
        ({"action": "ask", "approver": "admin"}, Ask("admin")),
        ({"action": "ask", "approver": "user"}, Ask()),
        ({"action": "always"}, Ask()),
    ],
)
def test_doubt_in_a_rule_that_asks_does_not_escape_a_stricter_rule_below(doubtful, below, verdict):
    rules = [{"tool": "deploy", "arguments": {"target": "staging"}, "action": "ask"}, {"tool": "*", **below}]
    assert review(rules, "deploy", {"target": "staging"}) == Ask()
    assert review(rules, "deploy", doubtful) == verdict
