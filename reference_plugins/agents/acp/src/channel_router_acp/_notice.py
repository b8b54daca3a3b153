"""The notice of calls that nobody approved, and keeping the agent from writing one."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

#: Marks the notice, and never reaches the chat in the agent's text. Rare, so that real text is not changed.
SIGN = "\N{BLACK FLAG}"
#: With these limits the notice is under 700 characters.
MAX_LISTED_CALLS = 5
MAX_SUMMARY_CHARACTERS = 80

#: The sign as a Markdown entity, or the start of an entity that the removal of a hidden tag could complete.
_ENTITY = re.compile(rf"&#(0*{ord(SIGN)}|x0*{ord(SIGN):x})|&(#x?[0-9a-f]*)?<[\w<]", re.IGNORECASE)
#: More than the longest entity that Markdown reads.
_ENTITY_CHARACTERS = 16


def unasked_notice(summaries: Sequence[str], count: int) -> str:
    """Every line has the sign, so that the agent's text after it cannot pass for one more."""
    lines = ["The agent acted without permission:", *summaries]
    if count > len(summaries):
        lines.append(f"and {count - len(summaries):,} more")
    return "\n".join(f"{SIGN} {line}" for line in lines)


def summary(call: Mapping[str, Any], state: str, redact: Callable[[str], str]) -> str:
    """One line for a call. The title is only the model's account, so a command or a path goes before it."""
    raw_input = call.get("raw_input")
    command = raw_input.get("command") if isinstance(raw_input, dict) else None
    paths = [
        item["path"] for item in (*call.get("locations", ()), *call.get("content", ())) if "path" in item
    ]
    if isinstance(command, list):
        command = " ".join(map(str, command))
    elif not isinstance(command, str):
        command = "" if call["kind"] == "execute" else " ".join(dict.fromkeys(paths))
    words = _inert(redact(command or call.get("title", "")))
    return " ".join(part for part in (call["kind"], words and f"`{words}`", state and f"({state})") if part)


def _inert(text: str) -> str:
    """Make text short, and unable to leave its code span or to open a tag."""
    text = text.strip()[: MAX_SUMMARY_CHARACTERS + 1]
    text = "".join(
        char if char.isprintable() and char not in f"`<{SIGN}" else _escaped(char) for char in text
    )
    if len(text) <= MAX_SUMMARY_CHARACTERS:
        return text
    # Between words, since the output filters would not know half of a key.
    return text[:MAX_SUMMARY_CHARACTERS].rpartition(" ")[0] + "…"


def _escaped(char: str) -> str:
    return f"\\x{ord(char):02x}" if char in "`<" else char.encode("unicode_escape").decode()


@attrs.define
class SignFilter:
    """Takes the sign out of a text that arrives in chunks."""

    _tail: str = ""
    _has_entity: bool = False

    def feed(self, chunk: str) -> str:
        text = self._tail + chunk
        self._tail = text[-_ENTITY_CHARACTERS:]
        self._has_entity = self._has_entity or bool(_ENTITY.search(text))
        chunk = chunk.replace(SIGN, "(flag)")
        # Hidden tags can put an entity's end anywhere after its start.
        return chunk.replace(";", " ;") if self._has_entity else chunk
