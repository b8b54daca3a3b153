"""The places where a style or an address meets its neighbours, which each platform reads in its own way."""

import re
import string
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise

from channel_sdk.rendering._dialect import ZERO_WIDTH_SPACE
from channel_sdk.rendering._spans import Span, Style, merged

#: The narrowest space that every parser takes for one.
HAIR_SPACE = "\u200a"

_INLINE = frozenset(("bold", "italic", "strike"))
#: Deleted text is not among them, since it would read as still true.
_OPTIONAL_STYLES = frozenset(("bold", "italic", "code"))
#: Characters on each side of an edge that are looked at.
_WINDOW = 200
_WORD_START = re.compile(r"[!#-&*-~]*")
#: A word that is a path, an option, a setting, a mailbox or a file's name, unlike $20/month and yes/no.
_COPIED = re.compile(r"^(?:[~.]*/|--\w|\$[A-Z{])|\\|\w[@=]\w|[/_][\w-]*+\.[A-Za-z]|\.[A-Za-z]++/")
_JOINERS = frozenset("/\\@=_")


def without_clashes(spans: list[Span], markers: Mapping[Style, str]) -> list[Span]:
    """Take a style off code or an address that holds its marker, where that would end the style."""

    def cleared(span: Span) -> Span:
        text = span.text + span.detail
        return span._replace(styles=tuple(s for s in span.styles if markers.get(s, "\0") not in text))

    return [cleared(span) if span.styles and span.kind in ("code", "url", "link") else span for span in spans]


def spelled_out(spans: list[Span], cannot_show: Callable[[Span], bool]) -> list[Span]:
    """Write each link that the platform cannot show as its label, and then its address."""
    result: list[Span] = []
    for span in spans:
        if span.kind == "link" and cannot_show(span):
            label, address = (
                Span(f"{span.text} (", "text", span.styles),
                Span(span.detail, "url", span.styles),
            )
            result += (label, address, Span(")", "text", span.styles))
        else:
            result.append(span)
    return spans if len(result) == len(spans) else list(merged(result))


def with_whole_paths(spans: list[Span]) -> list[Span]:
    """Take off bold, italics and code where they begin or end inside a word that people copy.

    Their markers would need a space beside them, which would be copied too.
    """
    text, position, inside = "".join(span.text for span in spans), 0, set()
    for index, (left, right) in enumerate(pairwise(spans)):
        position += len(left.text)
        if _JOINERS.intersection(text[position - 1 : position + 1]) and _is_copied(text, position):
            changing = {left.kind, *left.styles} ^ {right.kind, *right.styles}
            inside |= {
                (side, mark) for side in (index, index + 1) for mark in changing if mark in _OPTIONAL_STYLES
            }
    if not inside:
        return spans
    cleared = [
        span._replace(
            kind="text" if (index, span.kind) in inside else span.kind,
            styles=tuple(style for style in span.styles if (index, style) not in inside),
        )
        for index, span in enumerate(spans)
    ]
    return list(merged(cleared))


def _is_copied(text: str, edge: int) -> bool:
    sides = (text[max(edge - _WINDOW, 0) : edge][::-1], text[edge : edge + _WINDOW])
    before, after = (match[0] if (match := _WORD_START.match(side)) else "" for side in sides)
    return bool(before and after.rstrip(".,:;!?") and _COPIED.search(before[::-1] + after))


def with_ended_urls(spans: list[Span]) -> list[Span]:
    """Make a link of each address that a client, looking for a space, would take to be longer."""
    return [
        Span(span.text, "link", span.styles, span.text)
        if span.kind == "url" and not _is_boundary(following.text[0])
        else span
        for span, following in pairwise([*spans, Span(" ")])
    ]


def spaced(spans: list[Span], space: str) -> Iterator[Span]:
    """Put `space` between a marker and the word outside it, for platforms that style only whole words."""
    yield from spans[:1]
    for left, right in pairwise(spans):
        if left.styles != right.styles or "code" in (left.kind, right.kind):
            shared = _shared(left, right)
            ends = len(left.styles) > len(shared) or left.kind == "code"
            begins = len(right.styles) > len(shared) or right.kind == "code"
            last, first = left.text[-1], right.text[0]
            touch = not (last.isspace() or first.isspace())
            if touch and ((ends and (begins or first not in ".,:;!?)")) or (begins and last != "(")):
                yield Span(space, "marker", shared)
        yield right


def padded(spans: list[Span], *, flanking: bool) -> Iterator[Span]:
    """Keep two styles' markers apart.

    With `flanking`, also work around CommonMark's rule that a marker between a word and punctuation is text.
    """
    yield from spans[:1]
    for left, right in pairwise(spans):
        if left.styles != right.styles and not (left.text[-1].isspace() or right.text[0].isspace()):
            shared = _shared(left, right)
            ending, beginning = _levels(left, len(shared)), _levels(right, len(shared))
            both = bool(ending and beginning)
            if flanking and (both or _is_word(right, 0)) and (len(ending) > 1 or not _is_letter(left, -1)):
                yield from reversed(ending)
            if both:
                yield Span(ZERO_WIDTH_SPACE, "marker", shared)
            if flanking and (both or _is_word(left, -1)) and (len(beginning) > 1 or not _is_letter(right, 0)):
                yield from beginning
        yield right


def with_strikes_apart(spans: list[Span]) -> Iterator[Span]:
    """Begin each deletion after a space, outside any other style's marker."""
    left = Span(" ")
    for span in spans:
        if "strike" in span.styles:
            styles = sorted(span.styles, key=lambda style: style in ("bold", "italic"))
            span = span._replace(styles=tuple(styles))
            if "strike" not in left.styles and not left.text[-1].isspace():
                yield Span(HAIR_SPACE, "marker", span.styles[: styles.index("strike")])
        yield (left := span)


def _shared(left: Span, right: Span) -> tuple[Style, ...]:
    count = 0
    while count < len(left.styles) and left.styles[count : count + 1] == right.styles[count : count + 1]:
        count += 1
    return left.styles[:count]


def _levels(span: Span, depth: int) -> list[Span]:
    """Return an invisible character for the inside of each style's marker below `depth`."""
    return [
        Span(ZERO_WIDTH_SPACE, "marker", span.styles[: level + 1])
        for level in range(depth, len(span.styles))
        if span.styles[level] in _INLINE
    ]


def _is_boundary(character: str) -> bool:
    return character.isspace() or character in string.punctuation


def _is_letter(span: Span, index: int) -> bool:
    return span.kind == "text" and span.text[index].isalnum()


def _is_word(span: Span, index: int) -> bool:
    character = span.text[index]
    return not _is_boundary(character) and not unicodedata.category(character).startswith("P")
