"""Waiting for something that should happen, without depending on how fast the machine is."""

from collections.abc import Callable
from typing import TypeVar

import anyio

T = TypeVar("T")

#: Seconds before a wait gives up. It costs nothing when things work, so it is long enough for a loaded machine.
PATIENCE = 30.0
#: Seconds between two looks.
POLL_INTERVAL = 0.005


async def eventually(look: Callable[[], T | None], what: str, patience: float = PATIENCE) -> T:
    """Return the first true result of `look`, or fail with "gave up waiting for `what`"."""
    with anyio.move_on_after(patience):
        while not (found := look()):
            await anyio.sleep(POLL_INTERVAL)
        return found
    raise AssertionError(f"gave up waiting for {what} after {patience:g} s")
