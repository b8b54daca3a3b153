"""Finding what is surely code in Markdown: the lines of fenced blocks, and spans that end on their line."""

import re

#: Characters that are searched for the end of a span, which keeps the work linear.
MAX_SPAN_LENGTH = 1_000

_FENCE = re.compile(r"([ \t>]*(?:(?:[-+*]|\d+[.)]) +)?)(`{3,}(?=[^`\n]*$)|~{3,})(.*)", re.MULTILINE)
_NEWLINE_OR_BACKTICKS = re.compile(r"\n|`+")


class CodeFinder:
    """Reads `text` from `start` only as far as it is asked, so the positions must not decrease."""

    def __init__(self, text: str, start: int = 0) -> None:
        self._text = text
        self._fence, self._margin = "", 0
        self._read, self._span_end, self._is_code_line = start, 0, False
        #: Whether more text could still turn the last position that was asked about into code.
        self.is_unsure = False
        self._begin_line(start)

    def contains(self, position: int) -> bool:
        while match := _NEWLINE_OR_BACKTICKS.search(self._text, self._read, position):
            self._read = match.end()
            if match[0] == "\n":
                self._begin_line(match.end())
            elif not self._fence:
                self._begin_span(match)
        self._read = max(self._read, position)
        return self._is_code_line or position < self._span_end

    def _begin_line(self, start: int) -> None:
        self._read, self._is_code_line = start, False
        match = _FENCE.match(self._text, start)
        if not self._fence and match:
            self._margin, self._fence = len(match[1]), match[2]
            self.is_unsure = match.end() == len(self._text)
        elif match and match[2].startswith(self._fence) and not match[3].strip():
            self._fence, self._read = "", match.end()
        elif self._fence:
            self._is_code_line = not self._text[start : start + min(self._margin, 100)].strip(" \t>")

    def _begin_span(self, opening: re.Match[str]) -> None:
        if self._text[opening.start() - 1 : opening.start()] == "\\":
            return
        for run in _NEWLINE_OR_BACKTICKS.finditer(self._text, opening.end(), opening.end() + MAX_SPAN_LENGTH):
            if run[0] == opening[0]:
                self._read = self._span_end = run.end()
            if run[0] in ("\n", opening[0]):
                return
        self.is_unsure = len(self._text) < opening.end() + MAX_SPAN_LENGTH
