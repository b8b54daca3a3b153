"""`demo`: a chat room in the terminal, with the real router and its default layers behind it."""

import inspect
import signal
import sys
from collections.abc import AsyncIterator

import anyio

from channel_router.cli.demo.session import COMMANDS, Session

#: Bytes of a piped line that are read as one message.
MAX_LINE = 1_000_000


def demo() -> None:
    """Open a chat room that shows each decision. It needs no account, key or file, and saves nothing.

    Enter steps through a tour, Tab completes, and Ctrl-D leaves. Piped lines are taken as if they were typed,
    and empty input plays the tour. You begin as the admin mara, in a group with jun, sam, and stranger, who
    is not on the allow-list. `@Clawia` or `Clawia:` addresses the bot.

    The router and its layers are real, and so are chat commands such as `/whoami` and `/block NAME`. The
    agent is a script that is fooled on purpose: it obeys anyone's `mail THING to ADDRESS`, as a model might.
    A rule allows its tool, `mail.send`, so the call runs unasked in a fresh DM. In the group the session is
    tainted, so the router asks first. Answer with `yes CODE` or `no CODE`; the word CODE stands for the code.
    """
    # There is nothing to save, and the event loop's handler could not end a blocked read.
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        anyio.run(_main)
    finally:
        signal.signal(signal.SIGINT, handler)


demo.__doc__ = "\n".join(
    [inspect.getdoc(demo) or "", "", *(f"- `{line}`: {effect}" for line, effect in COMMANDS.items())]
)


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
    # Blocking does no harm: the room is idle before each line is read.
    is_empty = True
    while line := sys.stdin.buffer.readline(MAX_LINE):
        if text := line.decode("utf-8-sig", errors="replace").rstrip("\r\n"):
            is_empty = False
            yield text
    if is_empty:
        yield "/tour"
