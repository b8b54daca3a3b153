"""Dialects."""

from typing import Literal, Protocol, TypeAlias

import attrs

#: What a platform counts: code points, UTF-16 code units or UTF-8 bytes.
LengthUnit: TypeAlias = Literal["codepoints", "utf16", "utf8"]


@attrs.frozen
class Piece:
    """The `text` of one message of a reply. A dialect may add it without markup, as `plain_text`."""

    text: str
    plain_text: str | None = None


class Markup(Protocol):
    """A platform's dialect. `channel_sdk.rendering` has the usual ones, and a base for new ones.

    Every piece is valid alone, is not blank, pings nobody, and fits `max_length` after escaping.
    """

    def render(self, markdown: str, max_length: int, unit: LengthUnit) -> list[Piece]:
        """Turn an agent's Markdown into pieces."""

    def render_literal(self, text: str, max_length: int, unit: LengthUnit) -> list[Piece]:
        """Turn text into pieces that show every character of it: notices and questions go this way."""
