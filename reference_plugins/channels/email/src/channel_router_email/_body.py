"""What the sender wrote: the text of a mail, without the history and signature that clients add."""

import itertools
import re
from email.message import EmailMessage
from html.parser import HTMLParser

_SIGNATURE = re.compile(r"^(-- |Sent from my \w+( \w+)?|Get Outlook for \w+( ?<\S+>)?)$", re.MULTILINE)
# Outlook marks no line as quoted, and starts the history with a rule or the parent's headers.
_HISTORY = re.compile(
    r"^(-{3,10} ?Original Message ?-{3,10}$"
    r"|(_{10,}\n+)?\*?(From|Von|De|Da|Van|От|发件人) ?[:：].*\n"
    r"\*?(Sent|Date|Gesendet|Envoyé|Enviado( el)?|Inviato|Verzonden|Отправлено|发送时间)\s?[:：])",
    re.MULTILINE,
)
# "On 4 May 2026, Ada <ada@example.org> wrote:" has a year or an address in every language.
_DATED = re.compile(r"\b20\d\d\b|\d/\d\d?/\d|<\s?\S{1,64}@")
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


def without_signature(text: str) -> str:
    return _SIGNATURE.split(text, maxsplit=1)[0]


def without_history(text: str) -> str:
    """Drop a quote that ends the mail or has an attribution. One between answers is part of what is said."""
    lines = without_signature(_HISTORY.split(text, maxsplit=1)[0]).rstrip().split("\n")
    runs = ["\n".join(run) for _, run in itertools.groupby(lines, lambda line: line.startswith(">"))]
    kept = [""]
    for number, run in enumerate(runs, 1):
        if run.startswith(">"):
            before = _without_attribution(kept[-1])
            if before is not None:
                kept[-1] = before
                continue
            if number == len(runs):
                continue
        kept.append(run)
    return "\n".join(kept)


def _without_attribution(text: str) -> str | None:
    lines = text.rstrip().split("\n")
    if lines[-1].endswith((":", "：")):
        wrapped = len(lines) > 1 and _DATED.search(lines[-2]) and (len(lines) == 2 or not lines[-3].strip())
        if wrapped and len(lines[-2]) + len(lines[-1]) > 70:  # Clients wrap lines at 72 or so.
            return "\n".join(lines[:-2])
        if _DATED.search(lines[-1]):
            return "\n".join(lines[:-1])
    return None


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

    def _cross(self, tag: str, step: int) -> None:
        if tag in self._open:
            self._open[tag] = max(0, self._open[tag] + step)
        if tag in _BLOCKS and self.pieces[-1] != "\n":
            self.pieces.append("\n")
        elif tag == "td" and step < 0:
            self.pieces.append(" ")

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
        starts_quoted_line = self._open["blockquote"] and self.pieces[-1] == "\n"
        self.pieces.append(f"> {text}" if starts_quoted_line else text)
