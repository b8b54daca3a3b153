"""A cattrs converter that guesses nothing: a setting has its declared type, or is an error."""

import dataclasses
import difflib
import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from datetime import datetime
from enum import Enum
from functools import lru_cache, partial
from inspect import isfunction
from pathlib import Path
from types import GenericAlias, NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import attrs
import cattrs
from cattrs.cols import list_structure_factory
from cattrs.gen import make_dict_structure_fn, override

from channel_sdk._secret import Secret

_Hook = Callable[[Any, Any], Any]

_LISTS = (list, tuple, set, frozenset, Sequence, Set)
_WORDS = {
    str: "text in quotes",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list in [brackets]",
    dict: "a table",
    NoneType: "nothing",
}


class FromEnvironment(str):
    """The environment holds only text, so this text may stand for a number or a flag."""


class Unset(FromEnvironment):
    """Its variable has been reported as missing, so no second error is needed."""


class ShellForm(str):
    """A variable in a form that is not replaced. A script may mean that, and a secret does not."""


class AlreadyReported(Exception):
    pass


class EmptySecret(ValueError):
    """Nearly always a variable or a file that was never filled in."""


def nearest_name(name: str, valid: Iterable[str]) -> str:
    """Return the end of a sentence that points from a wrong name to the right one."""
    names = sorted(valid)
    if close := difflib.get_close_matches(str(name).lower(), names, n=1):
        return f"; did you mean {close[0]!r}?"
    return f"; choose from {', '.join(names)}" if names else ""


def field_names(config_type: type) -> list[str] | None:
    """Return the settings of a config class, or None if it is not one."""
    if attrs.has(config_type):
        return [field.name for field in attrs.fields(config_type) if field.init]
    if dataclasses.is_dataclass(config_type):
        return [field.name for field in dataclasses.fields(config_type) if field.init]
    return None


@lru_cache(maxsize=4)  # one takes a millisecond to make, and a configuration has dozens of tables
def strict_converter(folder: Path) -> cattrs.Converter:
    converter = cattrs.Converter()
    for scalar in (str, int, float, bool):
        converter.register_structure_hook(scalar, _scalar)
    converter.register_structure_hook(Path, lambda value, _: _to_path(value, folder))
    converter.register_structure_hook(Secret, lambda value, _: _to_secret(value, folder))
    converter.register_structure_hook(datetime, _to_datetime)
    converter.register_structure_hook(Enum, _choice)
    converter.register_structure_hook_func(_is_one_of(Literal), _choice)
    converter.register_structure_hook_func(_is_one_of(Union, UnionType), partial(_to_union, converter))
    converter.register_structure_hook_func(_is_one_of(*_LISTS), _shaped(list, partial(_to_list, converter)))
    converter.register_structure_hook_factory(
        _is_one_of(dict, Mapping), lambda expected: _shaped(dict, converter.gen_structure_mapping(expected))
    )
    converter.register_structure_hook_factory(
        lambda expected: expected is not Secret and field_names(expected) is not None,
        lambda expected: _class_hook(expected, converter),
    )
    return converter


def _is_one_of(*origins: object) -> Callable[[Any], bool]:
    return lambda expected: (get_origin(expected) or expected) in origins


def _shaped(shape: type, hook: _Hook) -> _Hook:
    """Refuse text for a list, which cattrs would take letter by letter."""

    def structure(value: object, expected: object) -> object:
        if not isinstance(value, Mapping if shape is dict else (list, tuple, set, frozenset)):
            raise _mismatch(value, shape)
        return hook(value, expected)

    return structure


def _to_path(value: object, folder: Path) -> Path:
    return folder / Path(value if isinstance(value, Path) else _scalar(value, str)).expanduser()


