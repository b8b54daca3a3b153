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
    token_url: str = attrs.field(validator=secure_url())
    client_id: str
    client_secret: Secret | None = None
    refresh_token: Secret | None = None
    scope: str | None = None

    def __attrs_post_init__(self) -> None:
        if not self.client_secret and not self.refresh_token:
            raise ValueError("oauth needs a refresh_token, a client_secret, or both")


@attrs.frozen
class Config:
    address: str = attrs.field()
    imap_host: str = attrs.field(validator=min_len(1))
    smtp_host: str = attrs.field(validator=min_len(1))
    authserv_id: str = attrs.field(validator=min_len(1))
    password: Secret | None = None
    oauth: OAuth | None = None
    username: str | None = None
    mailbox: str = attrs.field(default="INBOX", validator=min_len(1))
    imap_port: int = attrs.field(default=993, validator=_port)
    smtp_tls: Literal["starttls", "implicit"] = "starttls"
    smtp_port: int | None = attrs.field(default=None, validator=optional(_port))
    ca_file: Path | None = None

    @address.validator
    def _is_an_address(self, _: object, address: str) -> None:
        if not ADDRESS.fullmatch(address):
            raise ValueError("address must be a bare ASCII address, such as bot@example.org")

    def __attrs_post_init__(self) -> None:
        if bool(self.password) == bool(self.oauth):
            raise ValueError("set either password or oauth")
