"""What the chat may see of a text.

Tags go to the scanner, but reasoning has rules of its own:

- A model family's marker counts as a `think` tag.
- A reasoning tag or marker in code is text.
- A closer with no opener hides all before it, since a model's template may have opened the block.
"""

import re
from collections.abc import Iterable

from channel_sdk.tags._code import CodeFinder
from channel_sdk.tags._markers import (
    CLOSERS,
    DEFAULT_TAGS,
    MARKER_OR_TAG,
    MARKER_TAG,
    OPENERS,
    REASONING_TAGS,
    WRAPPERS,
    without_unfinished_marker,
)
from channel_sdk.tags._scanner import TagScanner

NO_REPLY = "NO_REPLY"

#: The two sides of a marker that is a word of a sentence, as in "End it with </think>."
_AFTER_A_WORD = re.compile(r"""\w ["'(]?\Z""")
_SENTENCE_GOES_ON = re.compile(r"""[.,;:!?"')]| [a-z]|\Z""")
_BLANK_TO_THE_END = re.compile(r"\s*\Z")


def strip_internal_tags(text: str, tags: Iterable[str] = DEFAULT_TAGS, *, literal: bool = False) -> str:
    """Return `text` without its hidden blocks, trimmed.

    `literal` text is not a model's Markdown, so it keeps markers, and closers that have no opener.
    """
    if "<" not in text and "[" not in text and "◁" not in text:
        return text.strip()
    scanner = TagScanner(tags)
    if literal:
        scanner.feed(text)
    else:
        _Reader(text, scanner).read()
    return scanner.finish().strip()


def visible_reply(text: str, tags: Iterable[str] = DEFAULT_TAGS) -> str:
    """Return an agent's reply without its hidden blocks and a last line of `NO_REPLY`, trimmed."""
    return _without_no_reply(strip_internal_tags(text, tags))


def visible_so_far(text: str, tags: Iterable[str] = DEFAULT_TAGS) -> str:
    """Return what can be shown of a reply that is still being written. Only its start is trimmed."""
    scanner = TagScanner(tags)
    _Reader(without_unfinished_marker(text), scanner, is_whole=False).read()
    shown = scanner.shown.lstrip()
    before, _, last_line = shown.rpartition("\n")
    if NO_REPLY.startswith(last_line.strip()):
        kept = _without_no_reply(before.rstrip())
        return shown if not last_line.strip() and kept == before.rstrip() else kept
    return shown


def is_only_reasoning(text: str) -> bool:
    """Whether a model reasoned and then wrote nothing, not even that it chooses silence."""
    return bool(text.strip()) and not strip_internal_tags(text, REASONING_TAGS)


def _without_no_reply(text: str) -> str:
    if not text.endswith(NO_REPLY):
        return text
    lines = text.split("\n")
    while lines and lines[-1].strip() in (NO_REPLY, ""):
        lines.pop()
    return "\n".join(lines).rstrip()


class _Reader:
    """Takes a text to the scanner, and decides on the way what each marker and reasoning tag means."""

    def __init__(self, text: str, scanner: TagScanner, *, is_whole: bool = True) -> None:
        self._text, self._scanner, self._is_whole = text, scanner, is_whole
        self._code = CodeFinder(text)
        #: The outermost block that was opened outside code. Backticks in it make nothing code.
        self._block: str | None = None
        self._last_opener = ""
        self._has_reasoned = False

    def read(self) -> None:
        scanner, done = self._scanner, 0
        for match in MARKER_OR_TAG.finditer(self._text):
            is_marker = match[0] in OPENERS or match[0] in CLOSERS or match[0] in WRAPPERS
            if not (name := scanner.name_of(f"<{MARKER_TAG}>" if is_marker else match[0])):
                continue
            scanner.feed(self._text[done : match.start()])
            done = match.end()
            is_outside = not self._block and not scanner.is_open(name)
            is_code = is_outside and self._code.contains(match.start())
            if is_outside and self._code.is_unsure and not self._is_whole and name in REASONING_TAGS:
                return
            self._take(match, name, is_marker, is_code)
            if self._block and not scanner.is_open(self._block):
                self._block, self._code = None, CodeFinder(self._text, done)
        scanner.feed(self._text[done:])

    def _take(self, match: re.Match[str], name: str, is_marker: bool, is_code: bool) -> None:
        scanner, written = self._scanner, match[0]
        if name not in REASONING_TAGS:
            scanner.feed(written)
        elif is_code:
            scanner.keep(written)
        elif written in CLOSERS or written.startswith("</"):
            self._close(match, name)
        elif not is_marker:
            scanner.feed(written)
        elif written in OPENERS:
            self._open(match)
        else:
            self._unwrap(written)
        if not is_code and not self._block and scanner.is_open(name):
            self._block = name

    def _open(self, marker: re.Match[str]) -> None:
        if not self._scanner.is_open(MARKER_TAG):  # markers do not nest
            self._scanner.open(MARKER_TAG, marker[0], hides=not self._is_talked_about(marker))
            self._last_opener = marker[0]

    def _close(self, closer: re.Match[str], name: str) -> None:
        scanner, text = self._scanner, self._text
        if scanner.is_open(name):
            scanner.feed(f"</{name}>" if closer[0] in CLOSERS else closer[0])
        elif self._may_be_talked_about(closer):
            return  # what comes next tells whether it is a word of a sentence
        elif self._is_talked_about(closer) or not closer[0].endswith((">", "]", "▷")):
            scanner.feed(closer[0])
            return
        elif not (self._has_reasoned and _BLANK_TO_THE_END.match(text, closer.end())):
            # The exception is a model that closes its block once more after the answer.
            scanner.hide_all()
            self._block, self._code = None, CodeFinder(text, closer.end())
        self._has_reasoned = True

    def _unwrap(self, wrapper: str) -> None:
        if wrapper == "<|end|>" and "analysis" in self._last_opener and self._scanner.is_open(MARKER_TAG):
            self._scanner.feed(f"</{MARKER_TAG}>")
            self._has_reasoned = True
        elif not self._has_reasoned:
            self._scanner.keep(wrapper)

    def _is_talked_about(self, marker: re.Match[str]) -> bool:
        return self._follows_a_word(marker) and bool(_SENTENCE_GOES_ON.match(self._text, marker.end()))

    def _may_be_talked_about(self, marker: re.Match[str]) -> bool:
        is_last = self._text[marker.end() : marker.end() + 2] in ("", " ")
        return is_last and not self._is_whole and self._follows_a_word(marker)

    def _follows_a_word(self, marker: re.Match[str]) -> bool:
        return bool(_AFTER_A_WORD.search(self._text[max(0, marker.start() - 3) : marker.start()]))
