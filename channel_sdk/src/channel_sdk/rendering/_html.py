"""The dialects that are subsets of HTML."""

import html
import re
from urllib.parse import urlsplit

from channel_sdk._markup import LengthUnit, Piece
from channel_sdk.rendering._dialect import ZERO_WIDTH_SPACE, Dialect
from channel_sdk.rendering._edges import with_ended_urls
from channel_sdk.rendering._spans import Span

#: Entities in one Telegram message. Later ones are ignored, and a link among them would lose its address.
MAX_TELEGRAM_ENTITIES = 100

_HANDLE = re.compile(r"(?<![A-Za-z0-9/])@(?=[A-Za-z0-9_])")
_HOST = re.compile(r"(?:[\w.~!$&'()*+,;=-]|[^\x00-\x7f])+")
_ROOM = re.compile(r"@(?=room(?![a-z0-9]))", re.IGNORECASE)
_COLLAPSING_SPACE = re.compile(r"(?<=[\n ]) ")
_BREAKS_AT_A_BLOCK = re.compile(
    r"(?:<br>){1,2}(?=<(?:pre|blockquote|h\d)>)|(</(?:pre|blockquote|h\d)>)(?:<br>)+"
)


def _escape(text: str) -> str:
    return html.escape(text, quote=False)


class _Html(Dialect):
    link_prefixes: tuple[str, ...] = ("http://", "https://", "mailto:")

    def bold(self, inner: str) -> str:
        return f"<b>{inner}</b>"

    def italic(self, inner: str) -> str:
        return f"<i>{inner}</i>"

    def strike(self, inner: str) -> str:
        return f"<s>{inner}</s>"

    def quote(self, inner: str) -> str:
        return f"<blockquote>{inner}</blockquote>"

    def code(self, text: str) -> str:
        return f"<code>{_escape(text)}</code>"

    def code_block(self, text: str, language: str) -> str:
        attribute = f' class="language-{language}"' if language else ""
        return f"<pre><code{attribute}>{_escape(text)}</code></pre>"

    def link(self, text: str, url: str) -> str:
        label = self.url(url) if text == url else self.escape(text)
        return f'<a href="{_escape(url)}">{label}</a>'  # The parser has encoded any quote.

    def url(self, url: str) -> str:
        return _escape(url)  # Clients find addresses by themselves.

    def _adjusted(self, spans: list[Span]) -> list[Span]:
        return with_ended_urls(spans)


class TelegramHtml(_Html):
    """For `parse_mode="HTML"`. A piece has at most 100 entities, since Telegram ignores the rest.

    Headings are bold, and `@name` is broken. A mailto address, or a host without a dot, is not made a link.
    """

    link_prefixes = ("http://", "https://")  # Telegram reads mailto:a@example.org as a site, example.org.

    def escape(self, text: str) -> str:
        return _HANDLE.sub(f"@{ZERO_WIDTH_SPACE}", _escape(text))

    def _accepts_url(self, url: str) -> bool:
        """Telegram silently drops a link whose address it rejects, such as a host with no dot."""
        try:
            parts = urlsplit(url)
            host, port = parts.hostname or "", parts.port
        except ValueError:
            return False
        is_name = "." in host and host != "." and bool(_HOST.fullmatch(host))
        port_is_valid = port != 0 and not parts.netloc.endswith(":")
        return super()._accepts_url(url) and port_is_valid and (is_name or ":" in host)

    def _fits(self, piece: Piece, max_length: int, unit: LengthUnit) -> bool:
        return piece.text.count("</") <= MAX_TELEGRAM_ENTITIES and super()._fits(piece, max_length, unit)


class _MatrixBody(Dialect):
    def escape(self, text: str) -> str:
        return _ROOM.sub(f"@{ZERO_WIDTH_SPACE}", text)

    def code(self, text: str) -> str:
        return text

    def code_block(self, text: str, language: str) -> str:
        return text

    def url(self, url: str) -> str:
        return url


class MatrixHtml(_Html):
    """A piece's `text` is the `formatted_body` and its `plain_text` the `body`. Each fits the limit.

    Headings have six levels, and `@room` is broken.
    """

    _body = _MatrixBody()

    def escape(self, text: str) -> str:
        return _COLLAPSING_SPACE.sub("\u00a0", _escape(self._body.escape(text))).replace("\n", "<br>")

    def heading(self, inner: str, level: int) -> str:
        return f"<h{level}>{inner}</h{level}>"

    def finish(self, inner: str) -> str:
        return _BREAKS_AT_A_BLOCK.sub(r"\1", inner)

    def _leaf(self, span: Span) -> str:
        return span.text.replace("  ", "\u00a0\u00a0") if span.kind == "marker" else super()._leaf(span)

    def _piece(self, spans: list[Span]) -> Piece:
        return Piece(super()._piece(spans).text, self._body._write(spans))
