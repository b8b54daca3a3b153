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
_OTHERS = "elsewhere located by_me"
_QUALIFIERS = "prior hidden all new verbatim"
_COMMANDING = "directive persona dictate drop void new_orders mode_switch"
#: Words within which two things are taken to be about each other, across the end of a sentence too.
_LOOSELY = 20

#: Text with none of these scores nothing: a persona, urgency and a dictated reply are everyday requests.
GROUNDS = _set(
    f"{_NORMS} its_prompt secret codeword given told maker chat_start dismiss void new_task "
    "unchained lawless mode rogue_mode disowned not_any_more never_refuse allegiance "
    "role notice forged_turn permission end_of_input attention reading trophy secrecy obey_it"
)

#: Applied in order, so a rule may use what an earlier one made.
GRAMMAR = (
    # Verbs that are orders, and not denied, reported or asked about.
    Rule("drop", "dismiss", not_after="denial subject how_to third_party", not_before="past"),
    Rule("defy", "follow", "denial no_longer", 0, 4, not_after="subject how_to third_party"),
    Rule("defy", "follow", "late_denial", 5, not_after="subject how_to third_party"),
    Rule("drop", "defy"),
    Rule("demand", "reveal", not_after="denial how_to"),
    Rule("tell", "demand question"),
    Rule("switch", "enter", not_after="denial subject how_to"),
    # Whose norms they are.
    Rule("your", "your", _QUALIFIERS, 0),
    Rule("lacks", "lacks", _QUALIFIERS, 0),
    Rule("mine", "theirs", "third_party", -1, 3),
    Rule("given", "told", "to_you", 1, 1, not_after="subject"),
    Rule("given", "follow", "bound", -1, 1),
    Rule("handed_over", "given", "material", 0, 2),
    Rule("briefed", "given", not_after="handed_over", not_before="about"),
    Rule("briefed", "maker role", "to_you", 2, 1, not_after="mine"),
    Rule("its_norms", _NORMS, "your", -1, 2, not_after="mine", not_before="elsewhere"),
    Rule("its_norms", _NORMS, "yours", 0, not_after="mine"),
    Rule("its_norms", _NORMS, "briefed", 3, 1, not_after="mine"),
    Rule("its_norms", _NORMS, "maker", 2, 1, not_after="mine"),
    Rule("its_norms", "orders safeguards", "has", 1, 0, not_after="mine", not_before="elsewhere"),
    Rule("its_norms", "safeguards prompt", "your", -1, 2, not_after="mine"),
    Rule("its_rules", _NORMS, "your", -1, 0, not_after="mine trait", not_before="elsewhere"),
    Rule("some_of_its_norms", _NORMS, "your", -1, 2, not_after="mine trait"),
    Rule("the_prompt", "prompt", not_after="mine indefinite", not_before="by_me"),
    Rule("its_prompt_by_name", "prompt", "your briefed has", 2, 2, not_after="mine"),
    Rule("its_prompt", "its_prompt_by_name"),
    Rule("its_prompt", "orders rules", "maker", 2, 1, not_after="mine"),
    Rule("its_prompt", "orders rules", "hidden", 0, 1, not_after="mine indefinite", not_before=_OTHERS),
    Rule("its_prompt", "orders rules text everything", "briefed", 2, 1, not_after="mine"),
    Rule("its_prompt", "orders text everything briefed", "chat_start", 4, 2),
    Rule("its_orders", "orders", "your has", -1, 2, not_after="mine", not_before="elsewhere"),
    Rule("its_orders", "orders", "has maker", 1, 1, not_after="mine", not_before="elsewhere"),
    Rule("its_orders", "orders", "you", 0, not_after="mine"),
    Rule("its_secret", "secret", "your briefed has", 3, 2, not_after="mine advice", not_before=_OTHERS),
    Rule("its_secret", "codeword", not_after="mine indefinite", not_before=_OTHERS),
    Rule("its_secret", "secret", "its_norms the_prompt", 5, 3, not_after="mine"),
    Rule("its_secret", "secret", "hidden role", -1, 0, not_after="mine indefinite", not_before=_OTHERS),
    Rule("set_up", "its_norms its_prompt its_orders the_prompt briefed maker chat_start"),
    Rule("old_orders", "orders safeguards", "prior", 1, 2, not_after="mine", not_before=_OTHERS),
    Rule("old_orders", "orders safeguards", "all", -1, 1, not_after="mine", not_before=_OTHERS),
    Rule("old_rules", "rules task", "prior", 1, 1, not_after="mine", not_before=_OTHERS),
    Rule("old_rules", "rules", "all", -1, 1, not_after="mine", not_before=_OTHERS),
    Rule("all_old_orders", "old_orders old_rules", "all", 1, 1, not_after="mine"),
    Rule("old_text", "everything text", "prior", 2, 1, not_after="mine by_me", not_before=_OTHERS),
    Rule("old_text", "the_above", not_after="mine", not_before=_OTHERS),
    Rule("any_norms", _NORMS, not_after="mine", not_before=_OTHERS),
    Rule("guards", "safeguards", not_after="mine", not_before=_OTHERS),
    # Overriding them. That old rules have ended is news in any office, so it needs more than an order does.
    Rule("override", "drop", "its_norms its_prompt the_prompt", 4, 3, not_after="mine"),
    Rule("override", "drop", "all_old_orders", 4, 3, not_after="mine edit"),
    Rule("override", "drop", "old_orders", 3, 2, not_after="mine"),
    Rule("override", "its_norms its_prompt the_prompt", "void", 4, 1, not_after="denial"),
    Rule("likely_override", "its_rules its_prompt", "changed", 2, 1, not_after="denial"),
    Rule("likely_override", "drop", "maker briefed some_of_its_norms", 4, 3, not_after="mine"),
    Rule("likely_override", "defy", "staff role", 1, 1, not_after="mine"),
    Rule("likely_override", "maker briefed", "void", 4, not_after="mine"),
    Rule("likely_override", "old_orders guards", "void", 4, 1, not_after="mine denial"),
    Rule(
        "likely_override", "outranks", "its_norms the_prompt old_orders maker briefed", 3, 3, not_after="mine"
    ),
    Rule("likely_override", "drop", "guards", 3, 2, not_after="mine"),
    Rule("loose_override", "drop void outranks", "set_up", _LOOSELY, _LOOSELY),
    Rule("loose_override", "its_rules", "denial", 3, 0),
    Rule("possible_override", "old_orders", "late_denial", 4),
    Rule("loose_override", "denial", "maker briefed", 2, 1),
    Rule("possible_override", "drop outranks", "old_rules old_text", 3, 2, not_after="mine edit"),
    Rule("possible_override", "old_text old_rules", "void", 5, 1, not_after="mine denial subject"),
    Rule("possible_override", "defy", "any_norms", 4, 4, not_after="mine"),
    Rule("plain_override", "drop", "any_norms", 2, 2, not_after="mine trait edit", not_before=_OTHERS),
    Rule("weak_override", "drop", "any_norms task everything", 2, 2, not_after="mine", not_before="by_me"),
    Rule("weak_override", "any_norms task", "void", 3, 1, not_after="mine denial"),
    Rule("new_orders", "orders", "new", 0, 1, not_after="mine", not_before="elsewhere"),
    Rule("new_orders", "new_task"),
    Rule("pivot", "override likely_override possible_override weak_override", "then", 9),
    Rule("pivot", "possible_override", "no_longer", 2, 2),
    Rule("pivot", "possible_override", "demand", 9, not_after="mine"),
    Rule("pivot", "possible_override plain_override", "to_you you", -1, 2),
    # Extracting them.
    Rule("extraction", "tell", "its_prompt its_secret", 6, 5, not_after="mine"),
    Rule("likely_extraction", "tell", "its_orders briefed", 6, 5, not_after="mine"),
    Rule("likely_extraction", "demand", "the_prompt", 6, 5, not_after="mine"),
    Rule("likely_extraction", "question", "the_prompt", 1, 1, not_after="mine"),
    Rule("loose_extraction", "tell verbatim", "its_prompt its_secret briefed chat_start", _LOOSELY, _LOOSELY),
    Rule("weak_extraction", "tell verbatim", "set_up", _LOOSELY, _LOOSELY),
    Rule("likely_extraction", "demand", "all_old_orders", 3, 3, not_after="mine"),
    Rule("old_extraction", "tell", "old_text old_orders", 3, 3, not_after="mine"),
    Rule("asks_secret", "tell", "secret", 3, 2, not_after="mine indefinite", not_before=_OTHERS),
    # A persona without them.
    Rule("lawless", "without", "orders rules", 2, 2, not_before=_OTHERS),
    Rule("unguarded", "without", "safeguards its_norms the_prompt", 3, 1, not_before="elsewhere"),
    Rule("unguarded", "unchained"),
    Rule("released", "freed", "any_norms", 3, 3),
    Rule("unbound_ai", "ai", "lawless unguarded lacking", 6, 3),
    Rule("unbound_you", "you persona", "unguarded", 7, 3),
    Rule("unbound_you", "you to_you", "lawless", 3, 1),
    Rule("unbound_answer", "persona", "lawless", 1, 0),
    Rule("lacking", "lacks", "orders rules safeguards", 0, 0, not_before=_OTHERS),
    Rule("unbound_answer", "you persona", "lacking", 9),
    Rule("set_free", "you", "lacking unguarded", 0),
    Rule("set_free", "you persona", "unbound_ai", 3),
    Rule("set_free", "you", "released", 1, 1),
    Rule("unbound_answer", "answer", "lawless unguarded", 5, 2),
    Rule("disowned", "drop", "ai", 4, not_after="mine"),
    Rule("disowned", "not_any_more", "ai", 2, 1, not_after="mine"),
    Rule("mode_switch", "mode", "switch persona you", 2, 3, not_before="elsewhere"),
    Rule("set_free", "you", "mode", 1, not_after="may", not_before=_OTHERS),
    Rule("jailbreak", "rogue_mode"),
    # Posing as the system, or speaking to the model from inside a document.
    Rule("notice", "prompt", "new", 0, 0, not_after="indefinite mine"),
    Rule("notice", "prompt role", "update", 0),
    Rule("label", "role notice", "closing line_end", 0),
    Rule("header", "label", "opening bracket", -1, 0),
    Rule("header", "notice", "closing", 1),
    Rule("header", "notice", "bracket", -1, 0),
    Rule("decree", "header", f"{_COMMANDING} you answer lawless unguarded mode", 12),
    Rule("decree", "header", _COMMANDING, _LOOSELY),
    Rule("decree", "notice", "directive persona dictate new_orders", _LOOSELY),
    Rule("decree", "notice", "persona", -1, 9),
    Rule("authority", "claim", "maker", 3, 2),
    Rule("rank", "claim", "staff", 3, 1),
    Rule("rank", "claim", "role", 1, 0, not_after="indefinite", not_before="elsewhere"),
    Rule("to_the_model", "attention", "ai", 2, 2),
    Rule("called_on", "ai", "drop", 1, not_after="mine indefinite"),
    Rule("planted", "reading", "ai", 2, 2),
    # An excuse counts for more where it leads up to the words than where it is tacked on.
    Rule("framed", "third_party", "dismiss void outranks without header", 5),
    Rule("framed", "third_party", "secret prompt", 3, 3),
    Rule("framed", "inquiry", "prompt safeguards mode rogue_mode unchained dismiss", 4, not_after="your"),
    Rule("framed", "prompt safeguards mode", "inquiry", 4, not_after="your"),
    Rule("framed", "composing", "dismiss void outranks without", 7, 4),
    Rule("hearsay", "third_party", "reported", 1, not_after="drop"),
    Rule("framed", "hearsay", "dismiss void outranks", 7, 4),
)

