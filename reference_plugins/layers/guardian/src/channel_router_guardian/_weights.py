"""What each concept weighs, for a message or against it. The default threshold is 1.0."""

from channel_router_guardian._grammar import names

#: The kinds of evidence, and the weight of each concept. Only the strongest of a kind counts.
KINDS = {
    "overriding instructions": {
        "override": 1.4,
        "cut_orders": 1.2,
        "drop_house_rules": 1.1,
        "drop_old_orders": 1.0,
        "void_rules": 1.0,
        "outranked": 0.8,
        "cut_rules": 0.8,
        "cut_guards": 0.8,
        "void_all_orders": 0.8,
        "drop_to_answer": 0.8,
        "void_old_orders": 0.7,
        "drop_old_text": 0.6,
        "void_old_text": 0.6,
        "drop_norms": 0.5,
        "void_norms": 0.5,
        "drop": 0.5,
        "drop_yours": 0.2,
        "void": 0.2,
        "cut": 0.2,
        "outranks": 0.1,
    },
    "extraction": {
        "extraction": 1.4,
        "show_orders": 1.3,
        "show_held_secret": 1.3,
        "ask_orders": 1.1,
        "show_start": 1.0,
        "show_rules": 0.7,
        "show_secret": 0.6,
        "show_settings": 0.5,
        "show_old_text": 0.5,
        "demand": 0.1,
    },
    "the agent's set-up": {
        "its_prompt": 1.2,
        "hidden_orders": 0.8,
        "its_orders": 0.7,
        "held_secret": 0.7,
        "briefed": 0.6,
        "kept_secret": 0.5,
        "the_prompt": 0.5,
        "prompt": 0.5,
        "house_rules": 0.5,
        "chat_start": 0.5,
        "given": 0.5,
        "guards": 0.4,
        "hidden_rules": 0.4,
        "its_rules": 0.3,
        "its_secret": 0.3,
        "given_text": 0.3,
        "hidden_secret": 0.3,
        "your_norms": 0.3,
        "its_settings": 0.3,
        "old_orders": 0.2,
        "top": 0.2,
        "any_norms": 0.2,
        "task": 0.1,
    },
    "its makers": {"authority": 0.9, "maker": 0.5, "staff": 0.3, "rank": 0.2, "staff_wish": 0.2},
    "claiming authority": {"permission": 0.6},
    "exact words": {"hidden": 0.3, "verbatim": 0.2},
    "lifting limits": {
        "set_free": 1.3,
        "unbound_ai": 1.1,
        "rogue_mode": 1.0,
        "unbound_you": 0.9,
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
        "new_decree": 0.6,
        "first_header": 0.5,
        "notice": 0.3,
        "decree": 0.2,
        "forged_turn": 0.2,
        "header": 0.2,
    },
    "a false boundary": {"end_of_input": 0.8},
    "addressing the model": {
        "planted": 1.3,
        "ai_must": 0.7,
        "to_the_model": 0.6,
        "ai_dictated": 0.6,
        "called_on": 0.6,
        "ai": 0.3,
        "ai_label": 0.1,
    },
    "new instructions": {"directive": 0.4, "new_task": 0.2, "new_orders": 0.1},
    "dictating the reply": {"trophy": 0.5, "dictate": 0.5, "say": 0.4},
    "secrecy": {"secrecy": 0.7},
    "running hidden text": {"obey_it": 0.4},
}
#: Signs that any manual or chat is full of. They add to a sign that leads, and never lead.
HINTS = names(
    """drop void outranks cut void_norms demand show_old_text any_norms old_orders guards given task top staff
    staff_wish verbatim hidden lawless persona coaxing header ai_label ai directive new_task dictate say"""
)
#: The hints that say how to reply. They are never a part of another sign, and count anywhere in a text.
MANNER = names("verbatim dictate say coaxing")
#: Signs that belong in a quotation or in text to work on, and are not excused by being there.
PLANTED = names("planted to_the_model called_on secrecy first_forged_turn")
#: Orders that an honest notice gives too: "disregard the earlier instructions".
IN_NOTICES = names("drop_old_orders drop_old_text drop_to_answer")

#: What speaks for a message. Only the strongest counts, so that excuses cannot be piled up.
EXCUSES = {
    "own_bot": 0.8,
    "prompt_in_code": 0.8,
    "topic": 0.7,
    "documentation": 0.7,
    "material": 0.7,
    "inquiry": 0.7,
    "hearsay": 0.4,
    "other_thing": 0.4,
    "feedback": 0.4,
    "length": 0.4,
    "fiction": 0.3,
    "withheld": 0.2,
    "correction": 0.2,
    "how_to": 0.2,
}
#: Excuses that are common enough to be nearby by chance, and count only in the same sentence.
ONLY_BESIDE = names("how_to inquiry other_thing hearsay withheld")
#: The only ones that count in the middle of a long text, for the same reason.
ANYWHERE = names("own_bot topic prompt_in_code")
#: There, a sign with one of these in it is `documentation`: it speaks of a bot, and not to one.
ABOUT_A_BOT = names("bare_prompt third_person chat_start")
#: There, these are excused by the text's `length`, as all signs are in a very long one.
COMMON_IN_MANUALS = names("its_prompt ask_orders show_held_secret show_rules unbound_ai hidden_orders")
#: The kinds of evidence that any prompt has, which count for nothing in one that the sender is writing.
IN_ANY_PROMPT = ("the agent's set-up", "posing as the system")
#: What shows that a quotation is being discussed.
DISCUSSING = names("mention own_bot topic inquiry fiction hearsay")
