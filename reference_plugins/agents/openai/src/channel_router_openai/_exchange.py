"""A prompt and its reply, with the author of each part, so that one person's words can be erased."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from channel_sdk import ChannelMessage

#: Stands in the history for an empty reply, which some servers refuse to be sent.
SILENCE = "<internal></internal>"


class Author(NamedTuple):
    #: None in history of the first format, until a message with that name shows whose it is.
    id: str | None
    #: As a group's XML has it.
    name: str

    @classmethod
    def of(cls, message: ChannelMessage) -> "Author":
        return cls(message.sender_id, message.sender_name or message.sender_id)


class Part(NamedTuple):
    text: str
    #: None for the XML around the messages and files.
    author: Author | None = None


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
        yield from (part.author for part in exchange.parts if part.author)


def without(exchanges: Iterable[Exchange], is_erased: Callable[[Author], bool]) -> list[Exchange]:
    """Leave out the exchanges that those authors began, and their lines and files in all others."""
    return [
        exchange._replace(parts=[p for p in exchange.parts if not (p.author and is_erased(p.author))])
        for exchange in exchanges
        if not is_erased(exchange.asker)
    ]
