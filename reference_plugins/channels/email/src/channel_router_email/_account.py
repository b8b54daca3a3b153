"""What IMAP and SMTP log in with: a password, or an OAuth access token that is kept fresh."""

import ssl
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TypeVar

import httpx2

from channel_router_email._config import Config
from channel_sdk import FatalError, Host, TemporaryError
from channel_sdk.http import json_object, network_errors, status_error
from channel_sdk.tokens import AccessToken, Grant

#: Seconds of silence after which a server counts as gone.
TIMEOUT = 30.0

_T = TypeVar("_T")


class LoginRefused(Exception):
    """The server does not accept the credentials."""


class Account:
    def __init__(self, config: Config, host: Host) -> None:
        self.config = config
        self.username = config.username or config.address
        self._host = host
        refresh_token = config.oauth.refresh_token if config.oauth else None
        self.token = AccessToken(host, self._renew, refresh_token=refresh_token, prefix="refresh-token:")

    @cached_property
    def tls(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self.config.ca_file)
        except OSError as error:
            raise FatalError(f"`ca_file` cannot be read as PEM certificates: {error}") from None

    async def log_in(self, attempt: Callable[[str], Awaitable[_T]]) -> _T:
        """Call `attempt` with the password or token, and once more with a new token if that is refused."""
        password = self.config.password
        try:
            if password:
                return await attempt(password.reveal())
            token = await self.token.get()
            try:
                return await attempt(token)
            except LoginRefused:
                return await attempt(await self.token.get(refused=token))
        except LoginRefused as error:
            hint = "`password` (many providers need an app password)" if password else "the scopes of `oauth`"
            raise FatalError(f"{self._host.redact(str(error))}: check `username` and {hint}") from None

    async def _renew(self, refresh_token: str) -> Grant:
        oauth = self.config.oauth
        assert oauth is not None
        form = {
            "grant_type": "refresh_token" if refresh_token else "client_credentials",
            "client_id": oauth.client_id,
            "client_secret": oauth.client_secret and oauth.client_secret.reveal(),
            "refresh_token": refresh_token,
            "scope": oauth.scope,
        }
        with network_errors("the OAuth server"):
            async with httpx2.AsyncClient(verify=self.tls, timeout=TIMEOUT) as client:
                response = await client.post(oauth.token_url, data={k: v for k, v in form.items() if v})
        if not response.is_success:
            error = status_error(response, "the OAuth server gave no token")
            raise error if isinstance(error, TemporaryError) else FatalError(f"{error}: check `oauth`")
        grant = json_object(response) or {}
        if not grant.get("access_token"):
            raise TemporaryError("the OAuth server's answer holds no token")
        lifetime = str(grant.get("expires_in"))  # It is optional, and some servers give a string.
        expires_in = int(lifetime) if lifetime.isdecimal() else None
        return Grant(grant["access_token"], expires_in, grant.get("refresh_token"))
