"""A plugin's settings as commented TOML, and what the operator has yet to supply."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count

import attrs

from channel_router.cli.init import toml_text
from channel_router.cli.init.settings import Setting, Shape, settings_of


@attrs.frozen
class Placeholder:
    """An uncommented setting whose value is a variable, so that `check` refuses it until it is filled in."""

    key: str
    variable: str
    is_secret: bool
    is_required: bool


@attrs.frozen
class _Position:
    #: The plugin's table, such as `channels.irc`.
    table: str
    #: The start of its variables' names.
    prefix: str
    #: The keys below it. They are dotted, so that no line can be uncommented into the wrong table.
    keys: tuple[str, ...] = ()
    classes: tuple[type, ...] = ()
    is_live: bool = True


class Draft:
    """Writes the plugins of one file, in which no two settings share a variable."""

    def __init__(self) -> None:
        self.placeholders: list[Placeholder] = []
        self._variables: set[str] = set()

    def lines(self, table: str, prefix: str, settings: list[Setting]) -> list[str]:
        return list(self._settings(settings, _Position(table, prefix)))

    def _settings(self, settings: list[Setting], position: _Position) -> Iterator[str]:
        for setting in sorted(settings, key=lambda setting: not _is_needed(setting)):
            shape, here = (
                setting.shape,
                attrs.evolve(position, keys=(*position.keys, toml_text.key(setting.name))),
            )
            here = attrs.evolve(here, is_live=position.is_live and _is_needed(setting))
            yield from ["", *toml_text.comment(setting.description)]
            inner = shape.item.config_type if shape.item else shape.config_type
            if inner and inner not in position.classes and shape.kind != "list":
                yield from self._table(setting, attrs.evolve(here, classes=(*position.classes, inner)))
                continue
            if choices := [text for choice in shape.choices if (text := _written(choice))]:
                yield from toml_text.comment(f"Choices: {', '.join(choices)}.")
            for each in settings_of(inner) if shape.kind == "list" else ():
                needed = ", which is required" * each.is_required
                yield from toml_text.comment(f"Each has the key {each.name}{needed}. {each.description}")
            yield self._live(setting, here) if here.is_live else self._commented(setting, here)

    def _table(self, setting: Setting, position: _Position) -> Iterator[str]:
        own_key, settings = ".".join(position.keys), settings_of(position.classes[-1], setting.default)
        if setting.shape.kind == "mapping":
            position = attrs.evolve(position, keys=(*position.keys, "main" if position.is_live else "<name>"))
        if position.is_live and not any(map(_is_needed, settings)):
            # The table must be there, and TOML cannot add a key to an empty one later.
            if first := next(filter(_default_text, settings), None):
                settings.remove(first)
                yield from ["", *toml_text.comment(first.description)]
                yield f"{'.'.join(position.keys)}.{toml_text.key(first.name)} = {_default_text(first)}"
            else:
                yield f"{own_key} = {{}}  # remove this line if you set any of its keys"
        yield from self._settings(settings, position)

    def _live(self, setting: Setting, position: _Position) -> str:
        shape, variable = setting.shape, self._variable(setting, position)
        key, text = ".".join(position.keys), _reference(variable, shape)
        self.placeholders.append(
            Placeholder(f"{position.table}.{key}", variable, _is_secret(shape), setting.is_required)
        )
        wanted = "" if shape.kind == "value" and setting.description else f": {shape.words}"
        task = "set this variable" if _is_secret(shape) else f"fill in{wanted}"
        return f"{key} = {text}  # {task}{'' if setting.is_required else ', or remove the line'}"

    def _commented(self, setting: Setting, position: _Position) -> str:
        start = f"# {'.'.join(position.keys)} ="
        note = "  # required with the other keys of its table" * setting.is_required
        if _is_secret(setting.shape):
            return f"{start} {_reference(self._variable(setting, position), setting.shape)}{note}"
        return f"{start} {_default_text(setting) or f'<{setting.shape.words}>'}{note}"

    def _variable(self, setting: Setting, position: _Position) -> str:
        usual = str(setting.metadata.get("variable", ""))
        # With this start, no variable that happens to be set can stand in for a setting.
        start = [] if _is_secret(setting.shape) else ["FILL_IN"]
        if start or not re.fullmatch(r"[A-Za-z_]\w*", usual, re.ASCII) or usual in self._variables:
            words = re.findall("[A-Z0-9]+", " ".join([*start, position.prefix, *position.keys]).upper())
            usual = re.sub(r"^(?![A-Z])", "_", "_".join(words))
        variable = unused(usual, self._variables, "_")
        self._variables.add(variable)
        return variable


def unused(name: str, taken: set[str], separator: str) -> str:
    numbered = (f"{name}{separator}{number}" for number in count(2))
    return name if name not in taken else next(each for each in numbered if each not in taken)


def _is_needed(setting: Setting) -> bool:
    return setting.is_required or bool(setting.metadata.get("needed"))


def _is_secret(shape: Shape) -> bool:
    """Whether one variable can hold it. A table of secrets also needs its keys."""
    return (shape.item if shape.kind == "list" and shape.item else shape).kind == "secret"


def _reference(variable: str, shape: Shape) -> str:
    is_list = shape.kind == "list" and shape.item is not None and shape.item.kind in ("value", "secret")
    return f'["${{{variable}}}"]' if is_list else f'"${{{variable}}}"'


def _default_text(setting: Setting) -> str | None:
    holds_secrets = (setting.shape.item or setting.shape).kind == "secret"
    return None if holds_secrets and setting.default else _written(setting.default)


def _written(default: object) -> str | None:
    with suppress(ValueError):
        return toml_text.value(default)
    return None
