"""The mail that a reply answers: the bot's own, or one in the mailbox to which the sender was a party."""

import hashlib
import re
from contextlib import suppress
from functools import partial

import anyio
import attrs

from channel_router_email._account import Account
from channel_router_email._headers import MESSAGE_ID, author, ids
from channel_router_email._history import headers_at, without_older_mail
from channel_router_email._imap import open_mailbox
from channel_router_email._mail import Fetched
from channel_router_email._parts import parse, parse_head
from channel_router_email._quotes import mail_quote
from channel_router_email._screening import Skipped, recipients, screen
from channel_sdk import BoundedDict, Host, InboundMessage, Quote

#: Entries kept of who was a party to which mail, and of threads' latest answers. The oldest goes first.
MAX_REMEMBERED = 10_000
#: Addresses of one mail that count as parties to it.
MAX_PARTIES = 100
#: Mails with one `Message-ID` that are looked at. The oldest come first, so a later copy cannot replace one.
MAX_NAMESAKES = 3

_in_thread = partial(anyio.to_thread.run_sync, abandon_on_cancel=True)


class Originals:
    def __init__(self, account: Account, host: Host) -> None:
        self._account = account
        self._host = host
        #: For each mail's id and party, the address and name of its author.
        self._parties: BoundedDict[tuple[str, str], tuple[str, str]] = BoundedDict(MAX_REMEMBERED)
        #: For each address and thread, the length and digest of the latest answer, without its layout.
        self._answers: BoundedDict[tuple[str, str | None], tuple[int, bytes]] = BoundedDict(MAX_REMEMBERED)

    async def note_received(self, fetched: Fetched) -> None:
        self._parties.update(await _in_thread(self._parties_to, fetched))

    def note_answer(self, address: str, thread_id: str | None, text: str) -> None:
        self._answers[address, thread_id] = len(letters := _letters(text)), _digest(letters)

    def forget(self, address: str) -> None:
        for key in [key for key, (sender, _) in self._parties.items() if address in (key[1], sender)]:
            del self._parties[key]
        for thread in [thread for thread in self._answers if thread[0] == address]:
            del self._answers[thread]

    async def best_quote(self, message: InboundMessage) -> Quote | None:
        """Return what to give in place of the body's quote. One that is only an id is fetched later."""
        quote = message.quoted
        if quote is None or quote.is_forward or not quote.id:
            return quote
        answers_us = await self._host.storage.get(f"sent:{quote.id}") == message.chat_id
        if quote.sender_id == self._account.config.address.lower() or (answers_us and not quote.sender_id):
            text = without_older_mail(quote.content)
            is_news = text and not self._is_latest_answer(message, text)
            return attrs.evolve(quote, content=text) if is_news else None
        # A quote of anyone but the parent's author has words that the real mail lacks.
        address, name = self._parties.get((quote.id, message.sender_id), ("", ""))
        is_named = name and name in quote.content.partition("\n")[0]
        is_parent = quote.sender_id == address if quote.sender_id else is_named
        return Quote("", id=quote.id) if is_parent else quote

    async def fetch(self, message_id: str, address: str) -> Quote | None:
        """Anyone can name any id, so a mail is given only to an address in its `From`, `To` or `Cc`."""
        if not MESSAGE_ID.fullmatch(message_id):
            return None
        async with open_mailbox(self._account) as mailbox:
            validity, _ = await mailbox.look()
            for uid in (await mailbox.find(message_id))[:MAX_NAMESAKES]:
                with suppress(Skipped):
                    fetched = await mailbox.fetch(validity, uid)
                    if (message_id, address) in await _in_thread(self._parties_to, fetched):
                        return attrs.evolve(await _in_thread(_quote, fetched), id=message_id)
        return None

    def _parties_to(self, fetched: Fetched) -> dict[tuple[str, str], tuple[str, str]]:
        """Return the mail's entries for `_parties`. Raise `Skipped` if it would not be accepted."""
        head, config = parse_head(fetched.data), self._account.config
        addresses = [screen(head, config.address, config.authserv_id), *recipients(head)]
        # Changing the case of other letters than ASCII's can turn one address into another.
        parties = [address.lower() for address in addresses[:MAX_PARTIES] if address.isascii()]
        sender = addresses[0].lower(), author(head)[0]
        return {
            (message_id, party): sender for message_id in ids(head, "Message-ID")[:1] for party in parties
        }

    def _is_latest_answer(self, message: InboundMessage, text: str) -> bool:
        """The agent has just written that, and would read each of its answers twice."""
        length, digest = self._answers.get((message.chat_id, message.thread_id), (0, b""))
        letters, first = _letters(text), text.partition("\n")[0]
        intro = _letters(first + headers_at(text, len(first)))  # Any more above the answer is the sender's.
        return len(letters) - length <= len(intro) and _digest(letters[-length:]) == digest


def _quote(fetched: Fetched) -> Quote:
    return mail_quote(parse(fetched.data), fetched.ref)


def _letters(text: str) -> str:
    """Return what is left the same when a client wraps and quotes a text."""
    return re.sub(r"[\s>]+", "", text)


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()
