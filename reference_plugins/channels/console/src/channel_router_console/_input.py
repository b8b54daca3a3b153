"""Reading lines in a way that can be cancelled, which a thread blocked in `readline` cannot."""

import os
from collections.abc import AsyncIterator
from contextlib import suppress

import anyio

#: Bytes in one line: far above anything typed or pasted, and a bound on input that has no line breaks.
MAX_LINE_BYTES = 1_000_000
READ_BYTES = 65_536


async def read_lines(descriptor: int) -> AsyncIterator[str | None]:
    """Yield each line until the input ends, and None in place of one that is too long."""
    unfinished = b""
    while chunk := await _read(descriptor):
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        unfinished = unfinished[: MAX_LINE_BYTES + 1]
        for line in lines:
            yield _decode(line)
    if unfinished:
        yield _decode(unfinished)


async def _read(descriptor: int) -> bytes:
    # Linux refuses to watch a regular file, which is always ready anyway.
    with suppress(PermissionError):
        await anyio.wait_readable(descriptor)
    await anyio.lowlevel.checkpoint()
    return os.read(descriptor, READ_BYTES)


def _decode(line: bytes) -> str | None:
    return line.decode(errors="replace").removesuffix("\r") if len(line) <= MAX_LINE_BYTES else None
