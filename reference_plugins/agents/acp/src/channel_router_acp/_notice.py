"""Our own words to the chat. Each is a message of its own, so that the agent's text cannot hide it."""

import asyncio
from typing import Self

import anyio

from channel_sdk import Turn

#: Seconds that the end of a turn waits for its notices to be stored.
FLUSH_SECONDS = 30.0


class Notices:
    """Sends from a task of its own, since the turn's task may be waiting for an answer, or be cancelled."""

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._waiting: asyncio.Queue[tuple[str, str] | None] = asyncio.Queue()

    async def __aenter__(self) -> Self:
        self._sending = asyncio.create_task(self._send())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._waiting.put_nowait(None)
        with anyio.move_on_after(FLUSH_SECONDS, shield=True):
            await self._sending

    def add(self, sentence: str, quote: str = "") -> None:
        """`quote` is the agent's words. They go last, on their own line, where they can hide none of ours."""
        self._waiting.put_nowait((sentence, quote))

    async def _send(self) -> None:
        while notice := await self._waiting.get():
            sentence, quote = notice
            # An output filter may withhold a notice for what it quotes.
            if not (quote and await self._turn.notify(f'{sentence}\n"{quote}"')):
                await self._turn.notify(sentence)
