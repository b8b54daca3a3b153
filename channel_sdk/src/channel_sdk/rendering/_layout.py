"""From Markdown to spans: where the lines break, and what lists, tables and links turn into."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import cast

import attrs
from markdown_it.token import Token

from channel_sdk.rendering._parser import TooComplex, parse
from channel_sdk.rendering._spans import Span, Style, literal_spans, merged

#: Columns that a table's cell is padded to at most, so that one long cell does not widen every row.
MAX_CELL_PADDING = 30

_EMPHASIS: dict[str, Style] = {"strong": "bold", "em": "italic", "s": "strike"}
_LANGUAGE = re.compile(r"[\w+#.-]{1,32}(?!\S)", re.ASCII)
_CELL_BORDER = re.compile(r"(?<!\\)\|")
_RULE = "───"


@attrs.define
class Layout:
    """Lays out one reply."""

    bullet: str
    has_tables: bool
    can_link: Callable[[str], bool]
    _lines: list[str] = attrs.field(init=False, factory=list)
    _spans: list[Span] = attrs.field(init=False, factory=list)
    #: The width of the marker of each list item that is open, and the markers that are not yet written.
    _indents: list[int] = attrs.field(init=False, factory=list)
    _markers: str = attrs.field(init=False, default="")
    _quotes: int = attrs.field(init=False, default=0)
    _gap: str = attrs.field(init=False, default="\n\n")

    def spans(self, markdown: str) -> list[Span]:
        markdown = markdown.replace("\r\n", "\n").replace("\r", "\n")
        try:
            parsed = parse(markdown)
        except TooComplex:
            return list(literal_spans(markdown, self.can_link))
        self._lines = markdown.split("\n")
        _count_up(parsed)
        tokens = iter(parsed)
        for token in tokens:
            self._container(token)
            self._leaf(token, tokens)
        return list(merged(self._spans))

    def _container(self, token: Token) -> None:
        match token.type:
            case "bullet_list_close" | "ordered_list_close":
                self._gap = self._gap if self._indents else "\n\n"
            case "list_item_open":
                marker = f"{token.info}. " if token.info else self.bullet
                self._markers = (self._markers or " " * sum(self._indents)) + marker
                self._indents.append(len(marker))
            case "list_item_close":
                if self._markers:  # An empty item, or a reply such as "42."
                    self._markers = self._markers.rstrip()
                    self._add([])
                self._indents.pop()
            case "blockquote_open" | "blockquote_close":
                self._quotes += token.nesting
                self._gap = "\n\n"

    def _leaf(self, token: Token, rest: Iterator[Token]) -> None:
        quote: tuple[Style, ...] = ("quote",) if self._quotes else ()
        match token.type:
            case "paragraph_open":
                self._add(self._inline(next(rest), quote), tight=token.hidden)
            case "heading_open":
                self._add(self._inline(next(rest), (*quote, cast(Style, token.tag))))
            case "hr":
                self._add([Span(_RULE, styles=quote)])
            case "fence" | "code_block":
                info = token.info.strip()
                language = match[0] if (match := _LANGUAGE.match(info)) else ""
                if caption := info[len(language) :].strip():
                    self._add([Span(caption, styles=quote)], tight=True)
                self._add_code(token.content.removesuffix("\n"), language)
            case "table_open":
                self._table(token, takewhile(lambda inner: inner.type != "table_close", rest))

    def _add(self, block: Iterable[Span], *, tight: bool = False, indented: bool = True) -> None:
        """Add a block, after the gap and the list markers that are due."""
        spans = list(block)
        markers = self._markers or (" " * sum(self._indents) if indented else "")
        if not spans and not self._markers:
            return
        quote: tuple[Style, ...] = ("quote",) if self._quotes and indented else ()
        if self._spans:
            continues = self._spans[-1].styles[:1] == quote
            self._spans.append(Span(self._gap, styles=quote if continues else ()))
        if markers:
            self._spans.append(Span(markers, "marker", quote))
        if markers and not indented:
            self._spans.append(Span("\n"))
        self._spans += spans
        self._markers, self._gap = "", "\n" if tight or not spans else "\n\n"

    def _add_code(self, code: str, language: str = "") -> None:
        # Few platforms can show a code block inside a list or a quote, so it always stands at the margin.
        if code.strip():
            self._add([Span(code, "code_block", detail=language)], indented=False)

    def _inline(self, parent: Token, outer: tuple[Style, ...]) -> Iterator[Span]:
        opened: list[Style] = []
        tokens = iter(parent.children or ())
        styles = outer
        for token in tokens:
            if token.tag in _EMPHASIS:
                if token.nesting > 0:
                    opened.append(_EMPHASIS[token.tag])
                else:
                    opened.pop()
                # A heading is bold already, and no style can be doubled.
                heading = bool(outer) and outer[-1] != "quote"
                styles = outer + tuple(s for s in dict.fromkeys(opened[:8]) if not (heading and s == "bold"))
            elif token.type == "link_open":
                label = list(takewhile(lambda inner: inner.type != "link_close", tokens))
                yield from self._link(token, label, styles)
            elif token.type == "image":
                yield from self._link(token, token.children or [], styles)
            elif token.type == "code_inline":
                yield Span(token.content, "code", styles)
            elif token.type == "url":
                yield Span(token.content, "url" if self.can_link(token.content) else "text", styles)
            elif token.tag == "br":
                yield Span("\n", styles=styles)
            else:  # Text that is past the parser's budget still has its addresses in it.
                for span in literal_spans(token.content.replace("\r", "\n"), self.can_link):
                    yield Span(span.text, span.kind, styles)

    def _link(self, token: Token, inner: list[Token], styles: tuple[Style, ...]) -> Iterator[Span]:
        url = str(token.attrs.get("href", token.attrs.get("src")))
        label = " ".join(_words(inner).split())
        linked = self.can_link(url)
        address = Span(url, "url" if linked else "text", styles)
        if not url or (url == f"mailto:{label}" and not linked):
            yield Span(label, styles=styles)
        elif label in ("", url):
            yield address
        elif linked and "://" not in label:  # A label that looks like an address must not hide the real one.
            yield Span(label, "link", styles, url)
        else:
            yield from (Span(f"{label} (", styles=styles), address, Span(")", styles=styles))
        if title := token.attrs.get("title"):
            yield Span(f" ({' '.join(str(title).split())})", styles=styles)

    def _table(self, table: Token, tokens: Iterable[Token]) -> None:
        rows: list[list[list[Span]]] = []
        for token in tokens:
            if token.type == "tr_open":
                rows.append([])
            elif token.type == "inline":
                rows[-1].append(list(self._inline(token, ())))
        source = self._lines[slice(*table.map or (0, 0))]
        if any(len(_CELL_BORDER.split(line.strip("> \t").strip("|"))) > len(rows[0]) for line in source):
            self._add_code("\n".join(source))  # The parser has dropped the cells that have no heading.
        elif self.has_tables and not any("|" in s.text for row in rows for cell in row for s in cell):
            rows.insert(1, [[Span("---", "marker")] for _ in rows[0]])
            self._gap = "\n\n"
            self._add(_pipe_table(rows), indented=False)
        else:
            self._add_code(_aligned([["".join(map(_spelled_out, cell)) for cell in row] for row in rows]))


def _count_up(tokens: list[Token]) -> None:
    """Number the lists that say 1 for every item. Any other numbers mean something, and stay."""
    lists: list[list[Token]] = []
    for token in tokens:
        if token.type == "ordered_list_open":
            lists.append([])
        elif token.type == "list_item_open" and token.info:
            lists[-1].append(token)
        elif token.type == "ordered_list_close":
            items = lists.pop()
            if all(item.info == "1" for item in items):
                for number, item in enumerate(items, 1):
                    item.info = str(number)


def _spelled_out(span: Span) -> str:
    return f"{span.text} ({span.detail})" if span.kind == "link" else span.text


def _words(tokens: list[Token]) -> str:
    """Return a label as plain text, with the addresses of the images in it."""
    return "".join(
        f"{_words(token.children or [])} {token.attrs['src']}"
        if token.type == "image"
        else token.content or " " * (token.tag == "br")
        for token in tokens
    )


def _pipe_table(rows: list[list[list[Span]]]) -> Iterator[Span]:
    for number, row in enumerate(rows):
        yield Span("\n|" if number else "|", "marker")
        for cell in row:
            yield from (Span(" ", "marker"), *cell, Span(" |", "marker"))


def _aligned(rows: list[list[str]]) -> str:
    widths = [min(MAX_CELL_PADDING, max(map(_width, column))) for column in zip(*rows, strict=True)]
    lines = [
        " | ".join(cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        for row in rows
    ]
    lines.insert(1, "-+-".join("-" * width for width in widths))
    return "\n".join(line.rstrip() for line in lines)


def _width(text: str) -> int:
    """Return the columns that `text` takes in a fixed-width font."""
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text if not unicodedata.combining(c))
