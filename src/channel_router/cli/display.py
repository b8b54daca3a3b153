"""Results on standard output. Text goes through `plain`, so it is never read as markup or obeyed."""

import json
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from rich.console import Console
from rich.text import Text

from channel_router.cli.terminal import escaped

#: Cells up to this width line up. A longer one is shown whole, since an id is there to be copied.
MAX_ALIGNED_WIDTH = 40

_COLOURS = {
    "green": ("triggered", "merged", "posted", "up", "ok", "allowed", "approved"),
    "cyan": ("command", "consumed", "edited"),
    "dim": ("buffered", "ignored", "duplicate"),
    "yellow": ("starting", "restarting", "pending", "retrying", "warning", "declined", "unasked"),
}


class Output(Console):
    def __init__(self) -> None:
        super().__init__(markup=False, emoji=False, highlight=False)

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1, which here means that something is down

    def say(self, *parts: Text | str) -> None:
        """Print one line, unbroken. Our own words may be `str`."""
        self.print(Text.assemble(*parts), soft_wrap=True)


def plain(text: object, style: str = "") -> Text:
    return Text(escaped(text), style)


def coloured(word: str) -> Text:
    """An outcome or a state. Those that are not listed mean trouble."""
    return plain(word, next((colour for colour, words in _COLOURS.items() if word in words), "red"))


def print_json(value: object) -> None:
    """JSON's escapes keep all that is not printable ASCII from the terminal."""
    print(json.dumps(value, indent=2, default=str))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """One line for each row, so that `grep` finds all of it."""
    table = [[plain(heading.upper(), "bold") for heading in headings]]
    table += [[_cell(value) for value in row] for row in rows]
    widths = [
        max((cell.cell_len for cell in column if cell.cell_len <= MAX_ALIGNED_WIDTH), default=0)
        for column in zip(*table, strict=True)
    ]
    output = Output()
    for row in table:
        for cell, width in zip(row[:-1], widths, strict=False):
            cell.pad_right(max(0, width - cell.cell_len))
        output.say(Text("  ").join(row))


def counted(number: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"


def local_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC).astimezone():%Y-%m-%d %H:%M:%S}"


def _cell(value: object) -> Text:
    return value if isinstance(value, Text) else plain("-" if value in (None, "") else value)
