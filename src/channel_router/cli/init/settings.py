"""What a plugin's config class says of its settings: their types, defaults and descriptions."""

import ast
import dataclasses
import inspect
from collections.abc import Mapping, Sequence, Set
from datetime import datetime
from enum import Enum
from itertools import takewhile
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import attrs

from channel_sdk import Secret, UsageError

_WORDS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    Path: "a path",
    datetime: "a date and time",
    Secret: 'a secret, as in "${NAME}"',
}


@attrs.frozen
class Shape:
    """A setting's type, without None."""

    kind: Literal["value", "secret", "list", "mapping", "table", "other"]
    words: str
    #: Of a list or a mapping.
    item: "Shape | None" = None
    #: Of a table.
    config_type: type | None = None
    choices: tuple[object, ...] = ()


@attrs.frozen
class Setting:
    name: str
    shape: Shape
    description: str
    is_required: bool
    #: None if there is none, or it cannot be known or should not be shown.
    default: object
    metadata: Mapping[Any, Any]


def is_config_class(candidate: Any) -> bool:
    is_class = isinstance(candidate, type) and candidate is not Secret
    return is_class and (attrs.has(candidate) or dataclasses.is_dataclass(candidate))


def settings_of(config_type: Any, defaults: object = None) -> list[Setting]:
    """`defaults` is the default of the table itself, whose values win over those of its class."""
    if config_type is None:
        return []
    try:
        hints = get_type_hints(config_type)
    except Exception as error:  # an annotation is the plugin's code
        place = f"{config_type.__module__}.{config_type.__qualname__}"
        raise UsageError(f"the types of the settings in {place} cannot be read: {error}") from None
    descriptions: dict[str, str] = {}
    for base in filter(is_config_class, reversed(config_type.__mro__)):
        descriptions |= _descriptions(base)
    settings = []
    for field in attrs.fields(config_type) if attrs.has(config_type) else dataclasses.fields(config_type):
        if not field.init:
            continue
        default = getattr(defaults, field.name) if isinstance(defaults, config_type) else _default(field)
        is_required = default is attrs.NOTHING or default is dataclasses.MISSING
        # What a plugin keeps out of its repr may be a secret from the environment.
        is_hidden = is_required or (not field.repr and default)
        shape, description = _shape(hints.get(field.name, field.type)), descriptions.get(field.name, "")
        settings.append(
            Setting(
                field.name, shape, description, is_required, None if is_hidden else default, field.metadata
            )
        )
    return settings


def _default(field: Any) -> object:
    factory = getattr(field, "default_factory", dataclasses.MISSING)
    if isinstance(field.default, attrs.Factory):  # type: ignore[arg-type]
        factory = field.default.factory
    try:
        return field.default if factory is dataclasses.MISSING else factory()
    except Exception:  # it needs the other settings, or something that is not there yet
        return None


def _shape(hint: Any) -> Shape:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if origin in (Union, UnionType):
        return _either([_shape(member) for member in arguments if member is not NoneType])
    if origin is Literal or (isinstance(origin, type) and issubclass(origin, Enum)):
        return Shape("value", "one of the choices", choices=arguments or tuple(hint))
    if is_config_class(origin):
        return Shape("table", "a table", config_type=origin)
    if origin is tuple and arguments and arguments[-1] is not ...:
        return Shape("other", f"a list of {len(arguments)} values")
    if origin in (list, tuple, set, frozenset, Sequence, Set):
        return _collection("list", "a list", arguments[:1])
    if origin in (dict, Mapping):
        return _collection("mapping", "a table", arguments[1:])
    if hasattr(hint, "__supertype__"):  # a NewType
        return _shape(hint.__supertype__)
    return Shape("secret" if origin is Secret else "value", _WORDS.get(origin, "a value"))


def _either(members: list[Shape]) -> Shape:
    if len(members) == 1:
        return members[0]
    words = " or ".join(dict.fromkeys(member.words for member in members))
    kind: Any = "secret" if any(member.kind == "secret" for member in members) else "other"
    return Shape(kind, words, choices=tuple(choice for member in members for choice in member.choices))


def _collection(kind: Literal["list", "mapping"], words: str, items: Sequence[object]) -> Shape:
    item = _shape(items[0] if items else Any)
    each = f" in which each value is {item.words}" if item.words != "a value" else ""
    return Shape(kind, words + each, item, choices=item.choices)


def _descriptions(config_type: type) -> dict[str, str]:
    """Read the `#:` comments above the class's own fields. Without its source there are none."""
    try:
        lines = inspect.getsourcelines(config_type)[0]
        # A class may be indented, and `dedent` fails on one with text at the margin.
        lines = ["if True:\n", *lines] if lines[0][0].isspace() else lines
        body = next(
            node for node in ast.walk(ast.parse("".join(lines))) if isinstance(node, ast.ClassDef)
        ).body
    except (OSError, TypeError, SyntaxError, StopIteration):
        return {}
    found = {}
    for node in body:
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            above = (line.strip() for line in reversed(lines[: node.lineno - 1]))
            comments = list(takewhile(lambda line: line.startswith("#"), above))
            if own := [line[2:].strip() for line in reversed(comments) if line.startswith("#:")]:
                found[node.target.id] = " ".join(own)
    return found
