"""Removing the blocks of hidden tags from one text.

- A block that is closed is removed wherever it stands, with the blocks nested in it.
- An opener that is never closed hides the rest, unless it stands in code or in a removed block.
- What a removal joins is scanned again, so a tag that is spliced together counts as a tag.
- A closer with no opener is ordinary text.
"""

import re
from collections import Counter
from collections.abc import Iterable

from channel_sdk.tags._code import CodeFinder

#: Characters that are held back to see how a tag ends. A longer opener still opens a block.
_MAX_TAG_LENGTH = 256

#: A tag can end only where a token does.
_TOKEN = re.compile(r"<[^<>]*>?|[^<>]+>?|>")
_UNFINISHED_NAME = re.compile(r"</?[\w.:-]*")
_NAME = re.compile(r"<(/?)([\w.:-]{1,100})(?=[\s/>])")
_EMPTY_ELEMENT = re.compile(r"""<[\w.:-]+(?:\s+[\w.:-]+=(?:"[^"]*"|'[^']*'))*\s*/>""")


class TagScanner:
    """Is given a text in order, in parts of any size."""

    def __init__(self, tags: Iterable[str]) -> None:
        self._tags = {name: name for name in map(str.casefold, tags)}
        self._shown: list[str] = []
        self._held: list[str] = []
        #: From the last "<" on, while it is not known whether this is a tag.
        self._candidate = ""
        self._spliced = False
        #: The open blocks: name, index into `_held`, and whether it hides the rest if it is never closed.
        self._open: list[tuple[str, int, bool]] = []
        self._depth: Counter[str] = Counter()

    @property
    def shown(self) -> str:
        """The text so far that is known to be outside every block."""
        return "".join(self._shown)

    def name_of(self, tag: str) -> str | None:
        """Return the name of the hidden tag that `tag` is, if it is one."""
        return found[0] if (found := self._tag(tag)) else None

    def is_open(self, name: str) -> bool:
        return self._depth[name] > 0

    def feed(self, chunk: str) -> None:
        plain = not self._candidate and "<" not in chunk
        for token in [chunk] if plain else (match[0] for match in _TOKEN.finditer(chunk)):
            if token.startswith("<"):
                self._resolve_candidate()
            elif not self._candidate:
                self._keep(token)
                continue
            self._candidate += token
            if not self._is_unfinished(self._candidate):
                self._resolve_candidate()

    def keep(self, text: str) -> None:
        """Take `text` as ordinary text, whatever it looks like."""
        self._resolve_candidate()
        self._keep(text)

    def open(self, name: str, opener: str, *, hides: bool) -> None:
        """Begin a block. Without `hides`, it is text unless it is closed."""
        self._resolve_candidate()
        self._push(name, hides=hides)
        self._held.append(opener)

    def hide_all(self) -> None:
        """Remove the text so far, as if it were one block. A tag left open in it can still be closed."""
        self._resolve_candidate()
        self._shown, self._held = [], []
        self._open = [(name, 0, False) for name in +self._depth]
        self._depth = Counter(name for name, _, _ in self._open)

    def finish(self) -> str:
        """End the text, and return all of it that is not hidden."""
        self._resolve_candidate()
        shown = self.shown
        text = shown + "".join(self._held)
        code, position, counted = CodeFinder(text), len(shown), 0
        for index in (index for _, index, hides in self._open if hides):
            position += sum(map(len, self._held[counted:index]))
            counted = index
            if not code.contains(position):
                return text[:position]
        return text

    def _tag(self, text: str) -> tuple[str, bool] | None:
        """Return the name of the hidden tag that `text` begins with, and whether it is a closer."""
        if match := _NAME.match(text):
            written = match[2].casefold()
            for name in (written, written.rpartition(":")[2]):
                if name in self._tags:
                    return self._tags[name], bool(match[1])  # One string for all its openers.
        return None

    def _is_unfinished(self, text: str) -> bool:
        if len(text) > _MAX_TAG_LENGTH or text.endswith(">"):
            return False
        return bool(_UNFINISHED_NAME.fullmatch(text) or self._tag(text))

    def _resolve_candidate(self) -> None:
        """Decide what the candidate is."""
        text, self._candidate = self._candidate, ""
        spliced, self._spliced = self._spliced, False
        if not text:
            return
        name, closes = self._tag(text) or ("", False)
        whole = text.endswith(">") and len(text) <= _MAX_TAG_LENGTH
        if name and whole and closes and self._depth[name]:
            self._close(name)
        elif name and whole and (spliced if closes else _EMPTY_ELEMENT.fullmatch(text)):
            self._rejoin()
        elif name and not closes:
            self._push(name, hides=True)
            self._held.append(text)
        elif self._is_unfinished(text):
            self._held.append(text)
        else:
            self._keep(text)

    def _keep(self, text: str) -> None:
        if text:
            self._held.append(text)
        if text and not self._open:
            self._shown += self._held
            self._held.clear()

    def _push(self, name: str, *, hides: bool) -> None:
        self._open.append((name, len(self._held), hides))
        self._depth[name] += 1

    def _close(self, name: str) -> None:
        inner = []
        while True:
            opened, index, _ = self._open.pop()
            self._depth[opened] -= 1
            if opened == name:
                break
            inner.append(opened)
        del self._held[index:]
        # Blocks may overlap, so a tag that was left open inside this one can still be closed later.
        for opened in inner:
            if not self._depth[opened]:
                self._push(opened, hides=False)
        self._rejoin()

    def _rejoin(self) -> None:
        """After a removal, go on with the unfinished tag that stood before it, if there is one."""
        last = self._held[-1] if self._held else ""
        if not self._is_unfinished(last) or (self._tag(last) and not last.startswith("</")):
            return
        self._candidate, self._spliced = self._held.pop(), True
        for place in reversed(range(len(self._open))):
            name, index, hides = self._open[place]
            if index <= len(self._held):
                break
            self._open[place] = (name, len(self._held), hides)
