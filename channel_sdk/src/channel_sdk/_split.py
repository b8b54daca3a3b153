"""Breaking text into pieces that fit a platform's limit."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from channel_sdk._markup import LengthUnit
from channel_sdk._measure import check_limit, grapheme_start, reach, text_length

__all__ = ["split_message", "text_length"]

_OPENING = re.compile(
    r"^([ \t>]*+)((?:[-+*]|\d+[.)]) +)?(`{3,}+(?!.*`)|~{3,}+)[ \t]*+(\S*+).*\n", re.MULTILINE
)
_CLOSING = re.compile(r"^([ \t>]*+)(`{3,}+|~{3,}+)[ \t\r]*$", re.MULTILINE)
_CLOSING_OR_UNQUOTED = re.compile(rf"{_CLOSING.pattern}|^(?![ \t]*>)", re.MULTILINE)
_VISIBLE = re.compile(r"\S")
_WIDEST_CODE_POINT = {"codepoints": 1, "utf16": 2, "utf8": 4}


class _Fence(NamedTuple):
    """A fenced block from `start` to `end`, and the lines that reopen and close it at a cut."""

    start: int
    code_start: int
    code_end: int  # After the last character of code that is not whitespace.
    end: int
    opening: str
    closing: str
    quote: str


def split_message(text: str, max_length: int, unit: LengthUnit = "codepoints") -> list[str]:
    """Break `text` at the last newline that fits, else at the last space, else between two graphemes.

    The separator at a break is dropped, and so are blank pieces. A code fence that is cut is closed and
    reopened, if the limit leaves room for that. Only a single code point can be longer than `max_length`.
    """
    check_limit(max_length, unit)
    if len(text) <= max_length and text_length(text, unit) <= max_length:
        return [text] if text.strip() else []
    fences = [fence for fence in _fences(text) if _overhead(text, fence, unit) <= max_length]
    pieces = []
    start = 0
    while start < len(text):
        head = tail = ""
        if reopened := _fence_at(fences, start):
            if start >= reopened.code_end:
                start = reopened.end + 1
                continue
            head = reopened.opening + ("" if text[start - 1] == "\n" else reopened.quote)
        room = max_length - text_length(head, unit)
        end, resume = _find_break(text, start, reach(text, start, room, unit))
        if fence := _fence_at(fences, end):
            limit = reach(text, start, room - text_length(fence.closing, unit), unit)
            end, resume = _find_break_in_code(text, start, limit, fence)
            tail = fence.closing if end > fence.start else ""
        if _VISIBLE.search(text, start, end):
            pieces.append(head + text[start:end] + tail)
        start = resume
    return pieces


def _find_break(text: str, start: int, limit: int, first: int | None = None) -> tuple[int, int]:
    """Return where the piece ends and where the next begins. No separator before `first` is used."""
    if limit == len(text):
        return limit, limit
    for separator in "\n ":
        if (found := text.rfind(separator, start if first is None else first, limit + 1)) >= 0:
            return found, found + 1
    end = grapheme_start(text, start, limit)
    if end == start:
        end = max(limit, start + 1)
    return end, end


def _find_break_in_code(text: str, start: int, limit: int, fence: _Fence) -> tuple[int, int]:
    """Like `_find_break`, but leave no empty block behind and never take indentation for a separator."""
    code_start = max(start, fence.code_start)
    visible = _VISIBLE.search(text, code_start, max(code_start, min(limit, fence.code_end)))
    first = visible.start() if visible else limit + 1
    if start < fence.start and text.find("\n", first, limit + 1) < 0:
        return fence.start - 1, fence.start
    if (newline := text.rfind("\n", code_start, min(limit, fence.end - 1) + 1)) >= 0:
        return newline, newline + 1
    return _find_break(text, code_start, limit, first)


def _fence_at(fences: list[_Fence], position: int) -> _Fence | None:
    index = bisect_left(fences, position, key=lambda fence: fence.start)
    return fences[index - 1] if index and position < fences[index - 1].end else None


def _overhead(text: str, fence: _Fence, unit: LengthUnit) -> int:
    """Return the length of the smallest piece that holds some of the fence's code."""
    written = text[fence.start : fence.code_start]
    opening = max(text_length(written, unit), text_length(fence.opening + fence.quote, unit))
    return opening + _WIDEST_CODE_POINT[unit] + text_length(fence.closing, unit)


def _fences(text: str) -> Iterator[_Fence]:
    if "```" not in text and "~~~" not in text:
        return
    end = 0
    while opening := _OPENING.search(text, end):
        margin, bullet, marker, language = opening.groups("")
        margin += " " * len(bullet)
        quote = margin if ">" in margin else ""
        code_end, end = _fence_end(text, opening.end(), margin, marker)
        closing = text[code_end:end] or f"\n{margin}{marker}"
        code_end = opening.end() + len(text[opening.end() : code_end].rstrip())
        reopening = f"{margin}{marker}{language}\n"
        yield _Fence(opening.start(), opening.end(), code_end, end, reopening, closing, quote)


def _fence_end(text: str, start: int, margin: str, marker: str) -> tuple[int, int]:
    """Return the span of the closing line and the newline before it. It is empty if there is none."""
    end = len(text)
    for line in (_CLOSING_OR_UNQUOTED if ">" in margin else _CLOSING).finditer(text, start):
        indentation, closer = line.groups("")
        if ">" in margin and ">" not in indentation:
            end = line.start() - 1
            break
        same_block = len(indentation) <= len(margin) + 3 and indentation.count(">") == margin.count(">")
        if same_block and closer.startswith(marker):
            return line.start() - 1, line.end()
    return end, end
