"""Calls to the open platform, with an access token that is renewed as needed."""

import anyio
import httpx2

from channel_router_qqbot._config import Config
from channel_router_qqbot._errors import TokenRefused, refusal
from channel_sdk import FatalError, Host, Json, TemporaryError
from channel_sdk.http import is_temporary, json_object, network_errors, retry_after

#: Seconds for a call. A reply and the active message after it both fit into the minute that a send has.
CALL_SECONDS = 20
#: QQ gives a new token only in the last 60 seconds of the old one.
RENEW_SECONDS_EARLY = 50
#: The token server's "too many requests" and "internal error".
_PASSING_TOKEN_FAULTS = (100001, 100002)


class Api:
    def __init__(self, config: Config, host: Host, client: httpx2.AsyncClient) -> None:
        self._config = config
        self._host = host
        self._client = client
        self._renewing = anyio.Lock()
        self._token = ""
        self._renew_at = 0.0

    async def authorization(self) -> str:
        async with self._renewing:
            if not self._token or self._host.now().timestamp() >= self._renew_at:
                await self._renew()
        return f"QQBot {self._token}"

    def forget_token(self) -> None:
        self._token = ""

    async def call(self, method: str, path: str, **options: Json) -> dict[str, Json]:
        try:
            return await self._call(method, path, options)
        except TokenRefused:
            self.forget_token()
            return await self._call(method, path, options)

    async def _call(self, method: str, path: str, options: Json) -> dict[str, Json]:
        headers = {"Authorization": await self.authorization(), "X-Union-Appid": self._config.app_id}
        url = self._config.api_url.rstrip("/") + path
        with network_errors("QQ"):
            response = await self._client.request(method, url, headers=headers, **options)
        answer = _read(response, "api_url")
        if error := refusal(response, answer):
            raise error
        return answer

    async def _renew(self) -> None:
        credentials = {"appId": self._config.app_id, "clientSecret": self._config.app_secret.reveal()}
        with network_errors("QQ's token server"):
            response = await self._client.post(self._config.token_url, json=credentials)
        answer, status = _read(response, "token_url"), response.status_code
        if token := answer.get("access_token"):
            self._host.add_secret(token)
            self._renew_at = self._host.now().timestamp() + int(answer["expires_in"]) - RENEW_SECONDS_EARLY
            self._token = token
            return
        text = (
            f"QQ gave no access token ({answer.get('code', status)} {answer.get('message', 'and no reason')})"
        )
        if is_temporary(status) or answer.get("code") in _PASSING_TOKEN_FAULTS:
            raise TemporaryError(text, retry_after(response.headers))
        remedy = "set `app_id` and `app_secret` to the bot's own" if "code" in answer else "check `token_url`"
        raise FatalError(f"{text}: {remedy}")


def _read(response: httpx2.Response, setting: str) -> dict[str, Json]:
    answer = json_object(response)
    if answer is None and response.is_success and response.content:
        raise TemporaryError(f"the answer is not QQ's: check `{setting}`")
    return answer or {}
