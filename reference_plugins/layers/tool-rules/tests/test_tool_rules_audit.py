"""Rules that are malformed, or can never be reached."""

import itertools
import random
import re
from datetime import date

import pytest
from tool_rules_rig import review

from channel_router_tool_rules import Config, audit_setup, create
from channel_sdk import Role, Stop, ToolCall


def rule(action, tool="t", **more):
    return {"tool": tool, "action": action} | more


def on(action, **arguments):
    return rule(action, arguments=arguments)


def warnings(*rules):
    return audit_setup(Config(rules)).warnings


@pytest.mark.parametrize(
    ("table", "fault"),
    [
        ("t", "expected a table"),
        ({}, "tool is required; action is required"),
        (rule("deny", role=["user"]), "unknown key 'role' (did you mean 'roles'?)"),
        (rule("alow"), "action: 'alow' is not valid (did you mean 'allow'?)"),
        (rule(["deny"]), "action: ['deny'] is not valid"),
        (rule("deny", ""), "tool: expected one name"),
        (rule("deny", "t "), "tool: expected one name"),
        (rule("deny", ["a", "b"]), "tool: expected one name"),
        (rule("deny", roles="admin"), "roles: expected a list"),
        (rule("deny", roles=[]), "roles: expected a list"),
        (rule("deny", roles=["blocked"]), "roles: 'blocked' is not valid (choose from user, admin)"),
        (rule("ask", approver="admins"), "approver: 'admins' is not valid (did you mean 'admin'?)"),
        (rule("deny", approver="admin"), "approver has no effect, since 'deny' never asks"),
        (rule("always", approver="admin"), "approver has no effect, since 'always' never asks"),
        (rule("deny", arguments=["x"]), "arguments: expected a table"),
        (on("deny", x={"undr": "/a"}), "arguments: 'x': unknown key 'undr' (did you mean 'under'?)"),
        (on("deny", x={}), "arguments: 'x': expected exactly one of"),
        (on("deny", x={"under": "/a", "any": True}), "arguments: 'x': expected exactly one of"),
        *((on("deny", x={"any": bad}), "arguments: 'x': `any` can only be true") for bad in (False, 1)),
        *(
            (on("deny", x={"under": bad}), "arguments: 'x': `under` must be one absolute path")
            for bad in ("docs", "~/docs", "", "/a/../b", "/a\0", ["/a"])
        ),
        (on("deny", x={"matches": "("}), "arguments: 'x': `matches` is not a valid pattern: missing )"),
        (on("deny", x={"matches": 1}), "arguments: 'x': `matches` must be one pattern"),
        (on("deny", x=[]), "arguments: 'x': an empty list"),
        *(
            (on("deny", x=bad), "arguments: 'x': a value must be")
            for bad in ([{"under": "/a"}], [["a"]], float("nan"), date(2030, 1, 1))
        ),
    ],
)
def test_a_malformed_rule_is_named_with_its_fault(table, fault):
    with pytest.raises(ValueError, match=f"^rule 2: {re.escape(fault)}"):
        Config([rule("deny"), table])


def test_all_faults_are_named_at_once():
    with pytest.raises(ValueError, match=r"rule 1: action.*rule 3: arguments: 'x'.*'y'"):
        Config([rule("no"), rule("deny"), on("deny", x=[], y=[])])


def test_the_number_of_rules_is_limited():
    with pytest.raises(ValueError, match="501 rules, and the limit is 500"):
        Config([rule("deny")] * 501)


def test_a_warning_names_the_rule_and_what_hides_it():
    assert warnings(rule("allow", "files.*"), rule("deny", "files.delete")) == [
        "tool rule 2 (files.delete) can never be reached: rule 1 fits all its calls first. "
        "Move it up, or remove it"
    ]
    [both] = warnings(
        rule("ask", roles=["user"]), rule("ask", "u"), rule("always", roles=["admin"]), rule("deny")
    )
    assert "rule 4 (t) can never be reached: rules 1 and 3 fit" in both


def test_a_folder_inside_another_is_hidden_unless_it_is_a_link():
    [warning] = warnings(on("deny", x={"under": "/srv"}), on("allow", x={"under": "/srv/docs"}))
    assert "unless a link" in warning


