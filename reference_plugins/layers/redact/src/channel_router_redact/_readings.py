"""What a reader may see of Markdown, which depends on the channel that renders it."""

import html
from collections import defaultdict

import regex

from channel_sdk import Host

_PUNCTUATION = r"[!-/:-@\[-`{-~]"
_ENTITY = r"(?P<entity>&\#?[A-Za-z0-9]{1,32};)"
_ADDRESS = r"\((?:[^()\[\]]++|\([^()\[\]]*+(?:\)|\Z))*+(?:\)|\Z)"
_UNSEEN = r"[\p{Default_Ignorable_Code_Point}\x00-\x08\x0b-\x1f\x7f-\x9f]"

_ESCAPES = regex.compile(rf"\\(?P<escaped>{_PUNCTUATION})|{_ENTITY}")
_ESCAPES_AND_STYLES = regex.compile(rf"{_ESCAPES.pattern}|\]{_ADDRESS}|[*`~\[\]]")
_INVISIBLE = regex.compile(f"{_UNSEEN}+")
_OPEN_ESCAPE = regex.compile(r"(?r)(?:\\|&#?[A-Za-z0-9]{0,32})\Z")
#: What may be shown as it is, or may vanish. An entity may become its character instead.
_MARKUP = regex.compile(
    rf"""
      (?![A-Za-z0-9]) (?:  # It only saves time.
      [*`~\[\]<>] | \\(?={_PUNCTUATION}|\n) | !(?=\[|\Z) | {_ENTITY} | {_UNSEEN}
    | (?<![A-Za-z0-9])_ | _(?![A-Za-z0-9])
    | (?<=`)[ ] | [ ](?=`|\Z)
    | (?<=\]){_ADDRESS} )
    """,
    regex.VERBOSE,
)


def readings(markdown: str) -> set[str]:
    """Return the text as written, with escapes and entities resolved, and without inline styles as well.

    That is enough for a key of a known format, which has no markup of its own.
    """
    resolved = (pattern.sub(_resolve, markdown) for pattern in (_ESCAPES, _ESCAPES_AND_STYLES))
    return {markdown, *(_INVISIBLE.sub("", text) for text in resolved)}


def find_configured(markdown: str, host: Host) -> tuple[bool, int]:
    """Return whether any reading shows a configured secret, and the longest start of one that any ends in.

    Such a secret may hold what looks like markup, so each piece of markup is read both ways. Of a reading,
    only the end that starts a secret is kept. Most readings are then the same, and the time is linear.
    """
    is_shown = False
    known: dict[str, str] = {}

    def end_of(text: str) -> str:
        nonlocal is_shown
        if text not in known:
            is_shown = is_shown or host.redact(text) != text
            known[text] = text[len(text) - host.redactable_tail(text) :]
        return known[text]

    # The ends of the readings, by the position that they have reached.
    reached: defaultdict[int, set[str]] = defaultdict(set, {0: {""}})

    def read_to(stop: int) -> set[str]:
        starts = [start for start in reached if start <= stop]
        return {end_of(end + markdown[start:stop]) for start in starts for end in reached.pop(start)}

    for found in _MARKUP.finditer(markdown, overlapped=True):
        resolved = _INVISIBLE.sub("", html.unescape(found[0])) if found["entity"] else ""
        for end in read_to(found.start()):
            reached[found.start() + 1].add(end_of(end + found[0][0]))
            reached[found.end()].add(end_of(end + resolved))
    tail = max(map(len, read_to(len(markdown))))
    return is_shown, tail


def open_escape_tail(markdown: str) -> int:
    """Return the length of an unfinished escape or entity at the end, which may yet become any character."""
    found = _OPEN_ESCAPE.match(markdown)
    return len(found[0]) if found else 0


def _resolve(found: regex.Match[str]) -> str:
    return found["escaped"] or html.unescape(found["entity"] or "")
