"""Showing other people's text in a terminal, where it must stay text."""

import re
import sys

#: Control characters, line separators, bidi overrides and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escaped(text: object) -> str:
    """Return one line, with whatever a terminal would obey spelled out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def escaped_lines(text: str, indent: str = "") -> str:
    """Keep line breaks. An indent stops a later line from passing for one of our own."""
    return f"\n{indent}".join(map(escaped, text.split("\n")))


def print_error(message: str) -> None:
    print(escaped_lines(message), file=sys.stderr)
