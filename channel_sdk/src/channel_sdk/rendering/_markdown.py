"""The dialects that are Markdown themselves, and escape with a backslash."""

import html
import re
from collections.abc import Callable

from channel_sdk.rendering._dialect import ZERO_WIDTH_SPACE, Dialect
from channel_sdk.rendering._edges import padded, spelled_out, with_ended_urls, without_clashes
from channel_sdk.rendering._numbering import with_fixed_numbers
from channel_sdk.rendering._spans import Span, Style

ENTITY = r"&(?=#?\w{1,32};)"
#: An underscore inside a word means nothing, so snake_case stays as it is.
MARKERS = r"[`*\[\]~|]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])"
_STYLE_MARKERS: dict[Style, str] = {"bold": "**", "italic": "*", "strike": "~~"}
#: An equals sign means something only in a line that underlines a heading.
_LINE_START = re.compile(
    r"^( *+(?:\d{1,9}(?=[.)](?:\s|$)))?+)((?<=\d)[.)]|[-+#>]|=(?=[=-]*+[ \t]*$))", re.MULTILINE
)
_IN_DESTINATION = re.compile(rf"[()]|{ENTITY}")
#: More than three columns would begin a code block, in which the escapes would show.
_DEEP_INDENT = re.compile(r"^(?: {4}| {0,3}\t)[ \t]*", re.MULTILINE)
_CLOSING_HASHES = re.compile(r"(?<= )#(?=#* *$)")
_BACKTICKS = re.compile(r"`+")
_THIRD_BACKTICK = re.compile(r"(?<=``)(?=`)")
_DISCORD_PING = re.compile(r"@(?=everyone|here)|(?<=<)@")
_EMOJI = re.compile(
    r"[©®‼⁉™ℹ〰〽㊗㊙\u2194-\u21aa\u231a-\u2bff\ufe0f\u20e3\U0001f000-\U0001faff]|:[a-z0-9_+-]{1,40}:"
)
_HARMLESS_IN_A_LABEL = re.compile(r"^#(?=\w)|(?<= )\|(?= )")
_CLOSING_UNDERSCORE = re.compile(r"_(?![A-Za-z0-9])")
_INNER_UNDERSCORE = re.compile(r"(?<=[A-Za-z0-9])_")
_PLAIN_PARENTHESES = re.compile(r"(?:[^()]|\([^()]*+\))*+")
_LINE_BREAK = re.compile(r"(?<!\n)\n(?!\n)")


def triple_fenced(text: str, language: str = "") -> str:
    """Write a code block where no fence is longer than three backticks, so three in the code would end it."""
    return f"```{language}\n{_THIRD_BACKTICK.sub(ZERO_WIDTH_SPACE, text)}\n```"


def _backslashed(match: re.Match[str]) -> str:
    return "\\" + match[0]


def _backticks(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in _BACKTICKS.findall(text))])


def _keep_indentation(text: str) -> str:
    return _DEEP_INDENT.sub(lambda indent: "\u00a0" * len(indent[0].expandtabs(4)), text)


def has_plain_parentheses(url: str) -> bool:
    """Whether they come in pairs, and none is inside another."""
    return bool(_PLAIN_PARENTHESES.fullmatch(url))


