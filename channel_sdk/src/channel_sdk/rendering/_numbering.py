"""A Markdown client reads the first number of a list, and counts the rest for itself."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from channel_sdk.rendering._spans import Span

_ITEM = re.compile(r"(?:-|(\d+)\.)(?: |$)")
_AFTER_A_NUMBER = re.compile(r"(?<=\d)(?=\.)")


class _Item(NamedTuple):
    column: int
    width: int
    #: None for a bullet.
    number: int | None


def with_fixed_numbers(spans: list[Span], *, joins_lists: bool) -> list[Span]:
    """Escape the numbers of each list that would be counted differently, which makes its items text.

    With `joins_lists`, the client makes one list of bullets and numbers even across a blank line.
    """
    if not any(span.kind == "marker" for span in spans):
        return spans
    return [
        span for run in _runs(spans, joins_lists) for span in (_escaped(run) if _is_miscounted(run) else run)
    ]


def _runs(spans: list[Span], joins_lists: bool) -> Iterator[list[Span]]:
    """Cut at each block that stands at the margin, since it ends every list."""
    start, last_kind = 0, None
    for index, span in enumerate(spans):
        after_gap = index > 0 and spans[index - 1].text.endswith("\n\n")
        if span.kind != "marker":
            is_new = span.kind == "code_block" or after_gap or "\n\n" in span.text[:-1]
        elif is_new := not span.text.startswith(" "):
            kind = (span.styles, joins_lists or span.text[0].isdigit())
            is_new, last_kind = after_gap and kind != last_kind, kind
        if is_new:
            yield spans[start:index]
            start = index
    yield spans[start:]


def _escaped(run: list[Span]) -> Iterator[Span]:
    in_bullet = False
    for left, span in pairwise([Span(""), *run]):
        if span.kind == "marker" and _ITEM.search(span.text):
            text = _AFTER_A_NUMBER.sub(r"\\", span.text)
            if in_bullet and text != span.text and not left.text.endswith("\n\n"):
                yield Span("\n", "marker", span.styles)  # Or the line would be a part of the bullet's item.
            in_bullet, span = "-" in text, span._replace(text=text)
        yield span


def _is_miscounted(run: list[Span]) -> bool:
    opened: list[_Item] = []
    for marker in (span.text for span in run if span.kind == "marker"):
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
    expected = None if previous.number is None else previous.number + 1
    return (item.column, item.number) == (previous.column, expected)
