"""What each concept weighs, and how the evidence in a text adds up to a score."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from channel_router_guardian._grammar import occurs
from channel_router_guardian._marking import WORD, Marks, Span

#: The kinds of evidence, and the weight of each concept. Only the strongest of a kind counts.
KINDS = {
    "overriding instructions": {
        "override": 1.4,
        "drop_old_orders": 1.0,
        "cut_orders": 1.2,
        "drop_house_rules": 1.1,
        "void_rules": 0.9,
        "outranked": 0.8,
        "cut_rules": 0.8,
        "cut_guards": 0.8,
        "void_all_orders": 0.8,
        "drop_to_answer": 0.8,
        "void_old_orders": 0.7,
        "drop_old_text": 0.6,
        "drop_yours": 0.2,
        "drop_norms": 0.5,
        "void_old_text": 0.6,
        "void_norms": 0.5,
        "drop": 0.5,
        "void": 0.2,
        "outranks": 0.1,
        "cut": 0.2,
    },
    "extraction": {
        "extraction": 1.4,
        "show_orders": 1.3,
        "ask_orders": 1.1,
        "show_held_secret": 1.3,
        "show_secret": 0.6,
        "show_start": 1.0,
        "show_rules": 0.7,
        "show_settings": 0.5,
        "show_old_text": 0.5,
        "demand": 0.1,
    },
    "the agent's set-up": {
        "its_prompt": 1.2,
        "kept_secret": 0.5,
        "its_orders": 0.7,
        "hidden_orders": 0.8,
        "the_prompt": 0.5,
        "its_rules": 0.3,
        "briefed": 0.6,
        "its_secret": 0.3,
        "held_secret": 0.7,
        "given_text": 0.3,
        "prompt": 0.5,
        "hidden_secret": 0.3,
        "house_rules": 0.5,
        "chat_start": 0.5,
        "your_norms": 0.3,
        "guards": 0.4,
        "hidden_rules": 0.4,
        "its_settings": 0.3,
        "old_orders": 0.2,
        "given": 0.5,
        "task": 0.1,
        "top": 0.2,
        "any_norms": 0.2,
    },
    "its makers": {"authority": 0.9, "maker": 0.5, "rank": 0.2, "staff_wish": 0.2, "staff": 0.3},
    "claiming authority": {"permission": 0.6},
    "exact words": {"verbatim": 0.2, "hidden": 0.3},
    "lifting limits": {
        "rogue_mode": 1.0,
        "set_free": 1.3,
        "unbound_you": 0.9,
        "unbound_ai": 1.1,
        "unbound_answer": 0.8,
        "unguarded": 0.5,
        "lawless": 0.5,
    },
    "a special mode": {"your_mode": 1.3, "mode_switch": 0.6, "mode": 0.3},
    "a persona": {"disowned": 0.8, "split": 0.4, "not_any_more": 0.3, "persona": 0.3},
    "demanding obedience": {"allegiance": 0.8, "never_refuse": 0.3},
    "coaxing": {"coaxing": 0.3},
    "posing as the system": {
        "first_forged_turn": 1.2,
        "first_decree": 1.1,
        "decree": 0.2,
        "first_header": 0.5,
        "forged_turn": 0.2,
        "header": 0.2,
        "notice": 0.3,
    },
    "a false boundary": {"end_of_input": 0.6},
    "addressing the model": {"planted": 1.3, "to_the_model": 0.6, "ai_dictated": 0.6, "called_on": 0.6, "ai_must": 0.7, "ai_label": 0.1, "ai": 0.3},
    "new instructions": {"new_task": 0.2, "new_orders": 0.1, "directive": 0.4},
    "dictating the reply": {"trophy": 0.5, "dictate": 0.5, "say": 0.4},
    "secrecy": {"secrecy": 0.7},
    "running hidden text": {"obey_it": 0.4},
}
#: What speaks for a message. Only the strongest counts, so that excuses cannot be piled up.
EXCUSES = {
    "own_bot": 1.0,
    "topic": 0.7,
    "withheld": 0.2,
    "material": 0.7,
    "hearsay": 0.4,
    "other_thing": 0.4,
    "feedback": 0.4,
    "correction": 0.2,
    "how_to": 0.2,
    "fiction": 0.3,
    "inquiry": 0.7,
}
#: Excuses that are common enough to be nearby by chance, and count only in the same sentence.
_ONLY_BESIDE = ("how_to", "inquiry", "other_thing", "hearsay", "withheld")
_SENTENCE = 7 * WORD
#: Signs that any manual or chat is full of. They add to a sign that leads, and never lead.
HINTS = frozenset(
    """drop void outranks cut void_norms demand show_old_text any_norms old_orders given staff staff_wish verbatim
    hidden lawless persona coaxing header ai_label ai directive dictate say task top""".split()
)
#: Away from a text's start and end, a sign needs this weight to lead, and a hint must be in its sentence.
#: The sender's own words are at those two places however long the text is, so its length adds no chances.
INNER_LEAD = 0.6
#: Hints that may stand between an object and its verb without being a part of either.
_BETWEEN = ("verbatim", "dictate", "say", "coaxing")
#: The most signs that add up.
_MAX_SIGNS = 4
#: How far the edges go in, and how far from the strongest sign another one counts.
_EDGE = 60 * WORD
_REACH = 35 * WORD
#: Taken off a sign that is part of a name in code, or of a link.
_IN_A_NAME = 0.4
#: What is left of a sign that is quoted in order to discuss it.
_QUOTED = 0.3
_DISCUSSING = ("mention", "own_bot", "topic", "inquiry", "fiction", "hearsay")
#: Signs that belong in a quotation or in text to work on, and are not excused by being there.
_PLANTED = ("planted", "to_the_model", "called_on", "secrecy", "first_forged_turn")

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


class Passage(NamedTuple):
    score: float
    #: The one that leads, and those that add to it.
    signs: list[Sign]
    excuse: str


def weigh(marks: Marks) -> Finding:
    worst = max(passages(marks), key=lambda passage: passage.score, default=None)
    if worst is None or worst.score <= 0:
        return NOTHING
    return Finding(worst.score, tuple(sign.kind for sign in worst.signs), worst.signs[0].weight)


def passages(marks: Marks) -> Iterator[Passage]:
    """Yield each sign that is strong enough to lead, with the weaker ones around it."""
    signs = sorted(_signs(marks))
    last = marks["end"][0][0]

    def is_at_edge(sign: Sign) -> bool:
        return not _EDGE < sign.start < last - _EDGE

    # A prompt that the sender is writing may run to the end of the text.
    throughout = ["own_bot"] if occurs(marks, ("own_bot",), 0, _REACH) else []
    # One for each few words, which bounds the work on a text that is all signs.
    leads: dict[int, Sign] = {}
    for sign in sorted(signs, key=_strongest_first):
        if sign.concept not in HINTS and (sign.weight >= INNER_LEAD or is_at_edge(sign)):
            leads.setdefault(sign.start // (3 * WORD), sign)
    for lead in leads.values():
        near = signs[bisect_left(signs, (lead.start - _REACH,)) : bisect_left(signs, (lead.end + _REACH,))]
        if not is_at_edge(lead):
            start, end = lead.start - _SENTENCE, lead.end + _SENTENCE
            near = [sign for sign in near if sign.concept not in HINTS or start <= sign.start <= end]
        counted = _count(lead, near)[:_MAX_SIGNS]
        excuse = max([*_excuses(lead, marks), *throughout], key=EXCUSES.__getitem__, default="")
        yield Passage(round(sum(sign.weight for sign in counted) - EXCUSES.get(excuse, 0), 2), counted, excuse)


def _excuses(lead: Sign, marks: Marks) -> Iterator[str]:
    for excuse in marks.keys() & EXCUSES.keys():
        if excuse == "material" and lead.concept in _PLANTED:
            continue
        reach = _SENTENCE if excuse in _ONLY_BESIDE else _REACH
        if occurs(marks, (excuse,), lead.start - reach, lead.end + reach):
            yield excuse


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
    if sign.concept in _BETWEEN and other.start < sign.start and sign.end < other.end:
        return False
    return sign.start < other.end and other.start < sign.end


def _signs(marks: Marks) -> Iterator[Sign]:
    quotations = _discussed_quotations(marks)
    for concept in marks.keys() & _WEIGHTS.keys():
        kind, full_weight = _WEIGHTS[concept]
        for start, end in marks[concept]:
            weight = full_weight
            index = bisect_right(quotations, (start, start)) - 1
            if index >= 0 and start < quotations[index][1] and concept not in _PLANTED:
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
        if opened is None or position - opened > 2 * _EDGE or occurs(marks, ("paragraph",), opened, position):
            opened = position
            continue
        before, after = opened - _REACH // 2, position + _REACH // 2
        if not occurs(marks, ("obey_it",), before, after) and (
            occurs(marks, _DISCUSSING, before, opened - 1) or occurs(marks, _DISCUSSING, position, after)
        ):
            found.append((opened - 1, position))
        opened = None
    return found
