"""One `<message>` of the router's XML, as tags and texts that each know whose they are."""

import re
from collections.abc import Sequence
from typing import TypeAlias

from channel_router_openai._exchange import Author, Part
from channel_router_openai._files import CUT_SHORT
from channel_sdk import ChannelMessage

Line: TypeAlias = Sequence[Part]

# What people write is escaped, so only the router's own elements can match.
_TAG = re.compile(r"(<[^<>]*>)")


def split_line(xml: str, message: ChannelMessage) -> Line:
    author, quoted_authors = Author.of(message), map(Author.of_quote, message.quotes)
    parts, quoted = [], None
    for text in filter(None, _TAG.split(xml)):
        if text.startswith("<quoted"):
            quoted = next(quoted_authors)
        parts.append(Part(text, author, quoted))
        if text == "</quoted>":
            quoted = None
    return parts


def size_of(parts: Line) -> int:
    return sum(len(part.text) for part in parts)


def long_texts(line: Line, least: int) -> list[Part]:
    return [part for part in line if len(part.text) >= least and "<" not in part.text]


def cut_longest(line: Line, among: Sequence[Part]) -> Line:
    """Cut the middle out of the longest of these texts of the line."""
    longest = max(among, key=lambda part: len(part.text))
    text, third = longest.text, len(longest.text) // 3
    # Half of an escape such as `&amp;` would not be XML.
    head, tail = re.sub(r"&[#\w]*\Z", "", text[:third]), re.sub(r"\A[#\w]{0,5};", "", text[-third:])
    cut = longest._replace(text=f"{head} [{CUT_SHORT}] {tail}")
    return [cut if part is longest else part for part in line]
