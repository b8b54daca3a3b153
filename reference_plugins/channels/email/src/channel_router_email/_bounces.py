"""Reading a delivery status notification (RFC 3464)."""

import email
import re
from email.message import Message

import attrs

#: Bytes that are parsed. The report and the returned headers come before the returned body.
MAX_BOUNCE_BYTES = 100_000

_RETURNED = ("message/rfc822", "text/rfc822-headers", "message/global", "message/global-headers")


@attrs.frozen
class Bounce:
    #: The `Message-ID` of the mail that failed.
    message_id: str
    reason: str


def read_bounce(data: bytes) -> Bounce | None:
    """Return None for any other mail, a notice of delay included."""
    try:
        mail = email.message_from_bytes(data[:MAX_BOUNCE_BYTES])
        parts = list(mail.walk()) if mail.get_content_type() == "multipart/report" else []
        failed = [part for part in parts if str(part["Action"]).strip().lower() == "failed"]
        returned = [_returned_id(part) for part in parts if part.get_content_type() in _RETURNED]
    except Exception:  # The standard parser fails in many ways on broken mail.
        return None
    if not (failed and returned and returned[0]):
        return None
    # The server's own words are left out: anyone can write them, and they may quote the mail.
    status = re.search(r"[45]\.[0-9]{1,3}\.[0-9]{1,3}", str(failed[0]["Status"]))
    return Bounce(returned[0], f"the mail bounced (status {status[0]})" if status else "the mail bounced")


def _returned_id(part: Message) -> str | None:
    original = part.get_payload(0) if part.is_multipart() else part.get_payload(decode=True)
    if isinstance(original, bytes):
        original = email.message_from_bytes(original)
    found = isinstance(original, Message) and re.search(r"<[!-~]{1,400}>", str(original["Message-ID"]))
    return found[0] if found else None
