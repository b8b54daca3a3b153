"""Splitting a question so that nothing is lost between two pieces: `rm a b` must not read as `rm ab`."""

from bisect import bisect_left
from collections.abc import Callable

from channel_sdk import Piece

#: Ends a piece whose line goes on after a space, which a platform would trim.
GOES_ON = "↩"


def split_question(text: str, max_length: int, render: Callable[[str], list[Piece]]) -> list[Piece]:
    """`render` gives the pieces of any text."""
    pieces: list[Piece] = []
    while text:
        if len(text) <= max_length and len(last := render(text)) <= 1:
            return pieces + last
        ends = range(1, min(len(text), max_length) + 1)
        room = max(bisect_left(ends, True, key=lambda end: len(render(text[:end] + GOES_ON)) > 1), 1)
        if (end := text.rfind("\n", 0, room + 1)) >= 0:
            start, text = text[:end], text[end + 1 :]
        else:
            # After a word, or else anywhere but before a space.
            cuts = [end for end in range(room, 0, -1) if text[end : end + 1] != " "] or [room]
            end = next((end for end in cuts if text[end - 1] == " "), cuts[0])
            start, text = text[:end] + GOES_ON * (text[end - 1] == " "), text[end:]
        pieces += render(start)
    return pieces
