"""What to write to a terminal so that it shows a reply, and later a new version of it."""

import os
import re
import uuid

import attrs

from channel_sdk import BoundedDict

#: Messages whose text is kept for edits: many more than one streamed reply has.
MAX_REMEMBERED_MESSAGES = 100

# Controls other than tab and newline, bidi overrides and isolates, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(text: str) -> str:
    """Spell out, as in `\\x1b`, each character that a terminal would obey instead of showing."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


@attrs.define
class Screen:
    """The printed messages. Each ends in a newline, since any version may be the last."""

    _texts: BoundedDict[str, str] = attrs.field(factory=lambda: BoundedDict(MAX_REMEMBERED_MESSAGES))
    #: The message that ends just above the cursor, and the index from which it stands there unbroken.
    _bottom: tuple[str, int] | None = None

    def add(self, text: str) -> str:
        """Note that `text` was printed, and return an id for it."""
        message_id = uuid.uuid4().hex
        self._remember(message_id, text, 0)
        return message_id

    def forget(self) -> int:
        count, self._bottom = len(self._texts), None
        self._texts.clear()
        return count

    def interrupt(self) -> None:
        """Note that a typed line now stands below the last message."""
        self._bottom = None

    def replace(self, message_id: str, text: str, size: os.terminal_size) -> str:
        """Return what to write. Text that can no longer be reached stays, and the news goes below it."""
        old = self._texts.get(message_id, "")
        if text == old:
            return ""
        shared = len(os.path.commonprefix([old, text]))  # noqa: RUF071 (these are not paths)
        if self._bottom and self._bottom[0] == message_id and shared >= (top := self._bottom[1]):
            start = max(top, old.rfind("\n", 0, shared) + 1)
            rows = sum(_rows(line, size.columns or 80) for line in old[start:].split("\n"))
            if rows < (size.lines or 24):
                self._remember(message_id, text, top)
                return f"\r\x1b[{rows}A\x1b[J{text[start:]}\n"  # up, then erase from there down
        start = shared if shared == len(old) else 0
        self._remember(message_id, text, start)
        return text[start:] + "\n"

    def _remember(self, message_id: str, text: str, top: int) -> None:
        self._texts[message_id] = text
        self._bottom = (message_id, top)


def _rows(line: str, columns: int) -> int:
    from wcwidth import wcwidth  # slow to import, and only a terminal needs it

    rows, column = 1, 0
    for character in line:
        # A tab stops at the last column, where a letter would wrap.
        width = max(0, min(8 - column % 8, columns - 1 - column)) if character == "\t" else wcwidth(character)
        if column + width > columns:
            rows, column = rows + 1, 0
        column += width
    return rows
