"""A prompt and its reply, with the author of each part, so that one person's words can be erased."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from channel_sdk import ChannelMessage, Quote

#: Stands in the history for an empty reply, which some servers refuse to be sent.
SILENCE = "<internal></internal>"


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
        yield exchange.asker
        yield from (author for part in exchange.parts for author in part.authors)


def without(exchanges: Iterable[Exchange], is_erased: Callable[[Author], bool]) -> list[Exchange]:
    """Leave out the exchanges that those authors began, and in all others their lines, files and quotes."""
    return [
        exchange._replace(parts=[p for p in exchange.parts if not any(map(is_erased, p.authors))])
        for exchange in exchanges
        if not is_erased(exchange.asker)
    ]
