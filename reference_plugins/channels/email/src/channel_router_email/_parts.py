"""A mail's headers and files."""

import email.policy
import re
from collections.abc import Iterator
from email.message import EmailMessage
from itertools import islice
from typing import cast

from channel_router_email._screening import Skipped, raw_headers
from channel_sdk import InboundAttachment, Json

#: Files of one mail that are passed on.
MAX_ATTACHMENTS = 100
#: Characters of a subject that are kept.
MAX_SUBJECT_LENGTH = 300
#: Bytes of a mail's headers, whose parsing is slow. Postfix's limit for a single header is the same.
MAX_HEADER_BYTES = 102_400

MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,250}>")


def parse(data: bytes) -> EmailMessage:
    return email.message_from_bytes(data, policy=email.policy.default)


def parse_head(data: bytes) -> EmailMessage:
    head = data.partition(b"\r\n\r\n")[0]
    if len(head) > MAX_HEADER_BYTES:
        raise Skipped(f"its headers are longer than {MAX_HEADER_BYTES:,} bytes")
    return parse(head)


def ids(mail: EmailMessage, header: str) -> list[str]:
    return MESSAGE_ID.findall(" ".join(raw_headers(mail, header)))


def one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text[:MAX_SUBJECT_LENGTH]).split())


def files(
    mail: EmailMessage, ref: dict[str, Json], key: str = "index"
) -> list[tuple[InboundAttachment, EmailMessage]]:
    """Return each file with its part. Its `ref` is the given one, with its number under `key`."""
    found = []
    for number, part in enumerate(islice(_files(mail), MAX_ATTACHMENTS)):
        name = one_line(part.get_filename("")) or f"attachment-{number + 1}"
        file = InboundAttachment(name, part.get_content_type(), len(_bytes(part)), ref | {key: number})
        found.append((file, part))
    return found


def attached_mail(part: EmailMessage) -> EmailMessage:
    return cast(EmailMessage, part.get_payload(0))


def read_file(data: bytes, index: int, inner: int | None = None) -> bytes:
    """`inner` is the number of a file within the attached mail that `index` names."""
    part = list(_files(parse(data)))[index]
    return _bytes(part if inner is None else list(_files(attached_mail(part)))[inner])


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
