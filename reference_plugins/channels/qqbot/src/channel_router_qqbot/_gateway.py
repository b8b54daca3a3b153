"""The WebSocket: identify or resume, keep the heartbeat, and move on only past what has been stored."""

import asyncio
import json
import logging
from contextlib import suppress

import anyio
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException

from channel_router_qqbot._api import Api
from channel_router_qqbot._config import Config
from channel_router_qqbot._receiver import Receiver
from channel_sdk import FatalError, Host, Json, Reconnector, TemporaryError, skipping_unreadable
from channel_sdk.proxies import proxy_for

DISPATCH, HEARTBEAT, IDENTIFY, RESUME = 0, 1, 2, 6
RECONNECT, INVALID_SESSION, HELLO, HEARTBEAT_ACK = 7, 9, 10, 11
INTENT_BITS = {"guild_messages": 9, "guild_dms": 12, "dms_and_groups": 25, "guild_mentions": 30}

#: Seconds for QQ's greeting, and the wait that it asks for with the close code 4008.
HELLO_SECONDS = 20
THROTTLED_SECONDS = 60
#: Heartbeat intervals without any frame, after which the connection counts as dead.
SILENT_INTERVALS = 2.5
#: Far above a message with its quotes.
MAX_FRAME_BYTES = 4 * 1024 * 1024

_SESSION_LOST = frozenset({4006, 4007, *range(4900, 4914)})
_FATAL = {
    **dict.fromkeys((4001, 4002, 4010, 4012), "it does not take this client's protocol"),
    4011: 'the bot is in too many guilds for one connection: set `transport = "webhook"`',
    **dict.fromkeys(
        (4013, 4014), "the bot has not been granted all of `intents`: remove those that it lacks"
    ),
    4914: "the bot is not published: publish it, or set `api_url` to the sandbox's",
    4915: "the bot is banned",
}


class Gateway:
    def __init__(self, config: Config, host: Host, api: Api, receiver: Receiver) -> None:
        self._host = host
        self._api = api
        self._receiver = receiver
        self._needs_tls = config.api_url.startswith("https:")
        self._intents = sum(1 << INTENT_BITS[name] for name in set(config.intents))
        # A session keeps the intents that it began with.
        self._key = f"session:{config.app_id}:{self._intents}"
        #: `session_id` and `seq`, as a resume takes them. Empty if there is nothing to resume.
        self._session: dict[str, Json] = {}
        self._token = self._refused_token = ""
        self._reconnector = Reconnector(host, "QQ's WebSocket", errors=(WebSocketException,))

    async def run(self) -> None:
        self._session = await self._host.storage.get(self._key) or {}
        url = (await self._api.call("GET", "/gateway", "url"))["url"]
        if self._needs_tls and not url.startswith("wss://"):
            raise TemporaryError("QQ named a gateway without TLS, which must not get the token")
        await self._reconnector.run(lambda: self._connect(url))

    async def _connect(self, url: str) -> None:
        # At DEBUG websockets logs frames with their middle cut out, and half a token escapes redaction.
        silent = logging.Logger(__name__, logging.CRITICAL)
        socket = await connect(
            url, proxy=proxy_for(url), logger=silent, max_size=MAX_FRAME_BYTES, ping_interval=None
        )
        try:
            await self._listen(socket)
        except ConnectionClosed as closed:
            await self._after_close(closed.rcvd.code if closed.rcvd else None)
            raise
        finally:
            # This needs no await while cancelled, and cannot be taken for the end of the session.
            socket.transport.abort()

    async def _listen(self, socket: ClientConnection) -> None:
        match await self._receive(socket, HELLO_SECONDS):
            case {"op": op, "d": {"heartbeat_interval": int(milliseconds)}} if (
                op == HELLO and milliseconds > 0
            ):
                interval = milliseconds / 1000
            case _:
                raise TemporaryError("QQ's gateway sent no greeting")
        self._token, self._refused_token = await self._api.token.get(self._refused_token), ""
        token = {"token": f"QQBot {self._token}"}
        if self._session:
            await _send(socket, RESUME, token | self._session)
        else:
            await _send(socket, IDENTIFY, token | {"intents": self._intents, "shard": [0, 1]})
        # In a task of its own, since `emit` waits for as long as the store fails.
        heart = asyncio.create_task(self._heartbeat(socket, interval))
        try:
            while True:
                await self._take(socket, await self._receive(socket, interval * SILENT_INTERVALS))
        finally:
            heart.cancel()

    async def _heartbeat(self, socket: ClientConnection, interval: float) -> None:
        with suppress(ConnectionClosed):
            while True:
                await anyio.sleep(interval * 0.8)
                await _send(socket, HEARTBEAT, self._session.get("seq"))

    async def _receive(self, socket: ClientConnection, seconds: float) -> dict[str, Json]:
        with anyio.fail_after(seconds):
            frame = await socket.recv()
        with skipping_unreadable(self._host, "frame"):
            return dict(json.loads(frame))
        return {}

    async def _take(self, socket: ClientConnection, payload: dict[str, Json]) -> None:
        op = payload.get("op")
        if op == DISPATCH:
            await self._take_event(payload.get("t"), payload.get("d"), payload.get("s"))
        elif op == HEARTBEAT:
            await _send(socket, HEARTBEAT, self._session.get("seq"))
        elif op == HEARTBEAT_ACK:
            self._reconnector.reset()
        elif op == RECONNECT:
            raise TemporaryError("QQ asked for a new connection")
        elif op == INVALID_SESSION:
            await self._forget_session()
            raise TemporaryError("QQ refused the session (if this goes on, check `intents`)")

    async def _take_event(self, event: Json, data: Json, seq: Json) -> None:
        if event == "READY":
            with skipping_unreadable(self._host):
                self._session = {"session_id": data["session_id"], "seq": 0}
        session = self._session | {"seq": seq} if self._session and isinstance(seq, int) else None
        await self._receiver.take(event, data, session and {self._key: session})
        self._session = session or self._session
        # A connection that ends straight after READY would spend the day's sessions in a loop.
        if event not in ("READY", "RESUMED"):
            self._reconnector.reset()

    async def _after_close(self, code: int | None) -> None:
        if code in _FATAL:
            raise FatalError(f"QQ closed the WebSocket with {code}: {_FATAL[code]}") from None
        if code == 4008:
            raise TemporaryError(
                "QQ says that the bot connects or sends too fast", THROTTLED_SECONDS
            ) from None
        if code == 4004:
            self._refused_token = self._token
        elif code in _SESSION_LOST:
            await self._forget_session()

    async def _forget_session(self) -> None:
        if self._session:
            self._host.logger.warning("QQ cannot resume the session, so what was said meanwhile is missed")
            self._session = {}
            await self._host.storage.delete(self._key)


async def _send(socket: ClientConnection, op: int, data: Json) -> None:
    await socket.send(json.dumps({"op": op, "d": data}))
