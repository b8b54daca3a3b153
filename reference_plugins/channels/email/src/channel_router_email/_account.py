"""What IMAP and SMTP log in with: a password, or an OAuth access token that is kept fresh."""

import hashlib
import ssl
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TypeVar

import anyio
import httpx2

from channel_router_email._config import Config, OAuth
from channel_sdk import FatalError, Host, Secret, TemporaryError
from channel_sdk.http import network_errors, status_error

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
        self._secret = config.password
        self._refreshing = anyio.Lock()

    @cached_property
    def tls(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self.config.ca_file)
        except OSError as error:
            raise FatalError(f"`ca_file` cannot be read as PEM certificates: {error}") from None

    async def log_in(self, attempt: Callable[[str], Awaitable[_T]]) -> _T:
        """Call `attempt` with the password or token. A token serves until it is refused."""
        oauth, tried = self.config.oauth, self._secret
        try:
            if tried:
                try:
                    return await attempt(tried.reveal())
                except LoginRefused:
                    if oauth is None:
                        raise
            assert oauth is not None
            async with self._refreshing:
                if self._secret is None or self._secret is tried:
                    self._secret = await self._new_token(oauth)
            return await attempt(self._secret.reveal())
        except LoginRefused as error:
            hint = "the scopes of `oauth`" if oauth else "`password` (many providers need an app password)"
            raise FatalError(f"{self._host.redact(str(error))}: check `username` and {hint}") from None

    async def _new_token(self, oauth: OAuth) -> Secret:
        form = {"grant_type": "client_credentials", "client_id": oauth.client_id}
        if oauth.client_secret:
            form["client_secret"] = oauth.client_secret.reveal()
        if oauth.scope:
            form["scope"] = oauth.scope
        # Some providers replace the refresh token. The successor holds until another one is configured.
        configured = oauth.refresh_token.reveal() if oauth.refresh_token else ""
        key = f"refresh-token:{hashlib.sha256(configured.encode()).hexdigest()}"
        if configured:
            current = await self._host.storage.get(key) or configured
            self._host.add_secret(current)
            form |= {"grant_type": "refresh_token", "refresh_token": current}

        with network_errors("the OAuth server"):
            async with httpx2.AsyncClient(verify=self.tls, timeout=TIMEOUT) as client:
                response = await client.post(oauth.token_url, data=form)
        if not response.is_success:
            error = status_error(response, "the OAuth server gave no token")
            raise error if isinstance(error, TemporaryError) else FatalError(f"{error}: check `oauth`")
        grant = response.json()
        self._host.add_secret(grant["access_token"])
        if configured and (successor := grant.get("refresh_token")):
            self._host.add_secret(successor)
            await self._host.storage.set(key, successor)
        return Secret(grant["access_token"])
