"""The channel's settings."""

import re

import attrs

from channel_sdk import Secret


@attrs.frozen
class Config:
    token: Secret = attrs.field()
    api_url: str = attrs.field(default="https://api.telegram.org")

    @token.validator
    def _check_token(self, _: object, token: Secret) -> None:
        if not re.fullmatch(r"[0-9]+:[A-Za-z0-9_-]+", token.reveal()):
            raise ValueError("token must be as @BotFather gives it: digits, a colon, then the secret part")

    @api_url.validator
    def _check_api_url(self, _: object, url: str) -> None:
        if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", url):
            raise ValueError("api_url must be an http(s) address, such as https://api.telegram.org")
