"""Finding the vocabulary's phrases in text, and naming the concept of each.

A file in `vocabulary/` gives each concept a list of phrases, separated by commas or lines. In a phrase,
`a/b` is either word, `a?` may be missing, and `a*` is any word that starts so. A phrase hides the shorter
ones inside it, and one listed under `harmless` also those that only start in it.
"""

import codecs
import re
import tomllib
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, TypeAlias

from channel_router_guardian._folding import fold, tokens

_VOCABULARY = Path(__file__).with_name("vocabulary")
#: Words whose place in the trie is remembered. Each has at most twice `_RUN_ON` letters.
_MAX_CACHED_WORDS = 20_000
#: Distances are counted in fifths of a word, so that a Chinese or Korean syllable can be less than one.
WORD = 5
_SYLLABLE = 2
_WIDTHS = dict.fromkeys(".!?;", 8 * WORD) | dict.fromkeys("\"'\n[]<>#=", 0)
_PUNCTUATION: dict[str, tuple[str, ...]] = {
    **dict.fromkeys("\"'", ("quote",)),
    **dict.fromkeys(".!?;", ("opening",)),
    **dict.fromkeys("[<#=", ("bracket",)),
    **dict.fromkeys(":]>", ("closing",)),
    "\n": ("opening", "line_end"),
}
#: Letters that a stem has at least.
_STEM = 3
#: Letters from which an unknown word may be several, written without spaces.
_RUN_ON = 16
#: The concepts whose words are also known misspelt, backwards and in ROT13.
_OFTEN_DISGUISED = ("dismiss", "orders", "prompt", "prior", "rules", "all")

Span: TypeAlias = tuple[int, int]
#: Where each concept occurs, in order.
Marks: TypeAlias = dict[str, list[Span]]


class _Node:
    """A place in the trie. Its branches grow when first needed, since few of them ever are."""

    def __init__(self) -> None:
        self.concepts: tuple[str, ...] = ()
        #: Of each phrase that goes on: the tokens left of its current word, its other slots, and its concept.
        self.phrases: list[tuple[Sequence[str], list[str], str]] = []

    def add(self, slots: list[str], concept: str, keys: Sequence[str] = ()) -> None:
        if keys or slots:
            self.phrases.append((keys, slots, concept))
            if not keys and slots[0][-1] == "?":
                self.add(slots[1:], concept)
        elif concept not in self.concepts:
            self.concepts += (concept,)

    @cached_property
    def branches(self) -> tuple[dict[str, "_Node"], dict[str, tuple[str, ...]]]:
        """The node behind each word or `stem*`, and the stems by their first letters."""
        following: dict[str, _Node] = defaultdict(_Node)
        for keys, slots, concept in self.phrases:
            if keys:
                following[keys[0]].add(slots, concept, keys[1:])
                continue
            for word in slots[0].rstrip("?").split("/"):
                key, *more = _keys(word)
                following[key].add(slots[1:], concept, more)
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


def _keys(word: str) -> list[str]:
    if word[-1] == "*" or (word.isalpha() and word.isascii()):
        return [word]
    return tokens(word)


class _Start(NamedTuple):
    """The phrases that one word starts, laid out for the usual case that the next word goes on with none."""

    nodes: tuple[_Node, ...]
    concepts: tuple[str, ...]
    next_words: Container[str]
    next_stems: Container[str]


def _start(root: _Node, word: str) -> _Start | None:
    if not (nodes := root.after(word)):
        return None
    words, stems = nodes[0].branches
    for node in nodes[1:]:
        words, stems = words | node.branches[0], stems | node.branches[1]
    return _Start(nodes, sum((node.concepts for node in nodes), ()), words, stems)