def _to_secret(value: object, folder: Path) -> Secret:
    if isinstance(value, ShellForm):
        raise ValueError("write a variable as ${NAME}, with braces and no default")
    if isinstance(value, Mapping) and list(value) == ["file"]:
        path = _to_path(value["file"], folder)
        text, source = path.read_text("utf-8-sig").strip(), f"the file {path}"
    else:
        text = value.reveal() if isinstance(value, Secret) else _scalar(value, str)
        source = "its environment variable" if isinstance(value, FromEnvironment) else "the secret"
    if not text.strip():
        raise EmptySecret(f"{source} is empty: fill it in, or leave the key out if it is optional")
    return Secret(text)


def _to_union(converter: cattrs.Converter, value: object, union: object) -> object:
    members = [member for member in get_args(union) if member is not NoneType]
    if value is None and NoneType in get_args(union):
        return None
    for member in members[:-1]:
        with suppress(Exception):
            return converter.structure(value, member)
    return converter.structure(value, members[-1])


def _to_list(converter: cattrs.Converter, value: Any, expected: Any) -> object:
    origin, arguments = get_origin(expected) or expected, get_args(expected)
    if origin is tuple and arguments and arguments[-1] is not ...:
        return tuple(converter.structure(item, kind) for item, kind in zip(value, arguments, strict=True))
    as_list: Any = GenericAlias(list, arguments[:1] or Any)
    build: Any = {Sequence: tuple, Set: frozenset}.get(origin, origin)
    return build(list_structure_factory(as_list, converter)(value, as_list))


def _class_hook(config_type: type, converter: cattrs.Converter) -> _Hook:
    """Run each field's validator with its field, so that all failures are found and each has a key."""

    def validating(field: "attrs.Attribute[Any]", expected: object) -> _Hook:
        def structure(raw: object, _: object) -> object:
            try:
                value = converter.structure(raw, expected)  # type: ignore[arg-type, var-annotated]
            except cattrs.StructureHandlerNotFoundError:
                if not field.converter:
                    raise
                return raw  # the field's own converter knows the type
            converted = field.converter(value) if isfunction(field.converter) else value
            # A validator that compares fields needs the instance, and runs when that is built.
            with suppress(AttributeError):
                field.validator(None, field, converted)  # type: ignore[misc]
            return value

        return structure

    hints = get_type_hints(config_type)
    overrides: dict[str, Any] = {
        field.name: override(struct_hook=validating(field, hints.get(field.name, Any)))
        for field in (attrs.fields(config_type) if attrs.has(config_type) else ())
        if field.validator and (not field.converter or isfunction(field.converter))
    }
    hook = _shaped(
        dict, make_dict_structure_fn(config_type, converter, _cattrs_forbid_extra_keys=True, **overrides)
    )
    return lambda value, _: value if isinstance(value, config_type) else hook(value, config_type)


def _scalar(value: Any, expected: Any) -> Any:
    if issubclass(expected, Enum):
        return _choice(value, expected)
    if isinstance(value, Unset):
        raise AlreadyReported
    if isinstance(value, FromEnvironment):
        with suppress(ValueError, KeyError):
            value = {"true": True, "false": False}[value.lower()] if expected is bool else expected(value)
    accepted = (int, float) if expected is float else expected
    if not isinstance(value, accepted) or (isinstance(value, bool) and expected is not bool):
        raise _mismatch(value, expected)
    if isinstance(value, float) and math.isnan(value):
        raise ValueError("expected a number, found nan")
    return expected(value)


def _choice(value: object, expected: Any) -> object:
    if isinstance(value, Unset):
        raise AlreadyReported
    choices = {word: word for word in get_args(expected)} or {member.value: member for member in expected}
    for word, choice in choices.items():
        if value == word:
            return choice
    raise ValueError(f"{value!r} is not valid{nearest_name(str(value), map(str, choices))}")


def _to_datetime(value: object, _: object) -> datetime:
    return value if isinstance(value, datetime) else datetime.fromisoformat(_scalar(value, str))


def _mismatch(value: object, expected: type) -> Exception:
    if isinstance(value, Unset):
        return AlreadyReported()
    found = "text" if isinstance(value, str) else _WORDS.get(type(value), type(value).__name__)
    return TypeError(f"expected {_WORDS.get(expected, expected.__name__)}, found {found}")
