"""Well-known key formats. Each has a telling prefix, so that hashes, UUIDs and URLs never match.

A search takes linear time: a format cannot start again inside a run of its own alphabet.
"""

import re
from collections.abc import Iterator
from functools import cache

import regex

REDACTED = "[redacted]"

#: After the prefix, these have only letters and digits.
_ALPHANUMERIC_KEYS = (
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b",  # AWS access key id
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
    r"(?:bot)?\d{6,12}:AA[\w-]{30,}+",  # Telegram
    r"[MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}+",  # Discord
    r"syt_\w{30,}+",  # Synapse
    r"eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{16,}+",  # JSON Web Token
)
#: The part of a URL or a setting that is a credential, known by what stands before it.
_LABELLED_KEYS = (
    r"hooks\.slack\.com/services/\KT\w++/B\w++/\w{20,}+",
    r"discord(?:app)?\.com/api/webhooks/\d++/\K[\w-]{60,}+",
    r"(?:aws_secret_access_key|AWS_SECRET_ACCESS_KEY)[\"' :=]{1,8}\K[A-Za-z0-9/+]{40,}+",
)
#: A key may go on past an escape or a style mark, and its start alone may look complete.
_REST = r"(?:(?:\\[-_]|&#?\w{1,32};|(?u:\p{Default_Ignorable_Code_Point})|[*`~]++(?=[\w-]))[\w-]*+){0,256}+"
_LABEL = r"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
_PRIVATE_KEY = (
    rf"(?<!-)-{{5,}}+BEGIN {_LABEL}"
    r"(?=\r?\n|\\n|.{0,200}?[A-Za-z0-9+/]{20})"  # a sentence may name the first line
    rf"(?:[^`-]++|(?!-----|```).)*+(?:-----END {_LABEL})?"  # a key that is cut short has no last line
)

#: JSON, HTML and URLs may escape `+`, `/` and line breaks.
_BASE64 = r"[A-Za-z0-9](?:[A-Za-z0-9+/]|\\/|\\u00[02][A-Fa-f]|&#x?[0-9A-Fa-f]{1,2};|%[02][A-Fa-f])"
_GAP = r"(?:(?!-----).){0,400}?"
#: Source code names the first line too, so in a file a key goes only as far as its lines of base64 do.
#: A full line may follow headers, quotes or a log's prefix. It has a capital, unlike a hash.
_PRIVATE_KEY_IN_FILE = (
    rf"(?<!-)-{{5,}}+BEGIN {_LABEL}"
    rf"(?:(?:\s|\\[rn])++{_BASE64}{{19,}}+=*+|{_GAP}(?=[a-z0-9+/\\&#;%]{{0,55}}+[A-Z]){_BASE64}{{55,}}+=*+)++"
    rf"(?:{_GAP}-----END {_LABEL})?"
)

# Underscores before a key are emphasis, and an escape such as `\n` is a gap in quoted text.
_ESCAPE = r"\\(?:[nrtbf]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})"
_TOKEN = (
    rf"(?<=^|[^A-Za-z0-9]|{_ESCAPE})(?:{'|'.join(_ALPHANUMERIC_KEYS + _LABELLED_KEYS)})"
    rf"|(?<=(?:^|[^\w-]|{_ESCAPE})_{{0,3}})(?:{'|'.join(_URL_SAFE_KEYS)})"
)
_ANY_KEY = f"(?:{_TOKEN}){_REST}|{_PRIVATE_KEY}"
KEY = regex.compile(_ANY_KEY, regex.ASCII | regex.DOTALL)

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
    (r"-----(?<!------)-*+BEGIN ", 0),
    (r"k_(?=(?:live|test)_\w{16})", 1),  # Stripe
    (r":AA[\w-]{30}", 15),  # Telegram
    (r"\.(?=[\w-]{6}\.[\w-]{27})(?<=[\w-]{24}\.)", 28),  # Discord
)


def keys_in_file(text: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each key, in order, in text that nobody renders as Markdown."""
    starts = {
        start
        for sign, reach in _SIGNS
        for found in re.finditer(sign, text, re.ASCII)
        for start in range(found.start() - reach, found.start() + 1)
    }
    key, end = _key_in_file(), 0
    for start in sorted(starts):
        # It keeps the GIL, since winning it back from a busy event loop takes far longer than a match.
        if start >= end and (found := key.match(text, start, concurrent=False)):
            yield found.span()
            end = found.end()


@cache  # slow to compile, and only files need it
def _key_in_file() -> "regex.Pattern[str]":
    return regex.compile(f"{_TOKEN}|{_PRIVATE_KEY_IN_FILE}", regex.ASCII | regex.DOTALL)


@cache  # slow to compile, and only streaming needs it
def _key_at_end() -> "regex.Pattern[str]":
    # A label may be shown, but matching from its start is what finds the credential after it.
    return regex.compile("(?:" + _ANY_KEY.replace(r"\K", "") + r")\Z", regex.ASCII | regex.DOTALL)


def key_tail(text: str) -> int:
    """Return how many characters at the end of `text` are, or could still grow into, a key."""
    found = _key_at_end().search(text, partial=True)
    return len(found[0]) if found else 0
