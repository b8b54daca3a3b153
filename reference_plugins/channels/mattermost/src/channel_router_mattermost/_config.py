"""The channel's settings."""

import attrs

from channel_sdk import Secret
from channel_sdk.validators import one_word, secure_url


@attrs.frozen
class Config:
    #: The site's address, with its path if it has one, and without a team's name.
    server_url: str = attrs.field(validator=secure_url(unless="allow_unencrypted"))
    #: A bot's access token, or a personal access token.
    access_token: Secret = attrs.field(validator=one_word, metadata={"variable": "MATTERMOST_TOKEN"})
    #: Lets server_url be plain http:// to another machine, on a network that you trust.
    allow_unencrypted: bool = False
    #: Makes outside links in replies clickable. The server then fetches them, with any data that a prompt
    #: injection put into the address.
    clickable_links: bool = False
