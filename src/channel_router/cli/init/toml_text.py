"""Keys, values and comments for a TOML file. Each stays on its lines, with nothing that a terminal obeys."""

import re
import textwrap
from collections.abc import Mapping, Set
from datetime import datetime
from enum import Enum
from pathlib import PurePath

from channel_router.cli.terminal import escaped

_ESCAPES = {'"': r"\"", "\\": r"\\", "\n": r"\n", "\t": r"\t"}


def comment(text: str) -> list[str]:
    lines = textwrap.wrap(escaped(text), 108, break_long_words=False, break_on_hyphens=False)
    return [f"# {line}" for line in lines]


def key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _quoted(name)


def value(given: object) -> str:
    """Return what the router reads as `given`. Raises `ValueError` if there is none, as for a secret."""
    if isinstance(given, Enum):
        return value(given.value)
    if isinstance(given, bool | int | float):
        return str(given).lower()
    if isinstance(given, datetime):
        return given.isoformat()
    if isinstance(given, str | PurePath):
        return _quoted(re.sub(r"\$\{[A-Za-z_]\w*\}", r"$\g<0>", str(given)))  # or it would be a variable
    if isinstance(given, list | tuple | Set):
        items = sorted(map(value, given)) if isinstance(given, Set) else map(value, given)
        return f"[{', '.join(items)}]"
    if isinstance(given, Mapping):
        pairs = ", ".join(f"{key(str(name))} = {value(item)}" for name, item in given.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    raise ValueError(f"TOML has no {type(given).__name__}")


def _quoted(text: str) -> str:
    text.encode()  # raises for a lone surrogate, which TOML has no escape for
    return '"' + "".join(_ESCAPES.get(c) or (c if c.isprintable() else _escape(ord(c))) for c in text) + '"'


def _escape(code: int) -> str:
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"
