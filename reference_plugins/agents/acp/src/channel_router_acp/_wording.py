"""Putting a tool call into words: in full for a question, and in short for a notice."""

import difflib
import json
from collections.abc import Callable, Mapping
from typing import Any

#: Characters of a command, path or title in the notice of a call.
MAX_SUMMARY_CHARACTERS = 80


def describe(call: Mapping[str, Any]) -> str:
    """Return the question for a tool call, given as the fields of `acp.schema.ToolCallUpdate`.

    The title is only the model's own account, so all that the agent says it will run or write follows it.
    """
    details = []
    if call.get("raw_input") is not None:
        details.append(f"Input: {_as_json(call['raw_input'])}")
    for item in call.get("content", ()):
        if item["type"] == "diff":
            details += [
                f"Change to {_as_json(item['path'])}:",
                *_diff(item.get("old_text"), item["new_text"]),
            ]
        else:
            content = item.get("content", item)
            details.append(f"Details: {_as_json(content.get('text', content))}")
    if not details:
        details.append("The agent does not say exactly what it would do.")
    if paths := [location["path"] for location in call.get("locations", ())]:
        details.append(f"Files: {_as_json(paths)}")
    tool = " ".join(call[key] for key in ("kind", "name") if key in call) or "tool"
    lines = [f"Allow {_as_json(call.get('title', 'this'))} ({tool})?", *details]
    return "\n".join(map(_visible, lines))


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


def _diff(old: str | None, new: str) -> list[str]:
    lines = difflib.unified_diff(old.split("\n") if old else [], new.split("\n"), n=1, lineterm="")
    return list(lines)[2:]  # without the two lines for file names


def _visible(line: str) -> str:
    """Spell out what would break the line, reorder it or take no room."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in line)
