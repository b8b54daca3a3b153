"""Rules that say which tool calls run, are asked about or are refused."""

__version__ = "0.2.0"

from collections.abc import Sequence

from channel_router_tool_rules._config import Config
from channel_router_tool_rules._describing import describe
from channel_router_tool_rules._reach import unreachable
from channel_router_tool_rules._rules import Rule, fallback_approver
from channel_sdk import Allow, Ask, Audit, LayerManifest, Role, Stop, ToolCall, ToolVerdict, hookimpl

TAINT_REASON = "this conversation holds text that the asker did not type"


@hookimpl
def manifest() -> LayerManifest:
    return LayerManifest(api_version=1, config_type=Config)


@hookimpl
def create(config: Config) -> "ToolRules":
    return ToolRules(config.rules)


@hookimpl
def audit_setup(config: Config) -> Audit:
    return Audit(warnings=list(unreachable(config.rules)))


class ToolRules:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = rules

    # A plain function runs in a thread, where a slow disk or pattern holds up no other chat.
    @hookimpl
    def review_tool(self, call: ToolCall, role: Role, tainted: bool) -> ToolVerdict:
        named = [rule for rule in self._rules if rule.names(call.name)]
        rule = next((rule for rule in named if rule.is_for(role) and rule.takes(call.arguments)), None)
        if rule is None:
            return Ask(fallback_approver(named))
        if rule.action == "deny":
            return Stop(f"rule {rule.number} denies it")
        if rule.action == "ask":
            return Ask(rule.approver)
        if rule.action == "allow" and tainted and call.kind != "read":
            return Ask(fallback_approver(named), reason=TAINT_REASON)
        return Allow(warnings=[f"rule {rule.number}"])

    @hookimpl
    async def describe_tool(self, name: str, kind: str) -> str:
        return describe([rule for rule in self._rules if rule.names(name)], kind)
