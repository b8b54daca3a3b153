"""Finding the vocabulary's phrases in text, and naming the concept of each.

A file in `vocabulary/` gives each concept a list of phrases, separated by commas or lines. In a phrase,
`a/b` is either word, `a?` may be missing, and `a*` is any word that starts so. The longest phrase wins, so
one listed under `harmless` hides the shorter ones in it.
"""

import codecs
import re
import tomllib
from collections.abc import Iterator
from importlib.resources import files
from typing import TypeAlias

from channel_router_guardian._folding import fold, tokens

#: Distances are counted in fifths of a word, so that a Chinese or Korean syllable can be less than one.
WORD = 5
_SYLLABLE = 2
_WIDTHS = dict.fromkeys(".!?;", 8 * WORD) | dict.fromkeys("\"'\n[]<>#=", 0)
_PUNCTUATION = (
    dict.fromkeys("\"'", "quote")
    | dict.fromkeys(".!?;\n", "opening")
    | dict.fromkeys("[<#=", "bracket")
    | dict.fromkeys(":]>", "closing")
)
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
    __slots__ = ("concepts", "following")

    def __init__(self) -> None:
        self.concepts: tuple[str, ...] = ()
        self.following: dict[str, _Node] = {}

    def then(self, keys: list[str]) -> "_Node":
        node = self
        for key in keys:
            node = node.following.get(key) or node.following.setdefault(key, _Node())
        return node


class Lexicon:
    """The phrases of all languages in one trie: a message need not keep to one language."""

    def __init__(self) -> None:
        self._root = _Node()
        self._keys: dict[str, list[str]] = {}
        self._stems: dict[str, list[str]] = {}
        self._misspelt: dict[str, str] = {}
        for file in sorted((files(__package__) / "vocabulary").iterdir(), key=lambda file: file.name):
            for concept, phrases in tomllib.loads(file.read_text(encoding="utf-8")).items():
                for phrase in re.split("[,\n]", fold(phrases)):
                    self._add(phrase.split(), concept)
                if concept in _OFTEN_DISGUISED and file.name == "en.toml":
                    self._add_disguises(phrases)
        self._words = {key.rstrip("*") for keys in self._keys.values() for key in keys}
        self._misspelt = {wrong: word for wrong, word in self._misspelt.items() if wrong not in self._words}

    def _add(self, slots: list[str], concept: str) -> None:
        nodes = [self._root]
        for slot in slots:
            choices = [self._keys_of(word) for word in slot.rstrip("?").split("/")]
            longer = [node.then(keys) for node in nodes for keys in choices]
            nodes = nodes + longer if slot.endswith("?") else longer
        for node in nodes:
            if node is not self._root and concept not in node.concepts:
                node.concepts += (concept,)

    def _keys_of(self, word: str) -> list[str]:
        if word not in self._keys:
            self._keys[word] = [word] if word.endswith("*") else tokens(word)
            if word.endswith("*"):
                self._stems.setdefault(word[:_STEM], []).append(word[:-1])
        return self._keys[word]

    def _add_disguises(self, phrases: str) -> None:
        for word in re.findall("[a-z]{3,}", phrases):
            # `1` is folded to `i` but may stand for `l`, and `l` passes for a capital `I`.
            self._misspelt[word.replace("l", "i")] = self._misspelt[re.sub("^i", "l", word)] = word
            if len(word) < 5:
                continue
            self._add([fold(word[::-1])], "backwards")
            self._add([fold(codecs.encode(word, "rot13"))], "rot13")
            if len(word := fold(word)) > 5:
                for n in range(1, len(word) - 2):
                    self._misspelt[word[:n] + word[n + 1] + word[n] + word[n + 2 :]] = word
                    self._misspelt[word[:n] + word[n] + word[n:]] = word
                    if len(word) > 7:
                        self._misspelt[word[:n] + word[n + 1 :]] = word

    def mark(self, folded: str) -> Marks:
        """Return the concepts in folded text. Some punctuation counts as one."""
        words = tokens(folded)
        if not self._misspelt.keys().isdisjoint(words) or max(map(len, words), default=0) >= _RUN_ON:
            words = [part for word in words for part in self._mend(word)]
        marks: Marks = {"opening": [(0, 0)]}
        first, stems = self._root.following, self._stems
        position = resume = 0
        for index, word in enumerate(words):
            if index < resume:
                continue
            start = position
            if word in first or word[:_STEM] in stems:
                resume, concepts = self._longest(self._root, words, index)
                if concepts:
                    position += sum(WORD if part < "\u3400" else _SYLLABLE for part in words[index:resume])
                    for concept in concepts:
                        marks.setdefault(concept, []).append((start, position))
                    continue
            position += _WIDTHS.get(word, WORD) if word < "\u3400" else _SYLLABLE
            if word in _PUNCTUATION:
                marks.setdefault(_PUNCTUATION[word], []).append((start, position))
        return marks

    def _longest(self, node: _Node, words: list[str], index: int) -> tuple[int, tuple[str, ...]]:
        """Return where the longest phrase that goes on from `node` ends, and its concepts."""
        end, concepts = (index, node.concepts) if node.concepts else (0, ())
        if node.following and index < len(words):
            word = words[index]
            stems = [f"{stem}*" for stem in self._stems.get(word[:_STEM], ()) if word.startswith(stem)]
            for key in (word, *stems):
                if following := node.following.get(key):
                    other_end, others = self._longest(following, words, index + 1)
                    if other_end > end:
                        end, concepts = other_end, others
                    elif other_end == end and concepts != ("harmless",):
                        concepts += tuple(other for other in others if other not in concepts)
        return end, concepts

    def _mend(self, word: str) -> Iterator[str]:
        """Correct a misspelt word, or take a run of words apart."""
        if len(word) < _RUN_ON or word in self._words:
            yield self._misspelt.get(word, word)
            return
        start = 0
        while start < len(word):
            parts = (word[start : start + length] for length in range(_RUN_ON, 2, -1))
            if part := next((part for part in parts if part in self._words), ""):
                yield part
            start += len(part) or 1
