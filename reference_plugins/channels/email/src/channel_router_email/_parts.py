"""Parsing a mail, and its files."""

import email.policy
import re
from collections.abc import Iterator
from email.message import EmailMessage
from itertools import islice
from typing import Any, cast

from channel_router_email._headers import file_name
from channel_router_email._screening import Skipped
from channel_sdk import InboundAttachment, Json

#: Files of one mail that are passed on.
MAX_ATTACHMENTS = 100
#: Bytes of a mail's headers, whose parsing is slow. Postfix's limit for a single header is the same.
MAX_HEADER_BYTES = 102_400

# Python ends a line at a bare CR, and the headers at a line that is none. Servers do not, so a sender could
# add a header above the server's, or hide one that the server appends.
_BROKEN_LINE = re.compile(rb"\r(?!\n)|\n(?![!-9;-~]+:|[ \t]|\Z)")


class _Policy(email.policy.EmailPolicy):
    def header_fetch_parse(self, name: str, value: str) -> Any:
        # Python can fail on a parameter in a multibyte charset (RFC 2231). `file_name` reads the raw header.
        return super().header_fetch_parse(name, re.sub(r"(?<=\*=)(\"?)[\w-]+'", r"\1latin-1'", value))


def parse(data: bytes) -> EmailMessage:
    return cast(EmailMessage, email.message_from_bytes(data, policy=_Policy()))


def parse_head(data: bytes) -> EmailMessage:
    head = data.partition(b"\r\n\r\n")[0]
    if len(head) > MAX_HEADER_BYTES:
        raise Skipped(f"its headers are longer than {MAX_HEADER_BYTES:,} bytes")
    if _BROKEN_LINE.search(head):
        raise Skipped("its headers have a malformed line")
    return parse(head)


def files(
    mail: EmailMessage, ref: dict[str, Json], key: str = "index"
) -> list[tuple[InboundAttachment, EmailMessage]]:
    """Return each file with its part. Its `ref` is the given one, with its number under `key`."""
    found = []
    for number, part in enumerate(islice(_files(mail), MAX_ATTACHMENTS)):
        name = file_name(part) or f"attachment-{number + 1}"
        file = InboundAttachment(name, part.get_content_type(), len(_bytes(part)), ref | {key: number})
        found.append((file, part))
    return found


def attached_mail(part: EmailMessage) -> EmailMessage:
    return cast(EmailMessage, part.get_payload(0))


def read_file(data: bytes, index: int, inner: int | None = None) -> bytes:
    """`inner` is the number of a file within the attached mail that `index` names."""
    part = list(_files(parse(data)))[index]
    return _bytes(part if inner is None else list(_files(attached_mail(part)))[inner])


def is_file(part: EmailMessage) -> bool:
    return bool(part.is_attachment() or part.get_filename() or part.get_content_maintype() != "text")


def _files(part: EmailMessage) -> Iterator[EmailMessage]:
    """Yield attachments and inline images. An attached mail is one file."""
    if part.get_content_maintype() == "multipart":
        for child in part.iter_parts():
            yield from _files(cast(EmailMessage, child))
    elif is_file(part):
        yield part


def _bytes(part: EmailMessage) -> bytes:
    if part.is_multipart():
        return b"".join(child.as_bytes() for child in cast(list[EmailMessage], part.get_payload()))
    return cast(bytes, part.get_payload(decode=True))
