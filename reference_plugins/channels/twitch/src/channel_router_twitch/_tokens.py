"""The bot's user token: renewed, stored, and validated as often as Twitch demands."""

import hashlib
from contextlib import suppress

import anyio
import httpx2

from channel_router_twitch._config import Config
from channel_sdk import FatalError, Host, Json, TemporaryError
from channel_sdk.http import json_object, network_errors, retry_after

#: Seconds that a renewal may go on after it was cancelled.
RENEWAL_SECONDS = 10


class Tokens:
    def __init__(self, config: Config, client: httpx2.AsyncClient, host: Host) -> None:
        self._config = config
        self._client = client
        self._host = host
        self._url = config.login_url.rstrip("/")
        self._refresh = config.refresh_token.reveal()
        self._access = ""
        # A new token in the configuration takes over from whatever the old one led to.
        self._key = f"tokens:{hashlib.sha256(self._refresh.encode()).hexdigest()[:16]}"
        self._is_stored = True
        self._renewing = anyio.Lock()

    async def access(self, refused: str = "") -> str:
        """Return a token other than the refused one."""
        async with self._renewing:
            # Another process, such as `check --connect`, may have renewed them.
            if self._access == refused or not self._access:
                if self._is_stored and (stored := await self._host.storage.get(self._key)):
                    self._use(**stored)
                if self._access == refused:
                    # The old refresh token may be spent from the moment that Twitch is asked.
                    with anyio.move_on_after(RENEWAL_SECONDS, shield=True):
                        await self._renew()
                    if self._access == refused:
                        raise TemporaryError("Twitch took too long to renew the token")
            with suppress(TemporaryError):
                await self.store()
            return self._access

    async def store(self) -> None:
        """Store tokens that are only in memory so far."""
        if not self._is_stored:
            await self._host.storage.set(self._key, {"access": self._access, "refresh": self._refresh})
            self._is_stored = True

    async def validate(self) -> str:
        """Check the token and its scopes, and return the id of its user."""
        response = await self._ask_about(token := await self.access())
        if response.status_code == 401:
            response = await self._ask_about(await self.access(refused=token))
        match json_object(response):
            case {"user_id": str(user_id), "scopes": scopes} if response.is_success:
                self._check_scopes(scopes or ())
                return user_id
        raise _unexpected(response)

    async def _ask_about(self, token: str) -> httpx2.Response:
        with network_errors("Twitch"):
            return await self._client.get(
                f"{self._url}/validate", headers={"Authorization": f"OAuth {token}"}
            )

    def _check_scopes(self, scopes: Json) -> None:
        needed = ["user:read:chat", "user:write:chat"] if self._config.rooms else []
        needed += ["user:manage:whispers"] if self._config.whispers else []
        if missing := [scope for scope in needed if scope not in scopes]:
            other_way = ", or set `whispers = false`" if missing == ["user:manage:whispers"] else ""
            raise FatalError(f"the token lacks {' and '.join(missing)}: get a new `refresh_token`{other_way}")

    async def _renew(self) -> None:
        form = {
            "grant_type": "refresh_token",
            "refresh_token": self._refresh,
            "client_id": self._config.client_id,
        }
        if self._config.client_secret:
            form["client_secret"] = self._config.client_secret.reveal()
        with network_errors("Twitch"):
            response = await self._client.post(f"{self._url}/token", data=form)
        match json_object(response):
            case {"access_token": str(access), "refresh_token": str(refresh)} if response.is_success:
                self._use(access, refresh)
            case {"message": str(reason)} if response.status_code in (400, 401, 403):
                advice = (
                    "check `client_id` and `client_secret`"
                    if "client" in reason.lower()
                    else "authorize the bot's account again, and set `refresh_token`"
                )
                raise FatalError(f"Twitch would not renew the token ({reason}): {advice}")
            case _:
                raise _unexpected(response)
        self._is_stored = False
        try:
            await self.store()
        except TemporaryError as error:
            self._host.logger.warning(
                "the renewed token is only in memory until the store is back: %s", error
            )

    def _use(self, access: str, refresh: str) -> None:
        self._host.add_secret(access)
        self._host.add_secret(refresh)
        self._access, self._refresh = access, refresh


def _unexpected(response: httpx2.Response) -> TemporaryError:
    text = f"Twitch's login service, at `login_url`, gave no usable answer (HTTP {response.status_code})"
    return TemporaryError(text, retry_after(response.headers))
