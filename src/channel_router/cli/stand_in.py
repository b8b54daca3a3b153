"""The channel of `replay` and `demo`, which has a real one's manifest and no platform."""

from collections.abc import Callable

import anyio

from channel_sdk import ChannelMessage, Emit, InboundMessage, hookimpl
from channel_sdk.hosting import Manifest


class StandIn:
    def __init__(
        self, manifest: Manifest, on_send: Callable[[str, str, ChannelMessage | None], object]
    ) -> None:
        """`on_send` gets each chat id, text and `reply_to`."""
        self._manifest, self._on_send = manifest, on_send
        self._emit: Emit | None = None
        self._is_running = anyio.Event()

    async def receive(self, message: InboundMessage) -> None:
        if self._emit is None:
            await self._is_running.wait()
        assert self._emit is not None
        await self._emit(message)

    @hookimpl
    def manifest(self) -> Manifest:
        return self._manifest

    @hookimpl
    async def run(self, emit: Emit) -> None:
        self._emit = emit
        self._is_running.set()
        await anyio.sleep_forever()

    @hookimpl
    async def send_message(self, chat_id: str, text: str, reply_to: ChannelMessage | None) -> None:
        self._on_send(chat_id, text, reply_to)
