"""The base of every dialect."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import groupby

from channel_sdk._markup import LengthUnit, Piece
from channel_sdk._measure import check_limit, text_length
from channel_sdk.rendering._cutting import Cutter
from channel_sdk.rendering._spans import Span, Style, literal_spans

#: Breaks a mention or a marker without being seen.
ZERO_WIDTH_SPACE = "\u200b"

#: Control characters, and those that reorder the text around them.
_HIDING = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_WORDS_OF_A_LINE = re.compile(r"\S(?:.*\S)?")


class Dialect:
    """A `Markup` that does the parsing and splitting. A subclass says only how each element is written.

    The defaults write plain text. A parameter named `inner` is markup already; `text`, `language` and `url`
    are raw. The methods must be pure, for they are also called to measure pieces that are never sent.

    Attributes:
        bullet: What an item of an unordered list begins with. It is not escaped.
        link_prefixes: The addresses that `link` and `url` are called for. Any other is written as text.
        has_tables: Whether the platform draws pipe tables. If not, a table is aligned in a code block.
    """

    bullet = "• "
    link_prefixes: tuple[str, ...] = ()
    has_tables = False

    def escape(self, text: str) -> str:
        """Write text so that it is not read as markup and pings nobody."""
        return text

    def bold(self, inner: str) -> str:
        """Write bold text."""
        return inner

    def italic(self, inner: str) -> str:
        """Write italic text."""
        return inner

    def strike(self, inner: str) -> str:
        """Write deleted text. It keeps a mark even in plain text, or it would read as still true."""
        return self.surround(inner, "~")

    def heading(self, inner: str, level: int) -> str:
        """Write a heading of level 1 to 6. The default is bold."""
        return self.bold(inner)

    def quote(self, inner: str) -> str:
        """Write a block quote."""
        return "\n".join(f"> {line}" for line in inner.split("\n"))

    def code(self, text: str) -> str:
        """Escape and write inline code."""
        return self.escape(text)

    def code_block(self, text: str, language: str) -> str:
        """Escape and write a code block. `language` may be empty."""
        return self.escape(text)

    def link(self, text: str, url: str) -> str:
        """Escape and write a link with the label `text`."""
        return f"{self.escape(text)} ({self.url(url)})"

    def url(self, url: str) -> str:
        """Escape and write an address that has no label."""
        return self.escape(url)

    def join(self, parts: list[str]) -> str:
        """Put neighbouring elements together."""
        return "".join(parts)

    def finish(self, inner: str) -> str:
        """Change a whole piece's text, before it is measured."""
        return inner

    @staticmethod
    def surround(inner: str, marker: str) -> str:
        """Put `marker` around the words of each line: most platforms end a style at a space or a newline."""
        return _WORDS_OF_A_LINE.sub(lambda words: f"{marker}{words[0]}{marker}", inner)

    def render(self, markdown: str, max_length: int, unit: LengthUnit = "codepoints") -> list[Piece]:
        """Turn an agent's Markdown into pieces."""
        from channel_sdk.rendering._layout import Layout  # Reading a manifest must not load the parser.

        check_limit(max_length, unit)
        spans = Layout(self.bullet, self.has_tables, self._link_test(max_length, unit)).spans(markdown)
        # Markup with nothing in it, such as a lone "#", is still the agent's answer.
        return self._pieces(spans, max_length, unit) or self.render_literal(markdown, max_length, unit)

    def render_literal(self, text: str, max_length: int, unit: LengthUnit = "codepoints") -> list[Piece]:
        """Turn text into pieces that show every character of it. Control characters are spelled out."""
        check_limit(max_length, unit)
        if not text.strip():
            return []
        text = _HIDING.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))
        return self._pieces(self._literal(text, self._link_test(max_length, unit)), max_length, unit)

    def _literal(self, text: str, can_link: Callable[[str], bool]) -> list[Span]:
        return list(literal_spans(text, can_link))

    def _accepts_url(self, url: str) -> bool:
        return url.lower().startswith(self.link_prefixes)

    def _link_test(self, max_length: int, unit: LengthUnit) -> Callable[[str], bool]:
        def can_link(url: str) -> bool:
            if not self._accepts_url(url):
                return False
            # Any one character of a label must fit beside the address, however it is escaped.
            forms = (Span(url, "url"), Span("&&", "link", detail=url), Span("😀😀", "link", detail=url))
            return all(self._fits(self._piece([span]), max_length, unit) for span in forms)

        return can_link

    def _pieces(self, spans: list[Span], max_length: int, unit: LengthUnit) -> list[Piece]:
        # A part that is cut has just been written, to be measured.
        written = lru_cache(maxsize=8)(lambda part: self._piece(list(part)))
        cutter = Cutter(spans, lambda part: self._fits(written(tuple(part)), max_length, unit))
        pieces = (written(tuple(part)) for part in cutter.cut(max_length, unit))
        return [piece for piece in pieces if piece.text.strip()]

    def _fits(self, piece: Piece, max_length: int, unit: LengthUnit) -> bool:
        return max(text_length(piece.text, unit), text_length(piece.plain_text or "", unit)) <= max_length

    def _piece(self, spans: list[Span]) -> Piece:
        return Piece(self.finish(self._write(self._adjusted(spans))))

    def _adjusted(self, spans: list[Span]) -> list[Span]:
        """Prepare one piece's spans for what the platform would make of them side by side."""
        return spans

    def _write(self, spans: list[Span], depth: int = 0) -> str:
        return self.join(list(self._parts(spans, depth)))

    def _parts(self, spans: list[Span], depth: int) -> Iterator[str]:
        for styles, group in groupby(spans, lambda span: span.styles[depth : depth + 1]):
            if styles:
                yield self._styled(styles[0], self._write(list(group), depth + 1))
            else:
                yield from map(self._leaf, group)

    def _styled(self, style: Style, inner: str) -> str:
        if not inner.strip():
            return inner
        if style.startswith("h"):
            return self.heading(inner, int(style[1]))
        write: Callable[[str], str] = getattr(self, style)
        return write(inner)

    def _leaf(self, span: Span) -> str:
        if span.kind == "marker":
            return span.text
        if span.kind == "text" or span.text.isspace():
            return self.escape(span.text)
        if span.kind == "code":
            return self.code(span.text)
        if span.kind == "code_block":
            return self.code_block(span.text, span.detail)
        return self.link(span.text, span.detail) if span.kind == "link" else self.url(span.text)
