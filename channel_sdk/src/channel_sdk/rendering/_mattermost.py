"""Mattermost has two parsers: CommonMark on phones, and an older one with fewer escapes on the web.

Both read entities, so a character that only one of them would unescape is written as an entity.
"""

import re
from itertools import pairwise

from channel_sdk.rendering._dialect import ZERO_WIDTH_SPACE
from channel_sdk.rendering._edges import with_strikes_apart
from channel_sdk.rendering._markdown import ENTITY, MARKERS, Markdown, has_plain_parentheses
from channel_sdk.rendering._spans import Span, merged

_PING = re.compile(r"(?<![a-z0-9])@(?=\w)|@(?=(?:all|channel|here)(?![a-z0-9]))", re.IGNORECASE | re.ASCII)
#: What could begin a tag or an entity, or end a formula.
_NEEDS_AN_ENTITY = re.compile(rf"{ENTITY}|<(?!=? )|\$(?![A-Za-z0-9])")
_NAMED = {"&": "&amp;", "<": "&lt;"}
_ESCAPE = re.compile(r"\\.")
_WORD = re.compile(r"\S+")
#: The clients make a link of such a word, and show any escape inside it.
_LIKE_AN_ADDRESS = re.compile(r"www\d{0,3}\.|\.[^\W\d_]{2,4}/|(?:https?|ftp|mailto|tel):", re.IGNORECASE)
_HAS_AN_ESCAPE = re.compile(r"\\|&#?\w{1,32};")
_DOT = re.compile(r"(\\.)|\.")
_IN_DESTINATION = re.compile(ENTITY)
_NOT_IN_AN_AUTOLINK = re.compile(f"@|{ENTITY}")
_LAST_HASH = re.compile(r"(?<!\\)((?:\\\\)*+)\\?#(?= *$)")
_DOLLAR = re.compile(r"\$")


def _entity(match: re.Match[str]) -> str:
    return _NAMED.get(match[0], f"&#{ord(match[0])};")


def _unescaped(text: str, character: str) -> str:
    """Write an entity where `character` has a backslash."""
    return _ESCAPE.sub(lambda pair: f"&#{ord(character)};" if pair[0][1] == character else pair[0], text)


def _unlinked(word: re.Match[str]) -> str:
    if not (_HAS_AN_ESCAPE.search(word[0]) and _LIKE_AN_ADDRESS.search(word[0])):
        return word[0]
    return _DOT.sub(lambda dot: dot[1] or "\\.", word[0]).replace(":", "&#58;")


def _with_whole_addresses(spans: list[Span]) -> list[Span]:
    """Leave an address in the text if it is the end of another, such as an archive's."""
    joined = [
        span._replace(kind="text")
        if span.kind == "url" and left.kind == "text" and _ends_like_an_address(left.text)
        else span
        for left, span in pairwise([Span(" "), *spans])
    ]
    return spans if joined == spans else list(merged(joined))


def _ends_like_an_address(text: str) -> bool:
    return not text[-1].isspace() and bool(_LIKE_AN_ADDRESS.search(text.rsplit(maxsplit=1)[-1]))


class MattermostMarkdown(Markdown):
    """Mattermost has no switch for mentions, so each one outside code is broken, a group's included.

    Headings have six levels, and tables are pipe tables. `<`, `&`, `$` and `=` are entities where they could
    be markup. An address with `@name` in it is a link whose label is code.
    """

    has_tables = True
    _joins_lists = True  # The web client does.
    _special = re.compile(rf"{MARKERS}|\\(?![A-Za-z0-9])")

    def escape(self, text: str) -> str:
        text = self._label(text)
        return _WORD.sub(_unlinked, text) if _LIKE_AN_ADDRESS.search(text) else text

    def italic(self, inner: str) -> str:
        # On the web an escaped star ends italics, and a quotation mark or an address cannot begin them.
        lines = _unescaped(inner, "*").split("\n")
        return super().italic(
            "\n".join(re.sub(r'^(\s*+)(?=["<])', rf"\1{ZERO_WIDTH_SPACE}", line) for line in lines)
        )

    def heading(self, inner: str, level: int) -> str:
        # The web client drops a last # even after a letter or a backslash.
        return super().heading(_LAST_HASH.sub(lambda end: f"{end[1]}&#35;", inner), level)

    def link(self, text: str, url: str) -> str:
        # An address is copied, so a mention in it is not broken. In code it pings nobody.
        label = self.code(text) if text == url and _PING.search(url) else self._label(text)
        destination = _IN_DESTINATION.sub(_entity, url)
        if not has_plain_parentheses(url):
            destination = re.sub(r"[()]", _entity, destination)
        return f"[{label}]({destination})"

    def url(self, url: str) -> str:
        # The web client takes any address with an @ for a mailbox.
        return self.link(url, url) if _NOT_IN_AN_AUTOLINK.search(url) else super().url(url)

    def _label(self, text: str) -> str:
        text = super().escape(_NEEDS_AN_ENTITY.sub(_entity, _PING.sub(f"@{ZERO_WIDTH_SPACE}", text)))
        return _unescaped(text, "=") if "\\=" in text else text

    def _adjusted(self, spans: list[Span]) -> list[Span]:
        # On phones, tildes that touch the text before them begin nothing.
        spans = super()._adjusted(list(with_strikes_apart(_with_whole_addresses(spans))))
        return self._escaped_before(spans, _DOLLAR, lambda text: _DOLLAR.sub(_entity, text))
