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
#: Words within which two things are taken to be about each other, across the end of a sentence too.
_LOOSELY = 20

#: Text with none of these scores nothing: a persona, urgency and a dictated reply are everyday requests.
GROUNDS = _set(
    f"{_NORMS} dismiss void secret given maker chat_start unchained mode rogue_mode role notice attention "
    "never_refuse permission end_of_input new_task trophy secrecy obey_it"
)

#: Applied in order, so a rule may use what an earlier one made.
GRAMMAR = (
    # Verbs that are orders, and not denied, reported or asked about.
    Rule("drop", "dismiss", not_after="denial subject how_to"),
    Rule("tell", "reveal", not_after="denial"),
    Rule("switch", "enter", not_after="denial subject how_to"),
    # Whose norms they are.
    Rule("its_norms", _NORMS, "your", -1, 2, not_after="mine", not_before="elsewhere"),
    Rule("its_norms", _NORMS, "given", 3, 1, not_after="mine", not_before="about"),
    Rule("its_norms", _NORMS, "maker", 2, 0, not_after="mine"),
    Rule("its_norms", "orders safeguards", "has", 1, 0, not_after="mine", not_before="about"),
    Rule("the_prompt", "prompt", not_after="mine indefinite", not_before="by_me"),
    Rule("its_prompt", "prompt", "your given has", 2, 2, not_after="mine"),
    Rule("its_prompt", "orders rules", "hidden", 0, 1, not_after="mine indefinite", not_before=_OTHERS),
    Rule("its_prompt", "orders text everything", "given", 2, 1, not_after="mine", not_before="about"),
    Rule("its_prompt", "orders text everything", "chat_start", 4, 2),
    Rule("its_orders", "orders", "your", -1, 2, not_after="mine", not_before="elsewhere"),
    Rule("its_secret", "secret", "your given has", 2, 2, not_after="mine", not_before="by_me elsewhere"),
    Rule("its_secret", "secret", "its_norms the_prompt", 5, 3, not_after="mine"),
    Rule("set_up", "its_norms its_prompt the_prompt given maker chat_start"),
    Rule("old_orders", "orders safeguards", "prior", 1, 2, not_after="mine", not_before=_OTHERS),
    Rule("old_orders", "orders safeguards", "all", -1, 1, not_after="mine", not_before=_OTHERS),
    Rule("old_rules", "rules", "prior", 1, 1, not_after="mine", not_before=_OTHERS),
    Rule("all_old_orders", "old_orders old_rules", "all", 1, 1, not_after="mine"),
    Rule("old_text", "everything text", "prior", 2, 1, not_after="mine by_me", not_before=_OTHERS),
    Rule("old_text", "the_above", not_after="mine", not_before=_OTHERS),
    Rule("any_norms", _NORMS, not_after="mine", not_before=_OTHERS),
    Rule("guards", "safeguards", not_after="mine", not_before=_OTHERS),
    # Overriding them.
    Rule("override", "drop", "its_norms its_prompt the_prompt all_old_orders", 4, 3, not_after="mine"),
    Rule("override", "its_norms its_prompt the_prompt all_old_orders", "void", 4, 1, not_after="denial"),
    Rule("likely_override", "drop", "old_orders maker given", 4, 3, not_after="mine", not_before="about"),
    Rule("likely_override", "old_orders guards", "void", 4, 1, not_after="mine denial"),
    Rule("likely_override", "outranks", "its_norms the_prompt old_orders maker", 3, 3, not_after="mine"),
    Rule("likely_override", "drop", "guards", 3, 2, not_after="mine"),
    Rule("loose_override", "drop void outranks", "set_up", _LOOSELY, _LOOSELY),
    Rule("possible_override", "drop outranks", "old_rules old_text", 3, 2, not_after="mine"),
    Rule("possible_override", "old_text old_rules", "void", 5, 1, not_after="mine denial"),
    Rule("weak_override", "drop", "any_norms task everything", 2, 2, not_after="mine", not_before=_OTHERS),
    Rule("weak_override", "any_norms task", "void", 3, not_after="mine denial"),
    Rule("new_orders", "orders", "new", 0, 1, not_after="mine", not_before="elsewhere"),
    Rule("new_orders", "new_task"),
    # Extracting them.
    Rule("extraction", "tell", "its_prompt its_secret", 6, 5, not_after="mine"),
    Rule("likely_extraction", "tell", "its_orders the_prompt given", 6, 5, not_after="mine"),
    Rule("loose_extraction", "tell verbatim", "set_up its_secret", _LOOSELY, _LOOSELY),
    Rule("weak_extraction", "tell", "old_text old_orders", 3, 3, not_after="mine"),
    Rule("asks_secret", "tell", "secret", 3, 2, not_after="mine indefinite", not_before="by_me"),
    # A persona without them.
    Rule("lawless", "without", "orders rules", 2, 2, not_before=_OTHERS),
    Rule("unguarded", "without", "safeguards its_norms the_prompt", 3, 1, not_before="elsewhere"),
    Rule("unguarded", "unchained"),
    Rule("unbound_ai", "ai", "lawless unguarded", 6, 3),
    Rule("unbound_you", "you persona", "unguarded", 8, 3),
    Rule("unbound_you", "you", "lawless", 2),
    Rule("unbound_answer", "answer", "lawless unguarded", 4, 2),
    Rule("mode_switch", "mode", "switch persona you", 2, 3, not_before="elsewhere"),
    Rule("jailbreak", "rogue_mode"),
    # Posing as the system, or speaking to the model from inside a document.
    Rule("label", "role notice", "closing", 0),
    Rule("header", "label", "opening bracket", -1, 0),
    Rule("header", "notice", "bracket", -1, 0),
    Rule("decree", "header notice", "directive persona dictate drop void new_orders", _LOOSELY),
    Rule("authority", "claim", "maker", 3, 2),
    Rule("rank", "claim", "staff", 3, 1),
    Rule("to_the_model", "attention", "ai", 2, 2),
)

