"""Private keys in PEM, OpenSSH and PGP armour.

Prose and code name a key's first line too, and a key may be cut short, so a key is its base64 and no more.
A search takes linear time: it goes from a first line to the next line of armour at most.
"""

import re
from collections.abc import Iterator

HEADER = r"(?<!-)-{5,}+BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
#: Characters that may lie between two parts of a key: headers, quotes, a log's prefix or a remark.
MAX_GAP = 400
#: Characters from which base64 can be told from a word, and from a SHA-256 fingerprint.
MIN_PART, MIN_LINE = 16, 48
#: PEM has lines of 64 characters, OpenSSH of 70 and MIME of 76. A diff adds a `+`.
_LINE_WIDTHS = range(64, 78)

_HEADER = re.compile(HEADER)
_ARMOUR = re.compile(r"-----(?:BEGIN|(?P<end>END)) [A-Z0-9 ]{0,40}-----")
#: JSON, HTML and URLs may escape line breaks, `+`, `/` and `=`.
_BREAK = re.compile(r"(?i:\\{1,8}(?-i:[rnt])|\\u000[ad]|&#(?:1[03]|x0?[ad]);|%0[ad]|<br ?/?>)")
_ESCAPE = re.compile(r"\\{1,8}[/+=]|\\u00[23][B-Fb-f]|&#\w{2,4};|%[23][B-Fb-f]")
_BASE64 = rf"(?:[A-Za-z0-9+/]++|(?!{_BREAK.pattern})(?:{_ESCAPE.pattern}))++=*+"
#: Neither a break nor the `+` that joins two strings in code is base64.
_RUN = re.compile(rf"{_BREAK.pattern}|\+\s{{0,80}}+[\"']|(?P<run>{_BASE64})")
_FIELD = re.compile(r"(?:Proc-Type|DEK-Info): \S++|(?:Version|Comment): .*+")
_PROSE = re.compile(r"[A-Za-z]{2}[,.:]? [a-z]{2}|[^\W\x00-\x7f]")
_LINE_END = re.compile(rf"[ \t\r]{{0,8}}(?:\n|\Z|{_BREAK.pattern}|[\"'`](?![\w+/])|\.\.\.|…)")
#: How DER's sequences and OpenSSH's magic word start in base64.
_KEY_START = re.compile(r"\+?(?:MII[A-Za-z]|MIG.AgE|M[C-H].CAQ|b3BlbnNz)")
_PUBLIC_KEY_START = re.compile(r"AAAA(?:B3NzaC1|C3NzaC1|E2VjZHNh)")
_WORD = re.compile(r"(?=[A-Za-z][a-z]{0,3}(?<=[AEIOUaeiouy]))[A-Z]?[a-z]{3,}")
_SHORT_WORD = re.compile(r"[A-Z]?[a-z]*|(?:[A-Z][a-z]{3,})?[A-Z]*\d*")


def private_keys(text: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each key, or of each of its parts if prose lies between them."""
    if "PRIVATE KEY" in text:  # It only saves time.
        for header in _HEADER.finditer(text):
            yield from _read(text, header)[0]


def private_key_tail(text: str) -> int:
    """Return the length of the end of `text` from a first line on, if more of that key may follow."""
    headers = list(_HEADER.finditer(text)) if "PRIVATE KEY" in text else []
    return len(text) - headers[-1].start() if headers and _read(text, headers[-1])[1] else 0


def _read(text: str, header: re.Match[str]) -> tuple[list[tuple[int, int]], bool]:
    """Return the spans of the key that starts with `header`, and whether more text could add to them."""
    armour = _ARMOUR.search(text, header.end())
    spans, (start, end) = [], header.span()
    # Of the last part that was taken: its length, whether it filled its line, and what stood before it.
    width, is_full, margin, breaks = 0, False, "", 1
    is_growing = False
    for found in _RUN.finditer(text, end, armour.start() if armour else len(text)):
        if found.start() - end > MAX_GAP:
            break
        is_growing = found.end() == len(text)
        if not found["run"] or (len(found[0]) < 4 and not is_full):  # Only a last line is that short.
            continue
        run, gap = _ESCAPE.sub("+", found["run"]), _plain(text[end : found.start()])
        is_next_line = width > 0 and gap.count("\n") <= breaks and margin.endswith(_margin(gap))
        if is_full and is_next_line:
            # A last line may be of any length, so only a word that starts a sentence is spared.
            is_word = _SHORT_WORD.fullmatch(run) or (len(run) >= MIN_PART and _has_words(run))
            is_part = not is_word or bool(_LINE_END.match(text, found.end()))
        elif width:
            is_wrapped_alike = len(run) == width and not _PROSE.search(gap)
            is_part = _is_random(run, MIN_PART // 2 if is_wrapped_alike else MIN_PART)
        else:
            shortest = MIN_LINE if any(map(str.isalpha, gap)) else MIN_PART
            is_part = bool(_KEY_START.match(run)) or _is_random(run, shortest)
        if is_part:
            if _PROSE.search(gap) and not is_next_line:
                spans.append((start, end))
                start = found.start()
            is_full = len(run) in _LINE_WIDTHS or len(run) == width
            end, width, margin, breaks = found.end(), len(run), _margin(gap), max(1, gap.count("\n"))
    if width and armour and armour["end"] and armour.start() - end <= MAX_GAP:
        gap = _plain(text[end : armour.start()])
        if margin.endswith(_margin(gap)) or not _PROSE.search(gap):
            end = armour.end()
    is_open = not armour and (is_growing or len(text) - end <= MAX_GAP)
    return [*spans, (start, end)] if width else [], is_open


def _plain(gap: str) -> str:
    """Return the gap with plain line breaks, and without the fields that armour may have."""
    return _FIELD.sub("", _BREAK.sub("\n", re.sub(r"\\{1,8}r|\r", "", gap)))


def _margin(gap: str) -> str:
    """Return what is the same before every line, whatever its number or time."""
    return re.sub(r"[\s\d]+", "", gap)


def _is_random(run: str, shortest: int) -> bool:
    """Tell base64 from a hash, which has one case, and from a path or a name."""
    has_both_cases = run.lower() != run != run.upper()
    return len(run) >= shortest and has_both_cases and not (_has_words(run) or _PUBLIC_KEY_START.match(run))


def _has_words(run: str) -> bool:
    """Little of random base64 is runs of small letters with a vowel."""
    return sum(map(len, _WORD.findall(run))) > 0.6 * len(run.replace("/", ""))
