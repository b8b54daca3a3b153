"""The channel's settings."""

import attrs

from channel_sdk import Secret
from channel_sdk.validators import matches, secure_url

WHERE_TO_FIND = {
    "bot_token": "the Bot User OAuth Token (xoxb-...) under OAuth & Permissions",
    "app_token": "an App-Level Token (xapp-...) with the scope connections:write, under Basic Information",
}


@attrs.frozen
class Config:
    bot_token: Secret = attrs.field(validator=matches("xoxb-[!-~]+", WHERE_TO_FIND["bot_token"]))
    app_token: Secret = attrs.field(validator=matches("xapp-[!-~]+", WHERE_TO_FIND["app_token"]))
    api_url: str = attrs.field(default="https://slack.com/api", validator=secure_url())
