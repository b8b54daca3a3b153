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
    _exact: regex.Pattern[str] = attrs.field(init=False, eq=False, repr=False)
    _across_lines: regex.Pattern[str] = attrs.field(init=False, eq=False, repr=False)

    @_exact.default
    def _compile(self) -> regex.Pattern[str]:
        return regex.compile(self.source)

    @_across_lines.default
    def _compile_across_lines(self) -> regex.Pattern[str]:
        return regex.compile(self.source, regex.DOTALL)

    def test(self, value: Json) -> Fit:
        if not isinstance(value, str) or "\0" in value:
            return Fit.DOUBT
        deadline = time.monotonic() + PATTERN_SECONDS

        def matches(pattern: regex.Pattern[str], text: str) -> bool:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            return pattern.fullmatch(text, timeout=left, concurrent=True) is not None

        try:
            if matches(self._exact, value):
                return Fit.YES
            # Or a line break would take a command past `rm .*`, since a dot does not match one.
            parts = {value.strip(), *(line.strip() for line in value.strip().splitlines())}
            is_close = any(matches(self._exact, part) for part in parts - {value}) or any(
                matches(self._across_lines, text) for text in {value, value.strip()} if "\n" in text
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
