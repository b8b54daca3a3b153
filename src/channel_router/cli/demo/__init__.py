"""`demo`: a chat room in the terminal, with the real router and its default layers behind it."""

import signal
import sys
from collections.abc import AsyncIterator

import anyio

from channel_router.cli.demo.session import Session

#: Bytes of a piped line that are read as one message.
MAX_LINE = 1_000_000


def demo() -> None:
    """Open a chat room that shows each decision. It needs no account, key or file.

    Piped lines are taken as if they were typed. With no input at all, it plays its tour.
    """
    # There is nothing to save, and the event loop's handler could not end a blocked read.
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        anyio.run(_main)
    finally:
        signal.signal(signal.SIGINT, handler)


async def _main() -> None:
    is_interactive = sys.stdin.isatty() and sys.stdout.isatty()
    session = Session()
    async with session.room:
        session.view.welcome(is_interactive)
        if is_interactive:
            from channel_router.cli.demo.keyboard import typed_lines

        async for line in typed_lines(session) if is_interactive else _piped_lines():
            await session.take(line)
            if session.is_over:
                break
        session.view.farewell()


async def _piped_lines() -> AsyncIterator[str]:
    # Blocking does no harm: the room has come to rest before each line is read.
    is_empty = True
    while line := sys.stdin.buffer.readline(MAX_LINE):
        if text := line.decode("utf-8-sig", errors="replace").rstrip("\r\n"):
            is_empty = False
            yield text
    if is_empty:
        yield "/tour"
