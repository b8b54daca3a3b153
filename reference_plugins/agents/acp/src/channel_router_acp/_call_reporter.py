"""Reports a turn's tool calls to the router, also while the turn's task waits or after it is cancelled."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import anyio

from channel_router_acp._notice import FLUSH_SECONDS
from channel_sdk import ChannelRouterError, Host, ToolCall, Turn

#: Unasked calls that may wait to be recorded. Past this they only taint the session.
MAX_WAITING_CALLS = 1000


class CallReporter:
    def __init__(self, turn: Turn, host: Host) -> None:
        self._turn = turn
        self._logger = host.logger
        self._waiting: asyncio.Queue[ToolCall | None] = asyncio.Queue()
        self._is_tainted = False
        self.must_taint = False

    async def __aenter__(self) -> Self:
        self._reporting = asyncio.create_task(self._report())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._waiting.put_nowait(None)
        with anyio.move_on_after(FLUSH_SECONDS, shield=True):
            await self._reporting

    def add_unasked(self, call: ToolCall) -> None:
        if self._waiting.qsize() < MAX_WAITING_CALLS:
            self._waiting.put_nowait(call)

    async def taint(self) -> None:
        if not self._is_tainted:
            await self._turn.mark_tainted()
            self._is_tainted = True

    async def _report(self) -> None:
        while call := await self._waiting.get():
            with self._logging_failure():
                await self._turn.report_unasked(call)
        if self.must_taint:
            with self._logging_failure():
                await self.taint()

    @contextmanager
    def _logging_failure(self) -> Iterator[None]:
        try:
            yield
        except ChannelRouterError as error:  # The next turn is tainted all the same, by `Taint`.
            self._logger.warning("could not record a tool call: %s", error)
