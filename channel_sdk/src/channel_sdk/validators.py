"""attrs validators for common settings.

Each error names the setting. Only `ids` quotes a value, since any other may be a secret.
"""

import ipaddress
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias
from urllib.parse import urlsplit

import attrs

from channel_sdk._ids import id_fault
from channel_sdk._secret import Secret

__all__ = ["ids", "is_loopback", "matches", "one_word", "secure_url"]

_Validator: TypeAlias = Callable[[Any, "attrs.Attribute[Any]", Any], None]


def matches(pattern: str, wanted: str) -> _Validator:
    """Take text or a `Secret` that is `pattern` in full. The error reads "SETTING must be `wanted`"."""

    def validate(_: object, field: "attrs.Attribute[Any]", value: str | Secret) -> None:
        if not re.fullmatch(pattern, value.reveal() if isinstance(value, Secret) else value, re.ASCII):
            raise ValueError(f"{field.name} must be {wanted}")

    return validate


def one_word(config: object, field: "attrs.Attribute[Any]", token: Secret | None) -> None:
    """Take a token that fits into a header. One whose default is None may be missing."""
    if token is not None or field.default is not None:
        matches("[!-~]+", "one word of ASCII, with no spaces or line breaks")(config, field, token)


def ids(_: object, field: "attrs.Attribute[Any]", value: Iterable[str] | Mapping[str, Iterable[str]]) -> None:
    """Take a list of ids, or a table of such lists. Each entry is one id, with no stray character."""
    lists = value if isinstance(value, Mapping) else {"": value}
    faults = [
        f"{field.name}{f'.{key}' if key else ''} has {fault}"
        for key, entries in lists.items()
        for entry in entries
        if (fault := id_fault(entry))
    ]
    if faults:
        raise ValueError("; ".join(faults))


def secure_url(scheme: str = "https", *, unless: str | None = None) -> _Validator:
    """Take a server's address in `scheme`, `https` or `wss`, or on loopback also in `http` or `ws`.

    It may have no password or query. `unless` names a flag of the same class with which the operator allows
    the unencrypted scheme for any host. The reference plugins call that flag `allow_unencrypted`.
    """
    plain = scheme.removesuffix("s")

    def validate(config: object, field: "attrs.Attribute[Any]", url: str) -> None:
        if not (host := _host_of(url, plain)):
            raise ValueError(
                f"{field.name} must be an address that starts with {scheme}://, with no password or query. "
                f"On this machine it may start with {plain}://"
            )
        if not (url.startswith(scheme) or is_loopback(host) or (unless and getattr(config, unless))):
            other_way = f", or on a network that you trust set {unless} = true" if unless else ""
            raise ValueError(
                f"{field.name} must be encrypted to leave this machine: use {scheme}://{other_way}"
            )

    return validate


def is_loopback(host: str) -> bool:
    """Whether a host's name or address is this machine for certain, without a look-up."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _host_of(url: str, plain_scheme: str) -> str | None:
    # An address is logged, so it may hold no password or query. `*.` is for the origins of `trusted_url`.
    if not (url.isprintable() and re.fullmatch(rf"{plain_scheme}s?://(\*\.)?[^ /?#@\\*]+(/[^ ?#]*)?", url)):
        return None
    try:
        parts = urlsplit(url)
        return parts.hostname if parts.port != 0 else None
    except ValueError:
        return None
