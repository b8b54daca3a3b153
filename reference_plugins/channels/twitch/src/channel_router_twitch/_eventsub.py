"""EventSub's socket: one session, across the hand-overs from server to server."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from channel_sdk import Host, Json, TemporaryError
from channel_sdk.proxies import proxy_for

#: Seconds for a connection and its welcome. A hand-over has 30.
WELCOME_SECONDS = 20
#: Seconds that a keepalive may be late.
KEEPALIVE_GRACE = 5
#: Frames that can wait while `emit` does. Past this, pings go unanswered and Twitch closes the connection.
MAX_WAITING_FRAMES = 10_000
MAX_FRAME_BYTES = 256 * 1024


class Session:
    id: str
    _socket: ClientConnection
    _silence_seconds: float

    def __init__(self, host: Host) -> None:
        self._host = host

    async def open(self, url: str) -> None:
        try:
            with anyio.fail_after(WELCOME_SECONDS):
                # Twitch closes a socket that sends anything but pongs.
                socket = await connect(
                    url,
                    proxy=proxy_for(url),
                    logger=self._host.logger,
                    ping_interval=None,
                    max_queue=MAX_WAITING_FRAMES,
                    max_size=MAX_FRAME_BYTES,
                    close_timeout=1,
                )
                try:
                    welcome = json.loads(await socket.recv())["payload"]["session"]
                    self.id = welcome["id"]
                    self._silence_seconds = (welcome["keepalive_timeout_seconds"] or 10) + KEEPALIVE_GRACE
                except BaseException:
                    socket.transport.abort()
                    raise
        except (OSError, WebSocketException, LookupError, TypeError, ValueError) as error:
            raise TemporaryError(f"EventSub gave no session ({type(error).__name__}: {error})") from None
        self._socket = socket

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._socket.close()

    async def listen(self, take: Callable[[Json], Awaitable[None]]) -> None:
        """Hand each frame to `take`, keepalives included, until the connection fails."""
        while True:
            try:
                with anyio.fail_after(self._silence_seconds):
                    frame = self._parse(await self._socket.recv())
            except TimeoutError:
                raise TemporaryError(f"EventSub was silent for {self._silence_seconds:g} s") from None
            except ConnectionClosed as error:
                raise TemporaryError(f"EventSub's connection closed: {error}") from None
            match frame:
                case {"payload": {"session": {"status": "reconnecting", "reconnect_url": str(url)}}}:
                    await self._hand_over(url, take)
                case _:
                    await take(frame)

    async def _hand_over(self, url: str, take: Callable[[Json], Awaitable[None]]) -> None:
        old, failure = self._socket, None
        try:
            await self.open(url)
        except TemporaryError as error:
            failure = error
        with anyio.CancelScope(shield=True):
            await old.close()
        # Events went to the old socket until the welcome, and have waited in its queue.
        with suppress(ConnectionClosed):
            async for text in old:
                await take(self._parse(text))
        if failure:
            raise failure

    def _parse(self, text: str | bytes) -> Json:
        try:
            return json.loads(text)
        except (RecursionError, ValueError):
            return None
