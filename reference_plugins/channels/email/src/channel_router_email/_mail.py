"""Mail, read into messages and composed from replies."""

import email.policy
import re
from datetime import datetime
from email.message import EmailMessage

import attrs

from channel_router_email._body import body_text
from channel_router_email._config import Config
from channel_router_email._headers import author, header_text, ids, one_line
from channel_router_email._history import Body, split_body
from channel_router_email._parts import files, parse, parse_head
from channel_router_email._quotes import body_quote, forward_of
from channel_router_email._screening import screen
from channel_sdk import Attachment, InboundMessage, Json

#: Ids in the `References` of a reply: the thread's first, and its latest.
MAX_REFERENCES = 20

# The second kind also begin people's own subjects, such as "RV: rental in June".
_FORWARD_SUBJECT = re.compile(r"(?i)(?:(?P<sure>fwd?|doorst|转发|轉寄|転送)|wg|tr|rv|enc|pd) ?[:：]")
# The two composite types may not be in base64, so their bytes would not arrive as they are.
_MEDIA_TYPE = re.compile(r"(?!multipart/|message/)([a-z]+)/([\w.+-]+)(?:;.*)?", re.ASCII | re.IGNORECASE)
# Without refolding, which would encode a long id and so break the thread.
_OUTGOING = email.policy.SMTP.clone(refold_source="none")


@attrs.frozen
class Fetched:
    """A mail as the server holds it. `validity` and `uid` name it for good."""

    validity: int
    uid: int
    arrived: datetime
    data: bytes = attrs.field(repr=False)

    @property
    def ref(self) -> dict[str, Json]:
        return {"validity": self.validity, "uid": self.uid}


@attrs.frozen
class Route:
    """How to write to someone. `references` ends with the id of the mail that is answered."""

    to: str
    subject: str = ""
    references: list[str] = attrs.field(factory=list)


def read_message(fetched: Fetched, config: Config) -> InboundMessage:
    """Return the message, or raise `Skipped`.

    The chat is the sender, so a thread id that was copied from someone else opens nothing of theirs.
    """
    sender = screen(parse_head(fetched.data), config.address, config.authserv_id)
    mail = parse(fetched.data)
    name = f"{fetched.validity}.{fetched.uid}"
    parents = ids(mail, "References") or ids(mail, "In-Reply-To")[:1]
    references = parents + (ids(mail, "Message-ID")[:1] or [f"<{name}@no-message-id.invalid>"])
    del references[1 : 1 - MAX_REFERENCES]
    subject = header_text(mail, "Subject")

    parts = files(mail, fetched.ref)
    attached = [(file, part) for file, part in parts if file.media_type == "message/rfc822"]
    attachments = tuple(file for file, _ in parts if file.media_type != "message/rfc822")
    prefix = _FORWARD_SUBJECT.match(subject)
    is_forward = bool(prefix and (prefix["sure"] or parents))
    body = split_body(text := body_text(mail), is_reply=bool(parents), is_forward=is_forward)
    if is_forward and not (body.is_forward or attached):  # Nothing shows where the sender's own words end.
        body = Body("", f"Subject: {subject}\n\n{text}".strip(), is_forward=True)
    quote = body_quote(body, next(iter(ids(mail, "In-Reply-To") or parents[-1:]), None), attachments)
    content = body.own
    # Below its subject, what may be a forward is no command.
    is_forward = is_forward or bool(prefix and (body.is_forward or attached))
    if subject and not (parents or is_forward) and (prefix or not content.startswith("/")):
        content = f"Subject: {subject}\n\n{content}".strip()
    return InboundMessage(
        id=name,
        chat_id=sender.lower(),
        thread_id=references[0],
        sender_id=sender.lower(),
        sender_name=author(mail)[0] or None,
        content=content,
        timestamp=fetched.arrived,
        # A client attaches the files of a forward as it does the sender's own.
        attachments=() if body.is_forward else attachments,
        metadata={"route": attrs.asdict(Route(sender, subject, references))},
        quoted=forward_of(attached, quote) if attached else quote,
    )


def compose(sender: str, route: Route, content: str | Attachment, key: str, now: datetime) -> EmailMessage:
    """Write to the one address of `route`. A retry has the same `key`, and so the same `Message-ID`."""
    mail = EmailMessage(_OUTGOING)
    title = content.filename if isinstance(content, Attachment) else content.strip().partition("\n")[0][:70]
    mail["From"] = sender
    mail["To"] = route.to
    mail["Date"] = now
    mail["Auto-Submitted"] = "auto-replied" if route.references else "auto-generated"
    mail["X-Auto-Response-Suppress"] = "OOF, AutoReply"  # "All" would silence bounces too.
    mail.set_raw("Message-ID", f"<{key}@{sender.partition('@')[2]}>")
    if route.references:
        title = "Re: " + re.sub(r"(?i)^(re: ?)+", "", route.subject)
        mail.set_raw("In-Reply-To", route.references[-1])
        mail.set_raw("References", "\n ".join(route.references))
    # The standard library would decode an encoded word here, line breaks and all.
    mail["Subject"] = one_line(title).replace("=?", "= ?")
    if isinstance(content, Attachment):
        usable = _MEDIA_TYPE.fullmatch(content.media_type)
        maintype, subtype = usable.groups() if usable else ("application", "octet-stream")
        filename = one_line(content.filename).replace("=?", "=_")
        mail.add_attachment(content.data, maintype=maintype, subtype=subtype, filename=filename)
    else:
        mail.set_content(content, cte="quoted-printable")
    return mail
