"""What the chat may see of a text.

Tags go to the scanner, but in an agent's reply, reasoning has rules of its own:

- A model family's marker counts as a `think` tag. Unclosed, it hides only at the start of the reply.
- A reasoning tag or marker in code is text.
- A `think` closer with no opener hides all before it, since a model's template may have opened the block.
  A template opens only one, so this ends once a block has closed or a part of the reply has been sent.

These rules depend on what they remove, so they must not be applied to their own result.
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
from channel_sdk.tags._prose import is_announced, is_in_backticks, is_in_prose, may_be_in_prose
from channel_sdk.tags._scanner import TagScanner

NO_REPLY = "NO_REPLY"

_SPACE = re.compile(r"\s*")
_WORD_OR_END = re.compile(r"\w|\Z")
_END_OF_REPLY = re.compile(rf"\s*+(?:{NO_REPLY}\s*)?\Z")
_MAYBE_END_OF_REPLY = re.compile(r"\s*+[A-Z_]*+\s*\Z")


def strip_internal_tags(text: str, tags: Iterable[str] = DEFAULT_TAGS) -> str:
    """Return `text` without the blocks of `tags`, trimmed. For a model's text, use `visible_reply`.

    A tag may have any letter case, attributes or a namespace, and blocks nest. A closed block is removed even
    in code. An opener that is never closed hides the rest, unless it is in a fenced block, or in a code span
    that ends on its line within 1,000 characters. A closer with no opener is text.
    """
    if "<" not in text:
        return text.strip()
    scanner = TagScanner(tags)
    scanner.feed(text)
    return scanner.finish().strip()


def visible_reply(text: str, tags: Iterable[str] = DEFAULT_TAGS, *, sent: str = "") -> str:
    """Return an agent's reply without its hidden blocks, reasoning and a last line of `NO_REPLY`, trimmed.

    `sent` is a start of `text` that has gone to the chat, so that no later closer can take it back.
    """
    return _without_no_reply(_without_blocks(text, tags, sent))


def visible_so_far(text: str, tags: Iterable[str] = DEFAULT_TAGS, *, sent: str = "") -> str:
    """Return what can be shown of a reply that is still being written. Only its start is trimmed."""
    scanner = TagScanner(tags)
    _Reader(without_unfinished_marker(text), scanner, sent, is_whole=False).read()
    shown = scanner.shown.lstrip()
    before, _, last_line = shown.rpartition("\n")
    if NO_REPLY.startswith(last_line.strip()):
        kept = _without_no_reply(before.rstrip())
        return shown if not last_line.strip() and kept == before.rstrip() else kept
    return shown


def is_only_reasoning(text: str) -> bool:
    """Whether a model reasoned and then wrote nothing, not even that it chooses silence."""
    return bool(text.strip()) and not _without_blocks(text, REASONING_TAGS)


def _without_blocks(text: str, tags: Iterable[str], sent: str = "") -> str:
    if "<" not in text and "[" not in text and "◁" not in text:
        return text.strip()
    scanner = TagScanner(tags)
    _Reader(text, scanner, sent).read()
    return scanner.finish().strip()


def _without_no_reply(text: str) -> str:
    if not text.endswith(NO_REPLY):
        return text
    lines = text.split("\n")
    while lines and lines[-1].strip() in (NO_REPLY, ""):
        lines.pop()
    return "\n".join(lines).rstrip()


def _is_closer(written: str) -> bool:
    return written in CLOSERS or written.startswith("</")


class _Reader:
    """Takes a text to the scanner, and decides on the way what each marker and reasoning tag means."""

    def __init__(self, text: str, scanner: TagScanner, sent: str, *, is_whole: bool = True) -> None:
        self._text, self._scanner, self._is_whole = text, scanner, is_whole
        self._code = CodeFinder(text)
        #: The outermost block that was opened outside code. Backticks in it make nothing code.
        self._block: str | None = None
        self._last_opener = ""
        self._has_reasoned = False
        #: Where the text goes on after the last block of reasoning, or else where it starts.
        self._answer_start = self._after_space(0)
        sent = without_unfinished_marker(sent)
        #: Where it goes on after what has been sent.
        self._unsent_start = self._after_space(len(sent)) if sent and text.startswith(sent) else len(text)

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
            is_lone = (
                not is_code and name == MARKER_TAG and _is_closer(match[0]) and not scanner.is_open(name)
            )
            if is_lone and not self._is_whole and self._needs_more_text(match):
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
        elif _is_closer(written):
            self._close(match, name)
        elif not is_marker:
            scanner.feed(written)
        elif written in OPENERS:
            self._open(match)
        else:
            self._unwrap(match)
        if not is_code and not self._block and scanner.is_open(name):
            self._block = name

    def _open(self, marker: re.Match[str]) -> None:
        if self._scanner.is_open(MARKER_TAG):  # markers do not nest
            return
        is_first = marker.start() == self._answer_start
        if not is_first and is_in_prose(marker) and not _WORD_OR_END.match(self._text, marker.end()):
            self._scanner.keep(marker[0])
        else:
            self._scanner.open(MARKER_TAG, marker[0], hides=is_first)
            self._last_opener = marker[0]

    def _close(self, closer: re.Match[str], name: str) -> None:
        scanner, written = self._scanner, closer[0]
        if scanner.is_open(name):
            scanner.feed(f"</{name}>" if written in CLOSERS else written)
            if not is_in_backticks(closer):  # or the real one may be yet to come
                self._end_reasoning(closer)
        elif name != MARKER_TAG or not self._is_real_closer(closer):
            scanner.feed(written)
        else:
            if self._may_end_first_block(closer):
                scanner.hide_all()
                self._block, self._code = None, CodeFinder(self._text, closer.end())
            self._end_reasoning(closer)

    def _unwrap(self, wrapper: re.Match[str]) -> None:
        if wrapper[0] == "<|end|>" and "analysis" in self._last_opener and self._scanner.is_open(MARKER_TAG):
            self._scanner.feed(f"</{MARKER_TAG}>")
            self._end_reasoning(wrapper)
        elif not self._has_reasoned:
            self._scanner.keep(wrapper[0])

    def _end_reasoning(self, closer: re.Match[str]) -> None:
        self._has_reasoned, self._answer_start = True, self._after_space(closer.end())

    def _may_end_first_block(self, closer: re.Match[str]) -> bool:
        return not self._has_reasoned and closer.start() < self._unsent_start

    def _is_at_an_edge(self, closer: re.Match[str]) -> bool:
        """Models close their block once more before or after the answer."""
        is_first = closer.start() in (self._answer_start, self._unsent_start)
        return is_first or bool(_END_OF_REPLY.match(self._text, closer.end()))

    def _is_real_closer(self, closer: re.Match[str]) -> bool:
        """Whether a closer that has no opener ends the model's reasoning, and is not part of its answer."""
        return (
            closer[0].endswith((">", "]", "▷"))
            and (self._may_end_first_block(closer) or self._is_at_an_edge(closer))
            and not is_in_prose(closer)
            and not (self._is_whole and is_announced(closer))
        )

    def _needs_more_text(self, closer: re.Match[str]) -> bool:
        if self._may_end_first_block(closer):
            return may_be_in_prose(closer)
        return bool(_MAYBE_END_OF_REPLY.match(self._text, closer.end()))

    def _after_space(self, position: int) -> int:
        space = _SPACE.match(self._text, position)
        return space.end() if space else position
