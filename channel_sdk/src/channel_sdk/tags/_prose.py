"""Telling a tag or marker that a sentence talks about from one that ends or begins its reasoning.

A model ends its reasoning after a sentence or on a new line. In doubt it is prose, since hiding an
answer is worse than showing reasoning.
"""

import re

#: Characters before a marker that are read.
_WINDOW = 40
#: Chinese and Japanese, which put no spaces around a word.
_UNSPACED = "[\u3040-\u30ff\u4e00-\u9fff]"

_PROSE_BEFORE = re.compile(
    r"""(?: [^\s.!?…。][ \t]+             # in mid-sentence, in a table's cell, or after a bullet
          | ^[ \t]*\d+\.[ \t]+            # after a list's number
          | ^(?:[ ]{4}|\t)[ \t]*          # in indented code
          | (?:^|\s)[*_~"'`]+             # after the start of emphasis or a quotation
          | [(\[|“「\uff08]
        )\Z""",
    re.MULTILINE | re.VERBOSE,
)
#: What stands before and after a marker where one side alone does not tell.
_SIDES = (
    (re.compile(r"(?:\A|\s)\Z"), re.compile(r" [a-z]|[,;]")),
    (re.compile(rf"{_UNSPACED}\Z"), re.compile(_UNSPACED)),
)
_COLON = re.compile(r":\s*\Z")
_BLANK_TO_THE_END = re.compile(r"\s*\Z")


def is_in_prose(marker: re.Match[str]) -> bool:
    before = _before(marker)
    return bool(_PROSE_BEFORE.search(before)) or any(
        left.search(before) and right.match(marker.string, marker.end()) for left, right in _SIDES
    )


def may_be_in_prose(marker: re.Match[str]) -> bool:
    """Whether it takes more of a stream to tell."""
    is_last = marker.string[marker.end() : marker.end() + 2] in ("", " ")
    return is_last and any(left.search(_before(marker)) for left, _ in _SIDES)


def is_announced(marker: re.Match[str]) -> bool:
    """Whether it ends the text after a colon, as in "Add this tag:"."""
    return bool(_COLON.search(_before(marker)) and _BLANK_TO_THE_END.match(marker.string, marker.end()))


def is_in_backticks(marker: re.Match[str]) -> bool:
    return _before(marker).endswith("`") and marker.string.startswith("`", marker.end())


def _before(marker: re.Match[str]) -> str:
    return marker.string[max(0, marker.start() - _WINDOW) : marker.start()]
