"""The settings."""

from pathlib import Path

import attrs

from channel_sdk import Secret
from channel_sdk.validators import one_word, secure_url


@attrs.frozen
class Config:
    server_url: str = attrs.field(validator=secure_url(unless="allow_unencrypted"))
    access_token: Secret = attrs.field(validator=one_word)
    key_folder: Path
    allow_unencrypted: bool = False
