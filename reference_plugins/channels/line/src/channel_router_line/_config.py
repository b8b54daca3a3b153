"""The channel's settings."""

import attrs

from channel_sdk import Secret
from channel_sdk.validators import one_word, secure_url


@attrs.frozen
class Config:
    channel_secret: Secret = attrs.field(validator=one_word)
    access_token: Secret = attrs.field(validator=one_word)
    push: bool = True
    api_url: str = attrs.field(default="https://api.line.me", validator=secure_url())
    data_url: str = attrs.field(default="https://api-data.line.me", validator=secure_url())
