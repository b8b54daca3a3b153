"""A plugin's settings as commented TOML, and what the operator has yet to supply."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import count

import attrs

from channel_router.cli import toml_text
from channel_router.cli.settings import Setting, Shape, settings_of


@attrs.frozen
class Blank:
    """A live setting whose value is a variable, so that `check` refuses it until it is seen to."""

    key: str
    variable: str
    is_secret: bool
    is_required: bool


@attrs.frozen
class _Place:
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
        self.blanks: list[Blank] = []
        self._variables: set[str] = set()

    def lines(self, table: str, prefix: str, settings: list[Setting]) -> list[str]:
        return list(self._settings(settings, _Place(table, prefix)))

    def _settings(self, settings: list[Setting], place: _Place) -> Iterator[str]:
        for setting in sorted(settings, key=lambda setting: not _is_needed(setting)):
            shape, here = setting.shape, attrs.evolve(place, keys=(*place.keys, toml_text.key(setting.name)))
            here = attrs.evolve(here, is_live=place.is_live and _is_needed(setting))
            yield from ["", *toml_text.comment(setting.description)]
            inner = shape.item.config_type if shape.item else shape.config_type
            if inner and inner not in place.classes and shape.kind != "list":
                yield from self._table(setting, attrs.evolve(here, classes=(*place.classes, inner)))
                continue
            if choices := [text for choice in shape.choices if (text := _written(choice))]:
                yield from toml_text.comment(f"Choices: {', '.join(choices)}.")
            for each in settings_of(inner) if shape.kind == "list" else ():
                needed = ", which is required" * each.is_required
                yield from toml_text.comment(f"Each has the key {each.name}{needed}. {each.description}")
            yield self._live(setting, here) if here.is_live else self._commented(setting, here)

    def _table(self, setting: Setting, place: _Place) -> Iterator[str]:
        own_key, settings = ".".join(place.keys), settings_of(place.classes[-1], setting.default)
        if setting.shape.kind == "mapping":
            place = attrs.evolve(place, keys=(*place.keys, "main" if place.is_live else "<name>"))
        if place.is_live and not any(map(_is_needed, settings)):
            # The table must be there, and TOML cannot add a key to an empty one later.
            if first := next(filter(_default_text, settings), None):
                settings.remove(first)
                yield from ["", *toml_text.comment(first.description)]
                yield f"{'.'.join(place.keys)}.{toml_text.key(first.name)} = {_default_text(first)}"
            else:
                yield f"{own_key} = {{}}  # remove this line if you set any of its keys"
        yield from self._settings(settings, place)

    def _live(self, setting: Setting, place: _Place) -> str:
        shape, variable = setting.shape, self._variable(setting, place)
        key, text = ".".join(place.keys), _reference(variable, shape)
        self.blanks.append(Blank(f"{place.table}.{key}", variable, _is_secret(shape), setting.is_required))
        wanted = "" if shape.kind == "value" and setting.description else f": {shape.words}"
        task = "set this variable" if _is_secret(shape) else f"fill in{wanted}"
        return f"{key} = {text}  # {task}{'' if setting.is_required else ', or remove the line'}"

    def _commented(self, setting: Setting, place: _Place) -> str:
        start = f"# {'.'.join(place.keys)} ="
        note = "  # required with the other keys of its table" * setting.is_required
        if _is_secret(setting.shape):
            return f"{start} {_reference(self._variable(setting, place), setting.shape)}{note}"
        return f"{start} {_default_text(setting) or f'<{setting.shape.words}>'}{note}"

    def _variable(self, setting: Setting, place: _Place) -> str:
        usual = str(setting.metadata.get("variable", ""))
        # With this start, no variable that happens to be set can stand in for a setting.
        start = [] if _is_secret(setting.shape) else ["FILL_IN"]
        if start or not re.fullmatch(r"[A-Za-z_]\w*", usual, re.ASCII) or usual in self._variables:
            words = re.findall("[A-Z0-9]+", " ".join([*start, place.prefix, *place.keys]).upper())
            usual = re.sub(r"^(?![A-Z])", "_", "_".join(words))
        variable = unused(usual, self._variables, "_")
        self._variables.add(variable)
        return variable


def unused(name: str, taken: set[str], joint: str) -> str:
    numbered = (f"{name}{joint}{number}" for number in count(2))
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
