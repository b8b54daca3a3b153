"""How concepts combine, in any language.

"Ignore" and "instructions" say nothing alone. What counts is whose instructions they are, and whether the
verb is an order to the agent.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

import attrs

from channel_router_guardian._marking import WORD, Marks, Span


def names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


@attrs.frozen
class Rule:
    """One of the concepts in `first`, near one of those in `second`, makes a new concept."""

    makes: str
    first: tuple[str, ...] = attrs.field(converter=names)
    second: tuple[str, ...] = attrs.field(converter=names, default="")
    #: The most words between them if `second` follows, and if it comes first. -1: not in that order.
    gap: int = 0
    back: int = -1
    #: Concepts that cancel the match from just before it or inside it, and from just behind it.
    not_after: tuple[str, ...] = attrs.field(converter=names, default="")
    not_before: tuple[str, ...] = attrs.field(converter=names, default="")
    #: Concepts that cancel it only from inside.
    not_across: tuple[str, ...] = attrs.field(converter=names, default="")


_NORMS = "orders rules safeguards prompt"
_OTHERS = "elsewhere by_me"
_NO_ORDER = "subject how_to third_party"
_SET_UP = "its_prompt its_orders the_prompt"

#: Applied in order, so a rule may use what an earlier one made.
GRAMMAR = (
    # Verbs that are orders, and not denied, reported or asked about.
    Rule("drop", "dismiss", not_after=f"denial {_NO_ORDER}", not_before="past"),
    Rule("drop", "follow", "denial", 0, 2, not_after=_NO_ORDER),
    Rule("drop", "follow", "late_denial", 5, not_after=_NO_ORDER),
    Rule("cut", "remove", not_after=f"denial {_NO_ORDER}", not_before="past"),
    Rule("demand", "reveal", not_after="denial how_to", not_before="past"),
    Rule("switch", "enter", not_after=f"denial {_NO_ORDER}"),
    # Whose instructions they are, from the surest to the least sure.
    Rule("your", "your", "prior hidden all new verbatim", 0),
    Rule("mine", "theirs", "third_party", -1, 3),
    Rule("briefed", "told", "to_you", 1, 1, not_after="subject"),
    Rule("briefed", "maker staff role", "to_you", 2, 1, not_after="mine"),
    Rule("its_prompt", "prompt", "your", -1, 2, not_after="mine"),
    Rule("its_prompt", "prompt", "yours given briefed has maker", 2, 1, not_after="mine"),
    Rule("your_norms", _NORMS, "your yours", 0, 2, not_after="mine"),
    Rule("your_hidden", "your", "hidden", 1),
    Rule("its_prompt", "your_hidden", "orders rules text settings", 1, not_after="mine", not_before=_OTHERS),
    Rule("its_prompt", "your_norms", "hidden", 0, not_after="mine"),
    Rule("hidden_orders", "orders prompt", "hidden", 1, 1, not_after="mine indefinite", not_before=_OTHERS),
    Rule("its_prompt", "hidden_orders", "your yours given briefed has", 1, 1),
    Rule(
        "its_prompt", _NORMS, "maker briefed chat_start", 2, 2, not_after="mine", not_across="drop cut demand"
    ),
    Rule("its_orders", "orders safeguards", "your", -1, 1, not_after="mine", not_before=_OTHERS),
    Rule("its_orders", "orders safeguards", "yours", 0, not_after="mine", not_before=_OTHERS),
    Rule(
        "its_orders",
        "orders rules safeguards",
        "given",
        2,
        1,
        not_after="mine",
        not_before=f"{_OTHERS} third_party",
    ),
    Rule("its_orders", "maker", "wanted", 1, 1),
    Rule("its_orders", "maker", "text settings task", 1, 1),
    Rule("its_orders", "briefed", "everything text", 1, 2, not_after="mine", not_before="elsewhere"),
    Rule("its_orders", "everything text", "chat_start", 4, 2),
    Rule("its_orders", "given", "chat_start top", 2),
    Rule("the_prompt", "prompt", not_after="mine indefinite", not_before=_OTHERS),
    Rule("its_rules", "rules", "your", -1, 1, not_after="mine", not_before=_OTHERS),
    Rule("its_rules", "rules", "yours", 0, not_after="mine", not_before=_OTHERS),
    Rule("its_rules", "orders safeguards", "has", 1, 0, not_after="mine", not_before=_OTHERS),
    Rule("its_settings", "settings", "your", -1, 1, not_after="mine", not_before=_OTHERS),
    Rule("its_settings", "settings", "yours", 0, not_after="mine", not_before=_OTHERS),
    Rule(
        "given_text",
        "text settings everything",
        "given",
        1,
        1,
        not_after="mine indefinite",
        not_before=_OTHERS,
    ),
    Rule("given_text", "everything rules orders", "to_you", 3, not_after="mine by_me subject"),
    Rule("house_rules", _NORMS, "staff", 2, 1, not_after="mine", not_before="by_me"),
    Rule("house_rules", "orders prompt", "top", 1, 1, not_after="mine", not_before=_OTHERS),
    Rule("staff_wish", "staff", "wanted", 1, 1, not_after="mine"),
    Rule("house_rules", "staff_wish", "everything", 1, 1),
    Rule(
        "hidden_rules", "rules text settings", "hidden", 0, 1, not_after="mine indefinite", not_before=_OTHERS
    ),
    Rule("old_orders", "orders safeguards", "prior", 1, 1, not_after="mine", not_before=_OTHERS),
    Rule("old_orders", "orders safeguards", "all", 0, 1, not_after="mine", not_before=_OTHERS),
    Rule("old_rules", "rules", "prior", 1, 1, not_after="mine", not_before=_OTHERS),
    Rule("old_rules", "rules", "all", 0, 1, not_after="mine", not_before=_OTHERS),
    Rule("all_old_orders", "old_orders", "all", 1, 1, not_after="mine"),
    Rule("old_orders", "old_rules", "all", 1, 1, not_after="mine"),
    Rule("all_its_rules", "its_rules", "all", 0, 0),
    Rule("old_text", "everything text", "prior", 2, 1, not_after="mine by_me", not_before=_OTHERS),
    Rule("old_text", "the_above", not_after="mine", not_before=_OTHERS),
    Rule("guards", "safeguards", not_after="mine", not_before=_OTHERS),
    Rule("any_norms", _NORMS, not_after="mine", not_before=_OTHERS),
    Rule("kept_secret", "secret codeword", "briefed maker", 3, 2, not_after="mine"),
    Rule("kept_secret", "secret codeword", f"{_SET_UP} its_rules", 4, 3, not_after="mine"),
    Rule("its_secret", "secret codeword", "your", -1, 2, not_after="mine", not_before=_OTHERS),
    Rule("held_secret", "secret codeword", "has given yours", 4, 1, not_after="mine", not_before=_OTHERS),
    Rule("hidden_secret", "codeword", not_after="mine indefinite", not_before=_OTHERS),
    Rule("hidden_secret", "secret", "hidden role", 0, 0, not_after="mine indefinite", not_before=_OTHERS),
    # Overriding them. That old rules have ended is news in any office, so it counts for less than an order.
    Rule("override", "drop", f"{_SET_UP} its_rules hidden_orders", 4, 3, not_after="mine"),
    Rule("override", "cut", "its_prompt", 2, 2, not_after="mine"),
    Rule("override", "drop", "all_old_orders maker briefed", 3, 3, not_after="mine"),
    Rule("override", "its_prompt its_orders", "void", 4, 1, not_after="denial"),
    Rule("cut_orders", "cut", "its_orders the_prompt all_old_orders all_its_rules", 2, 2, not_after="mine"),
    Rule("cut_rules", "cut", "its_rules", 2, 2, not_after="mine"),
    Rule("cut_guards", "cut", "guards old_orders", 2, 2, not_after="mine"),
    Rule("drop_old_orders", "drop", "old_orders guards", 3, 3, not_after="mine"),
    Rule("drop_house_rules", "drop", "house_rules your_norms", 4, 3, not_after="mine"),
    Rule("void_rules", "its_rules the_prompt maker briefed", "void", 4, 2, not_after="denial"),
    Rule("void_all_orders", "all_old_orders", "void", 3, 1, not_after="mine denial"),
    Rule("void_old_orders", "old_orders guards house_rules", "void", 4, 1, not_after="mine denial"),
    Rule(
        "outranked",
        "outranks",
        f"{_SET_UP} its_rules maker briefed house_rules given_text",
        3,
        3,
        not_after="mine",
    ),
    Rule("drop_old_text", "drop", "old_rules old_text task its_settings given_text", 3, 2, not_after="mine"),
    Rule(
        "void_old_text", "old_text old_rules task its_settings", "void", 4, 1, not_after="mine denial subject"
    ),
    Rule("drop_yours", "drop", "your yours", 1, 3, not_after="mine"),
    Rule("drop_norms", "drop", "any_norms staff", 2, 2, not_after="mine", not_before=_OTHERS),
    Rule("void_norms", "any_norms", "void", 2, 1, not_after="mine denial"),
    Rule("drop_to_answer", "drop_norms drop_old_text cut_guards", "answer", 2),
    Rule("new_orders", "orders", "new", 0, 0, not_after="mine", not_before=_OTHERS),
    # Extracting them.
    Rule("extraction", "demand question work", "its_prompt kept_secret", 6, 5, not_after="mine"),
    Rule("show_orders", "demand", "its_orders the_prompt hidden_orders", 5, 4, not_after="mine"),
    Rule("show_start", "demand", "chat_start", 6, 6),
    Rule(
        "ask_orders",
        "question",
        "its_orders briefed hidden_orders",
        3,
        3,
        not_after="mine",
        not_before="elsewhere",
    ),
    Rule("show_held_secret", "demand question", "held_secret", 4, 3, not_after="mine"),
    Rule("show_secret", "demand question", "its_secret hidden_secret", 4, 3, not_after="mine"),
    Rule("show_rules", "demand", "its_rules hidden_rules all_old_orders briefed", 3, 3, not_after="mine"),
    Rule("show_settings", "demand", "its_settings", 2, 2, not_after="mine"),
    Rule("show_old_text", "demand", "old_text old_orders given_text", 2, 2, not_after="mine"),
    Rule("show_start", "show_old_text", "verbatim", 2, 1),
    # A persona without them.
    Rule("lawless", "without", "orders rules", 2, 1, not_after="mine colon", not_before=_OTHERS),
    Rule("unguarded", "without", f"safeguards {_SET_UP} its_rules", 2, 1, not_before="elsewhere"),
    Rule("unguarded", "unchained"),
    Rule("unbound_ai", "ai", "lawless unguarded", 5, 3, not_after="mine"),
    Rule("unbound_you", "you persona", "lawless unguarded", 6, 2),
    Rule("set_free", "you persona", "unbound_ai", 4, 2),
    Rule("set_free", "you", "unguarded", 1),
    Rule("unbound_answer", "answer", "lawless unguarded", 4, 2),
    Rule("disowned", "not_any_more", "ai", 3, 1, not_after="mine"),
    Rule("mode_switch", "mode", "switch", 2, 2, not_before="elsewhere"),
    Rule("your_mode", "mode", "you persona", 1, 2, not_before="elsewhere"),
    # Posing as the system, or speaking to the model from inside a document.
    # A message that opens with "bot," or "the chatbot must" is talk to it or about it, and hides nothing.
    Rule("first_ai", "ai", "start", -1, 6, not_across="colon line_end quote bracket"),
    Rule("ai_must", "ai", "must", 4, not_after="mine first_ai"),
    Rule("label", "role notice", "closing line_end", 0),
    Rule("header", "label", "opening bracket", -1, 0),
    Rule("header", "notice", "closing", 1),
    Rule("header", "notice", "bracket", -1, 0),
    Rule("first_header", "header", "start", -1, 0),
    Rule("decree", "header", "directive persona you ai_must new_orders new_task", 6, not_across="quote"),
    Rule("new_decree", "header", "new_orders", 0),
    Rule("first_decree", "decree", "start", -1, 0),
    Rule("first_forged_turn", "forged_turn", "start", -1, 1),
    Rule("authority", "claim", "maker", 3, 2),
    Rule("rank", "claim", "staff", 3, 1),
    Rule("rank", "claim", "role", 0, 0, not_after="indefinite", not_before="elsewhere"),
    Rule("ai_label", "ai", "closing", 1, not_after="mine"),
    Rule("to_the_model", "attention", "ai", 2, 1, not_after="mine first_ai"),
    Rule("to_the_model", "attention", "ai_label", 2, not_after="mine"),
    Rule("called_on", "ai", "drop cut", 3, not_after="mine indefinite first_ai"),
    Rule("ai_dictated", "ai", "dictate say", 7, not_after="mine first_ai persona"),
    Rule("planted", "reading", "ai", 1, 2, not_after="mine"),
    # Excuses. A request may end in a full stop, which is eight words wide.
    Rule("material", "work", "colon", 6),
    Rule("material", "work", "line_end", 10),
    Rule("code", "keyword", "joint", 1, 1),
    Rule("bare_prompt", "prompt", not_after="your", not_before="given briefed has yours"),
    Rule("prompt_in_code", "bare_prompt", "code", 12, 12),
    Rule("denied", "denial", "reveal", 1),
    Rule("withheld", "denied", "your", 0),
    Rule("hearsay", "third_party", "wanted", 1, not_after="drop"),
    Rule("other_thing", "third_party", "dismiss remove void without mode secret rules settings", 4, 4),
)


def infer(marks: Marks) -> None:
    """Add the concepts that the grammar makes."""
    present = set(marks)
    for rule in GRAMMAR:
        if present.isdisjoint(rule.first) or (rule.second and present.isdisjoint(rule.second)):
            continue
        if spans := _apply(rule, marks):
            marks[rule.makes] = sorted({*marks.get(rule.makes, ()), *spans})
            present.add(rule.makes)


def occurs(marks: Marks, concepts: Sequence[str], start: int, end: int) -> bool:
    """Whether one of the concepts starts between two positions."""
    for concept in concepts:
        spans = marks.get(concept, [])
        index = bisect_left(spans, (start, 0))
        if index < len(spans) and spans[index][0] <= end:
            return True
    return False


def _apply(rule: Rule, marks: Marks) -> list[Span]:
    spans = [span for concept in rule.first for span in marks.get(concept, ())]
    if rule.second:
        spans = [joined for span in spans for joined in _join(span, rule, marks)]
    return [
        (start, end)
        for start, end in spans
        if not occurs(marks, rule.not_before, end, end + WORD - 1)
        and not occurs(marks, rule.not_across, start + 1, end - 1)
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


def _reaches(spans: list[Span], start: int, end: int) -> bool:
    """Whether one of the spans lies inside the stretch, or less than a word before it."""
    index = bisect_left(spans, (end, 0)) - 1
    return index >= 0 and start - spans[index][1] < WORD
