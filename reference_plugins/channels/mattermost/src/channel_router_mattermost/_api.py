"""The server's REST API and socket, with their failures turned into the contract's errors."""

import logging
import re
from collections.abc import Mapping

import httpx2
from websockets.asyncio.client import ClientConnection, connect

from channel_router_mattermost._config import Config
from channel_sdk import ChannelRouterError, FatalError, Json, Pacer, PermanentError, TemporaryError
from channel_sdk.http import download, network_errors, status_error
from channel_sdk.proxies import proxy_for

#: Seconds without a byte before a request fails. A retry must come within the 30 s for which the server
#: remembers an idempotency key.
REQUEST_SECONDS = 20
#: Seconds between pings, and that a pong may take before the socket counts as dead.
PING_SECONDS = 20
#: Bytes in one event. A post with the most properties that the server allows has under 4 MB.
MAX_EVENT_BYTES = 8 * 2**20

_ADVICE = {
    "api.context.permissions.app_error": "add the bot to the team and the channel, and let it post there",
    "model.post.is_valid.message_length.app_error": "set `reply.max_message_length` to this server's limit",
}
_NO_CHANNELS = re.compile(rb'\[?\{"id": ?"app\.channel\.get_channels\.not_found\.app_error"')


def checked_id(identifier: str) -> str:
    """Return an id that is safe in a path."""
    if not re.fullmatch(r"[a-z0-9]{26}", identifier):
        raise PermanentError(f"{identifier!r} is not a Mattermost id, which has 26 letters and digits")
    return identifier


class Api:
    def __init__(self, config: Config) -> None:
        self._url = config.server_url.rstrip("/") + "/api/v4"
        self._headers = {"Authorization": f"Bearer {config.access_token.reveal()}"}
        self._client = httpx2.AsyncClient(base_url=self._url, headers=self._headers, timeout=REQUEST_SECONDS)
        # Where an admin turns rate limits on, they start at 10 requests a second with a burst of 100.
        self._pace = Pacer(100, 10)

    async def close(self) -> None:
        await self._client.aclose()

    async def call(self, method: str, path: str, **options: Json) -> Json:
        """Return the answer's JSON. `options` are those of `httpx2.request`."""
        return _result(await self._request(method, path, **options))

    async def channels(self) -> Json:
        """Return the bot's channels in all teams, direct ones included."""
        response = await self._request("GET", "/users/me/channels")
        # Having none is an error, which the server may write into the list that it has begun to stream.
        return [] if _NO_CHANNELS.match(response.content) else _result(response)

    async def download(self, file_id: str, max_bytes: int) -> bytes:
        return await download(self._client, f"/files/{checked_id(file_id)}", max_bytes)

    async def open_socket(
        self, query: Mapping[str, Json], logger: "logging.LoggerAdapter[logging.Logger]"
    ) -> ClientConnection:
        """`logger` must redact: websockets logs the handshake's headers at DEBUG."""
        url = str(httpx2.URL(f"ws{self._url.removeprefix('http')}/websocket", params=query))
        return await connect(
            url,
            proxy=proxy_for(url),
            additional_headers=self._headers,
            logger=logger,
            max_size=MAX_EVENT_BYTES,
            ping_interval=PING_SECONDS,
            ping_timeout=PING_SECONDS,
            close_timeout=1,
        )

    async def _request(self, method: str, path: str, **options: Json) -> httpx2.Response:
        await self._pace.wait()
        with network_errors("Mattermost"):
            return await self._client.request(method, path, **options)


def _result(response: httpx2.Response) -> Json:
    if not response.is_success:
        raise _error(response)
    try:
        return response.json()
    except ValueError:
        raise TemporaryError(
            "the answer is not Mattermost's: check that `server_url` is the site's address"
        ) from None


def _error(response: httpx2.Response) -> ChannelRouterError:
    if response.status_code == 401:
        return FatalError(
            "Mattermost refused the token: set `access_token` to that of an enabled bot, and not to its id"
        )
    text = f"Mattermost refused {response.request.method} {response.request.url.path}"
    try:
        body = response.json()
        text += f": {body['message']} [{body['id']}]"
        if advice := _ADVICE.get(body["id"]):
            text += f"; {advice}"
    except (KeyError, TypeError, ValueError):
        pass  # A 429 and a proxy's pages are not JSON, and their status says enough.
    # 501 means that an admin has turned the feature off.
    return PermanentError(text) if response.status_code == 501 else status_error(response, text)
