"""A gate's questions and buttons."""

from collections.abc import Sequence
from typing import Protocol

import attrs

#: What every platform with buttons takes.
MAX_CHOICES = 3
MAX_LABEL_CHARACTERS = 20
MAX_TEXT_BYTES = 64


@attrs.frozen
class Choice:
    """A button. A click arrives as an ordinary message with this `text`, from whoever clicked.

    A blank or longer field raises `ValueError`.
    """

    #: Plain text, of up to 20 characters.
    label: str
    #: Up to 64 bytes.
    text: str

    def __attrs_post_init__(self) -> None:
        if not (self.label.strip() and len(self.label) <= MAX_LABEL_CHARACTERS):
            raise ValueError(f"a choice's label has 1 to {MAX_LABEL_CHARACTERS} characters")
        if not (self.text.strip() and len(self.text.encode()) <= MAX_TEXT_BYTES):
            raise ValueError(f"a choice's text has 1 to {MAX_TEXT_BYTES} bytes")


class Post(Protocol):
    """What `ask_confirmation` is given, to send its question."""

    async def __call__(
        self,
        text: str,
        /,
        *,
        choices: Sequence[Choice] = (),
        chat_id: str | None = None,
        short: str | None = None,
    ) -> bool:
        """Queue plain text. If any of it would be hidden, changed or cut, send nothing and return False.

        :param choices: Up to 3 buttons, where the channel has them, so also say in the text what to type. A
            click reaches `process_reply` as that person's message: check it as a typed answer. The router
            removes the buttons afterwards, where the channel can.
        :param chat_id: Another chat of the channel to ask in. This gate is then given that chat's answers
            while the question is open, and the turn's chat is told that approval is awaited.
        :param short: What to say if `text` needs more than one message. `text` then goes whole before it, as
            `question.txt`. Where the chat takes no files, `text` goes in pieces, and is refused if it has
            over 10,000 characters.
        """
