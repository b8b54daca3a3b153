"""Reading the cards that integrations post on Slack, and on platforms that copy its format.

The platform passes a card on unchecked, so a part of the wrong type is skipped, and costs only itself.
"""

import re

from channel_sdk._messages import Json

__all__ = ["attachment_lines", "objects_in", "quoted_lines", "texts_in", "without_mentions"]

#: Every `@` but a mail address's, and the starts of terminal escapes, which could make a name look like one.
_MENTION_SIGNS = re.compile(r"(?<!\w)@|@(?![\w-]+\.\w)|[\x1b\x90-\x9f]", re.ASCII)


def objects_in(value: Json) -> list[Json]:
    """Return the JSON objects in a list, or none if `value` is not a list."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def texts_in(source: Json, *keys: str) -> list[str]:
    """Return the values of those keys that hold a number or some text."""
    return [
        str(value) for key in keys if isinstance(value := source.get(key), str | int | float) and value != ""
    ]


def attachment_lines(card: Json) -> list[str]:
    """Return the pretext, title, text and fields of a "message attachment"."""
    fields = (": ".join(texts_in(field, "title", "value")) for field in objects_in(card.get("fields")))
    return [*texts_in(card, "pretext", "title", "text"), *fields]


def without_mentions(text: str) -> str:
    """Remove the `@` before each name, so that the text cannot address the bot."""
    return _MENTION_SIGNS.sub("", text)


def quoted_lines(text: str) -> list[str]:
    """Return lines that are neither a command nor a mention: a card often repeats what outsiders wrote."""
    return [f"> {line}" for line in without_mentions(text).splitlines()]
