"""Whether arguments fit a tool's schema. The model chooses them, so every check has a time limit."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice
from time import thread_time
from typing import Any

import regex
from jsonschema import Draft202012Validator, ValidationError
from jsonschema.validators import extend, validator_for
from referencing import Registry

from channel_sdk import Json

MAX_FAULTS = 3
MAX_FAULT_CHARACTERS = 300
#: Seconds of CPU for one call's arguments.
CHECK_SECONDS = 0.5
#: Keywords on which the library can spend any time, in a step that cannot be interrupted.
_UNTIMED = {"patternProperties", "unevaluatedItems"}


def schema_faults(schema: Mapping[str, Json], arguments: Mapping[str, Json]) -> list[str]:
    """What cannot be judged here, such as a remote `$ref` or a broken schema, is left to the server."""
    faults = []
    with suppress(Exception):  # a broken schema can make the library raise anything
        try:
            for error in islice(_errors(schema, arguments), MAX_FAULTS):
                # A message starts with the value, which may be long, and ends with what is wrong.
                place, fault = error.json_path[:MAX_FAULT_CHARACTERS], error.message[-MAX_FAULT_CHARACTERS:]
                faults.append(f"{place}: {fault}")
        except TimeoutError:
            faults.append("It takes too long to check them against the schema.")
    return faults


def _errors(schema: Mapping[str, Json], arguments: Mapping[str, Json]) -> Iterator[ValidationError]:
    deadline, plain = thread_time() + CHECK_SECONDS, validator_for(schema, default=Draft202012Validator)
    keywords = {**plain.VALIDATORS, "pattern": partial(_match, deadline), "uniqueItems": _unique}
    timed = {name: partial(_in_time, deadline, keyword) for name, keyword in keywords.items()}
    dialect = extend(plain, timed)  # type: ignore[no-untyped-call]
    # An empty registry fetches nothing.
    validator = dialect(json.loads(json.dumps(schema), object_hook=_timeable), registry=Registry())
    yield from validator.iter_errors(arguments)


def _timeable(part: dict[str, Json]) -> dict[str, Json]:
    if part.keys() & _UNTIMED:
        raise ValueError("left to the server")
    if isinstance(part.get("$schema"), str):  # it would bring back the library's own keywords
        del part["$schema"]
    return part


def _time_left(deadline: float) -> float:
    if (left := deadline - thread_time()) <= 0:
        raise TimeoutError
    return left


def _in_time(deadline: float, keyword: Callable[..., Any], *arguments: object) -> Any:
    """A long list takes seconds, and a recursive schema with alternatives takes exponential time."""
    _time_left(deadline)
    return keyword(*arguments)


def _match(
    deadline: float, _validator: object, pattern: str, value: object, *_: object
) -> Iterator[Exception]:
    """Unlike `re`, `regex` has a time-out, and knows JavaScript's `\\p{L}`."""
    with suppress(regex.error):
        if isinstance(value, str) and not regex.search(pattern, value, timeout=_time_left(deadline)):
            yield ValidationError(f"does not match {pattern!r}")


def _unique(_validator: object, is_wanted: bool, value: object, *_: object) -> Iterator[Exception]:
    """The library compares each object with every other."""
    items = value if is_wanted and isinstance(value, list) else []
    if len({json.dumps(item, sort_keys=True) for item in items}) < len(items):
        yield ValidationError("has the same item twice")
