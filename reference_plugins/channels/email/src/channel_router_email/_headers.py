"""A mail's headers: as they were written, and as text."""

import re
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import EmailMessage, Message
from email.utils import parseaddr, unquote

from channel_router_email._charsets import decode

#: Characters of a subject or a name that are kept.
MAX_SUBJECT_LENGTH = 300
#: Characters of a header that are decoded, since nothing has bounded those of an attached mail.
MAX_DECODED_LENGTH = 4000

MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,250}>")
_WORD = r"=\?[\w.:*-]+\?[bq]\?[ ->@-~]*\?="
# Neighbours are decoded together, since some clients split a character between them.
_ENCODED_WORDS = re.compile(rf"{_WORD}(?:\s*{_WORD})*", re.ASCII | re.IGNORECASE)


def raw_headers(mail: EmailMessage, name: str) -> list[str]:
    """Return a header's values undecoded: an encoded word could smuggle in any punctuation."""
    return [value for key, value in mail.raw_items() if key.lower() == name.lower()]


def ids(mail: EmailMessage, header: str) -> list[str]:
    return MESSAGE_ID.findall(" ".join(raw_headers(mail, header)))


def one_line(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text[:MAX_SUBJECT_LENGTH]).split())


def header_text(mail: EmailMessage, name: str) -> str:
    return _line(_unfolded(mail, name))


def author(mail: EmailMessage) -> tuple[str, str]:
    """Return the name and the address in `From`, which nothing has checked."""
    name, address = parseaddr(_unfolded(mail, "From"))
    return _line(name), address


def file_name(part: EmailMessage) -> str:
    for header, parameter in (("Content-Disposition", "filename"), ("Content-Type", "name")):
        undecoded = Message()  # Unlike `EmailMessage`, it leaves charsets to the caller.
        undecoded[header] = _unfolded(part, header)
        match undecoded.get_param(parameter, header=header):
            case (charset, _, text):  # RFC 2231
                return one_line(decode(unquote(text).encode("raw-unicode-escape"), charset))
            case str(text) if text:
                return _line(text)
    return ""


def uncommented(value: str) -> tuple[str, bool]:
    """Drop comments, which nest, and empty quoted strings. Also return whether all of them close in order."""
    kept, depth, quotes, is_balanced = [], 0, 0, True
    for token in re.findall(r'\\.?|["()]|[^\\"()]+', value, re.DOTALL):
        if not depth and not quotes % 2 and token != "(":
            kept.append(token)
            is_balanced &= token != ")"
        if token == '"':
            quotes += 1
        elif token == "(" and (depth or not quotes % 2):
            depth += 1
        elif token == ")" and depth:
            depth -= 1
            is_balanced &= not quotes % 2
            kept.append("" if depth else "\0")
    # A comment within a word must neither split it nor vanish from it.
    return re.sub(r"\0(?![^\s;])", "", "".join(kept)), is_balanced and not depth and not quotes % 2


def _unfolded(mail: EmailMessage, name: str) -> str:
    value = re.sub(r"[\r\n]", "", next(iter(raw_headers(mail, name)), "")[:MAX_DECODED_LENGTH])
    # Old clients write headers unencoded, in the charset of the body.
    guess = None if value.isascii() else next(filter(None, mail.get_charsets()), None)
    return decode(value.encode(errors="surrogateescape"), None, guess)


def _line(value: str) -> str:
    def decoded(words: re.Match[str]) -> str:
        try:
            pieces = decode_header(words[0])
        except HeaderParseError:
            return words[0]
        return "".join(decode(data, (label or "").partition("*")[0]) for data, label in pieces)

    return one_line(_ENCODED_WORDS.sub(decoded, value))
