"""The channel's settings."""

import attrs

from channel_sdk import Secret
from channel_sdk.validators import matches, one_word, secure_url


@attrs.frozen
class Config:
    #: Meta's id of the business number, not the number itself.
    phone_number_id: str = attrs.field(
        validator=matches("[0-9]+", "the digits that Meta shows as the number's ID")
    )
    #: A system user's token.
    access_token: Secret = attrs.field(validator=one_word, metadata={"variable": "WHATSAPP_TOKEN"})
    #: The app's secret, which checks the signature of every webhook.
    app_secret: Secret = attrs.field(validator=one_word)
    #: Text of your choice, which Meta must present when the callback URL is saved.
    verify_token: Secret = attrs.field(validator=matches(".+", "a line of text of your choice"))
    #: The version of the Graph API.
    graph_version: str = attrs.field(default="v26.0", validator=matches(r"v[0-9]+\.[0-9]+", "like v26.0"))
    #: The API's server. The token goes there and to lookaside.fbsbx.com, and nowhere else.
    api_url: str = attrs.field(default="https://graph.facebook.com", validator=secure_url())
