"""A prompt and its reply, with the author of each part, so that one person's words can be erased."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from channel_sdk import ChannelMessage, Quote

#: Stands in the history for an empty reply, which some servers refuse to be sent.
SILENCE = "<internal></internal>"
#: Stands in the history for a reply that may have repeated the words of someone who has been erased.
ERASED = "(My answer is no longer kept.)"
#: Authors who are noted in a session although none of their text is left in it. The earliest goes first.
MAX_PAST_AUTHORS = 200

_ARGUMENTS = re.compile(r"[^<>]*</action>")


class Author(NamedTuple):
    #: None in history of the first format, until a message with that name shows whose it is.
    #: Also None for the author of a quote whom the platform does not identify.
    id: str | None
    #: As a group's XML has it.
    name: str

    @classmethod
    def of(cls, message: ChannelMessage) -> "Author":
        return cls(message.sender_id, message.sender_name or message.sender_id)

    @classmethod
    def of_quote(cls, quote: Quote) -> "Author":
        return cls(quote.sender_id, quote.sender_name or quote.sender_id or "unknown")


class Part(NamedTuple):
    #: Empty if it only notes an author whose words the model was shown.
    text: str
    #: None for the XML around the messages and files.
    author: Author | None = None
    #: Whose words or file it is, if `author` only quoted it.
    quoted: Author | None = None

    @property
    def authors(self) -> list[Author]:
        return [author for author in (self.author, self.quoted) if author]


class Exchange(NamedTuple):
    turn_id: str
    asker: Author
    parts: list[Part]
    reply: str

    @property
    def prompt(self) -> str:
        return "".join(part.text for part in self.parts)

    @property
    def size(self) -> int:
        return sum(len(part.text) for part in self.parts) + len(self.reply)


def authors(exchanges: Iterable[Exchange]) -> Iterator[Author]:
    for exchange in exchanges:
        yield from (author for part in exchange.parts for author in part.authors)
        yield exchange.asker


def noting(exchanges: Sequence[Exchange], shown: Sequence[Exchange]) -> list[Exchange]:
    """Note the authors whose first words in `shown` are not kept, since replies may still repeat them."""
    if not exchanges:
        return []
    first = exchanges[0]._replace(parts=[part for part in exchanges[0].parts if part.text])
    kept = {(author, each.turn_id) for each in (first, *exchanges[1:]) for author in authors([each])}
    first_turns: dict[Author, str] = {}
    for each in shown:
        for author in authors([each]):
            first_turns.setdefault(author, each.turn_id)
    # Of those without an id, the first format's are left out: they may stand for anybody.
    quoted = {part.quoted for each in shown for part in each.parts}
    past = [
        Part("", quoted=author)
        for author, turn in first_turns.items()
        if (author.id or author in quoted) and (author, turn) not in kept
    ]
    return [first._replace(parts=[*past[-MAX_PAST_AUTHORS:], *first.parts]), *exchanges[1:]]


def without(exchanges: Iterable[Exchange], is_erased: Callable[[Author], bool]) -> list[Exchange]:
    """Leave out the exchanges that those authors began, and in all others their lines, files and quotes.

    From their first words on, all that the model wrote may repeat them, so that goes too.
    """
    kept, were_shown = [], False
    for exchange in exchanges:
        were_shown = were_shown or any(map(is_erased, authors([exchange])))
        if not were_shown:
            kept.append(exchange)
        elif not is_erased(exchange.asker):
            parts = [
                part if part.authors else Part(_ARGUMENTS.sub("</action>", part.text))
                for part in exchange.parts
                if not any(map(is_erased, part.authors))
            ]
            kept.append(exchange._replace(parts=parts, reply=ERASED))
    return kept


def as_messages(exchanges: Iterable[Exchange], *, silence: str) -> list[tuple[str, str]]:
    """Return roles and texts. Erased replies in a row count as one, or the model would imitate them."""
    messages: list[tuple[str, str]] = []
    for exchange in exchanges:
        prompt = exchange.prompt
        if exchange.reply == ERASED and messages[-1:] == [("assistant", ERASED)]:
            messages, prompt = messages[:-2], f"{messages[-2][1]}\n\n{prompt}"
        messages += [
            ("user", prompt),
            ("assistant", silence if exchange.reply == SILENCE else exchange.reply),
        ]
    return messages
