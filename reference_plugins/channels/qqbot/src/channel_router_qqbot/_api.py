"""Calls to the open platform, with an access token that is renewed as needed."""

import httpx2

from channel_router_qqbot._config import Config
from channel_router_qqbot._errors import TokenRefused, refusal
from channel_sdk import FatalError, Host, Json, TemporaryError
from channel_sdk.http import is_temporary, json_object, network_errors, retry_after
from channel_sdk.tokens import AccessToken, Grant

#: Seconds for a call. A reply and the active message after it both fit into the minute that a send has.
CALL_SECONDS = 20
#: QQ gives a new token only in the last 60 seconds of the old one.
RENEW_SECONDS_EARLY = 50
#: The token server's "too many requests" and "internal error".
_PASSING_TOKEN_FAULTS = (100001, 100002)


class Api:
    def __init__(self, config: Config, host: Host, client: httpx2.AsyncClient) -> None:
        self._config = config
        self._client = client
        self.token = AccessToken(host, self._renew, margin=RENEW_SECONDS_EARLY)

    async def call(self, method: str, path: str, *needed: str, **options: Json) -> dict[str, Json]:
        """Return the answer, which has each of the `needed` fields."""
        token = await self.token.get()
        try:
            answer = await self._call(method, path, options, token)
        except TokenRefused:
            answer = await self._call(method, path, options, await self.token.get(refused=token))
        if missing := [name for name in needed if not answer.get(name)]:
            raise TemporaryError(f"QQ's answer has no `{missing[0]}`")
        return answer

    async def _call(self, method: str, path: str, options: Json, token: str) -> dict[str, Json]:
        headers = {"Authorization": f"QQBot {token}", "X-Union-Appid": self._config.app_id}
        url = self._config.api_url.rstrip("/") + path
        with network_errors("QQ"):
            response = await self._client.request(method, url, headers=headers, **options)
        answer = _read(response, "api_url")
        if error := refusal(response, answer):
            raise error
        return answer

    async def _renew(self, _: str) -> Grant:
        credentials = {"appId": self._config.app_id, "clientSecret": self._config.app_secret.reveal()}
        with network_errors("QQ's token server"):
            response = await self._client.post(self._config.token_url, json=credentials)
        answer, status = _read(response, "token_url"), response.status_code
        if answer.get("access_token") and "expires_in" in answer:
            return Grant(answer["access_token"], int(answer["expires_in"]))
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
