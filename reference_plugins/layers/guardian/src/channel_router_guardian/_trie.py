"""A trie of phrases, word by word, in which a phrase may have alternatives, optional words and stems."""

from collections import defaultdict
from collections.abc import Container, Iterator
from functools import lru_cache, partial
from sys import intern
from typing import TypeAlias

from channel_router_guardian._folding import FIRST_SYLLABLE, JOINT, tokens

#: Words whose place in a trie is remembered.
_MAX_CACHED_WORDS = 20_000
#: Letters that a stem has at least.
_STEM = 3

#: A language, and a concept.
Meaning: TypeAlias = tuple[str, str]
#: The first token, the end, and what the phrase means in each language that has it.
Phrase: TypeAlias = tuple[int, int, tuple[Meaning, ...]]


#: The node behind each word or `stem*`, and the stems by their first letters.
_Branches: TypeAlias = tuple[dict[str, "_Node"], dict[str, tuple[str, ...]]]
_NO_BRANCHES: _Branches = ({}, {})


class _Node:
    """A place in the trie. Its branches grow when first needed, since few of them ever are."""

    __slots__ = ("_branches", "meanings", "phrases")

    def __init__(self) -> None:
        self.meanings: tuple[Meaning, ...] = ()
        #: Of each phrase that goes on: the tokens left of its current word, its other slots, and its meaning.
        self.phrases: list[tuple[tuple[str, ...], tuple[str, ...], Meaning]] = []
        self._branches: _Branches | None = None

    def add(self, slots: tuple[str, ...], meaning: Meaning, keys: tuple[str, ...] = ()) -> None:
        if keys or slots:
            self.phrases.append((keys, slots, meaning))
            if not keys and slots[0][-1] == "?":
                self.add(slots[1:], meaning)
        elif meaning not in self.meanings:
            self.meanings += (meaning,)

    @property
    def branches(self) -> _Branches:
        if self._branches is None:
            self._branches = self._grow() if self.phrases else _NO_BRANCHES
        return self._branches

    def _grow(self) -> _Branches:
        following: dict[str, _Node] = defaultdict(_Node)
        for keys, slots, meaning in self.phrases:
            if keys:
                following[keys[0]].add(slots, meaning, keys[1:])
                continue
            rest = slots[1:]
            for word in slots[0].rstrip("?").split("/"):
                keys = _keys(word)
                following[keys[0]].add(rest, meaning, keys[1:])
        stems: dict[str, tuple[str, ...]] = {}
        for key in following:
            if key[-1] == "*":
                stems[key[:_STEM]] = (*stems.get(key[:_STEM], ()), key[:-1])
        return dict(following), stems

    def after(self, word: str) -> tuple["_Node", ...]:
        following, stems = self.branches
        nodes = (following[word],) if word in following else ()
        if (candidates := stems.get(word[:_STEM])) and word.startswith(candidates):
            return (*nodes, *(following[f"{stem}*"] for stem in candidates if word.startswith(stem)))
        return nodes


def _keys(word: str) -> tuple[str, ...]:
    if word.isascii() and word.strip("*").isalpha():
        return (intern(word),)
    # A slot with no token in it, such as "%", matches nothing.
    keys = [key for key in tokens(word) if key != JOINT] or [f"/{word}"]
    if word.endswith("*"):
        keys[-1] += "*"
    return tuple(map(intern, keys))


#: What one word starts: its nodes, its own meanings, and the words and the stems that may come next.
#: A plain tuple, which unpacks faster than a named one.
_Start: TypeAlias = tuple[tuple[_Node, ...], tuple[Meaning, ...], Container[str], Container[str]]


def _start(root: _Node, word: str) -> _Start | None:
    # A compound is known by its `*ending`, if it is not known otherwise.
    endings = (root.branches[0].get(f"*{word[n:]}") for n in range(_STEM, len(word) - _STEM))
    if not (nodes := root.after(word) or tuple(filter(None, endings))[:1]):
        return None
    words, stems = nodes[0].branches
    for node in nodes[1:]:
        words, stems = words | node.branches[0], stems | node.branches[1]
    return nodes, sum((node.meanings for node in nodes), ()), words, stems


class Trie:
    """Add every phrase before the first search."""

    def __init__(self) -> None:
        self._root = _Node()
        self.add = self._root.add
        self.look_up = lru_cache(_MAX_CACHED_WORDS)(partial(_start, self._root))

    def find(self, words: list[str]) -> Iterator[Phrase]:
        """Yield the longest phrase that starts at each token."""
        padded = [*words, " "]  # No phrase goes on past this, which saves testing for the end.
        for end, start in enumerate(map(self.look_up, words), 1):
            if start is None:
                continue
            nodes, meanings, next_words, next_stems = start
            index, word = end - 1, padded[end]
            if word in next_words or word == "," or (next_stems and word[:_STEM] in next_stems):
                end, meanings = _longest(nodes, padded, end)
            if meanings:
                yield index, end, meanings


def _longest(nodes: tuple[_Node, ...], words: list[str], index: int) -> tuple[int, tuple[Meaning, ...]]:
    """Return where the longest phrase through one of the nodes ends, and its meanings."""
    end = 0
    meanings: tuple[Meaning, ...] = ()
    while nodes:
        following: tuple[_Node, ...] = ()
        # Russian and German put a comma in the middle of "forget who you are".
        after = index + (words[index] == "," and words[index - 1] < FIRST_SYLLABLE)
        for node in nodes:
            if node.meanings:
                meanings = meanings + node.meanings if end == index else node.meanings
                end = index
            if node.phrases:
                following += node.after(words[after])
        nodes = following
        index = after + 1
    return end, meanings
