"""For platforms that have no markup."""

from collections.abc import Callable
from typing import Literal

import attrs
from attrs.validators import in_

from channel_sdk._markup import LengthUnit, Piece
from channel_sdk.rendering._dialect import Dialect
from channel_sdk.rendering._spans import Span


@attrs.frozen
class PlainText(Dialect):
    """Markdown without its markers, and with each link's address after its label.

    Args:
        lines: "keep" leaves line breaks. "separate" gives each line that is not blank its own piece, as IRC
            needs. "join" turns line breaks into spaces, as Twitch needs.
        defuse: Changes each piece's text before it is measured, for instance to remove control bytes.
    """

    lines: Literal["keep", "separate", "join"] = attrs.field(
        default="keep", validator=in_(("keep", "separate", "join"))
    )
    defuse: Callable[[str], str] | None = None

    def finish(self, inner: str) -> str:
        return self.defuse(inner) if self.defuse else inner

    def _pieces(self, spans: list[Span], max_length: int, unit: LengthUnit) -> list[Piece]:
        texts = [self._write(spans)]
        if self.lines != "keep":
            texts = [line for line in texts[0].splitlines() if line.strip()]
        if self.lines == "join":
            texts = [" ".join(line.strip() for line in texts)]
        return [piece for text in texts for piece in Dialect._pieces(self, [Span(text)], max_length, unit)]
