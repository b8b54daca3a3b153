"""A reply as a flat row of spans: the text that is read, with its markup kept to one side.

Any slice of such a row can be written out as valid markup, which is why splitting comes before writing.
"""

import re
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Literal, NamedTuple, TypeAlias

#: A `marker` is a list's bullet or a table's rule: the renderer's own text, which is not escaped.
Kind: TypeAlias = Literal["text", "marker", "code", "code_block", "link", "url"]
Style: TypeAlias = Literal["quote", "h1", "h2", "h3", "h4", "h5", "h6", "bold", "italic", "strike"]

#: A bare address. The punctuation of Chinese and Japanese ends it, as they put no space after it.
URL = re.compile(
    r"""https?://\w[^\s<>"`|\\\x00-\x1f\x7f«»“”…—\u3000-\u3004\u3008-\u303f\uff01-\uff0f\uff1a-\uff20"""
    r"\uff3b-\uff40\uff5b-\uff65]*",
    re.IGNORECASE,
)


class Span(NamedTuple):
    text: str
    kind: Kind = "text"
    #: Outermost first.
    styles: tuple[Style, ...] = ()
    #: A link's address, or a code block's language.
    detail: str = ""


def trim_url(url: str, markers: str = "") -> str:
    """Leave out the end of a bare address where it belongs to the sentence, or is one of `markers`."""
    unopened = {")": url.count(")") - url.count("("), "]": url.count("]") - url.count("[")}
    end = len(url)
    while (last := url[end - 1]) in ".,:;!?'’" + markers or unopened.get(last, 0) > 0:
        if last in unopened:
            unopened[last] -= 1
        end -= 1
    return url[:end]


def literal_spans(text: str, can_link: Callable[[str], bool]) -> Iterator[Span]:
    """Yield `text` as it is. Addresses are set apart, so that escaping does not damage them."""
    start = 0
    for match in URL.finditer(text):
        if can_link(url := trim_url(match[0])):
            if match.start() > start:
                yield Span(text[start : match.start()])
            yield Span(url, "url")
            start = match.start() + len(url)
    if start < len(text):
        yield Span(text[start:])


def merged(spans: list[Span]) -> Iterator[Span]:
    """Join neighbours, so that a mention or an escape is seen whole."""
    for (kind, styles, detail), group in groupby((span for span in spans if span.text), lambda s: s[1:]):
        if kind == "url":
            yield from group
        else:
            yield Span("".join(span.text for span in group), kind, styles, detail)
