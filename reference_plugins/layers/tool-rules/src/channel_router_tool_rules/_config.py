"""The settings. Rules are read here, so that an error has the number that `why` shows for its rule."""

import difflib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, get_args

import attrs
import regex

from channel_router_tool_rules._conditions import Anything, Condition, Matches, OneOf, Under
from channel_router_tool_rules._paths import is_plain
from channel_router_tool_rules._rules import ROLES, Action, Rule
from channel_sdk import Approver, Role

MAX_RULES = 500


def _choose(word: object, valid: Sequence[str], fault: str = "{!r} is not valid") -> str:
    if isinstance(word, str) and word in valid:
        return str(word)
    close = difflib.get_close_matches(str(word).lower(), valid, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(valid)}"
    raise ValueError(f"{fault.format(word)} ({hint})")


def _tool(value: object) -> str:
    if not (isinstance(value, str) and value and value.isprintable() and value == value.strip()):
        raise ValueError('expected one name or pattern, such as "files.*", with no space around it')
    return str(value)


def _roles(value: object) -> tuple[Role, ...]:
    if not (isinstance(value, list | tuple) and value):
        raise ValueError('expected a list with at least one role, such as ["admin"]')
    return tuple(dict.fromkeys(Role(_choose(role, [own.value for own in ROLES])) for role in value))


def _arguments(value: object) -> dict[str, Condition]:
    if not isinstance(value, Mapping):
        raise ValueError('expected a table, such as { path = { under = "/srv/docs" } }')
    conditions, faults = {}, []
    for name, raw in value.items():
        try:
            conditions[name] = _condition(raw)
        except ValueError as error:
            faults.append(f"{name!r}: {error}")
    if faults:
        raise ValueError("; ".join(faults))
    return conditions


def _condition(raw: object) -> Condition:
    if not isinstance(raw, Mapping):
        return _values(raw if isinstance(raw, list | tuple) else [raw])
    keys = [_choose(key, ("under", "matches", "any"), "unknown key {!r}") for key in raw]
    match keys, list(raw.values()):
        case ["any"], [True]:
            return Anything()
        case ["any"], _:
            raise ValueError("`any` can only be true")
        case ["under"], [str(folder)] if is_plain(folder) and ".." not in folder.split("/"):
            return Under(folder)
        case ["under"], _:
            raise ValueError("`under` must be one absolute path, from `/`, with no `..` or backslash")
        case ["matches"], [str(source)]:
            return _pattern(str(source))
        case ["matches"], _:
            raise ValueError("`matches` must be one pattern, in quotes")
    raise ValueError("expected exactly one of `under`, `matches` and `any`")


def _pattern(source: str) -> Matches:
    try:
        return Matches(source)
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise ValueError(f"`matches` is not a valid pattern: {error}") from None


def _values(values: Sequence[Any]) -> OneOf:
    if not values:
        raise ValueError("an empty list matches no value")
    if not all(isinstance(v, str | int) or (isinstance(v, float) and math.isfinite(v)) for v in values):
        raise ValueError("a value must be text, a finite number, true or false")
    return OneOf(tuple(values))


_READERS: Mapping[str, Callable[[object], Any]] = {
    "tool": _tool,
    "action": lambda value: _choose(value, get_args(Action)),
    "roles": _roles,
    "arguments": _arguments,
    "approver": lambda value: _choose(value, get_args(Approver)),
}


def _rule(number: int, table: object) -> Rule:
    if not isinstance(table, Mapping):
        raise ValueError('expected a table, such as { tool = "clock.now", action = "allow" }')
    fields, faults = {}, []
    for key, value in table.items():
        try:
            read = _READERS[_choose(key, list(_READERS), "unknown key {!r}")]
            fields[key] = read(value)
        except ValueError as error:
            faults.append(f"{key}: {error}" if key in _READERS else str(error))
    faults += [f"{key} is required" for key in ("tool", "action") if key not in table]
    if "approver" in table and (action := fields.get("action")) in ("always", "deny"):
        faults.append(f"approver has no effect, since {action!r} never asks")
    if faults:
        raise ValueError("; ".join(faults))
    return Rule(number, **fields)


def _read(tables: Sequence[Any]) -> tuple[Rule, ...]:
    if len(tables) > MAX_RULES:
        raise ValueError(f"there are {len(tables)} rules, and the limit is {MAX_RULES}")
    rules, faults = [], []
    for number, table in enumerate(tables, 1):
        try:
            rules.append(table if isinstance(table, Rule) else _rule(number, table))
        except ValueError as error:
            faults.append(f"rule {number}: {error}")
    if faults:
        raise ValueError("; ".join(faults))
    return tuple(rules)


@attrs.frozen
class Config:
    #: Given as tables, and kept as `Rule`s.
    rules: Sequence[Any] = attrs.field(default=(), converter=_read)
