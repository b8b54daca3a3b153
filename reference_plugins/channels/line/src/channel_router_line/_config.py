"""The channel's settings."""

import re

import attrs

from channel_sdk import Secret


def _is_one_word(_: object, field: "attrs.Attribute[Secret]", secret: Secret) -> None:
    if not re.fullmatch(r"[!-~]+", secret.reveal()):
        raise ValueError(f"{field.name} must be as the LINE Developers Console shows it, with no spaces")


def _is_address(_: object, field: "attrs.Attribute[str]", url: str) -> None:
    if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", url):
        raise ValueError(f"{field.name} must be an http(s) address, such as {field.default}")


@attrs.frozen
class Config:
    channel_secret: Secret = attrs.field(validator=_is_one_word)
    access_token: Secret = attrs.field(validator=_is_one_word)
    push: bool = True
    api_url: str = attrs.field(default="https://api.line.me", validator=_is_address)
    data_url: str = attrs.field(default="https://api-data.line.me", validator=_is_address)
