"""A rule, and the calls that it fits."""

from collections.abc import Iterable, Mapping
from typing import Literal, TypeAlias

import attrs

from channel_router_tool_rules._conditions import Condition, Fit
from channel_sdk import Approver, Json, Role, strictest

Action: TypeAlias = Literal["always", "allow", "ask", "deny"]

#: The roles that can start a turn.
ROLES = (Role.USER, Role.ADMIN)


@attrs.frozen
class Rule:
    #: Its place in the list, from 1.
    number: int
    tool: str
    action: Action
    roles: tuple[Role, ...] | None = None
    arguments: Mapping[str, Condition] | None = attrs.field(default=None, hash=False)
    approver: Approver | None = None

    @property
    def lets_run(self) -> bool:
        return self.action in ("always", "allow")

    @property
    def has_approver(self) -> bool:
        """A rule that asks and names nobody has one too: whoever the gate is set to ask."""
        return self.action == "ask" or self.approver is not None

    @property
    def takes_any_arguments(self) -> bool:
        return self.arguments is None or not (self.arguments or self.lets_run)

    def names(self, tool: str) -> bool:
        """Whether `self.tool` matches, in time linear in the name, which the model chose."""
        if "*" not in self.tool:
            return tool == self.tool
        first, *middle, last = self.tool.split("*")
        if not tool.startswith(first):
            return False
        position = len(first)
        for part in middle:
            if (found := tool.find(part, position)) < 0:
                return False
            position = found + len(part)
        return tool.endswith(last, position)

    def is_for(self, role: Role) -> bool:
        return self.roles is None or role in self.roles

    def fit(self, passed: Mapping[str, Json]) -> Fit:
        """A rule that lets a call run is never in doubt, since then it does not fit."""
        if self.arguments is None:
            return Fit.YES
        if self.lets_run and passed.keys() != self.arguments.keys():
            return Fit.NO
        fits = {
            own.test(passed[name]) if name in passed else Fit.DOUBT for name, own in self.arguments.items()
        }
        if fits <= {Fit.YES}:
            return Fit.YES
        return Fit.NO if self.lets_run or Fit.NO in fits else Fit.DOUBT


def fallback_approver(rules: Iterable[Rule]) -> Approver | None:
    """Return who is asked about a call that none of its tool's rules settles."""
    return strictest(*(rule.approver for rule in rules if rule.has_approver))
