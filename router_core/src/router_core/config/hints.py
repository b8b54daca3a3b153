"""Hints that are added to common configuration errors, and name the fix."""

import re
import unicodedata

import attrs

from channel_sdk.hosting import STAGE_HOOKS, Mistake, nearest_name
from router_core.model.options import Options, ReplyConfig, TriggerConfig

CHAT_KEYS = ("agent", "trigger", "security", "reply", "router")


def for_syntax(text: str, error: str) -> str:
    """The line is not quoted, since it may hold a secret."""
    if place := re.search(r"line (\d+), column (\d+)", error):
        found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        # Text from a web page brings no-break spaces and curly quotes, which look right in an editor.
        if not found.isascii():
            return f"; the character there is {unicodedata.name(found, ascii(found))}"
        if error.startswith("Invalid value") and (found.isalpha() or found == "$"):
            return '; text needs "quotes", and true and false are in lower case'
        if error.startswith("Invalid initial character for a key part") and found in ("#", "!", "@", "+"):
            return '; an id such as "#ops" needs its quotes'
    return ""


def home_of(name: str) -> str | None:
    """Return the table inside a channel's that has this key."""
    tables = {"trigger": TriggerConfig, "reply": ReplyConfig, "router": Options}
    if name in STAGE_HOOKS:
        return "security"
    return next((table for table, fields in tables.items() if name in attrs.fields_dict(fields)), None)


def belongs_in(home: str, name: str) -> str:
    return f"belongs in `{home}`, as in {home} = {{ {name} = ... }}"


def for_chat_key(table_key: str, name: str, value: object) -> Mistake:
    """An id with a dot that lacks its quotes is read as a table inside a table."""
    if home := home_of(name):
        text = belongs_in(home, name)
    else:
        is_table = isinstance(value, dict)
        text = f"unknown key{nearest_name(name, CHAT_KEYS)}" + '. An id with a dot needs "quotes"' * is_table
    return Mistake(f"{table_key}.{name}", text)
