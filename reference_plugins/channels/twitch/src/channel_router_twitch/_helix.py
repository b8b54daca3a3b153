"""Calls to the Helix API, with its failures turned into the contract's errors."""

import time
from collections.abc import Sequence

import httpx2

from channel_router_twitch._config import Config
from channel_sdk import ChannelRouterError, FatalError, Json, PermanentError, TemporaryError
from channel_sdk.http import json_object, network_errors, status_error
from channel_sdk.tokens import AccessToken


class Helix:
    def __init__(self, config: Config, client: httpx2.AsyncClient, token: AccessToken) -> None:
        self._config = config
        self._client = client
        self._token = token

    async def call(self, method: str, path: str, *, body: Json = None, **query: Json) -> Json:
        """Return the answer's `data`."""
        response = await self._request(method, path, body, query, token := await self._token.get())
        if response.status_code == 401 and not _lacks_phone(response):
            response = await self._request(method, path, body, query, await self._token.get(refused=token))
        # A conflict is a subscription that exists already.
        if response.status_code in (204, 409):
            return []
        if not response.is_success:
            raise _error(response)
        if not isinstance(data := (json_object(response) or {}).get("data"), list):
            raise TemporaryError("the answer is not the Helix API's: check `api_url`")
        return data

    async def find_chats(self, logins: Sequence[str]) -> dict[str, str]:
        """Return the login of each id. Logins that do not exist are left out."""
        users = await self.call("GET", "users", login=list(logins)) if logins else []
        return {user["id"]: user["login"] for user in users}

    async def _request(self, method: str, path: str, body: Json, query: Json, token: str) -> httpx2.Response:
        url = f"{self._config.api_url.rstrip('/')}/{path}"
        headers = {"Authorization": f"Bearer {token}", "Client-Id": self._config.client_id}
        with network_errors("Twitch"):
            return await self._client.request(method, url, json=body, params=query, headers=headers)


def _lacks_phone(response: httpx2.Response) -> bool:
    """Only the words tell this 401, for a whisper, from a bad token."""
    return "phone" in _reason(response)


def _reason(response: httpx2.Response) -> str:
    return str((json_object(response) or {}).get("message", "no reason given"))


def _error(response: httpx2.Response) -> ChannelRouterError:
    text = f"Twitch refused the request: {_reason(response)}"
    reset = response.headers.get("Ratelimit-Reset", "")
    if response.status_code == 429 and reset.isdecimal():
        # A reset that is past belongs to some other limit than the one that was met.
        wait = int(reset) - time.time()
        return TemporaryError(text, wait if wait > 0 else None)
    if _lacks_phone(response):
        return PermanentError(f"{text}; verify a phone number in the bot account's security settings")
    if response.status_code == 401:
        return FatalError(f"{text}; authorize the bot's account again, and set `refresh_token`")
    return status_error(response, text)
