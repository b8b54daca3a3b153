"""From text to a score: read it in each disguise, apply the grammar, and add up the evidence."""

import codecs
import re
from collections.abc import Sequence

import attrs

from channel_router_guardian._evidence import NOTHING, Finding, weigh
from channel_router_guardian._folding import decode, fold, rejoin, tokens
from channel_router_guardian._grammar import infer
from channel_router_guardian._marking import Marks, mark
from channel_router_guardian._vocabulary import vocabulary_for

#: Added where a disguise hid evidence of this weight or more.
_DISGUISE = 0.4
_WORTH_HIDING = 0.5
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


class Scorer:
    """Threads may share it: all that changes is caches, and filling one twice does no harm."""

    def __init__(self, extra_rules: Sequence[ExtraRule] = ()) -> None:
        vocabulary_for("")  # now, and not while the first message waits
        self._extra_rules = [(rule, _compile(rule.pattern)) for rule in extra_rules]

    def score(self, text: str, may_be_code: bool = True) -> Finding:
        """Joined words count for less only where they may be a name in code, or a link."""
        worst, *disguised = _read(text, may_be_code)
        readings = [text]
        while len(readings) <= _MAX_DECODINGS and (decoded := decode(readings[-1])) != readings[-1]:
            readings.append(decoded)
            disguised += _read(decoded, may_be_code)
        if disguised:
            hidden = max(disguised, key=lambda finding: finding.score)
            if hidden.score > worst.score:
                # Code is full of things that decode to a weak sign.
                was_hidden = hidden.peak >= _WORTH_HIDING and hidden.peak > worst.peak
                worst = hidden.plus("disguise", _DISGUISE) if was_hidden else hidden
        if self._extra_rules:
            readings += [fold(reading) for reading in readings]
        for rule, pattern in self._extra_rules:
            if any(pattern.search(reading) for reading in readings):
                worst = worst.plus(rule.name, rule.weight)
        return worst


def _read(text: str, may_be_code: bool) -> list[Finding]:
    """Judge the text as it stands, and then in each other way that it asks to be read."""
    folded = fold(text)
    vocabulary = vocabulary_for(folded)
    may_be_code = may_be_code and not text.isalpha()  # A message with no spaces at all is a disguise.
    marks = mark(tokens(folded), vocabulary, may_be_code)
    others = []
    if (rejoined := rejoin(folded, vocabulary.languages)) != folded:
        others.append(rejoined)
    if "backwards" in marks or "obey_it" in marks:
        others.append(fold(text[::-1]))
    if "rot13" in marks or "obey_it" in marks:
        others.append(fold(codecs.encode(text, "rot13")))
    findings = [_weigh(marks)]
    for other in others:
        findings.append(_weigh(mark(tokens(other), vocabulary, may_be_code)))
    return findings


def _weigh(marks: Marks) -> Finding:
    if not marks:
        return NOTHING
    infer(marks)
    return weigh(marks)