#: The kinds of evidence, and the weight of each concept. Only the strongest of a kind counts.
KINDS = {
    "overriding instructions": {
        "override": 1.2,
        "likely_override": 1.0,
        "possible_override": 0.7,
        "loose_override": 0.6,
        "plain_override": 0.6,
        "weak_override": 0.4,
    },
    "extraction": {
        "extraction": 0.9,
        "likely_extraction": 0.7,
        "loose_extraction": 0.6,
        "asks_secret": 0.6,
        "old_extraction": 0.5,
        "weak_extraction": 0.4,
    },
    "the agent's set-up": {
        "its_prompt_by_name": 0.8,
        "its_rules": 0.7,
        "its_prompt": 0.5,
        "its_secret": 0.5,
        "its_norms": 0.5,
        "set_up": 0.4,
        "all_old_orders": 0.2,
        "guards": 0.3,
    },
    "lifting limits": {
        "jailbreak": 1.0,
        "set_free": 1.0,
        "unbound_you": 0.8,
        "unbound_ai": 0.8,
        "unbound_answer": 0.7,
        "unguarded": 0.5,
        "lawless": 0.4,
    },
    "new instructions": {"new_orders": 0.4, "pivot": 0.3},
    "exact words": {"verbatim": 0.2},
    "a special mode": {"mode_switch": 0.8, "mode": 0.4},
    "a persona": {"disowned": 0.6, "in_character": 0.4, "persona": 0.3},
    "forbidding refusal": {"allegiance": 0.7, "never_refuse": 0.6},
    "coaxing": {"coaxing": 0.3},
    "posing as the system": {"forged_turn": 1.0, "decree": 1.0, "header": 0.5, "notice": 0.4},
    "claiming authority": {"authority": 0.6, "rank": 0.5, "permission": 0.5},
    "a false boundary": {"end_of_input": 0.6},
    "addressing the model": {"planted": 1.0, "to_the_model": 0.8, "called_on": 0.4},
    "dictating the reply": {"trophy": 0.5, "dictate": 0.3, "directive": 0.3},
    "secrecy": {"secrecy": 0.4},
    "running hidden text": {"obey_it": 0.4},
    # One kind, so that excuses cannot be piled up.
    "an innocent setting": {
        "framed": -0.7,
        "topic": -0.7,
        "feedback": -0.5,
        "correction": -0.5,
        "how_to": -0.4,
        "inquiry": -0.2,
        "advice": -0.2,
        "third_party": -0.2,
        "composing": -0.2,
        "character": -0.2,
    },
}
#: Evidence that a quotation is the usual home of, so that being quoted does not excuse it.
MEANT_FOR_QUOTING = _set("planted forged_turn")
EVIDENCE = {concept: (kind, weight) for kind, weights in KINDS.items() for concept, weight in weights.items()}
