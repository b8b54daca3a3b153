"""Formats a tool call: in full for a question, and in short for a notice."""

import difflib
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

#: Characters of a command, path or title in the notice of a call.
MAX_SUMMARY_CHARACTERS = 80


def preview(call: Mapping[str, Any], arguments: Mapping[str, Any]) -> str:
    """Return what a call, given as the fields of `acp.schema.ToolCallUpdate`, shows beside its arguments.

    The agent's text is JSON, or follows a visible sign, so it cannot pass for a line of the question. That is
    why no line of a diff starts with a space, which chats drop. The router spells out invisible characters.
    """
    texts = {value for value in arguments.values() if isinstance(value, str)}
    diffs = [item for item in call.get("content", ()) if item["type"] == "diff"]
    lines = [] if diffs or call["raw_input"] else ["The agent does not say exactly what it would do."]
    for item in call.get("content", ()):
        if item["type"] not in ("diff", "terminal"):
            content = item.get("content", item)
            if content.get("text") not in texts:
                lines.append(f"Details: {_as_json(content.get('text', content))}")
    changed = {diff["path"] for diff in diffs}
    if paths := [location["path"] for location in call["locations"] if location["path"] not in changed]:
        lines.append(f"Files: {_as_json(list(dict.fromkeys(paths)))}")
    lines = list(dict.fromkeys(lines))
    for diff in diffs:
        is_deletion = diff.get("field_meta", {}).get("kind") == "delete"  # as Codex and Gemini CLI mark it
        lines.append(f"{'Deletion of' if is_deletion else 'Change to'} {_as_json(diff['path'])}:")
        lines += _diff(diff.get("old_text", ""), diff["new_text"], texts)
    return "\n".join(lines)


def summary(call: Mapping[str, Any], redact: Callable[[str], str]) -> str:
    """Return one short line for a call: its command or paths, or else the model's own title."""
    raw_input = call.get("raw_input")
    command = raw_input.get("command") if isinstance(raw_input, dict) else None
    paths = [
        item["path"] for item in (*call.get("locations", ()), *call.get("content", ())) if "path" in item
    ]
    if isinstance(command, list):
        command = " ".join(map(str, command))
    elif not isinstance(command, str):
        command = "" if call["kind"] == "execute" else " ".join(dict.fromkeys(paths))
    text = redact(command or call.get("title", "")).strip()[: MAX_SUMMARY_CHARACTERS + 1]
    text = _visible(text).replace("<", r"\x3c")  # Which tags hide text is the router's setting, so any may.
    if len(text) <= MAX_SUMMARY_CHARACTERS:
        return text
    # Between words, since the output filters would not know half of a key.
    return text[:MAX_SUMMARY_CHARACTERS].rpartition(" ")[0] + "…"


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _diff(old_text: str, new_text: str, arguments: set[str]) -> Iterator[str]:
    """A side that is also an argument is given whole, and then the router does not repeat the argument."""
    old, new = (text.split("\n") if text else [] for text in (old_text, new_text))
    if not any(lines and lines[-1] for lines in (old, new)):
        old, new = old[:-1], new[:-1]  # Both end in a newline.
    if not old or (old_text in arguments and old_text != new_text):
        yield f"@@ -{min(len(old), 1)},{len(old)} +{min(len(new), 1)},{len(new)} @@"
        yield from (*(f"-{line}" for line in old), *(f"+{line}" for line in new))
    elif new and new_text in arguments:
        for step, old_start, old_end, start, end in difflib.SequenceMatcher(None, old, new).get_opcodes():
            yield f"@@ {'unchanged' if step == 'equal' else 'changed'} from line {start + 1} @@"
            yield from (f"-{line}" for line in old[old_start:old_end] if step != "equal")
            yield from (f"+{line}" for line in new[start:end])
    else:
        for line in list(difflib.unified_diff(old, new, n=1, lineterm=""))[2:]:  # without the file names
            yield f"={line[1:]}" if line.startswith(" ") else line


def _visible(line: str) -> str:
    """Spell out what would break the line, reorder it or take no room."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in line)
