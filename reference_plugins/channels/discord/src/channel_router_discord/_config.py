"""The channel's settings."""

import attrs

from channel_sdk import Secret
from channel_sdk.validators import matches, secure_url


@attrs.frozen
class Config:
    #: The bot's token, without the word `Bot`.
    token: Secret = attrs.field(
        validator=matches("[!-~]+", "the bot's token alone, with no `Bot`, spaces or line breaks")
    )
    #: The REST API. The token goes there, and to the Gateway that it names.
    api_url: str = attrs.field(default="https://discord.com/api/v10", validator=secure_url())
