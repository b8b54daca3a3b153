"""Private keys in PEM, OpenSSH and PGP armour.

Prose and code name a key's first line too, and a key may be cut short, so a key is its base64 and no more.
A search takes linear time: it goes from a first line to the next line of armour at most.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from os.path import commonprefix
from string import ascii_letters, digits

HEADER = r"-----(?<!------)-*+BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
#: Characters that may lie between two parts of a key: headers, quotes, a log's prefix or a remark.
MAX_GAP = 400
#: Characters from which base64 can be told from a word, and from a SHA-256 fingerprint.
MIN_PART, MIN_LINE = 16, 48
#: PEM has lines of 64 characters, OpenSSH of 70 and MIME of 76. A diff adds a `+`.
_LINE_WIDTHS = range(64, 78)

#: How much likelier a pair of characters is in base64 than in text, roughly as a logarithm.
_ODDS = {"aa": -0.8, "aA": 1.9, "a0": 0.7, "Aa": -0.2, "AA": -0.1, "A0": 0.6, "00": -1, "0a": 0.2, "0A": 0.7}
#: The sums at which short groups are a key, a gap is prose, and a key has ended.
_KEY_ODDS, _PROSE_ODDS, _END_ODDS = 10, -4, -30
_KINDS = str.maketrans(ascii_letters + digits + "+/", "a" * 26 + "A" * 26 + "0" * 12)
_ZEROS = str.maketrans(digits, "0" * 10)

_HEADER = re.compile(HEADER)
_ARMOUR = re.compile(r"-----(?:BEGIN|(?P<end>END)) [A-Z0-9 ]{0,40}-----")
#: JSON, HTML and URLs may escape line breaks, `+`, `/` and `=`.
_BREAK = re.compile(r"(?i:\\{1,8}(?-i:[rnt])|\\u000[ad]|&#(?:1[03]|x0?[ad]);|%0[ad]|<br ?/?>)")
_ESCAPE = re.compile(r"\\{1,8}[/+=]|\\u00[23][B-Fb-f]|&#\w{2,4};|%[23][B-Fb-f]")
_BASE64 = rf"(?:[A-Za-z0-9+/]++|(?!{_BREAK.pattern})(?:{_ESCAPE.pattern}))++=*+"
#: Neither a break nor the `+` that joins two strings in code is base64.
_RUN = re.compile(rf"{_BREAK.pattern}|\+\s{{0,80}}+[\"']|(?P<run>{_BASE64})")
_FIELD = re.compile(r"(?:Proc-Type|DEK-Info): \S++|(?:Version|Comment): .*+")
#: Where breaks are still escaped, or are spaces, a field must not take the key with it.
_RUN_OR_FIELD = re.compile(
    r"(?:Proc-Type|DEK-Info): [\w,-]++"
    rf"|(?:Version|Comment): (?:.{{0,80}}?(?=\n|{_BREAK.pattern})|(?:[A-Z]?[a-z]++ ){{0,12}})|{_RUN.pattern}"
)
_PROSE = re.compile(r"[A-Za-z]{2}[,.:]? [a-z]{2}")
_SENTENCE = re.compile(r"[A-Z][a-z]++(?:,? [a-z]{2,}+\b|[.!?:](?!\S))")
_OTHER_SCRIPT = re.compile(r"[^\W\x00-\x7f]")
_LINE_END = re.compile(rf"[ \t\r]{{0,8}}(?:\n|\Z|{_BREAK.pattern}|[\"'`](?![\w+/])|\.\.\.|…)")
#: How DER's sequences and OpenSSH's magic word start in base64.
_KEY_START = re.compile(r"\+?(?:MII[A-Za-z]|MIG.AgE|M[C-H].CAQ|b3BlbnNz)")
_PUBLIC_KEY_START = re.compile(r"AAAA(?:B3NzaC1|C3NzaC1|E2VjZHNh)")
_WORD = re.compile(r"(?=[A-Za-z][a-z]{0,3}(?<=[AEIOUaeiouy]))[A-Z]?[a-z]{3,}")
_SHORT_WORD = re.compile(r"[A-Z]?[a-z]*|(?:[A-Z][a-z]{3,})?[A-Z]*\d*")


def private_keys(text: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each key, or of each part of one that is cut short. Spans may overlap."""
    for header in _HEADER.finditer(text):
        yield from _read(text, header, len(text))[0]


