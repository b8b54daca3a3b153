"""Joining the lines of a `draft/multiline` batch into the one message that was written. No I/O."""

import attrs

from channel_router_irc._lines import Line
from channel_sdk import BoundedDict

#: Batches that have begun and not ended. A server sends each in one go.
MAX_OPEN_BATCHES = 100
#: Characters of one message. Lines past this give way to `CUT_MARK`.
MAX_CHARACTERS = 65_536
CUT_MARK = "\n[the rest was too long]"


@attrs.define
class _Batch:
    opening: Line
    command: str = ""
    text: str = ""
    is_cut: bool = False

    def add(self, line: Line) -> None:
        gap = "\n" if self.command and "draft/multiline-concat" not in line.tags else ""
        self.command = self.command or line.command
        self.is_cut = self.is_cut or len(self.text) + len(gap + line.param(1)) > MAX_CHARACTERS
        if not self.is_cut:
            self.text += gap + line.param(1)

    def joined(self) -> Line:
        """The opening has the message's tags, and among them `batch` if it is part of a history."""
        params = self.opening.param(2), self.text + (CUT_MARK if self.is_cut else "")
        return attrs.evolve(self.opening, command=self.command, params=params)


class Multilines:
    def __init__(self) -> None:
        self._open: BoundedDict[str, _Batch] = BoundedDict(MAX_OPEN_BATCHES)

    def take(self, line: Line) -> Line | None:
        """Return the line, or for a batch nothing until its end, and then all of it as one line."""
        sign, name = line.param(0)[:1], line.param(0)[1:]
        if line.command == "BATCH" and sign == "+" and line.param(1) == "draft/multiline":
            self._open[name] = _Batch(line)
            return None
        if line.command == "BATCH" and sign == "-" and name in self._open:
            return self._open.pop(name).joined()
        if "batch" in line.tags and (batch := self._open.get(line.tags["batch"])):
            batch.add(line)
            return None
        return line
