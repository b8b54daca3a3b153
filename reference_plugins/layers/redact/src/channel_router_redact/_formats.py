"""Well-known key formats. Each has a telling prefix, so that hashes, UUIDs and URLs never match.

A search takes linear time: a format cannot start again inside a run of its own alphabet.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache

import regex

from channel_router_redact._private_keys import HEADER, private_key_tail, private_keys

REDACTED = "[redacted]"

#: After the prefix, these have only letters and digits.
_ALPHANUMERIC_KEYS = (
    r"(?:AKIA[A-Z0-9]{16}|ASIA[A-Z2-7]{16})\b",  # AWS access key id
    r"gh[pousr]_[A-Za-z0-9]{30,}+",  # GitHub
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{16,}+",  # Stripe
    r"(?:hf|npm|gsk|whsec)_[A-Za-z0-9]{30,}+",  # Hugging Face, npm, Groq, Stripe webhooks
    r"xai-[A-Za-z0-9]{40,}+",  # xAI
    r"AGE-SECRET-KEY-1[A-Z0-9]{50,}+",  # age
)
#: These may hold `-` and `_` too.
_URL_SAFE_KEYS = (
    r"sk-(?:(?:proj|svcacct|admin|ant|or)-[\w-]{20}|[A-Za-z0-9]{20})[\w-]*+",  # OpenAI, Anthropic, OpenRouter
    r"github_pat_\w{30,}+",
    r"glpat-[\w-]{20,}+",  # GitLab
    r"(?:xox[abceprs]|xapp)-\d[\w-]{10,}+",  # Slack
    r"(?:AIza|GOCSPX-|ya29\.)[\w-]{28,}+",  # Google
    r"pypi-AgE[\w-]{40,}+",
    r"SG\.[\w-]{22}\.[\w-]{43,}+",  # SendGrid
    r"(?:bot\K)?\d{6,12}:AA[\w-]{30,}+",  # Telegram
    # Discord: an id of 17 or more digits in base64 comes first, and each group spells three of them.
    r"(?:[MNO][DTjz][AEIMQUYcgk][w-z0-5]){5}[\w-]{3,8}\.[\w-]{6}\.[\w-]{27,}+",
    r"syt_\w{30,}+",  # Synapse
    r"eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{16,}+",  # JSON Web Token
)
#: The part of a URL or a setting that is a credential, known by what stands before it.
_LABELLED_KEYS = (
    r"hooks\.slack\.com/services/\KT\w++/B\w++/\w{20,}+",
    r"discord(?:app)?\.com/api/webhooks/\d++/\K[\w-]{60,}+",
    r"(?:aws_secret_access_key|AWS_SECRET_ACCESS_KEY)[\"' :=]{1,8}\K[A-Za-z0-9/+]{40,}+",
)
#: Entities for spaces and punctuation, which no key has.
_PUNCTUATION = (
    r"(?:amp|[lg]t|quot|apos|nbsp|[mn]dash|hellip|[lr][sd]quo|#0?(?:10|3[2-9]|6[02]|160)|#x2[0-7]);"
)
#: A key may go on past an escape or a style mark, and its start alone may look complete.
_REST = (
    rf"(?:(?:\\[-_]|&(?!{_PUNCTUATION})#?\w{{1,32}};"
    r"|(?u:\p{Default_Ignorable_Code_Point})|[*`~]++(?=[\w-]))[\w-]*+){0,256}+"
)

#: What a person writes between the separators of a name, a path or a placeholder.
_WRITTEN = (
    r"[a-z]{1,24}+\d{0,4}+|[A-Z][a-z]{2,14}+|API|[A-Z]{1,15}+(?![-_][a-z])",
    r"\d{1,8}+|0?123456\d*+",
    r"[A-Za-z0-9]{0,6}?(?:x{6,}+|X{6,}+|0{6,}+)",
    # Random letters pass for camel case too often, unless they are many and each word has an early vowel.
    r"(?=[A-Za-z]{24})[a-z]{0,14}+(?:(?=.{0,2}[AEIOUaeiou])[A-Z][a-z]{2,14}+)++\d{0,4}+",
)
_SEPARATOR = r"[-_./\\*`~]"
#: Has a key's shape, but all of it is written by a person. AWS marks the keys in its manuals.
_NOT_A_KEY = re.compile(
    rf"(?:AIza(?:Sy)?|GOCSPX-|\d++:AA(?:[A-Z]{{1,4}}_)?|{_SEPARATOR}++)?"
    rf"(?>(?:{'|'.join(_WRITTEN)})(?:{_SEPARATOR}++|\Z))++"
    r"|A[KS]IA(?=\w{0,9}EXAMPLE)\w{16}|[A-Za-z0-9/+]{30}EXAMPLEKEY",
    re.ASCII,
)

# Underscores before a key are emphasis, and an escape such as `\n` is a gap in quoted text.
_ESCAPE = r"\\(?:[nrtbf]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})"
_TOKEN = (
    rf"(?<=^|[^A-Za-z0-9]|{_ESCAPE})(?:{'|'.join(_ALPHANUMERIC_KEYS + _LABELLED_KEYS)})"
    rf"|(?<=(?:^|[^\w-]|{_ESCAPE})_{{0,3}})(?:{'|'.join(_URL_SAFE_KEYS)})"
)
#: Every format has one, most replies have none, and it is far cheaper to look for.
_LONG_WORD = re.compile(r"[\w-]{16}", re.ASCII)
_TOKEN_IN_REPLY = regex.compile(f"(?:{_TOKEN}){_REST}", regex.ASCII)

#: Trying every format at every place takes half a minute for 100 MB, so a file is first searched for these.
#: Each is a sign of a key, and how many characters before it the key may start. Every format needs one.
#: `re` skips fastest to a fixed first character, so signs are grouped by it.
_SIGNS = (
    (r"A(?:KIA|SIA|GE-SECRET|Iza|WS_SECRET)", 0),
    (r"GOCSPX-", 0),
    (r"SG\.", 0),
    (r"aws_secret", 0),
    (r"discord(?:app)?\.com/api/w", 0),
    (r"eyJ", 0),
    (r"g(?:h[pousr]_|sk_|ithub_pat_|lpat-)", 0),
    (r"h(?:f_|ooks\.slack)", 0),
    (r"npm_", 0),
    (r"pypi-AgE", 0),
    (r"s(?:k-(?=[\w-]{20})|yt_)", 0),
    (r"whsec_", 0),
    (r"x(?:ai|ox.|app)-", 0),
    (r"ya29\.", 0),
    (r"k_(?=(?:live|test)_\w{16})", 1),  # Stripe
    (r":AA[\w-]{30}", 15),  # Telegram
    (r"\.(?=[\w-]{6}\.[\w-]{27})(?<=[\w-]{23}\.)", 28),  # Discord
)


def keys_in_reply(text: str) -> list[tuple[int, int]]:
    """Return the span of each key, in text that may be rendered as Markdown."""
    return _keys(text, _TOKEN_IN_REPLY.finditer(text) if _LONG_WORD.search(text) else ())


def keys_in_file(text: str) -> list[tuple[int, int]]:
    """Return the span of each key, in text that nobody renders."""
    return _keys(text, _tokens_in_file(text))


def without(text: str, spans: list[tuple[int, int]]) -> str:
    """Replace the spans, and those that overlap as one."""
    kept, kept_from = [], 0
    for start, end in sorted(spans):
        if start >= kept_from:
            kept.append(text[kept_from:start])
        if end > kept_from:
            kept_from = end
    return REDACTED.join([*kept, text[kept_from:]])


def _keys(text: str, tokens: Iterable[regex.Match[str]]) -> list[tuple[int, int]]:
    spans = [found.span() for found in tokens if not _NOT_A_KEY.fullmatch(found[0])]
    return [*spans, *private_keys(text)]


def _tokens_in_file(text: str) -> Iterator[regex.Match[str]]:
    starts = {
        start
        for sign, reach in _SIGNS
        for found in re.finditer(sign, text, re.ASCII)
        for start in range(found.start() - reach, found.start() + 1)
    }
    key, end = _token_in_file(), 0
    for start in sorted(starts):
        # It keeps the GIL, since winning it back from a busy event loop takes far longer than a match.
        if start >= end and (found := key.match(text, start, concurrent=False)):
            yield found
            end = found.end()


@cache  # slow to compile, and only files need it
def _token_in_file() -> "regex.Pattern[str]":
    return regex.compile(_TOKEN, regex.ASCII)


@cache  # slow to compile, and only streaming needs it
def _key_at_end() -> "regex.Pattern[str]":
    # A label may be shown, but matching from its start is what finds the credential after it.
    token = _TOKEN_IN_REPLY.pattern.replace(r"\K", "")
    return regex.compile(rf"(?:{token}|{HEADER})\Z", regex.ASCII)


def key_tail(text: str) -> int:
    """Return how many characters at the end of `text` are, or could still grow into, a key."""
    # Only a label or a first line has spaces, and those are short.
    start = max(0, text.rfind("\n"), text.rfind(" ") - 100)
    found = _key_at_end().search(text, start, partial=True)
    return max(len(found[0]) if found else 0, private_key_tail(text))