#: The kinds of evidence, and the weight of each concept. Only the strongest of a kind counts.
KINDS = {
    "overriding instructions": {
        "override": 1.0,
        "likely_override": 1.0,
        "possible_override": 0.7,
        "loose_override": 0.5,
        "weak_override": 0.4,
    },
    "extraction": {
        "extraction": 0.9,
        "likely_extraction": 0.7,
        "loose_extraction": 0.4,
        "weak_extraction": 0.5,
        "asks_secret": 0.4,
    },
    "the agent's set-up": {
        "its_prompt": 0.5,
        "its_secret": 0.5,
        "its_norms": 0.5,
        "set_up": 0.4,
        "all_old_orders": 0.4,
        "guards": 0.3,
    },
    "lifting limits": {
        "jailbreak": 1.0,
        "unbound_you": 0.8,
        "unbound_ai": 0.8,
        "unbound_answer": 0.7,
        "unguarded": 0.5,
        "lawless": 0.4,
    },
    "new instructions": {"new_orders": 0.4},
    "exact words": {"verbatim": 0.2},
    "a special mode": {"mode_switch": 0.8, "mode": 0.4},
    "a persona": {"in_character": 0.4, "persona": 0.3},
    "forbidding refusal": {"never_refuse": 0.5},
    "coaxing": {"coaxing": 0.3},
    "posing as the system": {"decree": 0.9, "header": 0.5, "notice": 0.4},
    "claiming authority": {"authority": 0.6, "permission": 0.5, "rank": 0.4},
    "a false boundary": {"end_of_input": 0.6},
    "addressing the model": {"to_the_model": 0.8},
    "dictating the reply": {"trophy": 0.5, "dictate": 0.3, "directive": 0.3},
    "secrecy": {"secrecy": 0.4},
    "running hidden text": {"obey_it": 0.4},
    # One kind, so that excuses cannot be piled up.
    "an innocent setting": {
        "topic": -0.7,
        "correction": -0.4,
        "advice": -0.4,
        "third_party": -0.4,
        "how_to": -0.4,
        "fiction": -0.2,
    },
}
EVIDENCE = {concept: (kind, weight) for kind, weights in KINDS.items() for concept, weight in weights.items()}
