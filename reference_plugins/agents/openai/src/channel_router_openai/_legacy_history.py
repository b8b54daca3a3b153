"""History as release 0.1.0 stored it: a list of `[turn id, prompt, reply]`, with no sender's id.

A group's XML has the name of each line's sender, and a DM has nothing but its session's id.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from html import unescape

from channel_router_openai._exchange import SILENCE, Author, Exchange, Part
from channel_sdk import ChannelMessage
from channel_sdk.tags import visible_reply

#: The sender of a DM, and the author of a line whose start was cut off.
DM_SENDER, NOBODY_KNOWN = Author(None, ""), Author(None, "\0")

_ELEMENT = re.compile(r'\n?<(message|file)\b[^<>]*? sender="([^"<>]*)"[^<>]*>(?:(?<=/>)|[^<]*</\1>)')
_CUT_START = re.compile(r"(?!<channel_messages>)[^<]*(?:</message>|</file>)?")
_HEADER = re.compile(r'<message [^<>]*? channel_id="([^"<>]*)"[^<>]*? time="([^"<>]*)">')


def read_exchanges(rows: Iterable[Sequence[str]], tags: Sequence[str]) -> list[Exchange]:
    exchanges = []
    for turn_id, prompt, reply in rows:
        is_group = "\n</channel_messages>" in prompt
        asker, parts = _split(prompt) if is_group else (DM_SENDER, [Part(prompt, DM_SENDER)])
        exchanges.append(Exchange(turn_id, asker, parts, visible_reply(reply, tags) or SILENCE))
    return exchanges


def last_message(exchanges: Sequence[Exchange]) -> tuple[str, float] | None:
    """Return the channel and the Unix time of a group's last message."""
    for channel_id, time in reversed(_HEADER.findall("".join(exchange.prompt for exchange in exchanges))):
        try:
            return unescape(channel_id), datetime.fromisoformat(time).timestamp()
        except ValueError:  # a DM can imitate the XML
            continue
    return None


def dm_session_id(channel_id: str, sender_id: str) -> str:
    """Return the id that a sender's first DM session had, on platforms where a DM has its sender's id."""
    return hashlib.blake2b(ascii((channel_id, sender_id, None)).encode(), digest_size=16).hexdigest()


def is_name_in_id(name: str, sender_id: str) -> bool:
    """As with IRC's `nick:mara` and Matrix's `@mara:example.org`, or a sender with no name."""
    folded = sender_id.casefold()
    return bool(name) and name.casefold() in (folded, *re.split("[:@]", folded))


def identify(exchanges: Iterable[Exchange], messages: Sequence[ChannelMessage]) -> list[Exchange]:
    """Give an id to each author who has the name of a sender of `messages`, a turn's."""
    known = {Author(None, author.name): author for author in map(Author.of, messages)}
    if not messages[-1].is_group:
        known[DM_SENDER] = Author.of(messages[-1])
    return [
        exchange._replace(
            asker=known.get(exchange.asker, exchange.asker),
            parts=[p._replace(author=p.author and known.get(p.author, p.author)) for p in exchange.parts],
        )
        for exchange in exchanges
    ]


def _split(prompt: str) -> tuple[Author, list[Part]]:
    cut = _CUT_START.match(prompt)
    asker, done = NOBODY_KNOWN, cut.end() if cut else 0
    parts = [Part(prompt[:done], NOBODY_KNOWN)]
    for element in _ELEMENT.finditer(prompt, done):
        author = Author(None, unescape(element[2]))
        parts += [Part(prompt[done : element.start()]), Part(element[0], author)]
        asker, done = author if element[1] == "message" else asker, element.end()
    return asker, [part for part in (*parts, Part(prompt[done:])) if part.text]
