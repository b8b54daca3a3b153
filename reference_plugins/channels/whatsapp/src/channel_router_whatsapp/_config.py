"""The channel's settings."""

import re
from collections.abc import Callable
from typing import Any

import attrs

from channel_sdk import Secret


def _must_be(pattern: str, description: str) -> Callable[..., None]:
    def check(_: object, field: "attrs.Attribute[Any]", value: str | Secret) -> None:
        if not re.fullmatch(pattern, value.reveal() if isinstance(value, Secret) else value):
            raise ValueError(f"{field.name} must be {description}")

    return check


@attrs.frozen
class Config:
    phone_number_id: str = attrs.field(
        validator=_must_be("[0-9]+", "the digits that Meta shows as the number's ID")
    )
    access_token: Secret = attrs.field(validator=_must_be("[!-~]+", "a system user's token, with no spaces"))
    app_secret: Secret = attrs.field(validator=_must_be("[!-~]+", "the app's secret, with no spaces"))
    verify_token: Secret = attrs.field(validator=_must_be(".+", "a line of text of your choice"))
    graph_version: str = attrs.field(default="v26.0", validator=_must_be(r"v[0-9]+\.[0-9]+", "like v26.0"))
    api_url: str = attrs.field(
        default="https://graph.facebook.com",
        validator=_must_be(r"https?://[^\s/?#@]+(/[^\s?#]*)?", "an http(s) address"),
    )
