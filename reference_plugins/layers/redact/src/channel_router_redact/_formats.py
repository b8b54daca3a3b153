"""Well-known key formats. Each has a telling prefix, so that hashes, UUIDs and URLs never match.

A search takes linear time: a format cannot start again inside a run of its own alphabet.
"""

from functools import cache

import regex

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

# Underscores before a key are emphasis, and `\n` before it is a line break in quoted text.
_ANY_KEY = "|".join(
    (
        rf"(?<=^|[^A-Za-z0-9]|\\n)(?:{'|'.join(_ALPHANUMERIC_KEYS + _LABELLED_KEYS)}){_REST}",
        rf"(?<=(?:^|[^\w-]|\\n)_{{0,3}})(?:{'|'.join(_URL_SAFE_KEYS)}){_REST}",
        _PRIVATE_KEY,
    )
)
KEY = regex.compile(_ANY_KEY, regex.ASCII | regex.DOTALL)


@cache  # slow to compile, and only streaming needs it
def _key_at_end() -> "regex.Pattern[str]":
    # A label may be shown, but matching from its start is what finds the credential after it.
    return regex.compile("(?:" + _ANY_KEY.replace(r"\K", "") + r")\Z", regex.ASCII | regex.DOTALL)


def key_tail(text: str) -> int:
    """Return how many characters at the end of `text` are, or could still grow into, a key."""
    found = _key_at_end().search(text, partial=True)
    return len(found[0]) if found else 0
