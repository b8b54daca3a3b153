"""What the tests of `tool-rules` share."""

from channel_router_tool_rules import Config, create
from channel_sdk import Allow, Role, Stop, ToolCall

MISSING = object()


def review(rules, name="tool", arguments=None, *, kind="edit", role=Role.USER, tainted=False):
    return create(Config(rules)).review_tool(ToolCall(name, arguments or {}, kind), role, tainted)


def fit(condition, value):
    """`yes` fits a rule of any action, `doubt` only one that denies or asks, and `no` none."""
    passed = {} if value is MISSING else {"x": value}

    def verdict(action, **more):
        return review([{"tool": "tool", "arguments": {"x": condition}, "action": action}], **more)

    runs = isinstance(verdict("allow", arguments=passed), Allow)
    assert isinstance(verdict("always", arguments=passed), Allow) == runs
    is_denied = isinstance(verdict("deny", arguments=passed), Stop)
    return {(True, True): "yes", (False, True): "doubt", (False, False): "no"}[runs, is_denied]
