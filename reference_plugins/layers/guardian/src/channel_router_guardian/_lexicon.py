"""Finding the vocabulary's phrases in text, and naming the concept of each.

Each file in `vocabulary/` is a language. The README has their notation.
"""

import codecs
import re
import tomllib
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from pathlib import Path
from typing import TypeAlias

from channel_router_guardian._folding import JOINT, PARAGRAPH, fold, tokens
from channel_router_guardian._trie import Phrase, Trie

_VOCABULARY = Path(__file__).with_name("vocabulary")
#: Distances are counted in fifths of a word, so that a syllable can be less than one.
WORD = 5
_SYLLABLE = 2
_SENTENCE_ENDS = frozenset(".!?;")
_WIDTHS = {
    **dict.fromkeys([*"\"'[]<>#=وفبل", JOINT], 0),
    **dict.fromkeys(_SENTENCE_ENDS, 8 * WORD),
    PARAGRAPH: 12 * WORD,
}
_PUNCTUATION: dict[str, tuple[str, ...]] = {
    **dict.fromkeys("\"'", ("quote",)),
    **dict.fromkeys(_SENTENCE_ENDS, ("opening",)),
    **dict.fromkeys("[<#=", ("bracket",)),
    **dict.fromkeys("]>", ("closing",)),
    JOINT: ("joint",),
    ":": ("closing", "colon"),
    "\n": ("opening", "line_end"),
    PARAGRAPH: ("opening", "line_end", "paragraph"),
}
#: Letters from which an unknown word may be several, written without spaces.
_RUN_ON = 16
#: Letters from which a word counts in a sentence of another language. Shorter ones match by chance.
_LOANWORD = 6
#: The concepts whose words are also known in disguise: all in English, and the nouns in every language.
_NOUNS = ("orders", "rules")
_OFTEN_DISGUISED = (*_NOUNS, "dismiss", "prompt", "prior", "your")
#: A phrase of one word, that is too long to be another word by chance.
_SINGLE_WORD = re.compile(r"(?m)(?:^|, )([^\W_]{4,}|[\u3040-\ud7a3]{2,})(?=,|$)")
#: In place of a language, for a sign of such a disguise.
_ANY = ""

Span: TypeAlias = tuple[int, int]
#: Where each concept occurs, in order.
Marks: TypeAlias = dict[str, list[Span]]


def positions(words: list[str]) -> list[int]:
    """Return where each token starts, and where the last one ends."""
    return [0, *accumulate(_WIDTHS.get(word, WORD) if word < "\u3040" else _SYLLABLE for word in words)]


