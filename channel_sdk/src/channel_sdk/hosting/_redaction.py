"""Keeping configured secrets out of text."""

import dataclasses
import json
import logging
import re
import threading
import traceback
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

import attrs

from channel_sdk._secret import Secret

REDACTED = "[redacted]"
#: A shorter "secret" would be found in ordinary words.
SHORTEST_SECRET = 4
#: Tokens obtained while running that are remembered. Older ones have long expired.
MAX_RUNTIME_SECRETS = 500
#: What people give a client that demands a key for a server that wants none, without case or punctuation.
#: It is a list, since no shape tells these words from a weak key.
_PLACEHOLDER = re.compile(
    "(sk)?(ollama|lmstudio|vllm|llamacpp|llama|localai|litellm|local|localhost|openai"
    "|none|null|empty|blank|dummy|fake|test|unused|ignored|placeholder|any|anything|whatever|x+"
    "|no|not(needed|required|used|set)|no(api)?key(needed|required)|your)((api)?key(here)?)?"
)


def find_secrets(config: object, name: object = "") -> Iterator[str]:
    """Yield the text of every `Secret` in a config object, but for an API key that is a placeholder."""
    if isinstance(config, Secret):
        if not _is_placeholder(str(name), config.reveal()):
            yield config.reveal()
        return
    parts: Iterable[tuple[object, object]] = ()
    if attrs.has(config_type := type(config)):
        parts = [(field.name, getattr(config, field.name, None)) for field in attrs.fields(config_type)]
    elif dataclasses.is_dataclass(config):
        parts = [(field.name, getattr(config, field.name, None)) for field in dataclasses.fields(config)]
    elif isinstance(config, Mapping):
        parts = config.items()
    elif isinstance(config, list | tuple | set | frozenset):
        parts = [(name, part) for part in config]
    for part_name, part in parts:
        yield from find_secrets(part, part_name)


def _is_placeholder(name: str, text: str) -> bool:
    is_api_key = f"_{name.lower()}".endswith("_api_key")
    return is_api_key and bool(_PLACEHOLDER.fullmatch(re.sub("[-_. <>]", "", text.lower())))


def _spell(secret: str) -> tuple[str, ...]:
    raw = secret.encode(errors="replace")
    return (
        secret,
        quote(raw),
        quote(raw, safe=""),
        quote_plus(raw),
        repr(secret)[1:-1],
        json.dumps(secret)[1:-1],
    )


class Redactor:
    """Knows secrets, as written and as they appear in a URL, a form, a repr or JSON."""

    def __init__(self) -> None:
        self._obtained: deque[str] = deque()
        #: Of each secret. `add` only spells the new one, and the next use sorts, so adding many is linear.
        self._spelt: dict[str, tuple[str, ...]] = {}
        self._spellings: list[str] = []
        self._is_sorted = True
        #: Plugins log from threads too, and an order from before an `add` must not outlast it.
        self._lock = threading.RLock()

    def add(self, secret: str, *, configured: bool = True) -> None:
        with self._lock:
            if len(secret) < SHORTEST_SECRET or secret in self._spelt:
                return
            self._spelt[secret], self._is_sorted = _spell(secret), False
            if not configured:
                self._obtained.append(secret)
                if len(self._obtained) > MAX_RUNTIME_SECRETS:
                    del self._spelt[self._obtained.popleft()]

    def _sort(self) -> None:
        with self._lock:
            # Longest first, so that a secret which starts with another is hidden whole.
            self._spellings = sorted(set().union(*self._spelt.values()), key=len, reverse=True)
            self._is_sorted = True

    def redact(self, text: str) -> str:
        if not self._is_sorted:
            self._sort()
        for spelling in self._spellings:
            text = text.replace(spelling, REDACTED)
        return text

    def redactable_tail(self, text: str) -> int:
        """Return the length of the longest end of `text` that starts a secret without finishing it."""
        if not self._is_sorted:
            self._sort()
        longest = 0
        for secret in self._spellings:
            start = text.find(secret[0], max(0, len(text) - len(secret) + 1))
            while start >= 0 and not secret.startswith(text[start:]):
                start = text.find(secret[0], start + 1)
            if start >= 0:
                longest = max(longest, len(text) - start)
        return longest


class RedactingLogger(logging.LoggerAdapter):  # type: ignore[type-arg]
    """Redacts before a record exists, so it holds whatever handlers the program has."""

    def __init__(self, name: str, redactor: Redactor) -> None:
        super().__init__(logging.getLogger(name))
        self._redactor = redactor

    def log(self, level: int, msg: object, *args: object, **options: Any) -> None:
        if not self.isEnabledFor(level):
            return
        text = logging.LogRecord("", level, "", 0, msg, args, None).getMessage()
        if failure := options.pop("exc_info", None):
            error = failure[1] if isinstance(failure, tuple) else failure
            is_given = isinstance(error, BaseException)
            trace = "".join(traceback.format_exception(error)) if is_given else traceback.format_exc()
            text += "\n" + trace.rstrip()
        options["stacklevel"] = options.get("stacklevel", 1) + 1
        self.logger.log(level, "%s", self._redactor.redact(text), **options)
