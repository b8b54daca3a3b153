"""Asking a person about a tool call. All that will run is shown, and none of it can pass for our lines."""

import json
import re
from collections.abc import Callable, Sequence

from channel_sdk import Json, ToolCall

_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.:/-]+")


def question_text(call: ToolCall, reasons: Sequence[str], *, is_compact: bool) -> str:
    """`is_compact` saves lines, for a channel that cannot send a long question as a file."""
    name, preview = _name(call.name), call.preview
    lines = [f"Allow {name} ({_name(call.kind)})?"]
    if reasons:
        lines[0] += f" Asked because {_visible(', and '.join(reasons))}."
    if call.title:
        lines.append(f"The agent calls it {_json(call.title)}")
    shown = _texts_in(preview) if preview else {}
    arguments = [
        f"{_name(key)} = {_value(value, shown, is_compact)}" for key, value in call.arguments.items()
    ]
    lines += [", ".join(arguments)] if is_compact and arguments else arguments
    if preview:
        # The name again, since the preview may end in what reads like another question.
        lines += ["Preview:", *map(_visible, preview.split("\n")), f"End of the preview of {name}."]
    return "\n".join(lines)


def _value(value: Json, shown: dict[str, str], is_compact: bool) -> str:
    if isinstance(value, str) and value.strip() and value in shown:
        return f"({shown[value]})"
    lines = value.split("\n") if isinstance(value, str) and not is_compact else []
    # Only JSON tells a character that is spelled out from the text that spells it.
    if len(lines) > 1 and all(line == _visible(line) for line in lines):
        return "these lines:" + "".join(f"\n| {line}" for line in lines)
    return _json(value)


def _texts_in(preview: str) -> dict[str, str]:
    """The texts that a reader of the preview has seen whole, each with what to call it."""
    _, *diff = re.split(r"^@@.*\n", preview, maxsplit=1, flags=re.MULTILINE)
    lines, texts = diff[0].split("\n") if diff else [], {}
    for side, sign in (("old", "-"), ("new", "+")):
        text = "\n".join(line[1:] for line in lines if line.startswith((sign, " ")))
        texts[f"{text}\n"] = f"the {side} text in the preview, and a line break"
        texts[text] = f"the {side} text in the preview"
    return texts | {preview: "the preview"}


def _name(text: str) -> str:
    return text if _PLAIN_NAME.fullmatch(text) else _json(text)


def _json(value: Json) -> str:
    return _visible(json.dumps(value, ensure_ascii=False), lambda char: json.dumps(char)[1:-1])


def _visible(line: str, spell: Callable[[str], str] = lambda char: f"[U+{ord(char):04X}]") -> str:
    """Spell out what would break the line, reorder it or take no room."""
    if line.isprintable():
        return line
    return "".join(char if char.isprintable() or char == "\t" else spell(char) for char in line)
