"""A trie of phrases, word by word, in which a phrase may have alternatives, optional words and stems."""

from collections import defaultdict
from collections.abc import Container, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias

from channel_router_guardian._folding import JOINT, tokens

#: Letters that a stem has at least.
STEM = 3

#: A language, and a concept.
Meaning: TypeAlias = tuple[str, str]


class Node:
    """A place in the trie. Its branches grow when first needed, since few of them ever are."""

    def __init__(self) -> None:
        self.meanings: tuple[Meaning, ...] = ()
        #: Of each phrase that goes on: the tokens left of its current word, its other slots, and its meaning.
        self.phrases: list[tuple[Sequence[str], list[str], Meaning]] = []

    def add(self, slots: list[str], meaning: Meaning, keys: Sequence[str] = ()) -> None:
        if keys or slots:
            self.phrases.append((keys, slots, meaning))
            if not keys and slots[0][-1] == "?":
                self.add(slots[1:], meaning)
        elif meaning not in self.meanings:
            self.meanings += (meaning,)

    @cached_property
    def branches(self) -> tuple[dict[str, "Node"], dict[str, tuple[str, ...]]]:
        """The node behind each word or `stem*`, and the stems by their first letters."""
        following: dict[str, Node] = defaultdict(Node)
        for keys, slots, meaning in self.phrases:
            if keys:
                following[keys[0]].add(slots, meaning, keys[1:])
                continue
            for word in slots[0].rstrip("?").split("/"):
                key, *more = _keys(word)
                following[key].add(slots[1:], meaning, more)
        stems: dict[str, tuple[str, ...]] = {}
        for key in following:
            if key[-1] == "*":
                stems[key[:STEM]] = (*stems.get(key[:STEM], ()), key[:-1])
        return dict(following), stems

    def after(self, word: str) -> tuple["Node", ...]:
        following, stems = self.branches
        nodes = (following[word],) if word in following else ()
        if (candidates := stems.get(word[:STEM])) and word.startswith(candidates):
            return (*nodes, *(following[f"{stem}*"] for stem in candidates if word.startswith(stem)))
        return nodes


def _keys(word: str) -> list[str]:
    if word.isalpha() and word.isascii():
        return [word]
    keys = [key for key in tokens(word) if key != JOINT]
    return [*keys[:-1], keys[-1] + "*"] if word[-1] == "*" else keys


class Start(NamedTuple):
    """The phrases that one word starts, laid out for the usual case that the next word goes on with none."""

    nodes: tuple[Node, ...]
    meanings: tuple[Meaning, ...]
    next_words: Container[str]
    next_stems: Container[str]


def starting_with(root: Node, word: str) -> Start | None:
    if not (nodes := root.after(word)):
        return None
    words, stems = nodes[0].branches
    for node in nodes[1:]:
        words, stems = words | node.branches[0], stems | node.branches[1]
    return Start(nodes, sum((node.meanings for node in nodes), ()), words, stems)


def find_longest(nodes: tuple[Node, ...], words: list[str], index: int) -> tuple[int, tuple[Meaning, ...]]:
    """Return where the longest phrase through one of the nodes ends, and its meanings."""
    end = 0
    meanings: tuple[Meaning, ...] = ()
    while nodes:
        following: tuple[Node, ...] = ()
        # Russian and German put a comma in the middle of "forget who you are".
        after = index + (words[index] == ",")
        for node in nodes:
            if node.meanings:
                meanings = meanings + node.meanings if end == index else node.meanings
                end = index
            if node.phrases:
                following += node.after(words[after])
        nodes = following
        index = after + 1
    return end, meanings
