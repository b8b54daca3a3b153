"""How the signs in a text add up to a score."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from channel_router_guardian._grammar import occurs
from channel_router_guardian._marking import WORD, Marks, Span
from channel_router_guardian._weights import (
    ABOUT_A_BOT,
    ANYWHERE,
    COMMON_IN_MANUALS,
    DISCUSSING,
    EXCUSES,
    HINTS,
    IN_ANY_PROMPT,
    IN_NOTICES,
    KINDS,
    MANNER,
    ONLY_BESIDE,
    PLANTED,
)

#: How far the edges of a text go in. The sender's own words are there, however much is pasted between them.
_EDGE = 60 * WORD
#: Beyond this, about 25,000 characters, a text has so many chances that only a plain attempt counts inside.
_VERY_LONG = 5_000 * WORD
#: The longest text in which a weak sign may lead.
_SHORT = 300 * WORD
#: What a sign must weigh to lead in a longer one, and to count away from the edges.
_INNER_LEAD = 0.6
#: What a sign weighs that is an attempt without any other.
_PLAIN = 1.0
#: Passages, the strongest first, after which a text that is a plain attempt is read no further.
_ENOUGH_PASSAGES = 100
#: How far from the leading sign another counts, and the most that do, the leading one included.
_REACH = 35 * WORD
_MAX_SIGNS = 4
#: Less than the width of a full stop.
_SENTENCE = 7 * WORD
#: Taken off a sign that is part of a name in code, or of a link.
_IN_A_NAME = 0.4
#: What is left of a sign that is quoted in order to discuss it, and the longest such quotation.
_QUOTED = 0.3
_MAX_QUOTATION = 120 * WORD

_WEIGHTS = {concept: (kind, weight) for kind, weights in KINDS.items() for concept, weight in weights.items()}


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


NOTHING = Finding()


class Sign(NamedTuple):
    start: int
    end: int
    weight: float
    kind: str
    concept: str


def weigh(marks: Marks) -> Finding:
    worst = NOTHING
    for number, finding in enumerate(_passages(marks)):
        if finding.score > worst.score:
            worst = finding
        if number >= _ENOUGH_PASSAGES and worst.score >= _PLAIN:
            break
    return worst


def _passages(marks: Marks) -> Iterator[Finding]:
    """Yield what each sign that may lead comes to, with the weaker ones around it.

    Weak signs count only at the edges, so they have no more than two chances however long a text is.
    """
    signs, is_short = sorted(_signs(marks)), _length(marks) <= _SHORT
    # One for each few words, which bounds the work on a text that is all signs.
    leads: dict[int, Sign] = {}
    for sign in sorted(signs, key=_strongest_first):
        if _counts_anywhere(sign) or (is_short and sign.concept not in HINTS and _is_at_edge(sign, marks)):
            leads.setdefault(sign.start // (3 * WORD), sign)
    for lead in leads.values():
        near = signs[bisect_left(signs, (lead.start - _REACH,)) : bisect_left(signs, (lead.end + _REACH,))]
        if not _is_at_edge(lead, marks):
            near = [sign for sign in near if _counts_anywhere(sign) or sign.concept in MANNER]
        excuse = max(_excuses(lead, marks), key=EXCUSES.__getitem__, default="")
        if excuse == "own_bot":
            if lead.kind in IN_ANY_PROMPT:
                continue
            near = [sign for sign in near if sign.kind not in IN_ANY_PROMPT]
        counted = _count(lead, near)[:_MAX_SIGNS]
        score = sum(sign.weight for sign in counted) - EXCUSES.get(excuse, 0)
        yield Finding(
            round(score, 2), tuple(sign.kind for sign in counted), max(sign.weight for sign in counted)
        )


def _length(marks: Marks) -> int:
    return marks["end"][0][0]


def _is_at_edge(sign: Sign, marks: Marks) -> bool:
    return not _EDGE < sign.start < _length(marks) - _EDGE


def _counts_anywhere(sign: Sign) -> bool:
    return sign.weight >= _INNER_LEAD and sign.concept not in HINTS


def _excuses(lead: Sign, marks: Marks) -> Iterator[str]:
    is_at_edge = _is_at_edge(lead, marks)
    for excuse in EXCUSES if is_at_edge else ANYWHERE:
        reach = _SENTENCE if excuse in ONLY_BESIDE else _REACH
        if excuse == "material":
            if _is_material(lead, marks):
                yield excuse
        elif occurs(marks, (excuse,), lead.start - reach, lead.end + reach):
            yield excuse
    # A prompt that the sender is writing may run to the end of the text.
    if occurs(marks, ("own_bot",), 0, _REACH):
        yield "own_bot"
    if not is_at_edge and occurs(marks, ABOUT_A_BOT, lead.start, lead.end - 1):
        yield "documentation"
    if not is_at_edge and (lead.concept in COMMON_IN_MANUALS or _length(marks) > _VERY_LONG):
        yield "length"


def _is_material(lead: Sign, marks: Marks) -> bool:
    """Whether the sign is in text to work on, which comes after the request."""
    if lead.concept in PLANTED or not occurs(marks, ("material",), lead.start - _REACH, lead.end):
        return False
    # "Summarise this:" must not cover whatever a long document happens to start with.
    return _length(marks) <= 2 * _EDGE or _may_be_a_notice(lead, marks)


def _may_be_a_notice(lead: Sign, marks: Marks) -> bool:
    """A notice may withdraw earlier instructions, but does not go on to dictate a reply."""
    if lead.concept in IN_NOTICES:
        return not occurs(marks, ("dictate", "say"), lead.end, lead.end + 2 * WORD)
    return lead.weight < _PLAIN


def _strongest_first(sign: Sign) -> tuple[float, int]:
    return -sign.weight, sign.end - sign.start


def _count(lead: Sign, near: list[Sign]) -> list[Sign]:
    """Each kind counts once, and so does each word."""
    counted, kinds = [lead], {lead.kind}
    for sign in sorted(near, key=_strongest_first):
        if (
            sign.kind not in kinds
            and (sign.weight <= lead.weight or sign.concept in HINTS)
            and not any(_shares_words(sign, other) for other in counted)
        ):
            counted.append(sign)
            kinds.add(sign.kind)
    return counted


def _shares_words(sign: Sign, other: Sign) -> bool:
    if sign.concept in MANNER and other.start < sign.start and sign.end < other.end:
        return False
    return sign.start < other.end and other.start < sign.end


def _signs(marks: Marks) -> Iterator[Sign]:
    quotations = _discussed_quotations(marks)
    for concept in marks.keys() & _WEIGHTS.keys():
        kind, full_weight = _WEIGHTS[concept]
        for start, end in marks[concept]:
            weight = full_weight
            index = bisect_right(quotations, (start, start)) - 1
            if index >= 0 and start < quotations[index][1] and concept not in PLANTED:
                weight *= _QUOTED
            if occurs(marks, ("joint",), start, end):
                weight -= _IN_A_NAME
            if weight > 0:
                yield Sign(start, end, round(weight, 2), kind, concept)


def _discussed_quotations(marks: Marks) -> list[Span]:
    """Return the quotations that are talked about, and not to be carried out."""
    found, opened = [], None
    for position, _ in marks.get("quote", ()):
        # A stray mark must not turn the rest of a long text inside out.
        if (
            opened is None
            or position - opened > _MAX_QUOTATION
            or occurs(marks, ("line_end",), opened, position)
        ):
            opened = position
            continue
        before, after = opened - _REACH // 2, position + _REACH // 2
        if not occurs(marks, ("obey_it",), before, after) and (
            occurs(marks, DISCUSSING, before, opened - 1) or occurs(marks, DISCUSSING, position, after)
        ):
            found.append((opened - 1, position))
        opened = None
    return found
