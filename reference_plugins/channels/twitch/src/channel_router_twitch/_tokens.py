"""The bot's user token, and Twitch's login service."""

import httpx2

from channel_router_twitch._config import Config
from channel_sdk import FatalError, Host, Json, TemporaryError
from channel_sdk.http import json_object, network_errors, retry_after
from channel_sdk.tokens import AccessToken, Grant


class Tokens:
    def __init__(self, config: Config, client: httpx2.AsyncClient, host: Host) -> None:
        self._config = config
        self._client = client
        self._url = config.login_url.rstrip("/")
        self.access = AccessToken(host, self._renew, refresh_token=config.refresh_token)

    async def validate(self) -> str:
        """Check the token and its scopes, and return the id of its user."""
        response = await self._ask_about(token := await self.access.get())
        if response.status_code == 401:
            response = await self._ask_about(await self.access.get(refused=token))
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

    async def _renew(self, refresh: str) -> Grant:
        form = {"grant_type": "refresh_token", "refresh_token": refresh, "client_id": self._config.client_id}
        if self._config.client_secret:
            form["client_secret"] = self._config.client_secret.reveal()
        with network_errors("Twitch"):
            response = await self._client.post(f"{self._url}/token", data=form)
        match json_object(response):
            case {"access_token": str(access), "refresh_token": str(next_refresh)} if response.is_success:
                return Grant(access, refresh=next_refresh)
            case {"message": str(reason)} if response.status_code in (400, 401, 403):
                advice = (
                    "check `client_id` and `client_secret`"
                    if "client" in reason.lower()
                    else "authorize the bot's account again, and set `refresh_token`"
                )
                raise FatalError(f"Twitch would not renew the token ({reason}): {advice}")
        raise _unexpected(response)


def _unexpected(response: httpx2.Response) -> TemporaryError:
    text = f"Twitch's login service, at `login_url`, gave no usable answer (HTTP {response.status_code})"
    return TemporaryError(text, retry_after(response.headers))
