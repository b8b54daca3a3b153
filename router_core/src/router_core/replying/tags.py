"""Removing what an agent wrote for itself, from whole texts and from streams.

- A block that is closed is removed wherever it stands, with the blocks nested in it.
- An opener that is never closed hides the rest, unless it stands in code or in a removed block.
- What a removal joins is scanned again, so a tag that is spliced together counts as a tag.
- A closer with no opener is ordinary text.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

DEFAULT_TAGS = ("internal", "think", "thinking", "thought", "reasoning", "scratchpad")

#: Characters that are held back to see how a tag ends. A longer opener still opens a block.
_MAX_TAG_LENGTH = 256

#: A tag can end only where a token does.
_TOKEN = re.compile(r"<[^<>]*>?|[^<>]+>?|>")
_UNFINISHED_NAME = re.compile(r"</?[\w.:-]*")
_NAME = re.compile(r"<(/?)([\w.:-]{1,100})(?=[\s/>])")
_EMPTY_ELEMENT = re.compile(r"""<[\w.:-]+(?:\s+[\w.:-]+=(?:"[^"]*"|'[^']*'))*\s*/>""")
_FENCE = re.compile(r"([ \t>]*(?:(?:[-+*]|\d+[.)]) +)?)(`{3,}(?=[^`]*$)|~{3,})(.*)")
_BACKTICKS = re.compile(r"`+")


def strip_internal_tags(text: str, tags: Iterable[str] = DEFAULT_TAGS) -> str:
    """Return `text` without its hidden blocks, trimmed."""
    if "<" not in text:
        return text.strip()
    scanner = TagScanner(tags)
    return (scanner.feed(text) + scanner.finish()).strip()


class TagScanner:
    """Strips one text that arrives in chunks. What it returns, joined and trimmed, is the result."""

    def __init__(self, tags: Iterable[str] = DEFAULT_TAGS) -> None:
        self._tags = {name: name for name in map(str.casefold, tags)}
        self._shown: list[str] = []
        self._held: list[str] = []
        #: From the last "<" on, while it is not known whether this is a tag.
        self._candidate = ""
        self._spliced = False
        #: The open blocks: name, index into `_held`, and whether it hides the rest if it is never closed.
        self._open: list[tuple[str, int, bool]] = []
        self._depth: Counter[str] = Counter()

    def feed(self, chunk: str) -> str:
        """Take the next chunk, and return the text that is now known to be safe."""
        before = len(self._shown)
        plain = not self._candidate and "<" not in chunk
        for token in [chunk] if plain else (match[0] for match in _TOKEN.finditer(chunk)):
            if token.startswith("<"):
                self._settle()
            elif not self._candidate:
                self._keep(token)
                continue
            self._candidate += token
            if not self._is_unfinished(self._candidate):
                self._settle()
        return "".join(self._shown[before:])

    def finish(self) -> str:
        """End the text, and return what was held back but turns out to be safe."""
        self._settle()
        shown = "".join(self._shown)
        held, openers, self._held, self._open = self._held, self._open, [], []
        text = shown + "".join(held)
        code = _code_ranges(text)
        position = len(shown)
        start = end = counted = 0
        for index in (index for _, index, hides in openers if hides):
            position += sum(map(len, held[counted:index]))
            counted = index
            while end <= position:
                start, end = next(code, (len(text), len(text)))
            if position < start:
                return text[len(shown) : position]
        return text[len(shown) :]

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

    def _settle(self) -> None:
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


def _code_ranges(text: str) -> Iterator[tuple[int, int]]:
    """Yield, in order, what is surely code: the lines of fenced blocks, and spans that end on their line."""
    offset = margin = 0
    fence = ""
    for line in text.split("\n"):
        match = _FENCE.fullmatch(line)
        if not fence and match:
            margin, fence = len(match[1]), match[2]
        elif not fence:
            yield from ((offset + start, offset + end) for start, end in _code_spans(line))
        elif match and match[2].startswith(fence) and not match[3].strip():
            fence = ""
        elif not line[:margin].strip(" \t>"):
            yield offset, offset + len(line)
        offset += len(line) + 1


def _code_spans(line: str) -> Iterator[tuple[int, int]]:
    runs = [(run.start(), len(run[0])) for run in _BACKTICKS.finditer(line)]
    later = Counter(length for _, length in runs)
    start = width = 0
    for position, length in runs:
        later[length] -= 1
        if length == width:
            yield start, position
            width = 0
        elif not width and later[length] and line[position - 1 : position] != "\\":
            start, width = position, length
