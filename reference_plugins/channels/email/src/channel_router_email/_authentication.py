"""Whether the receiving server vouches for a mail's sender, in `Authentication-Results` (RFC 8601).

A sender can write any header, `Received` too. Gmail, Yahoo and iCloud put theirs directly above the sender's,
and mail.ru puts its own below them. So nothing marks where a server's headers end, and these rules hold:

- The topmost header is in the server's name, and has the only DMARC verdict in that name.
- A header in that name below `From` was appended, so any other in that name may be the sender's.
"""

import re
from email.message import EmailMessage

import attrs

from channel_router_email._headers import raw_headers, uncommented

_MICROSOFT, _MAIL_RU = "mx.microsoft.com", "mxs.mail.ru"
# Their headers name whichever host took the mail. Other names are exact: a server that removes forged
# headers in its own name lets those in a name under it through.
_MANY_HOSTS = ("yahoo.com", "messagingengine.com", "icloud.com", "ecloud.global")
_ONE_HEADER = ("mx.google.com", _MICROSOFT, _MAIL_RU, "*.yahoo.com", "*.ecloud.global")
# They write a header for each group of checks. DMARC is not in the first, and SPF and DKIM never precede it.
_VERDICT_IS_LOWER = ("*.messagingengine.com", "*.icloud.com")
# In comments and quoted strings too. Servers repeat the sender's words there, and may not escape them.
_VERDICT = re.compile(r"(?:^|[;)])\s*dmarc\s*[=/]", re.IGNORECASE)


@attrs.frozen
class _Header:
    server: str
    #: The words of each result, such as `["dmarc=pass", "header.from=example.org"]`.
    results: list[list[str]]
    verdict_count: int
    #: The number of `Received` headers above it.
    hop: int
    is_below_from: bool

    @property
    def outcomes(self) -> list[str]:
        return [words[0] for words in self.results]


def authentication_failure(mail: EmailMessage, domain: str, own_domain: str, authserv_id: str) -> str | None:
    """Return why nothing proves that the mail is from `domain`, or None. `own_domain` is the bot's."""
    server, headers = _server(authserv_id.lower()), _read(mail)
    if not headers:
        return "it has no Authentication-Results header"
    if not _is_named(headers[0].server, server):
        return f"it was checked by {headers[0].server[:255]!r}, and `authserv_id` is {authserv_id!r}"
    own = [header for header in headers if _is_named(header.server, server)]
    if sum(header.verdict_count for header in own) > 1:
        return "it has several DMARC verdicts in the server's name"
    # mail.ru appends a header in another name to what its own users send.
    others = headers[1:] if server == _MAIL_RU else own[1:]
    # Infomaniak appends its SPF result, but always prepends DMARC.
    has_appended = server != "mx.infomaniak.com" and any(header.is_below_from for header in others)
    if has_appended or (others and server in _ONE_HEADER):
        return "the sender may have written the topmost of its Authentication-Results headers"

    header = _deciding_header(headers, server)
    is_colleague = server == _MICROSOFT and _is_from_colleague(mail, header)
    if is_colleague and domain != own_domain:  # The organisation's own relays can write any `From`.
        return f"Microsoft leaves a colleague's mail unchecked, so it counts only from {own_domain}"
    verdicts = [words for words in header.results if is_colleague or words[0] == "dmarc=pass"]
    checked = [word for words in verdicts for word in words if word.startswith("header.from=")]
    if len(checked) == 1:
        # mail.ru and Zoho give the whole address. Gmail and Rspamd give the domain whose policy they used.
        name = checked[0].removeprefix("header.from=").strip("<>").rpartition("@")[2]
        if domain == name or ("." in name and domain.endswith(f".{name}")):
            return None
    return f"it has no dmarc=pass for {domain}"


def _server(authserv_id: str) -> str:
    if authserv_id == "unnamed":
        return _MICROSOFT
    return next((f"*.{name}" for name in _MANY_HOSTS if _is_named(authserv_id, f"*.{name}")), authserv_id)


def _is_named(name: str, server: str) -> bool:
    return f".{name}".endswith(server[1:]) if server.startswith("*.") else name == server


def _read(mail: EmailMessage) -> list[_Header]:
    headers, hop, is_below_from = [], 0, False
    for name, value in mail.raw_items():
        hop += name.lower() == "received"
        is_below_from |= name.lower() == "from"
        if name.lower() == "authentication-results":
            text, is_balanced = uncommented(value.lower())
            results = [words for clause in text.split(";") if (words := clause.split())]
            # Microsoft's older form has no name.
            server = results.pop(0)[0] if results and "=" not in results[0][0] else _MICROSOFT
            count = len(_VERDICT.findall(value))
            headers.append(_Header(server, results if is_balanced else [], count, hop, is_below_from))
    return headers


def _deciding_header(headers: list[_Header], server: str) -> _Header:
    for header in headers if server in _VERDICT_IS_LOWER else ():
        if header.hop != headers[0].hop or not _is_named(header.server, server) or not header.results:
            break
        if any(outcome.startswith(("dmarc=", "spf=", "dkim=")) for outcome in header.outcomes):
            return header
    return headers[0]


def _is_from_colleague(mail: EmailMessage, header: _Header) -> bool:
    """Exchange checks nothing within an organisation. Outside mail gets an SPF result, and loses `AuthAs`."""
    marks = [value.strip().lower() for value in raw_headers(mail, "X-MS-Exchange-Organization-AuthAs")]
    return marks == ["internal"] and header.outcomes == ["dkim=none", "dmarc=none"]
