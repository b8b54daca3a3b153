"""The channel's settings."""

import attrs

from channel_sdk import Secret
from channel_sdk.validators import matches, secure_url

_token = matches(r"[0-9]+:[\w-]+", "as @BotFather gives it: digits, a colon, then the secret part")


@attrs.frozen
class Config:
    #: The bot's token from @BotFather.
    token: Secret = attrs.field(validator=_token)
    #: The Bot API server, for calls and for files. The token is sent there and nowhere else.
    api_url: str = attrs.field(
        default="https://api.telegram.org", validator=secure_url(unless="allow_unencrypted")
    )
    #: Lets api_url be plain http:// to another machine, on a network that you trust.
    allow_unencrypted: bool = False
