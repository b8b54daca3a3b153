"""Which mail is accepted: written by a person, to the bot, from a domain that vouches for it."""

import email.policy
import re
from email.errors import ObsoleteHeaderDefect, UndecodableBytesDefect
from email.message import EmailMessage
from typing import Any

from channel_router_email._authentication import authentication_failure
from channel_router_email._headers import raw_headers, uncommented

#: ASCII only, since changing the case of other letters can turn one address into another.
ADDRESS = re.compile(r"[\w!#$%&'*+/=?^`{|}~.-]{1,64}@[A-Za-z0-9.-]{1,253}", re.ASCII)

# An encoded word that can hide no address. Of any other only the start, so the rest is read as servers do.
_ENCODED_NAME = re.compile(r'=\?(?:[\w*-]+\?[bq]\?[^?@<>"\\()\s]*\?=)?', re.ASCII | re.IGNORECASE)
_ROBOT = re.compile(r"mailer-daemon|postmaster|(no|do[-_.]?not)[-_.]?reply|owner-.*|.*-(request|bounces)")


class Skipped(Exception):
    """This mail is not passed on. The text says why."""


def screen(mail: EmailMessage, own_address: str, authserv_id: str) -> str:
    """Return the sender's address, or raise `Skipped`."""
    headers = _address_headers(mail, "From")
    if len(headers) != 1 or len(headers[0].addresses) != 1:
        raise Skipped("it does not have exactly one sender")
    sender: str = headers[0].addresses[0].addr_spec
    # Where an address is broken, the receiving server may have checked another reading of it.
    if not ADDRESS.fullmatch(sender) or any(map(_is_ambiguous, headers[0].defects)):
        raise Skipped("its sender is not a plain ASCII address")
    if sender.lower() == own_address.lower():
        raise Skipped("it is from the bot's own address")
    if _is_automatic(mail, sender):
        raise Skipped(f"it is automatic or from a list ({sender})")
    domain, own_domain = (address.partition("@")[2].lower() for address in (sender, own_address))
    if failure := authentication_failure(mail, domain, own_domain, authserv_id):
        raise Skipped(f"nothing proves that it is from {sender}: {failure}")
    # Whoever holds a signed mail can send it on unchanged, and it still passes DMARC.
    if _untagged(own_address) not in map(_untagged, recipients(mail)):
        raise Skipped(f"{sender} did not name {own_address} in To or Cc")
    return sender


def recipients(mail: EmailMessage) -> list[str]:
    headers = _address_headers(mail, "To") + _address_headers(mail, "Cc")
    return [address.addr_spec for header in headers for address in header.addresses]


def _address_headers(mail: EmailMessage, name: str) -> list[Any]:
    # A name's charset must not count against the mail. An address that has such a word is no longer ASCII.
    values = [_ENCODED_NAME.sub("\ufffd", value) for value in raw_headers(mail, name)]
    return [email.policy.default.header_fetch_parse(name, value) for value in values]


def _is_ambiguous(defect: Exception) -> bool:
    return not isinstance(defect, ObsoleteHeaderDefect | UndecodableBytesDefect)


def _untagged(address: str) -> str:
    local, _, domain = address.lower().partition("@")
    return f"{local.partition('+')[0]}@{domain}"


def _is_automatic(mail: EmailMessage, sender: str) -> bool:
    """RFC 3834's rules, and the conventions that are older than it."""

    def words(name: str) -> set[str]:
        return {uncommented(value)[0].partition(";")[0].strip().lower() for value in raw_headers(mail, name)}

    return bool(
        words("Auto-Submitted") - {"no"}
        or words("Precedence") & {"bulk", "list", "junk", "auto_reply"}
        or "all" in words("X-Auto-Response-Suppress")  # People's mail can have its other values.
        or "<>" in words("Return-Path")
        or any(name in mail for name in ("List-Id", "List-Unsubscribe", "X-Autoreply", "X-Autorespond"))
        or mail.get_content_type() == "multipart/report"
        or _ROBOT.fullmatch(sender.partition("@")[0].lower())
    )