class Markdown(Dialect):
    """CommonMark with strikethrough, for a platform that has no dialect of its own here.

    It breaks no mentions: override `escape` to put a zero-width space into the platform's. Set `has_tables`
    if the platform draws pipe tables.
    """

    bullet = "- "
    link_prefixes: tuple[str, ...] = ("http://", "https://", "mailto:")
    _special = re.compile(rf"{MARKERS}|[\\<]|{ENTITY}")
    #: Whether the platform has CommonMark's rules for markers beside punctuation.
    _flanking = True
    #: Whether it makes one list of bullets and numbers that follow each other.
    _joins_lists = False

    def escape(self, text: str) -> str:
        return _LINE_START.sub(r"\1\\\2", self._special.sub(_backslashed, _keep_indentation(text)))

    def bold(self, inner: str) -> str:
        return self.surround(inner, "**")

    def italic(self, inner: str) -> str:
        return self.surround(inner, "*")

    def strike(self, inner: str) -> str:
        return self.surround(inner, "~~")

    def heading(self, inner: str, level: int) -> str:
        return "#" * level + " " + _CLOSING_HASHES.sub(r"\\#", inner.replace("\n", " "))

    def code(self, text: str) -> str:
        fence = _backticks(text, 1)
        padding = " " if "`" in text or text[0] == text[-1] == " " else ""
        return f"{fence}{padding}{text}{padding}{fence}"

    def code_block(self, text: str, language: str) -> str:
        fence = _backticks(text, 3)
        return f"{fence}{language}\n{text}\n{fence}"

    def link(self, text: str, url: str) -> str:
        destination = _IN_DESTINATION.sub(_backslashed, url)
        return f"[{self.escape(text)}]({destination})"

    def url(self, url: str) -> str:
        return f"<{url}>"

    def join(self, parts: list[str]) -> str:
        for index in range(1, len(parts)):
            if parts[index].startswith("[") and parts[index - 1].endswith("!"):  # It would make an image.
                parts[index - 1] = parts[index - 1][:-1] + "\\!"
        return "".join(parts)

    def _adjusted(self, spans: list[Span]) -> list[Span]:
        spans = without_clashes(with_fixed_numbers(spans, joins_lists=self._joins_lists), _STYLE_MARKERS)
        return list(padded(spans, flanking=self._flanking))

    def _escaped_before(
        self, spans: list[Span], closer: re.Pattern[str], escape: Callable[[str], str]
    ) -> list[Span]:
        """Escape more in the text before code or an address with `closer`, which could pair with it."""
        holders = [
            index
            for index, span in enumerate(spans)
            if span.kind not in ("text", "marker") and closer.search(f"{span.text} {span.detail}")
        ]
        if not holders:
            return spans
        return [
            Span(escape(self.escape(span.text)), "marker", span.styles)
            if index < holders[-1] and span.kind == "text"
            else span
            for index, span in enumerate(spans)
        ]

    def _leaf(self, span: Span) -> str:
        return _keep_indentation(span.text) if span.kind == "marker" else super()._leaf(span)


class DiscordMarkdown(Markdown):
    """Headings have three levels, and then are bold. `@everyone`, `@here` and `<@...>` are broken.

    Addresses go in angle brackets, which turns their previews off. A mailto address is not made a link, and
    neither is one whose label has an emoji or needs an escape.
    """

    link_prefixes = ("http://", "https://")
    _flanking = False

    def escape(self, text: str) -> str:
        return super().escape(_DISCORD_PING.sub(f"@{ZERO_WIDTH_SPACE}", text))

    def heading(self, inner: str, level: int) -> str:
        return super().heading(inner, level) if level <= 3 else self.bold(inner)

    def code(self, text: str) -> str:
        return self.escape(text) if "``" in text else super().code(text)  # Three would begin a block.

    def code_block(self, text: str, language: str) -> str:
        return triple_fenced(text, language)

    def link(self, text: str, url: str) -> str:
        return f"[{text if self._is_plain(text) else self.escape(text)}](<{url}>)"

    def _is_plain(self, label: str) -> bool:
        label = _HARMLESS_IN_A_LABEL.sub("x", label)
        return self.escape(label) == label

    def _cannot_show_link(self, link: Span) -> bool:
        # In a label, a backslash shows and escapes nothing, and an emoji undoes the link.
        is_shown = self._is_plain(link.text) and not _EMOJI.search(link.text)
        return not (is_shown and has_plain_parentheses(link.detail))

    def _adjusted(self, spans: list[Span]) -> list[Span]:
        spans = super()._adjusted(spelled_out(spans, self._cannot_show_link))
        # Discord lets an underscore inside a word begin italics.
        return self._escaped_before(
            spans, _CLOSING_UNDERSCORE, lambda text: _INNER_UNDERSCORE.sub(r"\\_", text)
        )


class TeamsMarkdown(Markdown):
    """For `textFormat="markdown"`, which has no headings, has lists only on the desktop, and honours HTML.

    Headings are bold, and HTML is escaped, a mention's `<at>` included.
    """

    bullet = "• "
    _special = re.compile(rf"{MARKERS}|\\")

    def escape(self, text: str) -> str:
        return _LINE_BREAK.sub("  \n", super().escape(html.escape(text, quote=False)))

    def heading(self, inner: str, level: int) -> str:
        return self.bold(inner)

    def url(self, url: str) -> str:
        return url if self.escape(url) == url else self.link(url, url)

    def _adjusted(self, spans: list[Span]) -> list[Span]:
        return super()._adjusted(with_ended_urls(spans))
