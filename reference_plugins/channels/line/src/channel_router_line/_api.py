"""Calls to the Messaging API, with its failures turned into the contract's errors."""

from collections.abc import Mapping
from urllib.parse import quote

import anyio
import httpx2

from channel_router_line._config import Config
from channel_sdk import (
    AttachmentRefused,
    ChannelRouterError,
    FatalError,
    Host,
    Json,
    PermanentError,
    TemporaryError,
)
from channel_sdk.http import download, json_object, network_errors, status_error

#: Seconds for a call. A reply and the push after it both fit into the minute that the router gives a send.
CALL_SECONDS = 20
#: Seconds that LINE is given to prepare a video or a recording for download.
PREPARATION_SECONDS = 20
#: Seconds that pushes wait for reserved quota. A chat's replies wait behind them, and last only a minute.
RESERVED_SECONDS = 30


class ReplyTokenSpent(PermanentError):
    """The reply token has been used, or has expired."""


class MonthlyLimit(PermanentError):
    """This month's quota has no room for a push."""


class MessagingApi:
    def __init__(self, config: Config, host: Host) -> None:
        self._host = host
        #: When pushes began to be refused for the quota, if they are.
        self._refused_since: float | None = None
        self._data_url = config.data_url.rstrip("/")
        self._client = httpx2.AsyncClient(
            base_url=config.api_url,
            headers={"Authorization": f"Bearer {config.access_token.reveal()}"},
            timeout=CALL_SECONDS,
        )

    async def close(self) -> None:
        await self._client.aclose()

    async def get(self, path: str) -> Json:
        with network_errors("LINE"):
            return _result(await self._client.get(path))

    async def post(self, path: str, body: Json, retry_key: str | None = None) -> Json:
        headers = {"X-Line-Retry-Key": retry_key} if retry_key else {}
        with network_errors("LINE"):
            return _result(await self._client.post(path, json=body, headers=headers))

    async def push(self, chat_id: str, messages: Json, retry_key: str) -> Json:
        try:
            answer = await self.post("/v2/bot/message/push", {"to": chat_id, "messages": messages}, retry_key)
        except MonthlyLimit:
            now = self._host.now().timestamp()
            self._refused_since = self._refused_since or now
            # LINE says the same while a campaign that is going out has only reserved the rest.
            if now - self._refused_since < RESERVED_SECONDS and await self._has_quota():
                raise TemporaryError("the rest of this month's LINE pushes may be reserved", 10) from None
            raise
        self._refused_since = None
        return answer

    async def _has_quota(self) -> bool:
        """LINE's count is approximate, so a yes may be wrong."""
        quota = await self.get("/v2/bot/message/quota")
        usage = await self.get("/v2/bot/message/quota/consumption")
        return bool(usage.get("totalUsage", 0) < quota.get("value", 0))

    async def download(self, message_id: str, is_transcoded: bool, max_bytes: int) -> bytes:
        url = f"{self._data_url}/v2/bot/message/{quote(message_id, safe='')}/content"
        if is_transcoded:
            status = "processing"
            with anyio.move_on_after(PREPARATION_SECONDS):
                while (status := (await self.get(f"{url}/transcoding"))["status"]) == "processing":
                    await anyio.sleep(1)
            if status != "succeeded":
                raise AttachmentRefused(f"LINE has not prepared the file ({status})")
        return await download(self._client, url, max_bytes)


def _result(response: httpx2.Response) -> Json:
    answer = json_object(response)
    if answer is None and response.is_success:
        raise TemporaryError("the answer is not the Messaging API's: check `api_url`")
    # A conflict says that an earlier try with this retry key was accepted, and gives its result.
    if response.is_success or (
        response.status_code == 409 and "X-Line-Accepted-Request-Id" in response.headers
    ):
        return answer or {}
    raise _error(response, answer or {})


def _error(response: httpx2.Response, answer: Mapping[str, Json]) -> ChannelRouterError:
    message = answer.get("message", "no reason given")
    if response.status_code == 401:
        return FatalError(
            "LINE refused the token: set `access_token` to the channel's long-lived access token"
        )
    if message == "Invalid reply token":
        return ReplyTokenSpent(message)
    # Only the words tell this 429 from the one that asks for a pause.
    if "monthly limit" in message:
        return MonthlyLimit(
            "this month's quota of LINE pushes is used up or reserved; replies within a minute still work"
        )
    details = [f"{detail.get('property')}: {detail.get('message')}" for detail in answer.get("details", ())]
    return status_error(response, "; ".join([f"LINE refused the request: {message}", *details]))
