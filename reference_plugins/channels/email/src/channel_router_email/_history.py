"""Telling what the sender wrote from what they quote or forward, and from their signature."""

import itertools
import re

import attrs

_SIGNATURE = re.compile(r"^(-- |Sent from my \w+( \w+)?|Get Outlook for \w+( ?<\S+>)?)$", re.MULTILINE)
_FROM = r"\*?(?:From|Von|De|Da|Van|От|发件人)\s?[:：]"
_HEADER = r"\*?\w[\w -]{0,20}\s?[:：]"
# Where unmarked words of somebody else begin, which go on to the end of the mail.
_HISTORY = re.compile(
    r"^(?P<rule>-{3,10} ?Original Message ?-{3,10}$"
    r"|(?P<forward>(?i:Begin forwarded message:|-{2,30} ?Forwarded message.{0,200}-)[ \xa0]*$)"
    # The same in any language: a title between dashes, over two headers.
    rf"|-{{3,30}} ?\w[\w ]{{2,40}}-{{3,30}} ?(?=\n{{1,3}}{_HEADER}.*\n{_HEADER}))"
    # Outlook.
    rf"|^(?P<underline>_{{10,}}\n+)?(?P<headers>{_FROM}.*\n"
    r"\*?(Sent|Date|Gesendet|Envoyé|Enviado( el)?|Inviato|Verzonden|Отправлено|发送时间)\s?[:：])"
    # Yahoo.
    r"|^ {0,8}On .{0,60}\b20\d\d\b.{0,200} wrote: ?$(?!\s*>)",
    re.MULTILINE,
)
# "On 4 May 2026, Ada <ada@example.org> wrote:" has a year or an address in every language.
_DATED = re.compile(r"\b20\d\d\b|\d/\d\d?/\d|<\s?\S{1,64}@")
_FROM_LINE = re.compile(rf"^ *{_FROM}\*?(.*)", re.MULTILINE)
_ADDRESS = re.compile(r"[\w.+'-]{1,64}@[A-Za-z0-9.-]{0,252}[A-Za-z0-9]", re.ASCII)


@attrs.frozen
class Body:
    own: str
    #: It starts with a paragraph that names its author, if the client wrote one.
    quoted: str = ""
    #: Both are only the sender's word.
    author: str | None = None
    author_name: str | None = None
    is_forward: bool = False
    #: The quotes stand between answers, and both texts have numbers that show where.
    is_interleaved: bool = False


def split_body(text: str, *, is_reply: bool, is_forward: bool) -> Body:
    """`is_reply` and `is_forward` are what the headers say."""
    unmarked = ""
    marks = (mark for mark in _HISTORY.finditer(text) if is_reply or is_forward or _is_certain(mark))
    if found := next(marks, None):
        start = max(found.start(), found.end("rule"), found.end("underline"))
        text, unmarked = text[: found.start()], text[start:].strip()
        is_forward = is_forward or bool(found["forward"]) or not is_reply
    attribution, answers, quotes = _runs(text)
    if quotes and (found := _HISTORY.match(quotes[0])) and found["forward"]:  # Apple Mail marks all of it.
        is_forward, quotes[0] = True, quotes[0][found.end() :].strip()
    if unmarked.startswith(">"):
        unmarked = _unquoted(unmarked)

    is_interleaved = sum(bool(answer.strip()) for answer in answers) > 1
    if is_interleaved:
        quotes = [f"[quote {number}]\n{quote}" for number, quote in enumerate(quotes, 1)]
        answers[1:] = [f"[quote {number}]\n{answer}" for number, answer in enumerate(answers[1:], 1)]
    quoted = "\n\n".join(filter(None, [attribution, *quotes, unmarked]))
    own = "\n".join(answers).strip()
    author, name = _author(attribution, quoted, has_headers=is_forward or not quotes)
    return Body(own, quoted, author, name, is_forward and bool(quoted), is_interleaved)


def without_older_mail(quoted: str) -> str:
    """Return a `Body.quoted` up to where it quotes an earlier mail in its turn."""
    intro, gap, text = quoted.partition("\n\n")
    kept = [""]
    for is_quote, run in _grouped(text[: found.start()] if (found := _HISTORY.search(text)) else text):
        before, attribution = _split_attribution(kept[-1])
        if is_quote and attribution:
            kept[-1] = before
            break
        kept.append(run)
    return (intro + gap + "\n".join(kept[1:])).strip()


def _is_certain(mark: re.Match[str]) -> bool:
    """In a new mail, `From: Bern` over `Date: Monday` is likelier to be the sender's own."""
    return bool(mark["forward"]) or "@" in (
        mark[0] if mark["headers"] else mark.string[mark.start() : mark.end() + 500]
    )


def _runs(text: str) -> tuple[str, list[str], list[str]]:
    """Return the first quote's attribution, the sender's text before, between and after quotes, and those."""
    attributions, answers, quotes, own = [], [], [], [""]
    for is_quote, run in _grouped(text):
        before, attribution = _split_attribution(own[-1]) if is_quote else ("", "")
        is_python = not attribution and all(line.startswith(">>> ") for line in run.split("\n"))
        if not is_quote or is_python:
            own.append(run)
            continue
        attributions.append(attribution)
        answers.append("\n".join([*own[:-1], before]).strip("\n"))
        quotes.append(_unquoted(run))
        own = [""]
    answers.append("\n".join(own).strip("\n"))
    for number, answer in enumerate(answers):
        if signature := _SIGNATURE.search(answer):
            answers[number:] = [answer[: signature.start()], *[""] * (len(answers) - number - 1)]
            break
    return next(iter(attributions), ""), answers, quotes


def _grouped(text: str) -> list[tuple[bool, str]]:
    runs = itertools.groupby(text.split("\n"), lambda line: line.startswith(">"))
    return [(is_quote, "\n".join(lines)) for is_quote, lines in runs]


def _unquoted(text: str) -> str:
    return re.sub(r"(?m)^> ?", "", text).strip()


def _split_attribution(text: str) -> tuple[str, str]:
    """Return the text without the attribution that ends it, and that, which may be empty."""
    lines = text.rstrip().rsplit("\n", 3)
    if lines[-1].endswith((":", "：")):
        wrapped = len(lines) > 1 and _DATED.search(lines[-2]) and (len(lines) == 2 or not lines[-3].strip())
        if wrapped and len(lines[-2]) + len(lines[-1]) > 70:  # Clients wrap lines at 72 or so.
            return "\n".join(lines[:-2]), " ".join(lines[-2:])
        if _DATED.search(lines[-1]):
            return "\n".join(lines[:-1]), lines[-1]
    return text, ""


def _author(attribution: str, quoted: str, *, has_headers: bool) -> tuple[str | None, str | None]:
    """Return the address and the name that the lines above a quote give."""
    line, name = attribution[:1000], ""
    if not attribution:
        intro = quoted[:1000].partition("\n\n")[0]
        if has_headers and (found := _FROM_LINE.search(intro)):
            line, name = found[1], re.split(r"[<\[]", found[1])[0].strip(' \xa0"')
        else:  # Some clients mark the attribution as quoted too.
            line = _split_attribution(intro.partition("\n")[0])[1]
    addresses = _ADDRESS.findall(line)  # A name, which comes first, can look like one.
    return addresses[-1].lower() if addresses else None, name or None