@pytest.mark.parametrize(
    "rules",
    [
        [rule("deny", "a*"), rule("allow", "a*b*")],
        [rule("allow"), rule("ask")],
        [rule("always"), rule("ask", approver="admin")],
        [rule("allow", "u*"), rule("deny", "t*"), rule("ask", "t*", approver="admin")],
        [rule("allow", approver="admin"), rule("ask", approver="sender")],
        [on("allow", x=["a", "b"]), on("always", x="a")],
        [on("allow", x="a"), on("deny", x="b"), on("always", x=["a", "b"])],
        [on("deny", x=["a", "b"]), on("ask", x="a", y=1)],
        [on("deny", x="a"), on("allow", y="b")],  # `x` is missing from all that the second one fits
        [on("deny", x=1), on("allow", x={"matches": "a"})],
        [on("deny", x={"any": True}), rule("allow")],
        [on("deny", x={"under": "/srv"}), on("allow", x="/srv/a")],
        [on("allow", x={"matches": "a+"}), on("always", x=["a", "aa"])],
    ],
)
def test_the_last_rule_is_hidden(rules):
    [warning] = warnings(*rules)
    assert warning.startswith(f"tool rule {len(rules)} ")
    assert "unless" not in warning


@pytest.mark.parametrize(
    "rules",
    [
        [rule("deny", "a*b"), rule("allow", "a*")],
        [rule("deny", roles=["user"]), rule("allow")],
        [rule("allow"), rule("ask", approver="admin")],  # it is who is asked under taint
        [rule("deny", roles=["user"]), rule("ask", roles=["user"], approver="admin")],  # and when none fits
        [on("allow", x={"any": True}), on("deny", x="a")],
        [on("allow"), rule("allow")],
        [on("allow", x=1), on("allow", x=True)],
        [on("deny", x="a"), on("ask", x=1)],
        [on("deny", x={"under": "/srv/docs"}), on("allow", x={"under": "/srv/docs-old"})],
    ],
)
def test_each_rule_has_an_effect(rules):
    assert warnings(*rules) == []


def test_a_denial_that_is_called_unreachable_can_be_removed():
    pattern, value, rest = on("deny", x={"matches": "prod"}), on("deny", x="prod"), rule("always")
    [warning] = warnings(pattern, value, rest)
    assert warning.startswith("tool rule 2 ")
    assert isinstance(review([pattern, rest], rest["tool"], {"x": "PROD"}), Stop)


def random_rule(chance, root):
    conditions = ["a", "b", ["a", "b"], 1, True, ["a", 1], f"{root}/in/a", {"any": True}]
    conditions += [{"matches": "a|b"}, {"matches": "a.*"}, {"under": f"{root}"}, {"under": f"{root}/in"}]
    table = rule(
        chance.choice(["always", "allow", "ask", "deny"]), chance.choice(["a", "ab", "a*", "*b", "*"])
    )
    if chance.random() < 0.3:
        table["roles"] = [chance.choice(["user", "admin"])]
    if chance.random() < 0.75:
        table["arguments"] = {
            name: chance.choice(conditions) for name in chance.choice(["x"] * 5 + ["", "xy"])
        }
    if table["action"] in ("ask", "allow") and chance.random() < 0.5:
        table["approver"] = chance.choice(["user", "sender", "admin"])
    return table


def test_without_the_rules_that_are_warned_of_every_verdict_is_the_same(tmp_path):
    chance, warned = random.Random(7), 0
    values = [
        "a",
        "b",
        "ax",
        "a\n",
        "c",
        1,
        2,
        True,
        False,
        None,
        f"{tmp_path}/in/a",
        f"{tmp_path}/a",
        "/none",
    ]
    passed = [{}, {"y": "a"}, *({"x": x} | more for x in values for more in ({}, {"y": "a"}, {"y": 1}))]
    calls = [ToolCall(name, arguments) for name in ("a", "ab", "ac", "cb", "c") for arguments in passed]
    for _ in range(150):
        rules = [random_rule(chance, tmp_path) for _ in range(4)]
        found = warnings(*rules)
        hidden = {int(warning.split()[2]) for warning in found if "in doubt" not in warning}
        # A rule for another tool keeps the numbers as they are.
        fewer = [rule("deny", "unused") if n in hidden else table for n, table in enumerate(rules, 1)]
        before, after = create(Config(rules)), create(Config(fewer))
        for call, role in itertools.product(calls if hidden else (), (Role.USER, Role.ADMIN)):
            assert before.review_tool(call, role, True) == after.review_tool(call, role, True), (rules, call)
        warned += len(hidden)
    assert warned > 50


def test_a_denial_behind_a_rule_that_asks_is_reached_only_by_doubt():
    asking = {"tool": "t", "arguments": {"x": "a"}, "action": "ask"}
    [warning] = warnings(asking, asking | {"action": "deny"})
    assert "rule 1 fits all its calls first, unless an argument is in doubt." in warning
