"""Mail, read into messages and composed from replies."""

import email.policy
import re
from collections.abc import Iterator
from datetime import datetime
from email.message import EmailMessage
from typing import cast

import attrs

from channel_router_email._body import body_text, without_history, without_signature
from channel_router_email._config import Config
from channel_router_email._screening import Skipped, raw_headers, screen
from channel_sdk import Attachment, InboundAttachment, InboundMessage

#: Files of one mail that are passed on.
MAX_ATTACHMENTS = 100
#: Ids in the `References` of a reply: the thread's first, and its latest.
MAX_REFERENCES = 20
#: Characters of a subject that are kept.
MAX_SUBJECT_LENGTH = 300
#: Bytes of a mail's headers, whose parsing is slow. Postfix's limit for a single header is the same.
MAX_HEADER_BYTES = 102_400

_MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,250}>")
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


@attrs.frozen
class Route:
    """How to write to someone. `references` ends with the id of the mail that is answered."""

    to: str
    subject: str = ""
    references: list[str] = attrs.field(factory=list)


def _parse(data: bytes) -> EmailMessage:
    return email.message_from_bytes(data, policy=email.policy.default)


def _ids(mail: EmailMessage, header: str) -> list[str]:
    return _MESSAGE_ID.findall(" ".join(raw_headers(mail, header)))


def _one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text[:MAX_SUBJECT_LENGTH]).split())


def read_message(fetched: Fetched, config: Config) -> InboundMessage:
    """Return the message, or raise `Skipped`.

    The chat is the sender, so a thread id that was copied from someone else opens nothing of theirs.
    """
    head = fetched.data.partition(b"\r\n\r\n")[0]
    if len(head) > MAX_HEADER_BYTES:
        raise Skipped(f"its headers are longer than {MAX_HEADER_BYTES:,} bytes")
    sender = screen(_parse(head), config.address, config.authserv_id)
    mail = _parse(fetched.data)
    name = f"{fetched.validity}.{fetched.uid}"
    parents = _ids(mail, "References") or _ids(mail, "In-Reply-To")[:1]
    references = parents + (_ids(mail, "Message-ID")[:1] or [f"<{name}@no-message-id.invalid>"])
    del references[1 : 1 - MAX_REFERENCES]
    subject = _one_line(str(mail.get("Subject", "")))

    text = body_text(mail)
    is_forward = re.match(r"(?i)(fwd?|wg|tr):", subject)
    if not is_forward:
        text = without_history(text) if parents else without_signature(text)
    text = text.strip()
    if subject and (is_forward or not parents) and not text.startswith("/"):
        text = f"Subject: {subject}\n\n{text}".strip()
    return InboundMessage(
        id=name,
        chat_id=sender.lower(),
        thread_id=references[0],
        sender_id=sender.lower(),
        sender_name=_one_line(mail["From"].addresses[0].display_name) or None,
        content=text,
        timestamp=fetched.arrived,
        attachments=tuple(
            InboundAttachment(
                filename=_one_line(part.get_filename("")) or f"attachment-{index + 1}",
                media_type=part.get_content_type(),
                size=len(_bytes(part)),
                ref={"validity": fetched.validity, "uid": fetched.uid, "index": index},
            )
            for index, part in zip(range(MAX_ATTACHMENTS), _files(mail), strict=False)
        ),
        metadata={"route": attrs.asdict(Route(sender, subject, references))},
    )


def read_file(data: bytes, index: int) -> bytes:
    return _bytes(list(_files(_parse(data)))[index])


def _files(part: EmailMessage) -> Iterator[EmailMessage]:
    """Yield attachments and inline images. An attached mail is one file."""
    if part.get_content_maintype() == "multipart":
        for child in part.iter_parts():
            yield from _files(cast(EmailMessage, child))
    elif part.is_attachment() or part.get_filename() or part.get_content_maintype() != "text":
        yield part


def _bytes(part: EmailMessage) -> bytes:
    if part.is_multipart():
        return b"".join(child.as_bytes() for child in cast(list[EmailMessage], part.get_payload()))
    return cast(bytes, part.get_payload(decode=True))


def compose(sender: str, route: Route, content: str | Attachment, key: str, now: datetime) -> EmailMessage:
    """Write to the one address of `route`. A retry has the same `key`, and so the same `Message-ID`."""
    mail = EmailMessage(_OUTGOING)
    title = content.filename if isinstance(content, Attachment) else content.strip().partition("\n")[0][:70]
    mail["From"] = sender
    mail["To"] = route.to
    mail["Date"] = now
    mail["Auto-Submitted"] = "auto-replied" if route.references else "auto-generated"
    mail["X-Auto-Response-Suppress"] = "All"
    mail.set_raw("Message-ID", f"<{key}@{sender.partition('@')[2]}>")
    if route.references:
        title = "Re: " + re.sub(r"(?i)^(re: ?)+", "", route.subject)
        mail.set_raw("In-Reply-To", route.references[-1])
        mail.set_raw("References", "\n ".join(route.references))
    # The standard library would decode an encoded word here, line breaks and all.
    mail["Subject"] = _one_line(title).replace("=?", "= ?")
    if isinstance(content, Attachment):
        usable = _MEDIA_TYPE.fullmatch(content.media_type)
        maintype, subtype = usable.groups() if usable else ("application", "octet-stream")
        filename = _one_line(content.filename).replace("=?", "=_")
        mail.add_attachment(content.data, maintype=maintype, subtype=subtype, filename=filename)
    else:
        mail.set_content(content, cte="quoted-printable")
    return mail
