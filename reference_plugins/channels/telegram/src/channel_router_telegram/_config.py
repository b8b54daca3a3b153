"""The channel's settings."""

import attrs

from channel_sdk import Secret
from channel_sdk.validators import matches, secure_url

_token = matches(r"[0-9]+:[\w-]+", "as @BotFather gives it: digits, a colon, then the secret part")


@attrs.frozen
class Config:
    token: Secret = attrs.field(validator=_token)
    api_url: str = attrs.field(
        default="https://api.telegram.org", validator=secure_url(unless="allow_unencrypted")
    )
    allow_unencrypted: bool = False
