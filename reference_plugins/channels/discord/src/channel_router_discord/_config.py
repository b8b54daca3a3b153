"""The channel's settings."""

import re

import attrs

from channel_sdk import Secret


@attrs.frozen
class Config:
    token: Secret = attrs.field()
    api_url: str = attrs.field(default="https://discord.com/api/v10")

    @token.validator
    def _check_token(self, _: object, token: Secret) -> None:
        if not re.fullmatch(r"[!-~]+", token.reveal()):
            raise ValueError("token must be the bot's token alone, with no `Bot`, spaces or line breaks")

    @api_url.validator
    def _check_api_url(self, _: object, url: str) -> None:
        if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", url):
            raise ValueError("api_url must be an address such as https://discord.com/api/v10")
