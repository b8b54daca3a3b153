"""All that the model is shown for a turn, and how to show it less."""

import re
from collections.abc import Sequence
from itertools import chain, groupby

import attrs

from channel_router_openai._exchange import Author, Exchange, Part
from channel_router_openai._files import CUT_SHORT, File, read_files
from channel_router_openai._lines import Line, cut_longest, long_texts, size_of, split_line
from channel_router_openai._rounds import Round, less_of_results, long_results
from channel_sdk import Json, Turn

#: Characters below which a text is not cut again. A line or a file is then left out, and a quote stays.
SHORTEST_CUT = 400

_XML_START = "<channel_messages>"
_BEFORE_A_MESSAGE = re.compile(r"(?=\n<message )")


@attrs.frozen
class Prompt:
    history: Sequence[Exchange]
    #: The XML before the first line. Empty if the prompt is plain text.
    start: str
    context: Sequence[Line]
    #: The message to answer, of which only quotes are ever cut, and the XML after it.
    question: Line
    files: Sequence[File]
    unopened_files: int
    #: The tool calls of this turn so far.
    rounds: Sequence[Round] = ()

    @property
    def has_images(self) -> bool:
        return any(file.image_url for file in self.files)

    @property
    def can_shrink(self) -> bool:
        return self.has_images or any(self._sizes())

    def parts(self) -> list[Part]:
        """Return the turn's own text."""
        parts = [Part(self.start), *chain(*self.context), *self.question]
        if self.files:
            gap = "\n\n" if size_of(self.question) else ""
            unopened = f' not_opened="{self.unopened_files}"' if self.unopened_files else ""
            files = [Part(file.xml(), file.sender, file.quoted) for file in self.files]
            parts += [Part(f"{gap}<attachments{unopened}>"), *files, Part("</attachments>")]
        runs = groupby((part for part in parts if part.text), key=lambda part: (part.author, part.quoted))
        # A lone surrogate cannot be sent.
        return [Part("".join(p.text for p in run).encode(errors="replace").decode(), *by) for by, run in runs]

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

        The largest of history, context, files, results and quotes gives way, so a paste costs no history.
        """
        prompt, size = self, sum(self._sizes())
        while sum(sizes := prompt._sizes()) > size // 2:
            history, context, files, results, _ = sizes
            if history == max(sizes):
                prompt = attrs.evolve(prompt, history=prompt.history[1:])
            elif context == max(sizes):
                prompt = attrs.evolve(prompt, context=_less_context(prompt.context))
            elif files == max(sizes):
                prompt = attrs.evolve(prompt, files=_less_of_files(prompt.files))
            elif results == max(sizes):
                prompt = attrs.evolve(prompt, rounds=less_of_results(prompt.rounds))
            else:
                prompt = attrs.evolve(prompt, question=cut_longest(prompt.question, prompt._long_quotes()))
        return prompt if size else None

    def alone(self) -> "Prompt | None":
        """Return it without history and context, or None if it has neither."""
        return attrs.evolve(self, history=(), context=()) if self.history or self.context else None

    def _long_quotes(self) -> list[Part]:
        return [part for part in long_texts(self.question, SHORTEST_CUT) if part.quoted]

    def _sizes(self) -> tuple[int, int, int, int, int]:
        return (
            sum(exchange.size for exchange in self.history),
            sum(map(size_of, self.context)),
            sum(len(file.text or "") for file in self.files),
            sum(len(result.text) for result in long_results(self.rounds, SHORTEST_CUT)),
            size_of(self._long_quotes()),
        )


def is_xml(turn: Turn) -> bool:
    """Told from the message, since a DM's plain text can look like anything."""
    return turn.message.is_group or bool(turn.message.quotes)


async def read_prompt(turn: Turn, history: Sequence[Exchange]) -> Prompt:
    files, unopened = await read_files(turn)
    if is_xml(turn):
        # What people write is escaped, so only the router's own elements can match.
        start, *lines = _BEFORE_A_MESSAGE.split(turn.prompt)
        if start == _XML_START and len(lines) == len(turn.context) + 1:
            *context, question = map(split_line, lines, [*turn.context, turn.message])
            return Prompt(history, start, context, question, files, unopened)
    return Prompt(history, "", (), [Part(turn.prompt, Author.of(turn.message))], files, unopened)


def _less_context(lines: Sequence[Line]) -> list[Line]:
    """Cut the middle out of a long line, or else drop the oldest."""
    longest = max(lines, key=size_of)
    if not (texts := long_texts(longest, SHORTEST_CUT)):
        return list(lines[1:])
    return [cut_longest(line, texts) if line is longest else line for line in lines]


def _less_of_files(files: Sequence[File]) -> list[File]:
    longest = max(files, key=lambda file: len(file.text or ""))
    text = longest.text or ""
    cut = attrs.evolve(
        longest, text=text[: len(text) // 2] if len(text) >= SHORTEST_CUT else None, note=CUT_SHORT
    )
    return [cut if file is longest else file for file in files]
