"""Somebody else's mail as a quote: one in the body, one that is attached, or one from the mailbox."""

from contextlib import suppress
from email.message import EmailMessage

import attrs

from channel_router_email._body import body_text
from channel_router_email._headers import author, header_text, one_line
from channel_router_email._history import Body
from channel_router_email._parts import MAX_ATTACHMENTS, attached_mail, files
from channel_router_email._screening import ADDRESS
from channel_sdk import InboundAttachment, Json, Quote

#: Characters of a quote. Clients put the newest mail first, so the oldest is what goes.
MAX_QUOTE_LENGTH = 100_000
#: Attached mails that are opened. Any others stay files of the forward.
MAX_ATTACHED_MAILS = 10
CUT_MARK = "\n[the rest was too long]"


def body_quote(body: Body, parent: str | None, attachments: tuple[InboundAttachment, ...]) -> Quote | None:
    """Only a quote that the real mail can stand in for gets the id of `parent`."""
    quote = Quote(_cut(body.quoted), body.author, one_line(body.author_name or "") or None)
    if body.is_forward:
        return attrs.evolve(quote, attachments=attachments, is_forward=True)
    if parent and (body.is_history or not body.quoted):
        return attrs.evolve(quote, id=parent)
    return quote if body.quoted else None


def mail_quote(mail: EmailMessage, ref: dict[str, Json], key: str = "index") -> Quote:
    """`ref` and `key` are as for `files`."""
    headers = {name: header_text(mail, name) for name in ("From", "Date", "Subject")}
    intro = "\n".join(f"{name}: {value}" for name, value in headers.items() if value)
    name, address = author(mail)
    if not address:
        raise ValueError("the mail has no sender")
    return Quote(
        content=_cut(f"{intro}\n\n{body_text(mail).strip()}"),
        sender_id=address.lower() if ADDRESS.fullmatch(address) else None,
        sender_name=name or None,
        attachments=tuple(file for file, _ in files(mail, ref, key)),
    )


def forward_of(attached: list[tuple[InboundAttachment, EmailMessage]], in_body: Quote | None) -> Quote:
    """Make one forward of the attached mails and of what the body quotes, since a message has one quote."""
    quotes = []
    for number, (file, part) in enumerate(attached):
        quote = Quote("", attachments=(file,))
        if number < MAX_ATTACHED_MAILS:
            with suppress(Exception):  # The standard parser fails in many ways on broken mail.
                quote = mail_quote(attached_mail(part), file.ref, "inner")
        quotes.append(quote)
    if in_body and (in_body.content or in_body.attachments):
        quotes.append(in_body)
    has_one_author = len({quote.sender_id for quote in quotes}) == 1
    return Quote(
        content=_cut("\n\n".join(quote.content for quote in quotes if quote.content)),
        sender_id=quotes[0].sender_id if has_one_author else None,
        sender_name=quotes[0].sender_name if has_one_author else None,
        attachments=tuple(file for quote in quotes for file in quote.attachments)[:MAX_ATTACHMENTS],
        is_forward=True,
    )


def _cut(text: str) -> str:
    return text if len(text) <= MAX_QUOTE_LENGTH else text[:MAX_QUOTE_LENGTH] + CUT_MARK
