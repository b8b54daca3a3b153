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
    #: The Bot User OAuth Token, xoxb-... Rotating tokens are not supported.
    bot_token: Secret = attrs.field(validator=matches("xoxb-[!-~]+", WHERE_TO_FIND["bot_token"]))
    #: An app-level token of the same app, xapp-...
    app_token: Secret = attrs.field(validator=matches("xapp-[!-~]+", WHERE_TO_FIND["app_token"]))
    #: The Web API. Files are fetched only from this host, or from `files.` and this host.
    api_url: str = attrs.field(default="https://slack.com/api", validator=secure_url())