def private_key_tail(text: str) -> int:
    """Return the length of the end of `text` from a first line on, if more of that key may follow."""
    stop = len(text)
    # Holding one key back leaves the one before it at the end.
    for header in reversed(list(_HEADER.finditer(text))):
        if not _read(text, header, stop)[1]:
            break
        stop = header.start()
    return len(text) - stop


def _read(text: str, header: re.Match[str], limit: int) -> tuple[list[tuple[int, int]], bool]:
    """Return the spans of the key that starts with `header`, and whether more text could add to them."""
    armour = _ARMOUR.search(text, header.end(), limit)
    stop = armour.start() if armour else limit
    spans, more_lines = _read_lines(text, header, stop)
    groups_end, more_groups = _read_groups(text, header.end(), stop)
    if groups_end:
        spans.append((header.start(), groups_end))
    if armour and armour["end"]:
        rest = _plain(text[max((end for _, end in spans), default=header.end()) : stop])
        if spans:
            # A sentence may name the last line, and a log's prefix stands before the others too.
            before = rest.rpartition("\n")[2]
            is_whole = not _is_prose(before) or _margin(text[header.end() : stop]).count(_margin(before)) > 1
        else:
            is_whole = _may_be_base64([found["run"] for found, _ in _groups(text, header.end(), stop)])
        if is_whole and (more_lines or more_groups):
            return [(header.start(), armour.end())], False
    return spans, not armour and (more_lines or more_groups)


