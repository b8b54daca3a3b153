"""Which mail is heard at all: written by a person, to the bot, from a domain that vouches for it."""

import re
from email.errors import ObsoleteHeaderDefect, UndecodableBytesDefect
from email.message import EmailMessage

#: ASCII only, since changing the case of other letters can turn one address into another.
ADDRESS = re.compile(r"[\w!#$%&'*+/=?^`{|}~.-]{1,64}@[A-Za-z0-9.-]{1,253}", re.ASCII)
#: The `authserv_id` of a server that leaves its name out of `Authentication-Results`.
UNNAMED = "unnamed"

_ROBOT = re.compile(r"mailer-daemon|postmaster|(no|do[-_.]?not)[-_.]?reply|owner-.*|.*-(request|bounces)")


class Skipped(Exception):
    """This mail is not passed on. The text says why."""


def raw_headers(mail: EmailMessage, name: str) -> list[str]:
    """Return a header's values undecoded: an encoded word could smuggle in any punctuation."""
    return [value for key, value in mail.raw_items() if key.lower() == name.lower()]


def screen(mail: EmailMessage, own_address: str, authserv_id: str) -> str:
    """Return the sender's address, or raise `Skipped`."""
    headers = mail.get_all("From", [])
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
    if fault := _authentication_fault(mail, sender.partition("@")[2].lower(), authserv_id.lower()):
        raise Skipped(f"nothing proves that it is from {sender}: {fault}")
    # Whoever holds a signed mail can send it on unchanged, and it still passes DMARC.
    recipients = [to for name in ("To", "Cc") for header in mail.get_all(name, []) for to in header.addresses]
    if not any(_untagged(to.addr_spec) == _untagged(own_address) for to in recipients):
        raise Skipped(f"{sender} did not name {own_address} in To or Cc")
    return sender


def _is_ambiguous(defect: Exception) -> bool:
    return not isinstance(defect, ObsoleteHeaderDefect | UndecodableBytesDefect)


def _untagged(address: str) -> str:
    local, _, domain = address.lower().partition("@")
    return f"{local.partition('+')[0]}@{domain}"


def _is_automatic(mail: EmailMessage, sender: str) -> bool:
    """RFC 3834's rules, and the conventions that are older than it."""

    def words(name: str) -> set[str]:
        return {_uncommented(value).partition(";")[0].strip().lower() for value in raw_headers(mail, name)}

    return bool(
        words("Auto-Submitted") - {"no"}
        or words("Precedence") & {"bulk", "list", "junk", "auto_reply"}
        or "<>" in words("Return-Path")
        or any(name in mail for name in ("List-Id", "List-Unsubscribe", "X-Autoreply", "X-Autorespond"))
        or mail.get_content_type() == "multipart/report"
        or _ROBOT.fullmatch(sender.partition("@")[0].lower())
    )


def _authentication_fault(mail: EmailMessage, domain: str, authserv_id: str) -> str | None:
    """Only the topmost header is the receiving server's own: a sender can write any of those below it."""
    headers = raw_headers(mail, "Authentication-Results")
    if not headers:
        return "it has no Authentication-Results header"
    clauses = [words for clause in _uncommented(headers[0]).lower().split(";") if (words := clause.split())]
    server = clauses[0][0] if clauses and "=" not in clauses[0][0] else UNNAMED
    if server != authserv_id:
        return f"it was checked by {server[:255]!r}, and `authserv_id` is {authserv_id!r}"
    verdicts = [words for words in clauses if words[0].startswith("dmarc=")]
    if len(verdicts) != 1 or verdicts[0][0] != "dmarc=pass" or f"header.from={domain}" not in verdicts[0]:
        return f"it has no dmarc=pass for {domain}"
    return None


def _uncommented(value: str) -> str:
    """Drop comments, which nest, and quoted strings. Servers repeat the sender's own words in both."""
    kept, depth, quoted = [], 0, False
    for token in re.findall(r'\\.?|["()]|[^\\"()]+', value, re.DOTALL):
        if token == '"' and not depth:
            quoted = not quoted
        elif token == "(" and not quoted:
            depth += 1
        elif token == ")" and depth:
            depth -= 1
        elif not depth and not quoted:
            kept.append(token)
    return "".join(kept)
