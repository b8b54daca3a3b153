"""What the fake holds requests to: the Bot API's description, and Telegram's reading of HTML."""

import functools
import html
import json
import re
from pathlib import Path

SPEC = Path(__file__).parents[5] / "shared/specs/telegram/api.json"
PRIMITIVES = {"Integer": int, "String": str, "Boolean": bool, "Float": float, "InputFile": bytes}
TAGS = {"b", "strong", "i", "em", "u", "ins", "s", "strike", "del", "a", "code", "pre", "blockquote"}


@functools.cache
def description():
    return json.loads(SPEC.read_text()) if SPEC.exists() else None


def check_call(method, parameters):
    if description():
        _check_fields(method, description()["methods"][method].get("fields", []), parameters)


def check_result(method, result):
    if description():
        _check(f"the result of {method}", description()["methods"][method]["returns"], result)


def _check_fields(where, fields, given):
    types = {field["name"]: field["types"] for field in fields}
    missing = {field["name"] for field in fields if field["required"]} - given.keys()
    assert not missing, f"{where} lacks {missing}"
    for name, value in given.items():
        assert name in types, f"{where} has no field {name}"
        _check(f"{where}.{name}", types[name], value)


def _check(where, types, value):
    for name in types:
        if name in PRIMITIVES:
            if type(value) is PRIMITIVES[name]:
                return
        elif name.startswith("Array of "):
            if isinstance(value, list):
                for item in value:
                    _check(where, [name.removeprefix("Array of ")], item)
                return
        elif subtypes := description()["types"][name].get("subtypes"):
            # Only the kinds of rich content are all told apart by their `type`.
            if name.startswith("Rich"):
                _check(where, [each for each in subtypes if _is_kind(each, value)], value)
                return
            if isinstance(value, dict):
                return
        elif isinstance(value, dict):
            if fields := description()["types"][name].get("fields"):
                _check_fields(where, fields, value)
            return
    raise AssertionError(f"{where} must be {types}, not {value!r}")


def _is_kind(name, value):
    if name not in description()["types"]:
        return not isinstance(value, dict)
    tag = description()["types"][name]["fields"][0]["description"]
    return isinstance(value, dict) and tag.endswith(f'"{value["type"]}"')


def read_html(markup):
    """Return the text that a reader sees, and whom it pings. Bad markup is a `ValueError`."""
    text, outside_code, open_tags = "", "", []
    pings = re.findall(r'href="(tg://user[^"]*)"', markup)
    for index, part in enumerate(re.split(r"(<[^<>]*>)", markup)):
        if index % 2 == 0:
            if "<" in part:
                raise ValueError("Unclosed start tag")
            words = re.sub(r"&(lt|gt|amp|quot|#\d+|#x[0-9a-fA-F]+);", lambda m: html.unescape(m[0]), part)
            text += words
            outside_code += " " if {"code", "pre"} & set(open_tags) else words
        elif part.startswith("</"):
            if not open_tags or open_tags.pop() != part[2:-1]:
                raise ValueError("Unmatched end tag")
        elif (tag := part[1:-1].partition(" ")[0]) in TAGS:
            open_tags.append(tag)
        else:
            raise ValueError(f'Unsupported start tag "{tag}"')
    if open_tags:
        raise ValueError("Can't find end tag corresponding to start tag")
    return text, pings + re.findall(r"(?<!\w)@[A-Za-z0-9_]{2,32}", outside_code)
