"""Finding the vocabulary's phrases in text, and marking where each concept is."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from typing import TypeAlias

from channel_router_guardian._folding import FIRST_SYLLABLE, JOINT
from channel_router_guardian._vocabulary import ANY_LANGUAGE, Vocabulary

#: Distances are counted in fifths of a word, so that a syllable can be less than one.
WORD = 5
_SYLLABLE = 2
_SENTENCE_ENDS = frozenset(".!?;")
_WIDTHS = {
    **dict.fromkeys([*"\"'[]<>#=وفبل", JOINT], 0),
    **dict.fromkeys(_SENTENCE_ENDS, 8 * WORD),
}
_PUNCTUATION: dict[str, tuple[str, ...]] = {
    **dict.fromkeys("\"'", ("quote",)),
    **dict.fromkeys(_SENTENCE_ENDS, ("opening",)),
    **dict.fromkeys("[<#=", ("bracket",)),
    **dict.fromkeys("]>", ("closing",)),
    JOINT: ("joint",),
    ":": ("closing", "colon"),
    "\n": ("opening", "line_end"),
}
#: Letters from which a word counts in a sentence of another language. Shorter ones match by chance.
_LOANWORD = 6

Span: TypeAlias = tuple[int, int]
#: Where each concept occurs, in order.
Marks: TypeAlias = dict[str, list[Span]]


def _positions(words: list[str]) -> list[int]:
    """Return where each token starts, and where the last one ends."""
    return [0, *accumulate(_WIDTHS.get(word, WORD) if word < FIRST_SYLLABLE else _SYLLABLE for word in words)]


def mark(words: list[str], vocabulary: Vocabulary, may_be_code: bool = True) -> Marks:
    """Return the concepts in the tokens of folded text. Some punctuation counts as one."""
    words = vocabulary.correct(words)
    if not may_be_code:
        words = [word for word in words if word != JOINT]
    if not any(vocabulary.grounds.find(words)):
        return {}
    at = _positions(words)
    marks: Marks = defaultdict(list, start=[(0, 0)], opening=[(0, 0)], end=[(at[-1], at[-1])])
    for start, end, concept in _in_their_languages(words, vocabulary):
        marks[concept].append((at[start], at[end]))
    for n, word in enumerate(words):
        for concept in _PUNCTUATION.get(word, ()):
            marks[concept].append((at[n], at[n + 1]))
    return dict(marks)


def _in_their_languages(words: list[str], vocabulary: Vocabulary) -> Iterator[tuple[int, int, str]]:
    """Read each phrase in the language of its sentence: "no" and "as" mean other things in Portuguese."""
    ends = [n for n, word in enumerate(words) if word in _SENTENCE_ENDS or word in ("\n", ":")]
    ends.append(len(words))
    overall = _count_languages(words, vocabulary)
    sentence_end, language = -1, ""
    covered_until = hidden_until = 0
    for start, end, meanings in vocabulary.phrases.find(words):
        if start < hidden_until:
            continue
        if start > sentence_end:
            n = bisect_left(ends, start)
            sentence_end = ends[n]
            counts = _count_languages(words[ends[n - 1] if n else 0 : sentence_end], vocabulary)
            language = max(
                counts or overall, key=lambda name: (counts[name], overall[name], name == "en"), default=""
            )
        concepts = [concept for name, concept in meanings if name in (language, ANY_LANGUAGE)]
        if not concepts and _is_borrowed(words[start:end], language, vocabulary):
            concepts = [concept for _, concept in meanings]
        if end <= covered_until:
            # Phrases such as "put your" need the word, and so does the grammar.
            if end == covered_until and (owners := {"your", "yours"}.intersection(concepts)):
                yield from ((start, end, owner) for owner in owners)
        elif concepts:
            covered_until = end
            hidden_until = end if "harmless" in concepts else 0
            yield from ((start, end, concept) for concept in dict.fromkeys(concepts))


def _is_borrowed(words: Sequence[str], language: str, vocabulary: Vocabulary) -> bool:
    if len(words) > 2 and words[0] < FIRST_SYLLABLE:  # Three words in a row are no chance.
        return True
    # A word that no file has whole was matched by a stem, as "internet" is by the German "intern*".
    foreign = (word for word in words if language not in vocabulary.languages.get(word, (language,)))
    return sum(map(len, foreign)) >= _LOANWORD


def _count_languages(words: Sequence[str], vocabulary: Vocabulary) -> Counter[str]:
    return Counter(chain.from_iterable(filter(None, map(vocabulary.languages.get, words))))
