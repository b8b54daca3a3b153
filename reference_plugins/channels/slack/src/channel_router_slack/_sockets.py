"""Socket Mode. slack-sdk's client closes a socket before it opens the next, and keeps no order."""

import json
from contextlib import suppress

import aiohttp
import anyio
import attrs
from anyio.abc import TaskGroup

from channel_router_slack._api import Api
from channel_router_slack._receiver import Receiver
from channel_sdk import FatalError, Host, Json, Pacer, Reconnector, TemporaryError

#: Seconds for which a socket is still read after Slack's notice, which comes about ten before it closes.
OVERLAP_SECONDS = 30
#: Seconds that a click's acknowledgement waits for the store. After three, Slack shows that the click failed.
CLICK_SECONDS = 2


@attrs.define
class Sockets:
    _api: Api
    _host: Host
    #: Gets one event or click at a time.
    _receiver: Receiver
    _open: set[aiohttp.ClientWebSocketResponse] = attrs.field(factory=set, init=False)
    _taking: anyio.Lock = attrs.field(factory=anyio.Lock, init=False)
    _greetings: int = attrs.field(default=0, init=False)
    _tasks: TaskGroup = attrs.field(init=False)

    async def run(self) -> None:
        pace = Pacer(3, 15)  # for sockets that open and end at once
        async with anyio.create_task_group() as self._tasks:
            while True:
                await pace.wait()
                self._tasks.start_soon(self._serve, needs_successor := anyio.Event())
                await needs_successor.wait()

    async def _serve(self, needs_successor: anyio.Event) -> None:
        async with await Reconnector(self._host, "Slack's socket").run(self._api.open_socket) as socket:
            if not self._open:
                await self._receiver.note_gap()
            self._open.add(socket)
            with anyio.CancelScope() as reading:
                async for frame in socket:
                    if frame.type is aiohttp.WSMsgType.TEXT and await self._take_frame(frame.data, socket):
                        needs_successor.set()
                        reading.deadline = min(reading.deadline, anyio.current_time() + OVERLAP_SECONDS)
            self._open.remove(socket)
        needs_successor.set()

    async def _take_frame(self, text: str, socket: aiohttp.ClientWebSocketResponse) -> bool:
        """Return whether Slack is about to close this socket."""
        try:
            frame = json.loads(text)
        except (RecursionError, ValueError):
            frame = None
        match frame:
            case {"type": "hello"}:
                self._greetings += 1
                if self._greetings == 1 and frame.get("num_connections", 1) != 1:
                    self._host.logger.warning(
                        "the app has other sockets open: a program that holds one takes some of its messages"
                    )
            case {"type": "disconnect", "reason": "link_disabled"}:
                raise FatalError("Socket Mode was turned off: turn it on in the app's settings")
            case {"type": "disconnect", "reason": "too_many_websockets"}:
                raise TemporaryError("the app has too many sockets open: stop the other programs that use it")
            case {"type": "disconnect"}:
                return True
            case {"envelope_id": str(envelope_id), "type": "interactive"}:
                # In a task that outlasts this socket, since Slack does not send the click again.
                self._tasks.start_soon(self._pass_click, frame.get("payload"), taken := anyio.Event())
                with anyio.move_on_after(CLICK_SECONDS):
                    await taken.wait()
                await _acknowledge(socket, envelope_id)
                await taken.wait()
            case {"envelope_id": str(envelope_id)}:
                if frame.get("type") == "events_api":
                    async with self._taking:
                        await self._receiver.take(frame.get("payload"))
                # If the socket has gone meanwhile, Slack sends the event again, and the router knows its id.
                await _acknowledge(socket, envelope_id)
            case _:
                self._host.logger.warning("skipped an unreadable frame")
        return False

    async def _pass_click(self, payload: Json, taken: anyio.Event) -> None:
        async with self._taking:
            await self._receiver.take_click(payload)
        taken.set()


async def _acknowledge(socket: aiohttp.ClientWebSocketResponse, envelope_id: str) -> None:
    with suppress(ConnectionError):
        await socket.send_json({"envelope_id": envelope_id})
