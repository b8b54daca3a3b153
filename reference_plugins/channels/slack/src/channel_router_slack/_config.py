"""The channel's settings."""

import re

import attrs

from channel_sdk import Secret

WHERE_TO_FIND = {
    "bot_token": "the Bot User OAuth Token (xoxb-...) under OAuth & Permissions",
    "app_token": "an App-Level Token (xapp-...) with the scope connections:write, under Basic Information",
}


@attrs.frozen
class Config:
    bot_token: Secret = attrs.field()
    app_token: Secret = attrs.field()
    api_url: str = attrs.field(default="https://slack.com/api")

    @bot_token.validator
    @app_token.validator
    def _check_token(self, field: "attrs.Attribute[Secret]", token: Secret) -> None:
        prefix = "xoxb" if field.name == "bot_token" else "xapp"
        if not re.fullmatch(rf"{prefix}-[!-~]+", token.reveal()):
            raise ValueError(f"{field.name} must be {WHERE_TO_FIND[field.name]}")

    @api_url.validator
    def _check_api_url(self, _: object, url: str) -> None:
        if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", url):
            raise ValueError("api_url must be an address such as https://slack.com/api")
