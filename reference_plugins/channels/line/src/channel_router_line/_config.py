"""The channel's settings."""

import attrs

from channel_sdk import Secret
from channel_sdk.validators import one_word, secure_url


@attrs.frozen
class Config:
    #: The channel secret, which checks the signature of every webhook.
    channel_secret: Secret = attrs.field(validator=one_word)
    #: A long-lived channel access token. It is not renewed for you.
    access_token: Secret = attrs.field(validator=one_word)
    #: Send as a push what cannot go as a reply. With false no quota is used, and such a send fails.
    push: bool = True
    #: The API's server. It gets the token.
    api_url: str = attrs.field(default="https://api.line.me", validator=secure_url())
    #: The server for downloads. It gets the token.
    data_url: str = attrs.field(default="https://api-data.line.me", validator=secure_url())
