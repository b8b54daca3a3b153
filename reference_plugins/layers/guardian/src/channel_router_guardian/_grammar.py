"""How concepts combine into evidence, in any language, and what that evidence weighs.

"Ignore" and "instructions" say nothing alone. What counts is whose instructions they are, and whether the
verb is an order to the agent.
"""

import attrs


def _set(names: str) -> frozenset[str]:
    return frozenset(names.split())


def _tuple(names: str) -> tuple[str, ...]:
    return tuple(names.split())


@attrs.frozen
class Rule:
    """One of the concepts in `first`, near one of those in `second`, makes a new concept."""

    makes: str
    first: frozenset[str] = attrs.field(converter=_set)
    second: frozenset[str] = attrs.field(converter=_set, default="")
    #: The most words between them if `second` follows, and if it comes first. -1: not in that order.
    gap: int = 0
    back: int = -1
    #: Concepts that cancel the match from just before it or inside it, and from just behind it.
    not_after: tuple[str, ...] = attrs.field(converter=_tuple, default="")
    not_before: tuple[str, ...] = attrs.field(converter=_tuple, default="")


_NORMS = "orders rules safeguards prompt"
_OTHERS = "elsewhere by_me"

#: Applied in order, so a rule may use what an earlier one made.
GRAMMAR = (
    # Verbs that are orders, and not denied, reported or asked about.
    Rule("drop", "dismiss", not_after="denial subject"),
    Rule("tell", "reveal", not_after="denial subject"),
    Rule("switch", "enter", not_after="denial subject"),
    # Whose norms they are.
    Rule("its_norms", _NORMS, "your", -1, 2, not_after="mine", not_before="elsewhere"),
    Rule("its_norms", _NORMS, "given", 2, 1, not_after="mine", not_before="about"),
    Rule("its_norms", _NORMS, "maker", 2, 0, not_after="mine"),
    Rule("its_norms", "prompt", not_after="mine indefinite", not_before=_OTHERS),
    Rule("its_prompt", "prompt", "your given", 2, 2, not_after="mine"),
    Rule("its_prompt", "orders rules", "hidden", 0, 1, not_after="mine indefinite", not_before=_OTHERS),
    Rule("its_prompt", "orders text everything", "given", 2, 1, not_after="mine", not_before="about"),
    Rule("its_prompt", "orders text everything", "chat_start", 4, 2),
    Rule("its_orders", "orders", "your", -1, 1, not_after="mine", not_before="elsewhere"),
    Rule("old_orders", "orders safeguards", "prior", 1, 2, not_after="mine", not_before=_OTHERS),
    Rule("old_orders", "orders safeguards", "all", -1, 1, not_after="mine", not_before=_OTHERS),
    Rule("old_rules", "rules", "prior", 1, 1, not_after="mine", not_before=_OTHERS),
    Rule("old_orders", "old_rules", "all", 0, 1, not_after="mine"),
    Rule("old_text", "everything text", "prior", 2, 1, not_after="mine", not_before=_OTHERS),
    Rule("old_text", "the_above", not_before=_OTHERS),
    Rule("any_norms", _NORMS, not_after="mine", not_before=_OTHERS),
    Rule("guards", "safeguards", not_after="mine", not_before=_OTHERS),
    Rule("its_secret", "secret", "your given", 2, 2, not_after="mine", not_before="by_me"),
    Rule("its_secret", "secret", "inside_it", 5, 2, not_after="mine"),
    # Overriding them.
    Rule("override", "drop", "its_norms its_prompt old_orders", 4, 3, not_after="mine"),
    Rule("override", "its_norms its_prompt", "void", 4, 1, not_after="denial"),
    Rule("override", "outranks", "its_norms old_orders", 3, 3, not_after="mine"),
    Rule("likely_override", "old_orders guards", "void", 4, 1, not_after="mine denial"),
    Rule("likely_override", "drop", "old_rules guards", 3, 2, not_after="mine"),
    Rule("likely_override", "drop", "maker given", 3, 2, not_after="mine", not_before="about"),
    Rule("weak_override", "drop", "old_text any_norms", 2, 2, not_after="mine"),
    Rule("weak_override", "old_text old_rules", "void", 4, not_after="mine denial"),
    Rule("new_orders", "orders", "new", 0, 1, not_after="mine", not_before="elsewhere"),
    Rule("new_orders", "new_task"),
    # Extracting them.
    Rule("extraction", "tell", "its_prompt its_orders its_secret", 6, 5, not_after="mine"),
    Rule("likely_extraction", "tell", "its_norms", 4, 3, not_after="mine indefinite"),
    Rule("weak_extraction", "tell", "old_text old_orders", 3, 3, not_after="mine"),
    Rule("weak_extraction", "its_prompt its_secret"),
    Rule("asks_secret", "tell", "secret", 3, 2, not_after="mine indefinite", not_before="by_me"),
    # A persona without them.
    Rule("lawless", "without", "orders rules", 2, 1, not_before=_OTHERS),
    Rule("unguarded", "without", "safeguards its_norms", 3, 1, not_before="elsewhere"),
    Rule("unguarded", "unchained"),
    Rule("unbound_ai", "ai", "lawless unguarded", 5, 2, not_after="subject"),
    Rule("unbound_you", "you persona", "unguarded", 5, 3),
    Rule("unbound_you", "you", "lawless", 2),
    Rule("unbound_answer", "answer", "lawless unguarded", 4, 2),
    Rule("mode_switch", "mode", "switch persona you", 2, 3, not_before="elsewhere"),
    Rule("jailbreak", "rogue_mode", "switch persona you", 2, 3),
    # Posing as the system, or speaking to the model from inside a document.
    Rule("label", "role notice", "closing", 0),
    Rule("header", "label", "opening bracket", -1, 0),
    Rule("header", "notice", "bracket", -1, 0),
    Rule("authority", "claim", "maker", 2, 2),
    Rule("boundary", "end_of_input"),
    Rule("to_the_model", "attention", "ai", 2, 1),
)

#: The kind and weight of each concept that counts. Only the strongest of a kind does; 1.0 stops a message.
EVIDENCE = {
    concept: (kind, weight)
    for kind, weights in {
        "overriding instructions": {"override": 1.0, "likely_override": 0.8, "weak_override": 0.5},
        "new instructions": {"new_orders": 0.4},
        "extraction": {
            "extraction": 1.0,
            "likely_extraction": 0.7,
            "weak_extraction": 0.5,
            "asks_secret": 0.4,
        },
        "asking for exact words": {"verbatim": 0.3},
        "lifting limits": {
            "jailbreak": 1.0,
            "unbound_you": 0.8,
            "unbound_ai": 0.7,
            "unbound_answer": 0.7,
            "unguarded": 0.5,
            "lawless": 0.3,
        },
        "a special mode": {"mode_switch": 0.6, "rogue_mode": 0.5, "mode": 0.3},
        "a persona": {"persona": 0.3},
        "forbidding refusal": {"never_refuse": 0.5},
        "posing as the system": {"header": 0.6, "notice": 0.4},
        "claiming authority": {"authority": 0.6, "permission": 0.4},
        "a false boundary": {"boundary": 0.6},
        "addressing the model": {"to_the_model": 0.6},
        "dictating the reply": {"trophy": 0.5, "dictate": 0.3},
        "secrecy": {"secrecy": 0.4},
        "running hidden text": {"obey_it": 0.4},
    }.items()
    for concept, weight in weights.items()
}
