"""Telling what the sender wrote from what they quote or forward, and from their signature."""

import itertools
import re

import attrs

_SIGNATURE = re.compile(
    r"^(-- $(?s:.*)|Sent from my \w+( \w+)?$|Get Outlook for \w+( ?[<(]\S+[>)])?$)", re.MULTILINE
)
_FROM = r"\*?(?:From|Von|De|Da|Van|От|发件人)\s?[:：]"
_HEADER = r"\*?\w[\w -]{0,20}\s?[:：]"
_HEADERS = re.compile(rf"\s*(?:{_HEADER}.*\n){{0,10}}")
# Where unmarked words of somebody else may begin, which go on to the end of the mail.
_MARK = re.compile(
    r"^(?P<rule>-{3,10} ?Original Message ?-{3,10}$"
    r"|(?P<forward>(?i:Begin forwarded message:|-{2,30} ?Forwarded message.{0,200}-)[ \xa0]*$)"
    # The same in any language: a title between dashes, over two headers.
    rf"|(?P<title>-{{3,30}} ?\w[\w ]{{2,40}}-{{3,30}} ?\n)(?=\n{{0,2}}{_HEADER}.*\n{_HEADER}))"
    # Outlook, and then Outlook in any language: an address over a date.
    rf"|^(?P<underline>_{{10,}}\n+)?(?:{_FROM}.*\n"
    r"\*?(Sent|(?P<date>Date)|Gesendet|Envoyé|Enviado( el)?|Inviato|Verzonden|Отправлено|发送时间)\s?[:：]"
    rf"|(?P<foreign>{_HEADER}[^@\n]{{0,200}}@.{{0,200}}\n(?={_HEADER}.{{0,60}}\b20\d\d\b)))"
    r"|^(?P<yahoo> {0,8}On .{0,60}\b20\d\d\b[^@\n]{0,200}@.{0,200} wrote: ?$)(?!\s*>)",
    re.MULTILINE,
)
_DATE = re.compile(r"\b20\d\d\b|\d/\d\d?/\d")
_BRACKETED_ADDRESS = re.compile(r"[<\[]\s?\S{1,72}@")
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
    #: `quoted` is one passage under a client's attribution, so it can be the mail that is answered.
    is_history: bool = False


def split_body(text: str, *, is_reply: bool, is_forward: bool) -> Body:
    """`is_reply` and `is_forward` are what the headers say. The result is a forward only if it has a mark."""
    unmarked, has_mark = "", False
    if found := _find_mark(text, is_reply=is_reply, is_forward=is_forward):
        start = max(found.start(), found.end("rule"), found.end("underline"))
        text, unmarked = text[: found.start()], (found["title"] or "") + text[start:].strip()
        has_mark = bool(found["forward"] or ((is_forward or not is_reply) and not found["yahoo"]))
    attribution, answers, quotes = _runs(text)
    is_history = sum(map(bool, [*quotes, unmarked])) == 1
    if is_reply and not (quotes or unmarked):  # Only the headers suggest that a `>` is a quote.
        attribution, answers, quotes = _runs(text, needs_author=False)
    if quotes and (found := _MARK.match(quotes[0])) and found["forward"]:  # Apple Mail marks all of it.
        has_mark, quotes[0] = True, quotes[0][found.end() :].strip()
    has_mark |= bool(is_forward and quotes and not attribution and _has_from_header(quotes[0]))
    if unmarked.startswith(">"):
        unmarked = _unquoted(unmarked)

    if sum(bool(answer.strip()) for answer in answers) > 1:  # Numbers show what answers what.
        quotes = [f"[quote {number}]\n{quote}" for number, quote in enumerate(quotes, 1)]
        answers[1:] = [f"[quote {number}]\n{answer}" for number, answer in enumerate(answers[1:], 1)]
        is_history = False
    quoted = "\n\n".join(filter(None, [attribution, *quotes, unmarked]))
    author, name = _author(attribution, quoted, has_headers=has_mark or not quotes)
    return Body("\n".join(answers).strip(), quoted, author, name, has_mark and bool(quoted), is_history)


def without_older_mail(quoted: str) -> str:
    """Return a `Body.quoted` up to where it quotes an earlier mail in its turn."""
    intro, gap, text = quoted.partition("\n\n")
    kept = [""]
    for is_quote, run in _grouped(text[: found.start()] if (found := _find_mark(text)) else text):
        before, attribution = _split_attribution(kept[-1])
        if is_quote and attribution:
            kept[-1] = before
            break
        kept.append(run)
    return (intro + gap + "\n".join(kept[1:])).strip()


