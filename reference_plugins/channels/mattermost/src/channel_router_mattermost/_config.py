"""The channel's settings."""

import re

import attrs

from channel_sdk import Secret


@attrs.frozen
class Config:
    url: str = attrs.field()
    token: Secret = attrs.field()

    @url.validator
    def _check_url(self, _: object, url: str) -> None:
        if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", url):
            raise ValueError("url must be the site's address, such as https://chat.example.org")

    @token.validator
    def _check_token(self, _: object, token: Secret) -> None:
        # A library that refuses a bad header would quote it.
        if not re.fullmatch(r"[!-~]+", token.reveal()):
            raise ValueError("token must be the access token alone, with no spaces or line breaks")
