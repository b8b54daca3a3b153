"""Access tokens that renew themselves (extra `tokens`)."""

import base64
import hashlib
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
import attrs
from cryptography.fernet import Fernet, InvalidToken
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from channel_sdk._errors import TemporaryError
from channel_sdk._host import Host
from channel_sdk._messages import Json
from channel_sdk._secret import Secret

__all__ = ["AccessToken", "Grant"]

#: Seconds for a renewal with a refresh token, which is not cancelled meanwhile.
RENEWAL_SECONDS = 10


@attrs.frozen
class Grant:
    """A token server's answer."""

    #: The new access token.
    access: str = attrs.field(repr=False)
    #: Its lifetime in seconds. With None, it serves until it is refused.
    expires_in: float | None = None
    #: The refresh token to use next time, if the server replaces it.
    refresh: str | None = attrs.field(default=None, repr=False)


@attrs.frozen(repr=False)
class _Tokens:
    access: str = ""
    refresh: str = ""
    renew_at: float | None = None


class AccessToken:
    """Calls `renew` when there is no token, it is within `margin` seconds of its end, or it was refused.

    `renew` is given the current refresh token, or "" if there is none. With a `refresh_token`, the tokens
    that it leads to are kept in `host.storage` under `prefix`, encrypted with a key derived from it.
    """

    def __init__(
        self,
        host: Host,
        renew: Callable[[str], Awaitable[Grant]],
        *,
        margin: float = 60.0,
        refresh_token: Secret | None = None,
        prefix: str = "tokens:",
    ) -> None:
        self._host, self._renew, self._margin = host, renew, margin
        self._tokens = _Tokens(refresh=refresh_token.reveal() if refresh_token else "")
        self._stored = _StoredTokens(host, refresh_token, prefix) if refresh_token else None
        self._is_saved = True
        self._renewing = anyio.Lock()

    async def get(self, refused: str = "") -> str:
        """Return a token. After a refusal, pass that token: many refused callers cause one renewal."""
        async with self._renewing:
            # Another process, such as `check --connect`, may have renewed them.
            if self._needs_renewal(refused) and self._stored and self._is_saved:
                self._use(await self._stored.load() or self._tokens)
            if self._needs_renewal(refused):
                await self._replace()
            else:
                with suppress(TemporaryError):
                    await self.save()
            return self._tokens.access

    async def save(self) -> None:
        """Store tokens that were renewed while the store was failing. Call this in `stop`."""
        if self._stored and not self._is_saved:
            tokens = self._tokens
            await self._stored.save(tokens)
            self._is_saved = tokens is self._tokens

    def _needs_renewal(self, refused: str) -> bool:
        access, renew_at = self._tokens.access, self._tokens.renew_at
        return access in ("", refused) or (renew_at is not None and self._host.now().timestamp() >= renew_at)

    async def _replace(self) -> None:
        if not self._stored:
            self._take(await self._renew(""))
            return
        # The old refresh token may be spent from the moment that the server is asked.
        with anyio.move_on_after(RENEWAL_SECONDS, shield=True) as asking:
            self._take(await self._renew(self._tokens.refresh))
        if asking.cancelled_caught:
            raise TemporaryError(f"the token server did not answer in {RENEWAL_SECONDS} s")
        self._is_saved = False
        with anyio.move_on_after(RENEWAL_SECONDS, shield=True), suppress(TemporaryError):
            await self.save()
        if not self._is_saved:
            self._host.logger.warning("the renewed token is only in memory until the store is back")

    def _take(self, grant: Grant) -> None:
        renew_at = None
        if (lifetime := grant.expires_in) is not None:
            renew_at = self._host.now().timestamp() + lifetime - min(self._margin, lifetime / 2)
        self._use(_Tokens(grant.access, grant.refresh or self._tokens.refresh, renew_at))

    def _use(self, tokens: _Tokens) -> None:
        for secret in filter(None, (tokens.access, tokens.refresh)):
            self._host.add_secret(secret)
        self._tokens = tokens


class _StoredTokens:
    def __init__(self, host: Host, configured: Secret, prefix: str) -> None:
        self._host, self._prefix = host, prefix
        secret = configured.reveal().encode()
        # A new token in the configuration takes over from whatever the old one led to.
        self._key = prefix + hashlib.sha256(secret).hexdigest()
        key = HKDF(SHA256(), length=32, salt=None, info=b"channel-router stored tokens").derive(secret)
        self._cipher = Fernet(base64.urlsafe_b64encode(key))

    async def save(self, tokens: _Tokens) -> None:
        encrypted = self._cipher.encrypt(json.dumps(attrs.asdict(tokens)).encode())
        await self._host.storage.set(self._key, {"encrypted": encrypted.decode()})

    async def load(self) -> _Tokens | None:
        for key, value in (await self._host.storage.items(self._prefix)).items():
            await self._migrate(key, value)
        if not (stored := await self._host.storage.get(self._key)):
            return None
        try:
            return _Tokens(**json.loads(self._cipher.decrypt(stored["encrypted"])))
        except InvalidToken:
            self._host.logger.warning("the stored tokens are damaged, so the configured one is used")
            return None

    async def _migrate(self, key: str, value: Json) -> None:
        """Format 1 has tokens in the clear. Those of a refresh token that is no longer configured just go."""
        match value:
            case str(refresh):
                tokens = _Tokens(refresh=refresh)
            case {"access": str(access), "refresh": str(refresh)}:
                tokens = _Tokens(access, refresh)
            case _:
                return
        if self._key.startswith(key):  # its digest may be a shortened one
            await self.save(tokens)
        if key != self._key:
            await self._host.storage.delete(key)
