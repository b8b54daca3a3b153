"""The settings."""

from pathlib import Path
from typing import Literal

import attrs

from channel_sdk import Secret
from channel_sdk.validators import one_word, secure_url


@attrs.frozen
class Config:
    #: Base URL of the homeserver's client API, such as https://matrix.example.org.
    server_url: str = attrs.field(validator=secure_url(unless="allow_unencrypted"))
    #: A token that does not expire, from a login that only this channel uses.
    access_token: Secret = attrs.field(validator=one_word, metadata={"variable": "MATRIX_TOKEN"})
    #: Where the device's encryption keys are kept, such as "matrix-keys". It is created.
    key_folder: Path
    #: The account's recovery key, to cross-sign the device where another client made the account's identity.
    recovery_key: Secret | None = attrs.field(default=None, metadata={"variable": "MATRIX_RECOVERY_KEY"})
    #: Where replies are notices, which notify nobody and which other bots do not answer.
    notices: Literal["groups", "always", "never"] = "groups"
    #: Lets server_url be plain http:// to another machine, on a network that you trust.
    allow_unencrypted: bool = False
