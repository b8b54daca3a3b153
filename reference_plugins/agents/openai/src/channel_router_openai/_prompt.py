"""All that the model is shown for a turn, and how to show it less."""

import re
from collections.abc import Sequence

import attrs

from channel_router_openai._exchange import Author, Exchange, Part
from channel_router_openai._files import CUT_SHORT, File, read_files
from channel_sdk import Json, Turn

#: Characters of a line or a file below which it is left out instead of being cut again.
SHORTEST_CUT = 400

_GROUP_START = "<channel_messages>"
_BEFORE_A_MESSAGE = re.compile(r"(?=\n<message )")


@attrs.frozen
class Prompt:
    history: Sequence[Exchange]
    #: In a group, the XML before the first line.
    start: str
    context: Sequence[Part]
    #: The message to answer, which is never cut, and the XML after it.
    question: Part
    files: Sequence[File]
    unopened_files: int

    @property
    def has_images(self) -> bool:
        return any(file.image_url for file in self.files)

    @property
    def can_shrink(self) -> bool:
        return self.has_images or any(self._sizes())

    def parts(self) -> list[Part]:
        """Return the turn's own text."""
        parts = [Part(self.start), *self.context, self.question]
        if self.files:
            gap = "\n\n" if self.question.text else ""
            unopened = f' not_opened="{self.unopened_files}"' if self.unopened_files else ""
            files = [Part(file.xml(), file.sender) for file in self.files]
            parts += [Part(f"{gap}<attachments{unopened}>"), *files, Part("</attachments>")]
        # A lone surrogate cannot be sent.
        return [Part(text.encode(errors="replace").decode(), author) for text, author in parts if text]

    def content(self) -> Json:
        """Return plain text where that will do, since not every server takes a list of parts."""
        text = "".join(part.text for part in self.parts())
        images = [{"type": "image_url", "image_url": {"url": f.image_url}} for f in self.files if f.image_url]
        return [{"type": "text", "text": text}, *images] if images else text

    def without_images(self, note: str) -> "Prompt":
        files = [attrs.evolve(f, image_url=None, note=note) if f.image_url else f for f in self.files]
        return attrs.evolve(self, files=files)

    def halved(self) -> "Prompt | None":
        """Return it with at most half the text around the question, or None if there is none.

        Whichever of history, context and files is largest gives way, so that a paste costs no history.
        """
        prompt, size = self, sum(self._sizes())
        while sum(sizes := prompt._sizes()) > size // 2:
            history, context, _ = sizes
            if history == max(sizes):
                prompt = attrs.evolve(prompt, history=prompt.history[1:])
            elif context == max(sizes):
                prompt = attrs.evolve(prompt, context=_less_context(prompt.context))
            else:
                prompt = attrs.evolve(prompt, files=_less_of_files(prompt.files))
        return prompt if size else None

    def alone(self) -> "Prompt | None":
        """Return it without history and context, or None if it has neither."""
        return attrs.evolve(self, history=(), context=()) if self.history or self.context else None

    def _sizes(self) -> tuple[int, int, int]:
        return (
            sum(exchange.size for exchange in self.history),
            sum(len(line.text) for line in self.context),
            sum(len(file.text or "") for file in self.files),
        )


async def read_prompt(turn: Turn, history: Sequence[Exchange]) -> Prompt:
    files, unopened = await read_files(turn)
    start, context, question = "", [], turn.prompt
    if turn.message.is_group:
        # What people write is escaped, so only the router's own elements can match.
        first, *lines = _BEFORE_A_MESSAGE.split(turn.prompt)
        if first == _GROUP_START and len(lines) == len(turn.context) + 1:
            start, question = first, lines.pop()
            context = [Part(line, Author.of(m)) for line, m in zip(lines, turn.context, strict=True)]
    return Prompt(history, start, context, Part(question, Author.of(turn.message)), files, unopened)


def _less_context(lines: Sequence[Part]) -> list[Part]:
    """Cut the middle out of a long line, or else drop the oldest."""
    longest = max(lines, key=lambda line: len(line.text))
    opening, _, rest = longest.text.partition(">")
    text, closing = rest.removesuffix("</message>"), "</message>"
    if len(text) < SHORTEST_CUT or "<" in text:
        return list(lines[1:])
    third = len(text) // 3
    # Half of an escape such as `&amp;` would not be XML.
    head, tail = re.sub(r"&[#\w]*\Z", "", text[:third]), re.sub(r"\A[#\w]{0,5};", "", text[-third:])
    cut = longest._replace(text=f"{opening}>{head} [{CUT_SHORT}] {tail}{closing}")
    return [cut if line is longest else line for line in lines]


def _less_of_files(files: Sequence[File]) -> list[File]:
    longest = max(files, key=lambda file: len(file.text or ""))
    text = longest.text or ""
    cut = attrs.evolve(
        longest, text=text[: len(text) // 2] if len(text) >= SHORTEST_CUT else None, note=CUT_SHORT
    )
    return [cut if file is longest else file for file in files]
