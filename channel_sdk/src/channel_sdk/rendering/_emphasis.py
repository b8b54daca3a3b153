"""Which stars, underscores and tildes mark a style. CommonMark takes too many in code, and too few in CJK."""

import re
from typing import Any

from markdown_it.rules_inline.state_inline import Scanned, StateInline

_CJK_LETTERS = (
    r"\u1100-\u11ff\u2e80-\u2fdf\u3040-\u9fff\ua960-\ua97f\uac00-\ud7ff\uf900-\ufaff\U00020000-\U0003ffff"
)
_CJK = re.compile(rf"[{_CJK_LETTERS}\u3001-\u303f\ufe30-\ufe6f\uff00-\uffef]")
_OPERAND = "A-Za-z0-9Α-ω"

# Each pattern is tried where a run of markers begins.

_NEITHER = re.compile(
    rf"""
      (?<=[{_OPERAND})\]]) \* (?=[{_OPERAND}])      # a*b
    | (?<=[{_OPERAND})\]]) \*\* (?=\d)              # 2**8
    | (?<=[)\]]) \* \(                              # (a)*(b)
    | _ (?:\{{ | \\\w | \\\#)                         # x_{{i}} and a_\b
    | (?<=/) _ /                                    # s/-/_/g
    | (?<=,) \* \.\w                                  # *.c,*.h
    | (?<=/) \*\*? (?=/ | \.[\w{{] | \.\*(?!\*))    # src/**/*.py
    | (?<=\.)(?<!\.\.\.) \* (?=[A-Za-z0-9\\$]) | (?<=\(\.) \*  # .*x and (.*)
    | (?<=\\[sSdDwW]) \* (?!\*)                     # \s*
    | (?<=[(\[{{]) \*\*? [)\]}}]                    # COUNT(*)
    | (?<=(?P<quote>["'])) \*\*? (?P=quote) (?!\w)  # "*"
    | (?<=[(\s]) (?:\*args | \*\*kwargs) (?=[,)])
    """,
    re.VERBOSE,
)
_NO_OPENER = re.compile(
    rf"""
      (?<=[{_OPERAND})\]}}.^=]) (?<!\.\.\.) \* (?![*{_CJK_LETTERS}])  # a*(b) and .*
    | \* (?:[,;)\]}}=?] | \.(?!\.) | -\w++\.\w)      # *.py and *-old.log
    | (?<![{_OPERAND}]{{2}}) (?<=[{_OPERAND}]) \*\*  # x**n, but not 1**st**
      (?![a-z]{{2,40}}+\*\*(?![\w(])) [{_OPERAND}(]
    | (?<=[A-Za-z0-9][-_]) \* [-_]                        # log-*-old
    | (?<=[A-Za-z0-9]_) \* (?!\*)                         # test_*
    | (?:(?<=[)\]}}.\\]) | (?<=[^_]/)) (?<!\.\.\.) _ (?![_{_CJK_LETTERS}])  # self._x and a/_b
    """,
    re.VERBOSE,
)
#: A power, as in x**n, or the edge of bold text, as in **API**s.
_BETWEEN_OPERANDS = re.compile(rf"(?<=[{_OPERAND})\]])\*\*(?=[{_OPERAND}(]|-\w)")
_INSIDE_A_WORD = re.compile(r"(?<=[A-Za-z]{2})\*\*[A-Za-z]{2,40}\*\*")
#: The next run, other than a power's, is as long as this one and can only be the end of a style.
_CLOSED = re.compile(
    rf"(\*++)(?:[^*\n]|(?<=[{_OPERAND})\]])\*\*?(?=[{_OPERAND}(])){{1,200}}+(?<![\s/(])\1(?![*{_OPERAND}(]|-\w)"
)
#: A directory from the root in bold. Any other path between two pairs of stars is a glob.
_BOLD_DIRECTORY = re.compile(r"\*\*/(?:api|etc|home|mnt|opt|srv|usr|var|Users)/(?:[\w.-]++/)++\*\*(?![*/])")


class ChatState(StateInline):
    """The state of one paragraph."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        #: The lengths of the runs that wait to be closed. The parser pairs runs only afterwards.
        self.unclosed: dict[str, list[int]] = {"*": [], "_": [], "~": []}
        #: Where the last word that was looked at starts and ends, and whether its backslashes are text.
        self.word = (0, 0, False)

    def scanDelims(self, start: int, canSplitWord: bool) -> Scanned:
        opens, closes, length = super().scanDelims(start, canSplitWord)
        marker = self.src[start]
        if _NEITHER.match(self.src, start) or (marker == "~" and length == 1):
            return Scanned(False, False, length)
        before, after = self.src[start - 1 : start], self.src[start + length : start + length + 1]
        if canSplitWord and _CJK.search(before + after):  # These scripts put no space beside punctuation.
            opens, closes = bool(after.strip()), bool(before.strip())
        unclosed = self.unclosed[marker]
        if _BETWEEN_OPERANDS.match(self.src, start):
            closed = _CLOSED.match(self.src, start)
            opens = opens and not unclosed and bool(closed or _INSIDE_A_WORD.match(self.src, start))
            closes = closes and unclosed[-1:] != [1] and not (closed and _is_power(closed))
        elif marker == "*" and after == "/" and length < 3:  # **/build/**, but not **/help**
            opens = opens and bool(_CLOSED.match(self.src, start) or _BOLD_DIRECTORY.match(self.src, start))
        elif marker + after == "_*":  # test_*, but not **_both_**
            closes = closes and bool(self.unclosed["*"])
        if length == 1 and unclosed[-1:] == [2]:  # It would take half of the marker that began bold text.
            closes = False
        opens = opens and not _NO_OPENER.match(self.src, start)
        _record(unclosed, opens, closes, length)
        return Scanned(opens, closes, length)


def _is_power(closed: re.Match[str]) -> bool:
    """Tell **x**n here** from **Haupt**menü und Daten**bank**, and from **方案A**(推荐)和**方案B**."""
    start, end = closed.span()
    base, following = closed.string[max(start - 2, 0) : start], closed.string[end : end + 1]
    return not base.isalpha() and not following.isalpha()


def _record(unclosed: list[int], opens: bool, closes: bool, length: int) -> None:
    if closes and unclosed and (not opens or unclosed[-1] in (length, 3)):
        while unclosed and length > 0:
            length -= unclosed.pop()
        if length < 0:
            unclosed.append(-length)
    elif opens:
        unclosed.append(length)
