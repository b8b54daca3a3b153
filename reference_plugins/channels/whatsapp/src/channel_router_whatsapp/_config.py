"""The channel's settings."""

import attrs

from channel_sdk import Secret
from channel_sdk.validators import matches, one_word, secure_url


@attrs.frozen
class Config:
    phone_number_id: str = attrs.field(
        validator=matches("[0-9]+", "the digits that Meta shows as the number's ID")
    )
    access_token: Secret = attrs.field(validator=one_word)
    app_secret: Secret = attrs.field(validator=one_word)
    verify_token: Secret = attrs.field(validator=matches(".+", "a line of text of your choice"))
    graph_version: str = attrs.field(default="v26.0", validator=matches(r"v[0-9]+\.[0-9]+", "like v26.0"))
    api_url: str = attrs.field(default="https://graph.facebook.com", validator=secure_url())
