"""What a reader may see of Markdown, which depends on the channel that renders it."""

import html

import regex

_ESCAPE = r"\\(?P<escaped>[!-/:-@\[-`{-~])|(?P<entity>&#?[A-Za-z0-9]{1,32};)"
_ESCAPES = regex.compile(_ESCAPE)
_ESCAPES_AND_STYLES = regex.compile(_ESCAPE + r"|\]\([^()\[\]]*+(?:\)|\Z)|[*`~\[\]]")
_INVISIBLE = regex.compile(r"[\p{Default_Ignorable_Code_Point}\x00-\x08\x0b-\x1f\x7f-\x9f]+")
_OPEN_ESCAPE = regex.compile(r"(?r)(?:\\|&#?[A-Za-z0-9]{0,32})\Z")


def readings(markdown: str) -> set[str]:
    """Return the text as written, with escapes and entities resolved, and without inline styles as well."""
    resolved = (pattern.sub(_resolve, markdown) for pattern in (_ESCAPES, _ESCAPES_AND_STYLES))
    return {markdown, *(_INVISIBLE.sub("", text) for text in resolved)}


def open_escape_tail(markdown: str) -> int:
    """Return the length of an unfinished escape or entity at the end, which may yet become any character."""
    found = _OPEN_ESCAPE.match(markdown)
    return len(found[0]) if found else 0


def _resolve(found: regex.Match[str]) -> str:
    return found["escaped"] or html.unescape(found["entity"] or "")