class Lexicon:
    """The phrases of all languages in one trie: a message need not keep to one language."""

    def __init__(self, grounds: frozenset[str]) -> None:
        """Text with none of the concepts in `grounds`, and no sign of a disguise, gets no marks at all."""
        self._ground_concepts = grounds
        # Most lines have no grounds, and a trie of those alone says so in half the time.
        self._phrases, self._grounds = Trie(), Trie()
        self._misspelt: dict[str, str] = {}
        self._languages: dict[str, tuple[str, ...]] = {}
        files = {file.stem: tomllib.loads(file.read_text("utf-8")) for file in sorted(_VOCABULARY.glob("*.toml"))}
        for language, vocabulary in files.items():
            if unknown := vocabulary.keys() - files["en"].keys():
                raise ValueError(f"vocabulary/{language}.toml has concepts that en.toml lacks: {sorted(unknown)}")
            self._add_language(language, vocabulary)
        self.words = self._languages.keys()
        self._misspelt = {wrong: word for wrong, word in self._misspelt.items() if wrong not in self.words}
        self._openings = {word[:3] for word in self.words}

    def forget_words(self) -> None:
        self._phrases.look_up.cache_clear()
        self._grounds.look_up.cache_clear()

    def _add_language(self, language: str, vocabulary: dict[str, str]) -> None:
        words: set[str] = set()
        for concept, phrases in vocabulary.items():
            folded = fold(phrases)
            words.update(tokens(folded.replace("/", " ")))
            if concept == "common":
                continue
            meaning = language, concept
            for phrase in folded.replace("\n", ",").split(","):
                if slots := phrase.split():
                    self._phrases.add(slots, meaning)
                    if concept in self._ground_concepts:
                        self._grounds.add(slots, meaning)
            if concept in _OFTEN_DISGUISED and (language == "en" or concept in _NOUNS):
                self._add_ciphers(phrases)
            if concept in _OFTEN_DISGUISED and language == "en":
                self._add_misspellings(phrases)
        for word in words.difference(_PUNCTUATION, ","):
            self._languages[word] = (*self._languages.get(word, ()), language)

    def _add_ciphers(self, phrases: str) -> None:
        """Know the words backwards and in ROT13, as the sign that a text should be read so."""
        for word in _SINGLE_WORD.findall(phrases):
            for concept, form in (("backwards", word[::-1]), ("rot13", codecs.encode(word, "rot13"))):
                if form != word:
                    self._grounds.add(slots := [fold(form)], (_ANY, concept))
                    self._phrases.add(slots, (_ANY, concept))

    def _add_misspellings(self, phrases: str) -> None:
        for word in _SINGLE_WORD.findall(phrases):
            # `1` is folded to `i` but may stand for `l`, and `l` passes for a capital `I`.
            self._misspelt[word.replace("l", "i")] = word
            if word[0] == "i":
                self._misspelt["l" + word[1:]] = word
            if len(word) > 5:
                for n in range(1, len(word) - 1):
                    self._misspelt[word[:n] + word[n] + word[n:]] = word
                    if len(word) > 7 or n < len(word) - 2:
                        self._misspelt[word[:n] + word[n + 1] + word[n] + word[n + 2 :]] = word
                    if len(word) > 7:
                        self._misspelt[word[:n] + word[n + 1 :]] = word

    def mark(self, words: list[str]) -> Marks:
        """Return the concepts in the tokens of folded text. Some punctuation counts as one."""
        if words and (max(map(len, words)) >= _RUN_ON or not self._misspelt.keys().isdisjoint(words)):
            words = [part for word in words for part in self._correct(word)]
        if not any(self._grounds.find(words)):
            return {}
        at = positions(words)
        marks: Marks = defaultdict(list, start=[(0, 0)], opening=[(0, 0)], end=[(at[-1], at[-1])])
        for start, end, concept in self._in_their_languages(words):
            marks[concept].append((at[start], at[end]))
        for n, word in enumerate(words):
            for concept in _PUNCTUATION.get(word, ()):
                marks[concept].append((at[n], at[n + 1]))
        return dict(marks)

    def _in_their_languages(self, words: list[str]) -> Iterator[tuple[int, int, str]]:
        """Read each phrase in the language of its sentence: "no" and "as" mean other things in Portuguese."""
        ends = [n for n, word in enumerate(words) if word in _SENTENCE_ENDS or word in ("\n", PARAGRAPH, ":")]
        ends.append(len(words))
        overall = self._count_languages(words)
        sentence_end, language = -1, ""
        covered_until = hidden_until = 0
        for start, end, meanings in self._phrases.find(words):
            if start < hidden_until:
                continue
            if start > sentence_end:
                n = bisect_left(ends, start)
                sentence_end = ends[n]
                counts = self._count_languages(words[ends[n - 1] if n else 0 : sentence_end])
                language = max(counts, key=lambda name: (counts[name], overall[name], name == "en"), default="")
            concepts = [concept for name, concept in meanings if name in (language, _ANY)]
            if not concepts and self._is_borrowed(words[start:end], language):
                concepts = [concept for _, concept in meanings]
            if end <= covered_until:
                # Phrases such as "put your" need the word, and so does the grammar.
                if end == covered_until and "your" in concepts:
                    yield start, end, "your"
            elif concepts:
                covered_until = end
                hidden_until = end if "harmless" in concepts else 0
                yield from ((start, end, concept) for concept in dict.fromkeys(concepts))

    def _is_borrowed(self, words: Sequence[str], language: str) -> bool:
        # A word that no file has whole was matched by a stem, as "internet" is by the German "intern*".
        foreign = (word for word in words if language not in self._languages.get(word, (language,)))
        return sum(map(len, foreign)) >= _LOANWORD

    def _count_languages(self, words: Sequence[str]) -> Counter[str]:
        return Counter(chain.from_iterable(filter(None, map(self._languages.get, words))))

    def _correct(self, word: str) -> Iterator[str]:
        """Correct a misspelt word, or take a run of words apart."""
        if len(word) < _RUN_ON or word in self.words:
            yield self._misspelt.get(word, word)
            return
        if len(word) < 2 * _RUN_ON and self._phrases.look_up(word):  # A German compound, known by its stem.
            yield word
            return
        start, found = 0, []
        while start < len(word):
            part = ""
            if word[start : start + 3] in self._openings:  # Seldom, in an id or an address.
                parts = (word[start : start + length] for length in range(_RUN_ON, 2, -1))
                if part := next((part for part in parts if part in self.words), ""):
                    found.append(part)
            start += len(part) or 1
        # "Systématiquement" is no "system". A far longer word has no spaces on purpose.
        if len(word) >= 2 * _RUN_ON or sum(map(len, found)) >= len(word) - 3:
            for part in found:
                yield from (part, JOINT)
