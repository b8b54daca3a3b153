"""The dialects with one-character markers and no way to escape them."""

import html
import re
from collections.abc import Callable, Iterator

from channel_sdk.rendering._dialect import ZERO_WIDTH_SPACE, Dialect
from channel_sdk.rendering._edges import HAIR_SPACE, spaced, spelled_out, with_whole_paths, without_clashes
from channel_sdk.rendering._markdown import triple_fenced
from channel_sdk.rendering._spans import Span, Style, merged

#: A marker that could open a style, and so vanish. One inside a word cannot.
_MARKER = re.compile(r"`|(?<![A-Za-z0-9])[*_~]|^\s?[>-]", re.MULTILINE)
_SLACK_PING = re.compile(r"@(?=(?:channel|everyone|here)(?![a-z0-9]))", re.IGNORECASE)
_SLACK_QUOTE = re.compile(r"^(?=>)", re.MULTILINE)
_STYLE_MARKERS: dict[Style, str] = {
    "bold": "*",
    "italic": "_",
    "strike": "~",
    **dict.fromkeys(("h1", "h2", "h3", "h4", "h5", "h6"), "*"),
}
_ANY_MARKER = re.compile(r"[*_~]")
#: A marker in text that counts as one. An underscore inside a word does not.
_LOOSE = re.compile(r"[*~]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")
#: Not the star in Lehrer*innen, nor the tilde in 3~5.
_OPENERS = {
    "*": re.compile(r"\*(?!(?<=[a-z]{2}\*)in(?:nen)?\b)\S"),
    "~": re.compile(r"(?<![^\W_])~\S"),
    "_": re.compile(r"(?<![A-Za-z0-9])_\S"),
}
_CLOSERS = {
    "*": re.compile(r"(?<=\S)\*|\*(?![A-Za-z0-9])"),
    "~": re.compile(r"(?<=\S)~|~(?![A-Za-z0-9])"),
    "_": re.compile(r"_(?![A-Za-z0-9])"),
}
_CJK_LETTER = r"[^\W\x00-\u2e7f]"
#: Chinese and Japanese have no spaces, so their letters end a word unless they are a name in a path.
_IN_A_WORD = (
    rf"(?:[^\s\u2e80-\U0010ffff]|(?<=[/\\_]){_CJK_LETTER}++|(?<!{_CJK_LETTER}){_CJK_LETTER}++(?=[/\\]))"
)
#: A word without the punctuation after it.
_WORD = re.compile(rf"({_IN_A_WORD}+(?<![.,:;])|[.,:;]+)")


def _escape(text: str) -> str:
    return html.escape(text, quote=False)


def _lines(spans: list[Span]) -> Iterator[list[Span]]:
    line: list[Span] = []
    for span in spans:
        first, *rest = span.text.split("\n") if span.kind == "text" else [span.text]
        line.append(span._replace(text=first) if rest else span)
        for text in rest:
            yield [*line, span._replace(text="\n")]
            line = [span._replace(text=text)]
    yield line


def _at_risk(line: list[Span]) -> set[str]:
    """Return the markers of the line's text that could be paired, with each other or with a style's."""
    written = ""
    for span in line:
        markers = "".join(_STYLE_MARKERS.get(style, "") for style in span.styles)
        text = span.text if span.kind == "text" else " "
        # A style's own markers are in pairs, so they can only close what the text has opened.
        written += "".join(f"x{marker} " for marker in markers) + text + ("." if markers else "")
        if span.kind in ("code", "url"):
            written += "".join(f"x{marker} " for marker in "*_~" if marker in span.text)
    return {
        marker
        for marker, opener in _OPENERS.items()
        if (found := opener.search(written)) and _CLOSERS[marker].search(written, found.start() + 1)
    }


def _with_code(line: list[Span], defuse: Callable[[str], str]) -> Iterator[Span]:
    """Make code of each word whose markers could vanish. It can then still be copied."""
    risks = _at_risk(line)
    for span in line:
        own = {_STYLE_MARKERS[style] for style in span.styles if style != "quote"}
        if span.kind != "text" or not (risks or own):
            yield span
            continue
        for part in _WORD.split(span.text):
            is_code = "`" not in part and (own.intersection(part) or risks.intersection(_LOOSE.findall(part)))
            yield Span(defuse(part), "code", span.styles) if is_code else Span(part, "text", span.styles)


class _SingleMarkers(Dialect):
    #: What stands between a marker and a word that touches it from outside.
    _space = ZERO_WIDTH_SPACE

    def bold(self, inner: str) -> str:
        return self.surround(inner, "*")

    def italic(self, inner: str) -> str:
        return self.surround(inner, "_")

    def code(self, text: str) -> str:
        return text if "`" in text else f"`{text}`"

    def code_block(self, text: str, language: str) -> str:
        return triple_fenced(text)

    def _adjusted(self, spans: list[Span]) -> list[Span]:
        spans = with_whole_paths(spelled_out(without_clashes(spans, _STYLE_MARKERS), self._cannot_show_link))
        if any(span.kind == "text" and _ANY_MARKER.search(span.text) for span in spans):
            spans = list(merged([span for line in _lines(spans) for span in _with_code(line, self._defuse)]))
        return list(spaced(without_clashes(spans, _STYLE_MARKERS), self._space))

    def _defuse(self, text: str) -> str:
        return text

    def _cannot_show_link(self, link: Span) -> bool:
        return len(_LOOSE.findall(link.text)) > 1  # A label cannot be code.

    def _literal(self, text: str, can_link: Callable[[str], bool]) -> list[Span]:
        # Only a code block shows markers for certain.
        return [Span(text, "code_block")] if _MARKER.search(text) else super()._literal(text, can_link)


class SlackMrkdwn(_SingleMarkers):
    """For a message's `text`. Headings are bold, and `@channel`, `@here` and `@everyone` are broken.

    Slack has no escape for markers, so a word whose `*`, `_` or `~` could pair is sent as code, and a pair of
    backticks in text shows as code. A zero-width space sets a marker apart from a word that it touches.
    Inside a path, an option or a mail address, the style is left out instead.
    """

    link_prefixes = ("http://", "https://", "mailto:")

    def escape(self, text: str) -> str:
        return self._defuse(_escape(_SLACK_QUOTE.sub(ZERO_WIDTH_SPACE, text)))

    def code(self, text: str) -> str:
        return super().code(_escape(text))

    def code_block(self, text: str, language: str) -> str:
        return super().code_block(_escape(text), language)

    def link(self, text: str, url: str) -> str:
        return f"<{_escape(url)}|{self.escape(text)}>"

    def url(self, url: str) -> str:
        return f"<{_escape(url)}>"

    def _defuse(self, text: str) -> str:
        return _SLACK_PING.sub(f"@{ZERO_WIDTH_SPACE}", text)


class WhatsAppMarkup(_SingleMarkers):
    """WhatsApp has no links with labels, so an address follows its label. Headings are bold.

    Markers are handled as in `SlackMrkdwn`, with a hair space in place of the zero-width one.
    """

    bullet = "- "
    link_prefixes = ("http://", "https://")  # So that an address is never made code.
    _space = HAIR_SPACE

    def _cannot_show_link(self, link: Span) -> bool:
        return True
