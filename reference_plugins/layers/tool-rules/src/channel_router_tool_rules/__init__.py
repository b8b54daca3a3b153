"""Rules that say which tool calls run, are asked about or are refused."""

__version__ = "0.2.0"

from collections.abc import Sequence

from channel_router_tool_rules._conditions import Fit
from channel_router_tool_rules._config import Config
from channel_router_tool_rules._descriptions import describe
from channel_router_tool_rules._rules import Rule, fallback_approver
from channel_router_tool_rules._unreachable import unreachable
from channel_sdk import (
    Allow,
    Approver,
    Ask,
    Audit,
    LayerManifest,
    Role,
    Stop,
    ToolCall,
    ToolVerdict,
    hookimpl,
    strictest,
)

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
        # A rule that asks out of doubt must not spare the call a stricter rule below it.
        doubting: list[Approver | None] = []
        verdict: ToolVerdict = Ask(fallback := fallback_approver(named))
        for rule in named:
            if not rule.is_for(role) or (fit := rule.fit(call.arguments)) is Fit.NO:
                continue
            if rule.action == "deny":
                return Stop(f"rule {rule.number} denies it")
            if fit is Fit.DOUBT:
                doubting.append(rule.approver)
                continue
            if rule.action == "ask":
                verdict = Ask(rule.approver)
            elif rule.action == "allow" and tainted and call.kind != "read":
                verdict = Ask(fallback, reason=TAINT_REASON)
            else:
                verdict = Allow(warnings=[f"rule {rule.number}"])
            break
        if not doubting:
            return verdict
        return Ask(strictest(*doubting, *([verdict.approver] if isinstance(verdict, Ask) else ())))

    @hookimpl
    async def describe_tool(self, name: str, kind: str) -> str:
        return describe([rule for rule in self._rules if rule.names(name)], kind)
