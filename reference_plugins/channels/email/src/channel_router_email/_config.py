"""The settings."""

from pathlib import Path
from typing import Literal

import attrs
from attrs.validators import and_, ge, le, min_len, optional

from channel_router_email._screening import ADDRESS
from channel_sdk import Secret
from channel_sdk.validators import secure_url

_port = and_(ge(1), le(65535))


@attrs.frozen
class OAuth:
    #: The provider's token endpoint.
    token_url: str = attrs.field(validator=secure_url())
    #: The application's id.
    client_id: str
    #: The application's secret, if it has one.
    client_secret: Secret | None = attrs.field(default=None, metadata={"variable": "MAIL_CLIENT_SECRET"})
    #: With none, the application logs in as itself (client credentials).
    refresh_token: Secret | None = attrs.field(default=None, metadata={"variable": "MAIL_REFRESH_TOKEN"})
    #: Sent with each request for a token.
    scope: str | None = None

    def __attrs_post_init__(self) -> None:
        if not self.client_secret and not self.refresh_token:
            raise ValueError("oauth needs a refresh_token, a client_secret, or both")


@attrs.frozen
class Config:
    #: The bot's address, such as bot@example.org.
    address: str = attrs.field()
    #: The IMAP server. It must speak TLS from the first byte.
    imap_host: str = attrs.field(validator=min_len(1))
    #: The SMTP server.
    smtp_host: str = attrs.field(validator=min_len(1))
    #: The name under which your receiving server writes Authentication-Results, such as mx.google.com.
    authserv_id: str = attrs.field(validator=min_len(1))
    #: For both servers. Set this or oauth.
    password: Secret | None = attrs.field(
        default=None, metadata={"needed": True, "variable": "MAIL_PASSWORD"}
    )
    #: Logs in with OAuth, in place of password.
    oauth: OAuth | None = None
    #: The login name for both servers, if it is not the address.
    username: str | None = None
    #: The folder to read.
    mailbox: str = attrs.field(default="INBOX", validator=min_len(1))
    #: The IMAP server's port.
    imap_port: int = attrs.field(default=993, validator=_port)
    #: How the connection to the SMTP server is encrypted.
    smtp_tls: Literal["starttls", "implicit"] = "starttls"
    #: The SMTP server's port, if it is not 587, or 465 with "implicit".
    smtp_port: int | None = attrs.field(default=None, validator=optional(_port))
    #: PEM certificates to trust in place of the system's.
    ca_file: Path | None = None

    @address.validator
    def _is_an_address(self, _: object, address: str) -> None:
        if not ADDRESS.fullmatch(address):
            raise ValueError("address must be a bare ASCII address, such as bot@example.org")

    def __attrs_post_init__(self) -> None:
        if bool(self.password) == bool(self.oauth):
            raise ValueError("set either password or oauth")
