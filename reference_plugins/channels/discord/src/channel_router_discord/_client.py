"""discord.py, fitted to the router. Only this module relies on the library's internals."""

import asyncio
import functools
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import aiohttp
import anyio
import discord
import httpx2
from discord.http import HTTPClient, Route

from channel_router_discord._errors import discord_errors
from channel_sdk import Host, Json, Pacer, TemporaryError, skipping_unreadable
from channel_sdk.aiohttp import ProxyConnector

#: Logins that are left unspent of the day's 1,000. Discord resets the token of a bot that spends them all.
RESERVED_LOGINS = 50
#: Tries in a row to reach the address at which a session resumes, before the session is given up.
MAX_RESUME_TRIES = 5
#: Seconds of a rate limit that discord.py waits out, the least that it allows. The router waits for more.
MAX_WAIT_SECONDS = 30
#: Seconds without a frame after which the connection counts as dead. A heartbeat is answered about every 41.
SILENCE_SECONDS = 60


class _LoginsSpent(TemporaryError):
    pass


class _Http(HTTPClient):
    """Has addresses of its own, where the library's are shared by the whole process."""

    def __init__(self, client: discord.Client, api_url: str) -> None:
        super().__init__(client.loop, ProxyConnector(limit=0), max_ratelimit_timeout=MAX_WAIT_SECONDS)
        self._client = client
        self._api_url = api_url
        # The library keeps to each route's limit, but not to the bot's 50 requests a second.
        self._request_pace = Pacer(45, 1)
        # It also reconnects without a pause, however often the connection closes.
        self._connection_pace = Pacer(5, 10)
        self._failed_resumes = 0

    async def request(self, route: Route, **options: Any) -> Any:
        route.url = self._api_url + route.url.removeprefix(Route.BASE)
        await self._request_pace.wait()
        try:
            answer = await super().request(route, **options)
        except asyncio.CancelledError:
            # A request that is cancelled while it waits out a global limit would block all others for ever.
            self._global_over.set()
            raise
        # The library hands on any page as text, and an empty one would pass for a history with no messages.
        if isinstance(answer, str) and not route.path.endswith("/typing"):
            raise TemporaryError("the answer is not Discord's: check `api_url` and the proxy")
        return answer

    async def ws_connect(self, url: str, *, compress: int = 0) -> aiohttp.ClientWebSocketResponse:
        await self._connection_pace.wait()
        if self._client.ws and self._client.ws.session_id and self._failed_resumes < MAX_RESUME_TRIES:
            self._failed_resumes += 1
            socket = await super().ws_connect(url, compress=compress)
        else:
            # The library would try for ever. As one of our errors, a failure goes to the router.
            with discord_errors():
                gateway = httpx2.URL(await self._gateway_url(), query=httpx2.URL(url).query)
                socket = await super().ws_connect(str(gateway), compress=compress)
        self._failed_resumes = 0
        return socket

    async def _gateway_url(self) -> str:
        gateway = await self.request(Route("GET", "/gateway/bot"))
        logins = gateway["session_start_limit"]
        if logins["remaining"] <= RESERVED_LOGINS:
            text = f"the bot has only {logins['remaining']} of the day's Gateway logins left"
            raise _LoginsSpent(text, logins["reset_after"] / 1000)
        return str(gateway["url"])


class Client(discord.Client):
    def __init__(self, api_url: str, host: Host) -> None:
        super().__init__(
            intents=discord.Intents(guilds=True, guild_messages=True, dm_messages=True, message_content=True),
            # The library adds this to every send, and every edit of a text.
            allowed_mentions=discord.AllowedMentions.none(),
            max_messages=None,
            guild_ready_timeout=0,
            heartbeat_timeout=SILENCE_SECONDS,
        )
        self.api_url = api_url.rstrip("/")
        self.http = self._connection.http = _Http(self, self.api_url)
        self._host = host

    async def listen(self, take: Callable[[str, Json], None]) -> None:
        """Pass each event's name and data to `take`, in order, which the library's own handlers do not."""

        def parse_and_pass(name: str, parse: Callable[[Json], None], data: Json) -> None:
            with skipping_unreadable(self._host, name):
                parse(data)
            take(name, data)

        parsers = self._connection.parsers
        parsers |= {name: functools.partial(parse_and_pass, name, parse) for name, parse in parsers.items()}
        while not self.is_closed():
            try:
                with discord_errors():
                    await self.connect()
            except _LoginsSpent as error:
                self._host.logger.warning("%s: receiving pauses for %d s", error, error.retry_after)
                await anyio.sleep(error.retry_after or 0)


@contextmanager
def private_logs() -> Iterator[None]:
    """Keep messages and the signed addresses of files out of the library's logs, in the whole process."""
    filters: dict[str, Callable[[logging.LogRecord], bool]] = {
        "discord.gateway": lambda record: record.levelno > logging.DEBUG,
        "discord.http": lambda record: record.levelno > logging.DEBUG,
        "discord.client": lambda record: "voice will NOT be supported" not in record.getMessage(),
    }
    for name, passes in filters.items():
        logging.getLogger(name).addFilter(passes)
    try:
        yield
    finally:
        for name, passes in filters.items():
            logging.getLogger(name).removeFilter(passes)
