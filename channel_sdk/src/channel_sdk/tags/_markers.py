"""How models mark their reasoning."""

import re

REASONING_TAGS = ("think", "thinking", "thought", "reasoning", "scratchpad")
DEFAULT_TAGS = ("internal", *REASONING_TAGS)

#: The tag that the markers below stand for.
MARKER_TAG = "think"

_PAIRS = (
    ("[THINK]", "[/THINK]"),  # Mistral
    ("◁think▷", "◁/think▷"),  # Kimi
    ("<|channel>thought", "<channel|>"),  # Gemma
    ("<|START_THINKING|>", "<|END_THINKING|>"),  # Cohere Command
    ("<|begin_of_thought|>", "<|end_of_thought|>"),  # OpenThinker, Sky-T1
    ("<|channel|>analysis<|message|>", "<|channel|>final<|message|>"),  # gpt-oss
    ("<|start|>assistant<|channel|>analysis<|message|>", "<|start|>assistant<|channel|>final<|message|>"),
)
OPENERS = frozenset(opener for opener, _ in _PAIRS)
#: Apriel has only a closer.
CLOSERS = frozenset(closer for _, closer in _PAIRS) | {"[BEGIN FINAL RESPONSE]"}
#: What those families put around the answer that follows their reasoning.
WRAPPERS = frozenset(
    (
        *("<|START_RESPONSE|>", "<|END_RESPONSE|>", "<|START_TEXT|>", "<|END_TEXT|>"),
        *("<|begin_of_solution|>", "<|end_of_solution|>", "<|end|>", "<|return|>", "[END FINAL RESPONSE]"),
    )
)

_MARKERS = sorted(OPENERS | CLOSERS | WRAPPERS)
_LONGEST = max(map(len, _MARKERS))
_STARTS = frozenset(marker[:length] for marker in _MARKERS for length in range(1, len(marker)))

#: A marker, or a tag of any name.
MARKER_OR_TAG = re.compile(
    "|".join([*map(re.escape, _MARKERS), r"</?[\w.:-]{1,100}(?:>|[\s/](?:[^<>]{0,150}>)?)"])
)


def without_unfinished_marker(text: str) -> str:
    """Leave out an end that may still grow into a marker."""
    for start in range(max(0, len(text) - _LONGEST), len(text)):
        if text[start:] in _STARTS:
            return text[:start]
    return text
