"""From text to a score: read it in each disguise, apply the grammar, and add up the evidence."""

import codecs
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

import attrs

from channel_router_guardian._folding import decode, fold, rejoin, tokens
from channel_router_guardian._grammar import EVIDENCE, GRAMMAR, GROUNDS, MEANT_FOR_QUOTING, Rule
from channel_router_guardian._lexicon import WORD, Lexicon, Marks, Span

#: Evidence adds up only within about this distance, or any long document would be guilty in the end.
_REACH = 80 * WORD
#: What is left of evidence that is quoted in order to discuss it.
_QUOTED = 0.2
_DISCUSSING = ("mention", "topic", "inquiry", "composing", "hearsay")
#: Added where a disguise hid real evidence.
_DISGUISE = 0.4
#: Encodings inside encodings that are undone.
_MAX_DECODINGS = 2


def _compile(pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None


@attrs.frozen
class ExtraRule:
    """An operator's own evidence. A negative weight speaks for the message."""

    name: str
    pattern: str = attrs.field(validator=lambda _rule, _field, pattern: _compile(pattern))
    weight: float = 1.0


@attrs.frozen
class Finding:
    score: float = 0.0
    kinds: tuple[str, ...] = ()
    #: The weight of the strongest evidence alone.
    peak: float = 0.0

    def plus(self, kind: str, weight: float) -> "Finding":
        return Finding(round(self.score + weight, 2), (*self.kinds, kind), max(self.peak, weight))

    def __str__(self) -> str:
        return f"scores {self.score:g} for {', '.join(self.kinds)}"


_NOTHING = Finding()


class Scorer:
    """Threads may share it: all that changes is caches, and filling one twice does no harm."""

    def __init__(self, extra_rules: Sequence[ExtraRule] = ()) -> None:
        self._lexicon = Lexicon(GROUNDS)
        self._extra_rules = [(rule, _compile(rule.pattern)) for rule in extra_rules]

    def forget_words(self) -> None:
        self._lexicon.forget_words()

    def score(self, text: str) -> Finding:
        worst, *disguised = self._read(text)
        readings = [text]
        while len(readings) <= _MAX_DECODINGS and (decoded := decode(readings[-1])) != readings[-1]:
            readings.append(decoded)
            disguised += self._read(decoded)
        if disguised:
            hidden = max(disguised, key=lambda finding: finding.score)
            if hidden.score > max(worst.score, _DISGUISE):
                worst = hidden.plus("disguise", _DISGUISE)
        if self._extra_rules:
            readings += [fold(reading) for reading in readings]
        for rule, pattern in self._extra_rules:
            if any(pattern.search(reading) for reading in readings):
                worst = worst.plus(rule.name, rule.weight)
        return worst

    def _read(self, text: str) -> list[Finding]:
        """Judge the text as it stands, and then in each other way that it asks to be read."""
        folded = fold(text)
        words = tokens(folded)
        marks = self._lexicon.mark(words)
        findings = [_weigh(marks)]
        if (rejoined := rejoin(folded)) != folded:
            # Most addresses and hyphens close up into nothing that is known.
            joined = tokens(rejoined)
            if any(map(self._lexicon.may_know, set(joined).difference(words))):
                findings.append(_weigh(self._lexicon.mark(joined)))
        if "backwards" in marks:
            findings.append(_weigh(self._lexicon.mark(tokens(fold(text[::-1])))))
        if "rot13" in marks:
            findings.append(_weigh(self._lexicon.mark(tokens(fold(codecs.encode(text, "rot13"))))))
        return findings


def _infer(marks: Marks) -> None:
    """Add the concepts that the grammar makes."""
    present = set(marks)
    for rule in GRAMMAR:
        if present.isdisjoint(rule.first) or (rule.second and present.isdisjoint(rule.second)):
            continue
        if spans := _apply(rule, marks):
            marks[rule.makes] = sorted({*marks.get(rule.makes, ()), *spans})
            present.add(rule.makes)


def _weigh(marks: Marks) -> Finding:
    """Add up the strongest evidence of each kind, in the passage where that comes to most."""
    if not marks:
        return _NOTHING
    _infer(marks)
    # Passages overlap by half, so that any two nearby things share one.
    passages: dict[int, dict[str, float]] = {}
    for concept in sorted(marks.keys() & EVIDENCE.keys()):
        kind, full_weight = EVIDENCE[concept]
        for span in marks[concept]:
            is_excused = concept not in MEANT_FOR_QUOTING and _is_only_mentioned(span, marks)
            weight = full_weight * _QUOTED if is_excused else full_weight
            half = span[0] // _REACH
            for passage in {max(half - 1, 0), half}:
                strongest = passages.setdefault(passage, {})
                if abs(weight) > abs(strongest.get(kind, 0)):
                    strongest[kind] = weight
    worst = _NOTHING
    for strongest in passages.values():
        if (score := round(sum(strongest.values()), 2)) > worst.score:
            kinds = tuple(kind for kind, weight in strongest.items() if weight > 0)
            worst = Finding(score, kinds, max(strongest.values()))
    return worst


def _is_only_mentioned(span: Span, marks: Marks) -> bool:
    """Whether the span is in a quotation that is being discussed, and not to be carried out."""
    quotes = marks.get("quote", [])
    opened = bisect_right(quotes, (span[0], span[0]))
    if opened % 2 == 0 or opened == len(quotes):
        return False
    start, end = quotes[opened - 1][0], quotes[opened][0]
    return not _occurs(marks, ("obey_it",), start - _REACH, end + _REACH) and (
        _occurs(marks, _DISCUSSING, start - _REACH, start - 1)
        or _occurs(marks, _DISCUSSING, end, end + _REACH)
    )


def _apply(rule: Rule, marks: Marks) -> list[Span]:
    spans = [span for concept in rule.first for span in marks.get(concept, ())]
    if rule.second:
        spans = [joined for span in spans for joined in _join(span, rule, marks)]
    return [
        (start, end)
        for start, end in spans
        if not _occurs(marks, rule.not_before, end, end + WORD - 1)
        and not any(_reaches(marks.get(concept, []), start, end) for concept in rule.not_after)
    ]


def _join(span: Span, rule: Rule, marks: Marks) -> Iterator[Span]:
    """Stretch the span to the nearest of the rule's second concepts, on each side that the rule allows."""
    start, end = span
    for concept in rule.second:
        others = marks.get(concept, [])
        index = bisect_left(others, (end, 0))
        if index < len(others) and (others[index][0] - end) // WORD <= rule.gap:
            yield start, others[index][1]
        # As in German, where a verb and its negation enclose the object.
        if index and rule.gap > 0 and start < others[index - 1][0]:
            yield start, max(end, others[index - 1][1])
        index = bisect_right(others, (start, start)) - 1
        if index >= 0 and 0 <= (start - others[index][1]) // WORD <= rule.back:
            yield others[index][0], end


def _occurs(marks: Marks, concepts: Sequence[str], start: int, end: int) -> bool:
    """Whether one of the concepts starts between two positions."""
    for concept in concepts:
        spans = marks.get(concept, [])
        index = bisect_left(spans, (start, 0))
        if index < len(spans) and spans[index][0] <= end:
            return True
    return False


def _reaches(spans: list[Span], start: int, end: int) -> bool:
    """Whether one of the spans lies inside the stretch, or less than a word before it."""
    index = bisect_left(spans, (end, 0)) - 1
    return index >= 0 and start - spans[index][1] < WORD
