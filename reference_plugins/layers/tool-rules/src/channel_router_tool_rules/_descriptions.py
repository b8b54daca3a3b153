"""One line on how a tool's calls are treated."""

from collections.abc import Sequence

from channel_router_tool_rules._rules import ROLES, Rule, fallback_approver
from channel_sdk import Approver

_ASKS = {None: "asks", "user": "asks anyone", "sender": "asks the sender", "admin": "asks an admin"}


def describe(named: Sequence[Rule], kind: str) -> str:
    """`named` are the rules that name the tool."""
    fallback, parts, undecided = fallback_approver(named), [], set(ROLES)
    for rule in named:
        if not (roles := set(filter(rule.is_for, undecided))):
            continue
        parts.append(f"rule {rule.number}{_circumstances(rule)}: {_effect(rule, kind, fallback)}")
        if rule.takes_any_arguments:
            undecided -= roles
    if undecided:
        parts.append(f"{'otherwise' if parts else 'no rule'}: {_ASKS[fallback]}")
    return "; ".join(parts)


def _circumstances(rule: Rule) -> str:
    words = f" for the role {rule.roles[0]}" if rule.roles and len(rule.roles) == 1 else ""
    if rule.takes_any_arguments:
        return words
    return f"{words} if the arguments fit" if rule.arguments else f"{words} with no arguments"


def _effect(rule: Rule, kind: str, fallback: Approver | None) -> str:
    if rule.action == "allow" and kind != "read":
        return f"runs, but {_ASKS[fallback]} in a tainted session"
    return {"deny": "refused", "ask": _ASKS[rule.approver]}.get(rule.action, "runs")
