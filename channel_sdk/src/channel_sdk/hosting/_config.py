"""Turning a table of settings into a plugin's settings class, strictly, with every error named.

A manifest's `config_type` is an attrs class or a dataclass, whose fields are the keys of the plugin's table.
A field may be text, a number, a flag, a `Literal`, an `Enum`, a `Path` (relative to the configuration file),
a `Secret`, another such class, or a list, table or union of these. Unknown keys, wrong types and failed
validators are reported with their key.

`channel-router init` describes each setting with the `#:` comment above its field, and reads the field's
`metadata`:

- `"needed": True` writes an optional setting as one to fill in.
- `"variable": "NAME"` names a `Secret`'s environment variable, instead of `PLUGIN_SETTING`.
- `"allow_from": True` puts the default on an `is_local` channel's allow-list.

Notes:

`init` writes the tables of channels and agents, and reads the comments from the installed source. It leaves
out a default that holds a `Secret`, or whose field has `repr=False`. `"needed"` is for a setting that most
operators need, and `"allow_from"` for one that is the channel's sender id.

A value of the wrong type is described and not quoted, since it may be a secret in the wrong place.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import attrs
import cattrs

from channel_sdk.hosting._converter import (
    AlreadyReported,
    EmptySecret,
    FromEnvironment,
    ShellForm,
    Unset,
    field_names,
    nearest_name,
    strict_converter,
)

T = TypeVar("T")

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")
_SHELL_FORM = re.compile(r"\$(?P<bare>[A-Za-z_]\w*)|\$\{[A-Za-z_]\w*:?[-=?+][^{}]*\}")


@attrs.frozen
class Mistake:
    """What is wrong with one key, such as `channels.team.port`."""

    key: str
    text: str
    #: A secret is empty or its file cannot be read, which matters only to whoever needs the secret.
    is_missing_secret: bool = False

    def __str__(self) -> str:
        return f"{self.key}: {self.text}" if self.key else self.text


def expand_variables(
    value: Any, environment: Mapping[str, str], key: str, mistakes: list[Mistake], hint: str = ""
) -> Any:
    """Replace `${NAME}` in every text of a parsed table. `$${NAME}` stands for itself, less one `$`.

    `hint` ends the sentence about a variable that is not set.
    """
    if isinstance(value, Mapping):
        return {k: expand_variables(v, environment, _join(key, k), mistakes, hint) for k, v in value.items()}
    if isinstance(value, list):
        return [expand_variables(v, environment, f"{key}[{i}]", mistakes, hint) for i, v in enumerate(value)]
    if isinstance(value, str) and _is_shell_form(value, environment):
        return ShellForm(value)
    if not isinstance(value, str) or not (uses := _VARIABLE.findall(value)):
        return value
    if unset := [name for escape, name in uses if not escape and name not in environment]:
        mistakes += [Mistake(key, f"the environment variable {name} is not set{hint}") for name in unset]
        return Unset(value)
    return FromEnvironment(_VARIABLE.sub(lambda use: use[0][1:] if use[1] else environment[use[2]], value))


def _is_shell_form(text: str, environment: Mapping[str, str]) -> bool:
    """Only a whole value is judged, since a prompt or a script may hold these. `$USD` alone is just text."""
    found = _SHELL_FORM.fullmatch(text)
    return found is not None and (found["bare"] is None or found["bare"] in environment)


def structure_config(
    config_type: type[T] | None,
    table: object,
    mistakes: list[Mistake],
    key: str = "",
    folder: Path = Path(),
    other_keys: Sequence[str] = (),
) -> T | None:
    """Build `config_type` from `table`, or add to `mistakes` and return None.

    A relative `Path` starts at `folder`. A `Secret` is text, or `{ file = "PATH" }`.
    `other_keys` are valid beside the class's own, and so are offered for a misspelt one.
    """
    if config_type is None:
        names = table if isinstance(table, Mapping) else ()
        mistakes += [
            Mistake(
                _join(key, name),
                f"unknown key, as this plugin has no settings{nearest_name(name, other_keys)}",
            )
            for name in names
        ]
        return None
    try:
        return strict_converter(folder).structure(table, config_type)
    except Exception as error:
        mistakes += _explain(error, key, other_keys)
        return None


def _explain(error: BaseException, key: str, other_keys: Sequence[str] = ()) -> Iterator[Mistake]:
    if isinstance(error, cattrs.ClassValidationError):
        by_field, others = error.group_exceptions()
        for cause, field in by_field:
            if isinstance(cause, KeyError) and cause.args == (field.name,):
                yield Mistake(_join(key, field.name), "is required")
            else:
                yield from _explain(cause, _join(key, field.name))
        for cause in others:
            yield from _explain(cause, key, other_keys)
    elif isinstance(error, cattrs.IterableValidationError):
        for cause, item in error.group_exceptions()[0]:
            place = f"{key}[{item.index}]" if isinstance(item.index, int) else _join(key, item.index)
            yield from _explain(cause, place)
    elif isinstance(error, cattrs.ForbiddenExtraKeysError):
        for name in sorted(error.extra_fields):
            yield Mistake(
                _join(key, name),
                f"unknown key{nearest_name(name, [*(field_names(error.cl) or ()), *other_keys])}",
            )
    elif isinstance(error, OSError):
        yield Mistake(key, f"cannot read {error.filename}: {error.strerror}", is_missing_secret=True)
    elif isinstance(error, EmptySecret):
        yield Mistake(key, str(error), is_missing_secret=True)
    elif not isinstance(error, AlreadyReported):
        # attrs' validators put the field and the value after their sentence.
        yield Mistake(key, str(error.args[0] if len(error.args) in (3, 4) else error))


def _join(key: str, name: object) -> str:
    return f"{key}.{name}" if key else str(name)