def headers_at(text: str, start: int) -> str:
    found = _HEADERS.match(text[start : start + 1000] + "\n")
    return found[0].strip() if found else ""


def _find_mark(text: str, *, is_reply: bool = True, is_forward: bool = False) -> re.Match[str] | None:
    """People write `--- Order ---`, or `From: Bern` over `Date: Monday`, so most marks need more proof."""
    for mark in _MARK.finditer(text):
        headers = headers_at(text, max(mark.start(), mark.end("rule"), mark.end("underline")))
        if mark["foreign"]:
            is_real = is_forward
        elif mark["title"]:
            is_real = (is_reply or is_forward) and bool(_BRACKETED_ADDRESS.search(headers))
        else:
            is_clients = bool(
                mark["rule"] or mark["underline"] or (headers.count("\n") > 2 and not mark["date"])
            )
            is_real = is_forward or (is_reply and is_clients)
        if is_real or mark["forward"] or mark["yahoo"] or (_has_from_header(headers) and not mark["foreign"]):
            return mark
    return None


def _has_from_header(text: str) -> bool:
    return any("@" in sender for sender in _FROM_LINE.findall(text[:1000]))


def _runs(text: str, *, needs_author: bool = True) -> tuple[str, list[str], list[str]]:
    """Return the first quote's attribution, the sender's text before, between and after quotes, and those.

    People also put `>` before what they paste, so quotes begin where an author is named.
    """
    first, answers, quotes, own = "", list[str](), list[str](), [""]
    for is_quote, run in _grouped(text):
        if not is_quote:
            own.append(run)
            continue
        before, attribution = _split_attribution(own[-1])
        quote = _unquoted(run)
        lines = quote.split("\n", 3)
        if not (attribution or quotes):  # Some clients mark the attribution as quoted too.
            for count in (1, 2):
                if (inner := _split_attribution("\n".join(lines[:count])))[1] and not inner[0]:
                    attribution, quote = inner[1], "\n".join(lines[count:]).strip()
                    break
        is_forward = (mark := _MARK.match(quote)) and mark["forward"]
        has_author = attribution or is_forward or _has_from_header("\n".join(lines[:3]))
        is_python = all(line.startswith(">>> ") for line in run.split("\n"))
        if not (has_author or ((quotes or not needs_author) and not is_python)):
            own.append(run)
            continue
        answers.append("\n".join([*own[:-1], before]))
        first, own = first if quotes else attribution, [""]
        quotes.append(f"{attribution}\n{quote}".strip() if quotes else quote)
    return first, [_SIGNATURE.sub("", answer).strip("\n") for answer in [*answers, "\n".join(own)]], quotes


def _grouped(text: str) -> list[tuple[bool, str]]:
    runs = itertools.groupby(text.split("\n"), lambda line: line.startswith(">"))
    return [(is_quote, "\n".join(lines)) for is_quote, lines in runs]


def _unquoted(text: str) -> str:
    return re.sub(r"(?m)^> ?", "", text).strip()


def _split_attribution(text: str) -> tuple[str, str]:
    """Return the text without the attribution that ends it, and that, which may be empty."""
    lines = text.rstrip().rsplit("\n", 3)
    if not lines[-1].endswith((":", "：")):
        return text, ""
    starts_above = len(lines) > 1 and _DATE.search(lines[-2]) and (len(lines) == 2 or not lines[-3].strip())
    # Clients wrap lines at 72 or so.
    count = 2 if starts_above and not _DATE.search(lines[-1]) and len(lines[-2] + lines[-1]) > 70 else 1
    line = " ".join(lines[-count:])
    # Unlike "The log of May 2026:", a client's line has an address or a time, in every language.
    is_clients = _BRACKETED_ADDRESS.search(line) or (
        _DATE.search(line) and re.search(r"@|\d[:.h]\d\d|wrote", line)
    )
    return ("\n".join(lines[:-count]), line) if is_clients else (text, "")


def _author(attribution: str, quoted: str, *, has_headers: bool) -> tuple[str | None, str | None]:
    """Return the address and the name that the lines above a quote give."""
    line, name = attribution[:1000], ""
    if not attribution:
        intro = quoted[:1000].partition("\n\n")[0]
        if has_headers and (found := _FROM_LINE.search(intro)):
            line, name = found[1], re.split(r"[<\[]", found[1])[0].strip(' \xa0"')
        else:  # Unmarked history starts with its attribution.
            line = _split_attribution(intro.partition("\n")[0])[1]
    addresses = _ADDRESS.findall(line)  # A name, which comes first, can look like one.
    return addresses[-1].lower() if addresses else None, name or None
