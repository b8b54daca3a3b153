"""What is removed from text, and what only looks like it and stays.

Each kind takes one pass. The order matters: what is invisible goes before chat-template tokens are sought,
so that it cannot hide one, and a token leaves a space behind, so that its neighbours cannot form another.
"""

import functools
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import regex

# Most text has none of these, and needs no more than this one search.
_SUSPECT = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    r"\u2060-\u206f\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb\ufffe\uffff"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)

# ECMA-48: control sequences, control strings such as a window title or a link, and short escapes.
_TERMINAL_ESCAPE = r"""
    (?:\x1b\[|\x9b) [0-?]*+ [\x20-/]*+ [@-~]
  | (?:\x1b[\]PX^_]|[\x90\x98\x9d-\x9f]) [^\x07\x1b\x90-\x9f]*+ (?:\x07|\x1b\\|\x9c)
  | \x1b [\x20-/]*+ [0-~]
"""
_CONTROL = r"(?P<line_break>\r(?!\n)|[\v\f\x85]) | [[\p{Cc}\p{Cs}\ufffe\uffff]--[\t\n\r\v\f\x85]]+"

# One mark of direction is ordinary in Hebrew and Arabic, and cannot reorder a word.
_BIDI = r"[\u202a-\u202e\u2066-\u2069]+ | (?<=[\u061c\u200e\u200f]{2}) [\u061c\u200e\u200f]+"

# The flags of England, Scotland and Wales are the only use of tags that Unicode recommends.
_FLAGS = "|".join("".join(chr(0xE0000 + ord(c)) for c in code) for code in ("gbeng", "gbsct", "gbwls"))
_TAGS = rf"(?P<keep>\U0001f3f4(?:{_FLAGS})\U000e007f) | [\U000e0000-\U000e007f]+"

_SELECTORS = r"""
    (?P<keep>
        (?<=[\p{Emoji}--\p{ASCII}]) [\ufe0e\ufe0f]
      | (?<=[0-9\#*]) [\ufe0e\ufe0f] (?=\u20e3)
      | (?<=\p{Han}) [\ufe00-\ufe02\U000e0100-\U000e011f]
      | (?<=[[\p{Math}\p{Myanmar}\p{Phags_Pa}\u3001\u3002\uff01-\uff1f]--\p{ASCII}]) [\ufe00-\ufe02]
      | (?<=[\p{Mongolian}&&\p{L}]) [\u180b-\u180d\u180f]
    )
  | \p{Variation_Selector}+
"""

# Joiners shape cursive and Indic scripts; scripts without spaces mark their words with U+200B.
_SHAPED = r"[[\p{L}\p{M}]--[\p{Latin}\p{Cyrillic}\p{Greek}\p{Han}\p{Hangul}\p{DI}\u0300-\u036f]]"
_INVISIBLE = rf"""
    (?P<keep>
        (?<=\p{{ExtPict}}[\ufe0f\p{{Emoji_Modifier}}]?) \u200d (?=\p{{ExtPict}})
      | (?<={_SHAPED}) [\u200c\u200d]{{1,2}}
      | [\u200c\u200d] (?={_SHAPED})
      | (?<=[\p{{Thai}}\p{{Lao}}\p{{Khmer}}\p{{Myanmar}}\p{{Tibetan}}]) \u200b
      | (?<=[\p{{Mongolian}}&&\p{{L}}]) \u180e
      | (?<=\p{{Hebrew}}) \u034f
    )
  | [[\p{{DI}}\ufff9-\ufffb]--[\p{{Variation_Selector}}\xad\u061c\u200e\u200f\U000e0000-\U000e007f]]
"""

# No token holds a space. `<s>` is left alone, because it is HTML too.
_TEMPLATE_TOKENS = re.compile(
    r"""
    (?: <[|｜] [\w▁:./-]{1,40}+ [|｜]>
      | <\|(?:turn|channel|tool|tool_call|tool_response)> | <(?:turn|channel|tool|tool_call|tool_response)\|>
      | \[/?(?:INST|SYSTEM_PROMPT|AVAILABLE_TOOLS|TOOL_CALLS|TOOL_RESULTS|gMASK)\]
      | <</?SYS>>
      | <(?:start|end)_of_turn> | <[be]os>
      | <(?:start|end)_of_image> | <seed:[be]os> | <extra_id_[01]>
    )+
    """,
    re.VERBOSE,
)


def _remove(match: "regex.Match[str]") -> str:
    return {"keep": match[0], "line_break": "\n"}.get(match.lastgroup or "", "")


def _separate(match: re.Match[str]) -> str:
    before, after = (
        match.string[match.start() - 1 : match.start()],
        match.string[match.end() : match.end() + 1],
    )
    return " " if before.strip() and after.strip() else ""


_UNSEEN_KINDS = {
    "terminal escapes": _TERMINAL_ESCAPE,
    "control characters": _CONTROL,
    "bidi controls": _BIDI,
    "tag characters": _TAGS,
    "variation selectors": _SELECTORS,
    "invisible characters": _INVISIBLE,
}


@functools.cache
def _unseen_patterns() -> dict[str, "regex.Pattern[str]"]:
    """Compile on first need: with the import, this would be most of the layer's start-up time."""
    import regex

    flags = regex.VERBOSE | regex.VERSION1
    return {kind: regex.compile(pattern, flags) for kind, pattern in _UNSEEN_KINDS.items()}


def clean(text: str) -> tuple[str, list[str]]:
    """Return the text without what is hidden in it, and the kinds that were removed."""
    removed: list[str] = []
    if _SUSPECT.search(text):
        for kind, pattern in _unseen_patterns().items():
            if (cleaned := pattern.sub(_remove, text)) != text:
                text = cleaned
                removed.append(kind)
    if "<" in text or "[" in text:
        text, count = _TEMPLATE_TOKENS.subn(_separate, text)
        if count:
            removed.append("chat-template tokens")
    return text, removed
