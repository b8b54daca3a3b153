"""Calls to the Bot API, with its failures turned into the contract's errors."""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from email.utils import parsedate_to_datetime
from urllib.parse import quote

import httpx2

from channel_router_telegram._config import Config
from channel_sdk import Attachment, ChannelRouterError, FatalError, Json, PermanentError, TemporaryError
from channel_sdk.http import download, json_object, network_errors, status_error

#: Seconds that Telegram holds a poll open. It allows 50, but proxies often cut a quiet connection sooner.
POLL_SECONDS = 25
#: Seconds without a byte after which a connection counts as dead.
SILENCE_SECONDS = POLL_SECONDS + 15
#: Stands where the token belongs in every URL that httpx2 sees.
_BOT = "/bot-TOKEN/"


class ChatMigrated(PermanentError):
    """The group has become a supergroup, which has a new id."""

    def __init__(self, new_id: int) -> None:
        super().__init__(f"the Telegram group has become the supergroup {new_id}")
        self.new_id = str(new_id)


class BotApi:
    def __init__(self, config: Config) -> None:
        self._token = config.token
        self._client = httpx2.AsyncClient(
            base_url=config.api_url, auth=self._authorize, timeout=httpx2.Timeout(SILENCE_SECONDS, connect=10)
        )
        #: Telegram's clock at its last answer. A self-hosted server may not tell.
        self.server_time: datetime | None = None

    async def close(self) -> None:
        await self._client.aclose()

    async def call(self, method: str, document: Attachment | None = None, **parameters: Json) -> Json:
        """Return the method's result. Parameters that are None are left out."""
        given = {name: value for name, value in parameters.items() if value is not None}
        with network_errors("Telegram"):
            if document is None:
                response = await self._client.post(_BOT + method, json=given)
            else:
                fields = {name: v if isinstance(v, str) else json.dumps(v) for name, v in given.items()}
                files = {"document": (document.filename, document.data, document.media_type)}
                response = await self._client.post(_BOT + method, data=fields, files=files)
        answer = json_object(response) or {}
        if not answer.get("ok"):
            raise _error(method, response, answer)
        with suppress(KeyError, ValueError):
            self.server_time = parsedate_to_datetime(response.headers["Date"])
        return answer["result"]

    async def download(self, file_id: str, max_bytes: int) -> bytes:
        file = await self.call("getFile", file_id=file_id)
        return await download(self._client, f"/file{_BOT}{quote(file['file_path'])}", max_bytes)

    def _authorize(self, request: httpx2.Request) -> httpx2.Request:
        """Put the token into the request line alone, since httpx2 logs `request.url` and errors hold it."""
        target = request.url.raw_path.replace(_BOT.encode(), f"/bot{self._token.reveal()}/".encode(), 1)
        request.extensions = {**request.extensions, "target": target, "trace": _keep_headers_out_of_logs}
        return request


async def _keep_headers_out_of_logs(event: str, details: dict[str, object]) -> None:
    # httpcore2 goes on to log `details` at DEBUG, and a redirect's Location repeats the token.
    if event.endswith("receive_response_headers.complete"):
        details.clear()


def _error(method: str, response: httpx2.Response, answer: Mapping[str, Json]) -> ChannelRouterError:
    status = response.status_code
    description = answer.get("description", "no reason given")
    advice = answer.get("parameters", {})
    if status == 401:
        return FatalError("Telegram refused the token: set `token` to the one that @BotFather shows")
    if status == 409:
        return FatalError(
            f"another program takes this bot's messages: stop it, or use another `token` ({description})"
        )
    if "migrate_to_chat_id" in advice:
        return ChatMigrated(advice["migrate_to_chat_id"])
    if "retry_after" in advice:
        return TemporaryError(f"Telegram throttled {method}", advice["retry_after"])
    if response.is_success:
        return TemporaryError(f"the answer to {method} is not the Bot API's: check `api_url`")
    return status_error(response, f"Telegram refused {method}: {description}")
