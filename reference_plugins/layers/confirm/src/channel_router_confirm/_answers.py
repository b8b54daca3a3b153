"""Codes, and reading a message as an answer with one."""

import difflib
import secrets
from collections.abc import Collection

import attrs
import regex

from channel_sdk import ChannelMessage

#: People add quotes, stars and full stops, and break a code up or run it into the word.
_ANSWER = regex.compile(
    r"""
    (?(DEFINE)(?<gap>[[\s\p{P}`]--[?\uFF1F]]))
    (?&gap)*+ (?<word>[Yy][Ee][Ss]|[Nn][Oo])
    (?: (?&gap)*+ (?<code>[A-Za-z](?:[ -]?[0-9][ -]?[A-Za-z]){2}[ -]?[0-9])
      | (?&gap)++ (?<code>[A-Za-z0-9]{1,12}) )
    (?![A-Za-z0-9]) (?&gap)*+ (?<more>.?)
    """,
    regex.VERBOSE | regex.DOTALL | regex.V1,
)
_CODE = regex.compile(r"([A-Z][0-9]){3}")
_LETTERS_AND_DIGITS = regex.compile(r"(?=.*[A-Z])(?=.*[0-9]).{5,7}")
#: Of difflib's measure: four of a code's six characters.
_ALIKE = 0.66


@attrs.frozen
class Answer:
    is_yes: bool
    code: str
    #: False if more follows the code.
    is_whole: bool

    def is_meant_as_code(self, recent: Collection[str], *, is_asked: bool) -> bool:
        """`recent` are the chat's latest codes, and `is_asked` is whether a question is open there."""
        looks_like_one = _CODE.fullmatch(self.code) or (is_asked and _LETTERS_AND_DIGITS.fullmatch(self.code))
        if looks_like_one and self.is_whole:
            return True
        return bool(difflib.get_close_matches(self.code, recent, n=1, cutoff=_ALIKE))


def read_answer(message: ChannelMessage) -> Answer | None:
    found = _ANSWER.match(message.content.strip())
    if not found or message.is_bot or message.is_from_me:
        return None
    code = regex.sub("[ -]", "", found["code"]).upper()
    return Answer(found["word"].lower() == "yes", code, is_whole=not found["more"])


def new_code() -> str:
    """Letters and digits by turns, so that it is never a word. None of them looks like another."""
    return "".join(secrets.choice("ACDEFHJKMNPRTUVWXY") + secrets.choice("234679") for _ in range(3))
