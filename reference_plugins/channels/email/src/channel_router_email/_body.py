"""The body of a mail, as plain text."""

import re
from email.message import EmailMessage
from html.parser import HTMLParser
from typing import cast

from channel_router_email._charsets import decode
from channel_router_email._parts import is_file

#: Levels of `blockquote` that are told apart.
MAX_QUOTE_DEPTH = 10

_BLOCKS = frozenset({"p", "div", "li", "tr", "pre", "hr", "blockquote", "h1", "h2", "h3", "h4", "h5", "h6"})
_UNSEEN = frozenset({"script", "style", "title"})
_LINK = re.compile(r"(?i)(?:https?://|ftp://|mailto:)(\S+)")


def body_text(mail: EmailMessage) -> str:
    # Some clients give the only text a file name.
    parts = _inline_texts(mail) or filter(None, [mail.get_body(("plain", "html"))])
    return "\n".join(_text(cast(EmailMessage, part)) for part in parts)


def _inline_texts(part: EmailMessage) -> list[EmailMessage]:
    if part.get_content_maintype() != "multipart":
        return [] if is_file(part) or not _content(part).strip() else [part]
    if part.is_attachment():
        return []
    children = [texts for child in part.iter_parts() if (texts := _inline_texts(cast(EmailMessage, child)))]
    if part.get_content_subtype() == "alternative":
        children.sort(key=lambda texts: {"plain": 0, "html": 1}.get(texts[0].get_content_subtype(), 2))
    if part.get_content_subtype() in ("alternative", "related"):  # The rest repeat the first, or style it.
        del children[1:]
    return [text for texts in children for text in texts]


def _content(part: EmailMessage) -> str:
    return decode(cast(bytes, part.get_payload(decode=True)), part.get_content_charset())


def _text(part: EmailMessage) -> str:
    text = _content(part).replace("\r\n", "\n")
    if part.get_content_subtype() != "html":
        return text
    parser = _HtmlText()
    parser.feed(text)
    parser.close()
    return "".join(parser.pieces)


class _HtmlText(HTMLParser):
    """Writes HTML as a mail client writes its plain twin, with `>` before quoted lines."""

    def __init__(self) -> None:
        super().__init__()
        self.pieces = ["\n"]
        self._open = dict.fromkeys([*_UNSEEN, "blockquote", "pre"], 0)
        #: The open link's address, and where its text starts in `pieces`.
        self._href, self._link_start = "", 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a":
            self._end_link()
            self._href, self._link_start = dict(attrs).get("href") or "", len(self.pieces)
        if tag == "br":
            self._write("")
            self.pieces.append("\n")
        self._cross(tag, 1)

    def handle_endtag(self, tag: str) -> None:
        if tag in ("a", "blockquote"):  # A quoted link's address is no word of the sender's.
            self._end_link()
        self._cross(tag, -1)
        if tag == "blockquote" and not self._open[tag]:  # The next one may be somebody else's.
            self.pieces.append("\n")

    def _end_link(self) -> None:
        if link := _LINK.fullmatch("%20".join(self._href.split())):
            shown = "".join(self.pieces[self._link_start :]).strip("> \n/")
            if shown not in (link[0].rstrip("/"), link[1].rstrip("/")):
                self.handle_data(f" ({link[0]})")
        self._href = ""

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
