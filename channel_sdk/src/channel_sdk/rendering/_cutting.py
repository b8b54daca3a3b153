"""Cutting spans into pieces that fit once they are written out. The rules are those of `split_message`."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate

from channel_sdk._markup import LengthUnit
from channel_sdk._measure import grapheme_start, reach
from channel_sdk.rendering._spans import Span

_SEPARATORS = (re.compile("\n"), re.compile(" "))
_VISIBLE = re.compile(r"\S")


class Cutter:
    def __init__(self, spans: list[Span], fits: Callable[[list[Span]], bool]) -> None:
        self._spans = spans
        self._fits = fits
        self._text = "".join(span.text for span in spans)
        self._starts = list(accumulate((len(span.text) for span in spans), initial=0))

    def cut(self, max_length: int, unit: LengthUnit) -> Iterator[list[Span]]:
        start = 0
        while start < len(self._text):
            # Markup only adds, so no piece reaches further than its bare text would.
            limit = reach(self._text, start, max_length, unit)
            plain = False
            if not (found := self._find_break(start, limit, plain)):
                plain = True  # The limit leaves no room for markup here, and the words matter more.
                found = self._find_break(start, limit, plain)
            end, resume = (
                found or (self._last_fit(start, range(start + 1, limit + 1), plain) or start + 1,) * 2
            )
            if _VISIBLE.search(self._text, start, end):
                yield self._slice(start, end, plain)
            start = resume

    def _find_break(self, start: int, limit: int, plain: bool) -> tuple[int, int] | None:
        """Return where the piece ends and the next begins, or None if not even one grapheme fits."""
        text = self._text
        if limit == len(text) and self._last_fit(start, [limit], plain):
            return limit, limit
        # Neither indentation nor the space after a bullet is a place to break.
        visible = _VISIBLE.search(text, start, limit)
        words = visible.start() if visible else limit
        if self._spans[index := self._index(words)].kind == "marker":
            words = self._starts[index + 1]
        for separator, first in zip(_SEPARATORS, (start, words), strict=True):
            ends = [match.start() for match in separator.finditer(text, first, limit + 1)]
            if (end := self._last_fit(start, ends, plain)) is not None:
                return end, end + 1
        end = self._last_fit(start, range(start + 1, limit + 1), plain) or start
        if self._spans[index := self._index(end)].kind == "url" and self._starts[index] > start:
            end = self._starts[index]
        end = grapheme_start(text, start, end)
        return (end, end) if end > start and self._last_fit(start, [end], plain) else None

    def _last_fit(self, start: int, ends: Sequence[int], plain: bool) -> int | None:
        def too_long(end: int) -> bool:
            return not self._fits(self._slice(start, end, plain))

        if ends and not too_long(ends[-1]):
            return ends[-1]
        count = bisect_left(ends, True, hi=max(len(ends) - 1, 0), key=too_long)
        return ends[count - 1] if count else None

    def _index(self, position: int) -> int:
        return min(bisect_right(self._starts, position), len(self._spans)) - 1

    def _slice(self, start: int, end: int, plain: bool) -> list[Span]:
        while start < end and self._is_gap(start):
            start += 1
        while start < end and self._is_gap(end - 1):
            end -= 1
        if start == end:
            return []
        first, last = self._index(start), self._index(end - 1)
        spans = self._spans[first : last + 1]
        for index in {first, last}:
            span, offset = self._spans[index], self._starts[index]
            text = span.text[max(start - offset, 0) : end - offset]
            # A part of an address would lead somewhere else.
            kind = "text" if span.kind == "url" and text != span.text else span.kind
            spans[index - first] = Span(text, kind, span.styles, span.detail)
        if not plain:
            return spans
        if any(span.kind == "link" for span in spans):
            return [Span(s.text, "link", (), s.detail) if s.kind == "link" else Span(s.text) for s in spans]
        return [Span(self._text[start:end])]

    def _is_gap(self, position: int) -> bool:
        return self._text[position] == "\n" and self._spans[self._index(position)].kind != "code_block"