def _read_lines(text: str, header: re.Match[str], stop: int) -> tuple[list[tuple[int, int]], bool]:
    """Return the spans of a key in lines, and whether the key may go on at `stop`."""
    spans, (start, end) = [], header.span()
    # Of the last part that was taken: its length, whether it filled its line, and what stood before it.
    width, is_full, margin, breaks = 0, False, "", 1
    is_growing = False
    for found in _RUN.finditer(text, end, stop):
        if found.start() - end > MAX_GAP:
            break
        is_growing = found.end() == stop
        if not found["run"] or (len(found[0]) < 4 and not is_full):  # Only a last line is that short.
            continue
        run, gap = _ESCAPE.sub("+", found["run"]), _plain(text[end : found.start()])
        is_next_line = width > 0 and gap.count("\n") <= breaks and margin.endswith(_margin(gap))
        if is_full and is_next_line:
            # A last line may be of any length, so only a word that starts a sentence is spared.
            is_word = _SHORT_WORD.fullmatch(run) or (len(run) >= MIN_PART and _has_words(run))
            is_part = not is_word or bool(_LINE_END.match(text, found.end()))
        elif width:
            is_wrapped_alike = len(run) == width and not _is_prose(gap)
            is_part = _is_random(run, MIN_PART // 2 if is_wrapped_alike else MIN_PART)
        else:
            shortest = MIN_LINE if any(map(str.isalpha, gap)) else MIN_PART
            is_part = bool(_KEY_START.match(run)) or _is_random(run, shortest)
        if is_part:
            if not is_next_line and _is_prose(gap):
                spans.append((start, end))
                start = found.start()
            is_full = len(run) in _LINE_WIDTHS or len(run) == width
            end, width, margin, breaks = found.end(), len(run), _margin(gap), max(1, gap.count("\n"))
    return [*spans, (start, end)] if width else [], is_growing or stop - end <= MAX_GAP


def _read_groups(text: str, start: int, stop: int) -> tuple[int, bool]:
    """Return the end of a key in groups too short to judge alone, or 0, and whether it may go on at `stop`.

    The groups are judged together. The key goes on while they are laid out alike, or the odds get better.
    """
    end, odds, best, first, last, before = 0, 0.0, 0.0, "", "", ""
    gaps, changes_of_width, widest, is_unbroken = set(), 0, 0, True
    for found, gap in _groups(text, start, stop):
        run = _ESCAPE.sub("+", found["run"])
        if _OTHER_SCRIPT.search(gap):
            return end, False
        gain = _KEY_ODDS if _is_random(run, MIN_PART) else _odds(before[-1:] + run)
        if len(run) >= MIN_PART and not _is_random(run, MIN_PART):  # A hash is no sign of a key.
            gain = min(gain, 0)
        if gain >= _KEY_ODDS and (odds < best + _PROSE_ODDS or ":" in gap):  # It may be a fingerprint.
            is_unbroken = False
            continue
        odds, first, last = odds + gain, (first + run)[:MIN_PART], (last + run)[-2 * MIN_PART :]
        if "\n" in gap and _SENTENCE.match(text, found.start()):
            is_part = False
        elif not end:
            is_part = (odds >= _KEY_ODDS and _has_both_cases(last)) or bool(_KEY_START.match(first))
        elif odds > best - _PROSE_ODDS and _has_both_cases(last):
            is_part = True
        elif not is_unbroken or gap not in gaps or (widest >= MIN_LINE and changes_of_width < 2):
            is_part = False
        else:
            # Among uneven groups, a single word is chance.
            is_word = _SHORT_WORD.fullmatch(run) and (
                changes_of_width < 2 or _PROSE.match(text, found.end() - 2)
            )
            is_part = not is_word or len(run) == len(before) or bool(_LINE_END.match(text, found.end()))
        if is_part or not end:
            gaps.add(gap)
            changes_of_width += len(before) not in (0, len(run))
            widest = max(widest, len(run))
        if is_part:
            end, best = found.end(), odds
        if odds < best + _END_ODDS:
            return end, False
        before, is_unbroken, start = run, is_part, found.end()
    return end, not _OTHER_SCRIPT.search(text, start, stop)


def _groups(text: str, start: int, stop: int) -> Iterator[tuple[re.Match[str], str]]:
    """Yield each run of base64 and the gap before it, without fields and a log's prefix."""
    lines = text[start : min(stop, start + MAX_GAP)].translate(_ZEROS).split("\n")[1:3]
    prefix = commonprefix(lines).rstrip(ascii_letters + "0+/") if len(lines) == 2 else ""  # noqa: RUF071
    gap = ""
    for found in _RUN_OR_FIELD.finditer(text, start, stop):
        gap += text[start : found.start()]
        line = text.rfind("\n", start, found.start()) + 1
        if line and prefix and text[line : line + len(prefix)].translate(_ZEROS) == prefix:
            gap, start = "\n", line + len(prefix)
        if found.end() > start:
            if found["run"]:
                yield found, gap
            gap, start = "" if found["run"] else gap[-MAX_GAP:], found.end()


def _may_be_base64(runs: list[str]) -> bool:
    """Between a first and a last line, it is enough not to look like text."""
    body = "".join(runs)
    words = [run for run in runs if len(run) >= MIN_PART or (len(run) > 1 and _SHORT_WORD.fullmatch(run))]
    written = sum(len(word) for word in words if not _is_random(word, MIN_PART))
    is_mixed = _has_both_cases(body) and written < 0.8 * len(body)
    return len(body) >= 2 * MIN_PART and is_mixed and _odds(body) > 0


def _odds(run: str) -> float:
    return sum(_ODDS.get(first + second, 0) for first, second in pairwise(run.translate(_KINDS)))


def _is_prose(gap: str) -> bool:
    """A few groups of base64 may look like words too."""
    return bool(
        _OTHER_SCRIPT.search(gap) or (_PROSE.search(gap) and _odds("".join(_RUN.findall(gap))) < _PROSE_ODDS)
    )


def _plain(gap: str) -> str:
    """Return the gap with plain line breaks, and without the fields that armour may have."""
    return _FIELD.sub("", _BREAK.sub("\n", re.sub(r"\\{1,8}r|\r", "", gap)))


def _margin(gap: str) -> str:
    """Return what is the same before every line, whatever its number or time."""
    return re.sub(r"[\s\d]+", "", gap)


def _is_random(run: str, shortest: int) -> bool:
    """Tell base64 from a hash, which has one case, and from a path or a name."""
    return (
        len(run) >= shortest
        and _has_both_cases(run)
        and not (_has_words(run) or _PUBLIC_KEY_START.match(run))
    )


def _has_both_cases(run: str) -> bool:
    return run.lower() != run != run.upper()


def _has_words(run: str) -> bool:
    """Little of random base64 is runs of small letters with a vowel."""
    return sum(map(len, _WORD.findall(run))) > 0.6 * len(run.replace("/", ""))
