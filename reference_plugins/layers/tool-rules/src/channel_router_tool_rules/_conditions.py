"""What a rule can say of one argument."""

import time
from enum import Enum, auto
from typing import TypeAlias

import attrs
import regex

from channel_router_tool_rules._paths import fold, is_plain, is_within, readings, tidy
from channel_sdk import Json

#: For one pattern on one argument.
PATTERN_SECONDS = 0.25
_ANY_CASE = regex.IGNORECASE | regex.FULLCASE

Scalar: TypeAlias = str | int | float | bool


class Fit(Enum):
    YES = auto()
    NO = auto()
    #: It fits a rule that denies or asks, and none that lets a call run.
    DOUBT = auto()


def json_type(value: object) -> type:
    """JSON has one type of number, and `true` is not of it."""
    if isinstance(value, str):
        return str
    return float if type(value) is int else type(value)


def _loosely(text: str) -> str:
    """A tool may trim its argument, or ignore its letter case."""
    return text.strip().casefold()


@attrs.frozen
class Anything:
    def test(self, value: Json) -> Fit:
        return Fit.YES


@attrs.frozen
class OneOf:
    values: tuple[Scalar, ...]

    @property
    def types(self) -> set[type]:
        return set(map(json_type, self.values))

    def test(self, value: Json) -> Fit:
        comparable = [own for own in self.values if json_type(own) is json_type(value)]
        if value in comparable:
            return Fit.YES
        is_close = isinstance(value, str) and (
            "\0" in value or any(_loosely(value) == _loosely(str(own)) for own in comparable)
        )
        return Fit.DOUBT if is_close or not comparable else Fit.NO


@attrs.frozen
class Matches:
    source: str
    #: By their flags.
    _patterns: dict[int, regex.Pattern[str]] = attrs.field(init=False, eq=False, repr=False)

    @_patterns.default
    def _compile(self) -> dict[int, regex.Pattern[str]]:
        all_flags = 0, _ANY_CASE, regex.DOTALL, regex.DOTALL | _ANY_CASE
        return {flags: regex.compile(self.source, flags) for flags in all_flags}

    def test(self, value: Json) -> Fit:
        if not isinstance(value, str) or "\0" in value:
            return Fit.DOUBT
        deadline = time.monotonic() + PATTERN_SECONDS

        def matches(text: str, flags: int) -> bool:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            return self._patterns[flags].fullmatch(text, timeout=left, concurrent=True) is not None

        try:
            if matches(value, 0):
                return Fit.YES
            whole = {value, value.strip()}
            # Or a line break would take a command past `rm .*`, since a dot does not match one.
            parts = whole | {line.strip() for line in value.strip().splitlines()}
            # Both ways, since ignoring case makes a class such as `[^a-z]` match less.
            is_close = any(
                any(matches(part, case) for part in parts if case or part != value)
                or any(matches(text, case | regex.DOTALL) for text in whole if "\n" in text)
                for case in (0, _ANY_CASE)
            )
        except (TimeoutError, MemoryError):
            return Fit.DOUBT
        return Fit.DOUBT if is_close else Fit.NO


@attrs.frozen
class Under:
    folder: str = attrs.field(converter=tidy)

    def test(self, value: Json) -> Fit:
        if not (isinstance(value, str) and is_plain(value)):
            return Fit.DOUBT
        try:
            paths, folders = readings(value), readings(self.folder)
        except (OSError, UnicodeError):
            return Fit.DOUBT
        if all(any(is_within(path, folder) for folder in folders) for path in paths):
            return Fit.YES
        is_close = any(is_within(fold(path), fold(folder)) for path in paths for folder in folders)
        return Fit.DOUBT if is_close else Fit.NO


Condition: TypeAlias = Anything | OneOf | Matches | Under
