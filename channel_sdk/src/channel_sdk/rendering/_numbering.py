"""A Markdown client reads the first number of a list, and counts the rest for itself."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from channel_sdk.rendering._spans import Span

_ITEM = re.compile(r"(?:-|(\d+)\.)(?: |$)")
_AFTER_A_NUMBER = re.compile(r"(?<=\d)(?=\.)")


class _Item(NamedTuple):
    column: int
    width: int
    #: None for a bullet.
    number: int | None


def with_fixed_numbers(spans: list[Span]) -> Iterator[Span]:
    """Escape the numbers of each list that would be counted differently, which makes its items text."""
    for run in _runs(spans):
        if _is_miscounted([span.text for span in run if span.kind == "marker"]):
            run = [
                s._replace(text=_AFTER_A_NUMBER.sub(r"\\", s.text)) if s.kind == "marker" else s for s in run
            ]
        yield from run


def _runs(spans: list[Span]) -> Iterator[list[Span]]:
    """Cut at each block that stands at the margin, since it ends every list."""
    start = 0
    for index, span in enumerate(spans):
        after_gap = index > 0 and spans[index - 1].text.endswith("\n\n")
        if span.kind == "code_block" or (span.kind != "marker" and (after_gap or "\n\n" in span.text[:-1])):
            yield spans[start:index]
            start = index
    yield spans[start:]


def _is_miscounted(markers: list[str]) -> bool:
    opened: list[_Item] = []
    for marker in markers:
        if marker.startswith("    "):  # It is written with spaces that make it text.
            continue
        for match in _ITEM.finditer(marker) if marker != "---" else ():
            item = _Item(match.start(), len(match[0]), int(match[1]) if match[1] else None)
            previous = None
            while opened and item.column < opened[-1].column + opened[-1].width:
                previous = opened.pop()
            if match[0].startswith("0") and match[1] != "0":
                return True
            if previous and not _follows(previous, item):
                return True
            opened.append(item)
    return False


def _follows(previous: _Item, item: _Item) -> bool:
    # Mattermost's web client makes one list of bullets and numbers that follow each other.
    expected = None if previous.number is None else previous.number + 1
    return (item.column, item.number) == (previous.column, expected)
