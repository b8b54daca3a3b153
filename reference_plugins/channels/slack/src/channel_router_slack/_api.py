"""Slack's Web API and sockets, with their failures turned into the contract's errors."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import aiohttp
import httpx2
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from channel_router_slack._config import WHERE_TO_FIND, Config
from channel_sdk import ChannelRouterError, FatalError, PermanentError, TemporaryError
from channel_sdk.aiohttp import ProxyConnector
from channel_sdk.http import download, is_temporary, retry_after, trusted_url

#: Seconds without a byte before a request fails.
REQUEST_SECONDS = 30
#: Quiet seconds before a ping. With no pong in half as many, the socket counts as dead.
PING_SECONDS = 20
#: Bytes in one envelope: many times a message of 40,000 characters with its blocks.
MAX_ENVELOPE_BYTES = 4 * 2**20

_OPEN_SOCKET = "apps.connections.open"
_FATAL = (
    "account_inactive",
    "invalid_auth",
    "not_allowed_token_type",
    "not_authed",
    "team_disabled",
    "token_expired",
    "token_revoked",
)
_TEMPORARY = (
    "external_channel_migrating",
    "fatal_error",
    "internal_error",
    "org_login_required",
    "rate_limited",
    "ratelimited",
    "request_timeout",
    "service_unavailable",
    "team_added_to_org",
    "update_failed",
)
_ADVICE = {
    "channel_not_found": "check the id, and /invite the bot if the channel is private",
    "messages_tab_disabled": "turn on the Messages Tab under App Home",
    "missing_argument": "it takes no empty file",
    "not_in_channel": "/invite the bot to the channel",
}


class _Web(AsyncWebClient):
    async def api_call(self, *args: Any, **options: Any) -> AsyncSlackResponse:
        """Every method goes through here, and so raises the contract's errors."""
        with _slack_errors():
            return await super().api_call(*args, **options)


class Api:
    def __init__(self, config: Config) -> None:
        self._config = config
        timeout = aiohttp.ClientTimeout(connect=REQUEST_SECONDS, sock_read=REQUEST_SECONDS)
        self._session = aiohttp.ClientSession(connector=ProxyConnector(), timeout=timeout)
        # slack-sdk logs whole requests and answers, so it gets a logger that leads nowhere.
        silent = logging.Logger("slack_sdk")
        silent.disabled = True
        self.web = _Web(
            config.bot_token.reveal(),
            config.api_url,
            session=self._session,
            logger=silent,
            # Its own retries could post twice.
            retry_handlers=[],
        )
        self.web.proxy = None  # It has read the variables itself, but for `NO_PROXY`.

    async def close(self) -> None:
        await self._session.close()

    async def socket_url(self) -> str:
        """Return an address for one connection. It holds a ticket, so it must stay out of logs and errors."""
        return str((await self.web.apps_connections_open(app_token=self._config.app_token.reveal()))["url"])

    async def open_socket(self) -> aiohttp.ClientWebSocketResponse:
        url = await self.socket_url()
        with _slack_errors():
            return await self._session.ws_connect(
                url,
                heartbeat=PING_SECONDS,
                max_msg_size=MAX_ENVELOPE_BYTES,
                timeout=aiohttp.ClientWSTimeout(ws_close=1),
            )

    async def upload(self, url: str, data: bytes) -> None:
        with _slack_errors():
            async with self._session.post(url, data=io.BytesIO(data), allow_redirects=False) as response:
                if response.status != 200:
                    raise TemporaryError(f"Slack did not take the file's bytes (HTTP {response.status})")

    async def download(self, url: str, max_bytes: int) -> bytes:
        # A file shared from another service has that service's address, which must not get the token.
        api_url = self._config.api_url
        url = trusted_url(url, (api_url, api_url.replace("://", "://files.", 1)), "Slack's own hosts")
        headers = {"Authorization": f"Bearer {self._config.bot_token.reveal()}"}
        async with httpx2.AsyncClient(timeout=REQUEST_SECONDS) as client:
            return await download(client, url, max_bytes, headers)


@contextmanager
def _slack_errors() -> Iterator[None]:
    """The libraries' own errors quote addresses and whole answers."""
    try:
        yield
    except SlackApiError as error:
        raise _refusal(error.response) from None
    except AttributeError:  # slack-sdk takes any body for a JSON object
        raise _refusal(None) from None
    except aiohttp.ClientConnectorError as error:
        raise TemporaryError(f"Slack could not be reached ({error})") from None  # It names only the host.
    except (OSError, aiohttp.ClientError) as error:
        raise TemporaryError(f"Slack could not be reached ({type(error).__name__})") from None


def _refusal(response: object) -> ChannelRouterError:
    if not isinstance(response, AsyncSlackResponse):
        return TemporaryError("Slack's answer could not be read")
    method = response.api_url.rpartition("/")[2]
    body = response.data if isinstance(response.data, dict) else {}
    # Most refusals come with HTTP 200.
    code = body.get("error")
    text = f"Slack refused {method} ({code or f'HTTP {response.status_code}'})"
    if code in _TEMPORARY or is_temporary(response.status_code):
        return TemporaryError(text, retry_after(response.headers))
    if code is None:
        return TemporaryError(f"{text}: check `api_url`")
    if method == _OPEN_SOCKET:
        return FatalError(f"{text}: turn on Socket Mode, and set `app_token` to {WHERE_TO_FIND['app_token']}")
    if code in _FATAL or method == "auth.test":
        return FatalError(f"{text}: set `bot_token` to {WHERE_TO_FIND['bot_token']}")
    if code == "missing_scope":
        return PermanentError(f"{text}: add the scope {body.get('needed')}, and reinstall the app")
    return PermanentError(f"{text}: {_ADVICE[code]}" if code in _ADVICE else text)
