"""Codes, and reading a message as an answer with one."""

import difflib
import secrets
from collections.abc import Collection

import attrs
import regex

from channel_sdk import ChannelMessage

#: People copy a code with its quotes, and phones end a sentence with a full stop.
_ANSWER = regex.compile(
    r"""[`"']?([Yy][Ee][Ss]|[Nn][Oo])[\s,:]+[`"']?([A-Za-z0-9]{1,12})(?![A-Za-z0-9])[\s`"'.!。！]*+(.?)""",
    regex.DOTALL,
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
        if _CODE.fullmatch(self.code) or (is_asked and _LETTERS_AND_DIGITS.fullmatch(self.code)):
            return True
        return bool(difflib.get_close_matches(self.code, recent, n=1, cutoff=_ALIKE))


def read_answer(message: ChannelMessage) -> Answer | None:
    found = _ANSWER.match(message.content.strip())
    if not found or message.is_bot or message.is_from_me:
        return None
    return Answer(found[1].lower() == "yes", found[2].upper(), is_whole=not found[3])


def new_code() -> str:
    """Letters and digits by turns, so that it is never a word. None of them looks like another."""
    return "".join(secrets.choice("ACDEFHJKMNPRTUVWXY") + secrets.choice("234679") for _ in range(3))
