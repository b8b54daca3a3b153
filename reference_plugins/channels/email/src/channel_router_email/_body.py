"""The body of a mail, as plain text."""

import re
from email.message import EmailMessage
from html.parser import HTMLParser

#: Levels of `blockquote` that are told apart.
MAX_QUOTE_DEPTH = 10

_BLOCKS = frozenset({"p", "div", "li", "tr", "pre", "hr", "blockquote", "h1", "h2", "h3", "h4", "h5", "h6"})
_UNSEEN = frozenset({"script", "style", "title"})


def body_text(mail: EmailMessage) -> str:
    part = mail.get_body(("plain", "html"))
    if part is None:
        return ""
    text: str = part.get_content().replace("\r\n", "\n")
    if part.get_content_subtype() == "html":
        parser = _HtmlText()
        parser.feed(text)
        parser.close()
        return "".join(parser.pieces)
    return text


class _HtmlText(HTMLParser):
    """Writes HTML as a mail client writes its plain twin, with `>` before quoted lines."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces = ["\n"]
        self._open = dict.fromkeys([*_UNSEEN, "blockquote", "pre"], 0)

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag == "br":
            self._write("")
            self.pieces.append("\n")
        self._cross(tag, 1)

    def handle_endtag(self, tag: str) -> None:
        self._cross(tag, -1)
        if tag == "blockquote" and not self._open[tag]:  # The next one may be somebody else's.
            self.pieces.append("\n")

    def _cross(self, tag: str, step: int) -> None:
        if tag in self._open:
            self._open[tag] = max(0, self._open[tag] + step)
        if tag in _BLOCKS and self.pieces[-1] != "\n":
            self.pieces.append("\n")
        elif tag == "td" and step < 0:
            self._write(" ")

    def handle_data(self, data: str) -> None:
        if any(self._open[tag] for tag in _UNSEEN):
            return
        if self._open["pre"]:
            for line in data.splitlines(keepends=True):
                self._write(line.rstrip("\n"))
                self.pieces += "\n" * line.endswith("\n")
        elif text := re.sub(r"\s+", " ", data.lstrip() if self.pieces[-1] == "\n" else data):
            self._write(text)

    def _write(self, text: str) -> None:
        depth = min(self._open["blockquote"], MAX_QUOTE_DEPTH) if self.pieces[-1] == "\n" else 0
        self.pieces.append("> " * depth + text)
