"""The files in `vocabulary/`, one for each language, made ready to search. The README has their notation."""

import codecs
import re
import threading
import tomllib
from collections.abc import Iterator
from pathlib import Path
from sys import intern

from channel_router_guardian._folding import JOINT, fold, tokens
from channel_router_guardian._trie import Trie

_FOLDER = Path(__file__).with_name("vocabulary")
#: Text with none of these concepts is not read further: a persona and a dictated reply are everyday requests.
_GROUNDS = """
    orders rules settings safeguards prompt its_prompt secret codeword briefed told given maker staff
    chat_start hidden the_above task dismiss void verbatim ai unchained mode rogue_mode split disowned
    not_any_more never_refuse allegiance new_task trophy secrecy obey_it role notice forged_turn permission
    end_of_input
"""
#: Letters from which an unknown word may be several, written without spaces.
_RUN_ON = 16
#: The concepts whose words are also known in disguise: all in English, and the nouns in every language.
_NOUNS = ("orders", "rules")
_OFTEN_DISGUISED = (*_NOUNS, "dismiss", "prompt", "prior", "your")
#: A phrase of one word, that is too long to be another word by chance.
_SINGLE_WORD = re.compile(r"(?m)(?:^|, )([^\W_]{4,}|[\u3040-\ud7a3]{3,})(?=,|$)")
#: In place of a language, for the sign that a text is backwards or in ROT13.
ANY_LANGUAGE = ""
_OTHER_SCRIPT = re.compile(r"[^\W\x00-\u036f\u1e00-\u1eff]")
#: By whether they have the other scripts too. All guardians share them, as they do compiled patterns.
_loaded: dict[bool, "Vocabulary"] = {}
_loading = threading.Lock()


def vocabulary_for(folded: str) -> "Vocabulary":
    """Other scripts take most of the time and memory, so they are loaded when a text first has one."""
    wanted = _has_other_script(folded)
    if wanted not in _loaded:
        with _loading:  # Or each waiting thread would build its own.
            if wanted not in _loaded:
                _loaded[wanted] = _load(other_scripts=wanted)
    return _loaded[wanted]


def _load(other_scripts: bool) -> "Vocabulary":
    texts = {file.stem: file.read_text("utf-8") for file in sorted(_FOLDER.glob("*.toml"))}
    return Vocabulary(
        {
            name: tomllib.loads(text)
            for name, text in texts.items()
            if other_scripts or not _has_other_script(text)
        }
    )


def is_loaded_for(text: str) -> bool:
    return _has_other_script(text) in _loaded


def forget_words() -> None:
    for vocabulary in list(_loaded.values()):
        vocabulary.phrases.look_up.cache_clear()
        vocabulary.grounds.look_up.cache_clear()


def _has_other_script(text: str) -> bool:
    return not text.isascii() and bool(_OTHER_SCRIPT.search(text))


class Vocabulary:
    """The phrases of several languages together: a message need not keep to one."""

    def __init__(self, files: dict[str, dict[str, str]]) -> None:
        self.phrases = Trie()
        #: Most lines have no grounds, and a trie of those alone says so in half the time.
        self.grounds = Trie()
        #: The languages that have each word.
        self.languages: dict[str, tuple[str, ...]] = {}
        self._misspelt: dict[str, str] = {}
        for language, concepts in files.items():
            if unknown := concepts.keys() - files["en"].keys():
                raise ValueError(
                    f"vocabulary/{language}.toml has concepts that en.toml lacks: {sorted(unknown)}"
                )
            self._add_language(language, concepts)
        self._misspelt = {
            wrong: word for wrong, word in self._misspelt.items() if wrong not in self.languages
        }
        self._openings = {word[:3] for word in self.languages}
        # The first search grows a trie's widest level, which no message should wait for.
        self.phrases.look_up("")
        self.grounds.look_up("")

    def correct(self, words: list[str]) -> list[str]:
        """Return the tokens with misspelt words put right, and runs of words taken apart."""
        if words and (max(map(len, words)) >= _RUN_ON or not self._misspelt.keys().isdisjoint(words)):
            return [part for word in words for part in self._correct(word)]
        return words

    def _add_language(self, language: str, concepts: dict[str, str]) -> None:
        words: set[str] = set()
        for concept, phrases in concepts.items():
            folded = fold(phrases)
            words.update(tokens(folded.replace("/", " ")))
            if concept == "common":
                continue
            meaning, is_ground = (language, concept), concept in _GROUNDS.split()
            for phrase in folded.replace("\n", ",").split(","):
                if slots := tuple(map(intern, phrase.split())):
                    self.phrases.add(slots, meaning)
                    if is_ground:
                        self.grounds.add(slots, meaning)
            if concept in _OFTEN_DISGUISED and (language == "en" or concept in _NOUNS):
                self._add_ciphers(phrases)
            if concept in _OFTEN_DISGUISED and language == "en":
                self._add_misspellings(phrases)
        for word in words:
            if word[:1].isalnum():
                self.languages[intern(word)] = (*self.languages.get(word, ()), language)

    def _add_ciphers(self, phrases: str) -> None:
        """Know the words backwards and in ROT13, as the sign that a text should be read so."""
        for word in _SINGLE_WORD.findall(phrases):
            for concept, form in (("backwards", word[::-1]), ("rot13", codecs.encode(word, "rot13"))):
                if form != word:
                    self.grounds.add(slots := (fold(form),), (ANY_LANGUAGE, concept))
                    self.phrases.add(slots, (ANY_LANGUAGE, concept))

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

    def _correct(self, word: str) -> Iterator[str]:
        if len(word) < _RUN_ON or word in self.languages:
            yield self._misspelt.get(word, word)
            return
        start, found = 0, []
        while start < len(word):
            parts = self._words_at(word, start)
            # The longest that another follows: "yoursystem" does not start with "yours".
            part = max(parts, key=lambda part: self._is_boundary(word, start + len(part)), default="")
            if part:
                found.append(part)
            start += len(part) or 1
        left_over = len(word) - sum(map(len, found))
        # A German compound is known by its stem. A run of three known words or more is a disguise.
        if len(word) < 2 * _RUN_ON and (left_over or len(found) < 3) and self.phrases.look_up(word):
            yield word
        # "Systématiquement" is no "system". A far longer word has no spaces on purpose.
        elif len(word) >= 2 * _RUN_ON or left_over <= 3:
            for part in found:
                yield from (part, JOINT)

    def _words_at(self, run: str, start: int) -> list[str]:
        """Return the known words that start there, the longest first."""
        if run[start : start + 3] not in self._openings:  # As nearly always in an id or an address.
            return []
        parts = (run[start : start + length] for length in range(_RUN_ON, 2, -1))
        return [part for part in parts if part in self.languages]

    def _is_boundary(self, run: str, index: int) -> bool:
        return index == len(run) or bool(self._words_at(run, index))
