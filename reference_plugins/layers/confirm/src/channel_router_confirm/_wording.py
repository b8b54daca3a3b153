"""The text of a question."""

import json

import regex

from channel_sdk import ChannelMessage

#: Characters of a name, and of the line that stands for a question which goes as a file.
MAX_NAME_LENGTH = 80
MAX_OPENING_LENGTH = 300

_UNSEEN = regex.compile(
    r"(?![ \n]|(?<=\p{Extended_Pictographic})\uFE0F"  # that selector only gives an emoji its colour
    r"|\t(?<=(?m:^)(?:[-+ ]|\| )?\t{1,12}))"  # the indentation of code, also in a diff
    r"[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\N{BRAILLE PATTERN BLANK}]"
)


def word(question: str, how_to_answer: str, origin: ChannelMessage | None) -> tuple[str, str]:
    """Return the whole text, and a short one to go with it as a file. `origin` is for another chat."""
    head = [] if origin is None else [_make_visible(_where_and_who(origin))]
    question = _make_visible(question)
    opening = question.strip().partition("\n")[0]
    if len(opening) > MAX_OPENING_LENGTH:
        opening = f"{opening[:MAX_OPENING_LENGTH]}…"
    short = [*head, opening, "The whole question is in the file. Read it before you answer.", how_to_answer]
    return "\n".join([*head, question, how_to_answer]), "\n".join(short)


def _where_and_who(message: ChannelMessage) -> str:
    """The ids come first, since people choose the names."""
    who = _named(message.sender_id, message.sender_name)
    if not message.is_group:
        return f"For {who}, in a direct chat:"
    return f"For {who}, in {_named(message.chat_id, message.chat_name)}:"


def _named(own_id: str, name: str | None) -> str:
    shown = own_id.replace("\n", "[U+000A]")
    if name in (None, "", own_id):
        return shown
    return f"{shown} ({json.dumps(str(name)[:MAX_NAME_LENGTH], ensure_ascii=False)})"


def _make_visible(text: str) -> str:
    return _UNSEEN.sub(lambda found: f"[U+{ord(found[0]):04X}]", text)