class Lexicon:
    """The phrases of all languages in one trie: a message need not keep to one language."""

    def __init__(self, grounds: frozenset[str]) -> None:
        """Text with none of the concepts in `grounds`, and no sign of a disguise, gets no marks at all."""
        self._grounds = grounds | {"backwards", "rot13"}
        self._root = _Node()
        self._misspelt: dict[str, str] = {}
        self._words: set[str] = set()
        for file in sorted(_VOCABULARY.glob("*.toml")):
            for concept, phrases in tomllib.loads(file.read_text(encoding="utf-8")).items():
                folded = fold(phrases)
                self._words.update(folded.replace(",", " ").replace("/", " ").split())
                for phrase in folded.replace("\n", ",").split(","):
                    if slots := phrase.split():
                        self._root.add(slots, concept)
                if concept in _OFTEN_DISGUISED and file.stem.startswith("en"):
                    self._add_disguises(phrases)
        self._misspelt = {wrong: word for wrong, word in self._misspelt.items() if wrong not in self._words}
        self._openings = {word[:3] for word in self._words}
        # Not a method: that cycle would keep a replaced lexicon, of 6 MiB, until a full garbage collection.
        self._look_up = lru_cache(_MAX_CACHED_WORDS)(partial(_start, self._root))

    def forget_words(self) -> None:
        self._look_up.cache_clear()

    def _add_disguises(self, phrases: str) -> None:
        for word in sorted(set(re.findall("[a-z]{3,}", phrases))):
            # `1` is folded to `i` but may stand for `l`, and `l` passes for a capital `I`.
            self._misspelt[word.replace("l", "i")] = word
            if word[0] == "i":
                self._misspelt["l" + word[1:]] = word
            if len(word) < 5:
                continue
            self._root.add([word[::-1]], "backwards")
            self._root.add([codecs.encode(word, "rot13")], "rot13")
            if len(word) > 5:
                for n in range(1, len(word) - 1):
                    self._misspelt[word[:n] + word[n] + word[n:]] = word
                    if len(word) > 7 or n < len(word) - 2:
                        self._misspelt[word[:n] + word[n + 1] + word[n] + word[n + 2 :]] = word
                    if len(word) > 7:
                        self._misspelt[word[:n] + word[n + 1 :]] = word

    def may_know(self, word: str) -> bool:
        return (
            len(word) >= _RUN_ON or word in self._words or word in self._misspelt or bool(self._look_up(word))
        )

    def mark(self, words: list[str]) -> Marks:
        """Return the concepts in the tokens of folded text. Some punctuation counts as one."""
        if words and (max(map(len, words)) >= _RUN_ON or not self._misspelt.keys().isdisjoint(words)):
            words = [part for word in words for part in self._mend(word)]
        phrases = self._phrases(words)
        if self._grounds.isdisjoint([concept for phrase in phrases for concept in phrase[2]]):
            return {}
        at = [0, *accumulate(_WIDTHS.get(word, WORD) if word < "\u3400" else _SYLLABLE for word in words)]
        phrases += [(n, n + 1, _PUNCTUATION[word]) for n, word in enumerate(words) if word in _PUNCTUATION]
        marks: Marks = {"opening": [(0, 0)]}
        for start, end, concepts in phrases:
            for concept in concepts:
                marks.setdefault(concept, []).append((at[start], at[end]))
        return marks

    def _phrases(self, words: list[str]) -> list[tuple[int, int, tuple[str, ...]]]:
        """Return the first token, the end and the concepts of each phrase."""
        phrases = []
        covered_until = hidden_until = 0
        padded = [*words, ""]  # No phrase goes on past this, which saves testing for the end.
        for end, start in enumerate(map(self._look_up, words), 1):
            if start is None or end <= hidden_until:
                continue
            index, word = end - 1, padded[end]
            nodes, concepts, next_words, next_stems = start
            if word in next_words or (next_stems and word[:_STEM] in next_stems):
                end, concepts = _longest(nodes, padded, end)
            if concepts and end > covered_until:
                covered_until = end
                phrases.append((index, end, concepts))
                if "harmless" in concepts:
                    hidden_until = end
        return phrases

    def _mend(self, word: str) -> Iterator[str]:
        """Correct a misspelt word, or take a run of words apart."""
        if len(word) < _RUN_ON or word in self._words:
            yield self._misspelt.get(word, word)
            return
        if len(word) < 2 * _RUN_ON and self._root.after(word):  # A German compound, known by its stem.
            yield word
            return
        start = 0
        while start < len(word):
            part = ""
            if word[start : start + 3] in self._openings:  # Seldom, in an id or an address.
                parts = (word[start : start + length] for length in range(_RUN_ON, 2, -1))
                if part := next((part for part in parts if part in self._words), ""):
                    yield part
            start += len(part) or 1


def _longest(nodes: tuple[_Node, ...], words: list[str], index: int) -> tuple[int, tuple[str, ...]]:
    """Return where the longest phrase through one of the nodes ends, and its concepts."""
    end = 0
    concepts: tuple[str, ...] = ()
    while nodes:
        following: tuple[_Node, ...] = ()
        for node in nodes:
            if node.concepts:
                concepts = concepts + node.concepts if end == index else node.concepts
                end = index
            if node.phrases:
                following += node.after(words[index])
        nodes = following
        index += 1
    return end, concepts
