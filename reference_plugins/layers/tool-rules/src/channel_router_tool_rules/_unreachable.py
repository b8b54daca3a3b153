"""Finding the rules that can never be reached. Where that cannot be proved, nothing is said."""

import math
from collections.abc import Iterator, Sequence

import attrs

from channel_router_tool_rules._conditions import Anything, Condition, Fit, OneOf, Scalar, Under
from channel_router_tool_rules._paths import is_plain, is_within, tidy
from channel_router_tool_rules._rules import ROLES, Rule
from channel_sdk import strictest

#: Combinations of listed values that are tried, to see whether several rules hide one between them.
MAX_COMBINATIONS = 256


def unreachable(rules: Sequence[Rule]) -> Iterator[str]:
    """Yield a warning for each rule that has no effect on any call."""
    for rule in rules:
        # A pattern covers another exactly if it matches the other's text, stars and all.
        earlier = [other for other in rules[: rule.number - 1] if other.names(rule.tool)]
        certain = _shadowing_rules(rule, earlier, without_links=False)
        hiders = certain or _shadowing_rules(rule, earlier, without_links=True)
        if hiders and not _gives_approver(rule, rules):
            *most, last = map(str, sorted(hiders))
            culprit = f"rules {', '.join(most)} and {last} fit" if most else f"rule {last} fits"
            exceptions = [] if certain else ["a link leads out of the folder"]
            if any(rules[number - 1].action == "ask" and rules[number - 1].arguments for number in hiders):
                exceptions.append("an argument is in doubt")
            but = f", unless {' or '.join(exceptions)}" if exceptions else ""
            yield (
                f"tool rule {rule.number} ({rule.tool}) can never be reached: {culprit} "
                f"all its calls first{but}. Move it up, or remove it"
            )


def _shadowing_rules(rule: Rule, earlier: Sequence[Rule], without_links: bool) -> set[int]:
    """Return the numbers of rules that between them fit all that `rule` does, or none."""
    for other in earlier:
        if _covers(other, rule, without_links):
            return {other.number}
    found: set[int] = set()
    for part in _parts(rule):
        if not (own := _shadowing_rules(part, earlier, without_links)):
            return set()
        found |= own
    return found


def _parts(rule: Rule) -> list[Rule]:
    """Split a rule by its roles, or else by one list of values."""
    if len(roles := rule.roles or ROLES) > 1:
        return [attrs.evolve(rule, roles=(role,)) for role in roles]
    arguments = rule.arguments or {}
    lists = {name: own.values for name, own in arguments.items() if isinstance(own, OneOf)}
    if not 1 < math.prod(map(len, lists.values())) <= MAX_COMBINATIONS:
        return []
    name = max(lists, key=lambda name: len(lists[name]))
    return [attrs.evolve(rule, arguments={**arguments, name: OneOf((value,))}) for value in lists[name]]


def _covers(first: Rule, later: Rule, without_links: bool) -> bool:
    if not all(map(first.is_for, later.roles or ROLES)):
        return False
    ours, theirs = first.arguments or {}, later.arguments or {}
    #: Such a rule fits no call with an argument that it does not name.
    is_closed = later.lets_run and later.arguments is not None
    if first.takes_any_arguments:
        return True
    if first.lets_run:
        return (
            is_closed
            and ours.keys() == theirs.keys()
            and all(_accepts_all(own, theirs[name], without_links) for name, own in ours.items())
        )
    return all(
        _never_rejects(own, theirs[name], is_closed, without_links)
        if name in theirs
        else is_closed or own == Anything()
        for name, own in ours.items()
    )


def _accepts_all(ours: Condition, theirs: Condition, without_links: bool) -> bool:
    """Whether `ours` says yes wherever `theirs` does."""
    if ours == Anything():
        return True
    if isinstance(theirs, OneOf):
        if isinstance(ours, Under):
            return without_links and all(_is_written_under(value, ours) for value in theirs.values)
        return all(ours.test(value) is Fit.YES for value in theirs.values)
    return _includes(ours, theirs, without_links)


def _never_rejects(ours: Condition, theirs: Condition, is_closed: bool, without_links: bool) -> bool:
    """Whether `ours` never says no to a value that the later rule takes, with doubt unless it is closed."""
    if ours == Anything():
        return True
    judged = ours.types if isinstance(ours, OneOf) else {str}
    if not isinstance(theirs, OneOf):
        is_other_type = is_closed and theirs != Anything() and str not in judged
        return is_other_type or _includes(ours, theirs, without_links)
    if not (is_closed or judged <= theirs.types):
        return False
    if isinstance(ours, Under):
        paths = [value for value in theirs.values if isinstance(value, str) and is_plain(value)]
        return all(_is_written_under(path, ours) for path in paths)
    return all(ours.test(value) is not Fit.NO for value in theirs.values)


def _includes(ours: Condition, theirs: Condition, without_links: bool) -> bool:
    if without_links and isinstance(ours, Under) and isinstance(theirs, Under):
        return is_within(theirs.folder, ours.folder)
    return ours == theirs


def _is_written_under(value: Scalar, under: Under) -> bool:
    return isinstance(value, str) and is_plain(value) and is_within(tidy(value), under.folder)


def _gives_approver(rule: Rule, rules: Sequence[Rule]) -> bool:
    """Whether a hidden rule may still say who is asked about a call that no rule settles."""
    if not rule.has_approver:
        return False
    near = [other for other in rules if other is not rule and _overlap(rule, other)]
    if rule.approver is None and not any(other.approver == "user" for other in near):
        return False
    covering = [other for other in near if other.names(rule.tool)]
    for other in covering:
        # Of two equals the first is kept, so that following every warning removes no approver.
        outranks = other.number < rule.number or other.approver != rule.approver
        if other.has_approver and outranks and strictest(other.approver, rule.approver) == other.approver:
            return False
    for role in ROLES:
        last = next((own for own in covering if own.is_for(role) and own.takes_any_arguments), None)
        if last is None or any(
            own.action == "allow" and own.is_for(role) and own.number <= last.number for own in near
        ):
            return True
    return False


def _overlap(one: Rule, other: Rule) -> bool:
    """Whether some tool has a name that both match."""
    if "*" not in one.tool or "*" not in other.tool:
        return one.names(other.tool) or other.names(one.tool)
    starts = sorted((rule.tool.partition("*")[0] for rule in (one, other)), key=len)
    ends = sorted((rule.tool.rpartition("*")[2] for rule in (one, other)), key=len)
    return starts[1].startswith(starts[0]) and ends[1].endswith(ends[0])
