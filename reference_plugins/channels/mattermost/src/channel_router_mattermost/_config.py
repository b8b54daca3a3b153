"""The channel's settings."""

import attrs

from channel_sdk import Secret
from channel_sdk.validators import one_word, secure_url


@attrs.frozen
class Config:
    server_url: str = attrs.field(validator=secure_url(unless="allow_unencrypted"))
    access_token: Secret = attrs.field(validator=one_word)
    allow_unencrypted: bool = False
